"""Gives thickness to the planes of a DICOM SEG or RTSTRUCT, and resamples them to a scan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from EviGroundLib.imaging.grid import Array, Grid
from EviGroundLib.imaging.io.limits import MAX_SPACING_MM
from EviGroundLib.imaging.mask import Mask
from EviGroundLib.imaging.metadata import ScanMetadata

LEVEL_TOLERANCE_MM = 0.1

_GAP_TOLERANCE = 0.05
_MAX_ADJACENT_GAP_RATIO = 1.5
_TIE_BREAK_MM = 0.02  # puts a voxel center that lies on the boundary of two slabs into exactly one of them


@dataclass(frozen=True)
class Plane:
    """A binary image in one plane.

    Attributes:
        pixels: The boolean image, indexed (row, column).
        axes: Two rows: the LPS step from column to column, and from row to row.
        origin: The center of the first pixel, in LPS.
    """

    pixels: Array
    axes: Array
    origin: Array

    def crop(self) -> Plane:
        """Crop the plane to its true pixels."""
        rows = np.flatnonzero(self.pixels.any(axis=1))
        columns = np.flatnonzero(self.pixels.any(axis=0))
        if not rows.size:
            return replace(self, pixels=np.zeros((0, 0), bool))
        pixels = self.pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].copy()
        return replace(self, pixels=pixels, origin=self.origin + np.array([columns[0], rows[0]]) @ self.axes)


@dataclass(frozen=True)
class Structure:
    """A segment of a SEG, or an ROI of an RTSTRUCT."""

    number: int
    name: str
    planes: list[Plane] = field(default_factory=list)


@dataclass(frozen=True)
class PlaneSpacing:
    """What a mask file says about the slices that it was drawn on.

    Attributes:
        normal: The unit normal of all its planes.
        spacing_mm: The distance between those slices, if the file states it.
        thickness_mm: Their thickness, if the file states it. Slices may overlap, so this is an upper bound.
    """

    normal: Array
    spacing_mm: float | None = None
    thickness_mm: float | None = None


def resample_structures(
    structures: Sequence[Structure], spacing: PlaneSpacing, grid: Grid, metadata: ScanMetadata, is_drawn_on_scan: bool
) -> list[Mask]:
    """Return the mask on `grid` of each structure.

    A plane on one of the scan's slices covers exactly that slice, if the file references the scan's images
    (`is_drawn_on_scan`) or shows no spacing of its own. Any other plane is as thick as the file's spacing.
    """
    normal = spacing.normal
    scan_levels = _get_scan_levels(grid, metadata, normal)
    levels_by_structure = [
        find_distinct_levels([plane.origin @ normal for plane in item.planes]) for item in structures
    ]
    regular_gaps = [_find_regular_gaps(levels, spacing) for levels in levels_by_structure]
    file_gap = min((gap for gaps in regular_gaps for gap in gaps), default=None)
    scan_gap = float(grid.spacing[get_slice_axis(grid, normal)])
    default_gap = min(spacing.thickness_mm or scan_gap, MAX_SPACING_MM)

    masks = []
    for structure, levels, own_gaps in zip(structures, levels_by_structure, regular_gaps, strict=True):
        known_gaps = own_gaps or list(filter(None, [_get_stated_spacing(levels, spacing) or file_gap]))
        if _lie_on_levels(levels, scan_levels) and (is_drawn_on_scan or not known_gaps):
            levels = scan_levels
            lower_bounds, upper_bounds = _get_slab_bounds(levels, [scan_gap, MAX_SPACING_MM])
        else:
            lower_bounds, upper_bounds = _get_slab_bounds(levels, known_gaps or [default_gap])
        parts = [Mask.empty(grid)]
        for plane in structure.planes:
            index = np.abs(levels - plane.origin @ normal).argmin()
            parts.append(_create_slab(plane, normal, lower_bounds[index], upper_bounds[index]).resample_to(grid))
        masks.append(Mask.union(parts))
    return masks


def get_slice_axis(grid: Grid, normal: Array) -> int:
    """Return the array axis of `grid` that is most nearly parallel to `normal`."""
    return int(np.abs(normal @ grid.array_to_lps[:3, :3] / grid.spacing).argmax())


def find_distinct_levels(levels: Sequence[float]) -> Array:
    """Sort positions along a normal, and drop those that repeat within `LEVEL_TOLERANCE_MM`."""
    ordered = np.sort(np.array(levels, float))
    return ordered[np.diff(ordered, prepend=-np.inf) > LEVEL_TOLERANCE_MM]


def _get_scan_levels(grid: Grid, metadata: ScanMetadata, normal: Array) -> Array:
    """Return the sorted levels of the scan's acquired slices, or none if they are not parallel to the planes."""
    axis = get_slice_axis(grid, normal)
    level_steps = normal @ grid.array_to_lps[:3, :3]
    if np.delete(np.abs(level_steps) * grid.shape, axis).max() > 0.5 * grid.spacing[axis]:
        return np.array([])
    indices = np.arange(grid.shape[axis], dtype=float)
    if axis == 0 and metadata.source_slice_indices:
        indices = np.array(metadata.source_slice_indices)
    return np.sort(grid.array_to_lps[:3, 3] @ normal + indices * level_steps[axis])


def _lie_on_levels(levels: Array, scan_levels: Array) -> bool:
    if len(scan_levels) < 2:
        return False
    tolerance = max(LEVEL_TOLERANCE_MM, 0.15 * np.diff(scan_levels).min())
    return bool((np.abs(levels[:, None] - scan_levels).min(axis=1) <= tolerance).all())


def _get_stated_spacing(levels: Array, spacing: PlaneSpacing) -> float | None:
    """Return the stated spacing, unless a writer has inferred it from slices that are not adjacent."""
    if not spacing.spacing_mm or spacing.spacing_mm > MAX_SPACING_MM:
        return None
    return float(np.diff(levels).min(initial=spacing.spacing_mm))


def _find_regular_gaps(levels: Array, spacing: PlaneSpacing) -> list[float]:
    """Return the gaps that occur twice in a row. A single gap may separate two lesions, and proves no spacing."""
    gaps = np.diff(levels)
    stated_mm = spacing.spacing_mm or spacing.thickness_mm or np.inf
    max_gap = min(_MAX_ADJACENT_GAP_RATIO * stated_mm, MAX_SPACING_MM)
    is_regular = (np.abs(np.diff(gaps)) <= _GAP_TOLERANCE * gaps[1:]) & (gaps[1:] <= max_gap)
    return [float(gap) for gap in gaps[1:][is_regular]]


def _get_slab_bounds(levels: Array, known_gaps: Sequence[float]) -> tuple[Array, Array]:
    """Return each level's slab: half way to an adjacent level, and otherwise half a slice."""
    gaps = np.diff(levels, prepend=-np.inf, append=np.inf)
    gaps[gaps > _MAX_ADJACENT_GAP_RATIO * max(known_gaps)] = np.nan
    default_gap = min(known_gaps)
    below = np.where(np.isnan(gaps[:-1]), np.nan_to_num(gaps[1:], nan=default_gap), gaps[:-1])
    above = np.where(np.isnan(gaps[1:]), below, gaps[1:])
    return levels - below / 2, levels + above / 2


def _create_slab(plane: Plane, normal: Array, lower_level: float, upper_level: float) -> Mask:
    center_level = (lower_level + upper_level) / 2 + _TIE_BREAK_MM
    origin = plane.origin + (center_level - plane.origin @ normal) * normal
    axes = np.column_stack([*plane.axes, (upper_level - lower_level) * normal])
    return Mask.from_array(plane.pixels[None], Grid.from_ijk_to_lps((1, *plane.pixels.shape), axes, origin))
