"""Samples of the nodule network: real nodules blended into patches of real lungs."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from EviGroundLib.imaging import Array
from EviGroundLib.models.chest.config import NODULES, apply_ct_windows
from EviGroundLib.models.chest.refiner_io import create_centered_grid
from EviGroundLib.models.chest.training.crops import NoduleLibrary
from EviGroundLib.models.chest.training.focal_synthesis import blend_nodule, extract_patch, resample_coarse_channel
from EviGroundLib.models.chest.training.scans import TrainingScan, sample_scan
from EviGroundLib.training.augment import (
    augment_intensity,
    blur_image,
    sample_affine,
    sample_log_uniform,
    sample_voxel,
)
from EviGroundLib.training.cases import compute_coverage

PATCH_SHAPE = (32, 48, 48)
MAX_ADDED_NODULES = 4


class NoduleSampleGenerator:
    def __init__(self, scans: Sequence[TrainingScan], library: NoduleLibrary) -> None:
        self._scans = scans
        self._library = library

    def __call__(self, rng: Generator) -> tuple[Tensor, ...]:
        scan = sample_scan(rng, self._scans)
        rotation = sample_affine(rng, sample_log_uniform(rng, 0.8, 1.15), spin=180, tilt=8, flips=(0, 2))
        center_lps = _sample_center(rng, scan) + rng.uniform(-12, 12, 3)
        grid = create_centered_grid(center_lps, PATCH_SHAPE, rotation * NODULES.spacing)
        patch = extract_patch(rng, scan, grid)
        target = torch.from_numpy(compute_coverage(scan.focal_masks, grid))
        known = (resample_coarse_channel(scan, scan.is_focal_background, grid) > 0.5) | (blur_image(target) > 0)
        for _ in range(rng.integers(1, MAX_ADDED_NODULES + 1)):
            is_allowed = patch.lung > 0.9
            if rng.random() < 0.2:
                is_allowed &= blur_image(blur_image(patch.lung)) < 0.97
            index = sample_voxel(rng, is_allowed)
            if index is None:
                continue
            crop = self._library.sample_crop(rng, scan.slice_thickness_mm)
            scale = max(sample_log_uniform(rng, 0.65, 1.25), 4.5 / crop.diameter_mm)
            opacity = rng.uniform(0.15, 0.5) if crop.texture == "solid" and rng.random() < 0.15 else 1
            mask = blend_nodule(rng, patch, crop, index, scale, opacity)
            target = target.maximum(mask)
            known |= mask > 0
        return apply_ct_windows(augment_intensity(rng, patch.hu, noise_hu=60)), target[None], known[None].float()


def _sample_center(rng: Generator, scan: TrainingScan) -> Array:
    """Sample an LPS point at a real lesion, at a false positive of an earlier network, or in the lungs."""
    if scan.focal_masks and rng.random() < 0.15:
        return scan.focal_masks[rng.integers(len(scan.focal_masks))].centroid_lps
    if scan.false_positives and rng.random() < 0.4:
        return np.array(scan.false_positives[int(rng.integers(len(scan.false_positives)))].point_lps)
    return scan.sample_lung_point(rng)
