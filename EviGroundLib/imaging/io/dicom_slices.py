"""The slices in DICOM files: their geometry, their identity and their pixels."""

import struct
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import uid
from pydicom.errors import BytesLengthException, InvalidDicomError

from EviGroundLib.errors import InputError
from EviGroundLib.imaging.grid import Array

DICOM_PARSE_ERRORS = (
    AttributeError,
    BytesLengthException,
    EOFError,
    InvalidDicomError,
    LookupError,
    OSError,
    OverflowError,
    RuntimeError,
    TypeError,
    ValueError,
    struct.error,
    zlib.error,
)
"""What pydicom raises on a damaged file, when the file is opened or when one of its values is first used."""

_SLICE_CLASSES = (uid.CTImageStorage, uid.PositronEmissionTomographyImageStorage)
_NON_SLICE_IMAGE_TYPES = ("LOCALIZER", "SCREEN SAVE", "DOSE_INFO", "DOSE_REPORT")
_PIXEL_DATA_TAG = b"\xe0\x7f\x10\x00"
_ELEMENT_HEADER_SIZES = {uid.ImplicitVRLittleEndian: 8, uid.ExplicitVRLittleEndian: 12}
_DECODER_THREADS = 4


@dataclass(frozen=True, eq=False)
class DicomSlice:
    """A single-frame file, or one frame of a multi-frame file.

    Attributes:
        axes: Two rows: the LPS step from column to column, and from row to row.
        position: The center of the first pixel, in LPS.
        pixel_offset: The position in the file at which the header ends.
    """

    path: Path
    header: pydicom.Dataset
    frame_index: int
    axes: Array
    position: Array
    slope: float
    intercept: float
    pixel_offset: int

    @cached_property
    def modality(self) -> str:
        code = str(self.header.get("Modality"))
        return "PET" if code == "PT" else code

    @cached_property
    def normal(self) -> Array:
        direction = np.cross(*self.axes)
        return direction / np.linalg.norm(direction)


def get_frame_attributes(header: pydicom.Dataset, frame_index: int, group_name: str) -> pydicom.Dataset:
    """Return the dataset that holds a functional group for one frame: its own, the shared one, or the header."""
    own_groups = header.get("PerFrameFunctionalGroupsSequence")
    shared_groups = header.get("SharedFunctionalGroupsSequence")
    for groups in (own_groups and own_groups[frame_index], shared_groups and shared_groups[0]):
        items = groups.get(group_name) if groups else None
        if items:
            item: pydicom.Dataset = items[0]
            return item
    return header


def get_frame_geometry(header: pydicom.Dataset, frame_index: int) -> tuple[Array, Array] | None:
    """Return the `axes` and `position` of a frame as `DicomSlice` defines them, or None if it has no position."""
    position = get_frame_attributes(header, frame_index, "PlanePositionSequence").get("ImagePositionPatient")
    cosines = get_frame_attributes(header, frame_index, "PlaneOrientationSequence").get("ImageOrientationPatient")
    spacing = get_frame_attributes(header, frame_index, "PixelMeasuresSequence").get("PixelSpacing")
    if not (position and cosines and spacing):
        return None
    axes = np.array(list(cosines), float).reshape(2, 3) * np.array(list(spacing), float).reshape(2, 1)[::-1]
    point = np.array(list(position), float).reshape(3)
    if not np.isfinite(point).all() or not 0 < np.linalg.det(axes @ axes.T) < np.inf:
        raise ValueError("degenerate slice geometry")
    return axes, point


def get_number(header: pydicom.Dataset, keyword: str) -> float | None:
    """Return an optional numeric attribute, or None if it is absent, empty or malformed."""
    try:
        value = float(header.get(keyword))
    except DICOM_PARSE_ERRORS:
        return None
    return value if np.isfinite(value) else None


def get_text(header: pydicom.Dataset, keyword: str) -> str | None:
    """Return an optional text attribute, or None if it is absent or empty."""
    return str(header.get(keyword) or "").strip() or None


def read_slices(path: Path) -> list[DicomSlice]:
    """Read the header of one file. The list is empty for a localizer, a dose page or an object that is no image."""
    try:
        with path.open("rb") as file:
            header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
            pixel_offset = file.tell()
        if not _is_cross_section(header):
            return []
        slices = []
        for frame_index in range(len(header.get("PerFrameFunctionalGroupsSequence") or [header])):
            geometry = get_frame_geometry(header, frame_index)
            if geometry is None:
                continue
            slope, intercept = _get_rescale(header, frame_index)
            slices.append(
                DicomSlice(
                    path=path,
                    header=header,
                    frame_index=frame_index,
                    axes=geometry[0],
                    position=geometry[1],
                    slope=slope,
                    intercept=intercept,
                    pixel_offset=pixel_offset,
                )
            )
    except DICOM_PARSE_ERRORS as error:
        raise InputError(f"{path} is a truncated or damaged DICOM file.") from error
    return slices


def read_pixels(slices: Sequence[DicomSlice]) -> Array:
    """Read and rescale slices of one size: int16 for a CT, and float32 otherwise."""
    first = slices[0]
    dtype = np.int16 if first.modality == "CT" else np.float32
    array = np.empty((len(slices), first.header.Rows, first.header.Columns), dtype)
    indices_by_path = defaultdict(list)
    for index, dicom_slice in enumerate(slices):
        indices_by_path[dicom_slice.path].append(index)

    def read_file(path: Path) -> None:
        indices = indices_by_path[path]
        try:
            frames, applied_slope, applied_intercept = _decode_frames(slices[indices[0]])
            for index in indices:
                dicom_slice = slices[index]
                slope = dicom_slice.slope / applied_slope
                intercept = dicom_slice.intercept - slope * applied_intercept
                _rescale_plane(frames[dicom_slice.frame_index], slope, intercept, array[index])
        except DICOM_PARSE_ERRORS as error:
            raise InputError(f"{path} is truncated, or its compression cannot be read.") from error

    with ThreadPoolExecutor(_DECODER_THREADS) as pool:
        list(pool.map(read_file, indices_by_path))
    return array


def cast_plane(plane: Array, dtype: Any) -> Array:
    """Convert a plane to `dtype`, with rounding and saturation for int16."""
    if dtype == np.int16:
        plane = plane.round().clip(-32768, 32767)
    return plane.astype(dtype)


def _is_cross_section(header: pydicom.Dataset) -> bool:
    if "Rows" not in header:
        sop_class = header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")
        is_other_modality = header.get("Modality") not in (None, "CT", "PT")
        if sop_class in _SLICE_CLASSES or not (sop_class or is_other_modality):
            raise EOFError  # pydicom reads a truncated header without an error
        return False
    if header.get("SamplesPerPixel", 1) != 1 or not int(header.Rows) * int(header.Columns):
        return False
    image_type = str(header.get("ImageType") or "").upper()
    return not any(name in image_type for name in _NON_SLICE_IMAGE_TYPES)


def _get_rescale(header: pydicom.Dataset, frame_index: int) -> tuple[float, float]:
    attributes = get_frame_attributes(header, frame_index, "PixelValueTransformationSequence")
    return float(attributes.get("RescaleSlope") or 1), float(attributes.get("RescaleIntercept") or 0)


def _decode_frames(dicom_slice: DicomSlice) -> tuple[Array, float, float]:
    """Return all frames of the slice's file, with the slope and the intercept that the decoder has applied."""
    header = dicom_slice.header
    frames = _read_uncompressed_frames(dicom_slice)
    if frames is not None:
        return frames, 1.0, 0.0
    if header.get("PhotometricInterpretation") != "MONOCHROME1":
        return _decode_with_itk(dicom_slice.path), *_get_rescale(header, 0)
    # MONOCHROME1 concerns only the display, but ITK would invert the values.
    dataset = pydicom.dcmread(dicom_slice.path, force=True)
    dataset.PhotometricInterpretation = "MONOCHROME2"
    with tempfile.TemporaryDirectory(prefix="eviground-") as directory:
        copy_path = Path(directory, "slice.dcm")
        dataset.save_as(copy_path)
        return _decode_with_itk(copy_path), *_get_rescale(header, 0)


def _decode_with_itk(path: Path) -> Array:
    """Decode every frame. ITK rescales all of them as the first."""
    return sitk.GetArrayFromImage(sitk.ReadImage(str(path), sitk.sitkFloat32, "GDCMImageIO"))


def _read_uncompressed_frames(dicom_slice: DicomSlice) -> Array | None:
    """Read 16-bit little-endian pixels directly, which saves parsing the header again. Return None for any others."""
    header = dicom_slice.header
    element_header_size = _ELEMENT_HEADER_SIZES.get(header.file_meta.get("TransferSyntaxUID"))
    if element_header_size is None or header.BitsAllocated != 16:
        return None
    shape = (int(header.get("NumberOfFrames") or 1), header.Rows, header.Columns)
    byte_count = 2 * shape[0] * shape[1] * shape[2]
    with dicom_slice.path.open("rb") as file:
        file.seek(dicom_slice.pixel_offset)
        element_header = file.read(element_header_size)
        if not element_header.startswith(_PIXEL_DATA_TAG):
            return None
        if int.from_bytes(element_header[-4:], "little") != byte_count:
            return None
        dtype = "<i2" if header.PixelRepresentation else "<u2"
        frames = np.frombuffer(file.read(byte_count), dtype).reshape(shape)
    unused_bit_count = 16 - header.BitsStored
    if unused_bit_count:  # they may hold an overlay, and a signed value needs its sign extended
        frames = (frames << unused_bit_count) >> unused_bit_count
    return frames


def _rescale_plane(stored: Array, slope: float, intercept: float, output: Array) -> None:
    is_integer_shift = stored.dtype.kind != "f" and slope == 1 and intercept.is_integer()
    if is_integer_shift and int(stored.min()) + intercept >= -32768 and int(stored.max()) + intercept <= 32767:
        np.add(stored, int(intercept), out=output, dtype=np.int32, casting="unsafe")
    else:
        output[...] = cast_plane(stored.astype(np.float64) * slope + intercept, output.dtype)
