"""Aligns two CTs of one patient, which may cover different lengths and differ in breathing."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy
import SimpleITK as sitk
from scipy import ndimage

from EviGroundLib.errors import InputError
from EviGroundLib.imaging.grid import Array, Grid
from EviGroundLib.imaging.mask import Mask
from EviGroundLib.imaging.volume import AIR_HU, Volume

AFFINE_SPACING_MM = 6
MIN_OVERLAP_FRACTION = 0.4  # of the smaller scan
_OVERLAP_WEIGHT = 0.15  # a small overlap can correlate well by chance, as one lung does with the other
MIN_CORRELATION = 0.8
MAX_STRETCH = 1.35  # more than breathing or a loss of weight explains

BLOCK_SPACING_MM = 2.5
BLOCK_RADIUS = 6  # in voxels
SEARCH_RADIUS = 9
MAX_BLOCK_COUNT = 160
MIN_BLOCK_COUNT = 24
NEIGHBOR_COUNT = 6
MAX_NEIGHBOR_DISAGREEMENT_MM = 6
MIN_CONSISTENT_FRACTION = 0.25
"""Of the blocks. The vessels of another patient match at random offsets, which neighboring blocks do not share."""
_MIN_BLOCK_CONTRAST_HU = 5
_INTERPOLATION_SCALE_MM = 20
_FFT_SHAPE = (32, 32, 32)  # holds a search window, so the circular correlation does not wrap


@dataclass(frozen=True)
class Alignment:
    """A map of LPS points from a fixed scan to a moving one: a local displacement, then an affine map."""

    matrix: Array
    block_points: Array
    block_displacements: Array

    def map_to_moving(self, fixed_points: Array) -> Array:
        displaced = fixed_points + self._interpolate_displacements(fixed_points)
        return displaced @ self.matrix[:3, :3].T + self.matrix[:3, 3]

    def map_to_fixed(self, moving_points: Array) -> Array:
        displaced = (moving_points - self.matrix[:3, 3]) @ np.linalg.inv(self.matrix[:3, :3]).T
        first_estimate = displaced - self._interpolate_displacements(displaced)
        return displaced - self._interpolate_displacements(first_estimate)

    def _interpolate_displacements(self, points: Array) -> Array:
        """Average the nearby blocks. Far from all of them, as outside the lungs, the displacement fades to zero."""
        distances = scipy.spatial.distance.cdist(points, self.block_points) / _INTERPOLATION_SCALE_MM
        weights = np.exp(-(distances**2) / 2)
        return weights @ self.block_displacements / (weights.sum(axis=1, keepdims=True) + 1e-3)


def align_scans(fixed: Volume, moving: Volume, fixed_lungs: Mask) -> Alignment:
    """Register two CTs affinely, then match blocks of lung vessels. `fixed_lungs` may be empty.

    Raises:
        InputError: The scans show different body parts, or the lungs of different patients.
    """
    matrix = register_affine(fixed, moving)
    points, displacements = match_lung_blocks(fixed, moving, fixed_lungs, matrix)
    if len(points) < MIN_BLOCK_COUNT:
        return Alignment(matrix, points[:0], displacements[:0])
    is_consistent = find_consistent_blocks(points, displacements)
    if is_consistent.mean() < MIN_CONSISTENT_FRACTION:
        raise InputError("The prior study seems to be of another patient: the vessels of the lungs do not correspond.")
    return Alignment(matrix, points[is_consistent], displacements[is_consistent])


def register_affine(fixed: Volume, moving: Volume) -> Array:
    """Return the 4 x 4 matrix that maps LPS points of `fixed` to `moving`."""
    coarse_fixed = _downsample(fixed, AFFINE_SPACING_MM)
    coarse_moving = _downsample(moving, AFFINE_SPACING_MM)
    translation = _find_translation(
        *(_downsample(scan, 2 * AFFINE_SPACING_MM) for scan in (coarse_fixed, coarse_moving))
    )
    center = coarse_fixed.grid.corners.mean(axis=0)
    transform = sitk.AffineTransform(3)
    transform.SetCenter(center.tolist())
    transform.SetTranslation(translation.tolist())
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsCorrelation()
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1, 12_000 / coarse_fixed.array.size), seed=1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(4, 0.02, 100, gradientMagnitudeTolerance=1e-9)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(transform, inPlace=True)
    method.Execute(coarse_fixed.to_itk(), coarse_moving.to_itk())

    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(transform.GetMatrix(), (3, 3))
    matrix[:3, 3] = transform.TransformPoint((0, 0, 0))
    scales = np.linalg.svd(matrix[:3, :3], compute_uv=False)
    if -method.GetMetricValue() < MIN_CORRELATION**2 or max(scales.max(), 1 / scales.min()) > MAX_STRETCH:
        raise InputError("The two CTs cannot be aligned; they seem to show different patients or body parts.")
    return matrix


def match_lung_blocks(fixed: Volume, moving: Volume, fixed_lungs: Mask, matrix: Array) -> tuple[Array, Array]:
    """Return the LPS centers of blocks within the lungs, and the displacement that `matrix` leaves at each."""
    points: list[Array] = []
    displacements: list[Array] = []
    if fixed_lungs.voxel_count:
        margin_mm = (BLOCK_RADIUS + SEARCH_RADIUS) * BLOCK_SPACING_MM
        grid = Grid.create_axis_aligned(fixed_lungs.cropped.grid.corners, (BLOCK_SPACING_MM,) * 3, margin_mm)
        fixed_vessels = _enhance_vessels(fixed.resample_linear(grid, AIR_HU).array)
        moving_hu = moving.resample_linear(Grid(grid.shape, matrix @ grid.array_to_lps), np.nan).array
        moving_vessels = _enhance_vessels(np.nan_to_num(moving_hu, nan=AIR_HU))
        for center in _select_block_centers(fixed_lungs.resample_to(grid).within() & np.isfinite(moving_hu)):
            block = fixed_vessels[_get_cube(center, BLOCK_RADIUS)]
            if block.std() > _MIN_BLOCK_CONTRAST_HU:
                offset = _find_block(block, moving_vessels[_get_cube(center, BLOCK_RADIUS + SEARCH_RADIUS)])
                points.append(grid.array_to_points(center))
                displacements.append(grid.array_to_points(center + offset) - points[-1])
    return np.reshape(points, (-1, 3)), np.reshape(displacements, (-1, 3))


def find_consistent_blocks(points: Array, displacements: Array) -> Array:
    """Return for each block whether at least two of its nearest neighbors have nearly the same displacement."""
    neighbors = scipy.spatial.distance.cdist(points, points).argsort(axis=1)[:, 1 : NEIGHBOR_COUNT + 1]
    disagreements_mm = np.linalg.norm(displacements[neighbors] - displacements[:, None], axis=2)
    return np.count_nonzero(disagreements_mm <= MAX_NEIGHBOR_DISAGREEMENT_MM, axis=1) >= 2


def _downsample(ct: Volume, spacing_mm: float) -> Volume:
    coarse = ct.resample_linear(Grid.create_axis_aligned(ct.grid.corners, (spacing_mm,) * 3), AIR_HU)
    return Volume(ndimage.gaussian_filter(coarse.array.clip(AIR_HU, 500), 0.7), coarse.grid)


def _find_translation(fixed: Volume, moving: Volume) -> Array:
    """Try every translation at once, by the correlation within the overlap, since table positions are arbitrary."""
    moving_values = moving.array.astype(float) / 1000
    fixed_values = fixed.array.astype(float) / 1000

    def sum_over_overlap(moving_power: int, fixed_power: int) -> Array:
        return _correlate(moving_values**moving_power, fixed_values**fixed_power)

    voxel_count = sum_over_overlap(0, 0).clip(1)
    moving_sum = sum_over_overlap(1, 0)
    fixed_sum = sum_over_overlap(0, 1)
    moving_variance = sum_over_overlap(2, 0) - moving_sum**2 / voxel_count
    fixed_variance = sum_over_overlap(0, 2) - fixed_sum**2 / voxel_count
    covariance = sum_over_overlap(1, 1) - moving_sum * fixed_sum / voxel_count
    correlation = covariance / np.sqrt((moving_variance * fixed_variance).clip(1))
    overlap_fraction = voxel_count / np.minimum(moving_values.shape, fixed_values.shape).prod()
    score = np.where(overlap_fraction >= MIN_OVERLAP_FRACTION, correlation + _OVERLAP_WEIGHT * overlap_fraction, -1)
    lag = np.array(np.unravel_index(score.argmax(), score.shape)) - np.array(fixed_values.shape) + 1
    return moving.grid.array_to_points(lag) - fixed.grid.array_to_points([0, 0, 0])


def _correlate(image: Array, kernel: Array) -> Array:
    """The full cross-correlation. scipy.signal has it too, but takes most of a second to import."""
    shape = np.add(image.shape, kernel.shape) - 1
    fast_shape = [scipy.fft.next_fast_len(int(length), real=True) for length in shape]
    spectrum = scipy.fft.rfftn(image, fast_shape) * scipy.fft.rfftn(kernel[::-1, ::-1, ::-1], fast_shape)
    return scipy.fft.irfftn(spectrum, fast_shape)[tuple(slice(length) for length in shape)]


def _enhance_vessels(hu: Array) -> Array:
    """Keep fine detail in the range of lung tissue, and blank the chest wall, whose edge is alike in everyone."""
    lung_hu = hu.clip(AIR_HU, -500)
    detail = lung_hu - ndimage.uniform_filter(lung_hu, 5)
    is_near_wall = ndimage.maximum_filter(ndimage.minimum_filter(hu > -500, 5), 7)
    return np.where(is_near_wall, np.float32(0), detail)


def _select_block_centers(lungs: Array) -> Array:
    interior = ndimage.minimum_filter(lungs, BLOCK_RADIUS + 1)
    stride = max(BLOCK_RADIUS, int(np.ceil((np.count_nonzero(interior) / MAX_BLOCK_COUNT) ** (1 / 3))))
    return np.argwhere(interior[::stride, ::stride, ::stride]) * stride


def _get_cube(center: Array, radius: int) -> tuple[slice, ...]:
    return tuple(slice(index - radius, index + radius + 1) for index in center)


def _find_block(block: Array, window: Array) -> Array:
    """Return the offset from the center of `window` at which `block` has the highest normalized correlation."""
    spectrum = scipy.fft.rfftn(window, _FFT_SHAPE) * scipy.fft.rfftn(block, _FFT_SHAPE).conj()
    offset_count = 2 * SEARCH_RADIUS + 1
    products = scipy.fft.irfftn(spectrum, _FFT_SHAPE)[:offset_count, :offset_count, :offset_count]
    energy = ndimage.uniform_filter(window**2, block.shape)[(slice(BLOCK_RADIUS, -BLOCK_RADIUS),) * 3]
    correlation = products / np.sqrt(energy.clip(block.var() / 4))
    return np.array(np.unravel_index(correlation.argmax(), correlation.shape)) - SEARCH_RADIUS
