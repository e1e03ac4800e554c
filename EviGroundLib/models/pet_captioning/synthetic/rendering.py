"""Rendering of a body as a CT and as a PET."""

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage

from EviGroundLib.imaging import AIR_HU, Array
from EviGroundLib.models.pet_captioning.synthetic.bodies import LOCATIONS, TISSUES, Body, upsample_by_two
from EviGroundLib.models.pet_captioning.synthetic.shapes import load_body_table
from EviGroundLib.training.augment import blur_image, sample_log_uniform, sample_smooth_noise, sample_white_noise

AIR = TISSUES.index("air")
FAT = TISSUES.index("fat")
MUSCLE = TISSUES.index("muscle")
LUNG = TISSUES.index("lung")
BONE = TISSUES.index("bone")
CORTEX = TISSUES.index("cortex")
SHAFT = TISSUES.index("shaft")
BLOOD = TISSUES.index("blood")
BOWEL = TISSUES.index("bowel")
HEART = TISSUES.index("heart")

_LONG_BONES = [LOCATIONS.index(f"{side} {bone}") for side in ("left", "right") for bone in ("femur", "humerus")]
_CONTRAST_PROBABILITY = 0.45
_DEFAULT_TEXTURE_HU = 8
_TEXTURE_HU = {AIR: 0, LUNG: 50, BONE: 45, CORTEX: 110, BOWEL: 25}


def sample_tissue_map(rng: Generator, body: Body) -> Array:
    """Return the body's tissue indices with random muscle, subcutaneous fat, cortical bone, bowel gas and vessels."""
    tissues = body.tissue_indices.copy()
    depth_mm = body.depth_mm
    shape = body.grid.shape
    fine_noise = sample_smooth_noise(rng, shape, 2.5).numpy()
    coarse_noise = sample_smooth_noise(rng, shape, 9).numpy()
    is_bone = tissues == BONE
    is_unassigned = tissues == FAT
    is_near_bone = upsample_by_two(ndimage.maximum_filter(is_bone[::2, ::2, ::2], 5), shape)

    is_wall_muscle = depth_mm < rng.uniform(8, 22) + 3 * coarse_noise
    is_deep_muscle = 0.6 * fine_noise + coarse_noise + 1.5 * is_near_bone > rng.uniform(0, 2)
    tissues[is_unassigned & (depth_mm > 2) & (is_wall_muscle | is_deep_muscle)] = MUSCLE
    tissues[(body.tissue_indices == MUSCLE) & (abs(coarse_noise) < rng.uniform(0, 0.12))] = FAT
    fat_thickness_mm = sample_log_uniform(rng, 3, 30) * (1 + 0.2 * sample_smooth_noise(rng, shape, 35).numpy())
    tissues[is_unassigned & (depth_mm < -fat_thickness_mm)] = AIR
    tissues[is_bone & ~ndimage.minimum_filter(is_bone, (1, 3, 3))] = CORTEX
    tissues[(tissues == CORTEX) & np.isin(body.location_indices, _LONG_BONES)] = SHAFT
    tissues[(tissues == BOWEL) & (coarse_noise + fine_noise / 2 > rng.uniform(0.5, 1.8))] = AIR
    tissues[(tissues == HEART) & (coarse_noise > 0)] = BLOOD
    tissues[(tissues == LUNG) & (fine_noise > rng.uniform(2, 3))] = MUSCLE  # pulmonary vessels
    return tissues


def render_ct(rng: Generator, tissues: Array) -> Array:
    """Sample an attenuation for each tissue, with or without contrast enhancement, and add texture."""
    enhancement = rng.uniform(0.3, 1.3) if rng.random() < _CONTRAST_PROBABILITY else 0
    rows = load_body_table()["tissues"].values()
    mean_hu = np.array([rng.uniform(*row["hu"]) + enhancement * row.get("contrast", 0) for row in rows], np.float32)
    texture_hu = np.array([_TEXTURE_HU.get(index, _DEFAULT_TEXTURE_HU) for index in range(len(TISSUES))], np.float32)
    return mean_hu[tissues] + texture_hu[tissues] * sample_smooth_noise(rng, tissues.shape, 3).numpy()


def render_pet(rng: Generator, tissues: Array) -> Array:
    """Sample a uniform SUV for each tissue."""
    rows = load_body_table()["tissues"].values()
    return np.array([rng.uniform(*row["suv"]) for row in rows], np.float32)[tissues]


def add_scanner_effects(rng: Generator, hu: Array, noise_hu: float) -> Array:
    """Blur a rendered CT, add noise inside the body, and round it to integers."""
    image = torch.from_numpy(hu)
    image = image.lerp(blur_image(image), rng.uniform(0.5, 1))
    image += noise_hu * sample_white_noise(rng, hu.shape) * (image > AIR_HU + 20)
    return image.numpy().round().astype(np.int16)
