"""Axis-aligned crops of a fixed size around a lesion, as input to networks."""

from dataclasses import dataclass

import numpy as np

from EviGroundLib.imaging.grid import Array, Grid
from EviGroundLib.imaging.mask import Mask
from EviGroundLib.imaging.volume import Volume

_SOURCE_MARGIN_MM = 12


@dataclass(frozen=True)
class CropSpec:
    """The isotropic spacing and the shape of a crop, whose axes run feet to head, front to back and right to left."""

    spacing_mm: float
    shape: tuple[int, ...]

    def crop_volume(self, volume: Volume, center_lps: Array, fill: float = 0) -> Array:
        """Resample `volume` around `center_lps`. Voxels outside the volume are `fill`."""
        half_size_mm = np.array(self.shape[::-1]) * self.spacing_mm / 2
        bounds = np.array([center_lps - half_size_mm, center_lps + half_size_mm])
        grid = Grid.create_axis_aligned(bounds, (self.spacing_mm,) * 3)
        padded_grid = Grid.create_axis_aligned(grid.corners, (1, 1, 1), _SOURCE_MARGIN_MM)
        source = volume.crop(volume.grid.get_box_around(padded_grid.corners))
        if not source.array.size:
            return np.full(self.shape, fill, np.float32)
        return source.resample_linear(grid, fill).array

    def crop_mask(self, mask: Mask) -> Array:
        """Return the fraction of each voxel that `mask` fills, in the crop around its centroid."""
        box = mask.get_padded_box(int(2 * self.spacing_mm / mask.grid.spacing.min()) + 1)
        return self.crop_volume(Volume(mask.within(box).astype(np.float32), mask.grid.crop(box)), mask.centroid_lps)
