"""Laterality and the lobes of the lungs."""

from enum import StrEnum


class Side(StrEnum):
    """The patient's side."""

    LEFT = "left"
    RIGHT = "right"
    BILATERAL = "bilateral"

    @property
    def opposite(self) -> "Side":
        """The contralateral side; `BILATERAL` is its own opposite."""
        return {Side.LEFT: Side.RIGHT, Side.RIGHT: Side.LEFT}.get(self, self)


class Lobe(StrEnum):
    """A lobe of the lung. The lingula belongs to LUL."""

    RUL = "RUL"
    RML = "RML"
    RLL = "RLL"
    LUL = "LUL"
    LLL = "LLL"

    @property
    def side(self) -> Side:
        return Side.RIGHT if self.value[0] == "R" else Side.LEFT

    @property
    def level(self) -> str:
        """One of "upper", "middle" and "lower"."""
        return {"U": "upper", "M": "middle", "L": "lower"}[self.value[1]]

    @property
    def phrase(self) -> str:
        """The display name, such as "right upper lobe"."""
        return f"{self.side} {self.level} lobe"
