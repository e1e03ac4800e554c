"""Reads the masks of a DICOM SEG or RTSTRUCT onto a scan."""

from collections.abc import Iterator
from pathlib import Path

import pydicom

from EviGroundLib.errors import InputError
from EviGroundLib.imaging.grid import Grid
from EviGroundLib.imaging.io.dicom_files import list_dicom_files, unzip_if_needed
from EviGroundLib.imaging.io.dicom_rtstruct import read_rt_structures
from EviGroundLib.imaging.io.dicom_seg import read_seg_structures
from EviGroundLib.imaging.io.dicom_slices import DICOM_PARSE_ERRORS, get_text
from EviGroundLib.imaging.io.slabs import resample_structures
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.imaging.metadata import ScanMetadata, require_same_examination

_IMAGE_REFERENCE_SEQUENCES = (
    "ReferencedSeriesSequence",
    "ReferencedInstanceSequence",
    "SourceImageSequence",
    "DerivationImageSequence",
    "PerFrameFunctionalGroupsSequence",
    "ROIContourSequence",
    "ContourSequence",
    "ContourImageSequence",
    "ReferencedFrameOfReferenceSequence",
    "RTReferencedStudySequence",
    "RTReferencedSeriesSequence",
)


def read_dicom_masks(path: Path, grid: Grid, scan_metadata: ScanMetadata) -> list[Segment]:
    """Read a SEG or an RTSTRUCT as `read_segments` does.

    Args:
        path: The file, or a directory or a zip archive in which it is the only DICOM file.
        grid: The grid of the scan.
        scan_metadata: The metadata of the scan.
    """
    with unzip_if_needed(path) as source:
        files = list_dicom_files(source) if source.is_dir() else [source]
        if len(files) != 1:
            raise InputError(f"{path} holds {len(files)} DICOM files; give the one SEG or RTSTRUCT file.")
        try:
            return _read_file(files[0], grid, scan_metadata)
        except DICOM_PARSE_ERRORS as error:
            raise InputError(f"{files[0]} is a truncated or damaged DICOM file.") from error


def _read_file(path: Path, grid: Grid, scan_metadata: ScanMetadata) -> list[Segment]:
    dataset = pydicom.dcmread(path, force=True)
    modality = get_text(dataset, "Modality")
    if modality is None:
        raise InputError(f"{path} is not a NIfTI, NRRD or MetaImage mask, nor a DICOM SEG or RTSTRUCT.")
    if modality not in ("SEG", "RTSTRUCT"):
        raise InputError(f"{path} is a DICOM {modality} file, not a DICOM SEG or RTSTRUCT.")
    metadata = _read_metadata(dataset, scan_metadata)
    require_same_examination(scan_metadata, metadata, str(path))

    structures, spacing = read_seg_structures(dataset, path) if modality == "SEG" else read_rt_structures(dataset, grid)
    if not structures:
        raise InputError(f"{path} holds no segment or closed contour.")
    is_drawn_on_scan = bool(metadata.instance_uids & scan_metadata.instance_uids)
    masks = resample_structures(structures, spacing, grid, scan_metadata, is_drawn_on_scan)
    has_content = modality == "RTSTRUCT" or any(plane.pixels.size for item in structures for plane in item.planes)
    if has_content and not any(mask.voxel_count for mask in masks):
        raise InputError(f"The mask {path} lies outside the scan; it must belong to another one.")
    return [
        Segment(id=str(structure.number), name=structure.name, mask=mask)
        for structure, mask in zip(structures, masks, strict=True)
    ]


def _read_metadata(dataset: pydicom.Dataset, scan_metadata: ScanMetadata) -> ScanMetadata:
    frame_uids = [get_text(roi, "ReferencedFrameOfReferenceUID") for roi in dataset.get("StructureSetROISequence", [])]
    frame_uids.append(get_text(dataset, "FrameOfReferenceUID"))
    # The ROIs of one RTSTRUCT may use several frames of reference.
    frame_uid = next(filter(None, frame_uids), None)
    if scan_metadata.frame_of_reference_uid in frame_uids:
        frame_uid = scan_metadata.frame_of_reference_uid
    return ScanMetadata(
        patient_id=get_text(dataset, "PatientID"),
        frame_of_reference_uid=frame_uid,
        instance_uids=frozenset(_iter_referenced_uids(dataset)) if scan_metadata.instance_uids else frozenset(),
    )


def _iter_referenced_uids(dataset: pydicom.Dataset) -> Iterator[str]:
    if "ReferencedSOPInstanceUID" in dataset:
        yield str(dataset.ReferencedSOPInstanceUID)
        return
    for keyword in _IMAGE_REFERENCE_SEQUENCES:
        for item in dataset.get(keyword) or []:
            yield from _iter_referenced_uids(item)
