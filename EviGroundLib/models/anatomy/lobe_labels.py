"""Lobe labels from the lobe network's logits, and the borders between them."""

import torch
from torch import Tensor
from torch.nn import functional

from EviGroundLib.models.anatomy.components import keep_large_components
from EviGroundLib.models.anatomy.spec import LOBE_POOLING, RIGHT_LOBE_COUNT

ISLAND_PENALTY = 20.0
MIN_LOBE_COMPONENT_FRACTION = 0.3  # a tumor or the edge of the field can cut a lobe in two


def upsample_lobe_labels(logits: Tensor, outline: Tensor) -> Tensor:
    """Return labels from 1 to 5 on the fissure network's grid, with smooth borders and without islands.

    Args:
        logits: The five lobe channels of the lobe network.
        outline: The first input channel of the lobe network.
    """
    logits = logits.cpu().log_softmax(0).clamp(min=-ISLAND_PENALTY)
    logits = logits.lerp(functional.avg_pool3d(functional.pad(logits, (1,) * 6, "replicate"), 3, stride=1), 0.6)
    coarse_labels = logits.max(0).indices
    is_lung = outline.cpu() > 0.5
    for index, lobe_logits in enumerate(logits):
        lobe = (coarse_labels == index) & is_lung
        is_island = lobe & ~torch.from_numpy(keep_large_components(lobe.numpy(), MIN_LOBE_COMPONENT_FRACTION))
        lobe_logits -= ISLAND_PENALTY * is_island
    logits = logits[None].contiguous(memory_format=torch.channels_last_3d)
    upsampled = functional.interpolate(logits, scale_factor=LOBE_POOLING, mode="trilinear")[0].movedim(0, -1)
    return torch.from_numpy(upsampled.numpy().argmax(-1)).byte() + 1


def find_lobe_borders(labels: Tensor) -> Tensor:
    """Return the voxels on either side of a border between two lobes of the same lung."""
    sides = (labels > 0).byte() + (labels > RIGHT_LOBE_COUNT)
    borders = torch.zeros_like(labels, dtype=torch.bool)
    for axis, length in enumerate(labels.shape):
        is_border = (labels.diff(dim=axis) != 0) & (sides.diff(dim=axis) == 0)
        borders.narrow(axis, 0, length - 1).logical_or_(is_border)
        borders.narrow(axis, 1, length - 1).logical_or_(is_border)
    return borders
