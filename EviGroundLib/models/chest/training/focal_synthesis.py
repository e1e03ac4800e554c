"""Adds real nodules and synthetic masses to a patch of a scan."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch import Tensor

from EviGroundLib.imaging import AIR_HU, Array, Grid, Volume
from EviGroundLib.models.chest.refiner_io import resample_crop
from EviGroundLib.models.chest.training.crops import PROXIMITY_RANGE_MM, TISSUE_HU, NoduleCrop
from EviGroundLib.models.chest.training.scans import TrainingScan
from EviGroundLib.training.augment import (
    blur_image,
    get_axis_offsets,
    resample_patch,
    sample_affine,
    sample_smooth_noise,
    sample_white_noise,
)

MIN_COARSE_SPACING_MM = 2.2
"""A patch with at least this spacing is resampled from the grid of the chest network."""


@dataclass
class Patch:
    hu: Tensor
    lung: Tensor
    """The fraction of each voxel that is lung, including its vessels and lesions."""
    spacing: Array
    pleural_hu: float
    """Voxels next to the lung that are below this attenuation are filled too. It decides if a fat plane stays."""

    def fill_lung(self, density: Tensor, weight: Tensor) -> None:
        """Blend `density` into the lung and its partial-volume border, which would otherwise stay as a dark line."""
        is_border = (blur_image(self.lung) > 0.01) & (self.hu < self.pleural_hu)
        self.hu = self.hu.lerp(density, weight * ((self.lung > 0.5) | is_border))


def extract_patch(rng: Generator, scan: TrainingScan, grid: Grid) -> Patch:
    """Resample `scan` to `grid`, at a random depth of inspiration."""
    is_coarse = grid.spacing.min() >= MIN_COARSE_SPACING_MM
    hu = resample_crop(Volume(scan.hu.numpy(), scan.grid) if is_coarse else scan.native_hu, grid, AIR_HU)
    coarse_lung = resample_coarse_channel(scan, scan.targets[0], grid)
    # The coarse mask decides in the interior, and the attenuation decides at the pleura.
    aerated_fraction = ((-100 - hu) / 500).clamp(0, 1) * (coarse_lung > 0.05)
    lung = aerated_fraction.maximum((5 * coarse_lung - 3.5).clamp(0, 1))
    hu = hu + rng.uniform(-40, 90) * (-hu / 850).clamp(0, 1) * lung
    return Patch(hu=hu, lung=lung, spacing=grid.spacing, pleural_hu=rng.uniform(-110, 30))


def resample_coarse_channel(scan: TrainingScan, channel: Tensor, grid: Grid) -> Tensor:
    """Interpolate a tensor on the grid of `scan` to `grid`."""
    matrix = np.linalg.solve(scan.grid.array_to_lps, grid.array_to_lps)[:3, :3]
    center = scan.grid.points_to_array(grid.corners.mean(axis=0))
    return resample_patch(channel[None], center, matrix, grid.shape)[0]


def blend_nodule(
    rng: Generator, patch: Patch, crop: NoduleCrop, index: Array, scale: float, opacity: float = 1
) -> Tensor:
    """Add the tissue of a nodule at `index`, and return its mask. An `opacity` below 1 makes it ground glass."""
    tissue_fraction, mask, proximity_mm, _, _ = _resample_nodule(rng, patch, crop, index, scale)
    margin_mm = rng.uniform(2, 4)
    weight = ((proximity_mm - PROXIMITY_RANGE_MM + margin_mm) / 1.5).clamp(0, 1)
    if opacity < 1:
        tissue_fraction = opacity * tissue_fraction.clamp(max=1)
    if rng.random() < 0.4:
        tissue_fraction = tissue_fraction.lerp(blur_image(tissue_fraction, [1, 2]), rng.random())
    filled_hu = tissue_fraction.clamp(max=1) * (TISSUE_HU - patch.hu).clamp(min=0)
    excess_hu = (tissue_fraction - 1).clamp(min=0) * (TISSUE_HU - crop.lung_hu)
    # The chest wall keeps its fat, but not the partial-volume border of the lung.
    is_fillable = (patch.lung > 0.5) | ((patch.lung > 0) & (patch.hu < -100))
    patch.hu = patch.hu + weight * is_fillable * (filled_hu + excess_hu * patch.lung)
    return mask * (2 * patch.lung).clamp(max=1)


def paste_nodule_crop(
    rng: Generator, patch: Patch, crop: NoduleCrop, index: Array, scale: float
) -> tuple[Tensor, Tensor]:
    """Paste a whole crop, with its real vessels and pleura. Return its mask, and the voxels of other nodules."""
    tissue_fraction, mask, _, validity, neighbors = _resample_nodule(rng, patch, crop, index, scale)
    crop_hu = crop.lung_hu * validity + tissue_fraction * (TISSUE_HU - crop.lung_hu)
    patch.hu = patch.hu * (1 - validity) + crop_hu
    patch.lung = patch.lung * (1 - validity)
    return mask, blur_image(neighbors) > 0.02


def grow_mass(rng: Generator, patch: Patch, index: Array, diameter_mm: float) -> Tensor:
    """Add a lobulated, often spiculated mass at `index`, and return its mask."""
    shape = patch.hu.shape
    voxel_mm = float(patch.spacing.mean())
    radius_mm = diameter_mm / 2

    def sample_noise(wavelength_mm: float) -> Tensor:
        return sample_smooth_noise(rng, shape, max(wavelength_mm / voxel_mm, 1))

    z, y, x = (offsets * step for offsets, step in zip(get_axis_offsets(shape, index), patch.spacing, strict=True))
    rotation = sample_affine(rng, 1, spin=180, tilt=90) * rng.uniform(1, 1.45, (3, 1))
    distance_mm = torch.stack([(a * z + b * y + c * x) ** 2 for a, b, c in rotation]).sum(0).sqrt()
    depth_mm = radius_mm * (1 + rng.uniform(0.05, 0.2) * sample_noise(0.9 * radius_mm)) - distance_mm
    depth_mm += rng.uniform(0.3, 2) * sample_noise(rng.uniform(4, 10))
    weight = (0.5 + depth_mm / (voxel_mm * rng.uniform(1, 1.6) + rng.uniform(0, 2))).clamp(0, 1)
    # Spicules and a ground-glass halo, which the mask mostly leaves out.
    halo = (depth_mm.clamp(max=0) / rng.uniform(2, 9)).exp() * (sample_noise(rng.uniform(2, 5)) + rng.random())
    halo = (rng.random() ** 2 * halo).clamp(0, 0.9)
    density = sample_soft_tissue(rng, shape, rng.uniform(15, 60))
    necrosis_hu = float(rng.choice([0, 25]))
    density -= necrosis_hu * (depth_mm / 10 - 1 + sample_noise(radius_mm) / 2).clamp(0, 1)
    if rng.random() < 0.1:
        cavity = (depth_mm - radius_mm * rng.uniform(0.4, 0.7) + 2 * sample_noise(6)) / voxel_mm
        density = density.lerp(torch.tensor(-950.0), cavity.clamp(0, 1))
    extent = patch.lung
    if rng.random() < 0.35:
        # The mass invades the hilum, mediastinum or chest wall. It replaces fat, and encases vessels and bone.
        window = 2 * (rng.uniform(4, 14) / patch.spacing).astype(int) + 1
        is_invaded = torch.from_numpy(ndimage.maximum_filter(patch.lung.numpy() > 0.5, window))
        invaded = blur_image((is_invaded & (patch.hu < 110)).float())
        patch.hu = patch.hu.lerp(density, weight * invaded * (patch.hu < 20))
        extent = extent.maximum(invaded)
    patch.hu = patch.hu + halo * patch.lung * (TISSUE_HU - patch.hu).clamp(min=0)
    patch.fill_lung(density, weight)
    return (0.5 + (depth_mm + 0.7) / voxel_mm).clamp(0, 1) * (1.5 * extent).clamp(max=1)


def sample_soft_tissue(rng: Generator, shape: torch.Size, mean_hu: float) -> Tensor:
    white_noise = rng.uniform(3, 14) * sample_white_noise(rng, shape)
    return mean_hu + white_noise + rng.uniform(0, 9) * sample_smooth_noise(rng, shape, 4)


def _resample_nodule(rng: Generator, patch: Patch, crop: NoduleCrop, index: Array, scale: float) -> Tensor:
    """Return the channels of `crop` on the grid of `patch`: randomly rotated, enlarged by `scale`, at `index`."""
    shape = np.array(patch.hu.shape)
    depth_mm, *sides_mm = np.array(crop.channels.shape[1:]) * crop.spacing
    radius = scale * np.array([depth_mm + 4, max(sides_mm), max(sides_mm)]) * 0.75 / patch.spacing
    start = np.clip(index - radius, 0, shape - 2).astype(int)
    stop = np.clip(index + radius + 1, start + 2, shape).astype(int)
    rotation = sample_affine(rng, 1 / scale, spin=180, tilt=4, flips=(0, 1))
    matrix = rotation * patch.spacing / crop.spacing[:, None]
    center = crop.center + matrix @ ((start + stop - 1) / 2 - index)
    channels = torch.zeros(len(crop.channels), *patch.hu.shape)
    box = (slice(None), *map(slice, start, stop))
    channels[box] = resample_patch(crop.channels, center, matrix, (stop - start).tolist(), "zeros")
    return channels
