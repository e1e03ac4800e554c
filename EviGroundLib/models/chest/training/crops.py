"""Crops of real nodules, to be blended into other scans."""

from __future__ import annotations

import csv
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch import Tensor

from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Array
from EviGroundLib.imaging.io.volume_files import read_volume_file
from EviGroundLib.models.chest.config import TEXTURES

TISSUE_HU = 50
DEFAULT_LUNG_HU = -850
NODULE_LABEL = 1
NEIGHBOR_LABEL = 2
PROXIMITY_RANGE_MM = 8


@dataclass(frozen=True)
class NoduleCrop:
    channels: Tensor
    """Tissue fraction, nodule mask, proximity to the nodule in mm, validity, and the mask of other nodules."""
    spacing: Array
    center: Array
    lung_hu: float
    """The attenuation at a tissue fraction of 0. A fraction of 1 is `TISSUE_HU`."""
    diameter_mm: float
    """The longest side of the bounding box of the nodule."""
    texture: str | None

    @classmethod
    def read(cls, ct_path: Path, mask_path: Path, texture: str | None) -> NoduleCrop:
        scan = read_volume_file(ct_path).volume
        axis_order = np.roll(range(3), -scan.grid.axial_axis)
        spacing = scan.grid.spacing[axis_order]
        hu = scan.array.transpose(axis_order)
        labels = read_volume_file(mask_path).volume.array.transpose(axis_order)
        if not np.any(labels == NODULE_LABEL):
            raise InputError(f"{mask_path} must have voxels of value {NODULE_LABEL}, but has none.")
        lung_values = hu[(labels == 0) & (hu < -600)]
        lung_hu = float(np.median(lung_values)) if lung_values.size else DEFAULT_LUNG_HU
        # One slice of padding lets the nodule fade out as it does between real slices.
        nodule = np.pad(labels == NODULE_LABEL, 1)
        channels = [
            np.pad((hu - lung_hu) / (TISSUE_HU - lung_hu), 1),
            nodule,
            (PROXIMITY_RANGE_MM - ndimage.distance_transform_edt(~nodule, spacing)).clip(0),
            np.pad(np.ones(hu.shape), 1),
            np.pad(labels == NEIGHBOR_LABEL, 1),
        ]
        indices = np.argwhere(nodule)
        return cls(
            channels=torch.from_numpy(np.stack(channels)).half(),
            spacing=spacing,
            center=indices.mean(axis=0),
            lung_hu=lung_hu,
            diameter_mm=float(((np.ptp(indices, axis=0) + 1) * spacing).max()),
            texture=texture,
        )


class NoduleLibrary:
    """Samples crops whose slice thickness resembles that of a scan, so that blending leaves no cue."""

    def __init__(self, crops: Sequence[NoduleCrop]) -> None:
        self.crops = crops
        self._log_thicknesses = np.log([crop.spacing[0] for crop in crops])
        self._diameters_mm = np.array([crop.diameter_mm for crop in crops])
        # Subsolid and large nodules are rare, and are oversampled.
        is_subsolid = np.array([crop.texture in ("part_solid", "ground_glass") for crop in crops])
        self._weights = np.where(is_subsolid, 2.5, 1) * np.sqrt(self._diameters_mm)

    def sample_crop(self, rng: Generator, slice_thickness_mm: float, min_diameter_mm: float = 0) -> NoduleCrop:
        log_ratios = self._log_thicknesses - np.log(np.clip(slice_thickness_mm, 1, 2.5))
        is_large_enough = self._diameters_mm >= min(min_diameter_mm, self._diameters_mm.max())
        weights = self._weights * is_large_enough * np.exp(-0.5 * (log_ratios / 0.35) ** 2)
        return self.crops[rng.choice(len(self.crops), p=weights / weights.sum())]


def read_crop_index(directory: Path, held_out: Collection[str]) -> dict[str, str | None]:
    """Return the texture of each crop by its ID, except for IDs that start with the name of a held-out case."""
    path = directory / "index.csv"
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    held_out_prefixes = tuple(f"{name}_" for name in held_out)
    textures = {}
    for row in rows:
        if "id" not in row:
            raise InputError(f"{path} must have a column named id, got {', '.join(map(str, row))}.")
        texture = (row.get("texture_class") or "").replace("-", "_") or None
        if texture not in (*TEXTURES, None):
            raise InputError(f"texture_class in {path} must be one of {TEXTURES} or empty, got {texture!r}.")
        if not row["id"].startswith(held_out_prefixes):
            textures[row["id"]] = texture
    if not textures:
        raise InputError(f"{path} lists no crop to train on.")
    return textures


def read_nodule_library(directory: Path, held_out: Collection[str]) -> NoduleLibrary:
    crops = [
        NoduleCrop.read(directory / f"{crop_id}_ct.nii", directory / f"{crop_id}_mask.nii", texture)
        for crop_id, texture in read_crop_index(directory, held_out).items()
    ]
    return NoduleLibrary(crops)
