"""The options of a figure."""

from collections.abc import Sequence
from dataclasses import dataclass

from EviGroundLib.errors import InputError
from EviGroundLib.imaging.mask import Color
from EviGroundLib.study.segments import OVERLAP_COLOR, PREDICTION_COLOR, REFERENCE_COLOR

FIGURE_SUFFIXES = (".png", ".pdf", ".svg")
COLUMN_WIDTHS_MM = {"single": 89, "one-and-a-half": 140, "double": 183}
MIN_WIDTH_MM = 50
MAX_WIDTH_MM = 1000
# The colors of the prediction, the reference and their overlap. The second set is Okabe and Ito's.
PALETTES: dict[str, tuple[Color, ...]] = {
    "paper": (PREDICTION_COLOR, REFERENCE_COLOR, OVERLAP_COLOR),
    "colour-blind": ((0.835, 0.369, 0.0), (0.337, 0.706, 0.914), (0.941, 0.894, 0.259)),
}


@dataclass(frozen=True, kw_only=True)
class FigureStyle:
    plane: str = "axial"
    zoom: float | None = None
    """1 shows the whole chest. None fits each finding."""
    outline: bool = False
    palette: str = "paper"
    width_mm: float = COLUMN_WIDTHS_MM["double"]
    dpi: int = 300
    model_labels: Sequence[str] = ("A", "B")
    """The names of two models that are compared."""
    has_panel_letters: bool = False


def parse_width_mm(text: str) -> float:
    """Convert a name of `COLUMN_WIDTHS_MM`, or a whole number of millimeters."""
    digits = text.lower().removesuffix("mm").strip()
    width_mm = COLUMN_WIDTHS_MM.get(text.lower()) or (int(digits) if digits.isdecimal() else 0)
    if not MIN_WIDTH_MM <= width_mm <= MAX_WIDTH_MM:
        raise InputError(
            f"The width must be {', '.join(COLUMN_WIDTHS_MM)}, or {MIN_WIDTH_MM} to {MAX_WIDTH_MM} mm, not {text!r}."
        )
    return width_mm
