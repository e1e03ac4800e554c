"""The masks of a study as a DICOM SEG, with a TID 1500 report of their measurements."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
import pydicom
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from EviGroundLib.core import finding_types
from EviGroundLib.core.verdicts import Verdict
from EviGroundLib.export.dicom_series import get_image_grid, prepare_source_images
from EviGroundLib.export.masks import ExportedMask
from EviGroundLib.imaging import Volume
from EviGroundLib.imaging.measure import measure_mask
from EviGroundLib.study import Study
from EviGroundLib.study.segments import LESION_CATEGORY, get_finding_code
from EviGroundLib.version import __version__

_SCT: Any = codes.SCT
_DCM: Any = codes.DCM
_MM = Code("mm", "UCUM", "mm")
_ML = Code("mL", "UCUM", "mL")
_GRAM = Code("g", "UCUM", "g")
_HU = Code("[hnsf'U]", "UCUM", "Hounsfield unit")
_SUV = Code("g/ml{SUVbw}", "UCUM", "Standardized Uptake Value body weight")
_ATTENUATION = Code("112031", "DCM", "Attenuation Coefficient")
_CHEST_CT = Code("24627-2", "LN", "CT Chest")
_OTHER_CT = Code("25045-6", "LN", "CT unspecified body region")
_PET = Code("44136-0", "LN", "PET unspecified body region")
_MAX_LABEL_BYTES = 64
_PRODUCT = "EviGround"


def write_dicom(study: Study, scan: Volume, masks: Sequence[ExportedMask], directory: Path) -> None:
    """Write `segmentation.dcm` and `measurements.dcm`, and `ct/` if the source series cannot be referred to."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about names and IDs that are the source's
        images = prepare_source_images(scan, study.scan.path, directory / "ct")
        descriptions = [_describe_segment(number, mask) for number, mask in enumerate(masks, start=1)]
        segmentation = _build_segmentation(scan, images, masks, descriptions)
        groups = [
            _build_measurement_group(segmentation, description, scan, mask)
            for description, mask in zip(descriptions, masks, strict=True)
        ]
        report = _build_report(study, [*images, segmentation], groups)
        for name, dataset in (("segmentation", segmentation), ("measurements", report)):
            dataset.SpecificCharacterSet = "ISO_IR 192"
            dataset.SeriesDescription = f"{_PRODUCT} {name}, research use"
            dataset.save_as(directory / f"{name}.dcm")


def _describe_segment(number: int, mask: ExportedMask) -> hd.seg.SegmentDescription:
    """A mask that does not support its sentence is coded as a lesion, and not as what the sentence claims."""
    code = finding_types.LESION_CODE
    if mask.finding and (mask.is_reference or mask.finding.verdict is Verdict.FOUND):
        code = get_finding_code(mask.finding)
    label = " ".join(mask.segment.name.replace("\\", "/").split())
    algorithm = hd.AlgorithmIdentificationSequence(_PRODUCT, _DCM.ArtificialIntelligence, __version__)
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=label.encode()[:_MAX_LABEL_BYTES].decode(errors="ignore"),
        segmented_property_category=_convert_code(LESION_CATEGORY),
        segmented_property_type=_convert_code(code),
        algorithm_type="MANUAL" if mask.is_manual else "AUTOMATIC",
        algorithm_identification=None if mask.is_manual else algorithm,
        tracking_uid=hd.UID(),
        tracking_id=mask.segment.id,
    )


def _convert_code(code: finding_types.Code) -> Code:
    return Code(code.value, code.scheme, code.meaning)


def _build_segmentation(
    scan: Volume, images: Sequence[pydicom.Dataset], masks: Sequence[ExportedMask], descriptions: Sequence[Any]
) -> Any:
    """Only the slices that hold a mask become frames, so the slice spacing has to be stated and not inferred."""
    sections_by_image = [[mask.segment.mask.resample_to(get_image_grid(image)) for mask in masks] for image in images]
    used_indices = [
        i for i, sections in enumerate(sections_by_image) if any(section.voxel_count for section in sections)
    ]
    pixels = np.zeros((len(used_indices), images[0].Rows, images[0].Columns, len(masks)), np.uint8)
    for frame_index, image_index in enumerate(used_indices):
        for mask_index, section in enumerate(sections_by_image[image_index]):
            pixels[frame_index : frame_index + 1, ..., mask_index][section.box] = section.array
    normal = get_image_grid(images[0]).ijk_to_lps[:3, 2]
    slice_spacing_mm = round(abs(float(scan.grid.ijk_to_lps[:3, 2] @ normal)), 6)
    for image in images:
        image.SliceThickness = image.get("SliceThickness") or slice_spacing_mm
    segmentation = hd.seg.Segmentation(
        source_images=[images[index] for index in used_indices],
        pixel_array=pixels,
        segmentation_type="BINARY",
        segment_descriptions=descriptions,
        series_instance_uid=hd.UID(),
        series_number=900,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer=_PRODUCT,
        manufacturer_model_name=_PRODUCT,
        software_versions=__version__,
        device_serial_number="1",
    )
    segmentation.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].SpacingBetweenSlices = slice_spacing_mm
    return segmentation


def _build_report(study: Study, evidence: Sequence[pydicom.Dataset], groups: Sequence[Any]) -> Any:
    analysis = study.analysis
    procedures = [_OTHER_CT if analysis.uncovered_lobes or analysis.pet else _CHEST_CT]
    if analysis.pet:
        procedures.append(_PET)
    device = hd.sr.DeviceObserverIdentifyingAttributes(hd.UID(), name=_PRODUCT)
    context = hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(_DCM.Device, device))
    content = hd.sr.MeasurementReport(context, procedures, imaging_measurements=groups)
    return hd.sr.Comprehensive3DSR(
        evidence=evidence,
        content=content[0],
        series_instance_uid=hd.UID(),
        series_number=901,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer=_PRODUCT,
        is_complete=True,
    )


def _build_measurement_group(segmentation: Any, description: Any, scan: Volume, mask: ExportedMask) -> Any:
    series = hd.sr.SourceSeriesForSegmentation(segmentation.ReferencedSeriesSequence[0].SeriesInstanceUID)
    return hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(description.tracking_uid, description.tracking_id),
        referenced_segment=hd.sr.ReferencedSegment(
            segmentation.SOPClassUID, segmentation.SOPInstanceUID, description.segment_number, source_series=series
        ),
        finding_type=description.segmented_property_type,
        measurements=_build_measurements(scan, mask),
    )


def _build_measurements(scan: Volume, mask: ExportedMask) -> list[Any]:
    """A PET lesion gets the sizes that the study states, which were measured on the grid of the PET."""
    statistics = measure_mask(scan, mask.segment.mask)
    uptake = mask.finding.uptake if mask.finding and not mask.is_reference else None
    sizes = uptake or statistics
    measurements = [
        hd.sr.Measurement(_SCT.Volume, sizes.volume_ml, _ML),
        hd.sr.Measurement(_SCT.LongAxis, sizes.long_axis_mm, _MM),
        hd.sr.Measurement(_ATTENUATION, statistics.mean or 0, _HU, derivation=_SCT.Mean),
    ]
    if uptake:
        suvs = {_SCT.Maximum: uptake.suv_max, _SCT.Mean: uptake.suv_mean, _DCM.PeakValueWithinROI: uptake.suv_peak}
        measurements += [
            hd.sr.Measurement(_DCM.Suvbw, suv, _SUV, derivation=derivation) for derivation, suv in suvs.items()
        ]
        measurements.append(hd.sr.Measurement(_DCM.TotalLesionGlycolysis, uptake.tlg, _GRAM))
    return measurements
