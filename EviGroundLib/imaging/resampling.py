"""Linear resampling of a voxel array from one grid to another."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import SimpleITK as sitk

from EviGroundLib.imaging.grid import Array, Grid

_MAX_MISALIGNMENT_VOXELS = 1e-4


def get_itk_geometry(grid: Grid) -> tuple[list[float], list[float], list[float]]:
    """Return the origin, spacing and direction of `grid` as SimpleITK takes them."""
    matrix = grid.ijk_to_lps
    spacing = grid.spacing[::-1]
    return matrix[:3, 3].tolist(), spacing.tolist(), (matrix[:3, :3] / spacing).ravel().tolist()


def create_itk_image(array: Array, grid: Grid) -> sitk.Image:
    """Copy `array` into a SimpleITK image. A fourth axis becomes the components of each voxel."""
    pixels = array.view(np.uint8) if array.dtype == bool else array
    image = sitk.GetImageFromArray(pixels, isVector=array.ndim == 4)
    origin, spacing, direction = get_itk_geometry(grid)
    image.SetOrigin(origin)
    image.SetSpacing(spacing)
    image.SetDirection(direction)
    return image


def resample_nearest(array: Array, source: Grid, target: Grid) -> Array:
    """Resample `array` by nearest neighbor. Voxels outside `source` are 0."""
    return _resample_with_itk(create_itk_image(array, source), target, sitk.sitkNearestNeighbor, 0, sitk.sitkUnknown)


def resample_linear(array: Array, source: Grid, target: Grid, fill: float) -> Array:
    """Resample `array` linearly to float32. Voxels outside `source` take the value `fill`.

    To prevent aliasing, voxels that are much finer than those of `target` are first averaged in bins.
    """
    bin_sizes = np.clip(target.spacing.min() / source.spacing + 0.25, 1, source.shape).astype(int)
    # Voxels that fill no bin are dropped on the same side of the patient, however the file orders its axes.
    steps = source.array_to_lps[:3, :3]
    is_reversed = steps[np.abs(steps).argmax(axis=0), range(3)] < 0
    remainders = np.remainder(source.shape, bin_sizes)
    starts = remainders * is_reversed
    box = tuple(map(slice, starts, starts + source.shape - remainders))
    array = array[box]
    source = source.crop(box)

    target_to_source = np.linalg.inv(source.array_to_lps) @ target.array_to_lps
    cross_terms = np.abs(target_to_source[:3, :3]) * (1 - np.eye(3))
    if array.size and array.ndim == 3 and (cross_terms @ target.shape).max() < _MAX_MISALIGNMENT_VOXELS:
        return _resample_parallel_axes(array, target_to_source, bin_sizes.tolist(), target.shape, fill)
    image = create_itk_image(array, source)
    if bin_sizes.max() > 1:
        image = sitk.BinShrink(image, bin_sizes[::-1].tolist())
    return _resample_with_itk(image, target, sitk.sitkLinear, fill, sitk.sitkFloat32)


@dataclass(frozen=True)
class _AxisSamples:
    """The source bins and weights that give the target voxels `inside` the source along one axis."""

    inside: slice
    lower_bins: Array
    upper_bins: Array
    upper_weights: Array


def _get_axis_samples(source_indices: Array, source_length: int, bin_size: int) -> _AxisSamples:
    bin_count = source_length // bin_size
    positions = (source_indices + 0.5) / bin_size - 0.5
    inside = np.flatnonzero((positions >= -0.5) & (positions < bin_count - 0.5))
    positions = positions[inside].clip(0, bin_count - 1)
    lower_bins = positions.astype(int)
    return _AxisSamples(
        inside=slice(inside[0], inside[-1] + 1) if inside.size else slice(0, 0),
        lower_bins=lower_bins,
        upper_bins=np.minimum(lower_bins + 1, bin_count - 1),
        upper_weights=(positions - lower_bins).astype(np.float32),
    )


def _resample_parallel_axes(
    array: Array, target_to_source: Array, bin_sizes: list[int], shape: tuple[int, ...], fill: float
) -> Array:
    """Interpolate one axis at a time and one slice at a time, which gives ITK's result several times faster."""
    slices, rows, columns = (
        _get_axis_samples(
            np.arange(shape[axis]) * target_to_source[axis, axis] + target_to_source[axis, 3],
            array.shape[axis],
            bin_sizes[axis],
        )
        for axis in range(3)
    )

    @lru_cache(maxsize=2)
    def resample_slice(bin_index: int) -> Array:
        plane = _average_bins(array[bin_index * bin_sizes[0] : (bin_index + 1) * bin_sizes[0]], bin_sizes)
        plane = _blend(plane[rows.lower_bins], plane[rows.upper_bins], rows.upper_weights[:, None])
        return _blend(plane.take(columns.lower_bins, 1), plane.take(columns.upper_bins, 1), columns.upper_weights)

    result = np.full(shape, fill, np.float32)
    covered = result[slices.inside, rows.inside, columns.inside]
    for index in np.argsort(slices.lower_bins, kind="stable"):
        lower = resample_slice(int(slices.lower_bins[index]))
        upper = resample_slice(int(slices.upper_bins[index]))
        covered[index] = _blend(lower, upper, slices.upper_weights[index])
    return result


def _average_bins(slab: Array, bin_sizes: list[int]) -> Array:
    """Reduce the slices of one bin to a plane of bin means. Means of integers are rounded, as in ITK."""
    slice_count, row_count, column_count = bin_sizes
    if max(bin_sizes) == 1:
        return slab[0]
    rows = slab.reshape(slice_count, -1, row_count, slab.shape[2]).sum(axis=(0, 2), dtype=np.float32)
    means = rows[:, ::column_count].copy()
    for offset in range(1, column_count):
        means += rows[:, offset::column_count]
    means /= slice_count * row_count * column_count
    return means if slab.dtype.kind == "f" else np.floor(means + 0.5)


def _blend(lower: Array, upper: Array, upper_weight: Array) -> Array:
    result: Array = np.subtract(upper, lower, dtype=np.float32)
    result *= upper_weight
    result += lower
    return result


def _resample_with_itk(image: sitk.Image, grid: Grid, interpolator: int, fill: float, pixel_type: int) -> Array:
    size = grid.shape[::-1]
    resampled = sitk.Resample(image, size, sitk.Transform(), interpolator, *get_itk_geometry(grid), fill, pixel_type)
    return sitk.GetArrayFromImage(resampled)
