"""The position of a lesion within its lobe and lung, from the masks of an analysis."""

import functools
import itertools
from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from EviGroundLib.core.finding_types import Range
from EviGroundLib.imaging import Array, Mask

MAX_SAMPLE_COUNT = 4000
MAX_PROBE_ORIGINS = 60
SLAB_HALF_THICKNESS_MM = 12
_NEIGHBOR_OFFSETS = np.array([offset for offset in itertools.product((-1, 0, 1), repeat=3) if any(offset)])
_DIRECTIONS = _NEIGHBOR_OFFSETS / np.linalg.norm(_NEIGHBOR_OFFSETS, axis=1, keepdims=True)


def cache_by_mask[*Arguments, Result](
    function: Callable[[Mask, *Arguments], Result],
) -> Callable[[Mask, *Arguments], Result]:
    """Cache the results of `function` for as long as its first argument exists, since every edit repeats the calls."""
    results: WeakKeyDictionary[Mask, dict[tuple[*Arguments], Result]] = WeakKeyDictionary()

    @functools.wraps(function)
    def get_result(mask: Mask, *arguments: *Arguments) -> Result:
        mask_results = results.setdefault(mask, {})
        if arguments not in mask_results:
            mask_results[arguments] = function(mask, *arguments)
        return mask_results[arguments]

    return get_result


@cache_by_mask
def sample_points(mask: Mask) -> Array:
    """Return up to about `MAX_SAMPLE_COUNT` LPS points that are spread evenly over `mask`."""
    stride = max(1, int(np.ceil(np.cbrt(mask.voxel_count / MAX_SAMPLE_COUNT))))
    indices = np.argwhere(mask.array[::stride, ::stride, ::stride]) * stride
    if not len(indices):
        indices = np.argwhere(mask.array)
    return mask.cropped.grid.array_to_points(indices) if len(indices) else np.empty((0, 3))


@cache_by_mask
def is_near_surface(lesion: Mask, containers: tuple[Mask, ...], distance_mm: float) -> bool:
    """Return whether `lesion` comes within about `distance_mm` of the surface of the union of `containers`."""
    return not _contains_points([*containers, lesion], _get_surrounding_points(lesion, distance_mm)).all()


@cache_by_mask
def is_near_masks(lesion: Mask, masks: tuple[Mask, ...], distance_mm: float) -> bool:
    """Return whether `lesion` comes within about `distance_mm` of any of `masks`."""
    return bool(_contains_points(masks, _get_surrounding_points(lesion, distance_mm)).any())


def _contains_points(masks: Sequence[Mask], points_lps: Array) -> Array:
    """Return for each point whether any of `masks` contains it."""
    is_inside = np.zeros(len(points_lps), bool)
    for mask in masks:
        if mask.voxel_count:
            indices = mask.cropped.grid.points_to_array(points_lps).round().astype(int)
            is_in_box = ((indices >= 0) & (indices < mask.array.shape)).all(axis=1)
            is_inside[is_in_box] |= mask.array[tuple(indices[is_in_box].T)]
    return is_inside


def _get_surrounding_points(lesion: Mask, distance_mm: float) -> Array:
    """Return points in every direction from `lesion`, at `distance_mm` and at half of it."""
    points = sample_points(lesion)
    origins = points[:: len(points) // MAX_PROBE_ORIGINS + 1]
    offsets = np.concatenate([_DIRECTIONS * distance_mm, _DIRECTIONS * distance_mm / 2])
    return np.reshape(origins[:, None] + offsets, (-1, 3))


def get_distance_mm(lesion: Mask, point_lps: Sequence[float]) -> float:
    """Return the distance from a point to the nearest part of `lesion`."""
    return float(np.linalg.norm(sample_points(lesion) - point_lps, axis=1).min())


@cache_by_mask
def get_relative_position(lesion: Mask, containers: tuple[Mask, ...]) -> tuple[Range, Range] | None:
    """Return the height and the depth that `lesion` spans, as fractions of the union of `containers`.

    Height runs from inferior (0) to superior (1). Depth runs from anterior (0) to posterior (1), at the level of the
    lesion. The result is None if the containers are empty.
    """
    container_points = np.concatenate([np.empty((0, 3)), *map(sample_points, containers)])
    if not len(container_points):
        return None
    points = sample_points(lesion)
    offsets = np.abs(container_points[:, 2] - points[:, 2].mean())
    slab_points = container_points[offsets <= offsets.min() + SLAB_HALF_THICKNESS_MM]
    return _normalize_range(points[:, 2], container_points[:, 2]), _normalize_range(points[:, 1], slab_points[:, 1])


def _normalize_range(values: Array, container_values: Array) -> Range:
    start = container_values.min()
    length = max(container_values.max() - start, 1)
    low, high = np.clip((np.percentile(values, [5, 95]) - start) / length, 0, 1)
    return float(low), float(high)
