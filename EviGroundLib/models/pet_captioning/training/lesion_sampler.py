"""Training samples for the bundled locator: a random lesion inserted into a scene."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from EviGroundLib.imaging import AIR_HU, Array
from EviGroundLib.imaging.crops import CropSpec
from EviGroundLib.language.locations import get_location_tissue
from EviGroundLib.models.pet_captioning.networks.locator import LocatorConfig
from EviGroundLib.models.pet_captioning.synthetic.bodies import SPACING_MM
from EviGroundLib.models.pet_captioning.synthetic.lesions import sample_appearance
from EviGroundLib.models.pet_captioning.training.calibration import create_location_target
from EviGroundLib.models.pet_captioning.training.scenes import Scene
from EviGroundLib.training.augment import (
    get_axis_offsets,
    resample_patch,
    sample_affine,
    sample_log_uniform,
    sample_white_noise,
)

_LARGE_TUMOR_SUFFIXES = ("lobe", "soft tissue", "gluteal region", "mesentery", "arm", "neck")
_LIMB_SUFFIXES = ("thigh soft tissue", "upper arm")
_MIN_BONE_HU = 150  # a large tumor does not replace bone


@dataclass(frozen=True)
class _Lesion:
    radii_mm: Array
    mask_scale: float
    """The size of the mask relative to the lesion, since a PET segmentation is often larger."""
    hu: float | None
    """None if it is not visible on CT."""
    is_large: bool


@dataclass(frozen=True)
class _Acquisition:
    matrix: Array
    field_limits_mm: Array
    """For each axis, the distances from the lesion to both ends of the scanned field."""
    contrast_gain: float
    offset_hu: float
    noise_hu: float


class LesionSampler:
    """A `SampleGenerator` of the crops and the target of a locator with `config`."""

    def __init__(self, scenes: Sequence[Scene], config: LocatorConfig) -> None:
        self._scenes = scenes
        self._config = config

    def __call__(self, rng: Generator) -> tuple[Tensor, ...]:
        scene = self._scenes[int(rng.integers(len(self._scenes)))]
        location, center = scene.sample_center(rng)
        is_in_limb = location.endswith(_LIMB_SUFFIXES)
        is_large = rng.random() < (0.5 if is_in_limb else 0.2) and location.endswith(_LARGE_TUMOR_SUFFIXES)
        min_scale = 0.6 if is_large and is_in_limb else 0.82  # a large tumor enlarges its limb
        # There is no flip, which would change the laterality.
        matrix = sample_affine(rng, sample_log_uniform(rng, min_scale, 1.15), spin=12, tilt=8)
        lesion = _sample_lesion(rng, location, is_large)
        acquisition = _sample_acquisition(rng, matrix)
        crops = [_render_crop(rng, scene, center, spec, lesion, acquisition) for spec in self._config.crop_specs]
        return *crops, create_location_target(location, self._config.location_names)


def _sample_lesion(rng: Generator, location: str, is_large: bool) -> _Lesion:
    appearance = sample_appearance(rng, get_location_tissue(location) or "soft")
    radii_mm = appearance.sample_radii(rng) * (rng.uniform(1.5, 3) if is_large else 1)
    mask_scale = rng.uniform(0.9, 1.5)
    hu = rng.uniform(*appearance.hu_range) if appearance.hu_range and rng.random() < 0.6 else None
    return _Lesion(radii_mm=radii_mm, mask_scale=mask_scale, hu=hu, is_large=is_large)


def _sample_acquisition(rng: Generator, matrix: Array) -> _Acquisition:
    """Sample a scanner and a field. A scan can end at any level, and a few are also cropped in-plane."""
    face_samples = rng.random((3, 2))
    is_tightly_cropped = rng.random() < 0.12
    truncation_probabilities = 0.6 if is_tightly_cropped else np.array([[0.12], [0.02], [0.02]])
    return _Acquisition(
        matrix=matrix,
        field_limits_mm=np.where(face_samples < truncation_probabilities, rng.uniform(30, 125, (3, 2)), np.inf),
        contrast_gain=rng.uniform(-0.3, 0.4),
        offset_hu=rng.normal(0, 10),
        noise_hu=30 * rng.random() ** 2,
    )


def _render_crop(
    rng: Generator, scene: Scene, center: Array, crop_spec: CropSpec, lesion: _Lesion, acquisition: _Acquisition
) -> Tensor:
    hu = _resample_scene(scene, center, acquisition.matrix, crop_spec)
    noise = acquisition.noise_hu * SPACING_MM / crop_spec.spacing_mm * sample_white_noise(rng, crop_spec.shape)
    hu += (hu - 60).clamp(min=0) * acquisition.contrast_gain + acquisition.offset_hu + noise

    voxel_offsets = get_axis_offsets(crop_spec.shape, (np.array(crop_spec.shape) - 1) / 2)
    offsets_mm = [offsets * crop_spec.spacing_mm for offsets in voxel_offsets]
    z, y, x = (offsets / radius for offsets, radius in zip(offsets_mm, lesion.radii_mm, strict=True))
    relative_distance = (z**2 + y**2 + x**2).sqrt()
    radius_voxels = lesion.radii_mm.mean() / crop_spec.spacing_mm
    if lesion.hu is not None:
        coverage = ((1 - relative_distance) * radius_voxels + 0.5).clamp(0, 1)
        if lesion.is_large:
            coverage = coverage * (hu < _MIN_BONE_HU)
        hu += (lesion.hu - hu) * coverage
    for offsets, (lower_limit, upper_limit) in zip(offsets_mm, acquisition.field_limits_mm, strict=True):
        hu.masked_fill_((offsets < -lower_limit) | (offsets > upper_limit), AIR_HU)
    mask = ((lesion.mask_scale - relative_distance) * radius_voxels + 0.5).clamp(0, 1)
    return torch.stack([hu, mask])


def _resample_scene(scene: Scene, center: Array, matrix: Array, crop_spec: CropSpec) -> Tensor:
    step = matrix * crop_spec.spacing_mm / SPACING_MM
    if crop_spec.spacing_mm >= 2 * SPACING_MM:
        return resample_patch(scene.half_resolution_ct, center / 2 - 0.25, step / 2, crop_spec.shape)[0]
    return resample_patch(torch.from_numpy(scene.ct.array)[None], center, step, crop_spec.shape)[0]
