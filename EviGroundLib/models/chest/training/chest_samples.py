"""Samples of the chest network: patches of real scans, with added masses, opacities and effusions."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch import Tensor

from EviGroundLib.imaging import Array
from EviGroundLib.models.chest.config import CHEST, apply_ct_windows
from EviGroundLib.models.chest.training.crops import NoduleLibrary
from EviGroundLib.models.chest.training.diffuse_synthesis import (
    FOCAL,
    LUNG,
    ChestPatch,
    add_effusion,
    add_opacity,
    simulate_expiration,
)
from EviGroundLib.models.chest.training.focal_synthesis import blend_nodule, grow_mass
from EviGroundLib.models.chest.training.scans import COARSE_MM, TrainingScan
from EviGroundLib.training.augment import (
    augment_intensity,
    crop_patch,
    resample_patch,
    sample_affine,
    sample_log_uniform,
    sample_voxel,
)

PATCH_SHAPE = (64, 64, 64)
MIN_NODULE_MM = 13
OTHER_SIDE_HEIGHT_MM = 1000


class ChestSampleGenerator:
    def __init__(self, scans: Sequence[TrainingScan], library: NoduleLibrary) -> None:
        self._scans = scans
        self._library = library
        self._channels = [_stack_channels(scan) for scan in scans]
        self._lesion_indices = [np.argwhere(scan.targets[FOCAL:].sum(0).numpy() > 0.5) for scan in scans]
        # Real opacities and effusions are in few scans, so scans with much labeled disease are oversampled.
        weights = np.array([1 + min(len(indices) / 2000, 3) for indices in self._lesion_indices])
        self._probabilities = weights / weights.sum()

    def __call__(self, rng: Generator) -> tuple[Tensor, ...]:
        scan_index = rng.choice(len(self._scans), p=self._probabilities)
        scan = self._scans[scan_index]
        has_mass = rng.random() < 0.45
        if has_mass:
            mass_diameter_mm = sample_log_uniform(rng, 28, 125)
            point = scan.sample_lung_point(rng, mass_diameter_mm * rng.uniform(0.05, 0.4), rng.random() < 0.55)
            focus = scan.grid.points_to_array(point)
        else:
            focus = self._sample_focus(rng, scan_index)
        patch, focus_index = self._extract_patch(rng, scan_index, focus)
        simulate_expiration(rng, patch)
        if has_mass:
            patch.add_label(FOCAL, grow_mass(rng, patch, focus_index, mass_diameter_mm))
        if rng.random() < 0.25:
            self._add_nodule(rng, patch)
        if rng.random() < 0.3:
            add_opacity(rng, patch)
        if rng.random() < 0.3:
            add_effusion(rng, patch)
        image = apply_ct_windows(augment_intensity(rng, patch.hu, noise_hu=25))
        return image, patch.targets.clamp(0, 1), patch.known

    def _sample_focus(self, rng: Generator, scan_index: int) -> Array:
        """Sample an array index in a real lesion, in the lungs, or anywhere."""
        scan = self._scans[scan_index]
        lesion_indices = self._lesion_indices[scan_index]
        if len(lesion_indices) and rng.random() < 0.6:
            return np.array(rng.choice(lesion_indices))
        return np.array(rng.choice(scan.lung_indices)) if rng.random() < 0.7 else rng.uniform(0, scan.grid.shape)

    def _extract_patch(self, rng: Generator, scan_index: int, focus: Array) -> tuple[ChestPatch, Array]:
        """Return a patch near the array index `focus`, and the index of `focus` in that patch."""
        source = self._channels[scan_index]
        center = (focus + rng.uniform(-12, 12, 3)).clip(20, np.array(source.shape[1:]) - 20)
        offset = focus - center
        if rng.random() < 0.35:
            matrix = sample_affine(rng, sample_log_uniform(rng, 0.8, 1.2), spin=18, tilt=8)
            channels = resample_patch(source, center, matrix, PATCH_SHAPE)
            offset = np.linalg.solve(matrix, offset)
        else:
            channels = crop_patch(source, center, PATCH_SHAPE)
        if rng.random() < 0.5:
            channels = channels.flip(-1)
            offset[-1] *= -1
        hu, depth_mm, heights_mm, targets, known = channels.split([1, 1, 2, 4, 4])
        patch = ChestPatch(
            hu=hu[0],
            lung=targets[LUNG].clone(),
            spacing=np.array(CHEST.spacing),
            pleural_hu=rng.uniform(-110, 30),
            depth_mm=depth_mm[0],
            heights_mm=heights_mm,
            targets=targets.clone(),
            known=known,
        )
        return patch, offset + np.array(PATCH_SHAPE) / 2

    def _add_nodule(self, rng: Generator, patch: ChestPatch) -> None:
        index = sample_voxel(rng, patch.is_aerated)
        if index is not None:
            crop = self._library.sample_crop(rng, COARSE_MM, MIN_NODULE_MM)
            patch.add_label(FOCAL, blend_nodule(rng, patch, crop, index, scale=rng.uniform(0.9, 1.7)))


def _stack_channels(scan: TrainingScan) -> Tensor:
    heights_mm = torch.from_numpy(_compute_heights_mm(scan.targets[LUNG].numpy() > 0.5))
    parts = (scan.hu[None], scan.depth_mm[None], heights_mm, scan.targets, scan.known)
    return torch.cat([part.half() for part in parts])


def _compute_heights_mm(lungs: Array) -> Array:
    """Return, for the right and the left lung, the distance of each voxel from that lung's posterior wall."""
    z, y, x = np.ix_(*map(np.arange, lungs.shape))
    lung_columns = np.flatnonzero(lungs.any(axis=(0, 1)))
    is_right = x < (lung_columns[0] + lung_columns[-1]) / 2
    heights_mm = []
    for is_side in (is_right, ~is_right):
        wall_rows = ((lungs & is_side) * y).max(axis=(1, 2))
        wall_rows = ndimage.gaussian_filter1d(np.maximum(wall_rows, wall_rows.max() - 12).astype(float), 3)
        heights_mm.append(np.where(is_side, (wall_rows[z] - y) * COARSE_MM, OTHER_SIDE_HEIGHT_MM))
    return np.stack(heights_mm)
