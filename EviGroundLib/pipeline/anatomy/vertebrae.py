"""Approximate vertebral levels: a standard column, fitted to the intervertebral discs."""

import itertools

import numpy as np
from scipy import ndimage

from EviGroundLib.imaging import Array
from EviGroundLib.pipeline.anatomy.body import Body

# The typical distance from the disc above each vertebra to the disc below it.
HEIGHTS_MM = {
    "C5": 17, "C6": 17, "C7": 18.5,
    "T1": 20, "T2": 21.5, "T3": 21.5, "T4": 22, "T5": 22.5, "T6": 23,
    "T7": 23.5, "T8": 24.5, "T9": 25.5, "T10": 27.5, "T11": 29.5, "T12": 32,
    "L1": 34, "L2": 35.5, "L3": 36.5,
}  # fmt: skip
BODY_OFFSET_MM = 22  # from the center of the spinal canal forward to that of the vertebral body
_SCALES = np.arange(0.84, 1.17, 0.01)
_SHIFTS_MM = np.arange(-10, 11)


def locate_vertebrae(body: Body) -> dict[str, Array]:
    """Return the center of each vertebral body, counted from the top of T1 at the apex of the lungs.

    The result is empty if the apex is not in view. A level can be wrong by one vertebra.
    """
    cord = body.get_points("spinal_cord")
    lungs = np.vstack([body.get_points("hemithorax_right"), body.get_points("hemithorax_left")])
    if len(np.unique(cord[:, 2])) < 20 or not len(lungs):
        return {}
    apex = lungs[lungs[:, 2] == lungs[:, 2].max()]
    if not body.is_scanned(apex[0], margin_mm=2) and len(apex) > 200:
        return {}
    centerline = _trace_vertebral_bodies(cord)
    apex_position_mm = np.interp(-apex[0, 2], -centerline[:, 2], np.arange(len(centerline)))
    lateral_offsets = np.array([(x, y, 0) for x in (-6, -2, 2, 6) for y in (-3, 0, 3)])
    profile = body.sample_hu(centerline[:, None] + lateral_offsets).clip(0, 500).mean(axis=1)
    # A disc is darker than the end plates on either side of it.
    disc_response = ndimage.gaussian_filter1d(profile, 1.8, order=2)

    edges_mm = np.cumsum([0, *HEIGHTS_MM.values()])
    first_thoracic = list(HEIGHTS_MM).index("T1")
    edges_mm = edges_mm - edges_mm[first_thoracic]
    positions_mm = np.arange(len(centerline))
    columns = [apex_position_mm + shift + scale * edges_mm for scale, shift in itertools.product(_SCALES, _SHIFTS_MM)]
    discs_mm = max(columns, key=lambda column: np.interp(column, positions_mm, disc_response, 0, 0).sum())
    centers = ((discs_mm[1:] + discs_mm[:-1]) / 2).round().astype(int)
    return {
        f"{name} vertebra": centerline[center]
        for name, center in zip(HEIGHTS_MM, centers, strict=True)
        if 0 <= center < len(centerline)
    }


def _trace_vertebral_bodies(cord: Array) -> Array:
    """Return points 1 mm apart along the vertebral bodies, from superior to inferior."""
    levels = np.unique(cord[:, 2])[::-1]
    canal = np.array([cord[cord[:, 2] == level].mean(axis=0) for level in levels])
    canal[:, :2] = ndimage.gaussian_filter1d(canal[:, :2], 4, axis=0, mode="nearest")
    distances_mm = np.cumsum([0, *np.linalg.norm(np.diff(canal, axis=0), axis=1)])
    steps_mm = np.arange(distances_mm[-1])
    return np.column_stack([np.interp(steps_mm, distances_mm, axis) for axis in canal.T]) - (0, BODY_OFFSET_MM, 0)
