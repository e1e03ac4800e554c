"""The SUV indices of a lesion."""

from collections.abc import Sequence

import numpy as np
import scipy  # scipy.signal takes most of a second to import, and loads on first use this way
from scipy import ndimage

from EviGroundLib.core.measurements import Uptake
from EviGroundLib.imaging.grid import Array
from EviGroundLib.imaging.mask import Mask
from EviGroundLib.imaging.measure import measure_long_axis_mm
from EviGroundLib.imaging.volume import Volume

PEAK_RADIUS_MM = 10 * (3 / (4 * np.pi)) ** (1 / 3)  # of a 1 ml sphere
_SUBDIVISIONS = 7


def measure_uptake(pet: Volume, mask: Mask) -> Uptake:
    """Measure a lesion whose `mask` is not empty and is on the grid of `pet`."""
    values = mask.get_values(pet)
    suv_mean = float(values.mean(dtype=float))
    return Uptake(
        suv_max=float(values.max()),
        suv_mean=suv_mean,
        suv_peak=_measure_suv_peak(pet, mask),
        volume_ml=mask.volume_ml,
        long_axis_mm=measure_long_axis_mm(mask),
        tlg=suv_mean * mask.volume_ml,
    )


def aggregate_uptake(lesions: Sequence[Uptake]) -> Uptake:
    """Sum the volumes and the TLG of `lesions`, and take the greatest SUVmax, SUVpeak and long axis."""
    volume_ml = sum(lesion.volume_ml for lesion in lesions)
    tlg = sum(lesion.tlg for lesion in lesions)
    return Uptake(
        suv_max=max(lesion.suv_max for lesion in lesions),
        suv_mean=tlg / volume_ml,
        suv_peak=max(lesion.suv_peak for lesion in lesions),
        volume_ml=volume_ml,
        long_axis_mm=max(lesion.long_axis_mm for lesion in lesions),
        tlg=tlg,
    )


def _measure_suv_peak(pet: Volume, mask: Mask) -> float:
    kernel = _create_sphere_kernel(pet.grid.spacing)
    box = mask.get_padded_box(max(kernel.shape) // 2)
    suv = pet.array[box].astype(float)
    sums = scipy.signal.convolve(suv, kernel, "same")
    # At the edge of the scan, the mean is over the part of the sphere that was scanned.
    weights = scipy.signal.convolve(np.ones_like(suv), kernel, "same")
    return float((sums / weights)[mask.within(box)].max())


def _create_sphere_kernel(spacing: Array) -> Array:
    """Return the fraction of each voxel that lies within `PEAK_RADIUS_MM` of the central voxel's center."""
    shape = 2 * np.ceil(PEAK_RADIUS_MM / spacing - 0.5).astype(int) + 1
    offsets_mm = [
        ((np.arange(length * _SUBDIVISIONS) + 0.5) / _SUBDIVISIONS - length / 2) * step_mm
        for length, step_mm in zip(shape, spacing, strict=True)
    ]
    z, y, x = np.ix_(*offsets_mm)
    is_inside = (z**2 + y**2 + x**2 <= PEAK_RADIUS_MM**2).astype(np.float32)
    voxel_centers = (slice(_SUBDIVISIONS // 2, None, _SUBDIVISIONS),) * 3
    return ndimage.uniform_filter(is_inside, _SUBDIVISIONS, mode="constant")[voxel_centers]
