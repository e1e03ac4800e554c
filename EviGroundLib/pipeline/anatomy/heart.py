"""The cardiothoracic ratio."""

import numpy as np

from EviGroundLib.core.measurements import Caliper
from EviGroundLib.imaging import Mask
from EviGroundLib.pipeline.anatomy.body import SPACING_MM, Body

MIN_HEART_ML = 250
MIN_HEMITHORAX_ML = 400
_FIELD_MARGIN_MM = 3


def measure_cardiothoracic_ratio(body: Body) -> tuple[float, Caliper] | None:
    """Return the widest transverse diameter of the heart over that of the thoracic cavity, with the heart's caliper.

    The result is None if a lung is missing, or if the scanned field cuts off the heart or the thorax.
    """
    heart = body.get_mask("heart")
    hemithoraces = [body.get_mask("hemithorax_right"), body.get_mask("hemithorax_left")]
    if heart.volume_ml < MIN_HEART_ML or min(mask.volume_ml for mask in hemithoraces) < MIN_HEMITHORAX_ML:
        return None
    heart_caliper = _find_widest_caliper(heart)
    thorax_caliper = _find_widest_caliper(Mask.union(hemithoraces))
    points = [heart_caliper.start_lps, heart_caliper.end_lps, thorax_caliper.start_lps, thorax_caliper.end_lps]
    if not all(body.is_scanned(np.array(point), _FIELD_MARGIN_MM) for point in points):
        return None
    heart_width_mm = heart_caliper.end_lps[0] - heart_caliper.start_lps[0]
    return heart_width_mm / (thorax_caliper.end_lps[0] - thorax_caliper.start_lps[0]), heart_caliper


def _find_widest_caliper(mask: Mask) -> Caliper:
    """Return a transverse line between the rightmost and the leftmost border of the widest axial slice."""
    projection = mask.array.any(axis=1)
    right_columns = projection.argmax(axis=1)
    left_columns = projection.shape[1] - 1 - projection[:, ::-1].argmax(axis=1)
    widths = (left_columns - right_columns) * projection.any(axis=1)
    widest_levels = np.flatnonzero(widths == widths.max())
    level = widest_levels[len(widest_levels) // 2]
    row = np.nonzero(mask.array[level])[0].mean()
    start, end = mask.cropped.grid.array_to_points(
        [(level, row, right_columns[level]), (level, row, left_columns[level])]
    )
    half_voxel = np.array([SPACING_MM / 2, 0, 0])
    return Caliper(start_lps=tuple((start - half_voxel).tolist()), end_lps=tuple((end + half_voxel).tolist()))
