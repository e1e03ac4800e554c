"""Checks of where a finding lies: side, lobe, segment, zone and image number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from EviGroundLib.core.candidates import Candidate
from EviGroundLib.core.claims import ZONES, Claim
from EviGroundLib.core.finding_types import LocationScale, Range
from EviGroundLib.core.locations import Lobe, Side
from EviGroundLib.core.verdicts import Check, CheckStatus, join_words
from EviGroundLib.imaging import Mask
from EviGroundLib.pipeline.verification.context import combine_any, get_status
from EviGroundLib.pipeline.verification.geometry import (
    get_distance_mm,
    get_relative_position,
    is_near_masks,
    is_near_surface,
    sample_points,
)
from EviGroundLib.pipeline.verification.stated_attributes import format_lobes, format_word
from EviGroundLib.study.analysis import ScanAnalysis

LOCATION_ATTRIBUTES = ("side", "lobe", "segment", "zone", "location", "image_number")
SIDES = (Side.RIGHT, Side.LEFT)
IMAGE_TOLERANCE_MM = 6
MAX_FISSURE_ERROR_MM = 35


@dataclass(frozen=True)
class Territory:
    """The heights and depths that a zone or segment can reach, as `get_relative_position` gives them."""

    height: Range = (0, 1)
    depth: Range = (0, 1)


_ZONE_TERRITORIES = {
    "apical": Territory(height=(0.66, 1)),
    "upper_zone": Territory(height=(0.52, 1)),
    "middle_zone": Territory(height=(0.25, 0.78)),
    "lower_zone": Territory(height=(0, 0.52)),
    "basal": Territory(height=(0, 0.5)),
    "anterior": Territory(depth=(0, 0.6)),
    "posterior": Territory(depth=(0.4, 1)),
}
# Within the lobe. The first four have the extent of the segment; the others only exclude its opposite.
_SEGMENT_TERRITORIES = {
    "lingula": Territory(height=(0, 0.6)),
    "basal": Territory(height=(0, 0.66)),
    "superior": Territory(height=(0.48, 1)),
    "apical": Territory(height=(0.5, 1)),
    "apicoposterior": Territory(height=(0.42, 1)),
    "anterior": Territory(height=(0, 0.88), depth=(0, 0.65)),
    "posterior": Territory(depth=(0.35, 1)),
    "superior_lingular": Territory(height=(0, 0.65)),
    "inferior_lingular": Territory(height=(0, 0.5)),
    "medial_basal": Territory(height=(0, 0.66)),
    "anterior_basal": Territory(height=(0, 0.66), depth=(0, 0.7)),
    "lateral_basal": Territory(height=(0, 0.66)),
    "posterior_basal": Territory(height=(0, 0.66), depth=(0.35, 1)),
}
_SEGMENT_LOBES = {
    **dict.fromkeys(("apicoposterior", "lingula", "superior_lingular", "inferior_lingular"), (Lobe.LUL,)),
    **dict.fromkeys(("anterior", "posterior"), (Lobe.RUL, Lobe.LUL)),
    **dict.fromkeys(("medial", "lateral"), (Lobe.RML,)),
    **{name: (Lobe.RLL, Lobe.LLL) for name in _SEGMENT_TERRITORIES if name.endswith("basal")},
}
_SEGMENTS_DEFINED_BY_HEIGHT = ("lingula", "basal", "superior", "apical")
# A zone matches within the first distance, and is a mismatch beyond the second.
_PLEURAL_DISTANCES_MM = {"pleural": (5, 15), "subpleural": (10, 22), "peripheral": (22, 40)}
_HILAR_DISTANCES_MM = {"endobronchial": (0, 40), "perihilar": (30, 60), "central": (30, 70)}
_LOBE_LEVELS = {"upper_lobe": ("upper",), "lower_lobe": ("lower",), "apical": ("upper",), "basal": ("middle", "lower")}
_DEPTH_ZONES = ("anterior", "posterior")
_SIDELESS_LOBES = ("upper_lobe", "lower_lobe")


def get_stated_lobes(claim: Claim) -> tuple[Lobe, ...]:
    """Return the lobes that a claim refers to by name, by side or by zone."""
    levels = {level for zone in claim.modifiers for level in _LOBE_LEVELS.get(zone, ())}
    lobes_on_side = (lobe for lobe in Lobe if claim.side not in SIDES or lobe.side is claim.side)
    return claim.lobes or tuple(lobe for lobe in lobes_on_side if not levels or lobe.level in levels)


def get_combined_side(candidates: Sequence[Candidate]) -> Side | None:
    """Return the side of all `candidates`, which is None if none has a side."""
    sides = {candidate.side for candidate in candidates if candidate.side}
    return Side.BILATERAL if len(sides) > 1 else next(iter(sides), None)


def check_location(
    claim: Claim, evidence: Sequence[Candidate], scale: LocationScale, analysis: ScanAnalysis
) -> list[Check]:
    """Check each stated location. `evidence` must cover both sides of a bilateral claim, and every stated lobe."""
    checks = []
    if claim.side and scale is not LocationScale.ORGAN:
        checks.append(check_side(claim.side, get_combined_side(evidence)))
    if claim.lobes and scale is LocationScale.LOBE:
        covered = [any(_may_lie_in(candidate, [lobe]) for candidate in evidence) for lobe in claim.lobes]
        checks.append(Check("lobe", format_lobes(claim), _format_observed_lobes(evidence), get_status(all(covered))))
    if scale is LocationScale.LOBE and all(check.status is CheckStatus.MATCH for check in checks):
        checks += _check_segments(claim, evidence, analysis)
        checks += _check_zones(claim, evidence, analysis)
    return checks + check_image_number(claim, evidence, analysis)


def check_candidate_location(
    claim: Claim, candidate: Candidate, scale: LocationScale, analysis: ScanAnalysis
) -> list[Check]:
    """Check that one candidate lies in any one of the stated sides and lobes."""
    if claim.side is not Side.BILATERAL and len(claim.lobes) < 2:
        return check_location(claim, [candidate], scale, analysis)
    own_lobes = tuple(lobe for lobe in claim.lobes if _may_lie_in(candidate, [lobe]))
    side = None if claim.side is Side.BILATERAL else claim.side
    checks = check_location(replace(claim, side=side, lobes=own_lobes[:1] or claim.lobes), [candidate], scale, analysis)
    return [replace(check, stated=format_lobes(claim)) if check.attribute == "lobe" else check for check in checks]


def is_at_location(claim: Claim, candidate: Candidate, scale: LocationScale, analysis: ScanAnalysis) -> bool:
    """Return whether a candidate may be one of several that a claim refers to. The image number is disregarded."""
    if scale is not LocationScale.ORGAN and claim.side in SIDES and candidate.side not in (None, claim.side):
        return False
    checks = check_candidate_location(claim, candidate, scale, analysis)
    return all(check.status is not CheckStatus.MISMATCH or check.attribute == "image_number" for check in checks)


def check_side(stated: Side, observed: Side | None) -> Check:
    is_match = None if observed is None else observed in (stated, Side.BILATERAL)
    return Check("side", str(stated), observed and str(observed), get_status(is_match))


def check_image_number(claim: Claim, evidence: Sequence[Candidate], analysis: ScanAnalysis) -> list[Check]:
    """Check that the cited image passes through the evidence. An image of another series is not checked."""
    reference = claim.image_reference
    series = analysis.series
    if reference is None or series is None or reference.series_number not in (None, series.number):
        return []
    masks = [analysis.masks[candidate.id] for candidate in evidence if analysis.masks[candidate.id].voxel_count]
    if not masks:
        return []
    margin = max(1, round(IMAGE_TOLERANCE_MM / analysis.grid.spacing[0]))
    numbers = series.image_numbers
    is_match = any(
        reference.image_number in numbers[max(mask.box[0].start - margin, 0) : mask.box[0].stop + margin]
        for mask in masks
    )
    observed = analysis.get_image_number(masks[0].centroid_lps)
    return [Check("image_number", str(reference.image_number), str(observed), get_status(is_match))]


def _may_lie_in(candidate: Candidate, lobes: Sequence[Lobe]) -> bool:
    return any(lobe in lobes for lobe in (candidate.lobe, *candidate.adjacent_lobes))


def _format_observed_lobes(evidence: Sequence[Candidate]) -> str:
    return join_words([lobe.phrase for lobe in Lobe if any(candidate.lobe is lobe for candidate in evidence)])


def _check_segments(claim: Claim, evidence: Sequence[Candidate], analysis: ScanAnalysis) -> list[Check]:
    if not claim.segments:
        return []
    results = (
        _is_in_segment(candidate, segment, claim, analysis) for candidate in evidence for segment in claim.segments
    )
    observed_segments = dict.fromkeys(format_word(candidate.segment) for candidate in evidence if candidate.segment)
    observed = join_words(list(observed_segments)) or _describe_position(evidence[0], analysis)
    stated = " or ".join(map(format_word, claim.segments))
    return [Check("segment", stated, observed, get_status(combine_any(results)))]


def _is_in_segment(candidate: Candidate, segment: str, claim: Claim, analysis: ScanAnalysis) -> bool | None:
    if candidate.segment == segment:
        return True
    if not claim.lobes and not _may_lie_in(candidate, _SEGMENT_LOBES.get(segment, tuple(Lobe))):
        return False
    lobe = candidate.lobe if candidate.lobe in claim.lobes or not claim.lobes else claim.lobes[0]
    if lobe is None or lobe in analysis.uncovered_lobes or segment not in _SEGMENT_TERRITORIES:
        return None
    if claim.lobes and len(claim.lobes) > 1:  # Which of the lobes the segment belongs to is unknown.
        return None
    is_inside = _is_in_territory(analysis.masks[candidate.id], (analysis.lobes[lobe],), _SEGMENT_TERRITORIES[segment])
    return None if is_inside and segment not in _SEGMENTS_DEFINED_BY_HEIGHT else is_inside


def _check_zones(claim: Claim, evidence: Sequence[Candidate], analysis: ScanAnalysis) -> list[Check]:
    """Check the zones in groups, within which one suffices: "upper and middle zones" fits a lesion in either."""
    zones = claim.get_modifiers(ZONES)
    depths = [zone for zone in zones if zone in _DEPTH_ZONES]
    levels = [zone for zone in zones if zone in (*_ZONE_TERRITORIES, *_SIDELESS_LOBES) and zone not in depths]
    distances = [zone for zone in zones if zone not in (*depths, *levels)]
    checks = []
    for group in filter(None, (levels, depths, distances)):
        results = (_is_in_zone(candidate, zone, claim, analysis) for candidate in evidence for zone in group)
        status = get_status(combine_any(results))
        stated = " or ".join(map(format_word, group))
        if status is CheckStatus.MISMATCH:
            observed = f"not {stated}" if group is distances else _describe_position(evidence[0], analysis)
        else:
            observed = stated if status is CheckStatus.MATCH else None
        checks.append(Check("zone", stated, observed, status))
    return checks


def _is_in_zone(candidate: Candidate, zone: str, claim: Claim, analysis: ScanAnalysis) -> bool | None:
    lesion = analysis.masks[candidate.id]
    lung = _get_lung(candidate.side, analysis)
    if candidate.lobe is None or not lung or not lesion.voxel_count:
        return None
    if zone in _SIDELESS_LOBES:
        return _may_lie_in(candidate, [lobe for lobe in Lobe if lobe.level in _LOBE_LEVELS[zone]])
    if zone in _HILAR_DISTANCES_MM:
        hilum = analysis.landmarks.get(f"{candidate.side} hilum")
        near_mm, far_mm = _HILAR_DISTANCES_MM[zone]
        distance_mm = get_distance_mm(lesion, hilum) if hilum else None
        return None if distance_mm is None or near_mm <= distance_mm <= far_mm else distance_mm < near_mm
    if zone in _PLEURAL_DISTANCES_MM:
        near_mm, far_mm = _PLEURAL_DISTANCES_MM[zone]
        if is_near_surface(lesion, lung, near_mm):
            return True
        is_far = not is_near_surface(lesion, lung, far_mm)
        return False if is_far and not candidate.adjacent_lobes else None
    if zone == "perifissural":
        other_lobes = tuple(mask for mask in lung if mask is not analysis.lobes.get(candidate.lobe))
        is_near = is_near_masks(lesion, other_lobes, MAX_FISSURE_ERROR_MM)
        return True if candidate.adjacent_lobes else None if is_near else False
    if zone not in _ZONE_TERRITORIES:
        return None
    if any(lobe.side is candidate.side for lobe in analysis.uncovered_lobes):
        return None if candidate.lobe.level in _LOBE_LEVELS.get(zone, (candidate.lobe.level,)) else False
    containers = [lung, (analysis.lobes[candidate.lobe],)] if claim.lobes else [lung]
    return combine_any(_is_in_territory(lesion, masks, _ZONE_TERRITORIES[zone]) for masks in containers)


def _is_in_territory(lesion: Mask, containers: tuple[Mask, ...], territory: Territory) -> bool | None:
    position = get_relative_position(lesion, containers) if len(sample_points(lesion)) else None
    if position is None:
        return None
    limits = (territory.height, territory.depth)
    return all(low <= stop and start <= high for (low, high), (start, stop) in zip(position, limits, strict=True))


def _describe_position(candidate: Candidate, analysis: ScanAnalysis) -> str | None:
    """Return the third of the lung that holds the candidate, such as "upper zone, posterior"."""
    position = get_relative_position(analysis.masks[candidate.id], _get_lung(candidate.side, analysis))
    if position is None:
        return None
    height, depth = (sum(limits) / 2 for limits in position)
    level = "lower" if height < 1 / 3 else "middle" if height < 2 / 3 else "upper"
    return f"{level} zone, {'anterior' if depth < 0.5 else 'posterior'}"


def _get_lung(side: Side | None, analysis: ScanAnalysis) -> tuple[Mask, ...]:
    return tuple(mask for lobe, mask in analysis.lobes.items() if lobe.side is side and mask.voxel_count)
