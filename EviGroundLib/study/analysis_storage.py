"""Writes and reads a `ScanAnalysis`: its masks as `.seg.nrrd` files, and the rest as part of the JSON record."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from EviGroundLib.core.candidates import Candidate, UptakeCandidate
from EviGroundLib.core.codec import decode, encode
from EviGroundLib.core.locations import Lobe
from EviGroundLib.core.measurements import Caliper, Point
from EviGroundLib.imaging import Grid, Mask
from EviGroundLib.imaging.io.limits import MAX_VOXELS
from EviGroundLib.imaging.io.segments import read_segments, write_segments
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.language.locations import get_location_hierarchy
from EviGroundLib.study.analysis import ImageSeries, PetAnalysis, ScanAnalysis
from EviGroundLib.study.aortic_root import TavrPrediction
from EviGroundLib.study.files import ANATOMY_FILE, CANDIDATES_FILE, LESIONS_FILE
from EviGroundLib.study.prior import PriorStudy
from EviGroundLib.study.schema import STUDY_SCHEMA
from EviGroundLib.study.segments import build_anatomy_segments

MIN_VOXEL_ML = 1e-7
MAX_VOXEL_ML = 2


def write_analysis(analysis: ScanAnalysis, directory: Path) -> dict[str, Any]:
    """Write the masks of `analysis` into `directory`, and return the rest as a JSON value."""
    write_mask_files(build_analysis_files(analysis), directory)
    return encode_analysis(analysis)


def read_analysis(record: dict[str, Any], get_path: Callable[[str], Path]) -> ScanAnalysis:
    """Read what `write_analysis` wrote. `get_path` gives the path of a mask file from its name."""
    grid = decode_grid(record["grid"])
    candidates = decode(tuple[Candidate, ...], record["candidates"], STUDY_SCHEMA)
    pet = None
    if record["pet"]:
        lesions = decode(tuple[UptakeCandidate, ...], record["pet"]["lesions"], STUDY_SCHEMA)
        pet = _read_pet_analysis(record["pet"], lesions, get_path(LESIONS_FILE))
        candidates = (*candidates, *lesions)
    aortic_root = decode(TavrPrediction, record["root"], STUDY_SCHEMA) if record["root"] else None
    prior = decode(PriorStudy, record["prior"], STUDY_SCHEMA) if record["prior"] else None
    _require_known_locations([*candidates, *(item.lesion for item in (prior.lesions if prior else ()))])

    mask_ids = [candidate.id for candidate in candidates] + (aortic_root.mask_ids if aortic_root else [])
    segment_ids = decode(tuple[str, ...], record["anatomy_segments"])
    anatomy_masks = read_masks(get_path(ANATOMY_FILE), grid, [*Lobe, *segment_ids])
    return ScanAnalysis(
        run_id=decode(str, record["run_id"]),
        grid=grid,
        lobes={lobe: anatomy_masks[lobe] for lobe in Lobe},
        uncovered_lobes=decode(tuple[Lobe, ...], record["unseen_lobes"]),
        candidates=candidates,
        masks=read_masks(get_path(CANDIDATES_FILE), grid, mask_ids),
        model_versions=decode(dict[str, str], record["models"]),
        searched_labels=decode(tuple[str, ...], record["kinds"]),
        prompts=None if record["prompts"] is None else decode(tuple[str, ...], record["prompts"]),
        anatomy_segments={segment_id: anatomy_masks[segment_id] for segment_id in segment_ids},
        landmarks=decode(dict[str, Point], record["landmarks"]),
        measurements=decode(dict[str, float | None], record["measurements"]),
        calipers=decode(dict[str, Caliper], record["calipers"]),
        series=decode(ImageSeries, record["series"]) if record["series"] else None,
        pet=pet,
        aortic_root=aortic_root,
        prior=prior,
    )


def encode_analysis(analysis: ScanAnalysis) -> dict[str, Any]:
    """Return everything but the masks as a JSON value."""
    ct_candidates = [candidate for candidate in analysis.candidates if not isinstance(candidate, UptakeCandidate)]
    values = {
        "run_id": analysis.run_id,
        "models": analysis.model_versions,
        "unseen_lobes": analysis.uncovered_lobes,
        "candidates": ct_candidates,
        "prompts": analysis.prompts,
        "kinds": analysis.searched_labels,
        "anatomy_segments": list(analysis.anatomy_segments),
        "landmarks": analysis.landmarks,
        "measurements": analysis.measurements,
        "calipers": analysis.calipers,
        "series": analysis.series,
        "root": analysis.aortic_root,
        "prior": analysis.prior,
    }
    return encode(values, STUDY_SCHEMA) | {"grid": _encode_grid(analysis.grid), "pet": _encode_pet(analysis)}


def build_analysis_files(analysis: ScanAnalysis) -> dict[str, list[Segment]]:
    """Return the segments of each mask file of the analysis, by file name."""
    names = {candidate.id: f"{candidate.id} {candidate.label}" for candidate in analysis.candidates}
    pet_masks = analysis.pet.masks if analysis.pet else {}
    return {
        ANATOMY_FILE: build_anatomy_segments(analysis),
        CANDIDATES_FILE: [Segment(key, names.get(key, key), mask) for key, mask in analysis.masks.items()],
        LESIONS_FILE: [Segment(key, key, mask) for key, mask in pet_masks.items()],
    }


def write_mask_files(segments_by_file: Mapping[str, Sequence[Segment]], directory: Path) -> None:
    """Write each file that has a segment. Slicer would take one without segments for a label map."""
    for file_name, segments in segments_by_file.items():
        if segments:
            write_segments(segments, segments[0].mask.grid, directory / file_name)


def read_masks(path: Path, grid: Grid, segment_ids: Sequence[str]) -> dict[str, Mask]:
    """Read the listed segments. The file need not exist if none is listed."""
    if not segment_ids:
        return {}
    masks = {segment.id: segment.mask for segment in read_segments(path, grid)}
    return {segment_id: masks[segment_id] for segment_id in segment_ids}


def decode_grid(record: dict[str, Any]) -> Grid:
    size = decode(tuple[int, int, int], record["size"])
    matrix = np.reshape(decode(tuple[tuple[float, ...], ...], record["ijk_to_ras"]), (4, 4))
    grid = Grid.from_ijk_to_ras(size[::-1], matrix)
    if min(size) < 1 or math.prod(size) > MAX_VOXELS or not MIN_VOXEL_ML < grid.voxel_volume_ml < MAX_VOXEL_ML:
        raise ValueError(f"no scan has the size {size} with voxels of {grid.voxel_volume_ml:g} ml")
    return grid


def _encode_grid(grid: Grid) -> dict[str, Any]:
    return {"size": list(grid.shape[::-1]), "ijk_to_ras": grid.ijk_to_ras.tolist()}


def _encode_pet(analysis: ScanAnalysis) -> dict[str, Any] | None:
    if analysis.pet is None:
        return None
    pet_prior = None
    if analysis.prior and analysis.prior.pet_z_range:
        prior_lesions = tuple(item for item in analysis.prior.lesions if isinstance(item.lesion, UptakeCandidate))
        pet_prior = replace(analysis.prior, lesions=prior_lesions, scan=None)
    values = {
        "lesions": analysis.uptake_candidates,
        "in_view": analysis.pet.covered_regions,
        "reports_proposals": analysis.pet.reports_proposals,
        "total": analysis.total_uptake,  # this and the next are derived, and written for other programs
        "prior": pet_prior,
    }
    return encode(values, STUDY_SCHEMA) | {"grid": _encode_grid(analysis.pet.grid)}


def _read_pet_analysis(record: dict[str, Any], lesions: Sequence[UptakeCandidate], path: Path) -> PetAnalysis:
    grid = decode_grid(record["grid"])
    return PetAnalysis(
        grid=grid,
        masks=read_masks(path, grid, [lesion.id for lesion in lesions]),
        covered_regions=decode(tuple[str, ...], record["in_view"]),
        reports_proposals=decode(bool, record["reports_proposals"]),
    )


def _require_known_locations(candidates: Sequence[Candidate]) -> None:
    for candidate in candidates:
        for location in (candidate.location, *(prediction.location for prediction in candidate.location_predictions)):
            if location is not None and location not in get_location_hierarchy():
                raise ValueError(f"{location!r} is not a location")
