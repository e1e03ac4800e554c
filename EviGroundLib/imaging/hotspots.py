"""Segments the hot spots of a PET: at a clicked point, or as proposals over the whole scan."""

from collections.abc import Iterator, Sequence
from enum import StrEnum

import numpy as np
from scipy import ndimage

from EviGroundLib.errors import InputError
from EviGroundLib.imaging.grid import Array, Box
from EviGroundLib.imaging.mask import Mask
from EviGroundLib.imaging.volume import Volume


class Threshold(StrEnum):
    RELATIVE = "41% of the maximum"
    FIXED = "SUV 4"


RELATIVE_THRESHOLD = 0.41
FIXED_THRESHOLD_SUV = 4.0
CLICK_REACH_MM = 10
MIN_CLICK_SUV = 0.5
# After smoothing, a proposal reaches SUV 4, or this SUV and this multiple of its background.
MIN_PROPOSAL_SUV = 1.8
MIN_CONTRAST = 2.5
MAX_PROPOSALS = 100

_SMOOTHING_SIGMA_MM = 3.5
_BACKGROUND_RADIUS_MM = 25
_BACKGROUND_PERCENTILE = 70
_MAX_RELATIVE_THRESHOLD = 0.9
_THRESHOLD_STEP = 0.06
_SEARCH_RADII_MM = (40, 110, 250)
_MIN_LEAK_VOLUME_ML = 200
_MIN_LEAK_VOLUME_RATIO = 40
_MAX_ORGAN_SUV = 3.5  # a large region above this is itself the hot spot

VoxelIndex = tuple[int, ...]


def segment_hotspot_at(pet: Volume, point: Array, threshold: Threshold = Threshold.RELATIVE) -> Mask:
    """Segment the hot spot within `CLICK_REACH_MM` of an LPS `point`. Raise `InputError` if there is none."""
    box = _get_box_around_point(pet, point, max(CLICK_REACH_MM, *pet.grid.spacing))
    if not pet.array[box].size:
        raise InputError("That point is outside the PET.")
    peak = _find_maximum_in_box(pet, box)
    min_suv = FIXED_THRESHOLD_SUV if threshold is Threshold.FIXED else MIN_CLICK_SUV
    if pet.array[peak] < min_suv:
        raise InputError(
            f"There is no hot spot here: the SUV reaches {pet.array[peak]:.1f}, and {min_suv:g} is needed."
        )
    if threshold is Threshold.FIXED:
        return _grow_region(pet, peak, FIXED_THRESHOLD_SUV)
    return _segment_peak(pet, _find_local_maximum(pet, peak))


def propose_hotspots(pet: Volume, known: Sequence[Mask] = ()) -> Iterator[Mask]:
    """Yield the hot spots that do not touch a `known` mask, hottest first. They include normal organs."""
    smoothed = ndimage.gaussian_filter(pet.array, _SMOOTHING_SIGMA_MM / pet.grid.spacing)
    is_visited = np.zeros(pet.grid.shape, bool)
    for mask in known:
        _mark_visited(is_visited, mask)
    peaks = np.argwhere((smoothed >= MIN_PROPOSAL_SUV) & (smoothed == ndimage.maximum_filter(smoothed, 3)))
    proposal_count = 0
    for peak in map(tuple, peaks[np.argsort(-smoothed[*peaks.T], kind="stable")]):
        if proposal_count == MAX_PROPOSALS:
            return
        if is_visited[peak]:
            continue
        box = _get_box_around_point(pet, pet.grid.array_to_points(peak), _BACKGROUND_RADIUS_MM)
        background_suv = np.percentile(smoothed[box], _BACKGROUND_PERCENTILE)
        if smoothed[peak] < min(FIXED_THRESHOLD_SUV, MIN_CONTRAST * background_suv):
            is_visited[box] |= smoothed[box] == smoothed[peak]  # every voxel of a plateau is a peak
            continue
        unsmoothed_peak = _find_local_maximum(pet, peak)
        if is_visited[unsmoothed_peak]:
            continue
        mask = _segment_peak(pet, unsmoothed_peak)
        is_new = not is_visited[mask.box][mask.array].any()
        _mark_visited(is_visited, mask)
        if is_new:
            proposal_count += 1
            yield mask


def _mark_visited(is_visited: Array, mask: Mask) -> None:
    """Mark `mask` dilated by one voxel, so that the irregular edge of a hot organ is not proposed in pieces."""
    box = mask.get_padded_box(1)
    is_visited[box] |= ndimage.maximum_filter(mask.within(box), 3)


def _segment_peak(pet: Volume, peak: VoxelIndex) -> Mask:
    """Segment at 41% of the maximum, raised until the mask excludes a hotter neighbor and the surrounding organ."""
    peak_suv = pet.array[peak]
    mask = _grow_region(pet, peak, RELATIVE_THRESHOLD * peak_suv)
    background_suv = _get_leaked_organ_suv(pet, peak, mask)
    neighbor_masks: dict[VoxelIndex, Mask] = {}
    for fraction in np.arange(RELATIVE_THRESHOLD, _MAX_RELATIVE_THRESHOLD, _THRESHOLD_STEP):
        if background_suv or fraction > RELATIVE_THRESHOLD:
            mask = _grow_region(pet, peak, background_suv + fraction * (peak_suv - background_suv))
        neighbor_peak = _find_maximum(pet, mask)
        if pet.array[neighbor_peak] <= peak_suv:
            break
        if neighbor_peak not in neighbor_masks:
            neighbor_threshold = RELATIVE_THRESHOLD * pet.array[neighbor_peak]
            neighbor_masks[neighbor_peak] = _grow_region(pet, neighbor_peak, neighbor_threshold)
        is_same_lesion = neighbor_masks[neighbor_peak].within(tuple(slice(index, index + 1) for index in peak)).all()
        if is_same_lesion:
            return _segment_peak(pet, neighbor_peak)
    return mask


def _get_leaked_organ_suv(pet: Volume, peak: VoxelIndex, mask: Mask) -> float:
    """Return the SUV of the organ around `peak` if `mask` has leaked into that organ, and otherwise 0."""
    if mask.volume_ml < _MIN_LEAK_VOLUME_ML:
        return 0
    organ_suv = float(np.median(mask.get_values(pet)))
    if organ_suv >= min(pet.array[peak], _MAX_ORGAN_SUV):
        return 0
    core = _grow_region(pet, peak, organ_suv + RELATIVE_THRESHOLD * (pet.array[peak] - organ_suv))
    return organ_suv if mask.voxel_count > _MIN_LEAK_VOLUME_RATIO * core.voxel_count else 0


def _grow_region(pet: Volume, seed: VoxelIndex, min_suv: float) -> Mask:
    """Return the voxels of at least `min_suv` that are connected to `seed`. The search box widens as needed."""
    for radius_mm in _SEARCH_RADII_MM:
        box = _get_box_around_point(pet, pet.grid.array_to_points(seed), radius_mm)
        labels = ndimage.label(pet.array[box] >= min_suv)[0]
        seed_label = labels[tuple(index - extent.start for index, extent in zip(seed, box, strict=True))]
        mask = Mask.from_array(labels == seed_label, pet.grid, box)
        extents = zip(mask.get_padded_box(1), box, strict=True)
        if all(inner.start >= outer.start and inner.stop <= outer.stop for inner, outer in extents):
            break
    return mask


def _find_local_maximum(pet: Volume, start: VoxelIndex) -> VoxelIndex:
    """Follow the steepest ascent from `start`."""
    current = start
    while True:
        neighbor = _find_maximum_in_box(pet, tuple(slice(max(index - 1, 0), index + 2) for index in current))
        if pet.array[neighbor] <= pet.array[current]:
            return current
        current = neighbor


def _find_maximum_in_box(pet: Volume, box: Box) -> VoxelIndex:
    return _find_maximum(pet, Mask(np.ones(pet.array[box].shape, bool), box, pet.grid))


def _find_maximum(pet: Volume, mask: Mask) -> VoxelIndex:
    suv = np.where(mask.array, pet.array[mask.box], -np.inf)
    index_in_box = np.unravel_index(suv.argmax(), suv.shape)
    return tuple(int(index + extent.start) for index, extent in zip(index_in_box, mask.box, strict=True))


def _get_box_around_point(pet: Volume, point: Array, radius_mm: float) -> Box:
    center = pet.grid.points_to_array(point)
    radii = radius_mm / pet.grid.spacing
    return pet.grid.get_box_around(pet.grid.array_to_points([center - radii, center + radii]))
