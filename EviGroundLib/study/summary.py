"""The part of a study that its record alone gives, which is quick to read for thousands of studies."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from EviGroundLib.core.codec import decode
from EviGroundLib.core.report_score import get_discrepancy_score
from EviGroundLib.core.verdicts import Verdict, VerifiedSentence
from EviGroundLib.study.history import Change, Review, has_user_edits
from EviGroundLib.study.reading import open_record
from EviGroundLib.study.record import Study
from EviGroundLib.study.schema import STUDY_SCHEMA
from EviGroundLib.study.transaction import DirectorySnapshot

UNREPORTED = "unreported"


class ReviewStatus(StrEnum):
    NEW = "new"  # there is no study yet
    READY = "ready"
    STARTED = "started"
    DONE = "done"
    DAMAGED = "damaged"


@dataclass(frozen=True)
class StudySummary:
    sentences: tuple[VerifiedSentence, ...]
    unreported: tuple[VerifiedSentence, ...]
    reviews: tuple[Review, ...]
    history: tuple[Change, ...]

    @classmethod
    def from_study(cls, study: Study) -> StudySummary:
        return cls(study.sentences, study.unreported, study.reviews, study.history)

    @classmethod
    def read(cls, directory: Path) -> StudySummary:
        """Read the summary without the masks. These four keys need no migration in any released format."""
        with open_record(DirectorySnapshot.read(directory)) as record:
            return decode(cls, record, STUDY_SCHEMA)

    @property
    def status(self) -> ReviewStatus:
        """`DONE` once each verifiable sentence and each unreported finding has a decision."""
        if not has_user_edits(self.history):
            return ReviewStatus.READY
        decided = {(review.sentence_id, review.text) for review in self.reviews if review.decision}
        due_sentences = [*filter(_is_verifiable, self.sentences), *self.unreported]
        is_done = all((sentence.id, sentence.text) in decided for sentence in due_sentences)
        return ReviewStatus.DONE if is_done else ReviewStatus.STARTED

    @property
    def verdicts(self) -> set[str]:
        """The verdicts that occur in the report, and `UNREPORTED` if it omits a finding."""
        verdicts = {finding.verdict.value for sentence in self.sentences for finding in sentence.findings}
        return verdicts | {UNREPORTED} if self.unreported else verdicts

    @property
    def discrepancy_score(self) -> float:
        return get_discrepancy_score(self.sentences, self.unreported)


def _is_verifiable(sentence: VerifiedSentence) -> bool:
    return any(finding.claim.is_checked or finding.verdict is not Verdict.NOT_CHECKED for finding in sentence.findings)
