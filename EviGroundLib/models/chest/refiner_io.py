"""The crop, the input channels and the outputs of the refiner, shared by training and inference."""

import math

import numpy as np
import torch
from torch import Tensor

from EviGroundLib.imaging import Array, Grid, Volume
from EviGroundLib.models.chest.config import REFINER, apply_ct_windows

CROP_SHAPE = (32, 40, 40)
MIN_CROP_MM = CROP_SHAPE[0] * REFINER.spacing[0]
MAX_CROP_MM = 200.0
POINT_SIGMA_VOXELS = 1.5


def get_crop_size_mm(diameter_mm: float) -> float:
    """Return the side of the cube that shows a lesion with its surroundings."""
    return float(np.clip(1.3 * diameter_mm + 16, MIN_CROP_MM, MAX_CROP_MM))


def get_crop_spacing(size_mm: float) -> Array:
    return size_mm / np.array(CROP_SHAPE)


def create_centered_grid(center_lps: Array, shape: tuple[int, ...], steps_mm: Array) -> Grid:
    """Create a grid around `center_lps`. Column n of `steps_mm` is the step of array axis n, in (S, P, L) order."""
    axes = steps_mm[::-1, ::-1]
    origin = center_lps - axes @ (np.array(shape[::-1]) - 1) / 2
    return Grid.from_ijk_to_lps(shape, axes, origin)


def resample_crop(volume: Volume, grid: Grid, fill: float = 0) -> Tensor:
    """Resample `volume` to a small `grid`, reading only the voxels around that grid."""
    margin_mm = 2 * max(volume.grid.spacing.max(), grid.spacing.max())
    corners = grid.corners
    bounds = Grid.create_axis_aligned(corners, (1, 1, 1), margin_mm)
    box = volume.grid.get_box_around(bounds.corners)
    if any(span.start == span.stop for span in box):
        return torch.full(grid.shape, float(fill))
    return torch.from_numpy(volume.crop(box).resample_linear(grid, fill).array)


def create_point_heatmap(index: Array) -> Tensor:
    """Return a Gaussian with a peak of 1 at the array index `index` of a crop."""
    z, y, x = (
        torch.exp(-0.5 * ((torch.arange(length) - float(center)) / POINT_SIGMA_VOXELS) ** 2)
        for length, center in zip(CROP_SHAPE, index, strict=True)
    )
    return z[:, None, None] * y[:, None] * x


def stack_input_channels(hu: Tensor, heatmap: Tensor, size_mm: float) -> Tensor:
    """Stack two CT windows, the point heatmap, and a constant channel with the scale of the crop."""
    scale = torch.full_like(hu, math.log(size_mm / MIN_CROP_MM))
    return torch.cat([apply_ct_windows(hu), 4 * heatmap[None], scale[None]])


def pool_class_logits(logits: Tensor, heatmap: Tensor) -> tuple[Tensor, Tensor]:
    """Return the lesion logit and the texture logits of each crop in a batch, averaged around its point."""
    weights = heatmap / heatmap.sum((1, 2, 3), keepdim=True)
    pooled = (logits[:, 1:] * weights[:, None]).sum((2, 3, 4))
    return pooled[:, 0], pooled[:, 1:]
