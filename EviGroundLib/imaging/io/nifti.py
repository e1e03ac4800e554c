"""Reading and writing single-file NIfTI-1 and NIfTI-2.

ITK prefers a stale qform or pixdim to the sform, drops shear, and reads X.nii in place of X.nii.gz. Slicer does not
ship nibabel. The field offsets are those of nifti1.h and nifti2.h.
"""

import gzip
import math
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from EviGroundLib.errors import InputError
from EviGroundLib.imaging.grid import Array
from EviGroundLib.imaging.io.limits import require_size

NIFTI_SUFFIXES = (".nii", ".nii.gz")

# For each field, its type and offset in NIfTI-1, then in NIfTI-2.
_FIELDS = {
    "sizeof_hdr": (("i4", 0), ("i4", 0)),
    "magic": (("S3", 344), ("S3", 4)),
    "dim": (("8i2", 40), ("8i8", 16)),
    "datatype": (("i2", 70), ("i2", 12)),
    "bitpix": (("i2", 72), ("i2", 14)),
    "pixdim": (("8f4", 76), ("8f8", 104)),
    "vox_offset": (("f4", 108), ("i8", 168)),
    "scl_slope": (("f4", 112), ("f8", 176)),
    "scl_inter": (("f4", 116), ("f8", 184)),
    "xyzt_units": (("u1", 123), ("i4", 500)),
    "qform_code": (("i2", 252), ("i4", 344)),
    "sform_code": (("i2", 254), ("i4", 348)),
    "quatern": (("3f4", 256), ("3f8", 352)),
    "qoffset": (("3f4", 268), ("3f8", 376)),
    "srow": (("(3,4)f4", 280), ("(3,4)f8", 400)),
}
_HEADER_SIZES = (348, 540)
_MAGICS = (b"n+1", b"n+2")
_EXTENSION_FLAG_SIZE = 4
_DATA_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_MILLIMETERS_PER_UNIT = {1: 1000.0, 3: 0.001}
_MILLIMETER_CODE = 2
_SCANNER_CODE = 1
_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class NiftiImage:
    """The content of a NIfTI file.

    Attributes:
        array: The scaled values, with the file's axes in reverse order. It has at least three axes.
        ijk_to_ras: The 4 x 4 matrix of the file's first three axes, in millimeters.
        has_orientation: False if the header states only a voxel size.
    """

    array: Array
    ijk_to_ras: Array
    has_orientation: bool = True


def is_nifti(path: Path) -> bool:
    """Return whether `path` has a NIfTI suffix."""
    return path.name.lower().endswith(NIFTI_SUFFIXES)


def read_nifti(path: Path) -> NiftiImage:
    """Read a NIfTI file. Raise `InputError` if it is missing, damaged or too large."""
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    try:
        with path.open("rb") as raw_file:
            is_compressed = raw_file.peek(2).startswith(_GZIP_MAGIC)
            file = gzip.GzipFile(fileobj=raw_file) if is_compressed else raw_file
            header = _parse_header(file.read(max(_HEADER_SIZES)))
            array = _read_voxels(file, header, path)
    except (EOFError, OSError, OverflowError, ValueError, zlib.error) as error:
        raise InputError(f"{path} is truncated, damaged, or not a NIfTI file.") from error
    matrix = _get_orientation_matrix(header)
    has_orientation = matrix is not None
    if matrix is None:
        spacing = _get_spacing(header)
        matrix = np.diag([-spacing[0], -spacing[1], spacing[2], 1.0])
    matrix[:3] *= _MILLIMETERS_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    return NiftiImage(array=_scale_values(array, header), ijk_to_ras=matrix, has_orientation=has_orientation)


def write_nifti(image: NiftiImage, path: Path) -> None:
    """Write a NIfTI-1 file, compressed if `path` ends in .gz. The sform keeps any shear."""
    from scipy.spatial.transform import Rotation  # slow to import, and needed only here

    array = image.array.view(np.uint8) if image.array.dtype == bool else image.array
    array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    axes = image.ijk_to_ras[:3, :3]
    spacing = np.linalg.norm(axes, axis=0)
    handedness = np.sign(np.linalg.det(axes))
    left, _, right = np.linalg.svd(axes / spacing * [1, 1, handedness])
    quaternion = Rotation.from_matrix(left @ right).as_quat(canonical=True)

    header = np.zeros((), _get_header_dtype(0, "<"))
    header["sizeof_hdr"] = _HEADER_SIZES[0]
    header["magic"] = _MAGICS[0]
    header["dim"] = [array.ndim, *array.shape[::-1], *[1] * (7 - array.ndim)]
    header["datatype"] = {name: code for code, name in _DATA_TYPES.items()}[array.dtype.str[1:]]
    header["bitpix"] = 8 * array.itemsize
    header["pixdim"] = [handedness, *spacing, 1, 1, 1, 1]
    header["vox_offset"] = _HEADER_SIZES[0] + _EXTENSION_FLAG_SIZE
    header["scl_slope"] = 1
    header["xyzt_units"] = _MILLIMETER_CODE
    header["qform_code"] = _SCANNER_CODE
    header["sform_code"] = _SCANNER_CODE
    header["quatern"] = quaternion[:3]
    header["qoffset"] = image.ijk_to_ras[:3, 3]
    header["srow"] = image.ijk_to_ras[:3]
    is_compressed = path.suffix.lower() == ".gz"
    with gzip.GzipFile(path, "wb", compresslevel=1, mtime=0) if is_compressed else path.open("wb") as file:
        file.write(header.tobytes() + bytes(_EXTENSION_FLAG_SIZE))
        file.write(array.reshape(-1).view(np.uint8).data)


def _get_header_dtype(version_index: int, byte_order: str) -> np.dtype[Any]:
    formats, offsets = zip(*(layouts[version_index] for layouts in _FIELDS.values()), strict=True)
    dtype = np.dtype(
        {"names": list(_FIELDS), "formats": formats, "offsets": offsets, "itemsize": _HEADER_SIZES[version_index]}
    )
    return dtype.newbyteorder("<" if byte_order == "<" else ">")


def _parse_header(content: bytes) -> Array:
    for version_index, size in enumerate(_HEADER_SIZES):
        for byte_order in "<>":
            header = np.frombuffer(content.ljust(size, b"\0"), _get_header_dtype(version_index, byte_order), 1)
            if header["sizeof_hdr"] == size and header["magic"] == _MAGICS[version_index]:
                return header.reshape(())
    raise ValueError("no NIfTI header")


def _read_voxels(file: Any, header: Array, path: Path) -> Array:
    dimension_count, *lengths = header["dim"].tolist()
    size = lengths[:dimension_count]
    if not 1 <= dimension_count <= len(lengths) or min(size) < 1:
        raise ValueError(f"invalid dim {size}")
    while len(size) > 3 and size[-1] == 1:
        size.pop()
    size += [1] * (3 - len(size))
    require_size(tuple(size), path)
    type_name = _DATA_TYPES.get(int(header["datatype"]))
    if type_name is None:
        raise InputError(f"{path} has the NIfTI data type {header['datatype']}; one real number per voxel is needed.")

    array = np.empty(math.prod(size), type_name)
    buffer = array.view(np.uint8).data
    file.seek(max(int(header["vox_offset"]), int(header["sizeof_hdr"]) + _EXTENSION_FLAG_SIZE))
    for start in range(0, len(buffer), _CHUNK_BYTES):
        chunk = buffer[start : start + _CHUNK_BYTES]
        if file.readinto(chunk) < len(chunk):
            raise EOFError
    file.read(_CHUNK_BYTES)  # gzip verifies its checksum at the end of the stream
    if not header.dtype["sizeof_hdr"].isnative:
        array.byteswap(inplace=True)
    return array.reshape(size[::-1])


def _scale_values(array: Array, header: Array) -> Array:
    slope = float(header["scl_slope"])
    intercept = float(header["scl_inter"]) if np.isfinite(header["scl_inter"]) else 0.0
    if slope == 0 or not math.isfinite(slope) or (slope, intercept) == (1, 0):
        return array
    scaled = np.empty(array.shape, np.float32)
    for index, plane in enumerate(array):
        scaled[index] = plane.astype(np.float64) * slope + intercept
    return scaled


def _get_orientation_matrix(header: Array) -> Array | None:
    """Return the sform, as nibabel and FSL do, or the qform if the sform is unset, singular or the identity."""
    matrices = []
    if header["sform_code"] > 0:
        matrices.append(np.vstack([header["srow"].astype(float), [0, 0, 0, 1]]))
    if header["qform_code"] > 0:
        matrices.append(_get_qform(header))
    valid = [matrix for matrix in matrices if np.isfinite(matrix).all() and np.linalg.matrix_rank(matrix[:3, :3]) == 3]
    informative = [matrix for matrix in valid if not np.array_equal(matrix, np.eye(4))]
    return next(iter(informative or valid), None)


def _get_qform(header: Array) -> Array:
    vector = header["quatern"].astype(float)
    scalar_squared = 1 - vector @ vector
    if scalar_squared < 1e-7:  # a rotation by 180 degrees, within the precision of float32
        vector /= np.linalg.norm(vector)
        scalar_squared = 0
    cross = np.cross(np.eye(3), vector)
    rotation = np.eye(3) + 2 * math.sqrt(scalar_squared) * cross + 2 * cross @ cross
    handedness = -1 if header["pixdim"][0] < 0 else 1
    matrix = np.eye(4)
    matrix[:3, :3] = rotation * _get_spacing(header) * [1, 1, handedness]
    matrix[:3, 3] = header["qoffset"]
    return matrix


def _get_spacing(header: Array) -> Array:
    spacing = np.abs(header["pixdim"][1:4].astype(float))
    return np.where(np.isfinite(spacing) & (spacing > 0), spacing, 1.0)
