"""Sliding window inference."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from EviGroundLib.devices import supports_bfloat16
from EviGroundLib.imaging.grid import Array, Box
from EviGroundLib.models.layers.unet import UNet

MAX_TILE_SIZE = 160
HALO_SIZE = 16
"""The voxels of context on each side of a tile."""
SKIPPED_LOGIT = -20.0


@torch.no_grad()
def predict_tile(network: UNet, channels: Tensor) -> Tensor:
    """Return the float32 logits, on the CPU, for one image of any shape that fits in memory."""
    device = next(network.parameters()).device
    depth, height, width = channels.shape[1:]
    padding = [side for length in (width, height, depth) for side in (0, -length % network.stride)]
    padded = functional.pad(channels.to(device)[None], padding, "replicate")
    with torch.autocast(device.type, torch.bfloat16, enabled=supports_bfloat16(device)):
        logits: Tensor = network(padded)
    return logits[0, :, :depth, :height, :width].float().cpu()


def predict_sliding_window(
    network: UNet,
    image: Tensor,
    prepare: Callable[[Tensor], Tensor] = lambda tile: tile,
    region: Array | None = None,
    halo_size: int = HALO_SIZE,
) -> Tensor:
    """Return the logits for an image of any size, tile by tile so that memory is bounded.

    Args:
        network: A network in evaluation mode.
        image: The image, with its spatial axes last.
        prepare: Converts a tile of `image` to the input channels of the network.
        region: A boolean array of the voxels of interest. Each tile shrinks to them; skipped voxels are background.
        halo_size: The voxels of context on each side of a tile.
    """
    device = next(network.parameters()).device
    shape = image.shape[-3:]
    channel_spans = [slice(None)] * (image.ndim - 3)
    logits = torch.full((network.head.out_channels, *shape), SKIPPED_LOGIT)
    for tile_box in _iter_tile_boxes(shape, network.stride):
        output_box = tile_box if region is None else _shrink_to_region(tile_box, region)
        if output_box is None:
            continue
        input_box = tuple(slice(max(span.start - halo_size, 0), span.stop + halo_size) for span in output_box)
        valid_box = tuple(
            slice(output.start - source.start, output.stop - source.start)
            for output, source in zip(output_box, input_box, strict=True)
        )
        tile_logits = predict_tile(network, prepare(image[(*channel_spans, *input_box)].to(device)))
        logits[(slice(None), *output_box)] = tile_logits[(slice(None), *valid_box)]
    return logits


def _iter_tile_boxes(shape: torch.Size, stride: int) -> Iterator[Box]:
    """Divide `shape` into tiles of about equal size that start at multiples of `stride`."""
    spans_by_axis = []
    for length in shape:
        tile_count = math.ceil(length / MAX_TILE_SIZE)
        step = math.ceil(length / tile_count / stride) * stride
        spans_by_axis.append([slice(start, min(start + step, length)) for start in range(0, length, step)])
    return itertools.product(*spans_by_axis)


def _shrink_to_region(box: Box, region: Array) -> Box | None:
    """Return the bounding box of `region` within `box`, or None if they do not overlap."""
    spans = []
    for axis, span in enumerate(box):
        other_axes = tuple(other for other in range(3) if other != axis)
        indices = span.start + np.flatnonzero(region[box].any(axis=other_axes))
        if not len(indices):
            return None
        spans.append(slice(int(indices[0]), int(indices[-1]) + 1))
    return tuple(spans)
