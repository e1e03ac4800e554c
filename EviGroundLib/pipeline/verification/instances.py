"""Verifies affirmed claims about countable lesions, such as nodules and masses."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from EviGroundLib.core.candidates import UPTAKE_LABEL, Candidate, CandidateSource, Kind
from EviGroundLib.core.claims import TEXTURES, Claim, Comparator, StatedCount
from EviGroundLib.core.finding_types import Instances
from EviGroundLib.core.locations import Side
from EviGroundLib.core.texture import describe_texture, get_solid_fraction, has_texture
from EviGroundLib.core.thresholds import (
    DETECTION_THRESHOLD,
    MIN_REPORTABLE_DIAMETER_MM,
    PROMPTED_THRESHOLD,
    SECOND_LOOK_THRESHOLD,
)
from EviGroundLib.core.verdicts import Check, CheckStatus, Verdict
from EviGroundLib.pipeline.verification.assignment import Pairing, assign_lesions
from EviGroundLib.pipeline.verification.context import (
    ReportClaim,
    Results,
    ScanContext,
    VerificationResult,
    combine_any,
    get_mismatches,
    get_negative_score,
    get_status,
)
from EviGroundLib.pipeline.verification.interval_checks import check_interval_change
from EviGroundLib.pipeline.verification.location_checks import (
    LOCATION_ATTRIBUTES,
    SIDES,
    check_candidate_location,
    check_location,
    is_at_location,
)
from EviGroundLib.pipeline.verification.reasons import create_result, create_uncertain_result, describe_claim
from EviGroundLib.pipeline.verification.size_checks import (
    check_extent,
    check_measurements,
    get_total_error,
    is_unit_error,
)
from EviGroundLib.pipeline.verification.stated_attributes import format_count, format_word

CERTAIN_SCORE = 0.7
"""From this score, a lesion beyond the stated count or size bound is held against a claim."""
MIN_DIFFUSE_COUNT = 10
MIN_MASS_SOLID_FRACTION = 0.45
_MISMATCH_COSTS = {"side": 3, "lobe": 2, "size": 3.5}
_SIZE_ATTRIBUTES = ("size", "volume", "extent")


def verify_instances(items: Sequence[ReportClaim], context: ScanContext, repeated_ids: Collection[str]) -> Results:
    """Verify the affirmed claims of one section together.

    Args:
        items: Claims whose strategy is `Instances`.
        context: The scan.
        repeated_ids: The lesions of earlier sections, which an Impression is expected to repeat.
    """
    single_items = [item for item in items if not describes_several(item.claim)]
    pairings = {item: _list_pairings(item, context, repeated_ids) for item in single_items}
    assigned = assign_lesions(pairings)
    results = {item: _create_single_result(item, pairing) for item, pairing in assigned.items()}
    assigned_ids = {pairing.candidate.id for pairing in assigned.values()}
    for item in items:
        if item not in results:
            result = _verify_group(item, context, assigned_ids) if describes_several(item.claim) else None
            results[item] = result or _search_stated_location(item, context, assigned_ids, pairings.get(item, ()))
    return results


def describes_several(claim: Claim) -> bool:
    """Return whether a claim is about more than one lesion."""
    if claim.count:
        return claim.count.maximum != 1
    return claim.multiple or claim.side is Side.BILATERAL


def check_textures(claim: Claim, candidates: Sequence[Candidate]) -> list[Check]:
    """Check each stated texture. Of several lesions, one with the texture suffices."""
    textures = claim.get_modifiers(TEXTURES)
    densities = [texture for texture in textures if texture in ("solid", "part_solid", "subsolid", "ground_glass")]
    checks = []
    for group in filter(None, [densities, *([texture] for texture in textures if texture not in densities)]):
        is_match = combine_any(has_texture(candidate, texture) for candidate in candidates for texture in group)
        stated = " or ".join(map(format_word, group))
        checks.append(Check("texture", stated, describe_texture(candidates[0]), get_status(is_match)))
    return checks


def is_in_size_class(item: ReportClaim, candidate: Candidate) -> bool:
    """Return whether a lesion has a size that the word "nodule" or "mass" covers."""
    low_mm, high_mm = _get_strategy(item).diameter_range_mm
    measurements = candidate.measurements
    is_within = measurements.max_diameter_mm >= low_mm and measurements.long_axis_mm <= high_mm
    return is_within or item.has_modifier("any_size")


def _get_strategy(item: ReportClaim) -> Instances:
    assert isinstance(item.strategy, Instances)
    return item.strategy


def _is_specific(claim: Claim) -> bool:
    """Return whether a claim describes its lesion well enough to accept a candidate with a low score."""
    return bool(claim.size_mm and claim.side in SIDES) or claim.image_reference is not None


def _check_size(item: ReportClaim, candidate: Candidate) -> list[Check]:
    """Check the stated numbers. Without an exact one, check what "mass" or "small" implies."""
    claim = item.claim
    strategy = _get_strategy(item)
    checks = check_measurements(claim.current_measurements, [candidate], strategy)
    diameter_mm = candidate.measurements.long_axis_mm
    if any(stated.comparator in (Comparator.EQUAL, Comparator.UP_TO) for stated in claim.current_measurements):
        return checks
    if not is_in_size_class(item, candidate):
        checks.append(Check("size", item.finding_type.phrase, f"{diameter_mm:.0f} mm", CheckStatus.MISMATCH))
    return checks + check_extent(claim, [diameter_mm], "mm", strategy.extents)


def _check_lesion(item: ReportClaim, candidate: Candidate, context: ScanContext) -> list[Check]:
    strategy = _get_strategy(item)
    return [
        *check_candidate_location(item.claim, candidate, strategy.location_scale, context.analysis),
        *_check_size(item, candidate),
        *check_textures(item.claim, [candidate]),
        *check_interval_change(item.claim, [candidate], strategy, context),
    ]


def _list_pairings(item: ReportClaim, context: ScanContext, repeated_ids: Collection[str]) -> list[Pairing]:
    """Return the lesions that fit a claim, and the confident ones that differ in either location or size."""
    claim = item.claim
    strategy = _get_strategy(item)
    pairings = []
    for candidate in item.candidates:
        has_label = candidate.label == strategy.label
        is_confident = candidate.score >= DETECTION_THRESHOLD
        is_prompted = has_label and candidate.score >= PROMPTED_THRESHOLD and _is_specific(claim)
        is_related = is_confident and claim.size_mm and not has_label and strategy.is_related(candidate)
        if not ((has_label and is_confident) or is_prompted or is_related):
            continue
        if claim.side in SIDES and candidate.side is not claim.side and get_mismatches(_check_size(item, candidate)):
            continue
        checks = _check_lesion(item, candidate, context)
        attributes = {check.attribute for check in get_mismatches(checks)}
        if attributes and not (has_label and is_confident):
            continue
        if attributes & {"side", "lobe"} and attributes & set(_SIZE_ATTRIBUTES):
            continue
        cost = _get_cost(item, candidate, checks) - 0.5 * (candidate.id in repeated_ids)
        pairings.append(Pairing(candidate, tuple(checks), cost))
    return _select_unit_errors(item, pairings) or pairings


def _select_unit_errors(item: ReportClaim, pairings: Sequence[Pairing]) -> list[Pairing]:
    """A "9 mm mass" beside a 9 cm lesion is a slip of the unit, even if a 9 mm nodule is there too."""
    strategy = _get_strategy(item)
    low_mm, high_mm = strategy.diameter_range_mm
    if item.claim.size_mm is None or low_mm / 2 <= item.claim.size_mm <= 2 * high_mm or item.has_modifier("any_size"):
        return []
    located = [
        own for own in pairings if all(c.attribute not in LOCATION_ATTRIBUTES for c in get_mismatches(own.checks))
    ]
    return [own for own in located if is_unit_error(item.claim, own.candidate, strategy.size_tolerance)]


def _get_cost(item: ReportClaim, candidate: Candidate, checks: Sequence[Check]) -> float:
    claim = item.claim
    strategy = _get_strategy(item)
    mismatched_attributes = {check.attribute for check in get_mismatches(checks)}
    if "size" in mismatched_attributes and is_unit_error(claim, candidate, strategy.size_tolerance):
        size_cost = -1.5
    else:
        size_cost = min(get_total_error(claim, candidate, strategy), 2)
    is_adjacent = bool(claim.lobes) and candidate.lobe not in claim.lobes
    return (
        sum(_MISMATCH_COSTS.get(attribute, 1) for attribute in mismatched_attributes)
        + size_cost
        + 2 * (1 - candidate.score)
        + 0.6 * is_adjacent
        + 1.0 * (candidate.label != strategy.label)
        + 0.2 * sum(check.status is CheckStatus.NOT_CHECKED for check in checks)
    )


def _create_single_result(item: ReportClaim, pairing: Pairing) -> VerificationResult:
    claim = item.claim
    candidate = pairing.candidate
    statuses = {check.attribute: check.status for check in reversed(pairing.checks)}
    checks = list(pairing.checks)
    notes = []
    if statuses.get("lobe") is CheckStatus.MATCH and candidate.lobe not in claim.lobes:
        notes.append(f"It lies at the fissure, so the {claim.lobes[0].phrase} is accepted.")
    if statuses.get("size") is CheckStatus.MISMATCH:
        is_tenfold = is_unit_error(claim, candidate, _get_strategy(item).size_tolerance)
        notes.append("The difference is tenfold: check mm and cm." if is_tenfold else "")
    if candidate.score < DETECTION_THRESHOLD and candidate.source is CandidateSource.MODEL:
        notes.append("Its score is low, but the sentence describes it exactly.")
    if claim.count:
        others = [other for other in item.candidates if other is not candidate and _is_certain(item, other)]
        rivals = [other for other in others if other.lobe in claim.lobes or not claim.lobes]
        rivals = [other for other in rivals if claim.side not in SIDES or other.side is claim.side]
        rivals = [other for other in rivals if is_in_size_class(item, other)]
        checks.append(Check("count", format_count(claim.count), str(1 + len(rivals)), get_status(not rivals)))
    return create_result([candidate], checks, notes)


def _is_certain(item: ReportClaim, candidate: Candidate) -> bool:
    return (
        candidate.label == _get_strategy(item).label
        and candidate.score >= CERTAIN_SCORE
        and candidate.measurements.long_axis_mm >= MIN_REPORTABLE_DIAMETER_MM
    )


def _verify_group(item: ReportClaim, context: ScanContext, assigned_ids: Collection[str]) -> VerificationResult | None:
    """Verify a claim about several lesions. It may include those that other sentences describe one by one."""
    claim = item.claim
    if claim.lobes == (claim.largest_lobe,):  # Only the largest lesion has a stated location.
        claim = replace(claim, side=Side.BILATERAL if claim.side is Side.BILATERAL else None, lobes=(), segments=())
    strategy = _get_strategy(item)
    scale = strategy.location_scale
    lesions = [c for c in item.candidates if c.label == strategy.label and c.score >= PROMPTED_THRESHOLD]
    if item.has_modifier("other", "satellite"):
        lesions = [lesion for lesion in lesions if lesion.id not in assigned_ids]
    located = [lesion for lesion in lesions if is_at_location(claim, lesion, scale, context.analysis)]
    members = [lesion for lesion in located if _may_be_member(item, lesion, assigned_ids)]
    if not any(member.score >= DETECTION_THRESHOLD for member in members) and not (claim.size_mm and members[1:]):
        unassigned = [c for c in lesions if c.score >= DETECTION_THRESHOLD and c.id not in assigned_ids]
        members = [lesion for lesion in unassigned if lesion in located]
        members = members or [lesion for lesion in unassigned if _may_be_member(item, lesion, assigned_ids)]
    if not members:
        return None
    checks = check_location(claim, members, scale, context.analysis)
    checks += _check_largest_location(item, members, context)
    checks += _check_group_size(item, members)
    checks += check_textures(claim, members)
    checks += check_interval_change(claim, members, strategy, context)
    checks.append(_check_count(item, members, assigned_ids))
    result = create_result(members, checks)
    return _find_other_abnormality(item, context, assigned_ids) or result if get_mismatches(checks) else result


def _check_largest_location(item: ReportClaim, members: Sequence[Candidate], context: ScanContext) -> list[Check]:
    """Check the stated lobe of the largest lesion. Any lesion within the size tolerance of the largest may be meant."""
    lobe = item.claim.largest_lobe
    if lobe is None:
        return []
    strategy = _get_strategy(item)
    largest_mm = max(member.measurements.long_axis_mm for member in members)
    largest = [
        own for own in members if strategy.size_tolerance.get_error(largest_mm, own.measurements.long_axis_mm) <= 1
    ]
    claim = Claim(item.claim.category, side=lobe.side, lobes=(lobe,), segments=item.claim.segments)
    return check_location(claim, largest, strategy.location_scale, context.analysis)


def _may_be_member(item: ReportClaim, lesion: Candidate, assigned_ids: Collection[str]) -> bool:
    """A lesion that is too large is a member, and so a mismatch, unless it is uncertain or described elsewhere."""
    claim = item.claim
    if not claim.size_mm and not is_in_size_class(item, lesion):
        return False
    is_too_large = lesion.measurements.long_axis_mm > (claim.size_mm or 0) and bool(claim.size_mm)
    if is_too_large and get_mismatches(_check_size(item, lesion)):
        is_upper_bound = any(stated.comparator is not Comparator.EQUAL for stated in claim.current_measurements)
        is_described = lesion.id in assigned_ids and not item.has_modifier("all")
        is_independent = is_described or not is_in_size_class(item, lesion)
        return is_upper_bound and _is_certain(item, lesion) and not is_independent
    return True


def _check_group_size(item: ReportClaim, members: Sequence[Candidate]) -> list[Check]:
    """Check a stated number against the largest member, and a word such as "small" against any member."""
    ranked = sorted(members, key=lambda member: -member.measurements.long_axis_mm)
    checks = _check_size(item, ranked[0])
    if item.claim.current_measurements:
        return checks
    return min((_check_size(item, member) for member in ranked), key=lambda own: len(get_mismatches(own)))


def _check_count(item: ReportClaim, members: Sequence[Candidate], assigned_ids: Collection[str]) -> Check:
    count = item.claim.count or StatedCount(2)
    minimum = max(count.minimum, MIN_DIFFUSE_COUNT) if item.has_modifier("miliary") else count.minimum
    certain_count = sum(_is_certain(item, member) and member.id not in assigned_ids for member in members)
    is_match = len(members) >= minimum and (count.maximum is None or certain_count <= count.maximum)
    return Check("count", format_count(count), str(len(members)), get_status(is_match))


def _search_stated_location(
    item: ReportClaim, context: ScanContext, assigned_ids: Collection[str], pairings: Sequence[Pairing]
) -> VerificationResult:
    """Before `not_found`, search the stated location for a candidate with a low score or with another label."""
    claim = item.claim
    strategy = _get_strategy(item)
    is_targeted = bool(claim.lobes or claim.image_reference) and not describes_several(claim)
    weak_candidates = [
        candidate
        for candidate in item.candidates
        if candidate.label == strategy.label
        and candidate.score < DETECTION_THRESHOLD
        and (claim.side not in SIDES or candidate.side is claim.side)
        and candidate.id not in assigned_ids
        and not get_mismatches(_check_lesion(item, candidate, context))
    ]
    best = max(weak_candidates, key=lambda candidate: candidate.score, default=None)
    min_score = SECOND_LOOK_THRESHOLD if _is_specific(claim) else PROMPTED_THRESHOLD
    if best and is_targeted and best.score >= min_score:
        return create_uncertain_result([best], "Its score is too low to confirm the sentence.")
    uncertain_result = _find_other_abnormality(item, context, assigned_ids)
    if uncertain_result:
        return uncertain_result
    subject = describe_claim(claim, item.finding_type)
    is_taken = any(pairing.is_agreement for pairing in pairings) or bool(assigned_ids and item.has_modifier("other"))
    reason = f"The scan shows no {subject}{' besides what other sentences describe' if is_taken else ''}."
    return VerificationResult(Verdict.NOT_FOUND, reason, get_negative_score(weak_candidates))


def _find_other_abnormality(
    item: ReportClaim, context: ScanContext, assigned_ids: Collection[str]
) -> VerificationResult | None:
    """Return `not_checked` if the stated location holds an opacity or PET lesion that could be what is described."""
    claim = item.claim
    strategy = _get_strategy(item)
    is_pattern = item.has_modifier("centrilobular", "miliary", "tree_in_bud")
    others = []
    for candidate in item.candidates:
        is_other = candidate.label in (Kind.OPACITY, UPTAKE_LABEL) and candidate.lobe is not None
        if not is_other or candidate.score < DETECTION_THRESHOLD or candidate.id in assigned_ids:
            continue
        checks = check_candidate_location(claim, candidate, strategy.location_scale, context.analysis)
        is_located = not any(check.attribute in LOCATION_ATTRIBUTES for check in get_mismatches(checks))
        has_size = claim.side in SIDES and not get_mismatches(_check_size(item, candidate))
        is_mass = strategy.diameter_range_mm[0] > 0 and "ground_glass" not in claim.modifiers
        is_dense_enough = not is_mass or get_solid_fraction(candidate.measurements) >= MIN_MASS_SOLID_FRACTION
        if is_located and (is_pattern or (has_size and is_dense_enough and not describes_several(claim))):
            others.append(candidate)
    if not others:
        return None
    note = f"The model cannot tell whether this is the {item.finding_type.phrase} that the sentence describes."
    return create_uncertain_result(others, note)
