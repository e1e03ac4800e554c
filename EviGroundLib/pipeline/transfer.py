"""Passes a request to the worker process, and its result back, through a temporary directory and JSON."""

from pathlib import Path
from typing import Any

from EviGroundLib.core.codec import decode, encode
from EviGroundLib.imaging.io.scans import read_image
from EviGroundLib.imaging.io.segments import read_segments, write_segments
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.pipeline.pet.segmentations import LesionSegmentation, PetScan
from EviGroundLib.pipeline.request import AnalysisRequest, AnalysisResult
from EviGroundLib.study import ScanSource
from EviGroundLib.study.analysis_storage import read_analysis, write_analysis
from EviGroundLib.study.aortic_root import AorticRootInputs

_SCAN_FILE = "scan.nrrd"
_PET_FILE = "pet.nrrd"
_PET_LESIONS_FILE = "pet_lesions.seg.nrrd"
_CT_LESIONS_FILE = "ct_lesions.seg.nrrd"


def write_request(request: AnalysisRequest, directory: Path) -> dict[str, Any]:
    """Write what `analyze_scan` needs of `request`, which excludes the references and the prior study."""
    write_volume_file(request.scan, directory / _SCAN_FILE)
    if request.pet:
        write_volume_file(request.pet.volume, directory / _PET_FILE)
    if request.pet and request.pet.lesions:
        pet_segments = [Segment(lesion.id, lesion.name, lesion.pet_mask) for lesion in request.pet.lesions]
        ct_segments = [Segment(lesion.id, lesion.name, lesion.ct_mask) for lesion in request.pet.lesions]
        write_segments(pet_segments, request.pet.volume.grid, directory / _PET_LESIONS_FILE)
        write_segments(ct_segments, request.scan.grid, directory / _CT_LESIONS_FILE)
    return encode(
        {
            "scan_source": request.scan_source,
            "report": request.report,
            "additional_reports": request.additional_reports,
            "lesion_names": request.pet and [lesion.name for lesion in request.pet.lesions],
            "aortic_root": request.aortic_root,
        }
    )


def load_request(record: dict[str, Any], directory: Path) -> AnalysisRequest:
    """Read what `write_request` wrote."""
    scan = read_image(directory / _SCAN_FILE)
    pet = None
    if record["lesion_names"] is not None:
        pet_volume = read_image(directory / _PET_FILE)
        lesions = []
        if record["lesion_names"]:
            pet_segments = read_segments(directory / _PET_LESIONS_FILE, pet_volume.grid)
            ct_segments = read_segments(directory / _CT_LESIONS_FILE, scan.grid)
            for name, pet_segment, ct_segment in zip(record["lesion_names"], pet_segments, ct_segments, strict=True):
                lesions.append(LesionSegmentation(pet_segment.id, pet_segment.mask, ct_segment.mask, name))
        pet = PetScan(pet_volume, tuple(lesions))
    return AnalysisRequest(
        scan=scan,
        scan_source=decode(ScanSource, record["scan_source"]),
        report=record["report"],
        additional_reports=tuple(record["additional_reports"]),
        pet=pet,
        aortic_root=decode(AorticRootInputs, record["aortic_root"]) if record["aortic_root"] else None,
    )


def write_result(result: AnalysisResult, directory: Path) -> dict[str, Any]:
    return {"analysis": write_analysis(result.analysis, directory), "report": result.report}


def load_result(record: dict[str, Any], directory: Path) -> AnalysisResult:
    return AnalysisResult(read_analysis(record["analysis"], directory.joinpath), record["report"])
