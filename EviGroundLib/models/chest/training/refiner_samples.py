"""Samples and loss of the refiner."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from EviGroundLib.imaging import Array, Grid
from EviGroundLib.models.chest.config import TEXTURES
from EviGroundLib.models.chest.refiner_io import (
    CROP_SHAPE,
    MAX_CROP_MM,
    MIN_CROP_MM,
    create_centered_grid,
    create_point_heatmap,
    get_crop_size_mm,
    get_crop_spacing,
    pool_class_logits,
    stack_input_channels,
)
from EviGroundLib.models.chest.training.crops import NoduleLibrary
from EviGroundLib.models.chest.training.focal_synthesis import (
    Patch,
    blend_nodule,
    extract_patch,
    grow_mass,
    paste_nodule_crop,
    resample_coarse_channel,
)
from EviGroundLib.models.chest.training.scans import TrainingScan, sample_scan
from EviGroundLib.models.layers.losses import IGNORED_CLASS
from EviGroundLib.training.augment import augment_intensity, sample_affine, sample_log_uniform, sample_voxel
from EviGroundLib.training.cases import compute_coverage

MAX_FREELY_ROTATED_MM = 55
"""Larger crops keep their orientation, so that the anatomy around a mass stays informative."""


@dataclass(frozen=True)
class _Crop:
    patch: Patch
    size_mm: float
    point_index: Array | None
    """None if the lesion came out empty."""
    mask: Tensor
    known: Tensor
    is_lesion: bool
    texture: str | None = None


class RefinerSampleGenerator:
    """Generates crops around a point: in a real, blended or synthetic lesion, a false positive, or normal tissue."""

    def __init__(self, scans: Sequence[TrainingScan], library: NoduleLibrary) -> None:
        self._scans = scans
        self._library = library
        self._real_lesions = [(scan, mask) for scan in scans for mask in scan.focal_masks]
        self._false_positives = [(scan, proposal) for scan in scans for proposal in scan.false_positives]

    def __call__(self, rng: Generator) -> tuple[Tensor, ...]:
        samplers = (
            self._sample_nodule,
            self._sample_mass,
            self._sample_real_lesion,
            self._sample_false_positive,
            self._sample_normal_tissue,
        )
        crop = None
        while crop is None or crop.point_index is None:
            crop = samplers[rng.choice(len(samplers), p=[0.42, 0.15, 0.14, 0.24, 0.05])](rng)
        heatmap = create_point_heatmap(crop.point_index)
        hu = augment_intensity(rng, crop.patch.hu, noise_hu=70 * MIN_CROP_MM / crop.size_mm)
        texture_index = TEXTURES.index(crop.texture) if crop.texture else IGNORED_CLASS
        return (
            stack_input_channels(hu, heatmap, crop.size_mm),
            heatmap,
            crop.mask.clamp(0, 1),
            crop.known.float(),
            torch.tensor(float(crop.is_lesion)),
            torch.tensor(texture_index),
        )

    def _sample_nodule(self, rng: Generator) -> _Crop:
        scan = sample_scan(rng, self._scans)
        nodule = self._library.sample_crop(rng, scan.slice_thickness_mm)
        scale = max(sample_log_uniform(rng, 0.75, 1.25), 4 / nodule.diameter_mm)
        diameter_mm = scale * nodule.diameter_mm
        is_subpleural = rng.random() < 0.25
        depth_mm = diameter_mm * rng.uniform(0.2, 0.6) if is_subpleural else diameter_mm / 2 + rng.uniform(0, 25)
        point = scan.sample_lung_point(rng, depth_mm)
        grid, size_mm = _sample_grid(rng, point, diameter_mm)
        patch = extract_patch(rng, scan, grid)
        index = grid.points_to_array(point)
        known = _find_known_background(scan, grid)
        texture = nodule.texture
        if rng.random() < 0.25:
            mask, is_unknown = paste_nodule_crop(rng, patch, nodule, index, scale)
            known &= ~is_unknown
        elif texture == "solid" and rng.random() < 0.12:
            mask = blend_nodule(rng, patch, nodule, index, scale, opacity=rng.uniform(0.15, 0.45))
            texture = "ground_glass"
            if rng.random() < 0.4:
                blend_nodule(rng, patch, nodule, index, scale * rng.uniform(0.35, 0.6))
                texture = "part_solid"
        else:
            mask = blend_nodule(rng, patch, nodule, index, scale)
        if rng.random() < 0.1:
            neighbor = self._library.sample_crop(rng, scan.slice_thickness_mm)
            direction = rng.normal(size=3)
            distance_mm = (diameter_mm + neighbor.diameter_mm) * rng.uniform(0.45, 0.7)
            neighbor_index = index + direction / np.linalg.norm(direction) * distance_mm / patch.spacing
            blend_nodule(rng, patch, neighbor, neighbor_index, scale=1)
        return _Crop(patch, size_mm, _sample_click(rng, mask), mask, known, is_lesion=True, texture=texture)

    def _sample_mass(self, rng: Generator) -> _Crop:
        scan = self._scans[int(rng.integers(len(self._scans)))]
        diameter_mm = sample_log_uniform(rng, 25, 125)
        point = scan.sample_lung_point(rng, diameter_mm * rng.uniform(0.05, 0.45), is_central=rng.random() < 0.5)
        grid, size_mm = _sample_grid(rng, point, 0.9 * diameter_mm)
        patch = extract_patch(rng, scan, grid)
        mask = grow_mass(rng, patch, grid.points_to_array(point), diameter_mm)
        known = _find_known_background(scan, grid) | (mask > 0)
        return _Crop(patch, size_mm, _sample_click(rng, mask), mask, known, is_lesion=True, texture="solid")

    def _sample_real_lesion(self, rng: Generator) -> _Crop | None:
        if not self._real_lesions:
            return None
        diameters_mm = np.array([np.ptp(mask.cropped.grid.corners, axis=0).max() for _, mask in self._real_lesions])
        lesion_index = rng.choice(len(diameters_mm), p=diameters_mm / diameters_mm.sum())
        scan, lesion = self._real_lesions[lesion_index]
        grid, size_mm = _sample_grid(rng, lesion.centroid_lps, diameters_mm[lesion_index])
        mask = torch.from_numpy(compute_coverage([lesion], grid))
        known = torch.ones(CROP_SHAPE)
        return _Crop(extract_patch(rng, scan, grid), size_mm, _sample_click(rng, mask), mask, known, is_lesion=True)

    def _sample_false_positive(self, rng: Generator) -> _Crop | None:
        """Its mask is unknown: a reader who clicks on it expects an outline, whatever its score."""
        if not self._false_positives:
            return None
        weights = np.array([proposal.probability for _, proposal in self._false_positives]) ** 0.25
        scan, proposal = self._false_positives[rng.choice(len(weights), p=weights / weights.sum())]
        grid, size_mm = _sample_grid(rng, proposal.point_lps, proposal.diameter_mm)
        index = grid.points_to_array(proposal.point_lps) + rng.uniform(-1, 1, 3)
        zeros = torch.zeros(CROP_SHAPE)
        return _Crop(extract_patch(rng, scan, grid), size_mm, index, mask=zeros, known=zeros, is_lesion=False)

    def _sample_normal_tissue(self, rng: Generator) -> _Crop | None:
        scan = sample_scan(rng, self._scans)
        point = scan.sample_lung_point(rng) + rng.normal(0, 30, 3)
        grid, size_mm = _sample_grid(rng, point, sample_log_uniform(rng, 15, 110))
        known = _find_known_background(scan, grid)
        index = grid.points_to_array(point).clip(0, np.array(CROP_SHAPE) - 1)
        if not known[tuple(index.astype(int))]:
            return None
        return _Crop(extract_patch(rng, scan, grid), size_mm, index, torch.zeros(CROP_SHAPE), known, is_lesion=False)


def compute_refiner_loss(
    logits: Tensor, heatmap: Tensor, mask: Tensor, known: Tensor, is_lesion: Tensor, texture: Tensor
) -> Tensor:
    """Return the sum of the mask, lesion and texture losses. Each lesion has the same weight, whatever its size."""
    logits = logits.float().contiguous()
    probability = logits[:, 0].sigmoid() * known
    intersection = (probability * mask).sum((1, 2, 3))
    total = (probability**2 + (mask * known) ** 2).sum((1, 2, 3))
    dice_loss = ((1 - 2 * intersection / (total + 1)) * is_lesion).mean()
    mask_loss = functional.binary_cross_entropy_with_logits(logits[:, 0], mask, weight=known)
    lesion_logit, texture_logits = pool_class_logits(logits, heatmap)
    lesion_loss = functional.binary_cross_entropy_with_logits(lesion_logit, is_lesion)
    texture_loss = functional.cross_entropy(texture_logits, texture, ignore_index=IGNORED_CLASS, reduction="none")
    return 3 * dice_loss + 3 * mask_loss + 0.5 * lesion_loss + 0.2 * texture_loss.mean()


def _sample_grid(rng: Generator, center_lps: Array, diameter_mm: float) -> tuple[Grid, float]:
    """Sample the grid and size of a crop. Some fit the lesion badly, as the first crops after a click do."""
    fits_lesion = rng.random() < 0.75
    size_factor = sample_log_uniform(rng, 0.85, 1.2) if fits_lesion else sample_log_uniform(rng, 0.55, 1.8)
    size_mm = float(np.clip(size_factor * get_crop_size_mm(diameter_mm), MIN_CROP_MM, MAX_CROP_MM))
    if size_mm < MAX_FREELY_ROTATED_MM:
        rotation = sample_affine(rng, 1, spin=180, tilt=4, flips=(0, 2))
    else:
        rotation = sample_affine(rng, 1, spin=20, tilt=8, flips=(2,))
    max_offset_mm = 1 + (0.08 if fits_lesion else 0.25) * min(diameter_mm, size_mm)
    center_lps = center_lps + rng.uniform(-max_offset_mm, max_offset_mm, 3)
    return create_centered_grid(center_lps, CROP_SHAPE, rotation * get_crop_spacing(size_mm)), size_mm


def _find_known_background(scan: TrainingScan, grid: Grid) -> Tensor:
    """Return the voxels that contain no real lesion, as far as the labels tell."""
    return resample_coarse_channel(scan, scan.is_focal_background, grid) > 0.9


def _sample_click(rng: Generator, mask: Tensor) -> Array | None:
    """Sample a voxel of `mask`, usually in the inner half of its depth."""
    is_inside = mask > 0.5
    if is_inside.any() and rng.random() < 0.8:
        depth = ndimage.distance_transform_cdt(np.pad(is_inside.numpy(), 1), "taxicab")[1:-1, 1:-1, 1:-1]
        is_inside = torch.from_numpy(depth > depth.max() / 2)
    return sample_voxel(rng, is_inside)
