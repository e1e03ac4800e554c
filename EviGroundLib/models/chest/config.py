"""The inputs, outputs and layer widths of the chest networks, shared by training and inference."""

from dataclasses import dataclass

import torch
from torch import Tensor

from EviGroundLib.imaging.grid import Triple
from EviGroundLib.models.layers.unet import UNet


@dataclass(frozen=True)
class NetworkConfig:
    name: str
    spacing: Triple
    """Millimeters along the inferior-superior, anterior-posterior and right-left axes."""
    input_count: int
    outputs: tuple[str, ...]
    widths: tuple[int, ...]

    def build_network(self) -> UNet:
        return UNet(self.input_count, len(self.outputs), self.widths)


TEXTURES = ("solid", "part_solid", "ground_glass")

CHEST = NetworkConfig(
    name="chest",
    spacing=(2.5, 2.5, 2.5),
    input_count=2,
    outputs=("lung", "focal", "opacity", "effusion"),
    widths=(32, 48, 80, 112),
)
"""Segments large lesions, and the lungs including their airways and lesions."""

NODULES = NetworkConfig(
    name="nodules", spacing=(1.25, 1.0, 1.0), input_count=2, outputs=("focal",), widths=(32, 48, 80)
)
"""Proposes nodules."""

REFINER = NetworkConfig(
    name="refiner",
    spacing=(1.0, 0.8, 0.8),
    input_count=4,
    outputs=("mask", "lesion", *TEXTURES),
    widths=(32, 48, 80),
)
"""Segments and classifies the lesion at a point. `spacing` is the finest one; it grows with the lesion."""

LOBES = NetworkConfig(
    name="lobes",
    spacing=(5.0, 5.0, 5.0),
    input_count=2,
    outputs=("none", "RUL", "RML", "RLL", "LUL", "LLL"),
    widths=(16, 32, 64, 96),
)
"""Divides a lung mask into lobes by its shape."""


def apply_ct_windows(hu: Tensor) -> Tensor:
    """Return two channels before the spatial axes: air to bone, and soft tissue, where fluid differs by 30 HU."""
    wide_window = (hu.clamp(-1000, 600) + 400) / 500
    soft_tissue_window = hu.clamp(-160, 240) / 160
    return torch.stack([wide_window, soft_tissue_window], dim=-4)
