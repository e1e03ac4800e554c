"""Calcium in the wall of the thoracic aorta and along the coronary arteries."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from EviGroundLib.imaging import AIR_HU, Array, Grid, Mask, Volume
from EviGroundLib.imaging.mask import components
from EviGroundLib.pipeline.anatomy.attenuation import MAX_UNENHANCED_BLOOD_HU, Attenuations
from EviGroundLib.pipeline.anatomy.body import SPACING_MM, Body
from EviGroundLib.pipeline.anatomy.heart import MIN_HEART_ML

CALCIUM_HU = 130  # Agatston's threshold
CONTRAST_MARGIN_HU = 200  # enhancement varies along the aorta, and in the veins beside it
MOTION_ARTIFACT_HU = 200  # cardiac motion makes bright spots at the border of the lung, up to this much above threshold
METAL_HU = 1800
NOISE_DEVIATIONS = 4.5
MAX_SENSITIVE_SLICE_SPACING_MM = 3.1
MAX_SENSITIVE_THRESHOLD_HU = 180
MIN_DEPOSIT_ML = 0.005
MAX_DEPOSIT_ML = 6
MIN_DEFINITE_VOLUME_MM3 = 50
MAX_CORONARY_DEPTH_MM = 16  # below the pericardium; the valves lie deeper
THORACIC_AORTA = ("ascending_aorta", "aortic_arch", "descending_aorta")
_SKELETON = ("spine", "sternum", "ribs_left", "ribs_right")
_GRID_SPACING_MM = (1.5, 1.25, 1.25)


@dataclass(frozen=True)
class Calcium:
    mask: Mask
    volume_mm3: float


def measure_aortic_calcium(body: Body, attenuations: Attenuations) -> Calcium | None:
    """Return the calcium of the thoracic aorta, or None if the scan neither shows nor excludes it."""
    parts = [body.get_mask(name) for name in THORACIC_AORTA]
    if attenuations.blood_hu is None:
        return None
    wall = _dilate(Mask.union(parts), 1) - _dilate(_get_union(body, ("trachea", "superior_vena_cava")), 1)
    is_complete = all(part.voxel_count for part in parts)
    return _find_calcium(body, wall, attenuations.blood_hu, is_complete and attenuations.is_unenhanced)


def measure_coronary_calcium(body: Body, attenuations: Attenuations) -> Calcium | None:
    """Return the calcium in the epicardial layer of the heart, or None if the scan neither shows nor excludes it."""
    heart = body.get_mask("heart")
    if heart.volume_ml < MIN_HEART_ML or not attenuations.is_unenhanced or attenuations.blood_hu is None:
        return None
    depth_mm = ndimage.distance_transform_edt(np.pad(heart.array, 1), SPACING_MM)[1:-1, 1:-1, 1:-1]
    layer = Mask.from_array(heart.array & (depth_mm <= MAX_CORONARY_DEPTH_MM), body.grid, heart.box)
    excluded = _get_union(body, (*THORACIC_AORTA, "superior_vena_cava", "esophagus", "trachea"))
    is_complete = heart.box[0].start > 0 and heart.box[0].stop < body.grid.shape[0]
    return _find_calcium(body, layer - _dilate(excluded, 2), attenuations.blood_hu, is_complete)


def _find_calcium(body: Body, region: Mask, blood_hu: float, can_exclude: bool) -> Calcium | None:
    """Find the dense deposits that lie mostly in `region`. Bone and devices extend beyond it, or are too dense."""
    region -= _get_union(body, _SKELETON)
    if not region.voxel_count:
        return None
    is_unenhanced = blood_hu <= MAX_UNENHANCED_BLOOD_HU
    grid = Grid.create_axis_aligned(region.cropped.grid.corners, _GRID_SPACING_MM, margin_mm=8)
    hu = body.scan.resample_linear(grid, AIR_HU)
    blood_pool = _get_union(
        body, ("ascending_aorta", "descending_aorta", "heart") if is_unenhanced else ("descending_aorta",)
    )
    noise_hu = _estimate_noise_hu(blood_pool.resample_to(grid).get_values(hu))
    threshold_hu = max(
        CALCIUM_HU, blood_hu + (0 if is_unenhanced else CONTRAST_MARGIN_HU) + NOISE_DEVIATIONS * noise_hu
    )
    region = region.resample_to(grid)
    deposits = [part for part in components(hu.array > threshold_hu, grid) if _is_deposit(part, region, hu)]
    peaks_hu = [deposit.get_values(hu).max() for deposit in deposits]
    definite_deposits = [
        deposit
        for deposit, peak_hu in zip(deposits, peaks_hu, strict=True)
        if peak_hu > threshold_hu + MOTION_ARTIFACT_HU
    ]
    mask = Mask.union(definite_deposits) if definite_deposits else Mask.empty(grid)
    if 1000 * mask.volume_ml >= MIN_DEFINITE_VOLUME_MM3:
        return Calcium(mask=mask, volume_mm3=1000 * mask.volume_ml)
    slice_spacing_mm = body.scan.grid.spacing[body.scan.grid.axial_axis]
    is_sensitive = slice_spacing_mm <= MAX_SENSITIVE_SLICE_SPACING_MM and threshold_hu <= MAX_SENSITIVE_THRESHOLD_HU
    is_clear = all(peak_hu < threshold_hu + noise_hu for peak_hu in peaks_hu)
    return Calcium(mask=mask, volume_mm3=0) if can_exclude and is_sensitive and is_clear else None


def _is_deposit(part: Mask, region: Mask, hu: Volume) -> bool:
    if not MIN_DEPOSIT_ML <= part.volume_ml <= MAX_DEPOSIT_ML:
        return False
    return 2 * part.count_overlap(region) > part.voxel_count and bool(part.get_values(hu).max() < METAL_HU)


def _estimate_noise_hu(blood_hu: Array) -> float:
    """Return the deviation of the blood pool from its upper half, which fat and lung at the border do not reach."""
    median, upper = np.percentile(blood_hu, (50, 84))
    return float(upper - median)


def _get_union(body: Body, names: Sequence[str]) -> Mask:
    return Mask.union([body.get_mask(name) for name in names])


def _dilate(mask: Mask, voxel_count: int) -> Mask:
    if not mask.voxel_count:
        return mask
    box = mask.get_padded_box(voxel_count)
    return Mask.from_array(ndimage.binary_dilation(mask.within(box), iterations=voxel_count), mask.grid, box)
