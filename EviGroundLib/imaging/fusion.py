"""The display of PET: its color map over a CT, and its maximum-intensity projection."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from EviGroundLib.imaging.grid import Array, Grid
from EviGroundLib.imaging.mask import Mask
from EviGroundLib.imaging.volume import Volume

PET_OPACITY = 0.5
MIN_VISIBLE_FRACTION = 0.1  # of the SUV scale; lower values leave the CT unchanged
DEFAULT_SUV_SCALE_MAX = 5.0
HIGHEST_SUV_SCALE_MAX = 15.0

_HEAT_COLORS = np.array([(0, 0, 0), (170, 20, 0), (255, 130, 0), (255, 225, 40), (255, 255, 255)])
_PROJECTION_PIXEL_MM = 3
_MIN_BODY_SUV = 0.3
_BODY_MARGIN_PIXELS = 5
_RING_COLOR = (242, 38, 38)
_RING_RADII_PIXELS = (2, 4.5)


def apply_heat_colormap(fractions: Array) -> Array:
    """Map fractions of the SUV scale to 8-bit RGB."""
    stops = np.linspace(0, 1, len(_HEAT_COLORS))
    channels = [np.interp(fractions, stops, channel) for channel in _HEAT_COLORS.T]
    return np.stack(channels, axis=-1).round().astype(np.uint8)


def get_suv_scale_max(suv_max: float) -> float:
    """Return the upper end of a scale that does not saturate a lesion, up to `HIGHEST_SUV_SCALE_MAX`."""
    return min(max(DEFAULT_SUV_SCALE_MAX, math.ceil(suv_max)), HIGHEST_SUV_SCALE_MAX)


def blend_pet_over_ct(ct_image: Array, suv: Array, scale_max: float) -> Array:
    """Blend a slice of SUV over the 8-bit RGB image of the same slice."""
    blended = ((1 - PET_OPACITY) * ct_image + PET_OPACITY * apply_heat_colormap(suv / scale_max)).astype(np.uint8)
    return np.where((suv >= MIN_VISIBLE_FRACTION * scale_max)[..., None], blended, ct_image)


@dataclass(frozen=True, eq=False)
class Projection:
    """A maximum-intensity projection, whose rows run from head to feet.

    Attributes:
        suv: The maximum along each ray.
        depth: The index along each ray at which the maximum lies.
        grid: The axis-aligned grid that was projected.
        axis: The array axis of the rays.
    """

    suv: Array
    depth: Array
    grid: Grid
    axis: int

    @classmethod
    def from_pet(cls, pet: Volume, from_side: bool = False) -> Projection:
        """Project `pet` from the front, or from the left side, without the empty margins around the body."""
        grid = Grid.create_axis_aligned(pet.grid.corners, (_PROJECTION_PIXEL_MM,) * 3)
        suv = pet.resample_linear(grid).array
        body = Mask.from_array(suv > _MIN_BODY_SUV, grid)
        box = grid.full_box
        if body.voxel_count:
            box = (box[0], *body.get_padded_box(_BODY_MARGIN_PIXELS)[1:])
        axis = 2 if from_side else 1
        return cls(suv=suv[box].max(axis)[::-1], depth=suv[box].argmax(axis)[::-1], grid=grid.crop(box), axis=axis)

    def render_image(self, scale_max: float, mask: Mask | None = None) -> Array:
        """Render the projection in inverted gray as 8-bit RGB, with a red ring around `mask`."""
        gray = (255 * (1 - self.suv / scale_max).clip(0, 1)).astype(np.uint8)
        image = np.repeat(gray[..., None], 3, axis=2)
        if mask is None:
            return image
        projected_mask = mask.resample_to(self.grid).within().max(self.axis)[::-1]
        if projected_mask.any():
            distances = ndimage.distance_transform_edt(~projected_mask)
            image[(distances > _RING_RADII_PIXELS[0]) & (distances < _RING_RADII_PIXELS[1])] = _RING_COLOR
        return image

    def find_hottest_point(self, row: int, column: int, radius: int = 0) -> Array:
        """Return the LPS point with the highest SUV behind the pixels within `radius` of a pixel."""
        start = np.clip([row - radius, column - radius], 0, np.array(self.suv.shape) - 1)
        stop = start + 2 * radius + 1
        window = self.suv[start[0] : stop[0], start[1] : stop[1]]
        peak_row, peak_column = start + np.unravel_index(window.argmax(), window.shape)
        index = np.insert([len(self.suv) - 1 - peak_row, peak_column], self.axis, self.depth[peak_row, peak_column])
        return self.grid.array_to_points(index)
