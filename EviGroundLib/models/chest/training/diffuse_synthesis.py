"""Adds synthetic opacities and effusions to a patch on the grid of the chest network."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from torch import Tensor

from EviGroundLib.models.chest.training.focal_synthesis import Patch, sample_soft_tissue
from EviGroundLib.models.chest.training.scans import COARSE_MM
from EviGroundLib.training.augment import (
    blur_image,
    get_axis_offsets,
    sample_log_uniform,
    sample_smooth_noise,
    sample_voxel,
)

LUNG, FOCAL, OPACITY, EFFUSION = range(4)


@dataclass
class ChestPatch(Patch):
    depth_mm: Tensor
    """The distance inside the pleura."""
    heights_mm: Tensor
    """The distance from the posterior wall of the right and of the left lung. It is large on the other side."""
    targets: Tensor
    known: Tensor

    @property
    def is_aerated(self) -> Tensor:
        return (self.lung > 0.5) & (self.hu < -600) & (self.targets[FOCAL:].sum(0) < 0.1)

    def add_label(self, channel: int, fraction: Tensor) -> None:
        """Label `fraction` of each voxel as `channel`, in place of any other lesion."""
        self.targets[FOCAL:] *= 1 - fraction
        self.targets[channel] += fraction
        self.known = self.known.maximum(fraction)
        if channel == EFFUSION:
            self.targets[LUNG] -= fraction
        else:
            self.targets[LUNG] = self.targets[LUNG].maximum(fraction)
        self.lung = self.targets[LUNG]


def simulate_expiration(rng: Generator, patch: ChestPatch) -> None:
    """Raise the attenuation of the lung, most at the back. This is normal, and not ground glass."""
    dependent_fraction = (-patch.heights_mm.amin(0).clamp(min=0) / rng.uniform(15, 60)).exp()
    increase_hu = rng.uniform(-50, 130) + 140 * rng.random() ** 2 * dependent_fraction
    patch.hu = patch.hu + increase_hu * (-patch.hu / 850).clamp(0, 1) * patch.lung


def add_effusion(rng: Generator, patch: ChestPatch) -> None:
    """Add dependent fluid with a meniscus, often with compressive atelectasis in front of it."""
    shape = patch.hu.shape
    height_mm = patch.heights_mm.amin(0) if rng.random() < 0.25 else patch.heights_mm[rng.integers(2)]
    meniscus = rng.uniform(1, 5)
    thickness_mm = sample_log_uniform(rng, 5, 70)
    tilt_mm = rng.uniform(-0.1, 0.5) * COARSE_MM * get_axis_offsets(shape, np.array(shape) / 2)[0]
    level_mm = (height_mm + tilt_mm + meniscus * patch.depth_mm) / (1 + meniscus)
    distance_mm = level_mm - thickness_mm + 1.2 * sample_smooth_noise(rng, shape, 14)
    fluid = (0.5 - distance_mm / COARSE_MM).clamp(0, 1) * (height_mm < rng.uniform(60, 100) + 1.5 * thickness_mm)
    if thickness_mm > 12 and rng.random() < 0.5:
        atelectasis_mm = thickness_mm * 0.3 * (0.3 + sample_smooth_noise(rng, shape, 12))
        collapsed = (0.5 + (atelectasis_mm - distance_mm) / COARSE_MM).clamp(0, 1) * (height_mm < 60 + thickness_mm)
        patch.fill_lung(sample_soft_tissue(rng, shape, rng.uniform(25, 90)), collapsed)
        patch.add_label(OPACITY, (collapsed - fluid).clamp(min=0) * patch.lung)
    patch.fill_lung(sample_soft_tissue(rng, shape, rng.uniform(-5, 22)), fluid)
    patch.add_label(EFFUSION, fluid * patch.lung)


def add_opacity(rng: Generator, patch: ChestPatch) -> None:
    """Add ground glass or consolidation: an irregular region, often subpleural, or a thin band."""
    center = sample_voxel(rng, patch.is_aerated)
    if center is None:
        return
    shape = patch.hu.shape
    radius = sample_log_uniform(rng, 14, 90) / COARSE_MM
    z, y, x = get_axis_offsets(shape, center)
    z_scale, y_scale, x_scale = rng.uniform(0.6, 1.5, 3) / radius
    level = 1 - ((z_scale * z) ** 2 + (y_scale * y) ** 2 + (x_scale * x) ** 2).sqrt()
    level += rng.uniform(0.15, 0.4) * sample_smooth_noise(rng, shape, rng.uniform(4, 10))
    level += 0.08 * sample_smooth_noise(rng, shape, 2)
    tissue_fraction = sample_log_uniform(rng, 0.13, 0.55) if rng.random() < 0.65 else rng.uniform(0.6, 1.3)
    distribution = rng.choice(["subpleural", "band", "patchy"], p=[0.4, 0.15, 0.45])
    if distribution == "subpleural":
        level = level.minimum(0.6 - patch.depth_mm / rng.uniform(15, 60) + 0.2 * sample_smooth_noise(rng, shape, 6))
    elif distribution == "band":
        normal = rng.normal(size=3)
        normal /= np.linalg.norm(normal)
        plane_distance = normal[0] * z + normal[1] * y + normal[2] * x + 1.2 * sample_smooth_noise(rng, shape, 12)
        level = level.minimum(0.2 * (rng.uniform(0.7, 1.6) - plane_distance.abs()))
        tissue_fraction = rng.uniform(0.6, 1)
    region = (0.5 + level * rng.uniform(4, 12)).clamp(0, 1) * (1 - patch.targets[FOCAL])
    texture = 1 + rng.uniform(0.05, 0.25) * sample_smooth_noise(rng, shape, 1.5)
    texture += 0.2 * sample_smooth_noise(rng, shape, 7)
    density = sample_soft_tissue(rng, shape, 30).maximum(patch.hu)
    patch.fill_lung(density, (tissue_fraction * texture).clamp(0, 1) * region)
    generous_outline = (4 * blur_image(region) - 1).clamp(0, 1)  # as radiologists segment opacities
    patch.add_label(OPACITY, generous_outline * patch.lung)
