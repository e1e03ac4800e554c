"""A page to draw text, pictures and boxes on. Coordinates are points from the top left."""

import re
from functools import cache
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path

from EviGroundLib.figures.rows import TextRuns
from EviGroundLib.imaging import Array

POINTS_PER_INCH = 72
_HIGHLIGHT_COLORS = {"finding": "#ffe9a8", "location": "#c9ecf5"}
_WORD = re.compile(r"\s+|\S{1,25}")  # a longer word, or text without spaces, may break anywhere


class Canvas:
    def __init__(self, width: float, font_size: float) -> None:
        self.width = width
        self.font_size = font_size
        self.line_height = 1.45 * font_size
        self._figure = Figure()
        self._axes = self._figure.add_axes((0, 0, 1, 1))
        self._axes.set_axis_off()

    def finish(self, height: float) -> Figure:
        self._axes.set(xlim=(0, self.width), ylim=(height, 0))
        self._figure.set_size_inches(self.width / POINTS_PER_INCH, height / POINTS_PER_INCH)
        return self._figure

    def draw_text(self, x: float, y: float, text: str, **properties: Any) -> None:
        self._axes.text(x, y, text, fontsize=self.font_size).set(**properties)

    def draw_label(self, x: float, y: float, text: str, horizontal: str, vertical: str, **properties: Any) -> None:
        """Draw white text on a dark box, which is legible over a picture."""
        if text:
            box = {"facecolor": "black", "alpha": 0.55, "linewidth": 0, "pad": 0.8}
            properties = {"color": "white", "bbox": box, "fontsize": self.font_size - 0.5} | properties
            self.draw_text(x, y, text, ha=horizontal, va=vertical, **properties)

    def draw_image(self, image: Array, x: float, y: float, width: float, height: float) -> None:
        self._axes.imshow(image, extent=(x, x + width, y + height, y), aspect="auto", interpolation="none")

    def draw_box(self, x: float, y: float, width: float, height: float, **properties: Any) -> None:
        self._axes.add_patch(Rectangle((x, y), width, height, **properties))

    def draw_paragraph(self, label: str, runs: TextRuns, y: float) -> float:
        """Draw wrapped text after a bold label, and return the y below it.

        Each line is one text object, so that it can be edited in a PDF or SVG. Highlights are boxes behind it.
        """
        self.draw_text(0, y + self.font_size, label, weight="bold")
        indent = self.measure_text(f"{label} ", "bold")
        for line in self._wrap_runs(runs, self.width - indent):
            text = ""
            for word, role in line:
                start = self.measure_text(text)
                text += word
                if role in _HIGHLIGHT_COLORS:
                    width = self.measure_text(text) - start + 0.2
                    top = y + 0.1 * self.font_size
                    self.draw_box(
                        indent + start, top, width, 1.2 * self.font_size, facecolor=_HIGHLIGHT_COLORS[role], linewidth=0
                    )
            self.draw_text(indent, y + self.font_size, text.rstrip())
            y += self.line_height
        return y

    def measure_text(self, text: str, weight: str = "normal") -> float:
        """Return the width in points. A bar at each end makes leading and trailing spaces count."""
        families = tuple(matplotlib.rcParams["font.family"])
        return self.font_size * (_measure_em(f"|{text}|", weight, families) - _measure_em("||", weight, families))

    def _wrap_runs(self, runs: TextRuns, max_width: float) -> list[list[tuple[str, str]]]:
        lines: list[list[tuple[str, str]]] = [[]]
        for text, role in runs:
            for word in _WORD.findall(text):
                line_text = "".join(piece for piece, _ in lines[-1])
                if line_text and not word.isspace() and self.measure_text(line_text + word) > max_width:
                    lines.append([])
                lines[-1].append((" " if word.isspace() else "".join(filter(str.isprintable, word)), role))
        return lines


@cache
def _measure_em(text: str, weight: str, families: tuple[str, ...]) -> float:
    font = FontProperties(family=list(families), size=1, weight=weight)
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
