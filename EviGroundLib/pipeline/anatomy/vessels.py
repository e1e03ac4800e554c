"""Diameters of the thoracic aorta and the pulmonary trunk, perpendicular to the vessel."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from EviGroundLib.core.measurements import Caliper
from EviGroundLib.imaging import AIR_HU, Array, Grid, Mask, Volume

AORTIC_ROOT_FRACTION = 0.55  # the sinuses of Valsalva are wider than the tubular aorta, and have other limits
FAT_HU = -90
UNENHANCED_HU = 35
MIN_DIAMETER_MM = 12
MIN_ROUNDNESS = 0.6  # shortest chord / longest chord; a section that is less round is a segmentation error
_SPACING_MM = 1.25
_RAY_COUNT = 32
_RAY_STEPS_MM = np.arange(0, 50, 0.5)
_NORMAL_COUNT = 80


@dataclass(frozen=True)
class Diameter:
    length_mm: float
    caliper: Caliper


@dataclass(frozen=True)
class Vessel:
    """How one segment is measured."""

    segment_id: str
    neighbor_ids: tuple[str, ...] = ()
    """The segments that continue its lumen."""
    skipped_fraction: float = 0
    """The fraction of its height, from the inferior end, that is not measured."""
    may_hold_thrombus: bool = False
    """Whether unenhanced tissue within the segment counts toward the diameter."""
    is_measured_at_widest: bool = True
    """False for the pulmonary trunk, which is measured transversely before its bifurcation."""


VESSELS = (
    Vessel("ascending_aorta", neighbor_ids=("aortic_arch",), skipped_fraction=AORTIC_ROOT_FRACTION),
    Vessel("aortic_arch", neighbor_ids=("ascending_aorta", "descending_aorta"), may_hold_thrombus=True),
    Vessel("descending_aorta", neighbor_ids=("aortic_arch",), may_hold_thrombus=True),
    Vessel("pulmonary_trunk", is_measured_at_widest=False),
)


def measure_diameter(scan: Volume, segments: Mapping[str, Mask], vessel: Vessel) -> Diameter | None:
    """Return a chord of a perpendicular section of `vessel`, or None if it is missing or not tubular."""
    if vessel.segment_id not in segments or not segments[vessel.segment_id].voxel_count:
        return None
    grid = Grid.create_axis_aligned(segments[vessel.segment_id].cropped.grid.corners, (_SPACING_MM,) * 3, margin_mm=10)
    is_measured = segments[vessel.segment_id].resample_to(grid).within()
    levels = np.flatnonzero(is_measured.any(axis=(1, 2)))
    is_measured[levels[: int(vessel.skipped_fraction * len(levels))]] = False
    if not is_measured.any():
        return None
    parts = [segments[name].resample_to(grid) for name in (vessel.segment_id, *vessel.neighbor_ids) if name in segments]
    # The segment can overshoot into fat, so the wall is where the attenuation falls halfway to that of fat.
    hu = ndimage.uniform_filter(scan.resample_linear(grid, AIR_HU).array, 3)
    interior_hu = UNENHANCED_HU if vessel.may_hold_thrombus else np.median(hu[is_measured])
    is_lumen = Mask.union(parts).within() & (hu > (interior_hu + FAT_HU) / 2)
    lumen = Volume(ndimage.uniform_filter(is_lumen.astype(np.float32), 3), grid)
    center_lps = _find_section_center(lumen, is_measured, vessel.is_measured_at_widest)
    return None if center_lps is None else _measure_smallest_section(lumen, center_lps, vessel.is_measured_at_widest)


def _find_section_center(lumen: Volume, is_measured: Array, is_widest: bool) -> Array | None:
    """Return the center of the largest inscribed sphere, or of the vessel's distal half."""
    radii_mm = ndimage.distance_transform_edt(lumen.array[::2, ::2, ::2] > 0.5, 2 * _SPACING_MM)
    radii_mm = ndimage.gaussian_filter(radii_mm, 0.7) * is_measured[::2, ::2, ::2]
    if not radii_mm.any():
        return None
    if is_widest:
        return lumen.grid.array_to_points(2 * np.array(np.unravel_index(radii_mm.argmax(), radii_mm.shape)))
    core = np.argwhere(radii_mm > 0.6 * radii_mm.max())
    progress = core[:, 0] + core[:, 1]  # the trunk runs upward and backward
    return lumen.grid.array_to_points(2 * core[progress >= np.median(progress)].mean(axis=0))


def _measure_smallest_section(lumen: Volume, center_lps: Array, use_median_chord: bool) -> Diameter | None:
    """Measure the plane through `center_lps` with the smallest area, which is perpendicular to the vessel."""
    directions = _create_ray_directions()
    plane_directions = directions[(_cast_rays(lumen, center_lps, directions) ** 2).sum(axis=1).argmin()]
    center_lps = center_lps + 2 * (_cast_rays(lumen, center_lps, plane_directions)[:, None] * plane_directions).mean(
        axis=0
    )
    ends = center_lps + _cast_rays(lumen, center_lps, plane_directions)[:, None] * plane_directions
    starts, stops = np.split(ends, 2)
    chords_mm = np.linalg.norm(stops - starts, axis=1)
    index = np.argsort(chords_mm)[len(chords_mm) // 2] if use_median_chord else 0  # the first chord is transverse
    if chords_mm[index] < MIN_DIAMETER_MM or chords_mm.min() < MIN_ROUNDNESS * chords_mm.max():
        return None
    caliper = Caliper(start_lps=tuple(starts[index].tolist()), end_lps=tuple(stops[index].tolist()))
    return Diameter(length_mm=float(chords_mm[index]), caliper=caliper)


def _create_ray_directions() -> Array:
    """Return unit vectors of shape (planes, rays, 3), for planes whose normals cover a hemisphere evenly."""
    heights = (np.arange(_NORMAL_COUNT) + 0.5) / _NORMAL_COUNT
    azimuths = np.arange(_NORMAL_COUNT) * np.pi * (3 - np.sqrt(5))
    horizontal = np.column_stack([-np.sin(azimuths), np.cos(azimuths), np.zeros(_NORMAL_COUNT)])
    radii = np.sqrt(1 - heights**2)
    normals = np.column_stack([radii * np.cos(azimuths), radii * np.sin(azimuths), heights])
    angles = np.linspace(0, 2 * np.pi, _RAY_COUNT, endpoint=False)[:, None]
    return np.asarray(np.cos(angles) * horizontal[:, None] + np.sin(angles) * np.cross(normals, horizontal)[:, None])


def _cast_rays(lumen: Volume, center_lps: Array, directions: Array) -> Array:
    """Return the distance from `center_lps` to the wall along each direction."""
    indices = lumen.grid.points_to_array(center_lps + directions[..., None, :] * _RAY_STEPS_MM[:, None])
    is_inside = ndimage.map_coordinates(lumen.array, np.moveaxis(indices, -1, 0), order=1) > 0.5
    step_counts = np.logical_and.accumulate(is_inside, axis=-1).sum(axis=-1)
    return np.asarray((step_counts - 0.5) * _RAY_STEPS_MM[1])
