"""Constrains the location model by the anatomy: by the organ that holds a lesion, and by its level in the body."""

import math
from collections.abc import Mapping

from EviGroundLib.core.locations import Lobe
from EviGroundLib.imaging import Mask
from EviGroundLib.language.location_confidence import Confidences
from EviGroundLib.language.locations import get_location_hierarchy

ORGAN_MASK_WEIGHT = 0.9
"""The weight of an organ's mask against the location model."""
LOCATION_BY_SEGMENT_ID = {
    "heart": "heart",
    "liver": "liver",
    "spleen": "spleen",
    "kidney_left": "left kidney",
    "kidney_right": "right kidney",
    "spine": "spine",
    "sternum": "sternum",
    "thyroid": "thyroid gland",
}
# The levels that a region can occupy, from the lowest point of the lungs.
_MIN_HEIGHT_ABOVE_BASE_MM = {"chest": -80, "head and neck": 60}
_MAX_HEIGHT_ABOVE_BASE_MM = {"abdomen": 170, "pelvis": -70, "lower limb": -180}


def assign_to_organ(confidences: Confidences, lesion: Mask, organs: Mapping[str, Mask]) -> Confidences:
    """Give most of the probability to the organ that holds most of `lesion`. `organs` are keyed by location."""
    for location, organ in organs.items():
        if organ.count_overlap(lesion) > lesion.voxel_count / 2:
            weights = {name: confidences.get(name, 0) + 1e-6 for name in get_location_hierarchy()[location]}
            total_weight = sum(weights.values())
            guided = {name: (1 - ORGAN_MASK_WEIGHT) * confidence for name, confidence in confidences.items()}
            for name, weight in weights.items():
                guided[name] = guided.get(name, 0) + ORGAN_MASK_WEIGHT * weight / total_weight
            return guided
    return confidences


def restrict_to_level(confidences: Confidences, z: float, lobes: Mapping[Lobe, Mask]) -> Confidences:
    """Remove the locations that cannot lie at the level `z`, given the lungs, and normalize the rest."""
    lung_levels = [mask.cropped.grid.corners[:, 2].min() for mask in lobes.values() if mask.voxel_count]
    if not lung_levels:
        return confidences
    height_mm = z - min(lung_levels)
    excluded: set[str] = set()
    for region in (*_MIN_HEIGHT_ABOVE_BASE_MM, *_MAX_HEIGHT_ABOVE_BASE_MM):
        lowest_mm = _MIN_HEIGHT_ABOVE_BASE_MM.get(region, -math.inf)
        highest_mm = _MAX_HEIGHT_ABOVE_BASE_MM.get(region, math.inf)
        if not lowest_mm <= height_mm <= highest_mm:
            excluded |= get_location_hierarchy()[region]
    possible = {name: 0 if name in excluded else confidence for name, confidence in confidences.items()}
    # If the model is sure of an impossible location, its other probabilities say little, and so stay low.
    total = max(sum(possible.values()), 0.25)
    return {name: confidence / total for name, confidence in possible.items()}
