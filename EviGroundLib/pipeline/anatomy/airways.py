"""The carina, and the patency of the trachea and the main bronchi."""

import numpy as np
from scipy import ndimage

from EviGroundLib.imaging import Array, Grid
from EviGroundLib.pipeline.anatomy.body import SPACING_MM, Body

MAX_LUMEN_HU = -700
MIN_TRACHEA_LENGTH_MM = 40
BRONCHUS_LENGTH_MM = {
    -1: 14,
    1: 28,
}  # how far the right and the left main bronchus are followed sideways from the carina
LUMEN_DIAMETERS_MM = (5, 7, 9)
_SPACING_MM = 1.25
_MIN_BRONCHUS_VOXELS = 4


def find_carina(body: Body) -> Array | None:
    """Return the point at which the trachea divides, in LPS, or None if the division is not in view."""
    trachea = body.get_mask("trachea")
    for level in reversed(range(len(trachea.array))):
        # Below the carina, the airway falls into a right and a left part, however the slices cut each of them.
        parts, _ = ndimage.label(trachea.array[: level + 1].any(axis=1), np.ones((3, 3)))
        if np.count_nonzero(np.bincount(parts.ravel())[1:] >= _MIN_BRONCHUS_VOXELS) >= 2:
            lowest_common_level = trachea.array[level + 1]
            _, row, _ = ndimage.center_of_mass(lowest_common_level[None])
            columns = np.flatnonzero(parts[level])
            gaps = np.setdiff1d(np.arange(columns.min(), columns.max()), columns)
            column = gaps.mean() if len(gaps) else columns.mean()
            return trachea.cropped.grid.array_to_points((level + 1, row, column))
    return None


def measure_airway_lumen_mm(body: Body, carina_lps: Array | None) -> float | None:
    """Return the largest of LUMEN_DIAMETERS_MM with which a sphere passes from the trachea into both main bronchi.

    The result is None if none passes, because a failed segmentation cannot be told from an obstruction.
    """
    trachea = body.get_mask("trachea")
    if carina_lps is None:
        return None
    points = body.get_points("trachea")
    top_mm = points[:, 2].max() - 4 * SPACING_MM
    if top_mm - carina_lps[2] < MIN_TRACHEA_LENGTH_MM:
        return None
    grid = Grid.create_axis_aligned(trachea.cropped.grid.corners, (_SPACING_MM,) * 3, margin_mm=5)
    is_near = ndimage.maximum_filter(trachea.resample_to(grid).within(), 5)
    is_lumen = is_near & (body.scan.resample_linear(grid).array < MAX_LUMEN_HU)
    radii_mm = ndimage.distance_transform_edt(is_lumen, _SPACING_MM)
    for diameter_mm in reversed(LUMEN_DIAMETERS_MM):
        parts, _ = ndimage.label(radii_mm >= diameter_mm / 2, np.ones((3, 3, 3)))
        largest_part = 1 + np.bincount(parts[parts > 0], minlength=2)[1:].argmax()
        path = grid.array_to_points(np.argwhere(parts == largest_part))
        offsets_mm = (path - carina_lps)[path[:, 2] < carina_lps[2] + 10, 0]
        reaches_bronchi = all((sign * offsets_mm >= length).any() for sign, length in BRONCHUS_LENGTH_MM.items())
        if reaches_bronchi and path[:, 2].max() >= top_mm:
            return float(diameter_mm)
    return None
