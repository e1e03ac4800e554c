"""Volumes, masks and their measurements. File formats are in the subpackage `io`."""

from EviGroundLib.imaging.grid import Array, Grid
from EviGroundLib.imaging.mask import Mask
from EviGroundLib.imaging.metadata import ScanMetadata, require_same_examination, require_same_patient
from EviGroundLib.imaging.volume import AIR_HU, Volume

__all__ = [
    "AIR_HU",
    "Array",
    "Grid",
    "Mask",
    "ScanMetadata",
    "Volume",
    "require_same_examination",
    "require_same_patient",
]
