"""Samples of the lobe network: lung masks, degraded as by disease or a short scan."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Array, Grid, Volume
from EviGroundLib.imaging.io.volume_files import read_volume_file
from EviGroundLib.models.chest.config import LOBES
from EviGroundLib.models.layers.losses import IGNORED_CLASS
from EviGroundLib.training.augment import (
    blur_image,
    get_axis_offsets,
    resample_patch,
    sample_affine,
    sample_log_uniform,
    sample_smooth_noise,
    sample_voxel,
)

PATCH_SHAPE = (64, 48, 64)
RIGHT_LOBES = slice(0, 3)
LEFT_LOBES = slice(3, 5)
AIRWAY = 5
LABEL_COUNT = 6


class LobeSampleGenerator:
    def __init__(self, map_paths: Sequence[Path]) -> None:
        self._maps = [_compute_label_fractions(read_volume_file(path).volume) for path in map_paths]

    def __call__(self, rng: Generator) -> tuple[Tensor, ...]:
        has_one_lung = rng.random() < 0.35
        fractions = self._sample_fractions(rng, has_one_lung)
        lungs = fractions.sum(0)
        labels = torch.where(lungs > 0.3, (fractions.argmax(0) + 1) % LABEL_COUNT, IGNORED_CLASS)  # airway is "none"
        mask = lungs
        for _ in range(rng.integers(0, 3)):
            mask = mask * (1 - _sample_blob(rng, sample_voxel(rng, mask > 0.5)))
        if rng.random() < 0.4:  # bowel gas, or air beside the patient
            gas = _sample_blob(rng, rng.uniform(0, PATCH_SHAPE)) * (blur_image(lungs) < 0.05)
            mask = mask + gas
            labels = torch.where(gas > 0.3, 0, labels)
        mask = mask.lerp(blur_image(mask), rng.random())
        mask = (0.5 + (mask - rng.uniform(0.35, 0.6)) * rng.uniform(1.5, 2.5)).clamp(0, 1)
        is_scanned = torch.ones(PATCH_SHAPE)
        if rng.random() < 0.3:
            end_index = int(rng.integers(14, 50))
            is_scanned[slice(end_index, None) if rng.random() < 0.6 else slice(end_index)] = 0
        if rng.random() < (0.4 if has_one_lung else 0.1):  # a narrow field of view
            start, stop = np.flatnonzero(mask.amax((0, 1)) > 0.5)[[0, -1]] + rng.integers(-4, 5, 2)
            is_scanned[..., : max(start, 0)] = 0
            is_scanned[..., stop:] = 0
        return torch.stack([mask * is_scanned, 1 - is_scanned]), torch.where(is_scanned > 0, labels, IGNORED_CLASS)

    def _sample_fractions(self, rng: Generator, has_one_lung: bool) -> Tensor:
        source = self._maps[rng.integers(len(self._maps))]
        matrix = sample_affine(rng, sample_log_uniform(rng, 0.88, 1.2), spin=12, tilt=7)  # no flips: sides differ
        matrix[:, 0] *= rng.uniform(0.95, 1.25)  # expiration shortens the lungs
        center = np.array(source.shape[1:]) / 2 + rng.uniform(-4, 4, 3)
        missing_lobes = RIGHT_LOBES if rng.random() < 0.5 else LEFT_LOBES
        if has_one_lung:
            # A single lung can be anywhere in the field, so only its shape may indicate its side.
            center[2] += (1 if missing_lobes is RIGHT_LOBES else -1) * rng.uniform(4, 22)
        fractions = resample_patch(source, center, matrix, PATCH_SHAPE, "zeros")
        if has_one_lung:
            remnant_center = sample_voxel(rng, fractions[missing_lobes].sum(0) > 0.5) if rng.random() < 0.3 else None
            fractions[missing_lobes] *= _sample_blob(rng, remnant_center)
        fractions[AIRWAY] *= rng.choice([0, 0.6, 1], p=[0.2, 0.3, 0.5])
        return fractions


def find_lobe_maps(directory: Path, held_out: Collection[str]) -> list[Path]:
    path_by_name = {re.sub(r"\.nii(\.gz)?$", "", path.name): path for path in sorted(directory.glob("*.nii*"))}
    unknown_names = set(held_out) - set(path_by_name)
    if unknown_names:
        raise InputError(f"--hold-out names {', '.join(sorted(unknown_names))}, but {directory} has no such lobe map.")
    paths = [path for name, path in path_by_name.items() if name not in held_out]
    if not paths:
        raise InputError(f"No lobe map (NAME.nii) to train on is in {directory}.")
    return paths


def _compute_label_fractions(labels: Volume) -> Tensor:
    """Return the fraction of each voxel of the lobe network that each lobe and the airway fill."""
    lobe_indices = np.argwhere((labels.array > 0) & (labels.array < LABEL_COUNT))[::50]
    grid = Grid.create_axis_aligned(labels.grid.array_to_points(lobe_indices), LOBES.spacing, margin_mm=30)
    fractions = [
        Volume((labels.array == label).astype(np.float32), labels.grid).resample_linear(grid).array
        for label in range(1, LABEL_COUNT + 1)
    ]
    return torch.from_numpy(np.stack(fractions))


def _sample_blob(rng: Generator, center: Array | None) -> Tensor:
    """Return an irregular ball around `center`, or zeros if it is None."""
    if center is None:
        return torch.zeros(PATCH_SHAPE)
    z, y, x = get_axis_offsets(PATCH_SHAPE, center)
    radius = sample_log_uniform(rng, 2, 9) * (1 + 0.2 * sample_smooth_noise(rng, PATCH_SHAPE, 6))
    return (radius - (z**2 + y**2 + x**2).sqrt()).clamp(0, 1)
