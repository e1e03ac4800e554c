"""Conversion of the available labels to the organ network's classes, and the rules that stand in for missing labels."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from EviGroundLib.models.anatomy.components import keep_large_components
from EviGroundLib.models.anatomy.spec import AORTA, INTRAPERICARDIAL_STRUCTURES, Structure
from EviGroundLib.models.anatomy.training.partial_labels import ANY_NORMAL_STRUCTURE, UNKNOWN_HEART, encode_structures
from EviGroundLib.models.anatomy.training.synthesis import Tissue

Array = NDArray[Any]

MASK_NAMES = ("heart", "esophagus", "spinal_cord", "aorta", "effusion")
ARCH_MARGIN_MM = 8  # below the lowest slice in which the ascending and the descending aorta touch
PULMONARY_VALVE_HEIGHT_MM = 28  # above the lowest point of the aortic root
BIFURCATION_DEPTH_MM = 23  # behind the center of the ascending aorta

# TotalSegmentator's class names. The first pattern that matches applies.
CLASS_PATTERNS = (
    ("lung_", Structure.LUNGS, Tissue.LUNG),
    ("trachea", Structure.TRACHEA, Tissue.AIR),
    ("aorta", Structure.DESCENDING_AORTA, Tissue.ARTERY),
    ("heart|atrial_appendage", Structure.HEART_CHAMBERS, Tissue.HEART),
    ("superior_vena_cava", Structure.SUPERIOR_VENA_CAVA, Tissue.VEIN),
    ("brachiocephalic_vein", Structure.BACKGROUND, Tissue.VEIN),
    (".*artery|brachiocephalic_trunk|pulmonary_vein", Structure.BACKGROUND, Tissue.ARTERY),
    (".*vena|portal_vein", Structure.BACKGROUND, Tissue.GLAND),
    ("esophagus", Structure.ESOPHAGUS, Tissue.ESOPHAGUS),
    ("spinal_cord", Structure.SPINAL_CORD, Tissue.FLUID),
    ("vertebrae|sacrum", Structure.SPINE, Tissue.BONE),
    ("sternum", Structure.STERNUM, Tissue.BONE),
    ("rib_", Structure.RIBS, Tissue.BONE),
    ("clavicula", Structure.CLAVICLES, Tissue.BONE),
    ("scapula", Structure.SCAPULAE, Tissue.BONE),
    ("humerus", Structure.HUMERI, Tissue.BONE),
    ("hip|femur|skull", Structure.BACKGROUND, Tissue.BONE),
    ("costal_cartilages", Structure.BACKGROUND, Tissue.CARTILAGE),
    ("liver", Structure.LIVER, Tissue.LIVER),
    ("spleen", Structure.SPLEEN, Tissue.SPLEEN),
    ("kidney", Structure.KIDNEYS, Tissue.KIDNEY),
    ("thyroid", Structure.THYROID, Tissue.THYROID),
    ("stomach", Structure.STOMACH, Tissue.BOWEL),
    ("gallbladder", Structure.GALLBLADDER, Tissue.FLUID),
    ("pancreas", Structure.PANCREAS, Tissue.GLAND),
    ("adrenal", Structure.ADRENAL_GLANDS, Tissue.GLAND),
    ("small_bowel|duodenum|colon", Structure.BACKGROUND, Tissue.BOWEL),
    ("", Structure.BACKGROUND, Tissue.MUSCLE),
)
MAY_CONTAIN_GAS = encode_structures(
    Structure.BACKGROUND, Structure.LUNGS, Structure.TRACHEA, Structure.ESOPHAGUS, Structure.STOMACH
)


def convert_label_map(labels: Array, class_names: Mapping[int, str], spacing_mm: float) -> tuple[Array, Array]:
    """Return the `Structure` and the `Tissue` of each voxel of an axis-aligned, isotropic TotalSegmentator map."""
    structure_table = np.zeros(256, np.uint8)
    tissue_table = np.zeros(256, np.uint8)
    for value, name in class_names.items():
        _, structure_table[value], tissue_table[value] = next(row for row in CLASS_PATTERNS if re.match(row[0], name))
    structures = structure_table[labels]
    tissues = tissue_table[labels]

    closed_spine = ndimage.binary_closing(structures == Structure.SPINE, np.ones((round(12 / spacing_mm), 1, 1)))
    is_disc = closed_spine & (labels == 0)
    structures[is_disc] = Structure.SPINE
    tissues[is_disc] = Tissue.CARTILAGE

    last_vertebra = np.isin(labels, [value for value, name in class_names.items() if name == "vertebrae_T12"])
    if last_vertebra.any():
        below_hiatus = structures[: round(np.nonzero(last_vertebra)[0].mean())]
        below_hiatus[below_hiatus == Structure.DESCENDING_AORTA] = Structure.ABDOMINAL_AORTA
    if all(
        structure in structures
        for structure in (Structure.TRACHEA, Structure.DESCENDING_AORTA, Structure.HEART_CHAMBERS)
    ):
        split_thoracic_aorta(structures, spacing_mm)
        _split_pulmonary_arteries(structures, spacing_mm)
        tissues[np.isin(structures, (Structure.PULMONARY_TRUNK, Structure.PULMONARY_ARTERIES))] = (
            Tissue.PULMONARY_ARTERY
        )
    return structures, tissues


def split_thoracic_aorta(structures: Array, spacing_mm: float) -> None:
    """Relabel the arch and the ascending part of an aorta that is labeled DESCENDING_AORTA throughout, in place."""
    aorta = keep_large_components(structures == Structure.DESCENDING_AORTA)
    for level in np.flatnonzero(aorta.any(axis=(1, 2)))[::-1]:
        if ndimage.label(keep_large_components(aorta[:level], 0.1), np.ones((3, 3, 3)))[1] > 1:
            break
    level -= round(ARCH_MARGIN_MM / spacing_mm)
    structures[level:][aorta[level:]] = Structure.AORTIC_ARCH
    limbs, limb_count = ndimage.label(keep_large_components(aorta[:level], 0.1), np.ones((3, 3, 3)))
    centers = np.array(ndimage.center_of_mass(limbs > 0, limbs, range(1, limb_count + 1)))
    structures[:level][limbs == 1 + centers[:, 1].argmin()] = Structure.ASCENDING_AORTA


def _split_pulmonary_arteries(structures: Array, spacing_mm: float) -> None:
    """Relabel the pulmonary trunk and arteries, which TotalSegmentator includes in the heart, in place."""
    aorta = np.argwhere(structures == Structure.ASCENDING_AORTA)
    above_valve = structures[aorta[:, 0].min() + round(PULMONARY_VALVE_HEIGHT_MM / spacing_mm) :]
    core = keep_large_components(ndimage.binary_erosion(above_valve == Structure.HEART_CHAMBERS, iterations=2))
    arteries = ndimage.binary_dilation(core, iterations=4, mask=above_valve == Structure.HEART_CHAMBERS)
    _, center_y, center_x = aorta.mean(axis=0)
    _, y, x = np.indices(above_valve.shape)
    is_anterior = y < center_y + BIFURCATION_DEPTH_MM / spacing_mm
    above_valve[(above_valve == Structure.HEART_CHAMBERS) & ~is_anterior] = Structure.PULMONARY_ARTERIES
    above_valve[arteries] = Structure.PULMONARY_ARTERIES
    above_valve[arteries & is_anterior & (x > center_x + 12 / spacing_mm)] = Structure.PULMONARY_TRUNK


def compute_envelope_distance(labels: Array, spacing_mm: float) -> Array:
    """Return each voxel's distance in millimeters from the closed envelope of the labeled structures."""
    closing_mm = 24
    coarse = np.pad(labels[::2, ::2, ::2] > 0, ((0, 0), (16, 16), (16, 16)))
    dilated = ndimage.distance_transform_edt(~coarse, 2 * spacing_mm) <= closing_mm
    filled = np.stack([ndimage.binary_fill_holes(axial_slice) for axial_slice in dilated])
    envelope = ndimage.distance_transform_edt(filled, 2 * spacing_mm) > closing_mm + 4
    distance = ndimage.distance_transform_edt(~envelope, 2 * spacing_mm)[:, 16:-16, 16:-16]
    return np.asarray(ndimage.zoom(distance, np.divide(labels.shape, distance.shape), order=1, output=np.float32))


def create_partial_labels(hu: Array, is_lung: Array, masks: Mapping[str, Array]) -> tuple[Array, Array]:
    """Return the allowed structures and the heart label of each voxel of a CT without a full label map.

    Args:
        hu: The CT on the organ network's grid.
        is_lung: The lungs with their airways.
        masks: The contours that the case has, by their name in MASK_NAMES.
    """
    allowed = np.full(hu.shape, ANY_NORMAL_STRUCTURE, np.int32)
    allowed[hu < -500] = MAY_CONTAIN_GAS
    allowed[ndimage.maximum_filter(hu, 3) < -45] = MAY_CONTAIN_GAS
    allowed[~ndimage.maximum_filter(is_lung, 3)] &= ~encode_structures(Structure.LUNGS)
    allowed[is_lung] = encode_structures(Structure.LUNGS, Structure.TRACHEA)
    # The central airways are too narrow to survive this opening.
    allowed[is_lung & ndimage.maximum_filter(ndimage.minimum_filter(is_lung, 11), 13)] = encode_structures(
        Structure.LUNGS
    )
    if "effusion" in masks:
        allowed[masks["effusion"]] = encode_structures(Structure.PLEURAL_EFFUSION)
    if "aorta" in masks:
        allowed &= ~encode_structures(*AORTA)
        allowed[masks["aorta"]] = encode_structures(*AORTA)
    heart = np.full(hu.shape, UNKNOWN_HEART, np.int8)
    if "heart" in masks:
        heart = masks["heart"].astype(np.int8)
        allowed[masks["heart"] & ~is_lung] &= encode_structures(*INTRAPERICARDIAL_STRUCTURES)
        allowed[~ndimage.maximum_filter(masks["heart"], (15, 3, 3))] &= ~encode_structures(Structure.HEART_CHAMBERS)
    for structure in (Structure.ESOPHAGUS, Structure.SPINAL_CORD):
        if structure.name.lower() in masks:  # contoured over only part of its length
            mask = masks[structure.name.lower()]
            allowed[mask.any(axis=(1, 2))] &= ~encode_structures(structure)
            allowed[mask] = encode_structures(structure)
    return allowed, heart
