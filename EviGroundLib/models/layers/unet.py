"""A 3D U-Net that is fast on a CPU: its first layer halves the resolution, and its last layer restores it."""

from collections.abc import Sequence
from contextlib import nullcontext
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

BACKGROUND_LOGIT = -3
"""The initial bias of each output, because most voxels are background."""


class ConvBlock(nn.Module):
    """Convolution, batch normalization and ReLU.

    The kernel is stored as a matrix, which Muon requires and which is already channels-last. At inference, batch
    normalization is a fixed affine map: it is fused into the kernel, and a tile gives the same result as a whole scan.
    """

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.kernel_shape = (outputs, kernel, kernel, kernel, inputs)
        self.stride = stride
        self.padding = (kernel - 1) // 2
        self.kernel = nn.Parameter(nn.init.kaiming_uniform_(torch.empty(outputs, inputs * kernel**3), a=2))
        self.norm = nn.BatchNorm3d(outputs, momentum=0.03)

    def forward(self, features: Tensor) -> Tensor:
        kernel = self.kernel.view(self.kernel_shape).permute(0, 4, 1, 2, 3)
        if self.training:
            # In bfloat16 on a CPU, oneDNN computes a wrong gradient for a kernel that is wider than the feature map.
            needs_float32 = min(features.shape[2:]) < self.kernel_shape[1]
            with torch.autocast("cpu", enabled=False) if needs_float32 else nullcontext():
                features = features.float() if needs_float32 else features
                return self.norm(nn.functional.conv3d(features, kernel, None, self.stride, self.padding)).relu_()
        norm: Any = self.norm
        weight, bias = fuse_conv_bn_weights(
            kernel, None, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        return nn.functional.conv3d(features, weight, bias, self.stride, self.padding).relu_()


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layer = ConvBlock(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layer(features)


class UNet(nn.Module):
    """A U-Net with one level for each of `widths`. Each side of the input must be a multiple of `stride`."""

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.widths = tuple(widths)
        self.stride = 2 ** len(widths)
        self.stem = nn.Sequential(ConvBlock(inputs, widths[0], kernel=4, stride=2), ResidualBlock(widths[0]))
        self.down = nn.ModuleList(
            nn.Sequential(ConvBlock(fine, coarse, stride=2), ResidualBlock(coarse)) for fine, coarse in pairwise(widths)
        )
        self.narrow = nn.ModuleList(ConvBlock(coarse, fine, kernel=1) for fine, coarse in pairwise(widths))
        self.merge = nn.ModuleList(ResidualBlock(width) for width in widths[:-1])
        self.head = nn.ConvTranspose3d(widths[0], outputs, kernel_size=2, stride=2)
        nn.init.constant_(self.head.get_parameter("bias"), BACKGROUND_LOGIT)

    def forward(self, image: Tensor) -> Tensor:
        levels = [self.stem(image.contiguous(memory_format=torch.channels_last_3d))]
        for down in self.down:
            levels.append(down(levels[-1]))
        features = levels.pop()
        for narrow, merge in zip(reversed(self.narrow), reversed(self.merge), strict=True):
            features = merge(levels.pop() + nn.functional.interpolate(narrow(features), scale_factor=2))
        return self.head(features)
