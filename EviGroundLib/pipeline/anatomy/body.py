"""A coarse, axis-aligned view of the anatomy, on which landmarks and measurements are cheap to compute."""

import numpy as np
from scipy import ndimage

from EviGroundLib.core.locations import Lobe, Side
from EviGroundLib.evidence.interfaces import Anatomy
from EviGroundLib.imaging import Array, Grid, Mask, Volume

SPACING_MM = 2.5


class Body:
    """The structures of an `Anatomy` by name. A missing structure is an empty mask.

    The array axes run from inferior to superior, from anterior to posterior, and from right to left.
    """

    def __init__(self, scan: Volume, anatomy: Anatomy) -> None:
        self.scan = scan
        self.grid = Grid.create_axis_aligned(scan.grid.corners, (SPACING_MM,) * 3)
        self._sources = {**anatomy.auxiliary_masks, **anatomy.segments}
        self._masks: dict[str, Mask] = {}
        territory = anatomy.territory.resample_nearest(self.grid).array
        for side in (Side.RIGHT, Side.LEFT):
            is_on_side = np.array([False, *(lobe.side is side for lobe in Lobe)])
            self._masks[f"hemithorax_{side}"] = Mask.from_array(is_on_side[territory], self.grid)

    def has_mask(self, name: str) -> bool:
        """Return whether the anatomy model provides the structure, even if it is empty."""
        return name in self._sources

    def get_mask(self, name: str) -> Mask:
        if name not in self._masks:
            source = self._sources.get(name)
            self._masks[name] = source.resample_to(self.grid) if source else Mask.empty(self.grid)
        return self._masks[name]

    def get_points(self, name: str) -> Array:
        """Return the LPS coordinates of the structure's voxels, one per row."""
        mask = self.get_mask(name)
        return mask.cropped.grid.array_to_points(np.argwhere(mask.array))

    def get_interior_hu(self, name: str, margin_voxels: int) -> Array:
        """Return the attenuation at each voxel that lies at least `margin_voxels` inside the structure."""
        mask = self.get_mask(name)
        interior = ndimage.minimum_filter(mask.array, 2 * margin_voxels + 1, mode="constant")
        return self.sample_hu(mask.cropped.grid.array_to_points(np.argwhere(interior)))

    def sample_hu(self, points_lps: Array) -> Array:
        """Return the attenuation of the scan's voxel nearest to each point."""
        indices = self.scan.grid.points_to_array(points_lps).round().astype(int)
        return np.asarray(self.scan.array[*np.moveaxis(indices.clip(0, np.array(self.scan.grid.shape) - 1), -1, 0)])

    def is_scanned(self, point_lps: Array, margin_mm: float = 0) -> bool:
        """Return whether a point lies at least `margin_mm` inside the scanned field."""
        index = self.scan.grid.points_to_array(point_lps)
        margin = margin_mm / self.scan.grid.spacing - 0.5
        return bool(np.all(index >= margin) and np.all(index <= np.array(self.scan.grid.shape) - 1 - margin))
