"""Synthetic CT scans, rendered from label maps that come without an image."""

from dataclasses import dataclass
from enum import IntEnum

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from EviGroundLib.models.anatomy.spec import ORGAN_SPACING_MM
from EviGroundLib.models.anatomy.training.partial_labels import OrganVolume, create_atlas_volume
from EviGroundLib.models.anatomy.training.transforms import blur, sample_field, to_device

LABEL_MAP_SPACING_MM = 1.5


class Tissue(IntEnum):
    UNLABELED = 0
    LUNG = 1
    AIR = 2
    ARTERY = 3
    PULMONARY_ARTERY = 4
    VEIN = 5
    HEART = 6
    MUSCLE = 7
    BONE = 8
    CARTILAGE = 9
    LIVER = 10
    SPLEEN = 11
    KIDNEY = 12
    GLAND = 13
    THYROID = 14
    FLUID = 15
    BOWEL = 16
    ESOPHAGUS = 17


# The range of the unenhanced attenuation, and the largest enhancement by contrast, in HU.
ATTENUATION_HU = {
    Tissue.UNLABELED: (-115, -70, 0),
    Tissue.LUNG: (-900, -680, 0),
    Tissue.AIR: (-1000, -950, 0),
    Tissue.ARTERY: (35, 50, 330),
    Tissue.PULMONARY_ARTERY: (35, 50, 330),
    Tissue.VEIN: (30, 50, 350),
    Tissue.HEART: (35, 48, 260),
    Tissue.MUSCLE: (25, 55, 15),
    Tissue.BONE: (90, 260, 0),
    Tissue.CARTILAGE: (55, 120, 0),
    Tissue.LIVER: (25, 70, 70),
    Tissue.SPLEEN: (38, 55, 100),
    Tissue.KIDNEY: (25, 40, 190),
    Tissue.GLAND: (20, 45, 70),
    Tissue.THYROID: (60, 120, 90),
    Tissue.FLUID: (5, 35, 0),
    Tissue.BOWEL: (5, 40, 40),
    Tissue.ESOPHAGUS: (15, 40, 30),
}


@dataclass(frozen=True)
class LabelMap:
    """A body on a grid of LABEL_MAP_SPACING_MM."""

    structures: Tensor  # values of `Structure`
    tissues: Tensor  # values of `Tissue`
    distance_mm: Tensor  # from the envelope of the labeled structures


def render_label_map(rng: Generator, label_map: LabelMap) -> OrganVolume:
    """Render a CT with a random contrast phase, body wall and texture."""
    tissues = label_map.tissues.long()
    contrast = 0 if rng.random() < 0.55 else rng.uniform(0.2, 1)
    table = [
        rng.uniform(low, high) + contrast * rng.uniform(0.55, 1) * gain for low, high, gain in ATTENUATION_HU.values()
    ]
    hu = to_device(table, tissues.device)[tissues]
    hu = _add_tissue_details(rng, hu, tissues, muscle_hu=table[Tissue.MUSCLE], contrast=contrast)
    hu = _add_body_wall(rng, hu, tissues == Tissue.UNLABELED, label_map.distance_mm, muscle_hu=table[Tissue.MUSCLE])
    hu = hu + rng.uniform(0, 8) * sample_field(hu.shape, 8, hu.device)[0] + rng.uniform(10, 50) * torch.randn_like(hu)

    shape = [round(length * LABEL_MAP_SPACING_MM / ORGAN_SPACING_MM) for length in hu.shape]
    hu = functional.interpolate(blur(hu, 0.6)[None, None], shape, mode="trilinear")[0, 0]
    labels = functional.interpolate(label_map.structures[None, None].float(), shape, mode="nearest-exact")[0, 0]
    return create_atlas_volume(hu, labels)


def _add_tissue_details(rng: Generator, hu: Tensor, tissues: Tensor, muscle_hu: float, contrast: float) -> Tensor:
    """Add cortical bone, myocardium, lung vessels, gas in the digestive tract and renal sinus fat."""
    fine, coarse = sample_field(hu.shape, 2.5, hu.device)[0], sample_field(hu.shape, 14, hu.device)[0]
    is_bone = tissues == Tissue.BONE
    hu = hu + is_bone * rng.uniform(400, 1100) * (1 - blur(is_bone, 0.8)) * (1 + 0.25 * coarse)
    is_heart = tissues == Tissue.HEART
    is_myocardium = is_heart & ((blur(is_heart, 3) < 0.7 + 0.15 * coarse) | (coarse.abs() < 0.15))
    hu = torch.where(is_myocardium, muscle_hu + 50 * contrast, hu)
    hu = hu + (tissues == Tissue.LUNG) * (500 * (fine - 1).clamp(0, 1.5) + 25 * coarse)
    bowel_interior = blur(tissues == Tissue.BOWEL, 1.5) > 0.85
    hu = torch.where(bowel_interior & (coarse + 0.4 * fine > rng.uniform(0, 1.5)), -900, hu)
    esophageal_lumen = blur(tissues == Tissue.ESOPHAGUS, 1.5) > 0.9
    hu = torch.where(esophageal_lumen & (coarse > 0.6), -700, hu)
    return torch.where((blur(tissues == Tissue.KIDNEY, 5) > 0.93) & (fine > 0), -30, hu)


def _add_body_wall(rng: Generator, hu: Tensor, is_unlabeled: Tensor, distance_mm: Tensor, muscle_hu: float) -> Tensor:
    """Fill the unlabeled voxels with muscle, fat and surrounding air."""
    wall, blobs = sample_field(hu.shape, 30, hu.device, 2)
    is_wall = distance_mm > 0
    is_muscle = is_wall & (distance_mm < rng.uniform(6, 24) * (1 + 0.4 * wall))
    is_muscle &= sample_field(hu.shape, 12, hu.device)[0].abs() > 0.12
    soft_tissue = (sample_field(hu.shape, 4, hu.device)[0] + blobs - rng.uniform(-0.8, 2)).clamp(0, 1) * ~is_wall
    hu = hu + is_unlabeled * soft_tissue.maximum(is_muscle) * (muscle_hu - hu)
    return torch.where(distance_mm > rng.uniform(18, 50) * (1 + 0.12 * wall), -1000, hu)
