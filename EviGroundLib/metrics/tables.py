"""Tables of metrics as Markdown, CSV and LaTeX. Names and sentences in cells are escaped."""

import csv
import io
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass

from EviGroundLib.core.spreadsheets import escape_formula
from EviGroundLib.metrics.bootstrap import Estimate

type Cell = str | int | Estimate | None

_LATEX_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "Δ": r"$\Delta$",
    **{character: f"\\{character}" for character in "&%$#_{}"},
}
_INTERVAL_SUFFIXES = ("", " low", " high")


@dataclass(frozen=True)
class Table:
    """A table of results. `name` is the stem of its files."""

    name: str
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    @property
    def estimated(self) -> list[int]:
        """The indices of the columns that hold an `Estimate`."""
        indices = range(len(self.columns))
        return [index for index in indices if any(isinstance(row[index], Estimate) for row in self.rows)]


def format_markdown(table: Table) -> str:
    """Format `table` as a Markdown section."""
    header, *rows = _format_cells(table, _escape_markdown)
    separator = ["---"] * len(header)
    lines = [f"| {' | '.join(cells)} |" for cells in (header, separator, *rows)]
    return "\n".join([f"## {_escape_markdown(table.title)}", "", *lines, "", _escape_markdown(table.note), ""])


def format_latex(table: Table) -> str:
    """Format `table` as a LaTeX float, which needs the package booktabs."""
    header, *rows = (" & ".join(cells) + r" \\" for cells in _format_cells(table, _escape_latex))
    caption = _escape_latex(f"{table.title}. {table.note}".strip())
    alignment = "l" * len(table.columns)
    lines = [
        r"\begin{table*}",
        rf"\caption{{{caption}}}",
        r"\centering\scriptsize",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def format_csv(table: Table) -> str:
    """Format `table` as CSV. An `Estimate` takes three columns: its value and the bounds of its interval."""
    estimate_columns = table.estimated
    widths = [len(_INTERVAL_SUFFIXES) if index in estimate_columns else 1 for index in range(len(table.columns))]
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    column_widths = zip(table.columns, widths, strict=True)
    writer.writerow(name + suffix for name, width in column_widths for suffix in _INTERVAL_SUFFIXES[:width])
    for row in table.rows:
        writer.writerow(value for cell, width in zip(row, widths, strict=True) for value in _expand_cell(cell, width))
    return output.getvalue()


def _expand_cell(cell: Cell, width: int) -> list[str | int | float]:
    if isinstance(cell, Estimate):
        return ["" if math.isnan(value) else round(value, 6) for value in astuple(cell)]
    return ["" if cell is None else escape_formula(cell)] * width


def _format_cells(table: Table, escape: Callable[[str], str]) -> list[list[str]]:
    return [[_format_cell(cell, escape) for cell in row] for row in (table.columns, *table.rows)]


def _format_cell(cell: Cell, escape: Callable[[str], str]) -> str:
    if isinstance(cell, Estimate) and not math.isnan(cell.value):
        return f"{cell.value:.3f} ({cell.low:.3f}, {cell.high:.3f})"
    if isinstance(cell, str | int):
        return escape(" ".join(str(cell).split()))
    return "n/a"


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_|<>\[\]&~$#]", r"\\\g<0>", text)


def _escape_latex(text: str) -> str:
    return "".join(_LATEX_ESCAPES.get(character, character) for character in text)
