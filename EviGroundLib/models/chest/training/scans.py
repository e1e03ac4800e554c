"""A training case in memory, from which the sample generators take patches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch import Tensor

from EviGroundLib.imaging import Array, Grid, Mask, Volume
from EviGroundLib.models.chest.config import CHEST, apply_ct_windows
from EviGroundLib.models.chest.proposals import (
    MASS_THRESHOLD,
    NODULE_THRESHOLD,
    Proposal,
    find_proposals,
    predict_nodules,
    resample_for_nodules,
)
from EviGroundLib.models.chest.training.weak_labels import find_known_voxels, segment_lungs
from EviGroundLib.models.layers.sliding_window import predict_sliding_window
from EviGroundLib.models.layers.unet import UNet
from EviGroundLib.training.cases import GROUPS, Case

COARSE_MM = CHEST.spacing[0]
NATIVE_MARGIN_MM = 35
MIN_MINED_MASS_ML = 0.5
UNLABELED_NODULE_PROBABILITY = 0.7
"""Where nodules are not labeled completely, a proposal above this probability may be real, and is no negative."""
MICRONODULE_PROBABILITY = 0.95
"""The same where they are, since nodules under 3 mm are never segmented."""


@dataclass(frozen=True)
class TrainingScan:
    name: str
    complete: frozenset[str]
    native_hu: Volume
    """The lungs with a margin, at the original resolution."""
    focal_masks: list[Mask]
    grid: Grid
    """The grid of the chest network, on which the following tensors lie."""
    hu: Tensor
    depth_mm: Tensor
    """The distance inside the pleura."""
    targets: Tensor
    """One channel for each output of the chest network."""
    known: Tensor
    is_focal_background: Tensor
    """The voxels that contain no nodule or mass, as far as the labels tell."""
    lung_indices: Array
    false_positives: Sequence[Proposal] = ()

    @classmethod
    def from_case(cls, case: Case) -> TrainingScan:
        loaded = case.load(CHEST.spacing)
        lungs = segment_lungs(loaded)
        known = find_known_voxels(loaded, lungs)
        depth_mm = ndimage.gaussian_filter(ndimage.distance_transform_edt(lungs, CHEST.spacing), 1) - COARSE_MM / 2
        lung_fraction = ndimage.gaussian_filter(lungs.astype(np.float32), 0.4)
        lung_corners = Mask.from_array(lungs, loaded.grid).cropped.grid.corners
        bounds = Grid.create_axis_aligned(lung_corners, CHEST.spacing, NATIVE_MARGIN_MM)
        native_hu = loaded.scan.crop(loaded.scan.grid.get_box_around(bounds.corners))
        is_aerated = lungs & (loaded.hu < -600)
        is_focal_background = (known["focal"] | is_aerated) & (loaded.lesions["focal"] == 0)
        return cls(
            name=case.name,
            complete=case.complete,
            native_hu=Volume(native_hu.array.astype(np.int16), native_hu.grid),
            focal_masks=[mask for mask in loaded.masks["focal"] if mask.voxel_count],
            grid=loaded.grid,
            hu=torch.from_numpy(loaded.hu),
            depth_mm=torch.from_numpy(depth_mm).half(),
            targets=torch.from_numpy(np.stack([lung_fraction, *(loaded.lesions[group] for group in GROUPS)])).half(),
            known=torch.from_numpy(np.stack([known[name] for name in CHEST.outputs])),
            is_focal_background=torch.from_numpy(is_focal_background),
            lung_indices=np.argwhere(lungs)[::5].copy(),
        )

    @property
    def slice_thickness_mm(self) -> float:
        grid = self.native_hu.grid
        return float(grid.spacing[grid.axial_axis])

    def sample_lung_point(self, rng: Generator, depth_mm: float | None = None, is_central: bool = False) -> Array:
        """Sample an LPS point in the lungs: about `depth_mm` from the pleura, and near the hila if `is_central`."""
        indices = self.lung_indices[rng.integers(len(self.lung_indices), size=100)]
        cost = np.zeros(len(indices))
        if depth_mm is not None:
            cost += np.abs(self.depth_mm.numpy()[tuple(indices.T)] - depth_mm)
        if is_central:
            offsets_mm = (indices - indices.mean(axis=0)) * COARSE_MM
            cost += np.linalg.norm(offsets_mm * (0.3, 0.7, 1), axis=1) / 3
        return self.grid.array_to_points(indices[cost.argmin()] + rng.uniform(-0.5, 0.5, 3))

    def mine_false_positives(self, chest_network: UNet, nodule_network: UNet) -> TrainingScan:
        """Return this scan with the proposals of the two networks that are known to be no nodule or mass."""
        region = Mask.from_array(ndimage.binary_dilation(self.targets[0].numpy() > 0.5, iterations=2), self.grid)
        nodules = predict_nodules(nodule_network, resample_for_nodules(self.native_hu, region), region)
        logits = predict_sliding_window(chest_network, self.hu, apply_ct_windows, region.within())
        masses = Volume(logits[CHEST.outputs.index("focal")].sigmoid().numpy() * region.within(), self.grid)
        proposals = [
            *find_proposals(nodules, NODULE_THRESHOLD),
            *find_proposals(masses, MASS_THRESHOLD / 3, MIN_MINED_MASS_ML),
        ]
        return replace(self, false_positives=[proposal for proposal in proposals if self._is_negative(proposal)])

    def _is_negative(self, proposal: Proposal) -> bool:
        index = self.grid.points_to_array(proposal.point_lps).round().astype(int)
        neighborhood = tuple(slice(max(center - 2, 0), center + 3) for center in index)
        _, focal, opacity, _ = self.targets[(slice(None), *neighborhood)]
        if focal.max() > 0:
            return False
        if opacity.mean() > 0.3:
            return True
        if "focal" in self.complete:
            return proposal.probability < MICRONODULE_PROBABILITY
        known_fraction = self.known[CHEST.outputs.index("focal")][neighborhood].float().mean()
        return bool(known_fraction > 0.5) and proposal.probability < UNLABELED_NODULE_PROBABILITY


def sample_scan(rng: Generator, scans: Sequence[TrainingScan]) -> TrainingScan:
    """Sample a scan. Those whose nodules are all labeled are three times as likely."""
    weights = np.array([3.0 if "focal" in scan.complete else 1.0 for scan in scans])
    return scans[rng.choice(len(scans), p=weights / weights.sum())]
