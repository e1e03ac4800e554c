"""Removal of implausible connected components from a label map of the organ network."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from EviGroundLib.models.anatomy.spec import INTRAPERICARDIAL_STRUCTURES, Structure

# The smallest component that is kept, as a fraction of the structure's largest. The default keeps only the largest.
MIN_COMPONENT_FRACTION = {
    Structure.LUNGS: 0.02,
    Structure.DESCENDING_AORTA: 0.2,
    Structure.PULMONARY_ARTERIES: 0.1,
    Structure.ESOPHAGUS: 0.08,
    Structure.SPINAL_CORD: 0.1,
    Structure.SPINE: 0.03,
    Structure.STERNUM: 0.15,
    Structure.RIBS: 0.02,
    Structure.KIDNEYS: 0.03,
    Structure.THYROID: 0.2,
    Structure.ADRENAL_GLANDS: 0.2,
    Structure.CLAVICLES: 0.2,
    Structure.SCAPULAE: 0.1,
    Structure.HUMERI: 0.1,
    Structure.PNEUMOTHORAX: 0.1,
    Structure.PERICARDIAL_EFFUSION: 0.1,
    Structure.PLEURAL_EFFUSION: 0.03,
}


ABDOMINAL_STRUCTURES = (Structure.KIDNEYS, Structure.GALLBLADDER, Structure.PANCREAS, Structure.ADRENAL_GLANDS)
CERVICAL_STRUCTURES = (Structure.THYROID, Structure.CLAVICLES)
_ABDOMEN_OVERLAP_SLICES = 16  # above the center of the lungs, which is low if only their bases are scanned
_PERICARDIUM_REACH = 13  # the width in voxels of the neighborhood of the chambers that the pericardium can enclose


def keep_large_components(mask: NDArray[np.bool_], min_fraction: float = 1.0) -> NDArray[np.bool_]:
    """Return the connected components of `mask` that have at least `min_fraction` of the size of the largest."""
    components, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    sizes = np.bincount(components[mask], minlength=1)
    is_kept = sizes >= max(min_fraction * sizes.max(), 1)
    return np.asarray(is_kept[components])


def remove_stray_components(labels: NDArray[Any]) -> NDArray[Any]:
    """Return a copy of `labels` in which each structure's stray components are background."""
    labels = _remove_misplaced_structures(labels)
    cleaned = np.zeros_like(labels)
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        if box is not None:
            min_fraction = MIN_COMPONENT_FRACTION.get(Structure(label), 1.0)
            cleaned[box][keep_large_components(labels[box] == label, min_fraction)] = label
    return cleaned


def find_heart(labels: NDArray[Any], heart_logits: NDArray[Any]) -> NDArray[np.bool_]:
    """Return the heart with its pericardium: the positive logits around the chambers, outside the other organs."""
    heart = np.zeros(labels.shape, bool)
    boxes = ndimage.find_objects((heart_logits > 0).view(np.uint8))
    if boxes:
        box = boxes[0]
        is_near = ndimage.maximum_filter(labels[box] == Structure.HEART_CHAMBERS, _PERICARDIUM_REACH)
        is_eligible = np.isin(labels[box], (*INTRAPERICARDIAL_STRUCTURES, Structure.PERICARDIAL_EFFUSION))
        heart[box] = keep_large_components((heart_logits[box] > 0) & is_near & is_eligible)
    return heart


def _remove_misplaced_structures(labels: NDArray[Any]) -> NDArray[Any]:
    """Return a copy of `labels` without abdominal organs in the upper chest, and without the reverse."""
    labels = labels.copy()
    lung_areas = np.count_nonzero(labels == Structure.LUNGS, axis=(1, 2))
    if lung_areas.any():
        center = round(np.average(np.arange(len(labels)), weights=lung_areas))
        upper_part = labels[center + _ABDOMEN_OVERLAP_SLICES :]
        upper_part[np.isin(upper_part, ABDOMINAL_STRUCTURES)] = Structure.BACKGROUND
        lower_part = labels[:center]
        lower_part[np.isin(lower_part, CERVICAL_STRUCTURES)] = Structure.BACKGROUND
    return labels
