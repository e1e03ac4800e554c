"""Sends each claim of a report to the strategy of its finding type."""

from collections.abc import Sequence
from dataclasses import replace

from EviGroundLib.core.candidates import Candidate, CandidateSource, CandidateStatus, Kind
from EviGroundLib.core.claims import (
    ABNORMALITY,
    FOLLOW_UP,
    INTERVAL_CHANGES,
    LUNG_RADS,
    UPTAKE,
    Assertion,
    Claim,
    Sentence,
)
from EviGroundLib.core.finding_types import (
    FindingType,
    Instances,
    MaskStrategy,
    ReferenceMeasurement,
    Regions,
    Thresholds,
    UptakeSites,
)
from EviGroundLib.core.verdicts import Verdict
from EviGroundLib.findings import get_finding_type, get_finding_types
from EviGroundLib.pipeline.verification.consistency import IMPRESSION_SECTION
from EviGroundLib.pipeline.verification.context import (
    Owners,
    ReportClaim,
    Results,
    ScanContext,
    VerificationResult,
    get_mismatches,
    get_owners,
)
from EviGroundLib.pipeline.verification.coverage import apply_coverage
from EviGroundLib.pipeline.verification.guideline_checks import verify_guideline_claim
from EviGroundLib.pipeline.verification.instances import verify_instances
from EviGroundLib.pipeline.verification.negations import verify_negation
from EviGroundLib.pipeline.verification.normal_statements import verify_normal_statement
from EviGroundLib.pipeline.verification.regions import verify_regions
from EviGroundLib.pipeline.verification.sentence_models import (
    find_wrong_side,
    get_prompt,
    get_prompt_label,
    verify_open_claim,
)
from EviGroundLib.pipeline.verification.thresholds import verify_thresholds
from EviGroundLib.pipeline.verification.uptake import verify_uptake_negation, verify_uptake_sites
from EviGroundLib.study.analysis import ScanAnalysis

_REPEATING_SECTIONS = (IMPRESSION_SECTION, "addendum")
_LESION_CATEGORY_ENDINGS = ("nodule", "mass", "lesion", "lymph_node", "lymphadenopathy", "metastasis")
_NO_MODEL_REASON = "No model has searched this scan for this finding."


def verify_claims(sentences: Sequence[Sentence], analysis: ScanAnalysis) -> list[list[VerificationResult]]:
    """Return the result of each claim of each sentence.

    The affirmed claims of the Findings are verified together, then those of the Impression, which repeats them.
    Negations come last, because "no other nodule" depends on every other sentence.
    """
    context = ScanContext(analysis)
    items_by_sentence = [[_create_item(claim, own, analysis) for claim in own.claims] for own in sentences]
    items = [item for own_items in items_by_sentence for item in own_items]
    guideline_items = [item for item in items if item.claim.category in (LUNG_RADS, FOLLOW_UP)]
    finding_items = [item for item in items if item not in guideline_items]
    results = {item: result for item in finding_items if (result := _verify_independently(item, analysis))}
    for section in (None, *_REPEATING_SECTIONS):
        affirmed = [item for item in finding_items if item not in results and not item.is_negated]
        results |= _verify_section([item for item in affirmed if _get_round(item) == section], context, results)
    owners = get_owners(results)
    negated_items = [item for item in finding_items if item not in results]
    results |= {item: _verify_negated(item, context, results, owners) for item in negated_items}
    has_comparison = any(_states_interval_change(item.claim) for item in finding_items)
    results |= {item: verify_guideline_claim(item.claim, analysis, has_comparison) for item in guideline_items}
    return [[_apply_uninterpreted(item.claim, results[item]) for item in own] for own in items_by_sentence]


def _states_interval_change(claim: Claim) -> bool:
    return bool(claim.get_modifiers(INTERVAL_CHANGES) or claim.prior_measurements)


def _get_round(item: ReportClaim) -> str | None:
    return item.sentence.section if item.sentence.section in _REPEATING_SECTIONS else None


def _create_item(claim: Claim, sentence: Sentence, analysis: ScanAnalysis) -> ReportClaim:
    finding_type = get_finding_type(claim.category) or FindingType(name=claim.category, strategy=None)
    return ReportClaim(claim, sentence, finding_type, _list_candidates(claim, sentence, analysis))


def _list_candidates(claim: Claim, sentence: Sentence, analysis: ScanAnalysis) -> tuple[Candidate, ...]:
    """A sentence model's candidates are evidence only for the sentence that they were drawn for."""
    prompt = get_prompt(claim, sentence) if _is_prompted(claim, analysis) else None
    return tuple(
        candidate
        for candidate in analysis.candidates
        if candidate.status is not CandidateStatus.REJECTED
        and (candidate.prompt in (None, prompt) or candidate.source is CandidateSource.READER)
    )


def _is_prompted(claim: Claim, analysis: ScanAnalysis) -> bool:
    return analysis.prompts is not None and get_prompt_label(claim) in analysis.searched_labels


def _verify_independently(item: ReportClaim, analysis: ScanAnalysis) -> VerificationResult | None:
    """Return the result of a claim that does not depend on other claims, and None for one that does."""
    claim = item.claim
    strategy = item.strategy
    if claim.category == ABNORMALITY and item.is_negated:
        return None
    if isinstance(strategy, Thresholds):
        return verify_thresholds(item, analysis)
    if isinstance(strategy, ReferenceMeasurement):  # `match_references` verifies it, once findings have their IDs.
        return VerificationResult(Verdict.NOT_CHECKED, "It is measured on reference masks.")
    is_searched = isinstance(strategy, MaskStrategy) and strategy.label in analysis.searched_labels
    if _is_prompted(claim, analysis) and not (is_searched and get_prompt_label(claim) == Kind.OTHER):
        return _verify_prompted(item, analysis)
    if is_searched or _may_be_uptake(item, analysis):
        return None
    return VerificationResult(Verdict.NOT_CHECKED, _NO_MODEL_REASON)


def _verify_prompted(item: ReportClaim, analysis: ScanAnalysis) -> VerificationResult | None:
    prompt = get_prompt(item.claim, item.sentence)
    if prompt not in (analysis.prompts or ()):
        return VerificationResult(Verdict.NOT_CHECKED, "The chosen model has not been run on this sentence yet.")
    if item.is_negated and item.has_modifier("other"):
        return VerificationResult(Verdict.NOT_CHECKED, "The chosen model sees one sentence at a time, and no others.")
    if get_prompt_label(item.claim) == Kind.OTHER:
        return verify_open_claim(item.claim, [c for c in item.candidates if c.prompt == prompt], analysis)
    wrong_side = find_wrong_side(item)
    return wrong_side and apply_coverage(item, wrong_side, analysis)


def _may_be_uptake(item: ReportClaim, analysis: ScanAnalysis) -> bool:
    """A lesion that no CT model searches for, such as a node, may still have been segmented on the PET."""
    is_lesion = item.strategy is None and item.claim.category.endswith(_LESION_CATEGORY_ENDINGS)
    return is_lesion and not item.is_negated and item.claim.location is not None and bool(analysis.uptake_candidates)


def _verify_section(items: Sequence[ReportClaim], context: ScanContext, earlier_results: Results) -> Results:
    instances = [item for item in items if isinstance(item.strategy, Instances)]
    results = verify_instances(instances, context, repeated_ids=get_owners(earlier_results))
    regions = [item for item in items if isinstance(item.strategy, Regions)]
    results |= verify_regions(regions, context, lesion_ids=get_owners(results))
    results = {item: apply_coverage(item, result, context.analysis) for item, result in results.items()}
    results |= verify_uptake_sites([item for item in items if isinstance(item.strategy, UptakeSites)], context)
    owners = get_owners(results)
    return results | {item: _verify_as_uptake(item, context, owners) for item in items if item not in results}


def _verify_as_uptake(item: ReportClaim, context: ScanContext, owners: Owners) -> VerificationResult:
    """What only the CT shows need not take up tracer, so only an undescribed lesion on the other side refutes it."""
    tissue = ("node",) if "lymph" in item.claim.category else ()
    claim = replace(item.claim, modifiers=(*item.claim.modifiers, *tissue))
    uptake_item = replace(item, claim=claim, finding_type=get_finding_types()[UPTAKE])
    result = verify_uptake_sites([uptake_item], context)[uptake_item]
    is_wrong_side = [check.attribute for check in get_mismatches(result.checks)] == ["side"]
    if result.verdict is Verdict.FOUND or (is_wrong_side and result.evidence[0].id not in owners):
        return result
    return VerificationResult(Verdict.NOT_CHECKED, _NO_MODEL_REASON)


def _verify_negated(item: ReportClaim, context: ScanContext, results: Results, owners: Owners) -> VerificationResult:
    analysis = context.analysis
    if item.claim.category == ABNORMALITY:

        def verify_type(claim: Claim) -> VerificationResult:
            negation = _create_item(claim, item.sentence, analysis)
            return _verify_independently(negation, analysis) or _verify_negated(negation, context, results, owners)

        return verify_normal_statement(item.claim, analysis, results, verify_type)
    if isinstance(item.strategy, UptakeSites):
        return verify_uptake_negation(item, context, owners)
    return apply_coverage(item, verify_negation(item, context, owners), analysis)


def _apply_uninterpreted(claim: Claim, result: VerificationResult) -> VerificationResult:
    """Withdraw `found` if a part of the claim was not understood, and every verdict if that part is a negation."""
    has_unread_negation = any(text.attribute == "negation" for text in claim.uninterpreted)
    may_be_narrower = claim.assertion is Assertion.ABSENT
    if not claim.uninterpreted or not (result.verdict is Verdict.FOUND or has_unread_negation or may_be_narrower):
        return result
    first = claim.uninterpreted[0]
    reason = f'{result.reason} The {first.attribute} "{first.text}" could not be interpreted.'
    checks = result.checks if result.verdict is Verdict.FOUND else ()
    return replace(result, verdict=Verdict.NOT_CHECKED, reason=reason, score=0, checks=checks)
