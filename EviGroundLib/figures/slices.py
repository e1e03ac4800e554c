"""A square picture of one slice of a scan, oriented as radiologists view it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from EviGroundLib.core.windows import Window
from EviGroundLib.imaging import AIR_HU, Array, Grid, Mask, Volume
from EviGroundLib.imaging.mask import Color

PICTURE_SIZE = 512
MIN_FIELD_MM = 120
_OUTLINE_WIDTH_PIXELS = 3
_FILL_OPACITY = 0.6


@dataclass(frozen=True)
class Plane:
    right_lps: tuple[int, int, int]
    """The direction toward the right of the picture."""
    down_lps: tuple[int, int, int]
    letters: tuple[str, str, str]
    """The orientation letters at the left, the right and the top."""

    @property
    def normal_lps(self) -> Array:
        return np.cross(self.right_lps, self.down_lps)

    def get_array_axis(self, grid: Grid) -> int:
        """Return the array axis of `grid` that is most nearly perpendicular to the plane."""
        return int(np.abs(self.normal_lps @ grid.array_to_lps[:3, :3] / grid.spacing).argmax())


PLANES = {
    "axial": Plane((1, 0, 0), (0, 1, 0), ("R", "L", "A")),
    "coronal": Plane((1, 0, 0), (0, 0, -1), ("R", "L", "S")),
    "sagittal": Plane((0, 1, 0), (0, 0, -1), ("A", "P", "S")),
}


@dataclass(frozen=True)
class SliceFrame:
    """The position and the field of view of a picture."""

    grid: Grid

    @classmethod
    def from_masks(
        cls,
        masks: Sequence[Mask],
        body_corners: Array,
        plane: Plane,
        zoom: float | None,
        slice_point_lps: ArrayLike | None = None,
    ) -> SliceFrame:
        """Frame the masks, on the slice through `slice_point_lps` or else on the one that shows the most of them."""
        points = _get_key_slice_points([mask for mask in masks if mask.voxel_count], plane)
        if slice_point_lps is not None:
            points = points + np.outer((np.asarray(slice_point_lps) - points) @ plane.normal_lps, plane.normal_lps)
        return cls.from_points(points, body_corners, plane, zoom)

    @classmethod
    def from_points(cls, points: Array, body_corners: Array, plane: Plane, zoom: float | None) -> SliceFrame:
        """Frame points of one slice. Zoom 1 shows all of `body_corners`; with no zoom the points fill about a third."""
        plane_axes = np.column_stack([plane.right_lps, plane.down_lps])
        body = body_corners @ plane_axes
        target = points @ plane_axes
        body_mm = float(np.ptp(body, axis=0).max())
        field_mm = body_mm / zoom if zoom else min(body_mm, max(MIN_FIELD_MM, 3 * float(np.ptp(target, axis=0).max())))
        body_center = (body.min(axis=0) + body.max(axis=0)) / 2
        max_offset = np.maximum(np.ptp(body, axis=0) - field_mm, 0) / 2
        target_center = (target.min(axis=0) + target.max(axis=0)) / 2
        center = np.clip(target_center, body_center - max_offset, body_center + max_offset)
        pixel_mm = field_mm / PICTURE_SIZE
        origin = plane_axes @ (center - (field_mm - pixel_mm) / 2) + plane.normal_lps * np.median(
            points @ plane.normal_lps
        )
        axes = np.column_stack([plane_axes, plane.normal_lps]) * pixel_mm
        return cls(Grid.from_ijk_to_lps((1, PICTURE_SIZE, PICTURE_SIZE), axes, origin))

    @property
    def field_mm(self) -> float:
        return PICTURE_SIZE * float(self.grid.spacing[-1])

    def sample_volume(self, volume: Volume, fill: float) -> Array:
        margin_mm = 2 * volume.grid.spacing.max()
        box = volume.grid.get_box_around(np.concatenate([self.grid.corners - margin_mm, self.grid.corners + margin_mm]))
        slab = volume.crop(box)
        return slab.resample_linear(self.grid, fill).array[0] if slab.array.size else np.full(self.grid.shape[1:], fill)

    def sample_mask(self, mask: Mask) -> Array:
        if not mask.voxel_count:
            return np.zeros(self.grid.shape[1:], bool)
        return mask.cropped.resample_nearest(self.grid).array[0] > 0

    def render_ct(self, scan: Volume, window: Window) -> Array:
        """Return the windowed slice as 8-bit RGB."""
        brightness = np.clip((self.sample_volume(scan, AIR_HU) - window.level) / window.width + 0.5, 0, 1)
        return np.repeat((255 * brightness).round().astype(np.uint8)[..., None], 3, axis=2)


def draw_overlay(
    picture: Array, prediction: Array, reference: Array, colors: Sequence[Color], as_outline: bool
) -> Array:
    """`colors` are for the prediction, the reference, and the pixels where the two or their outlines coincide."""
    if as_outline:
        prediction = _get_outline(prediction)
        reference = _get_outline(reference)
    opacity = 1 if as_outline else _FILL_OPACITY
    result = picture.copy()
    for pixels, color in zip((prediction, reference, prediction & reference), colors, strict=True):
        result[pixels] = (1 - opacity) * picture[pixels] + opacity * 255 * np.array(color)
    return result


def draw_outline(picture: Array, section: Array, color: Color) -> Array:
    result = picture.copy()
    result[_get_outline(section)] = 255 * np.array(color)
    return result


def _get_outline(section: Array) -> Array:
    return section & ~ndimage.binary_erosion(section, iterations=_OUTLINE_WIDTH_PIXELS)


def _get_key_slice_points(masks: Sequence[Mask], plane: Plane) -> Array:
    """Return the voxels of the masks in the slice that shows the most of all of them at once."""
    grid = masks[0].grid
    axis = plane.get_array_axis(grid)
    slice_scores = np.zeros(grid.shape[axis])
    for mask in masks:  # by the square root, two masks count for more than one of twice the area
        slice_scores[mask.box[axis]] += np.sqrt(mask.count_voxels_per_slice(axis))
    slice_index = int(slice_scores.argmax())
    box = tuple(
        slice(slice_index, slice_index + 1) if i == axis else slice(0, size) for i, size in enumerate(grid.shape)
    )
    return grid.crop(box).array_to_points(np.argwhere(np.any([mask.within(box) for mask in masks], axis=0)))
