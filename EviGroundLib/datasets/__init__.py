"""Collections of scans with their reports and reference masks, read as they were published."""

from EviGroundLib.datasets.case import Case, Split
from EviGroundLib.datasets.discovery import find

__all__ = ["Case", "Split", "find"]
