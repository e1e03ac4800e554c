"""The ranking of a batch as a picture."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from EviGroundLib.core.verdicts import VERDICT_LABELS, Verdict
from EviGroundLib.figures.fonts import use_fonts_for
from EviGroundLib.study.summary import UNREPORTED

if TYPE_CHECKING:
    from EviGroundLib.batch.summary import RankingEntry

# Okabe and Ito's palette, which color-blind readers can tell apart.
_BAR_COLORS = {
    Verdict.FOUND: "#009e73",
    Verdict.MISMATCH: "#e69f00",
    Verdict.NOT_FOUND: "#d55e00",
    UNREPORTED: "#cc79a7",
    Verdict.NOT_CHECKED: "#bbbbbb",
}


def draw_ranking(ranking: Sequence[RankingEntry], path: Path) -> None:
    """Draw the findings per scan as stacked bars, beside the discrepancy score with its interval."""
    style = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    with matplotlib.style.context(["default", style]), use_fonts_for("".join(entry.label for entry in ranking), path):
        figure = Figure((9, 1.5 + 0.45 * len(ranking)), layout="constrained")
        count_axes, score_axes = figure.subplots(1, 2, sharey=True, width_ratios=(2, 1))
        positions = np.arange(len(ranking))
        bar_starts = np.zeros(len(ranking))
        for column, color in _BAR_COLORS.items():
            widths = np.array([entry.finding_counts[column] / entry.scan_count for entry in ranking])
            label = "Unreported" if column == UNREPORTED else VERDICT_LABELS[Verdict(column)]
            count_axes.barh(positions, widths, 0.65, bar_starts, color=color, label=label)
            bar_starts = bar_starts + widths
        for position, entry in enumerate(ranking):
            if entry.discrepancy:
                score_axes.plot(
                    [entry.discrepancy.low, entry.discrepancy.high], [position, position], "k-", clip_on=False
                )
                score_axes.plot(entry.discrepancy.value, position, "ko", clip_on=False)
        count_axes.set_yticks(positions, [f"{entry.label:.30} (n = {entry.scan_count})" for entry in ranking])
        count_axes.set(xlabel="Findings per scan", ylim=(max(len(ranking), 1) - 0.5, -0.5))
        score_axes.set(xlabel="Discrepancy score, with 95% interval", xlim=(0, 1))
        figure.legend(loc="outside upper center", ncols=len(_BAR_COLORS), frameon=False)
        figure.savefig(path, dpi=150)
