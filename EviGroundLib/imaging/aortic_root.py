"""Measurements of the aortic root, from masks."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from EviGroundLib.errors import InputError
from EviGroundLib.imaging.grid import Array
from EviGroundLib.imaging.mask import Mask
from EviGroundLib.imaging.volume import Volume

CALCIUM_HU = 850  # the usual threshold with contrast, which reaches about 600 HU

_RAY_ANGLES = np.radians(np.arange(0, 360, 2))
_RAY_DIRECTIONS = np.column_stack([np.cos(_RAY_ANGLES), np.sin(_RAY_ANGLES)])
_RAY_STEP_MM = 0.05
_HARMONIC_COUNT = 4  # higher harmonics of the outline are the steps between voxels, which lengthen the perimeter
_MIN_ANNULUS_VOXELS = 21
_MIN_FLATNESS = 3  # the ratio of the smallest variance within the disc's plane to the variance across it
_BLUR_SIGMA_VOXELS = 0.3
_BLUR_MARGIN_VOXELS = 6


@dataclass(frozen=True)
class Annulus:
    """The aortic annulus, measured in its own plane, which `center_lps` and the unit vector `normal` define."""

    area_mm2: float
    perimeter_mm: float
    long_mm: float
    short_mm: float
    center_lps: Array
    normal: Array

    @property
    def diameter_mm(self) -> float:
        """The area-derived diameter."""
        return 2 * float(np.sqrt(self.area_mm2 / np.pi))


def measure_annulus(mask: Mask) -> Annulus:
    """Measure a filled disc at any tilt, in its best-fitting plane. Raise `InputError` for any other shape."""
    covariance = np.zeros((3, 3))
    if mask.voxel_count >= _MIN_ANNULUS_VOXELS:
        covariance = np.cov(get_voxel_centers_lps(mask).T)
    variances, principal_axes = np.linalg.eigh(covariance)
    if not variances[0] < variances[1] / _MIN_FLATNESS:
        raise InputError("The annulus mask is not a flat disc, so it has no plane of its own.")
    radii = _measure_radii(mask, _RAY_DIRECTIONS @ principal_axes[:, 1:].T, max_radius_mm=3 * np.sqrt(variances[2]))
    smoothed_radii = np.fft.irfft(np.fft.rfft(radii)[: _HARMONIC_COUNT + 1], len(radii))
    outline = smoothed_radii[:, None] * _RAY_DIRECTIONS
    widths = np.ptp(outline @ _RAY_DIRECTIONS.T, axis=0)
    edges = outline - np.roll(outline, 1, axis=0)
    return Annulus(
        area_mm2=float(np.pi * np.square(smoothed_radii).mean()),
        perimeter_mm=float(np.linalg.norm(edges, axis=1).sum()),
        long_mm=float(widths.max()),
        short_mm=float(widths.min()),
        center_lps=mask.centroid_lps,
        normal=principal_axes[:, 0],
    )


def measure_ostium_height_mm(ostium: Mask, annulus: Annulus) -> float:
    """Measure the distance from the plane of the annulus to the lower edge of a coronary ostium."""
    heights = np.abs((get_voxel_centers_lps(ostium) - annulus.center_lps) @ annulus.normal)
    # The radius of a round opening is twice its standard deviation. Its edge is within a voxel of the lowest center.
    estimated_edge = heights.mean() - 2 * heights.std()
    lowest_center = heights.min()
    return float(np.clip(estimated_edge, max(lowest_center - ostium.grid.spacing.max(), 0), lowest_center))


def segment_calcium(scan: Volume) -> Mask:
    """Return the voxels of a contrast-enhanced CT that reach `CALCIUM_HU`."""
    return Mask.from_array(scan.array >= CALCIUM_HU, scan.grid)


def measure_calcium_mm3(calcium: Mask, region: Mask) -> float:
    """Measure the volume of `calcium` within `region`."""
    return 1000 * calcium.count_overlap(region) * region.grid.voxel_volume_ml


def get_voxel_centers_lps(mask: Mask) -> Array:
    """Return the center of each voxel of `mask`, one per row."""
    return mask.cropped.grid.array_to_points(np.argwhere(mask.array))


def _measure_radii(mask: Mask, directions: Array, max_radius_mm: float) -> Array:
    """Measure along each direction where the blurred mask falls to half of its value inside the disc."""
    grid = mask.cropped.grid
    sigma_mm = _BLUR_SIGMA_VOXELS * mask.grid.spacing.max()
    padded = np.pad(mask.array, _BLUR_MARGIN_VOXELS).astype(np.float32)
    blurred = ndimage.gaussian_filter(padded, sigma_mm / grid.spacing)
    distances_mm = np.arange(_RAY_STEP_MM / 2, max_radius_mm, _RAY_STEP_MM)
    points = mask.centroid_lps + directions[:, None] * distances_mm[:, None]
    indices = grid.points_to_array(points) + _BLUR_MARGIN_VOXELS
    profiles = ndimage.map_coordinates(blurred, np.moveaxis(indices, 2, 0), order=1)
    inner_value = profiles[:, : len(distances_mm) // 3].mean()  # below 1 in a thin disc
    if inner_value < profiles.max() / 4:
        raise InputError("The annulus mask is a ring; fill it, so that it covers the opening.")
    radii = _RAY_STEP_MM * (profiles > inner_value / 2).sum(axis=1)
    return radii + sigma_mm**2 / (2 * radii.mean())  # blurring moves a curved edge inward by this much
