"""Reads a scan, and verifies that it is a CT in Hounsfield units or a PET in SUV."""

import hashlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from EviGroundLib.errors import InputError
from EviGroundLib.imaging.grid import Array
from EviGroundLib.imaging.io.limits import MAX_SPACING_MM
from EviGroundLib.imaging.io.volume_files import is_volume_file, read_volume_file
from EviGroundLib.imaging.orientation import has_placeholder_geometry, is_spine_anterior
from EviGroundLib.imaging.units import HU, SUV, UNKNOWN_UNIT, has_hounsfield_values, has_suv_values, infer_unit
from EviGroundLib.imaging.volume import Volume

__all__ = [
    "HU",
    "SUV",
    "hash_voxels",
    "read_ct",
    "read_image",
    "read_image_with_unit",
    "read_pet",
    "validate_ct",
    "validate_pet",
]

MIN_SPACING_MM = 0.05
MAX_LENGTH_MM = 2500
_PADDING_HU = -1024


def read_image(path: Path, modalities: Collection[str] = ("CT",)) -> Volume:
    """Read an image without checking its values.

    Args:
        path: A NIfTI, NRRD or MetaImage file, or anything that `read_dicom_series` takes.
        modalities: The DICOM modalities to accept, of "CT" and "PET".
    """
    if path.is_dir() or (path.is_file() and not is_volume_file(path)):
        from EviGroundLib.imaging.io.dicom_series import read_dicom_series  # pydicom is slow to import

        return read_dicom_series(path, modalities)
    file = read_volume_file(path)
    if not file.has_orientation:
        raise InputError(f"{path} has no orientation in its header, so left cannot be told from right.")
    return file.volume


def read_ct(path: Path) -> Volume:
    """Read a CT in Hounsfield units. Raise `InputError` if `path` holds none."""
    return validate_ct(read_image(path), str(path))


def read_pet(path: Path) -> Volume:
    """Read a PET in SUV. Raise `InputError` if `path` holds none."""
    return validate_pet(read_image(path, ["PET"]), str(path))


def read_image_with_unit(path: Path) -> tuple[Volume, str]:
    """Read any scalar image with the unit of its values: `HU`, `SUV` or `UNKNOWN_UNIT`."""
    volume = read_image(path, ["CT", "PET"])
    _require_scan_geometry(volume, str(path), "scan")
    unit = infer_unit(volume)
    if unit == SUV:
        return validate_pet(volume, str(path)), unit
    _require_real_geometry(volume, str(path))
    if unit == UNKNOWN_UNIT:
        return replace(volume, array=_replace_non_finite(volume.array, 0)), unit
    return replace(volume, array=_convert_to_int16(volume.array)), unit


def validate_ct(volume: Volume, name: str) -> Volume:
    """Return `volume` in int16 Hounsfield units. Raise `InputError`, with `name`, if it is no usable CT."""
    _require_scan_geometry(volume, name, "CT")
    if not has_hounsfield_values(volume.array):
        raise InputError(
            f"{name} is not a CT in Hounsfield units: its values run from {_format_range(volume.array)}, "
            "and such a scan has both air near -1000 and soft tissue near 0."
        )
    _require_real_geometry(volume, name)
    ct = replace(volume, array=_convert_to_int16(volume.array))
    if is_spine_anterior(ct):
        raise InputError(
            f"The header of {name} puts the spine in front, so its left and right cannot be trusted. "
            "Correct the header's orientation, or convert the scan again from DICOM."
        )
    return ct


def validate_pet(volume: Volume, name: str) -> Volume:
    """Return `volume` in float32 SUV. Raise `InputError`, with `name`, if it is no usable PET."""
    _require_scan_geometry(volume, name, "PET")
    if not has_suv_values(volume):
        if volume.metadata.modality:
            remedy = "Check the dose, the weight and the units in its header."
        else:
            remedy = "Give the DICOM series, or a file converted to SUV, such as autoPET's SUV.nii.gz."
        raise InputError(f"{name} is not a PET in SUV: its values run from {_format_range(volume.array)}. {remedy}")
    _require_real_geometry(volume, name)
    return replace(volume, array=_replace_non_finite(volume.array, 0).astype(np.float32, copy=False))


def hash_voxels(volume: Volume) -> str:
    """Return the SHA-256 digest of the voxel values, which does not depend on the file format."""
    return hashlib.sha256(np.ascontiguousarray(volume.array).data).hexdigest()


def _require_scan_geometry(volume: Volume, name: str, modality: str) -> None:
    grid = volume.grid
    if volume.array.ndim != 3:
        raise InputError(f"{name} has {volume.array.shape[3]} values in each voxel; a {modality} has one.")
    if min(grid.shape) < 2:
        raise InputError(f"{name} is a single slice; a 3D {modality} is needed.")
    if not MIN_SPACING_MM < grid.spacing.min() <= grid.spacing.max() <= MAX_SPACING_MM:
        raise InputError(
            f"{name} has voxels of {grid.spacing.round(3)} mm, not of {MIN_SPACING_MM} to {MAX_SPACING_MM} mm."
        )
    if (grid.spacing * grid.shape).max() > MAX_LENGTH_MM:
        raise InputError(f"{name} is more than {MAX_LENGTH_MM} mm long; its voxel size must be wrong.")


def _require_real_geometry(volume: Volume, name: str) -> None:
    if not volume.metadata.modality and has_placeholder_geometry(volume.grid):
        raise InputError(
            f"{name} has placeholder geometry (1 mm voxels at the origin), so its sizes and sides are unknown. "
            "Save it with the geometry of the original scan."
        )


def _convert_to_int16(array: Array) -> Array:
    if array.dtype == np.int16:
        return array
    converted = np.empty(array.shape, np.int16)
    for index, plane in enumerate(array):
        converted[index] = _replace_non_finite(plane.astype(np.float32), _PADDING_HU).round().clip(-32768, 32767)
    return converted


def _replace_non_finite(array: Array, value: float) -> Array:
    is_finite = np.isfinite(array)
    return array if is_finite.all() else np.where(is_finite, array, value)


def _format_range(array: Array) -> str:
    finite = _replace_non_finite(array, 0)
    return f"{finite.min():g} to {finite.max():g}"
