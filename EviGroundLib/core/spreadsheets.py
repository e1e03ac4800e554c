"""Writes CSV that a spreadsheet opens as plain values."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

_FORMULA_PREFIXES = ("=", "+", "-", "@")


def escape_formula(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Other values are unchanged."""
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_PREFIXES):
        return f"'{value}"
    return value


def write_csv_table(rows: Iterable[Mapping[str, Any]], columns: Sequence[str], path: Path) -> None:
    """Write the listed columns of each row, with floats rounded to four decimals."""
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:  # Excel needs the BOM
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        for row in rows:
            writer.writerow({column: _format_cell(value) for column, value in row.items()})


def _format_cell(value: Any) -> Any:
    return round(value, 4) if isinstance(value, float) else escape_formula(value)
