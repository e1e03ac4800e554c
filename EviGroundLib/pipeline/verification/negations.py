"""Verifies negated claims against the masks of a CT detector."""

from collections.abc import Iterator
from dataclasses import replace

from EviGroundLib.core.candidates import CHEST_LABELS, Candidate, Kind
from EviGroundLib.core.claims import DEGREES, DISTRIBUTIONS, MARGINS, SUBTYPES, TEXTURES, ZONES, Claim, Comparator
from EviGroundLib.core.finding_types import Instances, LocationScale, Regions, accept_all
from EviGroundLib.core.texture import has_texture
from EviGroundLib.core.thresholds import (
    DETECTION_THRESHOLD,
    MIN_REPORTABLE_DIAMETER_MM,
    NEAR_CERTAIN_SCORE,
    PROMPTED_THRESHOLD,
)
from EviGroundLib.core.verdicts import Check, CheckStatus, Verdict
from EviGroundLib.pipeline.verification.context import (
    MAX_NEGATIVE_SCORE,
    Owners,
    ReportClaim,
    ScanContext,
    VerificationResult,
    get_negative_score,
)
from EviGroundLib.pipeline.verification.coverage import MIN_ACTIONABLE_DIAMETER_MM, MIN_DETECTABLE_DIAMETER_MM
from EviGroundLib.pipeline.verification.instances import CERTAIN_SCORE, check_textures, is_in_size_class
from EviGroundLib.pipeline.verification.interval_checks import check_interval_change, list_prior_lesions
from EviGroundLib.pipeline.verification.location_checks import check_candidate_location
from EviGroundLib.pipeline.verification.reasons import create_uncertain_result, describe_claim, describe_evidence
from EviGroundLib.pipeline.verification.regions import accepts_related
from EviGroundLib.pipeline.verification.size_checks import check_measurements
from EviGroundLib.pipeline.verification.stated_attributes import list_stated_attributes

MIN_SUSPICIOUS_DIAMETER_MM = 10
"""From this diameter, a lesion that is not calcified contradicts "no suspicious nodule"."""
MAX_BENIGN_DIAMETER_MM = 20
"""Up to this diameter, a lesion that the report describes is compatible with "no suspicious nodule"."""
SIGNIFICANT_VOLUME_RANGE_ML = (60, 250)
"""Below this range a region is not "significant"; above it, it is."""
EXTENT_MARGIN = 1.3
_UNMEASURED_QUALIFIERS = (*MARGINS, *SUBTYPES, *(word for word in DISTRIBUTIONS if word != "focal"))
_QUALIFIERS = (*_UNMEASURED_QUALIFIERS, *TEXTURES, *ZONES, *DEGREES, "other", "new", "growing", "acute")
_STATUS_RESULTS = {CheckStatus.MATCH: True, CheckStatus.MISMATCH: False, CheckStatus.NOT_CHECKED: None}


def verify_negation(item: ReportClaim, context: ScanContext, owners: Owners) -> VerificationResult:
    """Return `mismatch` if a candidate is what the claim negates, and `not_checked` if that cannot be decided."""
    strategy = item.strategy
    assert isinstance(strategy, Instances | Regions)
    contradicting = []
    undecided = []
    passed_over = []
    for candidate in item.candidates:
        if _has_label(item, strategy, candidate):
            results = set(_compare(item, strategy, candidate, context, owners))
            if False in results:
                continue
            if candidate.score >= DETECTION_THRESHOLD and None not in results:
                contradicting.append(candidate)
            elif candidate.score >= get_min_undecided_score(strategy):
                undecided.append(candidate)
            else:
                passed_over.append(candidate)
    limitation = strategy.limitation if isinstance(strategy, Regions) else ""
    if contradicting:
        return create_contradiction(contradicting)
    if undecided:
        note = limitation or "Whether that is what the sentence negates cannot be determined."
        return create_uncertain_result(undecided, note)
    subject = describe_claim(item.claim, item.finding_type)
    qualifier = "such " if item.has_modifier(*_QUALIFIERS, "suspicious", "significant") else ""
    if isinstance(strategy, Regions) and not strategy.is_sensitive:
        return VerificationResult(Verdict.NOT_CHECKED, f"The scan shows no {subject}. {limitation}")
    reason = f"The scan shows no {qualifier}{subject}."
    checks = list_absence_checks(item.claim)
    prior_lesions = list_prior_lesions(item.claim, strategy.label, context) if item.has_modifier("resolved") else None
    if prior_lesions == []:
        return VerificationResult(Verdict.NOT_FOUND, f"The prior study shows no {subject} either.", MAX_NEGATIVE_SCORE)
    if prior_lesions:
        checks += (Check("interval_change", "resolved", "resolved", CheckStatus.MATCH),)
    return VerificationResult(Verdict.FOUND, reason, get_negative_score(passed_over), checks=checks)


def create_contradiction(candidates: list[Candidate]) -> VerificationResult:
    """Return the `mismatch` of a negation with the candidates that contradict it."""
    evidence = tuple(sorted(candidates, key=lambda candidate: -candidate.measurements.volume_ml))
    return VerificationResult(
        verdict=Verdict.MISMATCH,
        reason=f"{describe_evidence(evidence)}, which the sentence negates.",
        score=max(candidate.score for candidate in evidence),
        evidence=evidence,
        checks=(Check("presence", "absent", "present", CheckStatus.MISMATCH),),
    )


def list_absence_checks(claim: Claim) -> tuple[Check, ...]:
    """Return the checks of a confirmed negation, whose attributes only narrow it. Earlier states are not checked."""
    checks = [Check("presence", "absent", "absent", CheckStatus.MATCH)]
    for attribute, stated in list_stated_attributes(replace(claim, uninterpreted=(), image_reference=None)):
        if stated != "resolved" and not attribute.startswith("previous"):
            checks.append(Check(attribute, stated, "none", CheckStatus.MATCH))
    return tuple(checks)


def get_min_undecided_score(strategy: Instances | Regions) -> float:
    """Return the score from which a candidate leaves a negation open. Weak lung and pleural ones are too common."""
    return DETECTION_THRESHOLD if strategy.label in CHEST_LABELS else PROMPTED_THRESHOLD


def _has_label(item: ReportClaim, strategy: Instances | Regions, candidate: Candidate) -> bool:
    if candidate.label == strategy.label:
        return True
    return isinstance(strategy, Regions) and accepts_related(item) and strategy.is_related(candidate)


def _compare(
    item: ReportClaim, strategy: Instances | Regions, candidate: Candidate, context: ScanContext, owners: Owners
) -> Iterator[bool | None]:
    """Yield for each condition of the negation whether the candidate meets it, or None if that is unknown."""
    claim = item.claim
    is_owned = candidate.id in owners
    checks = check_candidate_location(claim, candidate, strategy.location_scale, context.analysis)
    yield from (_STATUS_RESULTS[check.status] for check in checks)
    if claim.lobes and strategy.location_scale is LocationScale.LOBE:
        if candidate.lobe not in claim.lobes:
            yield False
        elif not set(candidate.adjacent_lobes) <= set(claim.lobes) and isinstance(strategy, Instances):
            is_owned_here = any(set(owner.claim.lobes) & set(claim.lobes) for owner in owners.get(candidate.id, ()))
            yield (
                is_owned_here if is_owned else candidate.measurements.long_axis_mm >= MIN_SUSPICIOUS_DIAMETER_MM or None
            )
    interval_checks = check_interval_change(claim, [candidate], strategy, context)
    if item.has_modifier("new", "growing") and interval_checks:
        is_changed = _STATUS_RESULTS[interval_checks[0].status]
        is_described = is_owned and any(owner.has_modifier("new", "growing") for owner in owners[candidate.id])
        yield False if is_described and item.has_modifier("other") else is_changed
    elif is_owned and item.has_modifier(*_QUALIFIERS) and not _is_acute_region(item, strategy):
        yield False  # The report describes it, and the qualified negation is about something else.
    elif item.has_modifier("new", "growing"):
        yield None
    if item.has_modifier(*(word for word in _UNMEASURED_QUALIFIERS if word not in strategy.extents)):
        yield None
    yield _compare_size_bound(claim, strategy, candidate)
    yield from _compare_extent(claim, strategy, candidate)
    if isinstance(strategy, Instances):
        yield from _compare_instance(item, strategy, candidate, owners)
    else:
        yield from _compare_region(item, strategy, candidate, owners)


def _is_acute_region(item: ReportClaim, strategy: Instances | Regions) -> bool:
    """Return whether "acute" is the only qualifier, which a described effusion or opacity may well be."""
    qualifiers = {word for word in item.claim.modifiers if word in _QUALIFIERS}
    return isinstance(strategy, Regions) and qualifiers == {"acute"}


def _compare_size_bound(claim: Claim, strategy: Instances | Regions, candidate: Candidate) -> bool | None:
    """A lesion contradicts "no nodule over 6 mm" only if it exceeds the bound by half the tolerance."""
    if not claim.min_size_mm:
        stated = [own for own in claim.current_measurements if own.comparator is not Comparator.GREATER_THAN]
        return all(check.status is CheckStatus.MATCH for check in check_measurements(stated, [candidate], strategy))
    size_mm = candidate.measurements.thickness_mm or candidate.measurements.long_axis_mm
    if size_mm <= claim.min_size_mm:
        return False
    return size_mm > claim.min_size_mm + strategy.size_tolerance.get_limit(claim.min_size_mm) / 2 or None


def _compare_extent(claim: Claim, strategy: Instances | Regions, candidate: Candidate) -> Iterator[bool | None]:
    measurements = candidate.measurements
    value = measurements.long_axis_mm if isinstance(strategy, Instances) else measurements.volume_ml
    lower_limits = [strategy.extents[word][0] for word in claim.modifiers if word in strategy.extents]
    if lower_limits:
        yield False if value < min(lower_limits) else value >= EXTENT_MARGIN * min(lower_limits) or None
    elif claim.get_modifiers(DEGREES):
        yield None


def _compare_instance(
    item: ReportClaim, strategy: Instances, candidate: Candidate, owners: Owners
) -> Iterator[bool | None]:
    claim = item.claim
    diameter_mm = candidate.measurements.long_axis_mm
    min_diameter_mm = 0 if item.has_modifier("any_size") else strategy.diameter_range_mm[0]
    yield diameter_mm >= min_diameter_mm and is_in_size_class(item, candidate)
    if diameter_mm < MIN_REPORTABLE_DIAMETER_MM:
        yield None if candidate.score >= NEAR_CERTAIN_SCORE and diameter_mm >= MIN_DETECTABLE_DIAMETER_MM else False
    yield from (_STATUS_RESULTS[check.status] for check in check_textures(claim, [candidate]))
    if diameter_mm < MIN_ACTIONABLE_DIAMETER_MM and candidate.score < CERTAIN_SCORE:
        yield None
    if item.has_modifier("acute"):
        yield False
    own_claims = owners.get(candidate.id, ())
    is_in_section = any(owner.sentence.section == item.sentence.section for owner in own_claims)
    if is_in_section and all(owner.claim.category != claim.category for owner in own_claims):
        # "A 26 mm nodule. No mass." and "A 4 cm mass. No metastases." are consistent; "No lung lesion" is not.
        yield item.has_modifier("any_size") and not item.has_modifier("suspicious")
    if item.has_modifier("suspicious", "significant"):
        is_calcified = has_texture(candidate, "calcified") is True
        if diameter_mm < MIN_ACTIONABLE_DIAMETER_MM or (own_claims and diameter_mm <= MAX_BENIGN_DIAMETER_MM):
            yield False
        yield (diameter_mm >= MIN_SUSPICIOUS_DIAMETER_MM and not is_calcified) or None
    if item.has_modifier("resolved"):  # Another lesion than the one that has resolved may be there.
        yield False if own_claims else bool(claim.side and diameter_mm >= MIN_SUSPICIOUS_DIAMETER_MM) or None


def _compare_region(
    item: ReportClaim, strategy: Regions, candidate: Candidate, owners: Owners
) -> Iterator[bool | None]:
    own_claims = owners.get(candidate.id, ())
    is_named_otherwise = bool(own_claims) and all(owner.claim.category != item.claim.category for owner in own_claims)
    if candidate.label != strategy.label:
        is_certain = strategy.is_specific and candidate.label == Kind.FOCAL
        yield False if is_named_otherwise or (not is_certain and strategy.is_specific) else is_certain or None
        return
    yield strategy.is_compatible(candidate)
    yield (strategy.is_specific and strategy.is_definite(candidate)) or None
    if is_named_otherwise and strategy.limitation:
        yield None
    elif is_named_otherwise and strategy.is_compatible is not accept_all:
        yield strategy.is_typical(candidate.measurements)  # "Ground-glass opacity. No consolidation."
    if item.has_modifier("significant", "suspicious"):
        low_ml, high_ml = SIGNIFICANT_VOLUME_RANGE_ML
        volume_ml = candidate.measurements.volume_ml
        is_minor = volume_ml < low_ml and (bool(own_claims) or strategy.location_scale is not LocationScale.LOBE)
        yield False if is_minor else volume_ml > high_ml or None
    if item.has_modifier("acute") and own_claims and any(owner.has_modifier("stable") for owner in own_claims):
        yield False
