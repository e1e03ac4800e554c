"""Resolves the location of a sentence to anatomy segments, a point and a window."""

from collections.abc import Sequence

import numpy as np

from EviGroundLib.core.claims import Sentence
from EviGroundLib.core.locations import Lobe
from EviGroundLib.core.measurements import Point
from EviGroundLib.core.verdicts import Finding, SentenceLocation, Verdict
from EviGroundLib.core.windows import get_window
from EviGroundLib.findings import get_finding_type
from EviGroundLib.imaging import Array, Mask
from EviGroundLib.language.locations import (
    REGIONS,
    SIDES,
    get_ancestors,
    get_location,
    get_sided_location,
    is_location_within,
)
from EviGroundLib.pipeline.verification.geometry import cache_by_mask, sample_points
from EviGroundLib.study.analysis import ScanAnalysis

DEFAULT_IMAGE_LOCATION = "chest"


def locate_sentence(sentence: Sentence, findings: Sequence[Finding], analysis: ScanAnalysis) -> SentenceLocation | None:
    """Return where to look for a sentence: at the image that it cites, its confirmed lesion, or its structure."""
    image_center = _get_cited_image_center(sentence, analysis)
    name = sentence.location or (DEFAULT_IMAGE_LOCATION if image_center else None)
    if name is None:
        return None
    segment_ids, point = _resolve_location(name, analysis)
    window = get_window(get_location(name).window)
    finding_type = get_finding_type(findings[0].claim.category) if findings else None
    if finding_type and finding_type.default_location and is_location_within(name, finding_type.default_location):
        window = finding_type.window  # A pneumothorax needs another window than the pleura.
    for finding in findings:
        is_subject = finding.claim.location is not None and is_location_within(finding.claim.location, name)
        if finding.verdict is Verdict.FOUND and finding.candidate_ids and is_subject:
            mask = analysis.get_display_mask(finding.candidate_ids[:1])
            point = _to_point(mask.focus_point_lps) if mask.voxel_count else point
            window = finding.window
            break
    if image_center:
        point = _move_to_image(point or image_center, image_center, analysis)
    return SentenceLocation(name, point, window, segment_ids)


def _get_cited_image_center(sentence: Sentence, analysis: ScanAnalysis) -> Point | None:
    reference = sentence.image_reference
    if reference is None or analysis.series is None or reference.series_number not in (None, analysis.series.number):
        return None
    return analysis.get_image_center(reference.image_number)


def _move_to_image(point: Point, image_center: Point, analysis: ScanAnalysis) -> Point:
    index = analysis.grid.points_to_array(point)
    index[0] = analysis.grid.points_to_array(image_center)[0]
    return _to_point(analysis.grid.array_to_points(index))


def _resolve_location(name: str, analysis: ScanAnalysis) -> tuple[tuple[str, ...], Point | None]:
    """Return the segments and the point of `name`, or of the nearest location around it that has either.

    A whole body region never stands in for a structure, which may lie outside the scanned field.
    """
    masks = analysis.anatomy_segments | {str(lobe): analysis.lobes[lobe] for lobe in Lobe if lobe in analysis.lobes}
    for ancestor in get_ancestors(name):
        location = get_location(ancestor)
        is_other_side = get_location(name).side is not None and location.side is None and location.pair is not None
        if ancestor != name and (ancestor in REGIONS or is_other_side):
            continue
        segment_ids = tuple(key for key in location.segment_ids if key in masks and masks[key].voxel_count)
        names = [ancestor, *(get_sided_location(ancestor, side) for side in SIDES)]
        landmark = next((analysis.landmarks[own] for own in names if own in analysis.landmarks), None)
        if landmark or segment_ids:
            point = landmark or _get_inner_point([masks[key] for key in segment_ids])
            return segment_ids if ancestor == name else (), point
        if location.segment_ids and analysis.anatomy_segments:  # The anatomy model searched for it in vain.
            break
    if name == DEFAULT_IMAGE_LOCATION or is_location_within(name, "pleura"):
        return (), _resolve_location(get_sided_location("lung", get_location(name).side), analysis)[1]
    return (), None


def _get_inner_point(masks: Sequence[Mask]) -> Point:
    """Return a point inside the largest of `masks`."""
    return _get_central_point(max(masks, key=lambda mask: mask.voxel_count))


@cache_by_mask
def _get_central_point(mask: Mask) -> Point:
    points = sample_points(mask)
    return _to_point(points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()])


def _to_point(array: Array) -> Point:
    x, y, z = array
    return float(x), float(y), float(z)
