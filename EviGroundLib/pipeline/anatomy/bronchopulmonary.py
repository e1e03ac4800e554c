"""Approximate bronchopulmonary segments, from a point's position within its lobe."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from EviGroundLib.core.locations import Lobe, Side
from EviGroundLib.imaging import Mask

_LOWER_LOBE_CENTERS = {
    "superior": (0.45, 0.75, 0.76),
    "medial_basal": (0.3, 0.45, 0.3),
    "anterior_basal": (0.7, 0.3, 0.3),
    "lateral_basal": (0.8, 0.65, 0.28),
    "posterior_basal": (0.42, 0.85, 0.28),
}

# The typical center of each segment, as fractions of the lobe's bounding box: lateral, posterior and superior.
SEGMENT_CENTERS = {
    Lobe.RUL: {"apical": (0.45, 0.58, 0.8), "posterior": (0.6, 0.75, 0.42), "anterior": (0.5, 0.3, 0.38)},
    Lobe.RML: {"lateral": (0.72, 0.55, 0.55), "medial": (0.42, 0.28, 0.5)},
    Lobe.RLL: _LOWER_LOBE_CENTERS,
    Lobe.LUL: {
        "apicoposterior": (0.45, 0.66, 0.78),
        "anterior": (0.45, 0.27, 0.62),
        "superior_lingular": (0.72, 0.4, 0.42),
        "inferior_lingular": (0.7, 0.25, 0.18),
    },
    Lobe.LLL: _LOWER_LOBE_CENTERS,
}


def locate_segment(lobes: Mapping[Lobe, Mask], lobe: Lobe, point_lps: ArrayLike) -> str | None:
    """Return the segment of `lobe` whose typical center is nearest to `point_lps`, or None if the lobe is empty."""
    if not lobes[lobe].voxel_count:
        return None
    corners = lobes[lobe].cropped.grid.corners
    fractions = (np.asarray(point_lps) - corners.min(axis=0)) / np.ptp(corners, axis=0)
    if lobe.side is Side.RIGHT:
        fractions[0] = 1 - fractions[0]
    centers = SEGMENT_CENTERS[lobe]
    return min(centers, key=lambda segment: float(np.linalg.norm(fractions - centers[segment])))
