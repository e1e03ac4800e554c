"""Checks the orientation in a header against the image itself."""

import numpy as np
from scipy import ndimage

from EviGroundLib.imaging.grid import Array, Grid
from EviGroundLib.imaging.volume import AIR_HU, Volume

_SAMPLE_SPACING_MM = (10.0, 4.0, 4.0)
_STRIDE_MM = 2  # each sample then averages several voxels, so that noise does not reach the density of bone
_MIN_TISSUE_HU = -400
_MIN_BONE_HU = 150
_MAX_NOISE_HU = 50  # the median difference between adjacent samples of the body
_MIN_LUNG_AREA_MM2 = 6000
_MIN_LUNG_WIDTH_MM = 150
_MIN_LUNG_SIZE_RATIO = 0.2
_MIN_SLICE_COUNT = 10
_MIN_BONE_AREA_MM2 = 120
_MIDLINE_HALF_WIDTH_MM = 16
_MIDLINE_DEPTH_MM = 20
_LUNG_WEIGHT = 2
_MIN_ANTERIOR_SCORE = 0.56


def has_placeholder_geometry(grid: Grid) -> bool:
    """Return whether `grid` is what a library writes by default: 1 mm voxels along the axes, from the origin."""
    return bool(np.allclose(np.abs(grid.ijk_to_lps), np.eye(4), atol=1e-6))


def is_spine_anterior(ct: Volume) -> bool:
    """Return whether the header puts the back of a chest in front. False if the scan shows too little to tell.

    A header in RAS that is read as LPS does this, and swaps left and right too.
    """
    score = measure_anterior_spine_score(ct)
    return score is not None and score >= _MIN_ANTERIOR_SCORE


def measure_anterior_spine_score(ct: Volume) -> float | None:
    """Score how much of the back the header puts in front: about 0.25 for a correct chest, and 0.75 for a reversed one.

    The back has more bone than the front, both in the midline and in the whole chest wall, and more lung, because
    the heart takes up the front. The score is the median over axial slices, or None with under 10 cm of chest.
    """
    strides = np.clip(_STRIDE_MM / ct.grid.spacing, 1, None).astype(int)
    strided_array = ct.array[:: strides[0], :: strides[1], :: strides[2]]
    strided = Volume(strided_array, Grid(strided_array.shape, ct.grid.array_to_lps * [*strides, 1]))
    sample = strided.resample_linear(Grid.create_axis_aligned(ct.grid.corners, _SAMPLE_SPACING_MM), AIR_HU)
    scores = [score for score in map(_score_slice, sample.array) if score is not None]
    return float(np.median(scores)) if len(scores) >= _MIN_SLICE_COUNT else None


def _score_slice(hu: Array) -> float | None:
    """Score one axial slice, whose rows run from front to back. None without both lungs and bone."""
    pixel_mm = _SAMPLE_SPACING_MM[1]
    # The opening removes the table, which would enclose air behind the body.
    body = _keep_large_components(ndimage.binary_opening(hu > _MIN_TISSUE_HU, np.ones((2, 2))), 1)
    lungs = _keep_large_components(ndimage.binary_fill_holes(body) & (hu <= _MIN_TISSUE_HU), _MIN_LUNG_SIZE_RATIO)
    rows, columns = np.nonzero(lungs)
    if len(rows) * pixel_mm**2 < _MIN_LUNG_AREA_MM2 or np.ptp(columns) * pixel_mm < _MIN_LUNG_WIDTH_MM:
        return None
    # In a noisy slice soft tissue reaches the threshold of bone, which then says nothing about the spine.
    if np.median(np.abs(np.diff(hu[body]))) > _MAX_NOISE_HU:
        return None
    middle_row = (rows.min() + rows.max()) / 2

    # What lies between the lungs is left out, because contrast in the heart is as dense as bone.
    bone = body & (hu >= _MIN_BONE_HU)
    has_lung_to_right = np.logical_or.accumulate(lungs, axis=1)
    has_lung_to_left = np.logical_or.accumulate(lungs[:, ::-1], axis=1)[:, ::-1]
    wall_rows = np.nonzero(bone & ~(has_lung_to_right & has_lung_to_left))[0]
    bone_rows, bone_columns = np.nonzero(bone)
    is_central = np.abs(bone_columns - (columns.min() + columns.max()) / 2) * pixel_mm <= _MIDLINE_HALF_WIDTH_MM
    is_peripheral = np.minimum(bone_rows - rows.min(), rows.max() - bone_rows) * pixel_mm <= _MIDLINE_DEPTH_MM
    midline_rows = bone_rows[is_central & is_peripheral]
    if min(len(wall_rows), len(midline_rows)) * pixel_mm**2 < _MIN_BONE_AREA_MM2:
        return None
    bone_fraction = (np.mean(wall_rows < middle_row) + np.mean(midline_rows < middle_row)) / 2
    return float(bone_fraction + _LUNG_WEIGHT * (np.mean(rows < middle_row) - 0.5))


def _keep_large_components(image: Array, min_size_ratio: float) -> Array:
    """Keep the connected components whose size is at least `min_size_ratio` times that of the largest."""
    labels = ndimage.label(image)[0]
    sizes = np.bincount(labels.ravel(), weights=image.ravel())
    is_kept: Array = (sizes >= min_size_ratio * sizes.max()) & (sizes > 0)
    return is_kept.take(labels)
