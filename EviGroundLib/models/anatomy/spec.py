"""Inputs, outputs and resolutions of the three anatomy networks, shared by training and inference."""

from enum import IntEnum

import torch
from torch import Tensor
from torch.nn import functional

ORGAN_SPACING_MM = 2.5
FISSURE_SPACING_MM = 1.5
LOBE_POOLING = 3  # voxels of the fissure network per voxel of the lobe network, along each axis
LOBE_SPACING_MM = LOBE_POOLING * FISSURE_SPACING_MM

ORGAN_WIDTHS = (32, 48, 80, 112)
FISSURE_WIDTHS = (16, 32, 48)
LOBE_WIDTHS = (16, 32, 64, 96)

LOBE_CONTEXT_VOXELS = 4  # of the lobe network, on each side of the lungs
LOBE_COUNT = 5
RIGHT_LOBE_COUNT = 3
FISSURE_WINDOW_HU = (-1050, -300)


class Structure(IntEnum):
    """The mutually exclusive classes of the organ network. The value is the output channel."""

    BACKGROUND = 0
    LUNGS = 1
    TRACHEA = 2
    ASCENDING_AORTA = 3
    AORTIC_ARCH = 4
    DESCENDING_AORTA = 5
    ABDOMINAL_AORTA = 6
    PULMONARY_TRUNK = 7
    PULMONARY_ARTERIES = 8
    HEART_CHAMBERS = 9
    SUPERIOR_VENA_CAVA = 10
    ESOPHAGUS = 11
    SPINAL_CORD = 12
    SPINE = 13
    STERNUM = 14
    RIBS = 15
    LIVER = 16
    SPLEEN = 17
    KIDNEYS = 18
    THYROID = 19
    STOMACH = 20
    GALLBLADDER = 21
    PANCREAS = 22
    ADRENAL_GLANDS = 23
    CLAVICLES = 24
    SCAPULAE = 25
    HUMERI = 26
    PNEUMOTHORAX = 27
    PERICARDIAL_EFFUSION = 28
    PLEURAL_EFFUSION = 29


# The heart with its pericardium overlaps other structures, so it has a sigmoid channel after the softmax channels.
HEART_CHANNEL = len(Structure)
ORGAN_CHANNEL_COUNT = HEART_CHANNEL + 1

AORTA = (Structure.ASCENDING_AORTA, Structure.AORTIC_ARCH, Structure.DESCENDING_AORTA, Structure.ABDOMINAL_AORTA)
BONES = (Structure.SPINE, Structure.STERNUM, Structure.RIBS, Structure.CLAVICLES, Structure.SCAPULAE, Structure.HUMERI)
INTRAPERICARDIAL_STRUCTURES = (
    Structure.BACKGROUND,
    Structure.HEART_CHAMBERS,
    Structure.ASCENDING_AORTA,
    Structure.PULMONARY_TRUNK,
    Structure.PULMONARY_ARTERIES,
    Structure.SUPERIOR_VENA_CAVA,
)


def normalize_organ_input(hu: Tensor) -> Tensor:
    """Return two channels before the last three axes: air to bone, and soft tissue."""
    return torch.stack([(hu.clamp(-1000, 600) + 400) / 500, hu.clamp(-160, 240) / 160], dim=-4)


def normalize_fissure_input(hu: Tensor) -> Tensor:
    """Return one channel before the last three axes: a narrow window around aerated lung."""
    return ((hu.clamp(*FISSURE_WINDOW_HU) + 800) / 150).unsqueeze(-4)


def create_lobe_input(outline: Tensor, is_scanned: Tensor, fissures: Tensor) -> Tensor:
    """Return the lobe network's three channels from maps on the fissure network's grid."""
    pooled = functional.avg_pool3d(torch.stack([outline, 1 - is_scanned.float(), fissures]), LOBE_POOLING)
    # Subtracting the local mean removes the diffuse response to noise, and keeps the thin sheets.
    local_mean = functional.avg_pool3d(functional.pad(pooled[2:], (1,) * 6), 3, stride=1)[0]
    pooled[2] = (4 * (pooled[2] - local_mean) - 0.1).clamp(0, 1) * (pooled[0] > 0.5)
    return pooled
