"""Reads named masks from any mask format, and writes Slicer's `.seg.nrrd`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from EviGroundLib.errors import InputError
from EviGroundLib.imaging.grid import Array, Box, Grid
from EviGroundLib.imaging.io.nifti import is_nifti, read_nifti
from EviGroundLib.imaging.io.rex_masks import split_rex_findings
from EviGroundLib.imaging.io.volume_files import (
    VolumeFile,
    convert_nifti_image,
    is_volume_file,
    read_volume_file,
    write_volume_file,
)
from EviGroundLib.imaging.mask import Color, Mask, Segment, get_common_box, split_labels
from EviGroundLib.imaging.metadata import ScanMetadata
from EviGroundLib.imaging.orientation import has_placeholder_geometry
from EviGroundLib.imaging.volume import Volume

__all__ = ["Color", "Segment", "read_segments", "split_label_map", "write_segments"]

MAX_SEGMENTS = 1000
MAX_LABEL = 65535
MAX_COPIES = 4  # further segments with the same mask share a label, or each would need its own layer
_MAX_LABELS_PER_LAYER = 255
_MIN_LABEL_TOLERANCE = 0.01
_MAX_LABEL_TOLERANCE = 0.25


def read_segments(path: Path, scan: Volume | Grid) -> list[Segment]:
    """Read a `.seg.nrrd`, a label map, a DICOM SEG, an RTSTRUCT or a ReXGroundingCT mask onto the grid of `scan`.

    A segment that lies outside the scan is empty.

    Args:
        path: The mask file.
        scan: The scan. For a user's file pass the `Volume`, whose metadata identifies the patient and the acquired
            slices. A `Grid` is enough for a file that EviGround wrote.

    Raises:
        InputError: The file is no mask, belongs to another patient, or has no voxel within the scan.
    """
    grid = scan if isinstance(scan, Grid) else scan.grid
    if path.exists() and not is_volume_file(path):
        from EviGroundLib.imaging.io.dicom_masks import read_dicom_masks  # pydicom is slow to import

        return read_dicom_masks(path, grid, ScanMetadata() if isinstance(scan, Grid) else scan.metadata)
    if is_nifti(path):
        image = read_nifti(path)
        if image.array.ndim == 4:
            return split_rex_findings(image.array, path, grid)
        file = convert_nifti_image(image, path)
    else:
        file = read_volume_file(path)

    if "Segment0_ID" in file.header:
        segments = _split_slicer_segmentation(file.volume, file.header, path)
    else:
        _require_geometry(file, grid, path)
        segments = split_label_map(file.volume, re.sub(r"(\.seg)?\.\w+(\.gz)?$", "", path.name))
    resampled = [replace(segment, mask=segment.mask.resample_to(grid)) for segment in segments]
    if any(segment.mask.voxel_count for segment in segments) and not any(item.mask.voxel_count for item in resampled):
        raise InputError(f"The mask {path} lies outside the scan; it must belong to another one.")
    return resampled


def split_label_map(volume: Volume, name: str) -> list[Segment]:
    """Return one segment per label: `name` for a single label, and otherwise "`name` label N"."""
    masks_by_label = _get_masks_by_label(volume.array, volume.grid, name)
    if not masks_by_label:
        return [Segment(id=name, name=name, mask=Mask.empty(volume.grid))]
    segments = []
    for label, mask in masks_by_label.items():
        segment_name = name if len(masks_by_label) == 1 else f"{name} label {label}"
        segments.append(Segment(id=segment_name, name=segment_name, mask=mask))
    return segments


def write_segments(segments: Sequence[Segment], grid: Grid, path: Path) -> None:
    """Write `segments`, which are on `grid`, as a `.seg.nrrd` that is cropped to their common bounding box."""
    box = get_common_box([segment.mask for segment in segments])
    if not box[0].stop:
        box = (slice(0, 1),) * 3
    cropped_grid = grid.crop(box)
    header = _create_segmentation_header(grid, box)
    layers = _LabelLayers(cropped_grid.shape)
    for index, segment in enumerate(segments):
        relative_box = segment.mask.get_relative_box(box) if segment.mask.voxel_count else segment.mask.box
        layer_index, label = layers.add_mask(segment.mask, relative_box)
        fields = {
            "ID": segment.id,
            "Name": " ".join(segment.name.split()),
            "Color": " ".join(f"{value:g}" for value in segment.color),
            "Layer": str(layer_index),
            "LabelValue": str(label),
            "Extent": " ".join(f"{extent.start} {extent.stop - 1}" for extent in reversed(relative_box)),
            "Tags": f"TerminologyEntry:{segment.terminology}|" if segment.terminology else "|",
        }
        header |= {f"Segment{index}_{key}": value for key, value in fields.items()}
    array = np.stack(layers.arrays, axis=-1) if len(layers.arrays) > 1 else layers.arrays[0]
    write_volume_file(Volume(array, cropped_grid), path, header)


class _LabelLayers:
    """A stack of label maps that grows when masks overlap."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.arrays = [np.zeros(shape, np.uint8)]
        self._label_counts = [0]
        self._assignments: dict[Mask, list[tuple[int, int]]] = {}

    def add_mask(self, mask: Mask, box: Box) -> tuple[int, int]:
        """Write `mask` into `box` of the first layer that has room, and return that layer's index and the label."""
        assignments = self._assignments.setdefault(mask, [])
        if len(assignments) < MAX_COPIES:
            layer_index = self._find_free_layer(mask, box)
            self._label_counts[layer_index] += 1
            label = self._label_counts[layer_index]
            self.arrays[layer_index][box][mask.array] = label
            assignments.append((layer_index, label))
        return assignments[-1]

    def _find_free_layer(self, mask: Mask, box: Box) -> int:
        for index, array in enumerate(self.arrays):
            if self._label_counts[index] < _MAX_LABELS_PER_LAYER and not array[box][mask.array].any():
                return index
        self.arrays.append(np.zeros_like(self.arrays[0]))
        self._label_counts.append(0)
        return len(self.arrays) - 1


def _create_segmentation_header(grid: Grid, box: Box) -> dict[str, str]:
    full_extent = [end for length in reversed(grid.shape) for end in (0, length - 1)]
    geometry = "".join(f"{value:.12g};" for value in [*grid.ijk_to_ras.ravel(), *full_extent])
    return {
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
        "Segmentation_ConversionParameters": f"Reference image geometry|{geometry}|The grid of the scan&",
        "Segmentation_ReferenceImageExtentOffset": " ".join(str(extent.start) for extent in reversed(box)),
    }


def _require_geometry(file: VolumeFile, grid: Grid, path: Path) -> None:
    mask_grid = file.volume.grid
    if mask_grid.matches(grid):
        return
    # A script that saves an array with its voxel size alone leaves the origin at zero.
    has_lost_origin = (
        not mask_grid.array_to_lps[:3, 3].any()
        and sorted(mask_grid.shape) == sorted(grid.shape)
        and np.linalg.norm(mask_grid.corners.mean(axis=0) - grid.corners.mean(axis=0)) > grid.spacing.max()
    )
    if not file.has_orientation or has_placeholder_geometry(mask_grid) or has_lost_origin:
        raise InputError(
            f"{path} has no geometry, or a placeholder, so its position in the scan is unknown. "
            "Save it with the geometry of the scan."
        )


def _split_slicer_segmentation(volume: Volume, header: Mapping[str, str], path: Path) -> list[Segment]:
    layers = np.moveaxis(volume.array, 3, 0) if volume.array.ndim == 4 else volume.array[None]
    masks_by_layer = [_get_masks_by_label(layer, volume.grid, str(path)) for layer in layers]
    segments: list[Segment] = []
    while f"Segment{len(segments)}_ID" in header:
        prefix = f"Segment{len(segments)}_"
        try:
            # Before Slicer 4.11, each segment had its own layer and these two fields did not exist.
            masks_by_label = masks_by_layer[int(header.get(prefix + "Layer", len(segments)))]
            label = int(header.get(prefix + "LabelValue", 1))
        except (IndexError, ValueError) as error:
            raise InputError(f"{path} lists a segment whose layer or label it does not hold.") from error
        segment_id = header[prefix + "ID"]
        mask = masks_by_label.get(label, Mask.empty(volume.grid))
        segments.append(Segment(id=segment_id, name=header.get(prefix + "Name", segment_id), mask=mask))
    return segments


def _get_masks_by_label(array: Array, grid: Grid, name: str) -> dict[int, Mask]:
    if array.dtype.kind == "f":
        array = _round_labels(array)
    if array.ndim != 3 or array.dtype.kind == "f" or array.min() < 0:
        raise InputError(f"{name} is not a label map: that has one whole number, 0 or above, in each voxel.")
    masks_by_label = dict(split_labels(Volume(array, grid))) if array.max() <= MAX_LABEL else None
    if masks_by_label is None or len(masks_by_label) > MAX_SEGMENTS:
        raise InputError(f"{name} is not a label map of at most {MAX_SEGMENTS} labels, each at most {MAX_LABEL}.")
    return masks_by_label


def _round_labels(array: Array) -> Array:
    """Convert floating-point labels to integers. Return `array` unchanged if its values are not nearly whole."""
    labels = np.empty(array.shape, np.int32)
    # A writer that scales the labels to 8 bits shifts each by up to half a step of that scale.
    tolerance = np.clip(np.nanmax(array) / 500, _MIN_LABEL_TOLERANCE, _MAX_LABEL_TOLERANCE)
    for index, plane in enumerate(array):
        values = np.where(np.isnan(plane), 0, plane).clip(-1, MAX_LABEL + 1)
        labels[index] = values.round()
        if np.abs(values - labels[index]).max() > tolerance:
            return array
    return labels
