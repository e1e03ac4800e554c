"""The inputs and the result that every verification strategy shares."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from EviGroundLib.core.candidates import Candidate
from EviGroundLib.core.claims import Assertion, Claim, Sentence
from EviGroundLib.core.finding_types import FindingType, Strategy
from EviGroundLib.core.measurements import Caliper
from EviGroundLib.core.verdicts import Check, CheckStatus, Verdict
from EviGroundLib.pipeline.prior.changes import LesionChange, match_prior_lesions
from EviGroundLib.study.analysis import ScanAnalysis

MAX_NEGATIVE_SCORE = 0.8
"""The score of a verdict that rests on the absence of any candidate. It is a convention, not a probability."""


@dataclass(frozen=True)
class ScanContext:
    """An analysis, with what is derived from it once per report."""

    analysis: ScanAnalysis

    @cached_property
    def lesion_changes(self) -> Sequence[LesionChange]:
        return match_prior_lesions(self.analysis) if self.analysis.prior else []

    def get_lesion_change(self, candidate: Candidate) -> LesionChange | None:
        """Return how `candidate` has changed since the prior study, or None if it was not compared."""
        changes = (change for change in self.lesion_changes if change.current and change.current.id == candidate.id)
        return next(changes, None)


@dataclass(frozen=True, eq=False)
class ReportClaim:
    """One occurrence of a claim in a report. Two equal claims in two sentences are distinct."""

    claim: Claim
    sentence: Sentence
    finding_type: FindingType
    candidates: tuple[Candidate, ...]
    """The candidates that may be its evidence."""

    @property
    def strategy(self) -> Strategy | None:
        return self.finding_type.strategy

    @property
    def is_negated(self) -> bool:
        return self.claim.assertion is Assertion.ABSENT

    def has_modifier(self, *modifiers: str) -> bool:
        """Return whether the claim has any of `modifiers`."""
        return any(modifier in self.claim.modifiers for modifier in modifiers)


@dataclass(frozen=True)
class VerificationResult:
    """The verdict on one claim."""

    verdict: Verdict
    reason: str
    score: float = 0
    evidence: tuple[Candidate, ...] = ()
    checks: tuple[Check, ...] = ()
    calipers: tuple[Caliper, ...] = ()


Results = dict[ReportClaim, VerificationResult]
Owners = Mapping[str, Sequence[ReportClaim]]
"""The affirmed claims that account for each candidate, by candidate ID."""


def get_owners(results: Results) -> dict[str, list[ReportClaim]]:
    """Return the affirmed claims that each candidate is the evidence of."""
    owners: dict[str, list[ReportClaim]] = {}
    for item, result in results.items():
        if not item.is_negated:
            for candidate in result.evidence:
                owners.setdefault(candidate.id, []).append(item)
    return owners


def get_negative_score(candidates: Iterable[Candidate]) -> float:
    """Return the score of finding nothing, which falls with the best of the `candidates` that were passed over."""
    return MAX_NEGATIVE_SCORE * (1 - max((candidate.score for candidate in candidates), default=0))


def get_mismatches(checks: Iterable[Check]) -> list[Check]:
    return [check for check in checks if check.status is CheckStatus.MISMATCH]


def get_status(is_match: bool | None) -> CheckStatus:
    """Return the status for a comparison whose result is True, False or unknown."""
    if is_match is None:
        return CheckStatus.NOT_CHECKED
    return CheckStatus.MATCH if is_match else CheckStatus.MISMATCH


def combine_any(results: Iterable[bool | None]) -> bool | None:
    """Return True if any result is True, False if all are False, and None otherwise."""
    distinct = set(results)
    if True in distinct:
        return True
    return False if distinct == {False} else None
