"""Verifies a whole report against the analysis of a scan. No model runs, so it is instant."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from EviGroundLib.core.candidates import Candidate, CandidateStatus, UptakeCandidate
from EviGroundLib.core.claims import LUNG_RADS, UPTAKE, Assertion, Claim, Sentence
from EviGroundLib.core.verdicts import Check, CheckStatus, Finding, Verdict, VerifiedSentence
from EviGroundLib.core.windows import SOFT_TISSUE, Window, get_window
from EviGroundLib.findings import get_finding_type
from EviGroundLib.imaging.uptake import aggregate_uptake
from EviGroundLib.language import read_report, read_sentence
from EviGroundLib.language.locations import get_location
from EviGroundLib.pipeline.pet.report import build_report_lines, write_lesion_sentences
from EviGroundLib.pipeline.report_generation import describe_abnormalities, list_reportable_candidates
from EviGroundLib.pipeline.verification.claims import verify_claims
from EviGroundLib.pipeline.verification.consistency import find_contradictions
from EviGroundLib.pipeline.verification.context import VerificationResult
from EviGroundLib.pipeline.verification.reasons import create_uncertain_result, describe_evidence
from EviGroundLib.pipeline.verification.sentence_locations import locate_sentence
from EviGroundLib.pipeline.verification.sentence_models import add_unnamed_claims
from EviGroundLib.pipeline.verification.size_checks import aggregate_measurements
from EviGroundLib.pipeline.verification.stated_attributes import complete_checks
from EviGroundLib.pipeline.verification.thresholds import MEASUREMENT_SCORE
from EviGroundLib.pipeline.verification.uptake import get_lesion_side, may_be_physiological
from EviGroundLib.study.analysis import ScanAnalysis


@dataclass(frozen=True)
class VerifiedReport:
    """The sentences of a report, and one for each finding that it omits. None of them has an ID yet."""

    sentences: tuple[VerifiedSentence, ...]
    unreported: tuple[VerifiedSentence, ...]


def verify_report(report: str, analysis: ScanAnalysis, generated_texts: Collection[str] = ()) -> VerifiedReport:
    """Give each claim of `report` a verdict, and each sentence a location.

    Args:
        report: The text of the report.
        analysis: What the models found in the scan.
        generated_texts: The sentences that EviGround wrote itself.
    """
    sentences = add_unnamed_claims(read_report(report), analysis.searched_labels)
    captioned_lesions = _find_captioned_lesions(sentences, analysis)
    sentences = [replace(own, claims=()) if index in captioned_lesions else own for index, own in enumerate(sentences)]
    results = verify_claims(sentences, analysis)
    _flag_contradictions(sentences, results)

    verified_sentences = []
    for index, sentence in enumerate(sentences):
        pairs = zip(sentence.claims, results[index], strict=True)
        findings = [_add_attention_map(create_finding(*pair), sentence, analysis) for pair in pairs]
        findings += [_create_lesion_finding(sentence, lesion, "") for lesion in captioned_lesions.get(index, ())]
        verified_sentences.append(_create_sentence(sentence, findings, analysis, sentence.text in generated_texts))
    return VerifiedReport(tuple(verified_sentences), _list_unreported(verified_sentences, analysis))


def create_finding(claim: Claim, result: VerificationResult) -> Finding:
    """Return the finding for a claim's result, with a check for every stated attribute and without an ID."""
    uptakes = [candidate.uptake for candidate in result.evidence if isinstance(candidate, UptakeCandidate)]
    on_ct = [candidate for candidate in result.evidence if not isinstance(candidate, UptakeCandidate)]
    return Finding(
        id="",
        claim=claim,
        verdict=result.verdict,
        reason=result.reason,
        score=result.score,
        window=result.evidence[0].window if result.evidence else _get_claim_window(claim),
        candidate_ids=tuple(candidate.id for candidate in result.evidence),
        measurements=aggregate_measurements(on_ct) if on_ct else None,
        uptake=aggregate_uptake(uptakes) if uptakes else None,
        checks=complete_checks(claim, result.checks),
        calipers=result.calipers,
    )


def _create_sentence(
    sentence: Sentence, findings: Sequence[Finding], analysis: ScanAnalysis, is_generated: bool
) -> VerifiedSentence:
    return VerifiedSentence(
        id="",
        text=sentence.text,
        section=sentence.section,
        findings=tuple(findings),
        is_generated=is_generated,
        location=locate_sentence(sentence, findings, analysis),
    )


def _get_claim_window(claim: Claim) -> Window:
    finding_type = get_finding_type(claim.category)
    if finding_type and finding_type.default_location:
        return finding_type.window
    return get_window(get_location(claim.location).window) if claim.location else SOFT_TISSUE


def _flag_contradictions(sentences: Sequence[Sentence], results: list[list[VerificationResult]]) -> None:
    """Make each claim of the Impression that contradicts the Findings a `mismatch`, in place.

    If the scan confirms the Impression and refutes the Findings, the error is in the Findings and is flagged there.
    If it confirms both, on different lesions, the Impression only adds a finding.
    """
    for contradiction in find_contradictions(sentences):
        result = results[contradiction.sentence_index][contradiction.claim_index]
        findings_results = results[contradiction.findings_sentence_index]
        is_confirmed = all(own.verdict is Verdict.FOUND for own in (result, *findings_results))
        if is_confirmed and contradiction.attribute != "assertion" and _has_other_evidence(result, findings_results):
            continue
        reason = f"{result.reason} {contradiction.reason}"
        if result.verdict is Verdict.FOUND and any(own.verdict.is_flagged for own in findings_results):
            result = replace(result, reason=reason)
        else:
            findings_text = sentences[contradiction.findings_sentence_index].text
            check = Check("consistency", contradiction.attribute, findings_text, CheckStatus.MISMATCH)
            score = result.score or MEASUREMENT_SCORE
            result = replace(
                result, verdict=Verdict.MISMATCH, reason=reason, score=score, checks=(*result.checks, check)
            )
        results[contradiction.sentence_index][contradiction.claim_index] = result


def _has_other_evidence(result: VerificationResult, others: Sequence[VerificationResult]) -> bool:
    other_ids = {candidate.id for other in others for candidate in other.evidence}
    return bool(result.evidence) and all(candidate.id not in other_ids for candidate in result.evidence)


def _add_attention_map(finding: Finding, sentence: Sentence, analysis: ScanAnalysis) -> Finding:
    """Show the map that a model produced for the words of a claim, if the claim has no other evidence."""
    attention_maps = analysis.aortic_root.attention_maps if analysis.aortic_root else ()
    spans = [span for span in finding.claim.spans if span.role in ("finding", "location")]
    for attention_map in () if finding.candidate_ids else attention_maps:
        if attention_map.sentence == sentence.text and any(s.start <= attention_map.start < s.end for s in spans):
            return replace(finding, candidate_ids=(attention_map.id,))
    return finding


def _find_captioned_lesions(sentences: Sequence[Sentence], analysis: ScanAnalysis) -> dict[int, list[UptakeCandidate]]:
    """Return the lesion that each generated PET sentence was written from, by sentence index.

    A captioner may use any words, so these sentences are not parsed again.
    """
    lines = [line for line in build_report_lines(analysis) if line.key] if analysis.uptake_candidates else []
    lesions_by_index = {}
    for index, sentence in enumerate(sentences):
        line = next((line for line in lines if line.text == sentence.text), None)
        if line:
            lines.remove(line)
            lesions_by_index[index] = [line.lesion] if line.lesion else []
    return lesions_by_index


def _create_lesion_finding(sentence: Sentence, lesion: UptakeCandidate, remark: str) -> Finding:
    claims = (claim for claim in read_sentence(sentence.text).claims if claim.category == UPTAKE)
    claim = replace(next(claims, Claim(UPTAKE)), assertion=Assertion.PRESENT, side=get_lesion_side(lesion))
    return _create_generated_finding(claim, [lesion], f"{describe_evidence([lesion])}{remark}.")


def _create_generated_finding(claim: Claim, evidence: Sequence[Candidate], reason: str) -> Finding:
    """A sentence that was written from its evidence states only what was measured, so it has no checks."""
    score = max((candidate.score for candidate in evidence), default=MEASUREMENT_SCORE)
    finding = create_finding(claim, VerificationResult(Verdict.FOUND, reason, score, tuple(evidence)))
    return replace(finding, checks=())


def _list_unreported(sentences: Sequence[VerifiedSentence], analysis: ScanAnalysis) -> tuple[VerifiedSentence, ...]:
    affirmed = [f for own in sentences for f in own.findings if f.claim.assertion is not Assertion.ABSENT]
    affirmed = [finding for finding in affirmed if finding.claim.category != LUNG_RADS]
    described_ids = {own for finding in affirmed if not finding.verdict.is_flagged for own in finding.candidate_ids}
    described_categories = {finding.claim.category for finding in affirmed}
    unreported = _list_unreported_uptake(described_ids, analysis)
    candidates = [candidate for candidate in list_reportable_candidates(analysis) if candidate.id not in described_ids]
    for description in describe_abnormalities(candidates, analysis):
        finding_type = description.finding_type
        if description.is_measurement and (finding_type.name in described_categories or finding_type.is_incidental):
            continue
        sentence = read_sentence(description.impression_text)
        claims = (claim for claim in sentence.claims if claim.category == finding_type.name)
        subject = describe_evidence(description.evidence) if description.evidence else "The scan shows this"
        reason = f"{subject}, which no sentence describes."
        finding = _create_generated_finding(next(claims, Claim(finding_type.name)), description.evidence, reason)
        finding = replace(finding, calipers=description.calipers)
        unreported.append(_create_sentence(sentence, [finding], analysis, is_generated=True))
    return tuple(unreported)


def _list_unreported_uptake(described_ids: Collection[str], analysis: ScanAnalysis) -> list[VerifiedSentence]:
    lesions = [
        lesion
        for lesion in analysis.uptake_candidates
        if lesion.id not in described_ids
        and lesion.status is not CandidateStatus.REJECTED
        and (lesion.status is CandidateStatus.ACCEPTED or not lesion.is_physiological)
    ]
    unassessed = [own for own in lesions if own.status is CandidateStatus.PROPOSED and own.density is None]
    lesions = [lesion for lesion in lesions if lesion not in unassessed]
    lesions.sort(key=lambda lesion: (lesion.status is CandidateStatus.PROPOSED, may_be_physiological(lesion)))
    unreported = []
    for lesion, text in zip(lesions, write_lesion_sentences(lesions), strict=True):
        is_accepted = lesion.status is CandidateStatus.ACCEPTED
        remark = ", which no sentence describes" if is_accepted else ", which is a proposal"
        remark += " and may be normal uptake" if may_be_physiological(lesion) else ""
        sentence = Sentence(text, location=lesion.location)
        finding = _create_lesion_finding(sentence, lesion, remark)
        unreported.append(_create_sentence(sentence, [finding], analysis, is_generated=True))
    if unassessed:
        count = f"{len(unassessed)} foci" if len(unassessed) > 1 else "One focus"
        sentence = Sentence(f"{count} of uptake beyond the field of the CT could not be assessed.")
        result = create_uncertain_result(unassessed, "Without the CT, normal uptake cannot be told from a lesion.")
        unreported.append(
            _create_sentence(sentence, [create_finding(Claim(UPTAKE), result)], analysis, is_generated=True)
        )
    return unreported
