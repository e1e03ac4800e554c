"""Measures a lesion on the CT, in the same way whichever model or reader segmented it."""

import numpy as np
from scipy import ndimage

from EviGroundLib.core.candidates import Kind
from EviGroundLib.core.measurements import Caliper, Measurements
from EviGroundLib.core.thresholds import SOLID_HU
from EviGroundLib.imaging import Array, Mask, Volume
from EviGroundLib.imaging.measure import measure_long_axis_mm, measure_thickness_mm

CALCIFIED_HU = 200
CAVITY_HU = -750
_CALIPER_ANGLES = np.radians(np.arange(0, 180, 3))
_MIN_CORE_VOXEL_COUNT = 5


def measure_lesion(scan: Volume, mask: Mask, label: str) -> Measurements:
    """Measure a mask that is not empty. A focal lesion also gets its short axis, calipers and cavity."""
    hu_values = mask.get_values(scan)
    voxel_volume_ml = mask.grid.voxel_volume_ml
    diameters_mm = [measure_long_axis_mm(mask, axis) for axis in range(3)]
    long_axis_mm = diameters_mm[mask.grid.axial_axis]
    is_focal = label == Kind.FOCAL
    short_axis_mm, calipers = _measure_axes(mask) if is_focal else (None, ())
    low_hu, median_hu, high_hu = np.percentile(_get_core_values(scan, mask) if is_focal else hu_values, (10, 50, 90))
    return Measurements(
        volume_ml=mask.volume_ml,
        long_axis_mm=long_axis_mm,
        max_diameter_mm=max(diameters_mm),
        mean_hu=float(hu_values.mean()),
        solid_volume_ml=np.count_nonzero(hu_values > SOLID_HU) * voxel_volume_ml,
        thickness_mm=measure_thickness_mm(mask) if label == Kind.EFFUSION else None,
        short_axis_mm=short_axis_mm and min(short_axis_mm, long_axis_mm),
        calcified_volume_ml=np.count_nonzero(hu_values > CALCIFIED_HU) * voxel_volume_ml,
        cavity_volume_ml=_count_cavity_voxels(scan, mask) * voxel_volume_ml if is_focal else None,
        hu_percentiles=(float(low_hu), float(median_hu), float(high_hu)),
        calipers=calipers,
    )


def _measure_axes(mask: Mask) -> tuple[float, tuple[Caliper, ...]]:
    """Return the short axis, and the calipers of both axes, in the axial slice with the longest diameter."""
    axial_axis = mask.grid.axial_axis
    in_plane_spacing = np.delete(mask.grid.spacing, axial_axis)
    indices = np.argwhere(mask.array & ~_erode_in_plane(mask))
    directions = np.stack([np.cos(_CALIPER_ANGLES), np.sin(_CALIPER_ANGLES)])
    projections = (np.delete(indices, axial_axis, axis=1) * in_plane_spacing) @ directions
    rows_by_slice = [np.flatnonzero(indices[:, axial_axis] == index) for index in np.unique(indices[:, axial_axis])]
    rows = max(rows_by_slice, key=lambda rows: np.ptp(projections[rows], axis=0).max())
    widths = np.ptp(projections[rows], axis=0)
    long_angle = int(widths.argmax())
    short_angle = (long_angle + len(_CALIPER_ANGLES) // 2) % len(_CALIPER_ANGLES)

    points = mask.cropped.grid.array_to_points(indices[rows])
    plane_axes = np.delete(mask.grid.array_to_lps[:3, :3], axial_axis, axis=1) / in_plane_spacing
    margin_mm = in_plane_spacing.mean() / 2  # the contour lies a quarter of a voxel beyond the last center, at each end
    long_ends = points[[projections[rows, long_angle].argmin(), projections[rows, long_angle].argmax()]]
    short_direction = plane_axes @ directions[:, short_angle]
    center = points.mean(axis=0)
    offsets = (points - center) @ short_direction
    short_ends = center + np.outer([offsets.min(), offsets.max()], short_direction)
    calipers = (
        _create_caliper(long_ends, plane_axes @ directions[:, long_angle] * margin_mm / 2),
        _create_caliper(short_ends, short_direction * margin_mm / 2),
    )
    return float(widths[short_angle] + margin_mm), calipers


def _create_caliper(ends: Array, extension: Array) -> Caliper:
    return Caliper(start_lps=tuple((ends[0] - extension).tolist()), end_lps=tuple((ends[1] + extension).tolist()))


def _get_in_plane_axes(mask: Mask) -> tuple[int, ...]:
    return tuple(axis for axis in range(3) if axis != mask.grid.axial_axis)


def _erode_in_plane(mask: Mask) -> Array:
    return ndimage.binary_erosion(mask.array, axes=_get_in_plane_axes(mask))


def _get_core_values(scan: Volume, mask: Mask) -> Array:
    """Return the HU of the innermost erosion that leaves enough voxels."""
    for core in (ndimage.binary_erosion(mask.array), _erode_in_plane(mask)):
        if np.count_nonzero(core) >= _MIN_CORE_VOXEL_COUNT:
            return scan.array[mask.box][core]
    return mask.get_values(scan)


def _count_cavity_voxels(scan: Volume, mask: Mask) -> int:
    hu = scan.array[mask.box]
    wall = mask.array & (hu > 2 * SOLID_HU)  # partial volume halves the contrast of a thin wall
    enclosed = ndimage.binary_fill_holes(wall, axes=_get_in_plane_axes(mask))
    return int(np.count_nonzero(enclosed & (hu < CAVITY_HU)))
