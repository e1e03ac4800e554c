"""The findings and reviews of studies as one CSV table."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from EviGroundLib.core.claims import HEADER_SECTION
from EviGroundLib.core.codec import encode
from EviGroundLib.core.spreadsheets import write_csv_table
from EviGroundLib.core.verdicts import Finding, summarize_checks
from EviGroundLib.study.history import Review
from EviGroundLib.study.schema import STUDY_SCHEMA
from EviGroundLib.study.summary import UNREPORTED, StudySummary

COLUMNS = """study sentence status section text decision comment reviewer reviewed finding category assertion side
lobes size_mm verdict reason score long_axis_mm volume_ml mean_hu reference dice iou centre_distance_mm supported
location suv suv_max suv_mean suv_peak tlg checks""".split()  # noqa: SIM905


def write_findings_csv(summaries: Iterable[tuple[str, StudySummary]], path: Path) -> None:
    """Write a row for each finding of each named study, and for each other sentence that has a review."""
    rows = [{"study": name} | row for name, summary in summaries for row in _build_rows(summary)]
    write_csv_table(rows, COLUMNS, path)


def _build_rows(summary: StudySummary) -> Iterator[dict[str, Any]]:
    reviews = {(review.sentence_id, review.text): review for review in summary.reviews}
    for status, sentences in (("reported", summary.sentences), (UNREPORTED, summary.unreported)):
        for sentence in sentences:
            review = reviews.pop((sentence.id, sentence.text), None)
            if sentence.section == HEADER_SECTION:
                continue
            sentence_cells = _get_review_cells(review or Review(sentence.id, sentence.text))
            sentence_cells.update(status=status, section=sentence.section)
            for finding in sentence.findings:
                yield sentence_cells | _get_finding_cells(finding)
            if review and not sentence.findings:
                yield sentence_cells
    for review in reviews.values():
        yield _get_review_cells(review) | {"status": "replaced"}


def _get_review_cells(review: Review) -> dict[str, Any]:
    return encode(review, STUDY_SCHEMA) | {"reviewer": review.author, "reviewed": review.timestamp}


def _get_finding_cells(finding: Finding) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for record in (finding, finding.measurements, finding.uptake, finding.reference):
        cells.update(encode(record, STUDY_SCHEMA) or {})
    cells.update(
        finding=finding.id,
        lobes=" ".join(finding.claim.lobes),
        reference=finding.reference.id if finding.reference else None,
        checks=summarize_checks(finding.checks),
    )
    return cells
