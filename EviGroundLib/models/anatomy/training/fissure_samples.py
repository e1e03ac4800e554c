"""Training samples for the fissure network: real lungs with painted fissures and pseudo-labeled real ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from EviGroundLib.models.anatomy.lobe_labels import find_lobe_borders, upsample_lobe_labels
from EviGroundLib.models.anatomy.spec import (
    FISSURE_WINDOW_HU,
    LOBE_CONTEXT_VOXELS,
    LOBE_POOLING,
    create_lobe_input,
    normalize_fissure_input,
)
from EviGroundLib.models.anatomy.training import transforms
from EviGroundLib.models.anatomy.training.partial_labels import compute_dice_loss
from EviGroundLib.models.anatomy.training.pseudo_labels import predict_whole_volume

PATCH_SHAPE = (48, 48, 48)
UNKNOWN_TARGET = -1.0
TARGET_SIGMA = 1.1  # voxels
MIN_SUPPORT = 0.22  # mean detection along a lobe border, above which the border is taken for a fissure


@dataclass(frozen=True)
class LungVolume:
    """The lungs of a CT on the fissure network's grid, whose sides are multiples of LOBE_POOLING."""

    hu: Tensor
    outline: Tensor  # the probability of lung or airway


class FissureSampler:
    """Draws patches without interpolation, which would blur the fissures more than inference does."""

    def __init__(self, volumes: Sequence[LungVolume], targets: Sequence[Tensor], paint_probability: float) -> None:
        self._volumes = volumes
        self._targets = targets
        self._paint_probability = paint_probability
        self._lung_indices = [
            4 * torch.nonzero(volume.outline[::4, ::4, ::4] > 0.5).cpu().numpy() for volume in volumes
        ]
        self._fissure_indices = [4 * torch.nonzero(target[::4, ::4, ::4] > 0.5).cpu().numpy() for target in targets]

    def __call__(self, rng: Generator) -> tuple[Tensor, ...]:
        index = int(rng.integers(len(self._volumes)))
        hu = self._volumes[index].hu
        device = hu.device
        directions = transforms.to_device([1, 1, rng.choice([-1, 1])], device)
        is_painted = rng.random() < self._paint_probability
        anchors = self._lung_indices[index]
        if not is_painted and len(self._fissure_indices[index]) and rng.random() < 0.8:
            anchors = self._fissure_indices[index]
        center = transforms.to_device(rng.choice(anchors) + rng.integers(-8, 9, 3), device)
        coordinates = transforms.get_centered_coordinates(PATCH_SHAPE, device) * directions + center
        indices, is_inside = transforms.get_nearest_indices(hu.shape, coordinates)
        hu = torch.where(is_inside, hu.take(indices).float(), FISSURE_WINDOW_HU[1])
        target = self._targets[index].take(indices).float() * is_inside
        if rng.random() < 0.3:
            hu, target = hu.transpose(1, 2), target.transpose(1, 2)
        if is_painted:
            is_lung = transforms.blur(hu < -450, 1.5) > 0.4
            for _ in range(2):
                hu, target = _paint_fissure(rng, hu, target, is_lung)
        is_wall = hu >= FISSURE_WINDOW_HU[1]
        hu = hu + rng.uniform(0, 40) * transforms.sample_field(PATCH_SHAPE, 24, device)[0] + rng.uniform(-50, 70)
        hu = transforms.simulate_reconstruction(rng, torch.where(is_wall, -200, hu), max_thickness=3.4, max_noise_hu=40)
        return normalize_fissure_input(hu), target


def _paint_fissure(rng: Generator, hu: Tensor, target: Tensor, is_lung: Tensor) -> tuple[Tensor, Tensor]:
    """Paint a thin, curved sheet with the avascular zone that surrounds a real fissure."""
    device = hu.device
    normal = rng.normal(size=3)
    normal /= np.linalg.norm(normal)
    bend, extent = transforms.sample_field(PATCH_SHAPE, 32, device, 2)
    texture = transforms.sample_field(PATCH_SHAPE, 6, device)[0]
    height = (transforms.get_centered_coordinates(PATCH_SHAPE, device) * transforms.to_device(normal, device)).sum(-1)
    distance = height + rng.uniform(-14, 14) + rng.uniform(0.5, 4) * bend + 0.15 * texture
    presence = (3 * (extent + 1)).clamp(0, 1) * is_lung

    is_parenchyma = hu < transforms.blur(hu.clamp(max=-600), 2) + 20
    background = transforms.blur(hu * is_parenchyma, 2) / transforms.blur(is_parenchyma, 2).clamp(min=1e-3)
    vessels = (hu - background - rng.uniform(30, 70)).clamp(min=0)
    hu = hu - presence * vessels * (-((distance / rng.uniform(1.5, 4)) ** 2)).exp() * rng.uniform(0.6, 1)

    thickness = float(np.hypot(rng.uniform(0.4, 0.65), normal[0] * rng.uniform(0, 0.8)))
    contrast_hu = transforms.sample_log_uniform(rng, 14, 110) / thickness
    hu = hu + presence * contrast_hu * (1 + 0.3 * texture).clamp(min=0) * (-0.5 * (distance / thickness) ** 2).exp()
    sheet = presence * (-0.5 * (distance / TARGET_SIGMA) ** 2).exp()
    return hu, torch.where(sheet > 0.1, target.maximum(sheet), target)


def compute_fissure_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Return the binary cross-entropy plus the Dice loss over the voxels whose target is known."""
    logits = logits.float().reshape(-1, 1)
    is_known = (target != UNKNOWN_TARGET).reshape(-1, 1)
    target = target.reshape(-1, 1).clamp(min=0)
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, target, is_known.float())
    return 10 * cross_entropy + 0.1 * compute_dice_loss(logits.sigmoid(), target, is_known)


def create_fissure_target(lobe_network: nn.Module, fissure_network: nn.Module | None, volume: LungVolume) -> Tensor:
    """Return the lobe borders that detections support. The surroundings of the other borders are unknown.

    Without `fissure_network` the borders come from the outline alone, and none of them is supported.
    """
    outline = volume.outline.float()
    fissures = torch.zeros_like(outline)
    if fissure_network is not None:
        fissures = predict_whole_volume(fissure_network, normalize_fissure_input(volume.hu.float()))[0].sigmoid()
    channels = create_lobe_input(outline, torch.ones_like(outline), fissures)
    logits = predict_whole_volume(lobe_network, functional.pad(channels, (LOBE_CONTEXT_VOXELS,) * 6))
    inner = slice(LOBE_CONTEXT_VOXELS, -LOBE_CONTEXT_VOXELS)
    labels = upsample_lobe_labels(logits[1:, inner, inner, inner], channels[0]).to(outline.device)
    borders = find_lobe_borders(labels * (outline > 0.5)).float()

    pooled_borders, pooled_detections = functional.avg_pool3d(torch.stack([borders, borders * fissures]), LOBE_POOLING)
    support = transforms.blur(pooled_detections, 1.7) / transforms.blur(pooled_borders, 1.7).clamp(min=1e-4)
    is_unknown = transforms.blur(pooled_borders * (support < MIN_SUPPORT), 2) > 0.012
    is_unknown = functional.interpolate(is_unknown[None, None].byte(), scale_factor=LOBE_POOLING)[0, 0] > 0
    target = (1.3 * transforms.blur(borders, 0.8)).clamp(max=1)
    return torch.where(is_unknown & (outline > 0.5), UNKNOWN_TARGET, target).half()
