"""Verifies affirmed claims about findings that are not counted, such as opacities and effusions."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from EviGroundLib.core.candidates import CHEST_LABELS, Candidate, Kind
from EviGroundLib.core.claims import Claim, Quantity, StatedCount
from EviGroundLib.core.finding_types import LocationScale, Range, Regions, reject_all
from EviGroundLib.core.locations import Side
from EviGroundLib.core.texture import get_solid_fraction
from EviGroundLib.core.thresholds import DETECTION_THRESHOLD, MIN_MASS_DIAMETER_MM, PROMPTED_THRESHOLD
from EviGroundLib.core.verdicts import Check, CheckStatus, Verdict
from EviGroundLib.pipeline.verification.context import (
    ReportClaim,
    Results,
    ScanContext,
    VerificationResult,
    get_mismatches,
    get_negative_score,
    get_owners,
    get_status,
)
from EviGroundLib.pipeline.verification.interval_checks import check_interval_change
from EviGroundLib.pipeline.verification.location_checks import (
    SIDES,
    check_location,
    get_combined_side,
    get_stated_lobes,
    is_at_location,
)
from EviGroundLib.pipeline.verification.reasons import create_result, create_uncertain_result, describe_claim
from EviGroundLib.pipeline.verification.size_checks import aggregate_measurements, check_extent, check_measurements
from EviGroundLib.pipeline.verification.stated_attributes import format_count, format_word
from EviGroundLib.study.analysis import ScanAnalysis

MAX_SIDE_VOLUME_RATIO = 1.25
"""The side that is stated to be larger is a mismatch if the other side has this many times its volume."""
MAX_SYMMETRIC_VOLUME_RATIO = 2.5
MIN_SIZE_FRACTION = 0.7
MIN_COMPLETE_FRACTION = 0.4
MIN_DIFFUSE_SINGLE_LOBE_ML = 250
"""A smaller region within one lobe is not diffuse or extensive in a whole lung."""
MIN_NORMAL_LUNG_RATIOS = {Side.LEFT: 0.7, Side.RIGHT: 0.9}
"""A lung that is smaller than this fraction of the other has lost volume."""
INDISTINGUISHABLE_SUBTYPES = ("honeycombing", "empyema", "hemothorax", "hydropneumothorax", "tree_in_bud")
"""These name another disease than the plain finding, and no mask tells them from it."""
_WIDESPREAD_MODIFIERS = ("airspace", "patchy", "diffuse", "lobar", "complete")


def verify_regions(items: Sequence[ReportClaim], context: ScanContext, lesion_ids: Collection[str]) -> Results:
    """Verify the affirmed claims of one section.

    Args:
        items: Claims whose strategy is `Regions`.
        context: The scan.
        lesion_ids: The candidates that the section's claims about countable lesions account for.
    """
    results: Results = {}
    for item in items:
        evidence = _select_evidence(item, context.analysis, lesion_ids)
        if evidence:
            results[item] = _verify_evidence(item, evidence, context)
    accounted_ids = {*lesion_ids, *get_owners(results)}
    for item in items:
        if item not in results:
            results[item] = _explain_absence(item, context, accounted_ids)
    return {item: _apply_limitation(item, results[item], context.analysis) for item in items}


def accepts_related(item: ReportClaim) -> bool:
    """Return whether a claim can refer to a candidate with another label, as "opacity" can to a nodule."""
    return not item.has_modifier(*_WIDESPREAD_MODIFIERS)


def _get_strategy(item: ReportClaim) -> Regions:
    assert isinstance(item.strategy, Regions)
    return item.strategy


def _list_confident(item: ReportClaim) -> list[Candidate]:
    strategy = _get_strategy(item)
    is_subtle = not strategy.is_sensitive or item.has_modifier("trace")
    min_score = PROMPTED_THRESHOLD if is_subtle else DETECTION_THRESHOLD
    return [c for c in item.candidates if c.label == strategy.label and c.score >= min_score]


def _filter_located(item: ReportClaim, candidates: Sequence[Candidate], analysis: ScanAnalysis) -> list[Candidate]:
    scale = _get_strategy(item).location_scale
    return [candidate for candidate in candidates if is_at_location(item.claim, candidate, scale, analysis)]


def _select_evidence(item: ReportClaim, analysis: ScanAnalysis, lesion_ids: Collection[str]) -> list[Candidate]:
    """Return the candidates at the stated location, if a confident one with the right appearance is among them."""
    claim = item.claim
    strategy = _get_strategy(item)
    confident = _filter_located(item, [c for c in _list_confident(item) if strategy.is_compatible(c)], analysis)
    if not confident:
        related = [c for c in item.candidates if c.score >= DETECTION_THRESHOLD and strategy.is_related(c)]
        related = [candidate for candidate in related if candidate.id not in lesion_ids or not claim.multiple]
        return _filter_located(item, related, analysis) if accepts_related(item) else []
    if strategy.location_scale is not LocationScale.LOBE:
        return _filter_located(item, [c for c in _list_own(item) if c.score >= PROMPTED_THRESHOLD], analysis)
    # Once the claim is confirmed, the fainter patches at its location belong to it too.
    evidence = [c for c in _filter_located(item, _list_own(item), analysis) if not claim.lobes or c.lobe in claim.lobes]
    missing_lobes = set(claim.lobes) - {candidate.lobe for candidate in evidence if candidate in confident}
    evidence += [c for c in confident if c not in evidence and missing_lobes & set(c.adjacent_lobes)]
    if claim.size_mm and not claim.multiple:
        fitting = [c for c in confident if not get_mismatches(_check_numbers(claim, [c], strategy))]
        return fitting[:1] or evidence
    return evidence


def _list_own(item: ReportClaim) -> list[Candidate]:
    return [candidate for candidate in item.candidates if candidate.label == _get_strategy(item).label]


def _verify_evidence(item: ReportClaim, evidence: Sequence[Candidate], context: ScanContext) -> VerificationResult:
    claim = item.claim
    strategy = _get_strategy(item)
    credible = [candidate for candidate in evidence if candidate.score >= PROMPTED_THRESHOLD] or evidence
    checks = check_location(claim, credible, strategy.location_scale, context.analysis)
    checks += _check_numbers(claim, evidence, strategy)
    checks += _check_volume(claim, evidence, strategy, context.analysis)
    checks += _check_larger_side(claim, evidence)
    checks += _check_distribution(item, credible)
    checks += check_interval_change(claim, credible, strategy, context)
    if (claim.count or claim.multiple) and all(candidate.label == Kind.FOCAL for candidate in evidence):
        count = claim.count or StatedCount(2)
        is_enough = len(evidence) >= count.minimum
        checks.append(Check("count", format_count(count), str(len(evidence)), get_status(is_enough)))
    notes = []
    if claim.lobes and not get_mismatches(checks) and all(c.lobe not in claim.lobes for c in credible):
        notes.append(f"It lies at the fissure, so the {claim.lobes[0].phrase} is accepted.")
    return create_result(evidence, checks, notes)


def _check_numbers(claim: Claim, evidence: Sequence[Candidate], strategy: Regions) -> list[Check]:
    """Check a volume against all the evidence, and any other number against the candidate that fits it best."""
    volumes = [stated for stated in claim.current_measurements if stated.quantity is Quantity.VOLUME]
    others = [stated for stated in claim.current_measurements if stated.quantity is not Quantity.VOLUME]
    alternatives = (check_measurements(others, [candidate], strategy) for candidate in evidence)
    best_checks = min(alternatives, key=lambda checks: len(get_mismatches(checks)))
    return best_checks + check_measurements(volumes, evidence, strategy)


def _get_side_volume_ml(evidence: Sequence[Candidate], side: Side) -> float:
    return sum(candidate.measurements.volume_ml for candidate in evidence if candidate.side is side)


def _check_volume(
    claim: Claim, evidence: Sequence[Candidate], strategy: Regions, analysis: ScanAnalysis
) -> list[Check]:
    """Check words of extent. "Small bilateral effusions" describes each side, unless one side is stated as larger."""
    volumes_ml = [sum(candidate.measurements.volume_ml for candidate in evidence)]
    if strategy.location_scale is LocationScale.SIDE:
        side_volumes_ml = [volume for volume in (_get_side_volume_ml(evidence, side) for side in SIDES) if volume]
        is_each_side = claim.side is Side.BILATERAL and not claim.larger_side
        volumes_ml = side_volumes_ml if is_each_side else [max(side_volumes_ml, default=volumes_ml[0])]
    elif strategy.location_scale is LocationScale.LOBE and (claim.multiple or len(evidence) > 1):
        # "Small patches" gives the size of each, which may have merged into one candidate.
        claim = replace(claim, modifiers=tuple(word for word in claim.modifiers if word != "small"))
    extents = dict(strategy.extents)
    if strategy.location_scale is LocationScale.LOBE and strategy.is_specific:
        extents |= _get_relative_extents(claim, evidence, analysis)
    return check_extent(claim, volumes_ml, "ml", extents)


def _get_relative_extents(claim: Claim, evidence: Sequence[Candidate], analysis: ScanAnalysis) -> dict[str, Range]:
    """Return the volumes for the words whose meaning depends on the stated lobes or lung."""
    lobes = get_stated_lobes(claim) if claim.side else {candidate.lobe for candidate in evidence}
    location_ml = sum(mask.volume_ml for lobe, mask in analysis.lobes.items() if lobe in lobes)
    extents: dict[str, Range] = {"complete": (MIN_COMPLETE_FRACTION * location_ml, math.inf)}
    if not claim.lobes and len({candidate.lobe for candidate in evidence}) == 1:
        extents["diffuse"] = (MIN_DIFFUSE_SINGLE_LOBE_ML, math.inf)
    return extents


def _check_distribution(item: ReportClaim, evidence: Sequence[Candidate]) -> list[Check]:
    checks = []
    volumes_ml = [_get_side_volume_ml(evidence, side) for side in SIDES]
    if item.has_modifier("symmetric"):
        is_symmetric = max(volumes_ml) <= MAX_SYMMETRIC_VOLUME_RATIO * min(volumes_ml)
        checks.append(Check("distribution", "symmetric", _format_side_volumes(evidence), get_status(is_symmetric)))
    if item.has_modifier("unilateral"):
        confident = _list_confident(item)
        is_unilateral = get_combined_side([*confident, *evidence]) is not Side.BILATERAL
        checks.append(Check("distribution", "unilateral", _format_side_volumes(confident), get_status(is_unilateral)))
    if item.has_modifier("multilobar"):
        lobe_count = len({candidate.lobe for candidate in evidence})
        checks.append(Check("distribution", "multilobar", f"{lobe_count} of 5 lobes", get_status(lobe_count > 1)))
    return checks


def _format_side_volumes(evidence: Sequence[Candidate]) -> str:
    return ", ".join(f"{side} {_get_side_volume_ml(evidence, side):.0f} ml" for side in SIDES)


def _check_larger_side(claim: Claim, evidence: Sequence[Candidate]) -> list[Check]:
    if claim.larger_side is None or claim.side is not Side.BILATERAL:
        return []
    volumes_ml = {side: _get_side_volume_ml(evidence, side) for side in SIDES}
    is_match = max(volumes_ml.values()) <= MAX_SIDE_VOLUME_RATIO * volumes_ml.get(claim.larger_side, 0)
    return [Check("larger_side", str(claim.larger_side), _format_side_volumes(evidence), get_status(is_match))]


def _explain_absence(item: ReportClaim, context: ScanContext, accounted_ids: Collection[str]) -> VerificationResult:
    """Show what is at the stated location instead, or else the same finding elsewhere."""
    claim = item.claim
    strategy = _get_strategy(item)
    analysis = context.analysis
    unaccounted = [candidate for candidate in _list_confident(item) if candidate.id not in accounted_ids]
    other_appearance = _filter_located(item, unaccounted, analysis)
    if other_appearance:
        observed = f"{get_solid_fraction(aggregate_measurements(other_appearance)):.0%} solid"
        texture_check = Check("texture", item.finding_type.phrase, observed, CheckStatus.MISMATCH)
        location_checks = check_location(claim, other_appearance, strategy.location_scale, analysis)
        return create_result(other_appearance, [*location_checks, texture_check])
    weak = [c for c in _filter_located(item, _list_own(item), analysis) if c.score < DETECTION_THRESHOLD]
    plausible = [c for c in weak if c.score >= PROMPTED_THRESHOLD and strategy.is_compatible(c)]
    is_targeted = bool(claim.lobes or claim.image_reference) or strategy.label not in CHEST_LABELS
    if plausible and is_targeted and _verify_evidence(item, plausible, context).verdict is Verdict.FOUND:
        return create_uncertain_result(plausible, "Its score is too low to confirm the sentence.")
    lesions = _filter_located(
        item, [c for c in item.candidates if c.label == Kind.FOCAL and c.id in accounted_ids], analysis
    )
    if lesions and item.has_modifier("adjacent") and strategy.is_related is not reject_all:
        return VerificationResult(Verdict.NOT_CHECKED, "The model does not separate a lesion from a halo around it.")
    masses = _filter_located(
        item, [c for c in item.candidates if _is_mass(c, claim) and c.id not in accounted_ids], analysis
    )
    may_be_mass = strategy.label == Kind.OPACITY and claim.side in SIDES and not item.has_modifier("patchy", "diffuse")
    if masses and may_be_mass and strategy.is_compatible(masses[0]):
        return create_uncertain_result(masses, f"The model cannot tell it from {item.finding_type.phrase}.")
    elsewhere = [candidate for candidate in unaccounted if strategy.is_compatible(candidate)]
    if elsewhere:
        return create_result(elsewhere, check_location(claim, elsewhere, strategy.location_scale, analysis))
    reason = f"The scan shows no {describe_claim(claim, item.finding_type)}."
    return VerificationResult(Verdict.NOT_FOUND, reason, get_negative_score(weak))


def _is_mass(candidate: Candidate, claim: Claim) -> bool:
    """Return whether a focal lesion is large enough, or close enough to the stated size, to be a rounded opacity."""
    min_diameter_mm = min(MIN_MASS_DIAMETER_MM, MIN_SIZE_FRACTION * (claim.size_mm or math.inf))
    is_confident = candidate.label == Kind.FOCAL and candidate.score >= DETECTION_THRESHOLD
    return is_confident and candidate.measurements.long_axis_mm > min_diameter_mm


def _apply_limitation(item: ReportClaim, result: VerificationResult, analysis: ScanAnalysis) -> VerificationResult:
    """Withdraw a verdict that the detector cannot support, and keep its mask if that lies at the stated location."""
    strategy = _get_strategy(item)
    if result.verdict is Verdict.FOUND:
        subtypes = [word for word in INDISTINGUISHABLE_SUBTYPES if item.has_modifier(word)]
        notes = [f"The model cannot tell whether it is {format_word(word)}." for word in subtypes]
        reason = " ".join(filter(None, [result.reason, strategy.limitation or " ".join(notes)]))
        if subtypes or not strategy.is_specific:
            return replace(result, verdict=Verdict.NOT_CHECKED, reason=reason, score=0)
        return replace(result, reason=reason, score=result.score if strategy.is_sensitive else result.score / 2)
    if strategy.is_sensitive:
        return result
    located = tuple(_filter_located(item, result.evidence, analysis))
    extent_checks = get_mismatches(check_extent(item.claim, [_get_abnormal_volume_ml(item)], "ml", strategy.extents))
    if extent_checks and not _has_volume_loss(item.claim, analysis):
        subject = f"{extent_checks[0].stated} {describe_claim(item.claim, item.finding_type)}"
        reason = f"The scan shows no {subject}: the lung is of normal size, with {extent_checks[0].observed} abnormal."
        return VerificationResult(Verdict.MISMATCH, reason, get_negative_score([]), located, tuple(extent_checks))
    if located:
        return create_uncertain_result(located, strategy.limitation)
    reason = f"The scan shows no {describe_claim(item.claim, item.finding_type)}. {strategy.limitation}"
    return VerificationResult(Verdict.NOT_CHECKED, reason)


def _get_abnormal_volume_ml(item: ReportClaim) -> float:
    """Return the volume on the stated side that could be the finding, or hide it."""
    side = item.claim.side
    return sum(
        c.measurements.volume_ml if c.label == _get_strategy(item).label else c.measurements.solid_volume_ml
        for c in item.candidates
        if c.score >= PROMPTED_THRESHOLD and c.label in tuple(Kind) and (side not in SIDES or c.side is side)
    )


def _has_volume_loss(claim: Claim, analysis: ScanAnalysis) -> bool:
    """An airless lobe is segmented neither as lung nor as opacity; only the smaller lung reveals it."""
    volumes_ml = {
        side: sum(mask.volume_ml for lobe, mask in analysis.lobes.items() if lobe.side is side) for side in SIDES
    }
    return any(
        volumes_ml[side] < MIN_NORMAL_LUNG_RATIOS[side] * volumes_ml[other_side]
        for side, other_side in (SIDES, SIDES[::-1])
        if claim.side not in SIDES or claim.side is side
    )
