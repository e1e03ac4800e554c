"""Segments the lesion at a point of a CT."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from EviGroundLib.core.measurements import Point
from EviGroundLib.errors import InputError, translate_gpu_memory_error
from EviGroundLib.imaging import Mask
from EviGroundLib.imaging.io.scans import read_ct


@translate_gpu_memory_error()
def segment(ct: str | os.PathLike[str], *points: Sequence[float], exclude: Sequence[Sequence[float]] = ()) -> Mask:
    """Segment the lesion at a point, and return its mask on the grid of the scan.

    Args:
        ct: An image file, a DICOM directory, or one file of a DICOM series.
        points: One or more points in the lesion, in LPS millimeters.
        exclude: Points that are not in the lesion.

    Raises:
        InputError: The scan cannot be read, or a point is outside it, or there is no lesion at the point.
    """
    if not points:
        raise TypeError("give at least one point")
    include_points = [_validate_point(point) for point in points]
    exclude_points = [_validate_point(point) for point in exclude]
    scan = read_ct(Path(ct))

    from EviGroundLib.models.chest.refinement import load_click_segmenter

    return load_click_segmenter().segment_lesion(scan, include_points, exclude_points).mask


def _validate_point(point: Sequence[float]) -> Point:
    if len(point) != 3 or not all(map(math.isfinite, point)):
        raise InputError(f"A point must be three finite LPS coordinates, not {tuple(point)}.")
    return float(point[0]), float(point[1]), float(point[2])
