"""Checks a stated Lung-RADS category or follow-up interval against what the measured nodules imply."""

from EviGroundLib.core.candidates import Candidate
from EviGroundLib.core.claims import LUNG_RADS, Assertion, Claim, Quantity
from EviGroundLib.core.verdicts import Check, CheckStatus, Verdict
from EviGroundLib.pipeline.guidelines import (
    LUNG_RADS_CATEGORIES,
    get_fleischner_recommendation,
    get_lung_rads_category,
)
from EviGroundLib.pipeline.verification.context import MAX_NEGATIVE_SCORE, VerificationResult, get_status
from EviGroundLib.pipeline.verification.stated_attributes import format_stated, get_attribute
from EviGroundLib.study.analysis import ScanAnalysis

# Category 4X is a category 3 or 4 nodule with features that are not measured.
_EQUIVALENT_CATEGORIES = {"4": ("4A", "4B"), "4X": ("3", "4A", "4B")}


def verify_guideline_claim(claim: Claim, analysis: ScanAnalysis, has_comparison: bool) -> VerificationResult:
    """Verify a claim whose category is `LUNG_RADS` or `FOLLOW_UP`.

    `has_comparison` tells whether the report states an interval change, which can raise or lower a category.
    """
    if claim.category == LUNG_RADS:
        return _verify_lung_rads(claim, analysis, has_comparison)
    return _verify_follow_up(claim, analysis)


def _verify_lung_rads(claim: Claim, analysis: ScanAnalysis, has_comparison: bool) -> VerificationResult:
    assessment = get_lung_rads_category(analysis)
    stated = claim.modifiers[0] if claim.modifiers else ""
    categories = _EQUIVALENT_CATEGORIES.get(stated, (stated,))
    if assessment is None or categories[0] not in LUNG_RADS_CATEGORIES:
        return VerificationResult(Verdict.NOT_CHECKED, "This category cannot be derived from the scan.")
    is_match: bool | None = bool(set(categories) & set(assessment.plausible_categories))
    reason = f"The measured nodules imply Lung-RADS {assessment.category}, assuming {assessment.assumptions}."
    if not is_match and has_comparison and analysis.prior is None:
        is_match = None
        reason += " The report compares with a prior study, which was not given."
    verdict = {True: Verdict.FOUND, False: Verdict.MISMATCH, None: Verdict.NOT_CHECKED}[is_match]
    return VerificationResult(
        verdict=verdict,
        reason=reason,
        score=0 if is_match is None else MAX_NEGATIVE_SCORE,
        evidence=_get_evidence(assessment.candidate_id, analysis),
        checks=(Check("category", stated, assessment.category, get_status(is_match)),),
    )


def _verify_follow_up(claim: Claim, analysis: ScanAnalysis) -> VerificationResult:
    """A follow-up depends on the patient's risk and history, so another one than the guideline's is no mismatch."""
    recommendation = get_fleischner_recommendation(analysis)
    if recommendation is None:
        return VerificationResult(Verdict.NOT_CHECKED, "No guideline for nodules applies to the findings of this scan.")
    reason = f"The Fleischner 2017 guideline gives: {recommendation.follow_up}, assuming {recommendation.assumptions}."
    checks = []
    if recommendation.interval_months and claim.assertion is not Assertion.ABSENT:
        earliest, latest = recommendation.interval_months
        observed = f"{earliest} to {latest} months" if earliest < latest else f"{latest} months"
        checks = [
            Check(get_attribute(stated), format_stated(stated), observed, CheckStatus.MATCH)
            for stated in claim.stated_measurements
            if stated.quantity is Quantity.INTERVAL and earliest <= (stated.range_start or stated.value) <= latest
        ]
    if not checks:
        return VerificationResult(Verdict.NOT_CHECKED, reason)
    return VerificationResult(Verdict.FOUND, reason, MAX_NEGATIVE_SCORE, checks=tuple(checks))


def _get_evidence(candidate_id: str | None, analysis: ScanAnalysis) -> tuple[Candidate, ...]:
    candidate = analysis.get_candidate(candidate_id)
    return (candidate,) if candidate else ()
