"""Binary masks, stored cropped to their bounding box."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from EviGroundLib.errors import InputError
from EviGroundLib.imaging.grid import Array, Box, Grid
from EviGroundLib.imaging.volume import Volume

Color = tuple[float, float, float]
_EMPTY_BOX = (slice(0, 0),) * 3


@dataclass(frozen=True, eq=False)
class Mask:
    """A set of voxels. Masks on one grid combine with `&` and `-`.

    Attributes:
        array: The boolean voxels within `box`.
        box: The part of `grid` that `array` covers. All other voxels are false.
        grid: The grid of the whole image.
    """

    array: Array
    box: Box
    grid: Grid

    @classmethod
    def empty(cls, grid: Grid) -> Mask:
        """Create a mask without voxels."""
        return cls(np.zeros((0, 0, 0), bool), _EMPTY_BOX, grid)

    @classmethod
    def from_array(cls, array: Array, grid: Grid, box: Box = _EMPTY_BOX) -> Mask:
        """Create a mask from the nonzero voxels of `array`, whose first voxel lies at the start of `box`."""
        projection = np.asarray(array.any(axis=0))
        if not projection.any():
            return cls.empty(grid)
        profiles = (array.any(axis=(1, 2)), projection.any(axis=1), projection.any(axis=0))
        occupied_indices = [np.flatnonzero(profile) for profile in profiles]
        tight_box = tuple(slice(int(indices[0]), int(indices[-1]) + 1) for indices in occupied_indices)
        return cls(array[tight_box].astype(bool, order="C"), _shift_box(tight_box, box, +1), grid)

    @classmethod
    def from_threshold(cls, threshold: float, values: Volume, grid: Grid) -> Mask:
        """Create the mask on `grid` where `values`, resampled linearly, are at least `threshold`."""
        box = grid.get_box_around(values.grid.corners)
        cropped_grid = grid.crop(box)
        if not all(cropped_grid.shape):
            return cls.empty(grid)
        return cls.from_array(values.resample_linear(cropped_grid).array >= threshold, grid, box)

    @classmethod
    def union(cls, masks: Sequence[Mask]) -> Mask:
        """Return the union of one or more masks on the same grid."""
        first = masks[0]
        if len(masks) == 1:
            return first
        box = get_common_box(masks)
        array = np.zeros(first.grid.crop(box).shape, bool)
        for mask in masks:
            first.require_same_grid(mask)
            if mask.voxel_count:
                array[mask.get_relative_box(box)] |= mask.array
        return cls(array, box, first.grid)

    @cached_property
    def voxel_count(self) -> int:
        return int(np.count_nonzero(self.array))

    @property
    def volume_ml(self) -> float:
        return self.voxel_count * self.grid.voxel_volume_ml

    @property
    def cropped(self) -> Volume:
        """The voxels within the bounding box, as a boolean volume."""
        return Volume(self.array, self.grid.crop(self.box))

    @cached_property
    def centroid_lps(self) -> Array:
        mean_index = [
            np.average(np.arange(extent.start, extent.stop), weights=self.count_voxels_per_slice(axis))
            for axis, extent in enumerate(self.box)
        ]
        return self.grid.array_to_points(mean_index)

    @cached_property
    def focus_point_lps(self) -> Array:
        """The innermost voxel of the largest axial slice. Unlike the centroid, it always lies inside the mask."""
        axis = self.grid.axial_axis
        slice_index = int(np.argmax(self.count_voxels_per_slice(axis)))
        padded_plane = np.pad(self.array.take(slice_index, axis), 1)
        distances = ndimage.distance_transform_edt(padded_plane, np.delete(self.grid.spacing, axis))
        index_in_plane = np.subtract(np.unravel_index(distances.argmax(), distances.shape), 1)
        index_in_box = np.insert(index_in_plane, axis, slice_index)
        return self.grid.array_to_points(index_in_box + np.array([extent.start for extent in self.box]))

    def count_voxels_per_slice(self, axis: int) -> Array:
        """Count the voxels in each slice of the bounding box along `axis`."""
        return np.array([np.count_nonzero(plane) for plane in np.moveaxis(self.array, axis, 0)])

    def get_relative_box(self, outer: Box) -> Box:
        """Return the bounding box in indices that count from the start of `outer`."""
        return _shift_box(self.box, outer, -1)

    def get_padded_box(self, margin: int) -> Box:
        """Return the bounding box with `margin` voxels on every side, clipped to the grid."""
        return tuple(
            slice(max(extent.start - margin, 0), min(extent.stop + margin, length))
            for extent, length in zip(self.box, self.grid.shape, strict=True)
        )

    def within(self, box: Box | None = None) -> Array:
        """Return the mask as a boolean array that covers `box`, by default the whole grid."""
        box = box or self.grid.full_box
        array = np.zeros([extent.stop - extent.start for extent in box], bool)
        shared_box = _intersect_boxes(self.box, box)
        array[_shift_box(shared_box, box, -1)] = self._get_view(shared_box)
        return array

    def count_overlap(self, other: Mask) -> int:
        """Count the voxels that are in both masks."""
        self.require_same_grid(other)
        shared_box = _intersect_boxes(self.box, other.box)
        return int(np.count_nonzero(self._get_view(shared_box) & other._get_view(shared_box)))

    def equals(self, other: Mask) -> bool:
        """Return whether both masks have the same voxels."""
        return self.voxel_count == other.voxel_count == self.count_overlap(other)

    def __and__(self, other: Mask) -> Mask:
        self.require_same_grid(other)
        shared_box = _intersect_boxes(self.box, other.box)
        return Mask.from_array(self._get_view(shared_box) & other._get_view(shared_box), self.grid, shared_box)

    def __sub__(self, other: Mask) -> Mask:
        self.require_same_grid(other)
        return Mask.from_array(self.array & ~other.within(self.box), self.grid, self.box)

    def resample_to(self, grid: Grid) -> Mask:
        """Return the same region of the patient on `grid`, by nearest neighbor."""
        if not self.voxel_count:
            return Mask.empty(grid)
        if grid.matches(self.grid):
            return Mask(self.array, self.box, grid)
        source = self.cropped
        box = grid.get_box_around(source.grid.corners)
        target_grid = grid.crop(box)
        if not all(target_grid.shape):
            return Mask.empty(grid)
        resampled = source if target_grid.matches(source.grid) else source.resample_nearest(target_grid)
        return Mask.from_array(resampled.array, grid, box)

    def get_values(self, volume: Volume) -> Array:
        """Return the values of `volume` inside the mask, as a flat array."""
        self.require_same_grid(volume)
        return volume.array[self.box][self.array]

    def apply_to(self, volume: Volume) -> Volume:
        """Crop `volume` to the bounding box, and set the voxels outside the mask to 0."""
        self.require_same_grid(volume)
        return Volume(volume.array[self.box] * self.array, self.cropped.grid)

    def require_same_grid(self, other: Mask | Volume) -> None:
        """Raise `ValueError` unless `other` is on this mask's grid."""
        if self.grid is not other.grid and not self.grid.matches(other.grid):
            raise ValueError(f"grids differ ({self.grid.shape} and {other.grid.shape}); call Mask.resample_to first")

    def _get_view(self, box: Box) -> Array:
        return self.array[_shift_box(box, self.box, -1)]


@dataclass(frozen=True)
class Segment:
    """A named mask, as in a Slicer segmentation."""

    id: str
    name: str
    mask: Mask
    color: Color = (0.5, 0.5, 0.5)
    terminology: str = ""

    def resample_to(self, grid: Grid) -> Segment:
        """Return the segment on `grid`. Raise `InputError` if none of its voxels lie there."""
        return replace(self, mask=resample_and_merge([self.mask], grid, self.name))


def resample_and_merge(parts: Sequence[Mask], grid: Grid, name: str) -> Mask:
    """Return the union of `parts` on `grid`. Raise `InputError`, with `name`, if none of their voxels lie there."""
    mask = Mask.union([part.resample_to(grid) for part in parts] or [Mask.empty(grid)])
    if not mask.voxel_count and any(part.voxel_count for part in parts):
        raise InputError(f"The mask '{name}' lies outside the scan; it must belong to another one.")
    return mask


def split_labels(labels: Volume) -> Iterator[tuple[int, Mask]]:
    """Yield each positive label of an integer volume with its mask."""
    for label, box in enumerate(ndimage.find_objects(labels.array), start=1):
        if box:
            yield label, Mask(labels.array[box] == label, box, labels.grid)


def components(array: Array, grid: Grid) -> list[Mask]:
    """Return the connected components of a boolean array on `grid`, largest first."""
    labels = Volume(ndimage.label(array)[0], grid)
    return sorted((mask for _, mask in split_labels(labels)), key=lambda mask: -mask.voxel_count)


def get_common_box(masks: Sequence[Mask]) -> Box:
    """Return the smallest box that contains all the voxels of `masks`."""
    boxes = [mask.box for mask in masks if mask.voxel_count] or [_EMPTY_BOX]
    return tuple(
        slice(min(extent.start for extent in extents), max(extent.stop for extent in extents))
        for extents in zip(*boxes, strict=True)
    )


def _shift_box(box: Box, origin: Box, sign: int) -> Box:
    return tuple(
        slice(extent.start + sign * offset.start, extent.stop + sign * offset.start)
        for extent, offset in zip(box, origin, strict=True)
    )


def _intersect_boxes(first: Box, second: Box) -> Box:
    extents = []
    for first_extent, second_extent in zip(first, second, strict=True):
        start = max(first_extent.start, second_extent.start)
        stop = min(first_extent.stop, second_extent.stop)
        extents.append(slice(start, max(start, stop)))
    return tuple(extents)
