"""The size of a mask, and the statistics of the values inside it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from EviGroundLib.imaging.mask import Mask
from EviGroundLib.imaging.units import HU
from EviGroundLib.imaging.volume import Volume

_CALIPER_ANGLES = np.radians(np.arange(0, 180, 5))  # a length comes out at most 0.1% short
_THICKNESS_SLICE_INTERVAL_MM = 8


@dataclass(frozen=True)
class MaskStatistics:
    """The result of `measure_mask`. Its field names are the keys of `eviground measure --json`."""

    voxels: int
    volume_ml: float
    long_axis_mm: float
    unit: str
    min: float | None
    median: float | None
    mean: float | None
    max: float | None


def measure_mask(image: Volume, mask: Mask, unit: str = HU) -> MaskStatistics:
    """Measure `mask` on `image`, whose values are in `unit`. The statistics of an empty mask are None."""
    values = mask.get_values(image)
    return MaskStatistics(
        voxels=mask.voxel_count,
        volume_ml=mask.volume_ml,
        long_axis_mm=measure_long_axis_mm(mask),
        unit=unit,
        min=float(values.min()) if values.size else None,
        median=float(np.median(values)) if values.size else None,
        mean=float(values.mean()) if values.size else None,
        max=float(values.max()) if values.size else None,
    )


def measure_long_axis_mm(mask: Mask, axis: int | None = None) -> float:
    """Measure the longest diameter within one slice along `axis`: by default an axial slice, as in RECIST."""
    if not mask.voxel_count:
        return 0.0
    if axis is None:
        axis = mask.grid.axial_axis
    planes = np.moveaxis(mask.array, axis, 0)
    row_mm, column_mm = np.delete(mask.grid.spacing, axis)
    plane_indices, rows = np.nonzero(planes.any(axis=2))
    # Only the first and the last voxel of a row can be the end of a diameter.
    first_columns = planes.argmax(axis=2)[plane_indices, rows]
    last_columns = planes.shape[2] - 1 - planes[:, :, ::-1].argmax(axis=2)[plane_indices, rows]
    row_projections = rows[:, None] * row_mm * np.cos(_CALIPER_ANGLES)
    lower_projections = row_projections + first_columns[:, None] * column_mm * np.sin(_CALIPER_ANGLES)
    upper_projections = row_projections + last_columns[:, None] * column_mm * np.sin(_CALIPER_ANGLES)
    plane_starts = np.flatnonzero(np.diff(plane_indices, prepend=-1))
    widths = np.maximum.reduceat(upper_projections, plane_starts) - np.minimum.reduceat(lower_projections, plane_starts)
    # On average the outline lies a quarter of a voxel beyond the outermost center, at each end.
    return float(widths.max() + (row_mm + column_mm) / 4)


def measure_thickness_mm(mask: Mask) -> float:
    """Measure the diameter of the largest circle that fits in an axial slice, which is the depth of an effusion."""
    axis = mask.grid.axial_axis
    pixel_spacing = np.delete(mask.grid.spacing, axis)
    stride = max(1, round(_THICKNESS_SLICE_INTERVAL_MM / mask.grid.spacing[axis]))
    planes = np.moveaxis(mask.array, axis, 0)[::stride]
    radius = max(ndimage.distance_transform_edt(np.pad(plane, 1), pixel_spacing).max() for plane in planes)
    return float(2 * radius - pixel_spacing.mean() / 2)
