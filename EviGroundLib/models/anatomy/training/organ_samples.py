"""Training samples for the organ network."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from EviGroundLib.models.anatomy.spec import AORTA, BONES, Structure, normalize_organ_input
from EviGroundLib.models.anatomy.training import transforms
from EviGroundLib.models.anatomy.training.partial_labels import OrganVolume, encode_structures, get_exact_labels

PATCH_SHAPE = (48, 64, 80)
AIR_HU = -1000
UNENHANCED_HU = 42
BACKGROUND = encode_structures(Structure.BACKGROUND)
PULMONARY_VESSELS = (Structure.PULMONARY_TRUNK, Structure.PULMONARY_ARTERIES)

# How often a patch is built around a structure, relative to the others.
ANCHOR_WEIGHTS = {
    Structure.BACKGROUND: 2,
    Structure.LUNGS: 2,
    Structure.ASCENDING_AORTA: 2,
    Structure.PULMONARY_TRUNK: 2,
    Structure.HEART_CHAMBERS: 3,
    Structure.ESOPHAGUS: 2,
    Structure.SPLEEN: 2,
    Structure.KIDNEYS: 2,
    Structure.THYROID: 2,
    Structure.PANCREAS: 0.3,
    Structure.ADRENAL_GLANDS: 0.3,
    Structure.SCAPULAE: 0.5,
    Structure.HUMERI: 0.3,
}

# Structures that enhance together, with the range of the added attenuation in HU.
ENHANCEMENT_HU = {
    AORTA: (0, 250),
    PULMONARY_VESSELS: (0, 250),
    (Structure.HEART_CHAMBERS,): (0, 120),
    (Structure.SUPERIOR_VENA_CAVA,): (0, 500),
    (Structure.LIVER,): (-70, 50),
    (Structure.SPLEEN,): (0, 70),
    (Structure.KIDNEYS,): (0, 130),
    (Structure.THYROID,): (-20, 60),
}


class OrganSampler:
    """Draws augmented patches. Each group of volumes is drawn with its own probability."""

    def __init__(self, groups: Sequence[Sequence[OrganVolume]], probabilities: Sequence[float]) -> None:
        self._volumes = [volume for group in groups for volume in group]
        weights = np.array(
            [weight / len(group) for group, weight in zip(groups, probabilities, strict=True) for _ in group]
        )
        self._probabilities = weights / weights.sum()
        self._anchors = [_find_anchors(volume) for volume in self._volumes]

    def __call__(self, rng: Generator) -> tuple[Tensor, ...]:
        index = rng.choice(len(self._volumes), p=self._probabilities)
        anchors = self._anchors[index]
        structures = list(anchors)
        weights = np.array([ANCHOR_WEIGHTS.get(structure, 1) for structure in structures])
        structure = structures[rng.choice(len(structures), p=weights / weights.sum())]
        patch = _crop_patch(rng, self._volumes[index], rng.choice(anchors[structure]))
        if rng.random() < 0.35:
            patch = replace(patch, hu=_change_contrast_phase(rng, patch))
        if rng.random() < (0.45 if structure is Structure.LUNGS else 0.04):
            patch = paint_pneumothorax(rng, patch)
        elif structure in (Structure.HEART_CHAMBERS, Structure.PULMONARY_TRUNK) and rng.random() < 0.45:
            patch = paint_pericardial_effusion(rng, patch)
        elif rng.random() < 0.12:
            patch = replace(patch, hu=_change_lung_density(rng, patch))
        hu = transforms.simulate_reconstruction(rng, patch.hu, max_thickness=2.6, max_noise_hu=28)
        patch = _limit_field_of_view(rng, replace(patch, hu=hu))
        return normalize_organ_input(patch.hu), patch.allowed, patch.heart


def _find_anchors(volume: OrganVolume) -> dict[Structure, NDArray[np.int64]]:
    """Return, for each labeled structure and for the whole body, voxel indices that a patch can be built around."""
    labels = get_exact_labels(volume.allowed[::2, ::2, ::2]).cpu().numpy()
    indices = np.argwhere(labels > 0)
    values = labels[labels > 0]
    body = torch.nonzero(volume.hu[::8, ::8, ::8] > -500).cpu().numpy()
    anchors = {Structure(value): 2 * indices[values == value] for value in np.unique(values)}
    heart = 4 * torch.nonzero(volume.heart[::4, ::4, ::4] == 1).cpu().numpy()
    return anchors | {Structure.BACKGROUND: 8 * body} | ({Structure.HEART_CHAMBERS: heart} if len(heart) else {})


def _crop_patch(rng: Generator, volume: OrganVolume, anchor: NDArray[np.int64]) -> OrganVolume:
    device = volume.hu.device
    # The shift favors the side on which the volume has more voxels, so that little of the patch is padding.
    shift = rng.integers(-9, 10, 3) + ((anchor / volume.hu.shape - 0.5) * PATCH_SHAPE * 0.65).round()
    offsets = transforms.get_centered_coordinates(PATCH_SHAPE, device) - transforms.to_device(shift, device)
    if rng.random() < 0.85:
        if rng.random() < 0.5:  # dilate or shrink the structure at the anchor
            falloff = (-offsets.square().sum(-1, keepdim=True) / (2 * rng.uniform(8, 22) ** 2)).exp()
            offsets = offsets * (1 - rng.uniform(-0.3, 0.45) * falloff)
        offsets = transforms.apply_random_affine(rng, offsets, max_log_scale=0.13, rotation_degrees=8)
        offsets = transforms.apply_random_warp(offsets, cell_size=32, amplitude=rng.uniform(0, 4))
        offsets = transforms.apply_random_warp(offsets, cell_size=12, amplitude=rng.uniform(0, 1.1))
    coordinates = offsets + transforms.to_device(anchor, device)
    indices, is_inside = transforms.get_nearest_indices(volume.hu.shape, coordinates)
    hu = transforms.sample_linear(volume.hu[None], coordinates, "border")[0]
    return _clear_outside(OrganVolume(hu, volume.allowed.take(indices), volume.heart.take(indices)), is_inside)


def _clear_outside(patch: OrganVolume, is_inside: Tensor) -> OrganVolume:
    return OrganVolume(
        hu=torch.where(is_inside, patch.hu, AIR_HU),
        allowed=torch.where(is_inside, patch.allowed, BACKGROUND),
        heart=patch.heart * is_inside,
    )


def _limit_field_of_view(rng: Generator, patch: OrganVolume) -> OrganVolume:
    z, y, x = transforms.get_centered_coordinates(PATCH_SHAPE, patch.hu.device).unbind(-1)
    if rng.random() < 0.1:
        patch = _clear_outside(patch, z * int(rng.choice([-1, 1])) < rng.uniform(0, 20))
    if rng.random() < 0.06:
        patch = _clear_outside(patch, y.hypot(x) < rng.uniform(30, 45))
    return patch


def _change_contrast_phase(rng: Generator, patch: OrganVolume) -> Tensor:
    """Remove the enhancement of everything that cannot be bone, or enhance the labeled organs."""
    if rng.random() < 0.5:
        near_bone = (3 * transforms.blur(patch.allowed & encode_structures(*BONES) > 0, 0.7)).clamp(max=1)
        enhancement = (patch.hu - UNENHANCED_HU).clamp(min=0)
        return patch.hu - rng.uniform(0.75, 1) * enhancement * (1 - near_bone)
    offsets = np.zeros(len(Structure))
    for structures, (low, high) in ENHANCEMENT_HU.items():
        offsets[list(structures)] = rng.uniform(low, high)
    added = transforms.to_device(offsets * rng.random(), patch.hu.device)[get_exact_labels(patch.allowed)]
    return patch.hu + transforms.blur(added, 0.6)


def _change_lung_density(rng: Generator, patch: OrganVolume) -> Tensor:
    """Paint patchy emphysema, which must not be taken for pneumothorax, or consolidation."""
    is_lung = patch.allowed == encode_structures(Structure.LUNGS)
    field = transforms.sample_field(PATCH_SHAPE, transforms.sample_log_uniform(rng, 3, 14), patch.hu.device)[0]
    weight = (2 * (field - rng.uniform(-0.7, 1.2))).clamp(0, 1) * is_lung
    if rng.random() < 0.6:
        return patch.hu + weight * rng.uniform(0.4, 0.85) * (AIR_HU - patch.hu)
    return patch.hu + weight * (rng.uniform(-500, 40) - patch.hu).clamp(min=0)


def paint_pneumothorax(rng: Generator, patch: OrganVolume) -> OrganVolume:
    """Retract the lungs from their non-dependent pleura, and fill the gap with air."""
    device = patch.hu.device
    is_lung = patch.allowed == encode_structures(Structure.LUNGS)
    offsets = transforms.get_centered_coordinates(tuple(is_lung.shape), device)
    depth = transforms.sample_log_uniform(rng, 2, 14)
    direction = np.array([rng.uniform(-0.1, 0.7), -1, rng.uniform(-0.7, 0.7)])
    coordinates = offsets + transforms.to_device(np.array(is_lung.shape) // 2 + depth * direction, device)
    coordinates = transforms.apply_random_warp(coordinates, cell_size=28, amplitude=0.25 * depth)
    retracted = transforms.sample_linear(transforms.blur(is_lung, 2)[None], coordinates, "border")[0]
    air_fraction = (0.5 + 5 * (0.45 - retracted)).clamp(0, 1) * is_lung

    # Voxels at the chest wall keep their partial volume of soft tissue.
    wall_hu = (patch.hu + 850).clamp(min=0) * (transforms.blur(is_lung, 0.8) < 0.93)
    air_hu = rng.uniform(-1005, -965) + wall_hu + rng.uniform(2, 14) * torch.randn_like(patch.hu)
    lung_hu = patch.hu + is_lung * rng.uniform(0, 8) * depth
    visceral_pleura_hu = rng.uniform(0, 400) * air_fraction * (1 - air_fraction)
    allowed = torch.where(air_fraction > 0.5, encode_structures(Structure.PNEUMOTHORAX), patch.allowed)
    return replace(patch, hu=lung_hu.lerp(air_hu, air_fraction) + visceral_pleura_hu, allowed=allowed)


def paint_pericardial_effusion(rng: Generator, patch: OrganVolume) -> OrganVolume:
    """Surround the pericardium with a layer of fluid that is 4 to 25 mm thick."""
    is_heart = patch.heart == 1
    proximity = transforms.blur(is_heart, int(rng.integers(3, 6)))
    field = transforms.sample_field(is_heart.shape, 24, patch.hu.device)[0]
    threshold = (transforms.sample_log_uniform(rng, 0.03, 0.25) * (0.7 * field).exp()).clamp(min=0.015)
    is_displaceable = patch.allowed & encode_structures(Structure.BACKGROUND, Structure.LUNGS) > 0
    is_fluid = (proximity > threshold) & (proximity < 0.6) & is_displaceable & (~is_heart | (patch.hu < -200))
    is_fluid &= patch.hu < 120
    fluid_hu = rng.uniform(0, 28) + rng.uniform(3, 12) * torch.randn_like(patch.hu)
    # The partial volume between the heart and the lung becomes epicardial fat.
    is_enclosed = transforms.blur(is_fluid | is_heart, 0.7) > 0.9
    hu = torch.where(is_enclosed, patch.hu.clamp(min=rng.uniform(-90, -10)), patch.hu)
    return OrganVolume(
        hu=hu.lerp(fluid_hu, transforms.blur(is_fluid, 0.5)),
        allowed=torch.where(is_fluid, encode_structures(Structure.PERICARDIAL_EFFUSION), patch.allowed),
        heart=torch.where(is_fluid, 1, patch.heart),
    )
