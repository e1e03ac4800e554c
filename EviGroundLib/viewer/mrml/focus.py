"""Works out what the views show of a navigation target: its point, window, masks and calipers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from EviGroundLib.core.candidates import Candidate
from EviGroundLib.core.measurements import Caliper
from EviGroundLib.core.windows import Window
from EviGroundLib.imaging import Array, Mask
from EviGroundLib.study import Study
from EviGroundLib.study.analysis import ScanAnalysis

if TYPE_CHECKING:
    from EviGroundLib.viewer.state import NavigationTarget


@dataclass(frozen=True, eq=False)
class Focus:
    """Where the views go for a target."""

    point_lps: Array | None = None  # None if the target is nowhere in the scan
    window: Window | None = None
    size_mm: float | None = None  # the extent to zoom to
    candidate: Candidate | None = None
    calipers: tuple[Caliper, ...] = ()
    location_masks: tuple[Mask, ...] = ()  # the anatomy that a sentence without evidence names
    is_landmark: bool = False  # whether `point_lps` stands for a location that has no mask


def find_focus(study: Study, target: NavigationTarget) -> Focus:
    """Choose the target's evidence, or else its measurement, its reference, or the location that its sentence names."""
    finding = target.finding
    if finding and target.candidate_id:
        return _focus_on_evidence(study, target)
    location = target.sentence.location
    masks = tuple(_list_anatomy_masks(study.analysis, location.segment_ids)) if location else ()
    if finding and finding.calipers:
        caliper = finding.calipers[0]
        length_mm = math.dist(caliper.start_lps, caliper.end_lps)
        return Focus(get_midpoint(caliper), finding.window, length_mm, calipers=finding.calipers, location_masks=masks)
    if finding and study.get_reference_mask(finding).voxel_count:
        reference = study.get_reference_mask(finding)
        return Focus(reference.focus_point_lps, finding.window, get_extent_mm(reference))
    if location is None or location.point_lps is None:
        return Focus(window=finding.window if finding else None)
    return Focus(np.array(location.point_lps), location.window, location_masks=masks, is_landmark=not masks)


def find_cited_point(analysis: ScanAnalysis, target: NavigationTarget) -> Array | None:
    """Return the point of the sentence's location if that is on a DICOM image that the target's claim cites."""
    citation = target.finding.claim.image_reference if target.finding else None
    point_lps = target.sentence.location.point_lps if target.sentence.location else None
    if citation is None or point_lps is None or analysis.get_image_number(point_lps) != citation.image_number:
        return None
    return np.array(point_lps)


def _focus_on_evidence(study: Study, target: NavigationTarget) -> Focus:
    assert target.finding and target.candidate_id
    finding = target.finding
    candidate = study.analysis.get_candidate(target.candidate_id)
    mask = study.analysis.get_display_mask((target.candidate_id,))
    calipers = finding.calipers or (candidate.measurements.calipers if candidate else ())
    point_lps = mask.focus_point_lps
    if calipers and _contains_point(mask, get_midpoint(calipers[0])):
        point_lps = get_midpoint(calipers[0])
    cited_point_lps = find_cited_point(study.analysis, target)
    if cited_point_lps is not None and _contains_point(mask, cited_point_lps):
        point_lps = cited_point_lps
    if candidate is None:  # an attention map is coarse, and most of its slices may miss the reference
        overlap = mask & study.get_reference_mask(finding)
        point_lps = overlap.focus_point_lps if overlap.voxel_count else point_lps
    return Focus(point_lps, finding.window, get_extent_mm(mask), candidate, calipers)


def get_midpoint(caliper: Caliper) -> Array:
    return np.mean([caliper.start_lps, caliper.end_lps], axis=0)


def get_extent_mm(mask: Mask) -> float:
    """Return the longest side of the mask's bounding box."""
    return float((mask.grid.spacing * mask.array.shape).max())


def _contains_point(mask: Mask, point_lps: Array) -> bool:
    index = mask.grid.points_to_array(point_lps).round().astype(int)
    return bool(mask.within(tuple(slice(start, start + 1) for start in index)).any())


def _list_anatomy_masks(analysis: ScanAnalysis, segment_ids: tuple[str, ...]) -> list[Mask]:
    masks = {lobe.value: mask for lobe, mask in analysis.lobes.items()} | analysis.anatomy_segments
    return [masks[segment_id] for segment_id in segment_ids if segment_id in masks and masks[segment_id].voxel_count]
