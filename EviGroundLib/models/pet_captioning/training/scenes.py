"""Scenes for the bundled locator: real or rendered CTs, each with candidate lesion centers for every location."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from EviGroundLib.errors import InputError
from EviGroundLib.imaging import AIR_HU, Array, Grid, Mask, Volume
from EviGroundLib.imaging.io.scans import read_ct, read_image
from EviGroundLib.language.locations import get_location_hierarchy
from EviGroundLib.models.pet_captioning.synthetic.bodies import (
    LOCATIONS,
    SPACING_MM,
    Body,
    create_body_from_map,
    sample_schematic_body,
)
from EviGroundLib.models.pet_captioning.synthetic.rendering import (
    AIR,
    LUNG,
    add_scanner_effects,
    render_ct,
    sample_tissue_map,
)
from EviGroundLib.training.augment import get_axis_offsets, sample_smooth_noise

# No anatomy map covers these regions, so their lesions get the region as the target, and not a location within it.
SCHEMATIC_ONLY_REGIONS = ("left neck", "right neck", "face and throat")
_EXCLUDED_LOCATIONS = ("", "chest")  # "chest" is only the thin layer between the lungs and their neighbors
_MIN_LOCATION_VOXELS = 40
_CENTERS_PER_LOCATION = 600
_LOCATION_WEIGHT_EXPONENT = 0.3  # of its volume, so that small locations are not rare
_AIR_MARGIN_VOXELS = 2


@dataclass(frozen=True)
class AnatomyMap:
    """A label map with TotalSegmentator's structure names, and its CT if there is one."""

    labels_path: Path
    label_names: dict[int, str]
    ct_path: Path | None


@dataclass(frozen=True, eq=False)
class Scene:
    """A CT in which lesions are inserted.

    Attributes:
        ct: The CT, cropped to the body.
        half_resolution_ct: The same with a channel axis, for coarse crops.
        centers: Voxel indices at which a lesion can be centered, by location.
        probabilities: The probability of each location of `centers`.
    """

    ct: Volume
    half_resolution_ct: Tensor
    centers: dict[str, Array]
    probabilities: Array

    @classmethod
    def from_body(cls, rng: Generator, body: Body, hu: Array, is_inside: Array) -> Scene:
        """Create a scene from the CT `hu` of `body`, with lesion centers where `is_inside` is true."""
        box = Mask.from_array(is_inside, body.grid).get_padded_box(4)
        labels = np.pad((body.location_indices * is_inside)[box], _AIR_MARGIN_VOXELS)
        sorted_voxels = np.argsort(labels, axis=None, kind="stable")
        voxel_groups = np.split(sorted_voxels, np.bincount(labels.ravel()).cumsum())
        centers = {}
        voxel_counts = []
        for location, voxels in zip(LOCATIONS, voxel_groups, strict=False):
            if location not in _EXCLUDED_LOCATIONS and len(voxels) > _MIN_LOCATION_VOXELS:
                sampled_voxels = rng.choice(voxels, _CENTERS_PER_LOCATION)
                centers[location] = np.column_stack(np.unravel_index(sampled_voxels, labels.shape))
                voxel_counts.append(len(voxels))
        weights = np.array(voxel_counts) ** _LOCATION_WEIGHT_EXPONENT
        padded_box = tuple(slice(span.start - _AIR_MARGIN_VOXELS, span.stop + _AIR_MARGIN_VOXELS) for span in box)
        ct = Volume(np.pad(hu[box], _AIR_MARGIN_VOXELS, constant_values=AIR_HU), body.grid.crop(padded_box))
        return cls(
            ct=ct,
            half_resolution_ct=functional.avg_pool3d(torch.from_numpy(ct.array)[None].float(), 2),
            centers=centers,
            probabilities=weights / weights.sum(),
        )

    def sample_center(self, rng: Generator) -> tuple[str, Array]:
        """Return a target location and a voxel index within it."""
        location = list(self.centers)[rng.choice(len(self.probabilities), p=self.probabilities)]
        center = self.centers[location][rng.integers(_CENTERS_PER_LOCATION)]
        hierarchy = get_location_hierarchy()
        for region in SCHEMATIC_ONLY_REGIONS:
            if hierarchy[location] <= hierarchy[region]:
                return region, center
        return location, center


def find_anatomy_maps(directory: Path) -> dict[str, AnatomyMap]:
    """Find each `NAME_labels.nii`, with its entry in `label_names.json` and its optional `NAME_ct.nii`."""
    anatomy_maps = {}
    try:
        label_names_by_map = json.loads((directory / "label_names.json").read_bytes())
        for path in sorted(directory.glob("*_labels.nii*")):
            name = re.sub(r"_labels\.nii.*", "", path.name)
            anatomy_maps[name] = AnatomyMap(
                labels_path=path,
                label_names={int(label): structure for label, structure in label_names_by_map[name].items()},
                ct_path=next(directory.glob(f"{name}_ct.nii*"), None),
            )
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            f"{directory} needs a label_names.json that names the labels of each map: {error!r}."
        ) from error
    return anatomy_maps


def load_real_scene(rng: Generator, anatomy_map: AnatomyMap, ct_path: Path) -> Scene:
    """Create a scene from a real CT, with the locations of its label map."""
    label_map = read_image(anatomy_map.labels_path)
    body = create_body_from_map(rng, label_map, anatomy_map.label_names, anatomy_map.labels_path)
    hu = read_ct(ct_path).resample_linear(body.grid, fill=2 * AIR_HU).array
    is_scanned_lung = (hu > 1.5 * AIR_HU) & (body.depth_mm > 0) & (body.tissue_indices == LUNG)
    is_inside = ((hu > -300) | is_scanned_lung) & (body.depth_mm > -20)
    return Scene.from_body(rng, body, hu.clip(AIR_HU).astype(np.int16), is_inside)


def render_scenes(rng: Generator, anatomy_map: AnatomyMap | None, count: int) -> Iterator[Scene]:
    """Render `count` random deformations of a label map, or of the schematic body without one."""
    if anatomy_map:
        label_map = read_image(anatomy_map.labels_path)
        label_map = label_map.resample_nearest(Grid.create_axis_aligned(label_map.grid.corners, (SPACING_MM,) * 3))
    for _ in range(count):
        if anatomy_map:
            deformed_map = _deform_elastically(rng, label_map)
            body = create_body_from_map(rng, deformed_map, anatomy_map.label_names, anatomy_map.labels_path)
        else:
            body = sample_schematic_body(rng)
        tissues = sample_tissue_map(rng, body)
        hu = add_scanner_effects(rng, render_ct(rng, tissues), noise_hu=0)
        yield Scene.from_body(rng, body, hu, tissues != AIR)


def _deform_elastically(rng: Generator, label_map: Volume) -> Volume:
    shape = label_map.grid.shape
    source_indices = []
    for indices, length in zip(get_axis_offsets(shape, (0, 0, 0)), shape, strict=True):
        displaced = indices + rng.uniform(1, 3) * sample_smooth_noise(rng, shape, 30)
        source_indices.append(displaced.round().clamp(0, length - 1).long().numpy())
    return Volume(label_map.array[tuple(source_indices)], label_map.grid)
