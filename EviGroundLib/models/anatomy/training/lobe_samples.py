"""Training samples for the lobe network: lung outlines with simulated, incomplete fissure detections."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from EviGroundLib.models.anatomy.lobe_labels import find_lobe_borders
from EviGroundLib.models.anatomy.spec import LOBE_COUNT, LOBE_POOLING, RIGHT_LOBE_COUNT
from EviGroundLib.models.anatomy.training import transforms
from EviGroundLib.models.anatomy.training.partial_labels import compute_dice_loss

PATCH_SHAPE = (64, 48, 80)
IGNORED_LABEL = -1
RIGHT_LOBES = slice(0, RIGHT_LOBE_COUNT)
LEFT_LOBES = slice(RIGHT_LOBE_COUNT, LOBE_COUNT)
AIRWAY_LABEL = 6


class LobeSampler:
    """Draws samples from label maps on the fissure network's grid: 1 to 5 are the lobes, and 6 is the airway."""

    def __init__(self, label_maps: Sequence[Tensor]) -> None:
        self._maps = [_prepare_map(labels) for labels in label_maps]

    def __call__(self, rng: Generator) -> tuple[Tensor, ...]:
        fractions, affinities = self._maps[rng.integers(len(self._maps))]
        device = fractions.device
        offsets = transforms.get_centered_coordinates(PATCH_SHAPE, device)
        coordinates = transforms.apply_random_affine(rng, offsets, max_log_scale=0.11, rotation_degrees=6)
        stretch = (rng.uniform(0.95, 1.3), 1, 1)  # a shallow inspiration shortens the lungs
        center = np.array(fractions.shape[1:]) / 2 + rng.uniform(-4, 4, 3)
        coordinates = coordinates * transforms.to_device(stretch, device) + transforms.to_device(center, device)
        coordinates = transforms.apply_random_warp(coordinates, cell_size=22, amplitude=rng.uniform(0, 2))
        right, left, airway = transforms.sample_linear(fractions, coordinates)

        # The fissures move independently of the outline, so that the network must follow the detections.
        if rng.random() < 0.7:
            coordinates = transforms.apply_random_warp(coordinates, cell_size=32, amplitude=rng.uniform(0, 4.5))
            coordinates = transforms.apply_random_warp(coordinates, cell_size=10, amplitude=rng.uniform(0, 0.8))
        lobe_affinities = transforms.sample_linear(affinities, coordinates, "border")
        right_labels = lobe_affinities[RIGHT_LOBES].max(0).indices + 1
        left_labels = lobe_affinities[LEFT_LOBES].max(0).indices + 1 + LEFT_LOBES.start
        if rng.random() < 0.1:  # pneumonectomy, or a collapsed lung
            remnant = _sample_blob(rng, device) * (rng.random() < 0.3)
            right, left = (right * remnant, left) if rng.random() < 0.5 else (right, left * remnant)
        is_right = right > left
        lungs = right + left
        airway = airway * rng.choice([0, 0.6, 1], p=[0.2, 0.3, 0.5])
        labels = torch.where(is_right, right_labels, left_labels) * (lungs > airway)
        fissures = _find_ridges(lobe_affinities, is_right) * transforms.blur(find_lobe_borders(labels), 0.6).mul(
            2
        ).clamp(max=1)
        fissures = _simulate_detections(rng, fissures, is_right, labels) * (lungs > 0.5)
        outline, labels = _simulate_outline(rng, lungs + airway, labels)
        is_scanned = _sample_field_of_view(rng, offsets)
        channels = torch.stack([outline * is_scanned, (~is_scanned).float(), fissures * is_scanned * (outline > 0.3)])
        return channels, torch.where(is_scanned, labels, IGNORED_LABEL)


def compute_lobe_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the cross-entropy plus the Dice loss over the voxels whose label is not IGNORED_LABEL."""
    is_known = (labels != IGNORED_LABEL).view(-1, 1)
    targets = labels.view(-1, 1) == torch.arange(LOBE_COUNT + 1, device=labels.device)
    log_probabilities = logits.float().log_softmax(1).movedim(1, -1).flatten(0, -2)
    cross_entropy = -(log_probabilities * targets).sum() / is_known.sum().clamp(min=1)
    return cross_entropy + compute_dice_loss(log_probabilities.exp(), targets, is_known)


def _prepare_map(labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return the fractions of right lung, left lung and airway, and lobe affinities that extend beyond the lungs."""
    values = torch.arange(1, AIRWAY_LABEL + 1, device=labels.device).view(-1, 1, 1, 1)
    fractions = functional.avg_pool3d((labels == values).float(), LOBE_POOLING)
    lobes = fractions[:LOBE_COUNT]
    affinities = transforms.blur(lobes, 1) + 0.02 * transforms.blur(lobes, 4)
    return torch.stack([lobes[RIGHT_LOBES].sum(0), lobes[LEFT_LOBES].sum(0), fractions[-1]]), affinities


def _find_ridges(affinities: Tensor, is_right: Tensor) -> Tensor:
    """Return a map that peaks, with subvoxel precision, where the two strongest lobes of a lung are equal."""
    upper, middle, lower, left_upper, left_lower = affinities
    strongest = upper.maximum(middle).maximum(lower)
    second = upper + middle + lower - strongest - upper.minimum(middle).minimum(lower)
    first = torch.where(is_right, strongest, left_upper)
    second = torch.where(is_right, second, left_lower)
    return (1.4 - 2 * (first - second).abs() / (first + second + 1e-9)).clamp(0, 1)


def _simulate_detections(rng: Generator, fissures: Tensor, is_right: Tensor, labels: Tensor) -> Tensor:
    """Weaken and interrupt `fissures`, and add false sheets and spots, as the fissure network does."""
    device = fissures.device
    gaps = transforms.sample_field(PATCH_SHAPE, rng.uniform(6, 20), device)[0]
    texture = transforms.sample_field(PATCH_SHAPE, 2.5, device)[0]
    right_level, left_level = rng.uniform(-0.6, 2.6) + rng.normal(0, 0.4, 2)
    visibility = gaps + 0.35 * texture + torch.where(is_right, right_level, left_level)
    if rng.random() < 0.35:  # the minor fissure lies in the slice plane, so thick slices hide it first
        visibility = visibility - rng.uniform(1, 4) * (transforms.blur(labels == 3, 2) < 0.02) * is_right
    detections = fissures * visibility.clamp(0, 1) * (rng.random() > 0.1)

    sheets, extent = transforms.sample_field(PATCH_SHAPE, rng.uniform(14, 30), device, 2)
    false_sheets = (1 - (sheets / 0.09).square()).clamp(min=0) * (
        extent.abs() + gaps.abs() - rng.uniform(1.2, 3.4)
    ).clamp(0, 1)
    noise = transforms.blur(torch.randn_like(gaps), 0.5)
    false_spots = (noise - rng.uniform(0.1, 1.2) + 0.15 * extent).clamp(0, 1)
    detections = detections.maximum(rng.random() * false_sheets + rng.random() * false_spots).clamp(max=1)
    if rng.random() < 0.3:
        detections = transforms.blur(detections, rng.uniform(0.3, 0.6))
    return detections ** rng.uniform(1, 2.5) * rng.uniform(0.4, 1)


def _simulate_outline(rng: Generator, outline: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Damage `outline` as tumors, bowel gas and segmentation errors do. Return it with the matching labels."""
    device = outline.device
    labels = torch.where(outline > 0.1, labels, IGNORED_LABEL)
    for _ in range(rng.integers(0, 3)):
        outline = outline * (1 - _sample_blob(rng, device))
    if rng.random() < 0.4:
        stray = _sample_blob(rng, device) * (transforms.blur(outline, 2) < 0.03)
        outline = outline + stray
        labels = torch.where((stray > 0.3) & (labels == IGNORED_LABEL), 0, labels)
    outline = transforms.blur(outline, rng.uniform(0.3, 0.8))
    return (0.5 + (outline - rng.uniform(0.35, 0.6)) * rng.uniform(1.5, 2.5)).clamp(0, 1), labels


def _sample_blob(rng: Generator, device: torch.device) -> Tensor:
    center = transforms.to_device(rng.uniform(-0.4, 0.4, 3) * PATCH_SHAPE, device)
    distance = (transforms.get_centered_coordinates(PATCH_SHAPE, device) - center).norm(dim=-1)
    radius = transforms.sample_log_uniform(rng, 2.5, 10) * (
        1 + 0.2 * transforms.sample_field(PATCH_SHAPE, 7, device)[0]
    )
    return (radius - distance).clamp(0, 1)


def _sample_field_of_view(rng: Generator, offsets: Tensor) -> Tensor:
    """Return which voxels are scanned. Most scans end just beyond the lungs, and some cut through them."""
    z, y, x = offsets.unbind(-1)
    is_scanned = (z > -rng.uniform(26, 46)) & (z < rng.uniform(26, 46))
    if rng.random() < 0.2:
        is_scanned &= z * int(rng.choice([-1, 1])) < rng.uniform(-14, 20)
    if rng.random() < 0.3:
        is_scanned &= (y.abs() < rng.uniform(22, 34)) & ((x - rng.uniform(-5, 5)).abs() < rng.uniform(23, 42))
    return is_scanned
