"""Reads a case from the nodes that the user chose."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
import slicer
from slicer.i18n import tr as _

from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Array, Grid, Volume
from EviGroundLib.imaging.io.scans import read_pet, validate_pet
from EviGroundLib.imaging.io.segments import split_label_map
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.imaging.metadata import ScanMetadata, require_same_examination
from EviGroundLib.pipeline.pet.segmentations import PetScan, build_lesion_segmentations, require_matching_pet
from EviGroundLib.viewer.case import Case, PetCase
from EviGroundLib.viewer.mrml.conversion import Node, add_volume_node, read_segments, read_volume
from EviGroundLib.viewer.mrml.registry import CT, PET
from EviGroundSlicer.registry import SlicerNodeRegistry

_MODALITY_TAG = "0008,0060"
_STUDY_DATE_TAG = "0008,0020"
_SLICE_THICKNESS_TAG = "0018,0050"
_STUDY_UID_TAG = "0020,000D"
_SERIES_NUMBER_TAG = "0020,0011"
_INSTANCE_NUMBER_TAG = "0020,0013"
_FRAME_OF_REFERENCE_TAG = "0020,0052"


@dataclass(frozen=True)
class InputNodes:
    """Volume nodes, and segmentation or label map nodes for the masks."""

    ct: Node
    references: Node = None
    pet: Node = None
    lesions: Node = None


def read_case(inputs: InputNodes, open_case: Case | None, nodes: SlicerNodeRegistry) -> Case:
    """Read the inputs where they are displayed.

    If the CT is that of `open_case`, they are read in its coordinates, so that moving the CT starts no new study.
    """
    if inputs.ct is None or inputs.ct.GetImageData() is None:
        raise InputError(_("Choose a CT first."))
    if inputs.lesions and not inputs.pet:
        raise InputError(_("Lesions go with a PET; choose one."))
    is_open_ct = open_case is not None and inputs.ct is nodes.get(CT) and nodes.has_scan()
    world_to_study = nodes.get_world_to_study_matrix() if is_open_ct else None
    if open_case and world_to_study is not None:
        case = replace(open_case, pet=None, ct_node=inputs.ct)
    else:
        world_to_study = np.eye(4)
        case = _read_ct(inputs.ct)
    references = _read_masks(inputs.references, case.scan, world_to_study, _("The reference"))
    case = replace(case, references=references, reference_node=inputs.references)
    if inputs.pet is None or inputs.pet.GetImageData() is None:
        return case
    open_pet = open_case.pet if open_case and inputs.pet is nodes.get(PET) else None
    return replace(case, pet=_read_pet(inputs, case.scan, open_pet, world_to_study))


def _read_ct(node: Node) -> Case:
    """A CT under a non-linear transform is resampled, and the result is displayed in a node of its own."""
    parent = node.GetParentTransformNode()
    is_resampled = parent is not None and not parent.IsTransformToWorldLinear()
    metadata = _read_metadata(node)
    scan = read_volume(node)
    if not is_resampled:
        metadata = replace(metadata, image_numbers=_read_image_numbers(node, scan.grid))
    return Case(
        name=node.GetName(),
        scan=replace(scan, metadata=metadata),
        path=_get_file_path(node),
        ct_node=None if is_resampled else node,
    )


def _read_pet(inputs: InputNodes, ct: Volume, open_pet: PetCase | None, world_to_study: Array) -> PetCase:
    node = inputs.pet
    path = open_pet.path if open_pet else _get_file_path(node)
    if open_pet is None and path and _list_instance_uids(node):
        pet = _read_dicom_suv(node, path)
        node = None  # Slicer's node has the scanner's units, so the SUV gets a node of its own
    else:
        pet = replace(read_volume(node), metadata=open_pet.scan.volume.metadata if open_pet else _read_metadata(node))
    pet = validate_pet(replace(pet, grid=_transform_grid(pet.grid, world_to_study)), inputs.pet.GetName())
    require_matching_pet(pet, ct)
    segments = _read_masks(inputs.lesions, ct, world_to_study, _("The lesion mask"), pet)
    lesions = build_lesion_segmentations(
        [segment.resample_to(pet.grid) for segment in segments],
        [replace(segment, mask=segment.mask.resample_to(ct.grid)) for segment in segments],
        ct.grid,
    )
    return PetCase(scan=PetScan(pet, lesions), path=path, node=node)


def _read_dicom_suv(node: Node, path: Path) -> Volume:
    """Read the SUV from the DICOM files, and apply the transforms that the user has put on `node`."""
    suv = read_pet(path)
    transform = node.GetParentTransformNode()
    if transform and transform.GetName().endswith("acquisition transform"):  # `read_pet` has done what this does
        transform = transform.GetParentTransformNode()
    if transform is None:
        return suv
    temporary_node = add_volume_node(slicer.mrmlScene, suv, "SUV")
    try:
        temporary_node.SetAndObserveTransformNodeID(transform.GetID())
        return replace(read_volume(temporary_node), metadata=suv.metadata)
    finally:
        slicer.mrmlScene.RemoveNode(temporary_node)


def _read_masks(
    node: Node, ct: Volume, world_to_study: Array, description: str, pet: Volume | None = None
) -> tuple[Segment, ...]:
    if node is None:
        return ()
    require_same_examination((pet or ct).metadata, _read_metadata(node), f"{description} {node.GetName()}")
    if node.IsA("vtkMRMLSegmentationNode"):
        segments = read_segments(node)
    else:
        segments = split_label_map(read_volume(node), node.GetName()) if node.GetImageData() else []
    return tuple(
        replace(segment, mask=replace(segment.mask, grid=_transform_grid(segment.mask.grid, world_to_study)))
        for segment in segments
    )


def _transform_grid(grid: Grid, ras_matrix: Array) -> Grid:
    return Grid.from_ijk_to_ras(grid.shape, ras_matrix @ grid.ijk_to_ras)


def _read_metadata(node: Node) -> ScanMetadata:
    """Read what the subject hierarchy and the DICOM database know of `node`."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item_id = hierarchy.GetItemByDataNode(node)
    patient_id = hierarchy.GetAttributeFromItemAncestor(item_id, "DICOM.PatientID") if item_id else ""
    metadata = ScanMetadata(patient_id=patient_id or None)
    uids = _list_instance_uids(node)
    if not uids:
        return metadata
    modality = _read_tag(uids[0], _MODALITY_TAG)
    series_number = _read_tag(uids[0], _SERIES_NUMBER_TAG)
    metadata = replace(
        metadata,
        modality={"CT": "CT", "PT": "PET"}.get(modality),
        study_uid=_read_tag(uids[0], _STUDY_UID_TAG) or None,
        frame_of_reference_uid=_read_tag(uids[0], _FRAME_OF_REFERENCE_TAG) or None,
        series_number=int(series_number) if series_number.isdecimal() else None,
        instance_uids=frozenset(uids),
    )
    with suppress(ValueError):
        metadata = replace(metadata, study_date=date.fromisoformat(_read_tag(uids[0], _STUDY_DATE_TAG)))
    with suppress(ValueError):
        metadata = replace(metadata, slice_thickness_mm=float(_read_tag(uids[0], _SLICE_THICKNESS_TAG)) or None)
    return metadata


def _read_image_numbers(node: Node, grid: Grid) -> tuple[int, ...]:
    numbers = [_read_tag(uid, _INSTANCE_NUMBER_TAG) for uid in _list_instance_uids(node)]
    is_complete = len(numbers) == grid.shape[0] and all(number.isdecimal() for number in numbers)
    return tuple(map(int, numbers)) if is_complete else ()


def _list_instance_uids(node: Node) -> list[str]:
    """List the DICOM instances of `node` in slice order, if the DICOM database has them."""
    uids = (node.GetAttribute("DICOM.instanceUIDs") or "").split()
    database = getattr(slicer, "dicomDatabase", None)
    return uids if uids and database and database.isOpen and database.fileForInstance(uids[0]) else []


def _read_tag(instance_uid: str, tag: str) -> str:
    return slicer.dicomDatabase.instanceValue(instance_uid, tag).strip()


def _get_file_path(node: Node) -> Path | None:
    """Return the file that `node` was loaded from. Saving checks that it holds the scan, or else embeds the scan."""
    uids = _list_instance_uids(node)
    if uids:
        return Path(slicer.dicomDatabase.fileForInstance(uids[0]))
    file_name = node.GetStorageNode().GetFileName() if node.GetStorageNode() else None
    return Path(file_name) if file_name else None
