"""Bodies as maps of tissue and location: fully schematic, or a real label map completed with the schematic body."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.interpolate import RBFInterpolator

from EviGroundLib.core.locations import Side
from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Array, Grid, Mask, Volume
from EviGroundLib.imaging.mask import split_labels
from EviGroundLib.language.locations import get_location_hierarchy
from EviGroundLib.models.pet_captioning.synthetic.shapes import Warp, load_body_table, load_structures, load_zones

SPACING_MM = 3.0
TISSUES = tuple(load_body_table()["tissues"])
LOCATIONS = ("", *get_location_hierarchy())
STRUCTURES = load_structures()
"""A structure's label is its index plus 1."""

_BOUNDS_LPS = np.array([[-245, -200, -560], [245, 105, 575]])
_ABDOMINAL_WALL_MM = 15
_ARMS_UP_PROBABILITY = 0.6
_MIN_LANDMARK_COUNT = 8


@dataclass(frozen=True, eq=False)
class Body:
    """Maps on `grid`.

    Attributes:
        tissue_indices: Indices into `TISSUES`. A voxel in no structure is fat.
        location_indices: Indices into `LOCATIONS`.
        depth_mm: The depth below the outer surface of the muscles; negative outside it.
    """

    grid: Grid
    tissue_indices: Array
    location_indices: Array
    depth_mm: Array


def sample_schematic_body(rng: Generator) -> Body:
    """Sample a body habitus, and a small displacement and scale of each structure."""
    control_axes = map(np.linspace, *_BOUNDS_LPS, (4, 3, 8))
    control_points = np.stack(np.meshgrid(*control_axes), axis=-1).reshape(-1, 3)
    moved_points = control_points * rng.uniform(0.9, 1.1, 3) + rng.normal(0, 7, control_points.shape)
    warp = RBFInterpolator(control_points, moved_points)
    grid = Grid.create_axis_aligned(_BOUNDS_LPS * 1.05, (SPACING_MM,) * 3)
    labels = np.zeros(grid.shape, np.uint8)
    arms_up = rng.random() < _ARMS_UP_PROBABILITY
    for label, shape in enumerate(STRUCTURES, start=1):
        variability = 0.3 if shape.tissue in ("bone", "brain") else 1
        shift = rng.normal(0, 3 * variability, 3)
        scale = 1 + variability * rng.uniform(-0.12, 0.12)
        mask = shape.rasterize(warp, grid, shift, scale, arms_up)
        labels[mask.box][mask.array] = label
    return _build_body(labels, grid, warp)


def create_body_from_map(rng: Generator, label_map: Volume, label_names: Mapping[int, str], path: Path) -> Body:
    """Complete a TotalSegmentator map with the schematic muscles, and with all structures beyond its field."""
    structure_labels = np.zeros(max(label_map.array.max(), *label_names) + 1, np.uint8)
    for label, name in label_names.items():
        structure_labels[label] = _find_structure_label(name)
    structure_map = Volume(structure_labels[label_map.array], label_map.grid)
    warp = _fit_warp(structure_map, path)
    grid = Grid.create_axis_aligned(np.vstack([warp(_BOUNDS_LPS), label_map.grid.corners]), (SPACING_MM,) * 3)
    # The offset of 1 distinguishes the map's background from the voxels outside its field.
    offset_labels = Volume(structure_map.array + 1, label_map.grid).resample_nearest(grid).array
    thigh_scale = rng.uniform(0.9, 1.5)
    arms_up = rng.random() < _ARMS_UP_PROBABILITY
    labels = np.zeros(grid.shape, np.uint8)
    for label, shape in enumerate(STRUCTURES, start=1):
        scale = 1.0
        if "thigh" in (shape.location or ""):
            scale = thigh_scale
        elif shape.tissue == "muscle":
            scale = rng.uniform(0.85, 1.2)
        mask = shape.rasterize(warp, grid, scale=scale, arms_up=arms_up)
        is_in_label_maps = shape.label_pattern is not None or shape.tissue == "bone"
        voxels = mask.array & (offset_labels[mask.box] == 0) if is_in_label_maps else mask.array
        labels[mask.box][voxels] = label
    return _build_body(np.where(offset_labels > 1, offset_labels - 1, labels), grid, warp)


def _find_structure_label(name: str) -> int:
    for label, shape in enumerate(STRUCTURES, start=1):
        if shape.label_pattern and re.fullmatch(shape.label_pattern, name):
            return label
    return 0


def _fit_warp(structure_map: Volume, path: Path) -> Warp:
    """Fit a smooth map from the schematic structures' centroids to those of the real ones that are not truncated."""
    grid = Grid.create_axis_aligned(_BOUNDS_LPS, (4, 4, 4))
    landmark_pairs = []
    for label, mask in split_labels(structure_map):
        axis = mask.grid.axial_axis
        if mask.box[axis].start > 1 and mask.box[axis].stop < mask.grid.shape[axis] - 1:
            pattern = STRUCTURES[label - 1].label_pattern
            parts = [shape.rasterize(np.asarray, grid) for shape in STRUCTURES if shape.label_pattern == pattern]
            landmark_pairs.append((Mask.union(parts).centroid_lps, mask.centroid_lps))
    if len(landmark_pairs) < _MIN_LANDMARK_COUNT:
        raise InputError(
            f"{path} must have at least {_MIN_LANDMARK_COUNT} whole structures with TotalSegmentator's names, "
            f"got {len(landmark_pairs)}."
        )
    schematic_points, real_points = np.array(landmark_pairs).transpose(1, 0, 2)
    scale = real_points.std(axis=0) / schematic_points.std(axis=0)
    # Without a linear term, the tilt of a short map is not extrapolated to the head and the knees.
    residuals = real_points - schematic_points * scale
    interpolate_residual = RBFInterpolator(
        schematic_points, residuals, smoothing=0.5, kernel="gaussian", epsilon=1 / 130, degree=0
    )
    return lambda points: points * scale + interpolate_residual(points)


def _build_body(labels: Array, grid: Grid, warp: Warp) -> Body:
    """Derive the body surface, and a tissue and a location for every voxel, from structure labels."""
    coarse_labels = labels[::2, ::2, ::2]
    coarse_depth_mm = _compute_coarse_depth(coarse_labels)
    depth_mm = upsample_by_two(ndimage.gaussian_filter(coarse_depth_mm.astype(np.float32), 0.7), grid.shape)
    for axis in range(3):
        depth_mm = ndimage.uniform_filter1d(depth_mm, 2, axis)

    nearest_indices = ndimage.distance_transform_edt(coarse_labels == 0, return_distances=False, return_indices=True)
    nearest_labels = coarse_labels[tuple(nearest_indices)]
    nearby_location_indices = [LOCATIONS.index(shape.nearby_location or "") for shape in STRUCTURES]
    nearby_locations = _map_labels(nearest_labels, nearby_location_indices)
    is_abdominal = np.isin(nearby_locations, _get_contained_indices("abdomen"))
    nearby_locations[is_abdominal & (coarse_depth_mm <= _ABDOMINAL_WALL_MM)] = LOCATIONS.index("abdominal wall")
    structure_locations = _map_labels(labels, [LOCATIONS.index(shape.location or "") for shape in STRUCTURES])
    tissues = _map_labels(labels, [TISSUES.index(shape.tissue) for shape in STRUCTURES])
    tissues[labels == 0] = TISSUES.index("fat")

    locations = np.where(structure_locations, structure_locations, upsample_by_two(nearby_locations, grid.shape))
    body = Body(grid=grid, tissue_indices=tissues, location_indices=locations, depth_mm=depth_mm)
    _assign_zones(body, (structure_locations == 0) & (tissues != TISSUES.index("air")), warp)
    _assign_pleura(body)
    return body


def upsample_by_two(coarse: Array, shape: Sequence[int]) -> Array:
    """Repeat each voxel along each axis, and crop to `shape`."""
    return coarse.repeat(2, 0).repeat(2, 1).repeat(2, 2)[tuple(map(slice, shape))]


def _compute_coarse_depth(coarse_labels: Array) -> Array:
    """Return the signed distance from a closed surface around all structures."""
    is_inside = ndimage.gaussian_filter((coarse_labels > 0).astype(np.float32), 2) > 0.2
    # No structure surrounds the abdomen, so its organs are dilated to close it in front and at the sides.
    is_abdominal = _map_labels(coarse_labels, [shape.tissue in ("bowel", "liver", "cartilage") for shape in STRUCTURES])
    is_inside |= ndimage.gaussian_filter(is_abdominal.astype(np.float32), 4) > 0.12
    is_inside = ndimage.binary_fill_holes(ndimage.binary_closing(is_inside, iterations=2) | is_inside, axes=(1, 2))
    spacing_mm = 2 * SPACING_MM
    return ndimage.distance_transform_edt(is_inside, spacing_mm) - ndimage.distance_transform_edt(
        ~is_inside, spacing_mm
    )


def _assign_zones(body: Body, is_unassigned: Array, warp: Warp) -> None:
    for zone in load_zones():
        mask = zone.rasterize(warp, body.grid)
        locations = body.location_indices[mask.box]
        is_eligible = (
            locations == LOCATIONS.index(zone.parent_location) if zone.parent_location else is_unassigned[mask.box]
        )
        locations[mask.array & is_eligible] = LOCATIONS.index(zone.location)


def _assign_pleura(body: Body) -> None:
    """Label the surface of each lung as pleura, except where it faces the mediastinum or a hilum."""
    central_indices = _get_contained_indices("mediastinum", "hilum")
    for side in (Side.RIGHT, Side.LEFT):
        lung_indices = [LOCATIONS.index(name) for name in get_location_hierarchy()[f"{side} lung"]]
        lung = Mask.from_array(np.isin(body.location_indices, lung_indices), body.grid)
        box = lung.get_padded_box(2)
        is_lung = lung.within(box)
        locations = body.location_indices[box]
        is_surface = is_lung & ~ndimage.binary_erosion(ndimage.binary_closing(is_lung))
        is_central = ndimage.binary_dilation(np.isin(locations, central_indices), iterations=3)
        locations[is_surface & ~is_central] = LOCATIONS.index(f"{side} pleura")


def _get_contained_indices(*regions: str) -> list[int]:
    hierarchy = get_location_hierarchy()
    leaf_locations = frozenset[str]().union(*(hierarchy[region] for region in regions))
    return [index for index, name in enumerate(LOCATIONS) if name and hierarchy[name] <= leaf_locations]


def _map_labels(labels: Array, value_by_structure: Sequence[int]) -> Array:
    return np.array([0, *value_by_structure], np.uint8)[labels]
