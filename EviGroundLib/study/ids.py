"""The IDs of sentences and findings. They survive edits and new runs, because reviews refer to them."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from EviGroundLib.core.verdicts import VerifiedSentence
from EviGroundLib.study.record import Study


def generate_ids(study: Study, prefix: str) -> Iterator[str]:
    """Yield IDs with the one-letter `prefix`, numbered above every ID that the study holds or mentions."""
    used_ids = [sentence.id for sentence in study.all_sentences]
    used_ids += [finding.id for finding in study.findings()]
    used_ids += [segment.id for segment in (*study.references, *study.predictions)]
    used_ids += study.reference_assignments
    used_ids += [change.target for change in study.history]
    numbers = [int(used_id[1:]) for used_id in used_ids if used_id[:1] == prefix and used_id[1:].isdecimal()]
    return (f"{prefix}{number}" for number in itertools.count(max(numbers, default=0) + 1))


def assign_sentence_ids(
    study: Study,
    sentences: Sequence[VerifiedSentence],
    unreported: Sequence[VerifiedSentence],
    reworded_index: int | None,
) -> Study:
    """Replace the sentences of `study`. A new sentence inherits the IDs of the previous one with the same text.

    The sentence at `reworded_index` inherits those of the previous sentence at that index.
    """
    sentence_ids = generate_ids(study, "S")
    finding_ids = generate_ids(study, "F")
    previous_sentences = _match_previous_sentences(study.sentences, sentences, reworded_index)
    identified_sentences = [
        _assign_ids(sentence, previous, sentence_ids, finding_ids)
        for sentence, previous in zip(sentences, previous_sentences, strict=True)
    ]

    unreported_ids = generate_ids(study, "U")
    identified_unreported = []
    for sentence, previous in zip(unreported, _match_previous_sentences(study.unreported, unreported), strict=True):
        shared_id = previous.id if previous else next(unreported_ids)
        finding = replace(sentence.findings[0], id=shared_id)
        identified_unreported.append(replace(sentence, id=shared_id, findings=(finding,)))
    return replace(study, sentences=tuple(identified_sentences), unreported=tuple(identified_unreported))


def _match_previous_sentences(
    previous: Sequence[VerifiedSentence], current: Sequence[VerifiedSentence], reworded_index: int | None = None
) -> list[VerifiedSentence | None]:
    matches: dict[int, VerifiedSentence] = {}
    if reworded_index is not None and len(current) >= len(previous):
        matches[reworded_index] = previous[reworded_index]
    unmatched_by_text = defaultdict(list)
    for index, sentence in enumerate(previous):
        if index != reworded_index:
            unmatched_by_text[sentence.text].append(sentence)
    # The same text can stand in the Findings and in the Impression, so matches within a section are made first.
    for requires_same_section in (True, False):
        for index, sentence in enumerate(current):
            same_text = unmatched_by_text[sentence.text]
            eligible = [other for other in same_text if other.section == sentence.section or not requires_same_section]
            if eligible and index not in matches:
                matches[index] = eligible[0]
                same_text.remove(eligible[0])
    return [matches.get(index) for index in range(len(current))]


def _assign_ids(
    sentence: VerifiedSentence,
    previous: VerifiedSentence | None,
    sentence_ids: Iterator[str],
    finding_ids: Iterator[str],
) -> VerifiedSentence:
    unmatched = list(previous.findings) if previous else []
    findings = []
    for finding in sentence.findings:
        is_only_finding = len(unmatched) == len(sentence.findings) == 1
        eligible = [other for other in unmatched if is_only_finding or other.claim.category == finding.claim.category]
        if eligible:
            unmatched.remove(eligible[0])
        findings.append(replace(finding, id=eligible[0].id if eligible else next(finding_ids)))
    return replace(sentence, id=previous.id if previous else next(sentence_ids), findings=tuple(findings))
