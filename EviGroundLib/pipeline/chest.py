"""Turns the anatomy and the detections of any model into located and measured candidates."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from EviGroundLib.core.candidates import CHEST_LABELS, Candidate, Kind
from EviGroundLib.core.locations import Lobe
from EviGroundLib.core.windows import BONE, LUNG, SOFT_TISSUE
from EviGroundLib.evidence.interfaces import Anatomy, Detection
from EviGroundLib.imaging import AIR_HU, Grid, Mask, Volume
from EviGroundLib.imaging.mask import components
from EviGroundLib.pipeline.anatomy.bronchopulmonary import locate_segment
from EviGroundLib.pipeline.lesion_measurement import CALCIFIED_HU, measure_lesion
from EviGroundLib.pipeline.lobe_location import LobeDistanceMap, find_uncovered_lobes
from EviGroundLib.study.analysis import ScanAnalysis

MAX_UNCROPPED_LENGTH_MM = 560
_MARGIN_ABOVE_LUNGS_MM = 70  # holds the thyroid
_MARGIN_BELOW_LUNGS_MM = 170  # holds the kidneys
_PARENCHYMAL_LABELS = (Kind.FOCAL, Kind.OPACITY, Kind.BAND)
_MIN_LUNG_VOLUME_ML = 150
_BODY_HU = -500
_OUTSIDE_AIR_HU = -975


def crop_to_chest(scan: Volume) -> Volume:
    """Crop a whole-body scan to the levels around the lungs, which saves most of the chest models' time."""
    corners = np.array(scan.grid.corners)
    if np.ptp(corners[:, 2]) <= MAX_UNCROPPED_LENGTH_MM:
        return scan
    coarse = scan.resample_linear(Grid.create_axis_aligned(corners, (6, 6, 6)), AIR_HU)
    body = coarse.array > _BODY_HU
    enclosed_air = ndimage.binary_fill_holes(body, axes=(1, 2)) & ~body & (coarse.array > _OUTSIDE_AIR_HU)
    air_pockets = components(enclosed_air, coarse.grid)
    if not air_pockets or air_pockets[0].volume_ml < _MIN_LUNG_VOLUME_ML:
        return scan
    # Only the levels are taken from the air, since a collapsed lung has none.
    lungs = Mask.union([pocket for pocket in air_pockets[:2] if pocket.volume_ml > air_pockets[0].volume_ml / 3])
    lung_z = lungs.cropped.grid.corners[:, 2]
    corners[:, 2] = corners[:, 2].clip(lung_z.min() - _MARGIN_BELOW_LUNGS_MM, lung_z.max() + _MARGIN_ABOVE_LUNGS_MM)
    return scan.crop(scan.grid.get_box_around(corners))


def create_analysis(scan: Volume, anatomy: Anatomy | None, model_versions: dict[str, str]) -> ScanAnalysis:
    """Start an analysis with the masks of the anatomy and no candidates. `anatomy` is None without lungs."""
    lobes = {lobe: anatomy.lobes[lobe].resample_to(scan.grid) if anatomy else Mask.empty(scan.grid) for lobe in Lobe}
    segments = anatomy.segments if anatomy else {}
    return ScanAnalysis(
        grid=scan.grid,
        lobes=lobes,
        uncovered_lobes=find_uncovered_lobes(lobes),
        candidates=(),
        masks={},
        model_versions=model_versions,
        searched_labels=(),
        anatomy_segments={key: mask.resample_to(scan.grid) for key, mask in segments.items() if mask.voxel_count},
    )


def add_detections(
    analysis: ScanAnalysis, scan: Volume, anatomy: Anatomy, detections: Iterable[Detection], labels: Sequence[str]
) -> ScanAnalysis:
    """Add detections as the candidates C1, C2 and so on, by descending score. `labels` are those searched for."""
    distance_map = LobeDistanceMap(anatomy.territory, anatomy.fissure_uncertainty_mm)
    parts = []
    for detection in detections:
        mask = detection.mask.resample_to(scan.grid)
        if mask.voxel_count:
            # An opacity is cut at the fissures, so that a sentence about one lobe gets only the part in that lobe.
            part_masks = distance_map.split_by_lobe(mask) if detection.kind == Kind.OPACITY else [mask]
            parts += [replace(detection, mask=part_mask) for part_mask in part_masks]
    parts.sort(key=lambda part: -part.score)
    parts_by_id = {f"C{number}": part for number, part in enumerate(parts, start=1)}
    candidates = [create_candidate(key, part, scan, analysis.lobes, distance_map) for key, part in parts_by_id.items()]
    return replace(
        analysis,
        candidates=(*candidates, *analysis.candidates),
        masks={key: part.mask for key, part in parts_by_id.items()} | analysis.masks,
        searched_labels=(*labels, *analysis.searched_labels),
    )


def create_candidate(
    candidate_id: str, detection: Detection, scan: Volume, lobes: Mapping[Lobe, Mask], distance_map: LobeDistanceMap
) -> Candidate:
    """Locate and measure a detection whose mask is on the grid of `scan` and not empty."""
    mask = detection.mask
    measurements = measure_lesion(scan, mask, detection.kind)
    lobe, adjacent_lobes = distance_map.locate(mask)
    if sum(mask.count_overlap(lobe_mask) for lobe_mask in lobes.values()) >= mask.voxel_count / 2:
        window = LUNG
    else:
        window = BONE if (measurements.mean_hu or 0) > CALCIFIED_HU else SOFT_TISSUE
    return Candidate(
        id=candidate_id,
        label=detection.kind,
        score=float(detection.score),
        measurements=measurements,
        window=window,
        centroid_lps=tuple(mask.centroid_lps.tolist()),
        side=lobe.side,
        lobe=lobe,
        adjacent_lobes=adjacent_lobes,
        segment=locate_segment(lobes, lobe, mask.centroid_lps) if detection.kind in _PARENCHYMAL_LABELS else None,
        location=lobe.phrase if detection.kind in CHEST_LABELS else None,
        texture=detection.texture,
        prompt=detection.prompt,
    )
