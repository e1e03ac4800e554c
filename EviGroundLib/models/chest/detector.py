"""The bundled detector of nodules, masses, opacities, effusions, emphysema and bands."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.special import expit

from EviGroundLib.core.candidates import Kind
from EviGroundLib.core.thresholds import DETECTION_THRESHOLD, MIN_MASS_DIAMETER_MM, SECOND_LOOK_THRESHOLD
from EviGroundLib.evidence.interfaces import Anatomy, Detection
from EviGroundLib.imaging import AIR_HU, Array, Grid, Mask, Volume
from EviGroundLib.imaging.measure import measure_long_axis_mm
from EviGroundLib.models.chest.bands import detect_bands
from EviGroundLib.models.chest.calibration import Calibration, FocalFeatures, compute_logit
from EviGroundLib.models.chest.config import CHEST
from EviGroundLib.models.chest.densitometry import detect_emphysema
from EviGroundLib.models.chest.instances import MIN_NODULE_ML, detect_regions
from EviGroundLib.models.chest.proposals import (
    MASS_THRESHOLD,
    MIN_MASS_PROPOSAL_ML,
    NODULE_THRESHOLD,
    Proposal,
    find_proposals,
    predict_chest,
    predict_nodules,
    resample_for_nodules,
)
from EviGroundLib.models.chest.refinement import LesionRefiner, Refinement, contains_point
from EviGroundLib.models.layers.unet import UNet

CHEST_MARGIN_MM = 25
PLEURAL_MARGIN_VOXELS = 2
MASS_MARGIN_VOXELS = 6
"""A central mass can lie mostly outside the lungs."""
MAX_WEAK_PROPOSAL_COUNT = 12
"""Once this many proposals are refined, those below `STRONG_PROPOSAL_PROBABILITY` are skipped."""
STRONG_PROPOSAL_PROBABILITY = 0.2
MAX_OVERLAP_FRACTION = 0.4
CALCIFIED_MEAN_HU = 200
MIN_CALCIFIED_LUNG_FRACTION = 0.15
PNEUMONIA_ML = 40
"""The volume of opacities at which `FocalFeatures.pneumonia_weight` is 0.5."""


@dataclass(frozen=True)
class FirstStage:
    """The inputs and probabilities of the chest and nodule networks."""

    coarse_hu: Volume
    fine_hu: Volume
    lung_labels: Volume
    """The lobe labels of the lung voxels, on the coarse grid."""
    nodule: Volume
    mass: Volume
    opacity: Volume
    effusion: Volume


@dataclass(frozen=True)
class FocalLesion:
    detection: Detection
    features: FocalFeatures


@dataclass(frozen=True)
class ChestDetector:
    chest_network: UNet
    nodule_network: UNet
    refiner: LesionRefiner
    calibration: Calibration

    def detect(self, scan: Volume, anatomy: Anatomy) -> Iterator[Detection]:
        first_stage = self.predict_first_stage(scan, anatomy)
        focal_detections = [lesion.detection for lesion in self.detect_focal_lesions(scan, first_stage)]
        for detection in focal_detections:
            if detection.score >= SECOND_LOOK_THRESHOLD and not is_extrapulmonary_calcium(
                detection.mask, scan, anatomy
            ):
                yield detection
        for region in detect_opacities_and_effusions(scan, first_stage, focal_detections):
            yield replace(region, score=self.calibration.calibrate_region(region.score))
        yield from detect_emphysema(first_stage.fine_hu, anatomy)
        yield from detect_bands(scan, first_stage.coarse_hu, first_stage.lung_labels.array)

    def predict_first_stage(self, scan: Volume, anatomy: Anatomy) -> FirstStage:
        """Run the chest network around the lungs, and the nodule network within them."""
        territory = Mask.from_array(anatomy.territory.array > 0, anatomy.territory.grid)
        bounds = Grid.create_axis_aligned(territory.cropped.grid.corners, CHEST.spacing, CHEST_MARGIN_MM)
        scan_grid = Grid.create_axis_aligned(scan.grid.corners, CHEST.spacing)
        grid = scan_grid.crop(scan_grid.get_box_around(bounds.corners))
        coarse_hu = scan.resample_linear(grid, AIR_HU)
        probabilities = predict_chest(self.chest_network, coarse_hu)
        lobe_labels = anatomy.territory.resample_nearest(grid).array
        chest = Mask.from_array(ndimage.binary_dilation(lobe_labels > 0, iterations=PLEURAL_MARGIN_VOXELS), grid)
        mass_region = Mask.from_array(ndimage.maximum_filter(lobe_labels > 0, 2 * MASS_MARGIN_VOXELS + 1), grid)
        fine_hu = resample_for_nodules(scan, chest)
        return FirstStage(
            coarse_hu=coarse_hu,
            fine_hu=fine_hu,
            lung_labels=Volume(lobe_labels * (probabilities["lung"].array > 0.5), grid),
            nodule=predict_nodules(self.nodule_network, fine_hu, chest),
            mass=mass_region.apply_to(probabilities["focal"]),
            opacity=chest.apply_to(probabilities["opacity"]),
            effusion=chest.apply_to(probabilities["effusion"]),
        )

    def detect_focal_lesions(self, scan: Volume, first_stage: FirstStage) -> list[FocalLesion]:
        """Refine each proposal, and keep the best of those that overlap."""
        lesions: list[FocalLesion] = []
        for proposal in _select_proposals(first_stage):
            confident = [lesion.detection for lesion in lesions if lesion.detection.score >= DETECTION_THRESHOLD]
            if any(contains_point(detection.mask, proposal.point_lps) for detection in confident):
                continue
            refinement = self.refiner.refine(scan, proposal.point_lps, proposal.diameter_mm)
            if refinement is None or refinement.mask.volume_ml < MIN_NODULE_ML:
                continue
            features = _compute_features(refinement, proposal, first_stage)
            score = self.calibration.calibrate_focal(features)
            detection = Detection(kind=Kind.FOCAL, mask=refinement.mask, score=score, texture=refinement.texture)
            lesions.append(FocalLesion(detection=detection, features=features))
        return _suppress_overlaps(lesions)


def detect_opacities_and_effusions(
    scan: Volume, first_stage: FirstStage, focal_detections: list[Detection]
) -> Iterator[Detection]:
    """Yield regions with uncalibrated scores. A solid mass is not also an opacity."""
    opacity = first_stage.opacity
    for detection in focal_detections:
        is_solid = detection.score >= DETECTION_THRESHOLD and detection.texture == "solid"
        if is_solid and measure_long_axis_mm(detection.mask) > MIN_MASS_DIAMETER_MM:
            opacity = Volume(opacity.array * ~detection.mask.resample_to(opacity.grid).within(), opacity.grid)
    yield from detect_regions(Kind.OPACITY, opacity, scan.grid)
    yield from detect_regions(Kind.EFFUSION, first_stage.effusion, scan.grid)


def is_extrapulmonary_calcium(mask: Mask, scan: Volume, anatomy: Anatomy) -> bool:
    """Return whether a mask is vascular calcium or an osteophyte, which can resemble a calcified nodule."""
    lung_voxel_count = sum(mask.count_overlap(lobe) for lobe in anatomy.lobes.values())
    is_outside_lungs = lung_voxel_count < MIN_CALCIFIED_LUNG_FRACTION * mask.voxel_count
    return is_outside_lungs and bool(mask.get_values(scan).mean() > CALCIFIED_MEAN_HU)


def _select_proposals(first_stage: FirstStage) -> list[Proposal]:
    """Return the masses and then the nodules, so that the parts of a mass need no refinement of their own."""
    masses = find_proposals(first_stage.mass, MASS_THRESHOLD, MIN_MASS_PROPOSAL_ML)
    nodules = find_proposals(first_stage.nodule, NODULE_THRESHOLD)
    strong_count = np.count_nonzero([nodule.probability >= STRONG_PROPOSAL_PROBABILITY for nodule in nodules])
    return [*masses, *nodules[: max(int(strong_count), MAX_WEAK_PROPOSAL_COUNT)]]


def _compute_features(refinement: Refinement, proposal: Proposal, first_stage: FirstStage) -> FocalFeatures:
    nodule_probabilities = _get_values_in_mask(first_stage.nodule, refinement.mask)
    return FocalFeatures(
        proposal_logit=compute_logit(nodule_probabilities.max(initial=proposal.probability)),
        refiner_logit=refinement.lesion_logit,
        pneumonia_weight=_compute_pneumonia_weight(refinement.mask, first_stage),
    )


def _compute_pneumonia_weight(mask: Mask, first_stage: FirstStage) -> float:
    """The weight is 0 for what the chest network takes for a mass, which often has atelectasis beside it."""
    opacity_ml = np.count_nonzero(first_stage.opacity.array > 0.5) * first_stage.opacity.grid.voxel_volume_ml
    extent = opacity_ml**2 / (opacity_ml**2 + PNEUMONIA_ML**2)
    mass_probabilities = _get_values_in_mask(first_stage.mass, mask)
    mass_fraction = mass_probabilities.sum() / max(len(mass_probabilities), 1)
    return float(extent * max(1 - 2 * mass_fraction, 0))


def _get_values_in_mask(volume: Volume, mask: Mask) -> Array:
    return mask.resample_to(volume.grid).get_values(volume)


def _suppress_overlaps(lesions: list[FocalLesion]) -> list[FocalLesion]:
    """Of overlapping lesions keep the one with the highest score or, if several are confident, expected volume."""

    def get_priority(lesion: FocalLesion) -> tuple[float, float]:
        expected_volume_ml = float(expit(lesion.features.refiner_logit)) * lesion.detection.mask.volume_ml
        return min(lesion.detection.score, DETECTION_THRESHOLD), expected_volume_ml

    kept: list[FocalLesion] = []
    for lesion in sorted(lesions, key=get_priority, reverse=True):
        mask = lesion.detection.mask
        overlap_count = sum(mask.count_overlap(other.detection.mask) for other in kept)
        if overlap_count < MAX_OVERLAP_FRACTION * mask.voxel_count:
            kept.append(lesion)
    return kept
