"""The limits on the size of an image, which are checked before its voxels are read."""

import math
from pathlib import Path

from EviGroundLib.errors import InputError

MAX_VOXELS = 1_500_000_000
MAX_SPACING_MM = 12


def require_size(size: tuple[int, ...], path: Path) -> None:
    """Raise `InputError` if an image of that `size` has more than `MAX_VOXELS` values."""
    voxel_count = math.prod(size)
    if voxel_count > MAX_VOXELS:
        raise InputError(f"{path} has {voxel_count:,} voxels; the limit is {MAX_VOXELS:,}.")
