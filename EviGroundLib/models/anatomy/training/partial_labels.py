"""Partial labels: each voxel stores the set of structures that it may belong to, as a bit mask."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from EviGroundLib.models.anatomy.spec import HEART_CHANNEL, Structure
from EviGroundLib.models.anatomy.training.transforms import blur

UNKNOWN_HEART = -1
LOSS_VOXEL_STRIDE = 3  # coprime with the patch size, so that the loss sees each position of the transposed convolution


def encode_structures(*structures: Structure) -> int:
    """Return the bit mask that allows exactly `structures`."""
    return sum(1 << structure for structure in set(structures))


ANY_NORMAL_STRUCTURE = encode_structures(*Structure) & ~encode_structures(
    Structure.PNEUMOTHORAX, Structure.PERICARDIAL_EFFUSION, Structure.PLEURAL_EFFUSION
)


@dataclass(frozen=True)
class OrganVolume:
    """A CT on the organ network's grid, with partial labels."""

    hu: Tensor
    allowed: Tensor  # int32 bit masks of `Structure`
    heart: Tensor  # int8: 1 inside the pericardium, 0 outside, or UNKNOWN_HEART


def create_atlas_volume(hu: Tensor, structures: Tensor) -> OrganVolume:
    """Return a fully labeled volume. Only its pericardium is unknown, within about 15 mm of the chambers' border."""
    proximity = blur(structures == Structure.HEART_CHAMBERS, 3)
    heart = torch.where(proximity > 0.7, 1, UNKNOWN_HEART * (proximity > 0.01))
    return OrganVolume(hu=hu, allowed=1 << structures.int(), heart=heart.to(torch.int8))


def expand_bit_masks(allowed: Tensor) -> Tensor:
    """Return a Boolean tensor with one more, last axis that has an entry for each structure."""
    bits = torch.arange(len(Structure), device=allowed.device, dtype=allowed.dtype)
    return (allowed[..., None] >> bits) & 1 > 0


def get_exact_labels(allowed: Tensor) -> Tensor:
    """Return the structure of each voxel that allows only one, and background elsewhere."""
    is_exact = allowed & (allowed - 1) == 0
    return allowed.clamp(min=1).float().log2().round().long() * is_exact


def compute_dice_loss(probabilities: Tensor, targets: Tensor, is_known: Tensor) -> Tensor:
    """Return the mean soft Dice loss over the columns that have a positive target, on the known entries."""
    target_sums = targets.sum(0)
    dice = (2 * (probabilities * targets).sum(0) + 1) / ((probabilities * is_known).sum(0) + target_sums + 1)
    is_present = target_sums > 0
    return ((1 - dice) * is_present).sum() / is_present.sum().clamp(min=1)


def compute_organ_loss(logits: Tensor, allowed: Tensor, heart: Tensor) -> Tensor:
    """Return the marginal cross-entropy plus the Dice loss of the structures and of the heart."""
    rows = logits.movedim(1, -1).flatten(0, -2)[::LOSS_VOXEL_STRIDE].float()
    is_allowed = expand_bit_masks(allowed.flatten()[::LOSS_VOXEL_STRIDE])
    probabilities = rows[:, :HEART_CHANNEL].softmax(1)
    cross_entropy = -((probabilities * is_allowed).sum(1) + 1e-8).log().mean()
    is_exact = is_allowed.sum(1, keepdim=True) == 1
    dice_loss = compute_dice_loss(probabilities, is_allowed & is_exact, is_exact | ~is_allowed)

    heart = heart.flatten()[::LOSS_VOXEL_STRIDE, None]
    heart_logits = rows[:, HEART_CHANNEL:]
    is_known = heart != UNKNOWN_HEART
    heart_entropy = functional.binary_cross_entropy_with_logits(heart_logits, (heart == 1).float(), is_known.float())
    heart_dice_loss = compute_dice_loss(heart_logits.sigmoid(), heart == 1, is_known)
    return 2 * (cross_entropy + heart_entropy) + dice_loss + 0.15 * heart_dice_loss
