"""The shapes of the schematic body in `body.toml`, and their rasterization."""

import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from EviGroundLib.core.locations import Side
from EviGroundLib.imaging import Array, Grid, Mask

type Warp = Callable[[Array], Array]
"""Maps LPS points of the schematic body to those of a subject."""

_SHOULDER_X_MM = 160
_SHOULDER_Z_MM = 265


@dataclass(frozen=True, eq=False)
class Shape:
    """A chain of ellipsoids. `body.toml` describes the fields."""

    centers: Array
    radii: Array
    tissue: str | None
    label_pattern: str | None
    location: str | None
    nearby_location: str | None
    parent_location: str | None
    is_arm: bool

    def rasterize(self, warp: Warp, grid: Grid, shift: ArrayLike = 0, scale: float = 1, arms_up: bool = False) -> Mask:
        """Draw the shape on `grid`, with its centers warped and shifted and its radii scaled."""
        centers = self.centers.copy()
        if self.is_arm and arms_up:
            centers[:, 0] = np.sign(centers[:, 0]) * _SHOULDER_X_MM
            centers[:, 2] = 2 * _SHOULDER_Z_MM - centers[:, 2]
        return rasterize_ellipsoids(warp(centers) + shift, self.radii * scale, grid)


@cache
def load_body_table() -> dict[str, Any]:
    """Read `body.toml`."""
    return tomllib.loads(files(__package__).joinpath("body.toml").read_text(encoding="utf-8"))


@cache
def load_structures() -> tuple[Shape, ...]:
    """Return the shapes of organs, bones and muscles."""
    rows = load_body_table()["structures"]
    return tuple(shape for name, row in rows.items() for shape in _parse_shapes(name, row))


@cache
def load_zones() -> tuple[Shape, ...]:
    """Return the shapes that assign a location without a tissue, such as nodal stations."""
    rows = load_body_table()["zones"]
    return tuple(shape for name, row in rows.items() for shape in _parse_shapes(name, {"location": name, **row}))


def rasterize_ellipsoids(centers_lps: Array, radii_mm: Array, grid: Grid) -> Mask:
    """Draw the union of ellipsoids on an axis-aligned `grid`."""
    box = grid.get_box_around(np.vstack([centers_lps - radii_mm, centers_lps + radii_mm]))
    cropped_grid = grid.crop(box)
    array = np.zeros(cropped_grid.shape, bool)
    for center, radii in zip(cropped_grid.points_to_array(centers_lps), radii_mm[:, ::-1] / grid.spacing, strict=True):
        start, stop = np.clip([center - radii, center + radii + 1], 0, cropped_grid.shape).astype(int)
        z, y, x = ((np.arange(start[axis], stop[axis]) - center[axis]) / radii[axis] for axis in range(3))
        array[tuple(map(slice, start, stop))] |= z[:, None, None] ** 2 + y[:, None] ** 2 + x**2 <= 1
    return Mask.from_array(array, grid, box)


def _parse_shapes(name: str, row: dict[str, Any]) -> Iterator[Shape]:
    """Yield the shape of a row, or one for each side if `name` contains "{side}"."""
    centers, radii = _sweep_ellipsoids(row)
    for side in (Side.RIGHT, Side.LEFT) if "{side}" in name else (None,):
        texts = {key: value.format(side=side) for key, value in row.items() if isinstance(value, str)}
        yield Shape(
            centers=centers * (-1 if side is Side.RIGHT else 1, 1, 1),
            radii=radii,
            tissue=texts.get("tissue"),
            label_pattern=texts.get("labels"),
            location=texts.get("location"),
            nearby_location=texts.get("nearby_location", texts.get("location")),
            parent_location=texts.get("parent_location"),
            is_arm=row.get("is_arm", False),
        )


def _sweep_ellipsoids(row: dict[str, Any]) -> tuple[Array, Array]:
    points = np.array(row["points"], float)
    arc_lengths = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
    ellipsoid_count = row.get("ellipsoid_count", 1 + round(2 * arc_lengths[-1] / min(row["radii"])))
    positions = np.linspace(0, arc_lengths[-1], ellipsoid_count)
    centers = np.column_stack([np.interp(positions, arc_lengths, coordinates) for coordinates in points.T])
    radii = np.outer(np.linspace(1, row.get("taper", 1), ellipsoid_count), row["radii"])
    copy_count, *step = row.get("repeat", (1, 0, 0, 0))
    repeated_centers = np.vstack([centers + index * np.array(step) for index in range(copy_count)])
    return repeated_centers, np.tile(radii, (copy_count, 1))
