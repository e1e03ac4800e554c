"""Decodes the frames of a DICOM SEG."""

import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.utils import iter_pixels

from EviGroundLib.errors import InputError
from EviGroundLib.imaging.grid import Array
from EviGroundLib.imaging.io.dicom_slices import get_frame_attributes, get_frame_geometry, get_number, get_text
from EviGroundLib.imaging.io.limits import require_size
from EviGroundLib.imaging.io.slabs import Plane, PlaneSpacing, Structure

_DEFLATED_FRAMES = "1.2.840.10008.1.2.8.1"
_ENCAPSULATED_UNCOMPRESSED = "1.2.840.10008.1.2.1.98"
_ITEM_TAG = b"\xfe\xff\x00\xe0"


def read_seg_structures(seg: pydicom.Dataset, path: Path) -> tuple[list[Structure], PlaneSpacing]:
    """Return the segments of a binary, fractional or label map SEG, and the spacing that it states."""
    frame_count = len(seg.PerFrameFunctionalGroupsSequence)
    require_size((seg.Rows, seg.Columns, frame_count), path)
    structures = {
        item.SegmentNumber: Structure(
            number=item.SegmentNumber, name=get_text(item, "SegmentLabel") or f"Segment {item.SegmentNumber}"
        )
        for item in seg.SegmentSequence
        if item.SegmentNumber  # 0 is the background of a label map
    }
    threshold = (seg.get("MaximumFractionalValue") or 1) / 2
    for frame_index, pixels in zip(range(frame_count), _decode_frames(seg, frame_count, path), strict=True):
        geometry = get_frame_geometry(seg, frame_index)
        if geometry is None:
            raise InputError(f"{path} has a frame without a position in the patient.")
        axes, origin = geometry
        if seg.get("SegmentationType") == "LABELMAP":
            pixels_by_number = {number: pixels == number for number in np.unique(pixels) if number in structures}
        else:
            number = get_frame_attributes(seg, frame_index, "SegmentIdentificationSequence").ReferencedSegmentNumber
            pixels_by_number = {number: pixels >= threshold}
        for number, segment_pixels in pixels_by_number.items():
            structures[number].planes.append(Plane(pixels=segment_pixels, axes=axes, origin=origin).crop())

    measures = get_frame_attributes(seg, 0, "PixelMeasuresSequence")
    normal = np.cross(*axes)
    spacing = PlaneSpacing(
        normal=normal / np.linalg.norm(normal),
        spacing_mm=abs(get_number(measures, "SpacingBetweenSlices") or 0) or None,
        thickness_mm=abs(get_number(measures, "SliceThickness") or 0) or None,
    )
    return list(structures.values()), spacing


def _decode_frames(seg: pydicom.Dataset, frame_count: int, path: Path) -> Iterator[Array]:
    syntax = seg.file_meta.get("TransferSyntaxUID")
    shape = (seg.Rows, seg.Columns)
    if not seg.PixelData.startswith(_ITEM_TAG) or not seg["PixelData"].is_undefined_length:
        for frame_index in range(frame_count):
            yield _unpack_frame(seg.PixelData, frame_index, shape, seg.BitsAllocated)
    elif syntax in (_DEFLATED_FRAMES, _ENCAPSULATED_UNCOMPRESSED):
        for frame in generate_frames(seg.PixelData, number_of_frames=frame_count):
            if syntax == _DEFLATED_FRAMES:
                frame = zlib.decompressobj(-zlib.MAX_WBITS).decompress(frame, 2 * seg.Rows * seg.Columns)
            yield _unpack_frame(frame, 0, shape, seg.BitsAllocated)
    elif syntax == uid.RLELossless and seg.BitsAllocated == 1:
        for frame in generate_frames(seg.PixelData, number_of_frames=frame_count):
            yield _decode_one_bit_rle(frame, shape)
    elif get_decoder(syntax).is_available:
        seg.BitsAllocated = max(seg.BitsAllocated, 8)  # a codec returns one byte for each bit
        yield from iter_pixels(seg, raw=True)
    else:
        yield from sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))


def _unpack_frame(content: bytes, frame_index: int, shape: tuple[int, int], bit_count: int) -> Array:
    """Return one frame of uncompressed pixels. One-bit frames need not start on a byte boundary."""
    pixel_count = shape[0] * shape[1]
    start_byte, start_bit = divmod(frame_index * pixel_count * bit_count, 8)
    if bit_count > 1:
        return np.frombuffer(content, f"<u{bit_count // 8}", pixel_count, start_byte).reshape(shape)
    packed = np.frombuffer(content, np.uint8, -(-(start_bit + pixel_count) // 8), start_byte)
    return np.unpackbits(packed, bitorder="little")[start_bit : start_bit + pixel_count].reshape(shape)


def _decode_one_bit_rle(frame: bytes, shape: tuple[int, int]) -> Array:
    """Decode the single RLE segment of a frame. Writers store either one byte per pixel or packed bits."""
    content = bytearray()
    position = int.from_bytes(frame[4:8], "little")
    pixel_count = shape[0] * shape[1]
    while position < len(frame) - 1 and len(content) < pixel_count:
        control = frame[position]
        position += 1
        if control < 128:
            content += frame[position : position + control + 1]
            position += control + 1
        elif control > 128:
            content += frame[position : position + 1] * (257 - control)
            position += 1
    return _unpack_frame(bytes(content), 0, shape, 8 if len(content) >= pixel_count else 1)
