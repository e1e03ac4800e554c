"""Creates a study and edits it. Each edit returns a new study, with one more entry in its history."""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import replace

from EviGroundLib.core.verdicts import Finding, Verdict, VerifiedSentence
from EviGroundLib.errors import InputError
from EviGroundLib.imaging.mask import Mask, Segment
from EviGroundLib.language import read_report, write_sentence
from EviGroundLib.pipeline.references import match_references
from EviGroundLib.pipeline.report_generation import generate_report
from EviGroundLib.pipeline.verification.report import verify_report
from EviGroundLib.study import ScanSource, Study
from EviGroundLib.study.analysis import ScanAnalysis
from EviGroundLib.study.history import SOFTWARE_AUTHOR, Action, Change, Decision, Review
from EviGroundLib.study.ids import assign_sentence_ids, generate_ids

_ADDED_SENTENCES_HEADING = "\nADDITIONAL FINDINGS:"


def create_study(
    scan_source: ScanSource,
    analysis: ScanAnalysis,
    report: str | None,
    references: Iterable[Segment] = (),
    previous_study: Study | None = None,
    pet_source: ScanSource | None = None,
) -> Study:
    """Verify `report` against `analysis`, or generate a report if it is None.

    `previous_study` is a study of the same scan. Its history, reviews and references are kept.
    """
    text = generate_report(analysis) if report is None else report
    study = previous_study or Study(scan=scan_source, analysis=analysis, report=text, history=())
    study = replace(study, scan=scan_source, analysis=analysis, report=text, pet=pet_source)
    study = study.append_change(Change(SOFTWARE_AUTHOR, Action.RUN, after=hash_report(text)))
    return _verify_study(_replace_references(study, references), _list_sentences(text) if report is None else ())


def with_report(study: Study, report: str | None, by: str = SOFTWARE_AUTHOR) -> Study:
    """Verify another report against the same scan. Unchanged sentences keep their IDs and reviews.

    Args:
        study: The study, which is not modified.
        report: The text of the report, or None to generate one.
        by: The author for the history.
    """
    text = generate_report(study.analysis) if report is None else report
    if text == study.report:
        return study
    edited = replace(study, report=text).append_change(Change(by, Action.REPORT, before=study.report, after=text))
    return _verify_study(edited, _list_sentences(text) if report is None else ())


def with_sentence(study: Study, text: str, index: int | None = None, by: str = SOFTWARE_AUTHOR) -> Study:
    """Add, replace or remove one sentence, and verify the report again.

    Args:
        study: The study, which is not modified.
        text: The new sentence. An empty one removes the sentence at `index`.
        index: The index in `study.sentences` of the sentence to replace, or None to add one at the end.
        by: The author for the history.
    """
    if index is None:
        if not text.strip():
            return study
        heading = "" if _ADDED_SENTENCES_HEADING in study.report else _ADDED_SENTENCES_HEADING
        edited = _verify_study(replace(study, report=f"{study.report.rstrip()}\n{heading}\n{text}\n"))
        sentence_id = edited.sentences[-1].id if edited.sentences else ""
        return edited.append_change(Change(by, Action.SENTENCE, sentence_id, after=text))
    sentence = study.sentences[index]
    index %= len(study.sentences)
    start = _find_sentence_offset(study, index)
    report = study.report[:start] + text + study.report[start + len(sentence.text) :]
    edited = replace(study.preserve_predictions(sentence), report=report)
    edited = edited.append_change(Change(by, Action.SENTENCE, sentence.id, sentence.text, text))
    return _verify_study(edited, reworded_index=index if text else None)


def with_references(study: Study, references: Iterable[Segment], author: str = SOFTWARE_AUTHOR) -> Study:
    """Replace the supplied references. Those that a reviewer drew, corrected or assigned are kept."""
    edited = _replace_references(study, references)
    ids_before = ", ".join(reference.id for reference in study.references)
    ids_after = ", ".join(reference.id for reference in edited.references)
    if ids_before == ids_after:
        return study
    return match_references(edited.append_change(Change(author, Action.REFERENCES, "", ids_before, ids_after)))


def replace_analysis(
    study: Study, analysis: ScanAnalysis, report: str, change: Change, generated_texts: Collection[str]
) -> Study:
    """Verify `report` after an edit to the lesions. `generated_texts` are the sentences that EviGround wrote."""
    return _verify_study(replace(study, analysis=analysis, report=report).append_change(change), generated_texts)


def set_decision(study: Study, sentence: VerifiedSentence, decision: Decision | None, author: str) -> Study:
    """Record whether a reviewer finds a sentence correct. None withdraws the decision."""
    review = study.get_review(sentence)
    change = Change(author, Action.DECISION, sentence.id, review.decision or "", decision or "")
    return _store_review(study, sentence, replace(review, decision=decision), change)


def set_comment(study: Study, sentence: VerifiedSentence, comment: str, author: str) -> Study:
    """Record a reviewer's comment on a sentence."""
    review = study.get_review(sentence)
    change = Change(author, Action.COMMENT, sentence.id, review.comment, comment)
    return _store_review(study, sentence, replace(review, comment=comment), change)


def assign_reference(study: Study, finding: Finding, reference_id: str | None, author: str) -> Study:
    """Make `reference_id` the reference of a finding. None states that the finding has no reference."""
    if reference_id is not None:
        _get_reference(study, reference_id)
    previous_id = finding.reference.id if finding.reference else ""
    change = Change(author, Action.LINK, finding.id, previous_id, reference_id or "")
    return _store_assignment(study.append_change(change), finding, reference_id)


def set_reference_mask(study: Study, finding: Finding, mask: Mask, author: str) -> Study:
    """Make `mask` the reference of a finding.

    The finding's present reference is overwritten, unless it is a union or also serves another lesion.
    """
    previous = study.get_reference(finding)
    is_union = bool(finding.reference and finding.reference.additional_ids)
    is_assigned = bool(study.reference_assignments.get(finding.id))
    if previous and not is_union and (is_assigned or not _serves_another_lesion(study, previous, finding)):
        return _store_assignment(_overwrite_reference(study, previous, mask, author), finding, previous.id)
    reference = Segment(next(generate_ids(study, "R")), _name_reference(study, finding), mask)
    before = _format_size(study.get_reference_mask(finding)) if previous else ""
    change = Change(author, Action.DRAW, reference.id, before, _format_size(mask))
    edited = replace(study, references=(*study.references, reference)).append_change(change)
    return _store_assignment(edited, finding, reference.id)


def replace_reference_mask(study: Study, reference_id: str, mask: Mask, author: str) -> Study:
    """Replace the mask of a reference, whichever findings it serves."""
    reference = _get_reference(study, reference_id)
    if reference.mask.equals(mask):
        return study
    return match_references(_overwrite_reference(study, reference, mask, author))


def restore_state(study: Study, earlier_study: Study, action: Action, author: str) -> Study:
    """Undo or redo by returning to `earlier_study`. The history keeps every step."""
    return replace(earlier_study, history=study.history).append_change(Change(author, action))


def hash_report(report: str) -> str:
    """Return the SHA-256 of a report, disregarding its whitespace."""
    return hashlib.sha256(" ".join(report.split()).encode(errors="replace")).hexdigest()


def _verify_study(study: Study, generated_texts: Collection[str] = (), reworded_index: int | None = None) -> Study:
    """Verify `study.report`. `study.sentences` are still the previous ones, whose IDs the new ones inherit."""
    known_texts = (sentence.text for sentence in study.sentences if sentence.is_generated)
    verified = verify_report(study.report, study.analysis, {*generated_texts, *known_texts})
    return match_references(assign_sentence_ids(study, verified.sentences, verified.unreported, reworded_index))


def _list_sentences(report: str) -> list[str]:
    return [sentence.text for sentence in read_report(report)]


def _find_sentence_offset(study: Study, index: int) -> int:
    """Return where a sentence begins in the report. Its words may also stand earlier, in a heading or sentence."""
    start = end = 0
    for sentence in study.sentences[: index + 1]:
        start = study.report.find(sentence.text, end)
        if start < 0:
            raise InputError("The study is damaged: its sentences are not those of its report. Check the report again.")
        end = start + len(sentence.text)
    return start


def _replace_references(study: Study, references: Iterable[Segment]) -> Study:
    unmatched = [*study.original_references, *study.references]
    required_ids = set(study.reference_assignments.values())
    new_ids = generate_ids(study, "R")
    added = []
    for reference in references:
        same = next((own for own in unmatched if own.name == reference.name and own.mask.equals(reference.mask)), None)
        if same:
            unmatched = [own for own in unmatched if own.id != same.id]
            required_ids.add(same.id)
        else:
            added.append(replace(reference, id=next(new_ids)))
    original_masks = {original.id: original.mask for original in study.original_references}
    kept = [
        reference
        for reference in study.references
        if reference.id in required_ids
        or reference.id not in original_masks
        or not reference.mask.equals(original_masks[reference.id])
    ]
    kept_ids = {reference.id for reference in kept}
    originals = [original for original in study.original_references if original.id in kept_ids]
    return replace(study, references=(*kept, *added), original_references=(*originals, *added))


def _get_reference(study: Study, reference_id: str) -> Segment:
    for reference in study.references:
        if reference.id == reference_id:
            return reference
    raise KeyError(f"reference_id must be the ID of a reference of the study, not {reference_id!r}")


def _overwrite_reference(study: Study, reference: Segment, mask: Mask, author: str) -> Study:
    references = tuple(replace(own, mask=mask) if own is reference else own for own in study.references)
    change = Change(author, Action.DRAW, reference.id, _format_size(reference.mask), _format_size(mask))
    return replace(study, references=references).append_change(change)


def _format_size(mask: Mask) -> str:
    return f"{mask.voxel_count} voxels"


def _name_reference(study: Study, finding: Finding) -> str:
    sentence = study.get_sentence(finding)
    return " ".join(sentence.text.split()) if len(sentence.findings) == 1 else write_sentence(finding.claim, True)


def _serves_another_lesion(study: Study, reference: Segment, finding: Finding) -> bool:
    """A repeat of the finding does not count, nor does a false sentence whose mask merely lies there."""
    return any(
        (other.verdict, other.candidate_ids) != (finding.verdict, finding.candidate_ids)
        for other in study.findings()
        if other.id != finding.id
        and other.reference is not None
        and reference.id in (other.reference.id, *other.reference.additional_ids)
        and (other.verdict is Verdict.FOUND or other.id in study.reference_assignments)
    )


def _store_review(study: Study, sentence: VerifiedSentence, review: Review, change: Change) -> Study:
    if change.before == change.after:
        return study
    others = (own for own in study.reviews if (own.sentence_id, own.text) != (review.sentence_id, review.text))
    reviews = (*others, replace(review, author=change.author, timestamp=change.timestamp))
    return replace(study.preserve_predictions(sentence), reviews=reviews).append_change(change)


def _store_assignment(study: Study, finding: Finding, reference_id: str | None) -> Study:
    study = study.preserve_predictions(study.get_sentence(finding))
    return match_references(
        replace(study, reference_assignments=study.reference_assignments | {finding.id: reference_id})
    )
