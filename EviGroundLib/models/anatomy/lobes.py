"""Division of the lungs into lobes, along the fissures where they are visible and by shape elsewhere."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from EviGroundLib.core.locations import Side
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.models.anatomy import spec
from EviGroundLib.models.anatomy.lobe_labels import find_lobe_borders, upsample_lobe_labels
from EviGroundLib.models.layers.sliding_window import predict_sliding_window, predict_tile
from EviGroundLib.models.layers.unet import UNet

VISIBLE_FISSURE_UNCERTAINTY_MM = 5
INVISIBLE_FISSURE_UNCERTAINTY_MM = 15
MIN_FISSURE_PROBABILITY = 0.2
SINGLE_LUNG_FRACTION = 0.7  # of the lung volume, on one side of the spine
_FISSURE_HALO_VOXELS = 8
_OUTSIDE_SCAN_HU = -30000


@dataclass(frozen=True)
class LobeMap:
    labels: Volume
    """1 to 5 in the order of `Lobe`. The labels reach a little beyond the lungs and the pleural space."""
    cavity: Volume
    """The probability of lung or pleural space, on the same grid."""
    fissures: Volume
    """The probability of a fissure, on the same grid."""
    uncertainty_mm: dict[Side, float]


def create_fissure_grid(cavity: Volume) -> Grid:
    """Return the fissure network's grid around `cavity`. Each side is a multiple of LOBE_POOLING."""
    coarse_grid = Grid.create_axis_aligned(cavity.grid.corners, (spec.LOBE_SPACING_MM,) * 3)
    return Grid.create_axis_aligned(coarse_grid.corners, (spec.FISSURE_SPACING_MM,) * 3)


def predict_lobes(
    fissure_network: UNet, lobe_network: UNet, scan: Volume, cavity: Volume, spine: Mask | None = None
) -> LobeMap:
    """Label the lobes within `cavity`, the probability of lung or pleural space, cropped to where it is positive.

    `spine` gives the side of a lung that is alone, or nearly alone, in view.
    """
    grid = create_fissure_grid(cavity)
    hu = torch.from_numpy(scan.resample_linear(grid, _OUTSIDE_SCAN_HU).array)
    outline = torch.from_numpy(cavity.resample_linear(grid).array)
    is_scanned = hu > _OUTSIDE_SCAN_HU
    hu.masked_fill_(~is_scanned, spec.FISSURE_WINDOW_HU[1])
    fissures = predict_sliding_window(
        fissure_network, hu, spec.normalize_fissure_input, (outline > 0.5).numpy(), _FISSURE_HALO_VOXELS
    )[0].sigmoid_()

    channels = functional.pad(spec.create_lobe_input(outline, is_scanned, fissures), (spec.LOBE_CONTEXT_VOXELS,) * 6)
    channels[1] = _find_unscanned_voxels(scan.grid, grid)
    inner = slice(spec.LOBE_CONTEXT_VOXELS, -spec.LOBE_CONTEXT_VOXELS)
    logits = predict_tile(lobe_network, channels)[1:, inner, inner, inner].cpu()
    coarse_outline = channels[0, inner, inner, inner]
    if spine is not None and spine.voxel_count:
        spine_column = grid.points_to_array(spine.centroid_lps)[2] / spec.LOBE_POOLING
        logits = _restrict_single_lung_to_its_side(logits, coarse_outline, spine_column)
    labels = upsample_lobe_labels(logits, coarse_outline)
    return LobeMap(
        labels=Volume(labels.numpy(), grid),
        cavity=Volume(outline.numpy(), grid),
        fissures=Volume(fissures.numpy(), grid),
        uncertainty_mm=estimate_uncertainty_mm(labels * (outline > 0.5), fissures),
    )


def _restrict_single_lung_to_its_side(logits: Tensor, outline: Tensor, spine_column: float) -> Tensor:
    """Exclude the other side's lobes from a lung that is alone in view, which the network may split into two lungs."""
    is_left = torch.arange(outline.shape[-1]) > spine_column
    left_fraction = outline[..., is_left].sum() / outline.sum()
    logits = logits.clone()
    if left_fraction > SINGLE_LUNG_FRACTION:
        logits[: spec.RIGHT_LOBE_COUNT, :, :, is_left] = -torch.inf
    elif 1 - left_fraction > SINGLE_LUNG_FRACTION:
        logits[spec.RIGHT_LOBE_COUNT :, :, :, ~is_left] = -torch.inf
    return logits


def _find_unscanned_voxels(scan_grid: Grid, fissure_grid: Grid) -> Tensor:
    """Return which voxels of the lobe network's padded grid lie outside the scanned field."""
    margin_mm = spec.LOBE_CONTEXT_VOXELS * spec.LOBE_SPACING_MM
    grid = Grid.create_axis_aligned(fissure_grid.corners, (spec.LOBE_SPACING_MM,) * 3, margin_mm)
    indices = scan_grid.points_to_array(grid.array_to_points(np.moveaxis(np.indices(grid.shape), 0, -1)))
    return torch.from_numpy(((indices < -0.5) | (indices > np.array(scan_grid.shape) - 0.5)).any(axis=-1))


def estimate_uncertainty_mm(labels: Tensor, fissures: Tensor) -> dict[Side, float]:
    """Return, for each lung, an uncertainty that falls with the fraction of its lobe borders that lie on a fissure."""
    borders = find_lobe_borders(labels).numpy()
    is_visible = fissures.numpy()[borders] > MIN_FISSURE_PROBABILITY
    is_right = labels.numpy()[borders] <= spec.RIGHT_LOBE_COUNT
    uncertainty_mm = {}
    for side, is_on_side in ((Side.RIGHT, is_right), (Side.LEFT, ~is_right)):
        visible_fraction = is_visible[is_on_side].mean() if is_on_side.any() else 0
        limits_mm = (INVISIBLE_FISSURE_UNCERTAINTY_MM, VISIBLE_FISSURE_UNCERTAINTY_MM)
        uncertainty_mm[side] = round(float(np.interp(visible_fraction, (0.2, 0.8), limits_mm)), 1)
    return uncertainty_mm
