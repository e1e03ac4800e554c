"""Pseudo-labels for self-training: a network's predictions, constrained by what is known of each voxel."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from EviGroundLib.models.anatomy.components import find_heart, remove_stray_components
from EviGroundLib.models.anatomy.spec import HEART_CHANNEL, Structure, normalize_organ_input
from EviGroundLib.models.anatomy.training.partial_labels import UNKNOWN_HEART, OrganVolume, expand_bit_masks
from EviGroundLib.models.anatomy.training.transforms import blur

NETWORK_STRIDE = 16
MIN_CONFIDENCE = 0.6
MIN_PLAUSIBLE_PROBABILITY = 0.02
# Without this weight, the background erodes the small structures a little more in each round.
BACKGROUND_WEIGHT = 0.5
SLAB_DEPTH = 8


@torch.no_grad()
def predict_whole_volume(network: nn.Module, channels: Tensor) -> Tensor:
    """Return the logits for a tensor of shape (channels, z, y, x), without tiling."""
    _, depth, height, width = channels.shape
    padding = [size for length in (width, height, depth) for size in (0, -length % NETWORK_STRIDE)]
    with torch.autocast("cuda", torch.bfloat16, enabled=channels.is_cuda):
        logits: Tensor = network.eval()(functional.pad(channels[None], padding, "replicate"))
    return logits[0, :, :depth, :height, :width].float()


def create_organ_pseudo_labels(network: nn.Module, volume: OrganVolume) -> OrganVolume:
    """Return `volume` with exact labels where the network is confident, and narrower partial labels elsewhere."""
    device = volume.hu.device
    logits = predict_whole_volume(network, normalize_organ_input(volume.hu.float())).movedim(0, -1)
    logits[..., Structure.BACKGROUND] += math.log(BACKGROUND_WEIGHT)
    bits = 1 << torch.arange(len(Structure), device=device, dtype=torch.int32)
    labels = torch.empty_like(volume.allowed, dtype=torch.uint8)
    allowed = torch.empty_like(volume.allowed)
    for start in range(0, len(logits), SLAB_DEPTH):
        slab = slice(start, start + SLAB_DEPTH)
        is_allowed = expand_bit_masks(volume.allowed[slab])
        probabilities = logits[slab, ..., :HEART_CHANNEL].masked_fill(~is_allowed, -1e4).softmax(-1)
        confidence, best = probabilities.max(-1)
        is_uncertain = confidence < MIN_CONFIDENCE
        labels[slab] = best
        allowed[slab] = bits[best]
        is_plausible = probabilities[is_uncertain] > MIN_PLAUSIBLE_PROBABILITY
        allowed[slab][is_uncertain] = (is_plausible * bits).sum(-1, dtype=torch.int32)

    # A stray component is anything but the structure that was predicted, unless that structure is its given label.
    cleaned = torch.from_numpy(remove_stray_components(labels.cpu().numpy())).to(device)
    alternatives = volume.allowed & ~bits[labels.long()]
    allowed = torch.where((cleaned != labels) & (alternatives > 0), alternatives, allowed)
    heart = torch.from_numpy(find_heart(cleaned.cpu().numpy(), logits[..., HEART_CHANNEL].cpu().numpy())).to(device)
    # The border of a predicted heart stays unknown, so that only clinicians' contours define it.
    is_border = (blur(heart, 2) - 0.5).abs() < 0.42
    heart = torch.where(is_border, UNKNOWN_HEART, heart.to(torch.int8))
    return replace(volume, allowed=allowed, heart=torch.where(volume.heart == UNKNOWN_HEART, heart, volume.heart))
