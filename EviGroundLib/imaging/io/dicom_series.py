"""Reads a CT or PET series from DICOM files."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import numpy as np
import pydicom

from EviGroundLib.errors import InputError
from EviGroundLib.imaging.grid import Array, Grid
from EviGroundLib.imaging.io.dicom_files import is_dicom_file, is_dicomdir, list_dicom_files, unzip_if_needed
from EviGroundLib.imaging.io.dicom_selection import POSITION_TOLERANCE_MM, Stack, group_into_stacks, select_stack
from EviGroundLib.imaging.io.dicom_slices import (
    DICOM_PARSE_ERRORS,
    DicomSlice,
    cast_plane,
    get_frame_attributes,
    get_number,
    get_text,
    read_pixels,
    read_slices,
)
from EviGroundLib.imaging.io.limits import MAX_SPACING_MM, require_size
from EviGroundLib.imaging.metadata import ScanMetadata
from EviGroundLib.imaging.suv import compute_suv_factors
from EviGroundLib.imaging.volume import Volume

_SPACING_TOLERANCE = 0.1  # as a fraction of the median slice spacing

log = logging.getLogger(__name__)


def read_dicom_series(path: Path, modalities: Collection[str] = ("CT",)) -> Volume:
    """Read a CT in HU or a PET in SUVbw, with its metadata.

    Gantry tilt is kept as a shear of the grid. Unevenly spaced slices are interpolated to their median spacing.

    Args:
        path: A directory, a zip archive, a DICOMDIR, or one file, which stands for its series.
        modalities: The modalities to accept, of "CT" and "PET".
    """
    with _open_stack(path, modalities) as (stack, directory):
        if stack[0].modality == "PET" and any(dicom_slice.frame_index for dicom_slice in stack):
            raise InputError(f"{stack[0].path} is a multi-frame PET; export it with one file per slice, or in SUV.")
        return _assemble_volume(stack, directory)


def read_series_headers(path: Path) -> list[pydicom.Dataset]:
    """Return one header for each file of the CT that `read_dicom_series` reads, in slice order."""
    with _open_stack(path, ("CT",)) as (stack, directory):
        slices, _ = _sort_slices(stack, directory)
    return list({dicom_slice.path: dicom_slice.header for dicom_slice in slices}.values())


@contextmanager
def _open_stack(path: Path, modalities: Collection[str]) -> Iterator[tuple[Stack, Path]]:
    """Yield the selected stack and the directory to name in messages."""
    with unzip_if_needed(path) as source:
        is_one_image = not source.is_dir() and not is_dicomdir(source)
        if is_one_image and not is_dicom_file(source):
            raise InputError(f"{path} is not a DICOM, NIfTI, NRRD or MetaImage file.")
        directory = source if source.is_dir() else source.parent
        try:
            stacks = group_into_stacks(item for file in list_dicom_files(source) for item in read_slices(file))
            if is_one_image:
                stacks = [stack for stack in stacks if any(item.path == source for item in stack)]
                if not stacks:
                    raise InputError(f"{path} is not a slice of a CT or PET; give a slice, or the directory.")
            yield select_stack(stacks, directory, modalities), directory
        except DICOM_PARSE_ERRORS as error:
            raise InputError(f"{directory} holds a DICOM file with a damaged header ({error!s:.80}).") from error


def _assemble_volume(stack: Stack, directory: Path) -> Volume:
    slice_size = (stack[0].header.Columns, stack[0].header.Rows)
    require_size((*slice_size, len(stack)), directory)
    slices, levels = _sort_slices(stack, directory)
    _require_contiguous_slices(slices, levels, directory)
    gaps = np.diff(levels)
    median_gap = np.median(gaps)
    slice_count = round((levels[-1] - levels[0]) / median_gap) + 1
    require_size((*slice_size, slice_count), directory)

    array = read_pixels(slices)
    if slices[0].modality == "PET":
        array *= np.array(compute_suv_factors([item.header for item in slices], str(directory)))[:, None, None]
    even_levels = np.linspace(levels[0], levels[-1], slice_count)
    source_positions = np.interp(even_levels, levels, np.arange(len(levels)))
    source_slice_indices = np.arange(slice_count, dtype=float)
    if slice_count != len(levels) or np.abs(even_levels - levels).max() > _SPACING_TOLERANCE * median_gap:
        log.warning("Slices %.1f to %.1f mm apart were interpolated to %.1f mm.", gaps.min(), gaps.max(), median_gap)
        array = _interpolate_slices(array, source_positions)
        source_slice_indices = np.interp(levels, even_levels, source_slice_indices)

    slice_step = (slices[-1].position - slices[0].position) / (slice_count - 1)
    grid = Grid.from_ijk_to_lps(array.shape, np.column_stack([*stack[0].axes, slice_step]), slices[0].position)
    nearest_slices = [slices[round(position)] for position in source_positions]
    return Volume(array, grid, _read_metadata(stack, nearest_slices, source_slice_indices))


def _sort_slices(stack: Stack, directory: Path) -> tuple[Stack, Array]:
    """Return one slice per position in order along the normal, and each one's level on that normal."""
    levels = (np.array([item.position for item in stack]) @ stack[0].normal).round(2)
    kept_indices: list[int] = []
    for index in np.argsort(levels, kind="stable"):
        if kept_indices and levels[index] - levels[kept_indices[-1]] < POSITION_TOLERANCE_MM:
            _require_repeated_slice(stack[kept_indices[-1]], stack[index], directory)
        else:
            kept_indices.append(index)
    return [stack[index] for index in kept_indices], levels[kept_indices]


def _require_repeated_slice(kept: DicomSlice, other: DicomSlice, directory: Path) -> None:
    """Accept a second slice at one position if it is a copy, or the boundary of two adjoining acquisitions."""
    if get_text(kept.header, "AcquisitionNumber") != get_text(other.header, "AcquisitionNumber"):
        return
    if not np.array_equal(*read_pixels([kept, other])):
        raise InputError(f"{directory} holds different images for one position; give one phase or reconstruction.")


def _require_contiguous_slices(slices: Stack, levels: Array, directory: Path) -> None:
    if len(levels) < 2:
        raise InputError(f"{directory} holds a single slice; a 3D volume is needed.")
    widest_gap = np.diff(levels).max()
    if widest_gap > MAX_SPACING_MM:
        raise InputError(f"Slices are missing in {directory}: there is a gap of {widest_gap:.0f} mm.")
    offsets = np.array([item.position for item in slices]) - slices[0].position
    expected_offsets = np.outer((levels - levels[0]) / (levels[-1] - levels[0]), offsets[-1])
    shift_mm = np.linalg.norm(offsets - expected_offsets, axis=1).max()
    if shift_mm > np.linalg.norm(slices[0].axes, axis=1).max():
        raise InputError(
            f"Slices in {directory} are shifted sideways by up to {shift_mm:.1f} mm; give one reconstruction."
        )


def _interpolate_slices(array: Array, positions: Array) -> Array:
    result = np.empty((len(positions), *array.shape[1:]), array.dtype)
    for index, position in enumerate(positions):
        lower = min(int(position), len(array) - 2)
        weight = position - lower
        result[index] = cast_plane((1 - weight) * array[lower] + weight * array[lower + 1], array.dtype)
    return result


def _read_metadata(stack: Stack, nearest_slices: Stack, source_slice_indices: Array) -> ScanMetadata:
    first = stack[0]
    header = first.header
    series_number = get_number(header, "SeriesNumber")
    pixel_measures = get_frame_attributes(header, first.frame_index, "PixelMeasuresSequence")
    return ScanMetadata(
        modality=first.modality,
        patient_id=get_text(header, "PatientID"),
        study_uid=get_text(header, "StudyInstanceUID"),
        frame_of_reference_uid=get_text(header, "FrameOfReferenceUID"),
        study_date=_read_study_date(header),
        series_number=None if series_number is None else int(series_number),
        image_numbers=_read_image_numbers(nearest_slices),
        slice_thickness_mm=get_number(pixel_measures, "SliceThickness") or None,
        source_slice_indices=tuple(source_slice_indices.tolist()),
        instance_uids=frozenset(filter(None, (get_text(item.header, "SOPInstanceUID") for item in stack))),
    )


def _read_study_date(header: pydicom.Dataset) -> date | None:
    try:
        return date.fromisoformat((get_text(header, "StudyDate") or "").replace(".", ""))
    except ValueError:
        return None


def _read_image_numbers(slices: Stack) -> tuple[int, ...]:
    if any(item.frame_index for item in slices):
        return tuple(item.frame_index + 1 for item in slices)
    numbers = [get_number(item.header, "InstanceNumber") for item in slices]
    return () if None in numbers else tuple(int(number or 0) for number in numbers)
