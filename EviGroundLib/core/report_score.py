"""One number for how far a report is from its scan, by which cohorts are ranked."""

from collections.abc import Sequence

from EviGroundLib.core.verdicts import Finding, Verdict, VerifiedSentence

BLANK_REPORT_SCORE = 1.0
MIN_MAJOR_DIAMETER_MM = 10
MINOR_OMISSION_WEIGHT = 0.2
MAX_MINOR_OMISSION_TOTAL = 0.5
HALF_SCORE_WEIGHT = 2


def get_discrepancy_score(sentences: Sequence[VerifiedSentence], unreported: Sequence[VerifiedSentence]) -> float:
    """Return a score from 0, for a report without errors or omissions, to 1, for one with no verifiable claim.

    An error weighs at least 1 and counts once, however often it is repeated. An omitted finding weighs its detection
    score. All omitted lesions under `MIN_MAJOR_DIAMETER_MM` together weigh less than one error, because false
    positives are among them.
    """
    findings = [finding for sentence in sentences for finding in sentence.findings]
    if all(finding.verdict is Verdict.NOT_CHECKED for finding in findings):
        return BLANK_REPORT_SCORE
    errors = {_get_error_key(finding): finding for finding in findings if finding.verdict.is_flagged}
    omissions = [finding for sentence in unreported for finding in sentence.findings]
    minor_weight = sum(MINOR_OMISSION_WEIGHT * finding.score for finding in omissions if _is_minor(finding))
    weight = sum(1 + finding.score for finding in errors.values())
    weight += sum(finding.score for finding in omissions if not _is_minor(finding))
    weight += min(minor_weight, MAX_MINOR_OMISSION_TOTAL)
    return weight / (weight + HALF_SCORE_WEIGHT)


def _get_error_key(finding: Finding) -> tuple[object, ...]:
    claim = finding.claim
    return claim.category, claim.assertion, claim.side, claim.lobes, claim.size_mm


def _is_minor(finding: Finding) -> bool:
    return finding.measurements is not None and finding.measurements.long_axis_mm < MIN_MAJOR_DIAMETER_MM
