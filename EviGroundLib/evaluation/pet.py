"""Evaluation of the locator and the captioners on the test split of a PET/CT cohort."""

from pathlib import Path

from EviGroundLib.datasets import Split
from EviGroundLib.datasets.pet_cohort import read_pet_cohort
from EviGroundLib.errors import InputError
from EviGroundLib.language.location_confidence import MIN_CERTAIN_PROBABILITY
from EviGroundLib.metrics.bootstrap import BootstrapMetric, Estimate
from EviGroundLib.metrics.captions import compute_caption_metrics, estimate_by_manufacturer
from EviGroundLib.models.pet_captioning.checkpoints import load_captioner, load_locator, read_training_patients
from EviGroundLib.models.pet_captioning.inference import generate_caption
from EviGroundLib.models.pet_captioning.training.cache import LesionCrops
from EviGroundLib.models.pet_captioning.training.presets import PRESETS
from EviGroundLib.models.pet_captioning.training.trainer import LesionPredictions, predict_lesion_locations
from EviGroundLib.models.pet_captioning.variants import LOCATOR_FILE_NAME, CaptionerVariant


def evaluate_cohort(cohort_path: Path, model_directory: Path) -> dict[str, dict[str, dict[str, Estimate]]]:
    """Evaluate the networks in `model_directory` on the test patients that none of them was trained on.

    Returns:
        The estimates by model, scanner manufacturer and metric.
    """
    locator_path = model_directory / LOCATOR_FILE_NAME
    locator = load_locator(locator_path)
    captioner_paths = {variant.value: model_directory / variant.file_name for variant in CaptionerVariant}
    captioner_paths = {variant: path for variant, path in captioner_paths.items() if path.exists()}
    weights_paths = [locator_path, *captioner_paths.values()]
    training_patients = {patient for path in weights_paths for patient in read_training_patients(path)}
    test_lesions = [lesion for lesion in read_pet_cohort(cohort_path) if lesion.split is Split.TEST]
    lesions = [lesion for lesion in test_lesions if lesion.patient not in training_patients]
    if not lesions:
        raise InputError(f"The models in {model_directory} were trained on every test patient of {cohort_path}.")

    captioners = {variant: load_captioner(path) for variant, path in captioner_paths.items()}
    crop_specs = [captioner.config.crop_spec for captioner in captioners.values()]
    crops_by_spec = {
        crop_spec: LesionCrops(lesions, locator.config.crop_specs, crop_spec, model_directory)
        for crop_spec in crop_specs or [PRESETS["small"].captioner.crop_spec]
    }
    predictions = predict_lesion_locations(locator, next(iter(crops_by_spec.values())), lesions)
    lesions = list(predictions)
    metrics = {"locator": _compute_location_metrics(predictions)}
    for variant, captioner in captioners.items():
        crops = crops_by_spec[captioner.config.crop_spec]
        captions = [
            generate_caption(captioner, crops.load_captioner_crop(lesion), predictions[lesion]) for lesion in lesions
        ]
        metrics[variant] = compute_caption_metrics(captions, [lesion.caption for lesion in lesions])
    patients = [lesion.patient for lesion in lesions]
    manufacturers = [lesion.manufacturer for lesion in lesions]
    return {name: estimate_by_manufacturer(metrics[name], patients, manufacturers) for name in metrics}


def _compute_location_metrics(predictions: LesionPredictions) -> dict[str, BootstrapMetric]:
    values: dict[str, list[list[bool]]] = {"top-1": [], "top-5": [], "above 0.95": [], "precision there": []}
    for lesion, top_predictions in predictions.items():
        matches = [prediction.location == lesion.location for prediction in top_predictions]
        is_confident = top_predictions[0].confidence > MIN_CERTAIN_PROBABILITY
        values["top-1"].append([matches[0]])
        values["top-5"].append([any(matches)])
        values["above 0.95"].append([is_confident])
        values["precision there"].append([matches[0]] if is_confident else [])
    return {name: BootstrapMetric.from_case_values(lesion_values) for name, lesion_values in values.items()}
