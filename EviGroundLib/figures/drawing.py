"""Lays out the rows of a figure, as Figure 2 of EviGround-CT does. Lengths are points from the top left."""

import itertools
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from EviGroundLib.errors import InputError, StorageError
from EviGroundLib.figures.canvas import POINTS_PER_INCH, Canvas
from EviGroundLib.figures.fonts import use_fonts_for
from EviGroundLib.figures.rows import FigureRow, PetPictures, RiskPanel
from EviGroundLib.figures.selection import validate_row_count
from EviGroundLib.figures.slices import PLANES, draw_outline, draw_overlay
from EviGroundLib.figures.style import FIGURE_SUFFIXES, PALETTES, FigureStyle
from EviGroundLib.imaging import Array
from EviGroundLib.imaging.fusion import blend_pet_over_ct
from EviGroundLib.study.segments import SUPPORT_COLOR

MAX_PIXEL_COUNT = 400_000_000
MIN_DPI = 50
_GAP = 2.0
_READER_OUTLINE_TITLE = "Reader's outline"
_SCALE_BAR_LENGTHS_MM = (1, 2, 5, 10, 20, 50, 100)
_SOFT_TISSUE_GRAY = 128
_MATPLOTLIB_SETTINGS: Any = {
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "EviGround",
    "text.parse_math": False,
    "text.hinting": "no_hinting",  # so that letters stand where they were measured
    "image.composite_image": False,
}
_METADATA_WITHOUT_DATE = {".png": {}, ".pdf": {"CreationDate": None}, ".svg": {"Date": None}}


def draw_figure(rows: Sequence[FigureRow], style: FigureStyle, path: Path) -> None:
    """Write a PNG, PDF or SVG file. The same input gives the same bytes."""
    suffix = path.suffix.lower()
    if suffix not in FIGURE_SUFFIXES:
        raise InputError(f"{path} does not end in .png, .pdf or .svg.")
    validate_row_count(len(rows))
    if style.dpi < MIN_DPI:
        raise InputError(f"A figure needs at least {MIN_DPI} dpi; {style.dpi} was given.")
    sentences = [
        runs for row in rows for runs in (row.reference_sentence, *(result.sentence for result in row.results))
    ]
    all_text = "".join([*style.model_labels, *(text for runs in sentences for text, _ in runs)])
    with matplotlib.style.context(["default", _MATPLOTLIB_SETTINGS]), use_fonts_for(all_text, path):
        figure = _FigureLayout(rows, style).draw()
        if suffix == ".png" and np.prod(figure.get_size_inches() * style.dpi) > MAX_PIXEL_COUNT:
            raise InputError(f"At {style.dpi} dpi the figure would have more than {MAX_PIXEL_COUNT:,} pixels.")
        try:
            figure.savefig(path, dpi=style.dpi, metadata=_METADATA_WITHOUT_DATE[suffix])
        except OSError as error:
            raise StorageError(f"{path} could not be written: {error.strerror}.") from error


@dataclass(frozen=True)
class _Tile:
    prediction: Array
    reference: Array
    label: str = ""


class _FigureLayout:
    def __init__(self, rows: Sequence[FigureRow], style: FigureStyle) -> None:
        self._rows = rows
        self._style = style
        self._canvas = Canvas(style.width_mm / 25.4 * POINTS_PER_INCH, font_size=7 if style.width_mm > 120 else 5.5)
        self._has_references = any(row.reference_section is not None for row in rows)
        self._model_labels = style.model_labels if any(len(row.results) > 1 for row in rows) else [""]
        sources = {result.is_reader_outline for row in rows for result in row.results}
        self._has_mixed_sources = len(sources) > 1
        self._mask_title = (
            "Outline" if self._has_mixed_sources else _READER_OUTLINE_TITLE if any(sources) else "Prediction"
        )
        self._leading_titles = ["CT", "Reference"] if self._has_references else ["CT"]
        self._model_titles = [self._mask_title, "Overlay"] if self._has_references else [self._mask_title]
        self._titles = [*self._leading_titles, *self._model_titles * len(self._model_labels)]
        if any(row.pet for row in rows):
            self._titles.append("PET projection")
        if any(row.risk for row in rows):
            self._titles.append("Risk")
        self._tile_size = (self._canvas.width + _GAP) / len(self._titles) - _GAP
        self._panel_letters = _generate_panel_letters()

    def draw(self) -> Figure:
        y = 0.0
        if len(self._model_labels) > 1:
            column_count = len(self._model_titles)
            for index, label in enumerate(self._model_labels):
                self._draw_title(label, len(self._leading_titles) + index * column_count, column_count, y)
            y += self._canvas.line_height
        for column, title in enumerate(self._titles):
            self._draw_title(title, column, 1, y)
        y += self._canvas.line_height
        for row in self._rows:
            self._draw_pictures(row, y)
            y = self._draw_captions(row, y + self._tile_size + _GAP) + _GAP
        if self._has_references:
            y = self._draw_legend(y)
        return self._canvas.finish(y)

    def _get_column_x(self, column: int) -> float:
        return column * (self._tile_size + _GAP)

    def _draw_title(self, text: str, column: int, column_count: int, y: float) -> None:
        """Center a title over its columns, in a smaller font where it would not fit."""
        canvas = self._canvas
        width = self._get_column_x(column_count) - _GAP
        font_size = canvas.font_size * width / max(canvas.measure_text(text, "bold"), width)
        x = self._get_column_x(column) + width / 2
        canvas.draw_text(x, y + canvas.font_size, text, weight="bold", ha="center", fontsize=font_size)

    def _list_tiles(self, row: FigureRow) -> list[_Tile]:
        empty = np.zeros(row.picture.shape[:2], bool)
        reference = empty if row.reference_section is None else row.reference_section
        tiles = [_Tile(empty, empty)]
        if self._has_references:
            tiles.append(_Tile(empty, reference, "no reference" if row.reference_section is None else ""))
        for result in row.results:
            source = _READER_OUTLINE_TITLE if result.is_reader_outline else "Prediction"
            tiles.append(_Tile(result.section, empty, source if self._has_mixed_sources else ""))
            if self._has_references:
                tiles.append(_Tile(result.section, reference, "" if result.dice is None else f"Dice {result.dice:.2f}"))
        return tiles

    def _draw_pictures(self, row: FigureRow, y: float) -> None:
        size = self._tile_size
        background = row.pet.fused_slice if row.pet else row.picture
        if row.risk:
            background = draw_outline(background, row.risk.support_section, SUPPORT_COLOR)
        as_outline = self._style.outline or row.pet is not None  # a fill would hide the uptake
        tiles = self._list_tiles(row)
        for column, tile in enumerate(tiles):
            x = self._get_column_x(column)
            colors = PALETTES[self._style.palette]
            picture = (
                draw_overlay(background, tile.prediction, tile.reference, colors, as_outline) if column else row.picture
            )
            self._canvas.draw_image(picture, x, y, size, size)
            self._canvas.draw_label(x + size - 2, y + size - 2, tile.label, "right", "bottom")
            self._draw_panel_letter(x, y)
        self._draw_orientation_and_scale(row, y)
        if row.pet:
            self._draw_fusion_color_bar(row.pet, self._get_column_x(1), y)
            self._draw_projection(row.pet, self._get_column_x(len(tiles)), y)
        if row.risk:
            self._draw_risk_bars(row.risk, self._get_column_x(len(self._titles) - 1), y)

    def _draw_panel_letter(self, x: float, y: float) -> None:
        if self._style.has_panel_letters:
            font_size = self._canvas.font_size + 1
            self._canvas.draw_label(
                x + 2, y + 2, next(self._panel_letters), "left", "top", weight="bold", fontsize=font_size
            )

    def _draw_captions(self, row: FigureRow, y: float) -> float:
        canvas = self._canvas
        if row.reference_sentence:
            y = canvas.draw_paragraph("Reference:", row.reference_sentence, y)
        for model_label, result in zip(self._model_labels, row.results, strict=False):
            source = "Unreported" if result.is_unreported else "Report"
            verdict = f" [{result.verdict_label}]" if result.verdict_label else ""
            y = canvas.draw_paragraph(f"{source} {model_label}".strip() + ":", (*result.sentence, (verdict, "")), y)
        if row.risk:
            y = canvas.draw_paragraph("Model:", ((f"Green: support region. {row.risk.disclaimer}", ""),), y)
        window = f"{row.window.name.capitalize()} window, level {row.window.level:g} HU, width {row.window.width:g} HU"
        text = window.replace("-", "\N{MINUS SIGN}")
        canvas.draw_text(0, y + canvas.font_size, text, color="0.35", fontsize=canvas.font_size - 1)
        return y + canvas.line_height

    def _draw_fusion_color_bar(self, pet: PetPictures, tile_x: float, y: float) -> None:
        """The bar has the colors that the fused slice shows over soft tissue."""
        canvas = self._canvas
        size = self._tile_size
        soft_tissue = np.full((256, 1, 3), _SOFT_TISSUE_GRAY, np.uint8)
        colors = blend_pet_over_ct(soft_tissue, np.linspace(pet.suv_scale_max, 0, 256)[:, None], pet.suv_scale_max)
        right = tile_x + size - 2
        self._draw_color_bar(colors, right - 0.04 * size, y + 2 + canvas.line_height, 0.04 * size, 0.4 * size)
        canvas.draw_label(right, y + 2, f"SUV {pet.suv_scale_max:g}", "right", "top")
        canvas.draw_label(right, y + 4 + canvas.line_height + 0.4 * size, "0", "right", "top")

    def _draw_projection(self, pet: PetPictures, x: float, y: float) -> None:
        """Draw the frontal maximum-intensity projection beside its own gray scale."""
        canvas = self._canvas
        size = self._tile_size
        bar_x = x + size - 3 * canvas.font_size
        bar_width = 0.05 * size
        grays = np.repeat(np.arange(256, dtype=np.uint8)[:, None, None], 3, axis=2)
        self._draw_color_bar(grays, bar_x, y + canvas.line_height, bar_width, size - 2 * canvas.line_height)
        for text, baseline in ((f"SUV {pet.suv_scale_max:g}", y + canvas.font_size), ("0", y + size)):
            canvas.draw_text(bar_x + bar_width / 2, baseline, text, ha="center", fontsize=canvas.font_size - 0.5)
        row_count, column_count = pet.projection.shape[:2]
        pixel_size = min(size / row_count, (bar_x - x - 2 * canvas.font_size) / column_count)
        left = (x + bar_x - column_count * pixel_size) / 2
        canvas.draw_image(pet.projection, left, y, column_count * pixel_size, row_count * pixel_size)
        canvas.draw_text(left, y + row_count * pixel_size / 2, "R", ha="right")
        self._draw_panel_letter(x, y)

    def _draw_color_bar(self, colors: Array, x: float, y: float, width: float, height: float) -> None:
        self._canvas.draw_image(colors, x, y, width, height)
        self._canvas.draw_box(x, y, width, height, fill=False, linewidth=0.3)

    def _draw_risk_bars(self, risk: RiskPanel, x: float, y: float) -> None:
        canvas = self._canvas
        slot_width = self._tile_size / len(risk.probabilities)
        baseline = y + self._tile_size - canvas.line_height
        for index, (name, probability) in enumerate(risk.probabilities.items()):
            center = x + (index + 0.5) * slot_width
            height = probability * (self._tile_size - 2 * canvas.line_height)
            canvas.draw_box(center - 0.35 * slot_width, baseline - height, 0.7 * slot_width, height, facecolor="0.45")
            canvas.draw_text(center, baseline - height - 2, f"{probability:.0%}", ha="center")
            font_size = min(canvas.font_size, slot_width / 4.4)
            canvas.draw_text(center, baseline + canvas.font_size, name, ha="center", fontsize=font_size)
        self._draw_panel_letter(x, y)

    def _draw_orientation_and_scale(self, row: FigureRow, y: float) -> None:
        canvas = self._canvas
        size = self._tile_size
        left_letter, right_letter, top_letter = PLANES[self._style.plane].letters
        canvas.draw_label(2, y + size / 2, left_letter, "left", "center")
        canvas.draw_label(size - 2, y + size / 2, right_letter, "right", "center")
        canvas.draw_label(size / 2, y + 2, top_letter, "center", "top")
        length_mm = max((length for length in _SCALE_BAR_LENGTHS_MM if length <= row.field_mm / 4), default=1)
        bar_width = length_mm / row.field_mm * size
        canvas.draw_box(
            3, y + size - 4.5, bar_width, 1.5, facecolor="white", edgecolor="black", linewidth=0.3, gid="scale"
        )
        canvas.draw_label(3, y + size - 6, f"{length_mm} mm", "left", "bottom")

    def _draw_legend(self, y: float) -> float:
        canvas = self._canvas
        x = 0.0
        for name, color in zip((self._mask_title, "Reference", "Overlap"), PALETTES[self._style.palette], strict=True):
            canvas.draw_box(x, y + 1, canvas.font_size, canvas.font_size, facecolor=color)
            canvas.draw_text(x + 1.4 * canvas.font_size, y + canvas.font_size, name)
            x += canvas.measure_text(name) + 3 * canvas.font_size
        return y + canvas.line_height


def _generate_panel_letters() -> Iterator[str]:
    """Yield a to z, then aa, ab and so on."""
    for length in itertools.count(1):
        yield from map("".join, itertools.product(string.ascii_lowercase, repeat=length))
