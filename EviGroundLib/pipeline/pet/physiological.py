"""Tells normal FDG uptake and excretion from lesions, and measures the reference SUVs."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from EviGroundLib.core.candidates import UptakeCandidate
from EviGroundLib.imaging import Mask, Volume
from EviGroundLib.language.locations import get_leaf_locations, get_location_hierarchy

MAX_VARIABLE_ORGAN_SUV = 8
"""Above this SUVmax, uptake in the gut or the throat is reported although it can be normal."""
MIN_DIFFUSE_VOLUME_ML = 300
MAX_DIFFUSE_SUV_MEAN = 4
_VARIABLE_ORGANS = (
    "stomach",
    "bowel",
    "oral cavity",
    "larynx",
    "palatine tonsil",
    "parotid gland",
    "submandibular gland",
)
_DIFFUSE_ORGANS = ("liver", "spleen")
_MIN_PROBABILITY = 0.5
# PERCIST's regions: a sphere of 3 cm in the liver, and the central 1 cm of the descending aorta.
_LIVER_RADIUS_MM = 15
_AORTIC_WALL_MARGIN_MM = 5


def is_physiological(lesion: UptakeCandidate) -> bool:
    """Return whether a hot spot is more likely than not normal uptake or excretion of FDG."""
    if not lesion.location_predictions:
        return False
    normal_locations = {name for name, location in get_leaf_locations().items() if location.tissue == "normal"}
    organs: list[str] = []
    if lesion.uptake.suv_max < MAX_VARIABLE_ORGAN_SUV:
        organs += _VARIABLE_ORGANS
    if lesion.uptake.volume_ml > MIN_DIFFUSE_VOLUME_ML and lesion.uptake.suv_mean < MAX_DIFFUSE_SUV_MEAN:
        organs += _DIFFUSE_ORGANS
    normal_locations.update(*(get_location_hierarchy()[organ] for organ in organs))
    predictions = lesion.location_predictions
    probability = sum(prediction.confidence for prediction in predictions if prediction.location in normal_locations)
    return predictions[0].location in normal_locations or probability > _MIN_PROBABILITY


def measure_reference_suvs(pet: Volume, anatomy_segments: Mapping[str, Mask]) -> dict[str, float | None]:
    """Return the SUV of the liver and of the blood pool. The median ignores a lesion within the region."""
    suvs: dict[str, float | None] = {"liver_suv": None, "blood_pool_suv": None}
    liver = _resample_segment(anatomy_segments.get("liver"), pet)
    if liver:
        depth_mm = _measure_depth_mm(liver)
        if depth_mm.max() >= _LIVER_RADIUS_MM:
            center = np.unravel_index(depth_mm.argmax(), depth_mm.shape)
            offsets_mm = (np.moveaxis(np.indices(depth_mm.shape), 0, -1) - center) * pet.grid.spacing
            sphere = np.linalg.norm(offsets_mm, axis=-1) <= _LIVER_RADIUS_MM
            suvs["liver_suv"] = float(np.median(pet.array[liver.box][sphere]))
    aorta = _resample_segment(anatomy_segments.get("descending_aorta"), pet)
    if aorta:
        lumen = _measure_depth_mm(aorta) > _AORTIC_WALL_MARGIN_MM
        if lumen.any():
            suvs["blood_pool_suv"] = float(np.median(pet.array[aorta.box][lumen]))
    return suvs


def _resample_segment(mask: Mask | None, pet: Volume) -> Mask | None:
    resampled = mask.resample_to(pet.grid) if mask else None
    return resampled if resampled and resampled.voxel_count else None


def _measure_depth_mm(mask: Mask) -> np.ndarray:
    return ndimage.distance_transform_edt(np.pad(mask.array, 1), mask.grid.spacing)[1:-1, 1:-1, 1:-1]
