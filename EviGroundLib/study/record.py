"""The study: a scan's analysis, a report, its verdicts and the reviewers' work. An edit makes a new study."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from EviGroundLib.core.verdicts import Finding, Verdict, VerifiedSentence
from EviGroundLib.imaging import Mask
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.study.analysis import ScanAnalysis
from EviGroundLib.study.history import Change, Review
from EviGroundLib.study.source import ScanSource


@dataclass(frozen=True)
class Study:
    scan: ScanSource
    analysis: ScanAnalysis
    report: str
    history: tuple[Change, ...]
    """Append-only."""
    sentences: tuple[VerifiedSentence, ...] = ()
    unreported: tuple[VerifiedSentence, ...] = ()
    """A generated sentence for each confident detection that the report omits."""
    references: tuple[Segment, ...] = ()
    """With the reviewers' corrections."""
    original_references: tuple[Segment, ...] = ()
    """As they were supplied."""
    predictions: tuple[Segment, ...] = ()
    """The mask of each finding at the time when it was first reviewed."""
    reviews: tuple[Review, ...] = ()
    reference_assignments: dict[str, str | None] = field(default_factory=dict)
    """The ID of the reference that a reviewer chose, by finding ID. None states that the finding has no reference."""
    pet: ScanSource | None = None
    input_files_hash: str | None = None
    """The content hash of the input files, by which a resumed batch notices that one was replaced."""

    @property
    def all_sentences(self) -> tuple[VerifiedSentence, ...]:
        return (*self.sentences, *self.unreported)

    def findings(self) -> Iterator[Finding]:
        """Yield the findings of the report, then the unreported ones."""
        for sentence in self.all_sentences:
            yield from sentence.findings

    def mask(self, finding: Finding) -> Mask:
        """Return the evidence for `finding` on the grid of the scan. It is empty if there is none."""
        return self.analysis.get_mask(finding.candidate_ids)

    def get_reference(self, finding: Finding) -> Segment | None:
        if finding.reference is None:
            return None
        return next((reference for reference in self.references if reference.id == finding.reference.id), None)

    def get_reference_mask(self, finding: Finding) -> Mask:
        """Return the union of the finding's references, which is empty if it has none."""
        reference_ids = (finding.reference.id, *finding.reference.additional_ids) if finding.reference else ()
        masks = [reference.mask for reference in self.references if reference.id in reference_ids]
        return Mask.union(masks) if masks else self.analysis.get_mask(())

    def get_dice(self, finding: Finding) -> float | None:
        """Return the Dice with the reference. A finding that was measured on its reference has none."""
        if finding.reference is None:
            return None
        is_measured_on_reference = not finding.candidate_ids and finding.verdict in (Verdict.FOUND, Verdict.MISMATCH)
        return None if is_measured_on_reference else finding.reference.dice

    def get_sentence(self, item: VerifiedSentence | Finding) -> VerifiedSentence:
        """Return the current version of a sentence, or the sentence of a finding."""
        return self._sentences_by_id[item.id]

    def get_review(self, item: VerifiedSentence | Finding) -> Review:
        """Return the review of the sentence in its current wording, or a blank review."""
        sentence = self.get_sentence(item)
        for review in self.reviews:
            if review.sentence_id == sentence.id and review.text == sentence.text:
                return review
        return Review(sentence_id=sentence.id, text=sentence.text)

    def append_change(self, change: Change) -> Study:
        return replace(self, history=(*self.history, change))

    def preserve_predictions(self, sentence: VerifiedSentence) -> Study:
        """Add the masks of a sentence's findings to `predictions`, unless they are there already."""
        preserved_ids = {segment.id for segment in self.predictions}
        new_predictions = [
            Segment(finding.id, sentence.text, self.mask(finding))
            for finding in sentence.findings
            if finding.id not in preserved_ids
        ]
        return replace(self, predictions=(*self.predictions, *new_predictions))

    @cached_property
    def _sentences_by_id(self) -> dict[str, VerifiedSentence]:
        sentences_by_id = {sentence.id: sentence for sentence in self.all_sentences}
        for sentence in self.all_sentences:
            sentences_by_id.update({finding.id: sentence for finding in sentence.findings})
        return sentences_by_id
