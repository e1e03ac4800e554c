"""Resampling between a scan's grid and the networks' input grid (section IV-A)."""

import numpy as np

from EviGroundLib.imaging import Grid, Mask, Volume

MIN_HU = -1000
MAX_HU = 400
FOREGROUND_THRESHOLD = 0.5


def create_input_grid(scan_grid: Grid, shape: tuple[int, ...]) -> Grid:
    """Cover the scanned field with `shape` voxels. The grid is axis-aligned, so the file's axis order has no effect."""
    spacing_x, spacing_y, spacing_z = np.ptp(scan_grid.corners, axis=0) / shape[::-1]
    return Grid.create_axis_aligned(scan_grid.corners, (spacing_z, spacing_y, spacing_x))


def preprocess_scan(scan: Volume, shape: tuple[int, ...]) -> Volume:
    """Resample `scan` to the input grid, and map `MIN_HU` to `MAX_HU` onto -1 to 1."""
    clipped = Volume(scan.array.clip(MIN_HU, MAX_HU), scan.grid)
    resampled = clipped.resample_linear(create_input_grid(scan.grid, shape), MIN_HU)
    normalized = (resampled.array - MIN_HU) * (2 / (MAX_HU - MIN_HU)) - 1
    return Volume(normalized, resampled.grid)


def restore_mask(probabilities: Volume, scan_grid: Grid) -> Mask:
    """Interpolate `probabilities` onto `scan_grid` and threshold them."""
    foreground = Mask.from_array(probabilities.array >= FOREGROUND_THRESHOLD, probabilities.grid)
    if foreground.voxel_count == 0:
        return Mask.empty(scan_grid)
    return Mask.from_threshold(FOREGROUND_THRESHOLD, probabilities.crop(foreground.get_padded_box(1)), scan_grid)
