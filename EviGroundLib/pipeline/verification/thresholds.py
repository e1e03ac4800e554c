"""Verifies claims against measurements of the anatomy, such as the diameter of the aorta."""

from collections.abc import Sequence

from EviGroundLib.core.claims import DEGREES, Claim, Quantity, StatedMeasurement
from EviGroundLib.core.finding_types import MeasuredValue, Thresholds
from EviGroundLib.core.thresholds import DETECTION_THRESHOLD
from EviGroundLib.core.verdicts import Check, CheckStatus, Verdict, join_words
from EviGroundLib.language.locations import is_location_within
from EviGroundLib.pipeline.verification.context import (
    MAX_NEGATIVE_SCORE,
    ReportClaim,
    VerificationResult,
    combine_any,
    get_mismatches,
    get_status,
)
from EviGroundLib.pipeline.verification.reasons import describe_mismatches
from EviGroundLib.pipeline.verification.size_checks import get_error
from EviGroundLib.pipeline.verification.stated_attributes import (
    SIZE_QUANTITIES,
    format_stated,
    format_value,
    format_word,
    get_attribute,
)
from EviGroundLib.study.analysis import ScanAnalysis

MEASUREMENT_SCORE = MAX_NEGATIVE_SCORE
"""The score of a verdict by measurement. It is a convention, not a probability."""


def verify_thresholds(item: ReportClaim, analysis: ScanAnalysis) -> VerificationResult:
    """Check the stated numbers, and whether the measurements are normal, abnormal or in the gray zone."""
    claim = item.claim
    strategy = item.strategy
    assert isinstance(strategy, Thresholds)
    within = [value for value in strategy.values if _is_within(value.location, claim.location)]
    # A measurement of a whole structure can refute, but not confirm, an abnormality of one of its parts.
    wholes = [value for value in strategy.values if value.covers_parts]
    around = [value for value in wholes if claim.location and _is_within(claim.location, value.location)]
    values = within or around
    measured = {value.key: number for value in values if (number := analysis.measurements.get(value.key)) is not None}
    if not measured:
        reason = strategy.limitation if values else f"The {claim.location} is not measured."
        return VerificationResult(Verdict.NOT_CHECKED, reason)

    checks = [check for stated in claim.current_measurements if (check := _check_number(stated, within, measured))]
    notes = []
    if not item.has_modifier("measurement_only"):
        is_abnormal = combine_any(classify_value(value, measured.get(value.key), claim) for value in values)
        if is_abnormal and (not within or (item.is_negated and _is_qualified(claim, values))):
            is_abnormal = None
        checks.append(_create_presence_check(item, is_abnormal, values))
        notes += ["That does not settle whether it is abnormal."] if is_abnormal is None else []

    shown = [value for value in values if value.key in measured]
    phrases = [f"the {value.phrase} is {format_value(measured[value.key], value.quantity)}" for value in shown]
    number_mismatches = describe_mismatches([check for check in checks if check.attribute != "presence"])
    if any(check.attribute == "presence" for check in get_mismatches(checks)):
        notes.append("That is abnormal." if item.is_negated else "That is within the limits for this finding.")
    is_verified = any(check.status is CheckStatus.MATCH for check in checks)
    verdict = Verdict.MISMATCH if get_mismatches(checks) else Verdict.FOUND if is_verified else Verdict.NOT_CHECKED
    evidence = tuple(c for c in item.candidates if c.label == strategy.label and c.score >= DETECTION_THRESHOLD)
    return VerificationResult(
        verdict=verdict,
        reason=" ".join([f"On the scan, {join_words(phrases)}.", *notes, *number_mismatches]),
        score=0 if verdict is Verdict.NOT_CHECKED else MEASUREMENT_SCORE,
        evidence=() if item.is_negated and verdict is Verdict.FOUND else evidence,
        checks=tuple(checks),
        calipers=tuple(analysis.calipers[value.key] for value in shown if value.key in analysis.calipers),
    )


def classify_value(value: MeasuredValue, number: float | None, claim: Claim | None = None) -> bool | None:
    """Return True if `number` is abnormal, False if it is normal, and None in the gray zone or without a number."""
    if number is None:
        return None
    direction = 1 if value.abnormal_limit >= value.normal_limit else -1
    modifiers = claim.modifiers if claim else ()
    stated_limits = [limits for word, limits in value.limits_by_modifier.items() if word in modifiers]
    default_limits = (value.normal_limit, value.abnormal_limit)
    normal_limit, abnormal_limit = min(stated_limits, key=lambda pair: direction * pair[0], default=default_limits)
    if direction * number >= direction * abnormal_limit:
        return True
    return False if direction * number <= direction * normal_limit else None


def _is_within(inner: str, outer: str | None) -> bool:
    return outer is None or is_location_within(inner, outer)


def _is_qualified(claim: Claim, values: Sequence[MeasuredValue]) -> bool:
    """Return whether a negation has a qualifier, such as "significant", for which there is no limit."""
    qualifiers = {*DEGREES, "significant", "other", "new", "acute", "growing"} & set(claim.modifiers)
    return any(word not in value.limits_by_modifier for word in qualifiers for value in values)


def _create_presence_check(item: ReportClaim, is_abnormal: bool | None, values: Sequence[MeasuredValue]) -> Check:
    graded = [word for word in item.claim.modifiers if any(word in value.limits_by_modifier for value in values)]
    is_match = None if is_abnormal is None else is_abnormal != item.is_negated
    observed = "borderline" if is_abnormal is None else "present" if is_abnormal else "absent"
    if graded and not item.is_negated and set(graded) <= set(DEGREES) and is_match:
        return Check("extent", " or ".join(map(format_word, graded)), observed, CheckStatus.MATCH)
    return Check("presence", "absent" if item.is_negated else "present", observed, get_status(is_match))


def _check_number(
    stated: StatedMeasurement, values: Sequence[MeasuredValue], measured: dict[str, float]
) -> Check | None:
    """Check a number against the closest measurement of its quantity. A missing one could be the one meant."""
    comparable = [value for value in values if _is_comparable(stated.quantity, value.quantity)]
    errors = {
        value.key: get_error(stated, (measured[value.key],) * 2, value.tolerance)
        for value in comparable
        if value.key in measured
    }
    if not errors:
        return None
    closest_key = min(errors, key=lambda key: errors[key])
    is_match = errors[closest_key] <= 1 or (False if len(errors) == len(comparable) else None)
    observed = format_value(measured[closest_key], stated.quantity)
    return Check(get_attribute(stated), format_stated(stated), observed, get_status(is_match))


def _is_comparable(stated: Quantity, measured: Quantity) -> bool:
    return stated is measured or (stated in SIZE_QUANTITIES and measured in SIZE_QUANTITIES)
