"""The first stage: points where the chest and nodule networks see a possible nodule or mass."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from EviGroundLib.imaging import AIR_HU, Array, Grid, Mask, Volume
from EviGroundLib.models.chest.config import CHEST, NODULES, apply_ct_windows
from EviGroundLib.models.layers.sliding_window import predict_sliding_window
from EviGroundLib.models.layers.unet import UNet

NODULE_THRESHOLD = 0.005
MASS_THRESHOLD = 0.15
MIN_MASS_PROPOSAL_ML = 3
"""Smaller lesions are left to the nodule network, whose resolution is higher."""
CORE_FRACTION = 0.3
"""A component is split into the parts that reach this fraction of its peak probability."""
MAX_PROPOSAL_COUNT = 200
NODULE_HALO_SIZE = 8


@dataclass(frozen=True)
class Proposal:
    point_lps: Array
    diameter_mm: float
    probability: float


def predict_chest(network: UNet, hu: Volume) -> dict[str, Volume]:
    """Return the probability of each output of the chest network, on the grid of `hu`."""
    probabilities = predict_sliding_window(network, torch.from_numpy(hu.array), apply_ct_windows).sigmoid_().numpy()
    return {name: Volume(channel, hu.grid) for name, channel in zip(CHEST.outputs, probabilities, strict=True)}


def resample_for_nodules(scan: Volume, region: Mask) -> Volume:
    """Resample the bounding box of `region` to the spacing of the nodule network."""
    return scan.resample_linear(Grid.create_axis_aligned(region.cropped.grid.corners, NODULES.spacing), AIR_HU)


def predict_nodules(network: UNet, hu: Volume, region: Mask) -> Volume:
    """Return the nodule probability on the grid of `hu`. It is 0 outside `region`, which is skipped."""
    is_inside = region.cropped.resample_nearest(hu.grid).array > 0
    image = torch.from_numpy(hu.array)
    logits = predict_sliding_window(network, image, apply_ct_windows, is_inside, NODULE_HALO_SIZE)
    return Volume(logits[0].sigmoid_().numpy() * is_inside, hu.grid)


def find_proposals(probability: Volume, threshold: float, min_volume_ml: float = 0) -> list[Proposal]:
    """Return a proposal for each peak of `probability` above `threshold`, the most probable first."""
    is_above = probability.array > threshold
    values = probability.array[is_above]
    component_labels = ndimage.label(is_above)[0][is_above]
    is_core = is_above.copy()
    is_core[is_above] = values >= CORE_FRACTION * _get_peaks(values, component_labels)[component_labels]
    core_labels = ndimage.label(is_core)[0]
    labels = core_labels[is_core]
    peaks = _get_peaks(probability.array[is_core], labels)
    volumes_ml = np.bincount(labels, minlength=1) * probability.grid.voxel_volume_ml
    kept_labels = [label for label in np.argsort(-peaks) if label and volumes_ml[label] >= min_volume_ml]
    boxes = ndimage.find_objects(core_labels)
    proposals = []
    for label in kept_labels[:MAX_PROPOSAL_COUNT]:
        box = boxes[label - 1]
        core = Mask.from_array(core_labels[box] == label, probability.grid, box)
        proposals.append(_create_proposal(core.apply_to(probability)))
    return proposals


def _get_peaks(values: Array, labels: Array) -> Array:
    """Return the maximum of `values` for each label, indexed by label."""
    peaks = np.zeros(labels.max(initial=0) + 1, values.dtype)
    np.maximum.at(peaks, labels, values)
    return peaks


def _create_proposal(core: Volume) -> Proposal:
    """Choose a point that is both probable and deep inside the core."""
    depth = ndimage.distance_transform_edt(np.pad(core.array > 0, 1))[1:-1, 1:-1, 1:-1]
    index = np.unravel_index(np.argmax(depth * core.array), core.array.shape)
    return Proposal(
        point_lps=core.grid.array_to_points(index),
        diameter_mm=float((core.grid.spacing * core.grid.shape).max()),
        probability=float(core.array.max()),
    )
