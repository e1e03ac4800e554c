"""Plots the estimates of a table as points with their intervals."""

import math
import textwrap
from pathlib import Path

from matplotlib.figure import Figure

from EviGroundLib.metrics.bootstrap import Estimate
from EviGroundLib.metrics.tables import Table

_COLOR = "#0072b2"


def plot_table(table: Table, *paths: Path) -> None:
    """Draw a panel for each column of estimates. Each path's suffix chooses its format."""
    labels = [textwrap.fill(" / ".join(cell for cell in row if isinstance(cell, str)), 40) for row in table.rows]
    figure = Figure((2.6 + 2 * len(table.estimated), 1.2 + 0.4 * len(labels)), layout="constrained")
    panels = figure.subplots(1, len(table.estimated), sharey=True, squeeze=False)[0]
    for axes, column in zip(panels, table.estimated, strict=True):
        for position, row in enumerate(table.rows):
            cell = row[column]
            if isinstance(cell, Estimate) and not math.isnan(cell.value):
                axes.plot([cell.low, cell.high], [position] * 2, color=_COLOR)
                axes.plot(cell.value, position, "o", color=_COLOR)
        axes.axvline(0, color="0.6", linewidth=0.8)
        axes.set_xlabel(table.columns[column])
        axes.grid(axis="x", color="0.92")
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.tick_params(left=False)
    panels[0].set_yticks(range(len(labels)), labels, parse_math=False)
    panels[0].set_ylim(len(labels) - 0.5, -0.5)
    figure.suptitle(table.title)
    for path in paths:
        figure.savefig(path, dpi=150)
