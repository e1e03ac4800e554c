"""CT display windows, and which suits a place."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Window:
    name: str
    level: float
    width: float


LUNG = Window("lung", -600, 1500)
SOFT_TISSUE = Window("soft tissue", 40, 350)
BONE = Window("bone", 800, 2600)
CONTRAST = Window("contrast", 250, 900)
CALCIUM_WINDOW = Window("calcium", 700, 1600)  # contrast stays dark grey beside it
WINDOWS = (LUNG, SOFT_TISSUE, BONE)


def get_window(name: str) -> Window:
    return next(window for window in WINDOWS if window.name == name)
