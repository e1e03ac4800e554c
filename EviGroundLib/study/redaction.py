"""Removes the header of a report, which names the patient, from what is published."""

from dataclasses import replace

from EviGroundLib.core.claims import HEADER_SECTION
from EviGroundLib.core.verdicts import VerifiedSentence
from EviGroundLib.language import remove_header
from EviGroundLib.study.record import Study


def redact_header(study: Study) -> Study:
    """Return a copy for export without the letterhead, the identifiers and the signatures. It is not for saving.

    The report is parsed again, because the sentences of a study of format 1 do not mark the header.
    """
    clinical_text = remove_header(study.report)
    sentences = [_redact_sentence(sentence, clinical_text) for sentence in study.sentences]
    texts_by_original = {(old.id, old.text): new.text for old, new in zip(study.sentences, sentences, strict=True)}
    header_ids = {sentence.id for sentence in sentences if not sentence.text}
    reviews = [
        replace(review, text=texts_by_original.get((review.sentence_id, review.text), review.text))
        for review in study.reviews
        if review.sentence_id not in header_ids
    ]
    return replace(
        study,
        report=clinical_text,
        sentences=tuple(sentence for sentence in sentences if sentence.text),
        reviews=tuple(reviews),
    )


def _redact_sentence(sentence: VerifiedSentence, clinical_text: str) -> VerifiedSentence:
    if sentence.section == HEADER_SECTION:
        return replace(sentence, text="")
    if sentence.text in clinical_text:
        return sentence
    clinical_lines = [line for line in sentence.text.splitlines() if line.strip() in clinical_text]
    findings = [replace(finding, claim=replace(finding.claim, spans=())) for finding in sentence.findings]
    return replace(sentence, text="\n".join(clinical_lines).strip(), findings=tuple(findings))
