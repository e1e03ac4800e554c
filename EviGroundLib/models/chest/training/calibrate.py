"""Calibrates the scores of a model directory on patients that it was not trained on."""

from collections.abc import Sequence
from pathlib import Path

from EviGroundLib.errors import InputError
from EviGroundLib.evidence.interfaces import Detection
from EviGroundLib.imaging import Mask
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.models.chest.calibration import Calibration, FocalFeatures
from EviGroundLib.models.chest.config import CHEST, NODULES, REFINER
from EviGroundLib.models.chest.detector import detect_opacities_and_effusions
from EviGroundLib.models.chest.inference import load_chest_detector, load_chest_models
from EviGroundLib.models.chest.weights import find_weights_directory, get_weights_path, read_training_patients
from EviGroundLib.training.cases import Case

MIN_LABELED_FRACTION = 0.2


def calibrate_scores(cases: Sequence[Case], directory: Path) -> None:
    """Fit and write the `calibration.json` of the model directory `directory`."""
    _require_held_out(cases, directory)
    anatomy_segmenter = load_chest_models(directory).anatomy_segmenter
    detector = load_chest_detector(directory)
    regions: list[tuple[float, bool]] = []
    focal_lesions: list[tuple[FocalFeatures, bool]] = []
    for case in cases:
        scan = read_ct(case.ct)
        references = {
            group: [mask.resample_to(scan.grid) for mask in masks] for group, masks in case.read_masks().items()
        }
        first_stage = detector.predict_first_stage(scan, anatomy_segmenter.label(scan))
        lesions = detector.detect_focal_lesions(scan, first_stage)
        for lesion in lesions:
            is_true = classify_detection(lesion.detection, references, case.complete)
            if is_true is not None:
                focal_lesions.append((lesion.features, is_true))
        for region in detect_opacities_and_effusions(scan, first_stage, [lesion.detection for lesion in lesions]):
            is_true = classify_detection(region, references, case.complete)
            if is_true is not None:
                regions.append((region.score, is_true))
    if not regions and not focal_lesions:
        raise InputError("Nothing was detected in the groups that these cases label completely; choose other cases.")
    Calibration.fit(regions, focal_lesions).save(directory)


def classify_detection(
    detection: Detection, references: dict[str, list[Mask]], complete: frozenset[str]
) -> bool | None:
    """Return whether a detection is a true positive, or None if the labels cannot tell.

    They can in a group that is labeled completely, and where the detection lies within a labeled lesion.
    """
    mask = detection.mask
    if not mask.voxel_count:
        return None
    fraction_by_group = {
        group: sum(mask.count_overlap(reference) for reference in masks) / mask.voxel_count
        for group, masks in references.items()
    }
    if detection.kind in complete or max(fraction_by_group.values()) > 0.5:
        return fraction_by_group[detection.kind] >= MIN_LABELED_FRACTION
    return None


def _require_held_out(cases: Sequence[Case], directory: Path) -> None:
    configs = (CHEST, NODULES, REFINER)
    if not any(get_weights_path(config, directory).exists() for config in configs):
        raise InputError(f"{directory} holds no chest, nodule or refiner network to calibrate.")
    for config in configs:
        training_patients = read_training_patients(config, find_weights_directory(config, directory))
        seen_names = sorted(training_patients & {case.name for case in cases})
        if seen_names:
            raise InputError(
                f"--hold-out names {', '.join(seen_names)}, on which the {config.name} network was trained."
            )
