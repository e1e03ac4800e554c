"""Pneumothorax: air without vessels, against the wall of the pleural cavity."""

import numpy as np
from scipy import ndimage

from EviGroundLib.evidence.interfaces import Detection
from EviGroundLib.imaging import AIR_HU, Mask
from EviGroundLib.imaging.mask import components
from EviGroundLib.pipeline.anatomy.body import Body

LABEL = "pneumothorax"
AIR_MARGIN_HU = 35  # above the air in the trachea; even fully inflated lung is denser
MAX_AIR_HU = -940
MIN_POCKET_ML = 2
MIN_CONFIRMED_ML = 50
DEFINITE_SCORE = 0.9
INDETERMINATE_SCORE = 0.4
_CUBE = np.ones((2, 2, 2), bool)


def detect_pneumothorax(body: Body) -> list[Detection] | None:
    """Return the subpleural air pockets of each side, or None if the anatomy model cannot classify them.

    A pocket is definite if the model labels MIN_CONFIRMED_ML of it as pneumothorax. Any other pocket may be a bulla.
    """
    tracheal_hu = body.get_interior_hu("trachea", margin_voxels=1)
    if not body.has_mask(LABEL) or not len(tracheal_hu):
        return None
    air_hu = min(max(float(np.median(tracheal_hu)), AIR_HU) + AIR_MARGIN_HU, MAX_AIR_HU)
    detections = []
    for side in ("right", "left"):
        pockets = _find_air_pockets(body, body.get_mask(f"hemithorax_{side}"), air_hu)
        if pockets:
            mask = Mask.union(pockets)
            is_definite = (mask & body.get_mask(LABEL)).volume_ml >= MIN_CONFIRMED_ML
            detections.append(Detection(LABEL, mask, DEFINITE_SCORE if is_definite else INDETERMINATE_SCORE))
    return detections


def _find_air_pockets(body: Body, hemithorax: Mask, air_hu: float) -> list[Mask]:
    """Return the pockets of air, at least two voxels thick, that reach the wall of `hemithorax`."""
    if not hemithorax.voxel_count:
        return []
    grid = hemithorax.cropped.grid
    is_air = ndimage.binary_opening((body.scan.resample_linear(grid).array < air_hu) & hemithorax.array, _CUBE)
    wall = Mask.from_array(hemithorax.array & ~ndimage.minimum_filter(hemithorax.array, 5, mode="constant"), grid)
    return [
        pocket.resample_to(body.grid)
        for pocket in components(is_air, grid)
        if pocket.volume_ml >= MIN_POCKET_ML and pocket.count_overlap(wall)
    ]
