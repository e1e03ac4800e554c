"""The results of a batch: a row for each study, and a ranking of the reports' labels."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from EviGroundLib.batch.cohort import BatchCase, Failure, record_failure
from EviGroundLib.core.spreadsheets import write_csv_table
from EviGroundLib.core.verdicts import Verdict
from EviGroundLib.errors import StorageError
from EviGroundLib.metrics.bootstrap import BootstrapMetric, Estimate
from EviGroundLib.study.summary import UNREPORTED, StudySummary

GENERATED_REPORT_LABEL = "written"
"""The label of a report that is generated from the detections, and so cannot be ranked by them."""
COUNT_COLUMNS = (*(verdict.value for verdict in Verdict), UNREPORTED)
_CHECKED_VERDICTS = (Verdict.FOUND, Verdict.MISMATCH, Verdict.NOT_FOUND)


@dataclass(frozen=True, kw_only=True)
class RankingEntry:
    label: str
    scan_count: int
    finding_counts: dict[str, int]
    """By `COUNT_COLUMNS`."""
    agreement: Estimate | None = None
    """The fraction of the checked findings that are found."""
    discrepancy: Estimate | None = None
    """The mean discrepancy score of a study. The tables call it `doubt`."""

    def to_row(self) -> dict[str, Any]:
        row: dict[str, Any] = {"report": self.label, "scans": self.scan_count, **self.finding_counts}
        for column, estimate in (("agreement", self.agreement), ("doubt", self.discrepancy)):
            row[column] = estimate.value if estimate else None
            row[f"{column}_low"] = estimate.low if estimate else None
            row[f"{column}_high"] = estimate.high if estimate else None
        return row


def write_summary(
    finished: Sequence[tuple[BatchCase, str]], failures: list[Failure], output_directory: Path
) -> list[RankingEntry]:
    """Write the tables and the plot for the finished cases and labels, and return the ranking, best first."""
    from EviGroundLib.batch.plot import draw_ranking

    rows = []
    for item, label in finished:
        with record_failure(failures, item.case.name, label):
            rows.append(_summarize_study(item, label, output_directory))
    rows.sort(key=lambda row: (-row["doubt"], row["study"]))
    rows_by_label = defaultdict(list)
    for row in rows:
        rows_by_label[row["report"]].append(row)
    ranking = sorted((_create_entry(label, label_rows) for label, label_rows in rows_by_label.items()), key=_get_rank)
    try:
        failure_columns = [field.name for field in fields(Failure)]
        write_csv_table(map(asdict, failures), failure_columns, output_directory / "failures.csv")
        write_csv_table(rows, ["study", "case", "report", "doubt", *COUNT_COLUMNS], output_directory / "cases.csv")
        summary_columns = list(_create_entry(GENERATED_REPORT_LABEL, []).to_row())
        write_csv_table((entry.to_row() for entry in ranking), summary_columns, output_directory / "summary.csv")
        draw_ranking(ranking, output_directory / "summary.png")
    except OSError as error:
        raise StorageError(f"{error.filename} cannot be written; close it, and run the same command again.") from error
    return ranking


def _summarize_study(item: BatchCase, label: str, output_directory: Path) -> dict[str, Any]:
    directory = item.get_study_directory(label, output_directory)
    summary = StudySummary.read(directory)
    counts = Counter(finding.verdict.value for sentence in summary.sentences for finding in sentence.findings)
    counts[UNREPORTED] = len(summary.unreported)
    row = {"study": directory.name, "case": item.case.name, "report": label, "doubt": summary.discrepancy_score}
    return row | {column: counts[column] for column in COUNT_COLUMNS}


def _create_entry(label: str, rows: Sequence[dict[str, Any]]) -> RankingEntry:
    counts = {column: sum(row[column] for row in rows) for column in COUNT_COLUMNS}
    if label == GENERATED_REPORT_LABEL:
        return RankingEntry(label=label, scan_count=len(rows), finding_counts=counts)
    agreement = BootstrapMetric.from_case_values(
        [float(verdict is Verdict.FOUND) for verdict in _CHECKED_VERDICTS for _ in range(row[verdict])] for row in rows
    )
    return RankingEntry(
        label=label,
        scan_count=len(rows),
        finding_counts=counts,
        agreement=agreement.estimate() if any(counts[verdict] for verdict in _CHECKED_VERDICTS) else None,
        discrepancy=BootstrapMetric.from_case_values([row["doubt"]] for row in rows).estimate(),
    )


def _get_rank(entry: RankingEntry) -> tuple[float, float, str]:
    """Order by discrepancy, then by confirmed findings per scan. The generated report comes last."""
    discrepancy = entry.discrepancy.value if entry.discrepancy else float("inf")
    return discrepancy, -entry.finding_counts[Verdict.FOUND] / entry.scan_count, entry.label
