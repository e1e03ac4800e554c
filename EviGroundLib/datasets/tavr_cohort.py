"""A TAVR cohort: a table with one row for each scan. `docs/tavr.md` gives its columns."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from EviGroundLib.datasets.case import Case, Split
from EviGroundLib.datasets.report_columns import PRIMARY_LABEL, get_report_sources, load_report_source
from EviGroundLib.datasets.sheets import Row, read_sheet, resolve_cell_path, resolve_existing_path
from EviGroundLib.datasets.splits import group_by_patient, stratify_groups
from EviGroundLib.errors import InputError

PLAN_COLUMNS = ("valve", "access")
CLINICAL_COLUMN_PREFIX = "clinical_"

_TEST_FRACTION = 0.2
_HELD_OUT_FRACTION = 0.3  # test and validation
_RISK_CLASSES = {"low": "low", "medium": "medium", "intermediate": "medium", "high": "high"}
_MISSING_VALUES = ("", "na", "n/a", "#n/a", "nan", "null", "-")
_BOOLEAN_VALUES = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d\d?)?")
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class TavrCase(Case):
    """A case whose only label is its risk class, and whose masks are the reference regions.

    Attributes:
        clinical: The clinical values that are not missing, by column.
        plan: The values of `PLAN_COLUMNS` that are not missing.
    """

    echo: Path | None = None
    clinical: dict[str, float] = field(default_factory=dict, compare=False)
    plan: dict[str, str] = field(default_factory=dict, compare=False)

    @property
    def risk(self) -> str:
        return self.labels[0]


def read_tavr_cohort(path: Path) -> list[TavrCase]:
    """Read the cases in the table at `path`."""
    cases_by_scan: dict[Path, TavrCase] = {}
    for number, row in read_sheet(path, ["patient", "ct", "risk"]).items():
        with _prefix_errors_with_row(path, number):
            case = _parse_case(row, path.parent)
            if cases_by_scan.setdefault(case.ct.resolve(), case) is not case:
                raise InputError(f"{row['ct']} is in an earlier row too.")
    if not cases_by_scan:
        raise InputError(f"{path} lists no patient.")
    return list(cases_by_scan.values())


def split_cohort(cohort: Sequence[TavrCase]) -> dict[Split, list[TavrCase]]:
    """Split the patients 70:10:20 into training, validation and test, stratified by risk class."""
    groups = stratify_groups(group_by_patient(cohort))
    test_count = round(_TEST_FRACTION * len(groups))
    held_out_count = round(_HELD_OUT_FRACTION * len(groups))
    groups_by_split = {
        Split.TRAIN: groups[held_out_count:],
        Split.VALID: groups[test_count:held_out_count],
        Split.TEST: groups[:test_count],
    }
    return {split: [case for group in groups_by_split[split] for case in group] for split in Split}


def read_clinical_values(path: Path, columns: Sequence[str], ct: Path | None) -> dict[str, float]:
    """Read the clinical values of one patient.

    Args:
        path: A table with one row, or a cohort with a `ct` column.
        columns: The columns that the table must have.
        ct: The scan that selects the row of a cohort.
    """
    rows = read_sheet(path, columns)
    if any("ct" in row for row in rows.values()):
        rows = {
            number: row
            for number, row in rows.items()
            if ct and resolve_cell_path(row["ct"], path.parent).resolve() == ct.resolve()
        }
    if len(rows) != 1:
        raise InputError(f"{path} has {len(rows)} rows for this scan; give one, or a ct column that names the scan.")
    number, row = rows.popitem()
    with _prefix_errors_with_row(path, number):
        return _parse_clinical_values(row)


@contextmanager
def _prefix_errors_with_row(path: Path, number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}, row {number}: {error}") from error


def _parse_case(row: Row, directory: Path) -> TavrCase:
    for column in ("patient", "ct"):
        if not row[column]:
            raise InputError(f"it names no {column}.")
    if row["risk"].lower() not in _RISK_CLASSES:
        raise InputError(f"the risk {row['risk']!r} is not low, medium or high.")
    ct = resolve_existing_path(row["ct"], directory)
    echo = resolve_existing_path(row["echo"], directory) if _has_value(row, "echo") else None
    masks: tuple[Path, ...] = ()
    if _has_value(row, "regions"):
        regions = resolve_existing_path(row["regions"], directory)
        masks = tuple(sorted(regions.glob("[!.]*"))) if regions.is_dir() else (regions,)
    return TavrCase(
        name=row["ct"],
        patient=row["patient"],
        split=None,
        ct=ct,
        report=load_report_source(get_report_sources(row, directory).get(PRIMARY_LABEL, "")).strip(),
        masks=masks,
        labels=(_RISK_CLASSES[row["risk"].lower()],),
        echo=echo,
        clinical=_parse_clinical_values(row),
        plan={column: " ".join(row[column].lower().split()) for column in PLAN_COLUMNS if _has_value(row, column)},
    )


def _has_value(row: Row, column: str) -> bool:
    return row.get(column, "").lower() not in _MISSING_VALUES


def _parse_clinical_values(row: Row) -> dict[str, float]:
    columns = [column for column in row if column.startswith(CLINICAL_COLUMN_PREFIX) and _has_value(row, column)]
    return {column: _parse_number(column, row[column]) for column in columns}


def _parse_number(column: str, cell: str) -> float:
    if cell.lower() in _BOOLEAN_VALUES:
        return _BOOLEAN_VALUES[cell.lower()]
    if _AMBIGUOUS_NUMBER.fullmatch(cell):
        raise InputError(f"the comma in {column}, {cell!r}, may mark thousands or decimals; use a point, or none.")
    if not _NUMBER.fullmatch(cell):
        raise InputError(f"{column} is {cell!r}, not a number, yes, no or empty.")
    return float(cell.replace(",", "."))
