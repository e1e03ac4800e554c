"""Assigns masks to lobes, and tells which lobes the scanned field covers."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from EviGroundLib.core.locations import Lobe, Side
from EviGroundLib.evidence.interfaces import MIN_LOBE_ML
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.imaging.mask import split_labels

LOBES = tuple(Lobe)
DEFAULT_FISSURE_UNCERTAINTY_MM = 10
MIN_ADJACENT_FRACTION = 0.4
"""The fraction of a mask that must lie within the fissure uncertainty of a second lobe."""
MAX_TRUNCATED_FRACTION = 0.4
"""Of a lobe's widest section. Many scans cut off an apex or a sulcus."""
_MAP_SPACING_MM = (4, 4, 4)
_MAP_MARGIN_MM = 30
_MAX_SAMPLE_COUNT = 3000
_MIN_PART_VOLUME_ML = 2
_FIELD_EDGE_INSET_MM = 4  # masks shrink from the very edge of the field


class LobeDistanceMap:
    """The distance from each point of the chest to each lobe."""

    def __init__(self, lobe_label_map: Volume, fissure_uncertainty_mm: Mapping[Side, float]) -> None:
        chest = Mask.from_array(lobe_label_map.array > 0, lobe_label_map.grid)
        self._grid = Grid.create_axis_aligned(chest.cropped.grid.corners, _MAP_SPACING_MM, margin_mm=_MAP_MARGIN_MM)
        self._fissure_uncertainty_mm = fissure_uncertainty_mm
        labels = lobe_label_map.resample_nearest(self._grid).array
        self._distances = np.full((len(LOBES), *labels.shape), np.inf, np.float32)
        for label in np.unique(labels[labels > 0]):
            self._distances[label - 1] = ndimage.distance_transform_edt(labels != label, self._grid.spacing)
        self._nearest_labels = Volume(self._distances.argmin(axis=0).astype(np.uint8) + 1, self._grid)

    @classmethod
    def from_lobes(cls, lobes: Mapping[Lobe, Mask]) -> LobeDistanceMap | None:
        """Build the map from the lobes' masks. None if all are empty."""
        corners = [mask.cropped.grid.corners for mask in lobes.values() if mask.voxel_count]
        if not corners:
            return None
        grid = Grid.create_axis_aligned(np.vstack(corners), _MAP_SPACING_MM)
        labels = np.zeros(grid.shape, np.uint8)
        for label, lobe in enumerate(LOBES, start=1):
            labels[lobes[lobe].resample_to(grid).within()] = label
        return cls(Volume(labels, grid), {})

    def locate(self, mask: Mask) -> tuple[Lobe, tuple[Lobe, ...]]:
        """Return the lobe that is nearest to most of `mask`, and the adjacent lobes of the same lung."""
        flat_indices = np.flatnonzero(mask.array)
        sampled_indices = flat_indices[:: len(flat_indices) // _MAX_SAMPLE_COUNT + 1]
        points = mask.cropped.grid.array_to_points(np.column_stack(np.unravel_index(sampled_indices, mask.array.shape)))
        indices = self._grid.points_to_array(points).round().clip(0, np.array(self._grid.shape) - 1).astype(int)
        distances = self._distances[:, *indices.T]
        lobe = LOBES[np.bincount(distances.argmin(axis=0)).argmax()]
        uncertainty_mm = self._fissure_uncertainty_mm.get(lobe.side, DEFAULT_FISSURE_UNCERTAINTY_MM)
        close_fractions = (distances <= distances.min(axis=0) + uncertainty_mm).mean(axis=1)
        adjacent_lobes = tuple(
            other
            for other, fraction in zip(LOBES, close_fractions, strict=True)
            if other is not lobe and other.side is lobe.side and fraction > MIN_ADJACENT_FRACTION
        )
        return lobe, adjacent_lobes

    def split_by_lobe(self, mask: Mask) -> list[Mask]:
        """Cut `mask` at the fissures. Slivers stay with the largest part."""
        cropped = mask.cropped
        labels = Volume(self._nearest_labels.resample_nearest(cropped.grid).array * cropped.array, cropped.grid)
        parts = [part.resample_to(mask.grid) for _, part in split_labels(labels)]
        parts.sort(key=lambda part: -part.voxel_count)
        other_parts = [part for part in parts[1:] if part.volume_ml > _MIN_PART_VOLUME_ML]
        return [mask - Mask.union(other_parts), *other_parts] if other_parts else [mask]


def find_uncovered_lobes(lobes: Mapping[Lobe, Mask]) -> tuple[Lobe, ...]:
    """Return the lobes that are missing, or cut off by the scanned field."""
    missing = {lobe for lobe, mask in lobes.items() if mask.volume_ml < MIN_LOBE_ML}
    uncovered = missing | {lobe for lobe, mask in lobes.items() if _is_truncated(mask)}
    if uncovered == missing == {Lobe.RML}:  # between two whole lobes it is resected or collapsed, not out of view
        return ()
    return tuple(lobe for lobe in Lobe if lobe in uncovered)


def _is_truncated(lobe: Mask) -> bool:
    for axis, (span, length) in enumerate(zip(lobe.box, lobe.grid.shape, strict=True)):
        inset = min(round(_FIELD_EDGE_INSET_MM / lobe.grid.spacing[axis]), length - 1)
        for slice_index in (inset, length - 1 - inset):
            if span.start <= slice_index < span.stop:
                areas = lobe.count_voxels_per_slice(axis)
                if areas[slice_index - span.start] > MAX_TRUNCATED_FRACTION * areas.max():
                    return True
    return False
