"""The 3D CNN that encodes a crop in both stages."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from EviGroundLib.imaging.crops import CropSpec
from EviGroundLib.models.layers.unet import ConvBlock, ResidualBlock


class CropEncoder(nn.Module):
    """Halves the resolution once for each of `widths`, and returns a token for each remaining voxel."""

    def __init__(self, input_channels: int, widths: Sequence[int], crop_spec: CropSpec) -> None:
        super().__init__()
        self.token_count = math.prod(length // 2 ** len(widths) for length in crop_spec.shape)
        self.layers = nn.Sequential(ConvBlock(input_channels, widths[0], 2, stride=2))
        for input_width, width in pairwise(widths):
            self.layers.append(nn.Sequential(ConvBlock(input_width, width, stride=2), ResidualBlock(width)))

    def forward(self, image: Tensor) -> Tensor:
        features = self.layers(image.contiguous(memory_format=torch.channels_last_3d))
        return features.flatten(2).transpose(1, 2)
