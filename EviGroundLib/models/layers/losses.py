"""Segmentation losses."""

from torch import Tensor
from torch.nn import functional

HARD_NEGATIVE_COUNT = 32
IGNORED_CLASS = -1
SPATIAL_AXES = (2, 3, 4)


def compute_partial_label_loss(logits: Tensor, target: Tensor, known: Tensor) -> Tensor:
    """Return the Dice and cross-entropy loss of independent channels, over the voxels whose label is `known`."""
    logits = logits.float().contiguous()
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, target, weight=known, reduction="none")
    # A false positive is a few voxels among millions, so the hardest negatives of each patch get a term of their own.
    hard_negatives = (cross_entropy * (target < 0.02)).flatten(2).topk(HARD_NEGATIVE_COUNT, sorted=False).values
    dice_loss = _compute_weighted_dice_loss(logits.sigmoid() * known, target * known)
    return dice_loss + 3 * cross_entropy.mean() + 0.1 * hard_negatives.mean()


def compute_class_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the cross-entropy of exclusive classes, without the voxels labeled `IGNORED_CLASS`."""
    return functional.cross_entropy(logits.float(), labels, ignore_index=IGNORED_CLASS)


def _compute_weighted_dice_loss(probability: Tensor, target: Tensor) -> Tensor:
    """Weight each patch by the square root of its lesion volume, so that neither masses nor nodules dominate."""
    target_volume = target.sum(SPATIAL_AXES)
    weight = (target_volume + 50).rsqrt()
    intersection = ((probability * target).sum(SPATIAL_AXES) * weight).sum(0)
    total = ((probability.sum(SPATIAL_AXES) + target_volume) * weight).sum(0)
    return 1 - ((2 * intersection + 1) / (total + 1)).mean()
