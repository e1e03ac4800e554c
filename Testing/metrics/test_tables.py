import csv
import io
import math
from dataclasses import replace

from matplotlib.image import imread

from EviGroundLib.figures.plots import plot_table
from EviGroundLib.metrics.bootstrap import Estimate
from EviGroundLib.metrics.tables import Table, format_csv, format_latex, format_markdown

ROWS = [["=a|b\n<i>", 3, Estimate(-0.25, -0.5, 0.125)], [r"[5%] \input{x}", 0, Estimate(math.nan, math.nan, math.nan)]]
TABLE = Table("table", "Title", ["Model", "Findings", "ΔESP"], ROWS, "Note.")
MARKER_COLOR = (0, 0x72, 0xB2)


def test_format_markdown_escapes_cells():
    assert format_markdown(TABLE).splitlines()[4:6] == [
        r"| =a\|b \<i\> | 3 | -0.250 (-0.500, 0.125) |",
        r"| \[5%\] \\input{x} | 0 | n/a |",
    ]


def test_format_latex_escapes_commands():
    assert r"{[}5\%{]} \textbackslash{}input\{x\} & 0 & n/a \\" in format_latex(TABLE).splitlines()
    assert format_latex(TABLE).isascii()


def test_format_csv_keeps_numbers_and_escapes_formulas():
    assert list(csv.reader(io.StringIO(format_csv(TABLE)))) == [
        ["Model", "Findings", "ΔESP", "ΔESP low", "ΔESP high"],
        ["'=a|b\n<i>", "3", "-0.25", "-0.5", "0.125"],
        [r"[5%] \input{x}", "0", "", "", ""],
    ]


def test_plot_table_accepts_any_name_and_missing_values(tmp_path):
    plot_table(replace(TABLE, rows=[*ROWS, [r"$\frac$", 1, None]]), tmp_path / "plot.png", tmp_path / "plot.pdf")
    assert (tmp_path / "plot.pdf").read_bytes().startswith(b"%PDF")
    assert (imread(tmp_path / "plot.png")[..., :3] * 255 == MARKER_COLOR).all(axis=-1).sum() > 100
