"""Infers the unit of an image from its values, because NIfTI, NRRD and MetaImage files state none."""

import numpy as np

from EviGroundLib.imaging.grid import Array
from EviGroundLib.imaging.volume import Volume

HU = "HU"
SUV = "SUVbw"
UNKNOWN_UNIT = "unknown"

_AIR_RANGE_HU = (-1100, -500)
_TISSUE_RANGE_HU = (-200, 200)
_MIN_AIR_FRACTION = 0.005
_MIN_TISSUE_FRACTION = 0.02

_TYPICAL_SUV_RANGE = (0.05, 100)  # SUV averages 1 over a body, whereas Bq/ml reach thousands
_MIN_SUV_MAX = 1.05
_NORMALIZED_MAXIMA = (100, 255, 1000)
_MAX_NEGATIVE_FRACTION = 0.25  # of the positive sum; filtered back projection gives less, and z-scores give 1
_MAX_RELATIVE_ATTENUATION = 4.1  # 3071 HU, where water is 1 and air is 0
_MAX_CT_PIXEL_MM = 1.9


def infer_unit(volume: Volume) -> str:
    """Return `HU`, `SUV` or `UNKNOWN_UNIT`."""
    if volume.metadata.modality == "PET":
        return SUV
    if has_hounsfield_values(volume.array):
        return HU
    if volume.metadata.modality == "CT" or not has_suv_values(volume):
        return UNKNOWN_UNIT
    # A CT that is scaled to water has the values of a faint PET, and differs only by its fine pixels.
    if volume.grid.spacing.min() < _MAX_CT_PIXEL_MM and np.nanmax(volume.array) < _MAX_RELATIVE_ATTENUATION:
        return UNKNOWN_UNIT
    return SUV


def has_hounsfield_values(array: Array) -> bool:
    """Return whether `array` has both air near -1000 and soft tissue near 0."""
    sample = np.nan_to_num(array[::2, ::4, ::4], nan=-1024)
    air_fraction = np.mean((sample > _AIR_RANGE_HU[0]) & (sample < _AIR_RANGE_HU[1]))
    tissue_fraction = np.mean((sample > _TISSUE_RANGE_HU[0]) & (sample < _TISSUE_RANGE_HU[1]))
    return bool(air_fraction >= _MIN_AIR_FRACTION and tissue_fraction >= _MIN_TISSUE_FRACTION)


def has_suv_values(volume: Volume) -> bool:
    """Return whether the values can be SUV, and are not activities, z-scores or scaled to a fixed range."""
    array = volume.array
    if array.dtype.kind != "f":
        return False
    sample = np.nan_to_num(array[::2, ::2, ::2], posinf=0, neginf=0)
    values = np.sort(sample.clip(0), axis=None)
    cumulative_activity = np.cumsum(values, dtype=float)
    total_activity = cumulative_activity[-1]
    typical_value = values[np.searchsorted(cumulative_activity, total_activity / 2)]
    if not _TYPICAL_SUV_RANGE[0] < typical_value < _TYPICAL_SUV_RANGE[1]:
        return False
    if volume.metadata.modality == "PET":
        return True
    maximum = float(np.nanmax(array))
    if maximum < _MIN_SUV_MAX or np.isclose(maximum, _NORMALIZED_MAXIMA, rtol=1e-6).any():
        return False
    negative_sum = -sample.clip(max=0).sum(dtype=float)
    return bool(negative_sum < _MAX_NEGATIVE_FRACTION * total_activity)
