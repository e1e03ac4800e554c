"""Detects thin dense bands, such as linear atelectasis and scars. Their curvature distinguishes them from vessels."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from EviGroundLib.core.candidates import Kind
from EviGroundLib.evidence.interfaces import Detection
from EviGroundLib.imaging import Array, Mask, Volume
from EviGroundLib.imaging.mask import components

DENSE_HU = -600
MIN_CURVATURE = 60
"""In HU per voxel squared. A fissure has less, and a band of 1 mm has twice as much."""
MAX_CURVATURE_RATIO = 0.3
"""The curvature within a band, relative to that across it. For a vessel it is near 1."""
HALF_SCORE_ML = 1.0
MIN_VOLUME_ML = 0.5
RIGHT_LOBE_COUNT = 3


def detect_bands(scan: Volume, hu: Volume, lobe_labels: Array) -> Iterator[Detection]:
    """Yield bands on the grid of `scan`. `hu` and `lobe_labels` are axis-aligned, with cubic voxels of 2.5 mm."""
    left_lung = lobe_labels > RIGHT_LOBE_COUNT
    right_lung = (lobe_labels > 0) & ~left_lung
    interior = Mask.from_array(_get_interior(right_lung, left_lung) | _get_interior(left_lung, right_lung), hu.grid)
    if not interior.voxel_count:
        return
    values = hu.array[interior.box].clip(max=50)
    # The surface of a mass has the curvature of a band, so structures thicker than 10 mm are removed first.
    is_thick = ndimage.maximum_filter(ndimage.minimum_filter(values > DENSE_HU, 5), 9)
    is_band = interior.array & ~is_thick & (values > DENSE_HU - 100)
    is_band[is_band] = _has_planar_curvature(values, is_band)
    for band in components(is_band, interior.cropped.grid):
        if band.volume_ml < MIN_VOLUME_ML:
            return
        is_vessel_wall = np.linalg.eigvalsh(np.cov(np.nonzero(band.array)))[1] < 1
        if is_vessel_wall:
            continue
        box = band.get_padded_box(1)
        dilated = Mask.from_array(ndimage.binary_dilation(band.within(box)), band.grid, box).resample_to(scan.grid)
        mask = Mask.from_array(dilated.array & (scan.array[dilated.box] > DENSE_HU), scan.grid, dilated.box)
        yield Detection(kind=Kind.BAND, mask=mask, score=band.volume_ml / (band.volume_ml + HALF_SCORE_ML))


def _has_planar_curvature(values: Array, is_selected: Array) -> Array:
    """Return for each selected voxel whether the Hessian has one large negative eigenvalue and two small ones."""
    hessian = np.empty((np.count_nonzero(is_selected), 3, 3), np.float32)
    for row, column in itertools.combinations_with_replacement(range(3), 2):
        derivative_orders = np.bincount([row, column], minlength=3)
        derivative = ndimage.gaussian_filter(values, 1, derivative_orders, radius=3)[is_selected]
        hessian[:, row, column] = derivative
        hessian[:, column, row] = derivative
    eigenvalues = np.linalg.eigvalsh(hessian)
    normal_curvature = -eigenvalues[:, 0]
    tangential_curvature = np.abs(eigenvalues[:, 1:]).max(axis=1)
    return (normal_curvature > MIN_CURVATURE) & (tangential_curvature < MAX_CURVATURE_RATIO * normal_curvature)


def _get_interior(lung: Array, other_lung: Array) -> Array:
    """Erode `lung`, and exclude what is within 25 mm of `other_lung`: the tracheal wall and the junction lines."""
    eroded = ndimage.minimum_filter(ndimage.maximum_filter(lung, 3), 5)
    return eroded & ~ndimage.maximum_filter(other_lung, (3, 5, 21))
