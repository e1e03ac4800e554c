"""Voxel grids in patient space: the only module that converts between array order, LPS and RAS."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Box = tuple[slice, ...]
Triple = tuple[float, float, float]

_FLIP_LPS_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_SWAP_IJK_KJI = np.eye(4)[[2, 1, 0, 3]]
_INDEX_TOLERANCE = 1e-3
# In voxels. Rounding in a header must not add a voxel to a new grid, which would shift it by half a voxel.
_EXTENT_TOLERANCE = 0.1
_POSITION_TOLERANCE_MM = 0.01


@dataclass(frozen=True, eq=False)
class Grid:
    """A lattice of voxel centers. Arrays are indexed (k, j, i), as in ITK and VTK; points are LPS millimeters.

    Attributes:
        shape: The number of voxels along each array axis.
        array_to_lps: The 4 x 4 affine matrix from array indices to points. It may be sheared.
    """

    shape: tuple[int, ...]
    array_to_lps: Array

    @classmethod
    def from_ijk_to_lps(cls, shape: tuple[int, ...], axes: ArrayLike, origin: ArrayLike) -> Grid:
        """Create a grid from `axes`, whose columns are the steps of i, j and k, and the first voxel's center."""
        matrix = np.eye(4)
        matrix[:3, :3] = axes
        matrix[:3, 3] = origin
        return cls(tuple(int(length) for length in shape), matrix @ _SWAP_IJK_KJI)

    @classmethod
    def from_ijk_to_ras(cls, shape: tuple[int, ...], matrix: Array) -> Grid:
        """Create a grid from a 4 x 4 matrix in the convention of Slicer and NIfTI."""
        return cls(tuple(shape), _FLIP_LPS_RAS @ matrix @ _SWAP_IJK_KJI)

    @classmethod
    def create_axis_aligned(cls, points: Array, spacing: Triple, margin_mm: float = 0) -> Grid:
        """Create the grid around `points` whose array axes run feet to head, front to back and right to left.

        Args:
            points: LPS points, one per row.
            spacing: The voxel size in millimeters, in array order.
            margin_mm: The distance to add on every side of the points' bounding box.
        """
        lower = points.min(axis=0) - margin_mm
        upper = points.max(axis=0) + margin_mm
        spacing_lps = np.array(spacing[::-1])
        size = np.ceil((upper - lower) / spacing_lps - _EXTENT_TOLERANCE).clip(1).astype(int)
        origin = (lower + upper - (size - 1) * spacing_lps) / 2
        return cls.from_ijk_to_lps(tuple(size[::-1]), np.diag(spacing_lps), origin)

    @property
    def ijk_to_lps(self) -> Array:
        return self.array_to_lps @ _SWAP_IJK_KJI

    @property
    def ijk_to_ras(self) -> Array:
        return _FLIP_LPS_RAS @ self.ijk_to_lps

    @property
    def spacing(self) -> Array:
        """The distance in millimeters between adjacent voxels along each array axis."""
        return np.linalg.norm(self.array_to_lps[:3, :3], axis=0)

    @property
    def voxel_volume_ml(self) -> float:
        return abs(float(np.linalg.det(self.array_to_lps))) / 1000

    @property
    def axial_axis(self) -> int:
        """The array axis that is most nearly craniocaudal."""
        return int(np.argmax(np.abs(self.array_to_lps[2, :3]) / self.spacing))

    @property
    def corners(self) -> Array:
        """The eight outer corners, in LPS."""
        bounds = [(-0.5, length - 0.5) for length in self.shape]
        return self.array_to_points(list(itertools.product(*bounds)))

    @property
    def full_box(self) -> Box:
        """The box that covers the whole grid."""
        return tuple(slice(0, length) for length in self.shape)

    def array_to_points(self, indices: ArrayLike) -> Array:
        """Map array indices, which may be fractional, to LPS points."""
        return np.asarray(indices) @ self.array_to_lps[:3, :3].T + self.array_to_lps[:3, 3]

    def points_to_array(self, points: ArrayLike) -> Array:
        """Map LPS points to fractional array indices."""
        return (np.asarray(points) - self.array_to_lps[:3, 3]) @ np.linalg.inv(self.array_to_lps[:3, :3]).T

    def get_box_around(self, points: Array) -> Box:
        """Return the box of the voxels within the bounds of LPS `points`. It is empty if they lie outside the grid."""
        indices = self.points_to_array(points)
        starts = np.clip(np.ceil(indices.min(axis=0) - _INDEX_TOLERANCE), 0, self.shape)
        stops = np.clip(np.floor(indices.max(axis=0) + _INDEX_TOLERANCE) + 1, starts, self.shape)
        return tuple(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))

    def crop(self, box: Box) -> Grid:
        """Return the part of the lattice that `box` covers."""
        matrix = self.array_to_lps.copy()
        matrix[:3, 3] = self.array_to_points([extent.start for extent in box])
        return Grid(tuple(extent.stop - extent.start for extent in box), matrix)

    def matches(self, other: Grid) -> bool:
        """Return whether both grids have the same shape and, within rounding error, the same geometry."""
        return self.shape == other.shape and np.allclose(self.corners, other.corners, atol=_POSITION_TOLERANCE_MM)


def lps_to_ras(point: ArrayLike) -> Triple:
    """Convert a point from LPS to RAS. The conversion is its own inverse."""
    x, y, z = _FLIP_LPS_RAS[:3, :3] @ np.asarray(point)
    return float(x), float(y), float(z)


ras_to_lps = lps_to_ras
