"""Rasterizes the contours of a DICOM RTSTRUCT."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pydicom

from EviGroundLib.imaging.grid import Array, Grid
from EviGroundLib.imaging.io.dicom_slices import get_text
from EviGroundLib.imaging.io.slabs import Plane, PlaneSpacing, Structure, find_distinct_levels, get_slice_axis

_MAX_COORDINATE_MM = 1e6
_REPEAT_TOLERANCE_PIXELS = 0.25
_REPEAT_AREA_TOLERANCE = 0.02


@dataclass(frozen=True)
class _Contour:
    points: Array
    is_xor: bool


def read_rt_structures(rtstruct: pydicom.Dataset, grid: Grid) -> tuple[list[Structure], PlaneSpacing]:
    """Return the structures that have closed contours, rasterized on the rows and columns of `grid`."""
    names = {int(roi.ROINumber): get_text(roi, "ROIName") for roi in rtstruct.StructureSetROISequence}
    contours_by_number = _read_contours(rtstruct)
    area_vectors = [_get_area_vector(item.points) for contours in contours_by_number.values() for item in contours]
    normal = max(area_vectors, key=lambda vector: vector @ vector, default=np.array([0.0, 0, 1]))
    normal = normal / np.linalg.norm(normal)

    structures = []
    for number, contours in contours_by_number.items():
        contour_levels = [float(contour.points.mean(axis=0) @ normal) for contour in contours]
        levels = find_distinct_levels(contour_levels)
        contours_by_level = defaultdict(list)
        for contour, level in zip(contours, contour_levels, strict=True):
            contours_by_level[levels[np.abs(levels - level).argmin()]].append(contour)
        planes = [_rasterize_plane(group, level, normal, grid) for level, group in contours_by_level.items()]
        structures.append(Structure(number=number, name=names.get(number) or f"ROI {number}", planes=planes))
    return structures, PlaneSpacing(normal=normal)


def _read_contours(rtstruct: pydicom.Dataset) -> dict[int, list[_Contour]]:
    """Read the closed contours of each ROI, without those that enclose no area."""
    contours_by_number = defaultdict(list)
    for roi in rtstruct.ROIContourSequence:
        for item in roi.get("ContourSequence") or []:
            geometric_type = get_text(item, "ContourGeometricType") or "CLOSED_PLANAR"
            if not geometric_type.startswith("CLOSED"):
                continue
            points = _read_points(item)
            if len(points) >= 3 and np.linalg.norm(_get_area_vector(points)) > 1e-9:
                contour = _Contour(points=points, is_xor=geometric_type.endswith("XOR"))
                contours_by_number[int(roi.ReferencedROINumber)].append(contour)
    return contours_by_number


def _read_points(contour: pydicom.Dataset) -> Array:
    """Parse the bytes of ContourData directly. That is faster, and a value over 64 kB has no usable VR."""
    element = contour.get_item("ContourData")
    content = (element.value if element else None) or b""
    points = np.array(content.strip(b"\0 ").split(b"\\") if content else [], float).reshape(-1, 3)
    if not (np.abs(points) < _MAX_COORDINATE_MM).all():
        raise ValueError("a contour point lies outside any patient")
    return points


def _get_area_vector(points: Array) -> Array:
    centered = points - points[0]
    vector: Array = np.cross(centered, np.roll(centered, -1, axis=0)).sum(axis=0) / 2
    return vector


def _rasterize_plane(contours: Sequence[_Contour], level: float, normal: Array, grid: Grid) -> Plane:
    """Rasterize on the scan's own rows and columns, so that a voxel is inside if its center is."""
    slice_axis = get_slice_axis(grid, normal)
    steps = grid.array_to_lps[:3, :3].T
    slice_step = steps[slice_axis] / (steps[slice_axis] @ normal)
    row_step, column_step = (step - (step @ normal) * slice_step for step in np.delete(steps, slice_axis, 0))
    grid_origin = grid.array_to_lps[:3, 3]
    origin = grid_origin + (level - grid_origin @ normal) * slice_step
    lattice = Grid.from_ijk_to_lps((), np.column_stack([column_step, row_step, normal]), origin)

    polygons = [lattice.points_to_array(contour.points)[:, 1:] for contour in contours]
    vertices = np.concatenate(polygons)
    plane_shape = np.delete(grid.shape, slice_axis)
    start = np.floor(vertices.min(axis=0)).clip(0, plane_shape).astype(int)
    stop = (np.ceil(vertices.max(axis=0)) + 1).clip(start, plane_shape).astype(int)
    polygons = _drop_repeated_polygons(polygons)
    fills = [_fill_polygon(polygon - start, stop - start) for polygon in polygons]
    pixels = np.logical_xor.reduce(fills) if contours[0].is_xor else _combine_fills(fills)
    return Plane(pixels=pixels, axes=np.array([column_step, row_step]), origin=lattice.array_to_points([0, *start]))


def _drop_repeated_polygons(polygons: Sequence[Array]) -> list[Array]:
    """Keep one of the polygons with the same bounds and area, whatever their first vertex and direction."""
    kept = []
    kept_bounds = np.empty((0, 4))
    kept_areas = np.empty(0)
    for polygon in polygons:
        bounds = np.concatenate([polygon.min(axis=0), polygon.max(axis=0)])
        area = np.linalg.norm(_get_area_vector(np.pad(polygon, ((0, 0), (0, 1)))))
        has_same_bounds = (np.abs(kept_bounds - bounds) <= _REPEAT_TOLERANCE_PIXELS).all(axis=1)
        if not (has_same_bounds & (np.abs(kept_areas - area) <= _REPEAT_AREA_TOLERANCE * area)).any():
            kept.append(polygon)
            kept_bounds = np.vstack([kept_bounds, bounds])
            kept_areas = np.append(kept_areas, area)
    return kept


def _combine_fills(fills: Sequence[Array]) -> Array:
    """Treat a contour within another as a hole, or as an island within a hole. Other contours add up."""
    pixels = np.zeros(fills[0].shape, bool)
    for fill in sorted(fills, key=np.count_nonzero, reverse=True):
        is_hole = pixels[fill].all()
        pixels[fill] = not is_hole
    return pixels


def _fill_polygon(polygon: Array, shape: Array) -> Array:
    """Return the pixels whose centers lie inside a polygon of (row, column) vertices, by the even-odd rule."""
    next_vertices = np.roll(polygon, 1, axis=0)
    row_indices = np.arange(shape[0])[:, None]
    rows, edges = np.nonzero((polygon[:, 0] <= row_indices) != (next_vertices[:, 0] <= row_indices))
    starts = polygon[edges]
    directions = next_vertices[edges] - starts
    crossing_columns = starts[:, 1] + (rows - starts[:, 0]) * directions[:, 1] / directions[:, 0]
    crossings = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(crossings, (rows, np.ceil(crossing_columns).clip(0, shape[1]).astype(int)), True)
    return np.logical_xor.accumulate(crossings, axis=1)[:, :-1]
