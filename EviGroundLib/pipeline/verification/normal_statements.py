"""Verifies normal statements, such as "The lungs are clear", as the negation of every finding type at the location."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from EviGroundLib.core.candidates import CHEST_LABELS, Candidate
from EviGroundLib.core.claims import Claim
from EviGroundLib.core.finding_types import (
    FindingType,
    Instances,
    MaskStrategy,
    Regions,
    Thresholds,
    UptakeSites,
    reject_all,
)
from EviGroundLib.core.thresholds import MIN_REPORTABLE_DIAMETER_MM
from EviGroundLib.core.verdicts import Check, CheckStatus, Verdict, join_words
from EviGroundLib.findings import get_finding_types
from EviGroundLib.language.locations import SIDES, get_location_hierarchy, get_sided_location, is_location_within
from EviGroundLib.pipeline.verification.context import (
    Owners,
    Results,
    VerificationResult,
    get_negative_score,
    get_owners,
    get_status,
)
from EviGroundLib.pipeline.verification.negations import MIN_SUSPICIOUS_DIAMETER_MM, create_contradiction
from EviGroundLib.study.analysis import ScanAnalysis

NegationVerifier = Callable[[Claim], VerificationResult]


def verify_normal_statement(
    claim: Claim, analysis: ScanAnalysis, earlier_results: Results, verify_negation: NegationVerifier
) -> VerificationResult:
    """Return `mismatch` if any finding type contradicts the statement, and `found` if a detector searched in vain."""
    owners = get_owners(earlier_results)
    affirmed_categories = {item.claim.category for item in earlier_results if not item.is_negated}
    results: dict[str, VerificationResult] = {}
    for finding_type in get_finding_types().values():
        # "Cardiomegaly. The mediastinum is unremarkable." is consistent, although the heart lies in the mediastinum.
        is_described = isinstance(finding_type.strategy, Thresholds) and finding_type.name in affirmed_categories
        if not is_described and _is_negated(finding_type, claim, analysis):
            negation = _create_negation(claim, finding_type)
            results[finding_type.name] = _excuse_described_nodules(verify_negation(negation), owners)
    finding_types = get_finding_types()
    checks = [_create_check(finding_types[name], result) for name, result in results.items()]
    contradictions = [result for result in results.values() if result.verdict is Verdict.MISMATCH]
    if contradictions:
        return _merge_contradictions(contradictions, checks)

    checks.append(Check("other_abnormalities", "absent", None, CheckStatus.NOT_CHECKED))
    absent = [finding_types[name].phrase for name, result in results.items() if result.verdict is Verdict.FOUND]
    searches = [results[name] for name in results if isinstance(finding_types[name].strategy, Instances | Regions)]
    undecided = [result for result in searches if result.verdict is Verdict.NOT_CHECKED]
    if undecided:
        return replace(undecided[0], checks=tuple(checks))
    if not searches:
        reason = f"The scan shows no {join_words(absent, 'or')}, but nothing else is searched for there."
        return VerificationResult(
            Verdict.NOT_CHECKED,
            reason if absent else "No model searches this location.",
            checks=tuple(checks),
            calipers=tuple(caliper for result in results.values() for caliper in result.calipers),
        )
    reason = f"The scan shows no {join_words(absent, 'or')}. Other abnormalities are not searched for."
    return VerificationResult(Verdict.FOUND, reason, min(result.score for result in searches), checks=tuple(checks))


def _is_negated(finding_type: FindingType, claim: Claim, analysis: ScanAnalysis) -> bool:
    """Return whether a normal statement negates `finding_type`, and the scan was searched for it."""
    strategy = finding_type.strategy
    if finding_type.is_incidental or ("acute" in claim.modifiers and not finding_type.is_acute):
        return False
    if isinstance(strategy, UptakeSites):
        return strategy.label in analysis.searched_labels and claim.location in get_location_hierarchy()
    if isinstance(strategy, MaskStrategy):
        if strategy.is_typical is reject_all:  # Another type stands for its label.
            return False
        # A normal chest needs all the lung and pleural labels; without a detector for one, it is not checked.
        is_required = strategy.label in analysis.searched_labels or strategy.label in CHEST_LABELS
        return is_required and _overlaps(claim.location, finding_type.default_location)
    if isinstance(strategy, Thresholds):
        values = [value for value in strategy.values if analysis.measurements.get(value.key) is not None]
        return any(claim.location is None or is_location_within(value.location, claim.location) for value in values)
    return False


def _overlaps(stated: str | None, type_location: str | None) -> bool:
    """Return whether a statement about `stated` covers any part of `type_location`."""
    if stated is None or type_location is None:
        return stated is None
    parts = (type_location, *(get_sided_location(type_location, side) for side in SIDES))
    return is_location_within(stated, type_location) or any(is_location_within(part, stated) for part in parts)


def _create_negation(claim: Claim, finding_type: FindingType) -> Claim:
    # "airspace" keeps the opacity types to their own label, so that a nodule is reported once, as a nodule.
    modifiers = (*claim.modifiers, "airspace")
    return replace(claim, category=finding_type.name, modifiers=modifiers, uninterpreted=())


def _excuse_described_nodules(result: VerificationResult, owners: Owners) -> VerificationResult:
    """Radiologists call lungs clear beside a micronodule, or a small nodule that they describe."""

    def is_excused(candidate: Candidate) -> bool:
        limit_mm = MIN_SUSPICIOUS_DIAMETER_MM if candidate.id in owners else MIN_REPORTABLE_DIAMETER_MM
        return candidate.measurements.long_axis_mm < limit_mm

    if result.evidence and all(map(is_excused, result.evidence)):
        return VerificationResult(Verdict.FOUND, "", get_negative_score([]))
    return result


def _create_check(finding_type: FindingType, result: VerificationResult) -> Check:
    is_absent = {Verdict.FOUND: True, Verdict.MISMATCH: False}.get(result.verdict)
    observed = None if is_absent is None else "absent" if is_absent else "present"
    return Check(finding_type.name, "absent", observed, get_status(is_absent))


def _merge_contradictions(results: Sequence[VerificationResult], checks: Sequence[Check]) -> VerificationResult:
    with_masks = [result for result in results if result.evidence and not result.calipers]
    evidence = list({candidate.id: candidate for result in with_masks for candidate in result.evidence}.values())
    reasons = [create_contradiction(evidence).reason] if evidence else []
    reasons += [result.reason for result in results if result not in with_masks]
    return VerificationResult(
        verdict=Verdict.MISMATCH,
        reason=" ".join(reasons),
        score=max(result.score for result in results),
        evidence=create_contradiction(evidence).evidence if evidence else (),
        checks=tuple(checks),
        calipers=tuple(caliper for result in results for caliper in result.calipers),
    )
