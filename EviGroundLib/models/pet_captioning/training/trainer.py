"""Training of the locator and the captioner on a cohort."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from EviGroundLib.core.candidates import LocationPrediction
from EviGroundLib.datasets import Split
from EviGroundLib.datasets.pet_cohort import CaptionedLesion, read_pet_cohort
from EviGroundLib.imaging import Array
from EviGroundLib.language.captions import tokenize_caption
from EviGroundLib.language.location_confidence import get_top_predictions
from EviGroundLib.language.locations import get_leaf_locations
from EviGroundLib.models.config import dump_config
from EviGroundLib.models.layout import hash_weights
from EviGroundLib.models.pet_captioning.checkpoints import load_locator, save_network
from EviGroundLib.models.pet_captioning.inference import create_captioner_inputs, predict_locations
from EviGroundLib.models.pet_captioning.networks.captioner import (
    END_ID,
    SPECIAL_TOKENS,
    START_ID,
    Captioner,
    CaptionerConfig,
    DecoderType,
    compute_caption_loss,
)
from EviGroundLib.models.pet_captioning.networks.locator import Locator, compute_contrastive_loss
from EviGroundLib.models.pet_captioning.training.cache import LesionCrops
from EviGroundLib.models.pet_captioning.training.calibration import calibrate_temperature, create_location_target
from EviGroundLib.models.pet_captioning.training.presets import Preset
from EviGroundLib.models.pet_captioning.variants import LOCATOR_FILE_NAME, CaptionerVariant
from EviGroundLib.training.augment import resample_patch, sample_affine
from EviGroundLib.training.loader import SampleGenerator
from EviGroundLib.training.loop import TrainingConfig, train_network
from EviGroundLib.training.run import TrainingRun

type LesionPredictions = dict[CaptionedLesion, tuple[LocationPrediction, ...]]

LOCATOR_RUN_NAME = "locator-run"
_MAX_JITTER_VOXELS = 0.7


def train_locator(cohort_path: Path, preset: Preset, run: TrainingRun) -> None:
    """Train the locator on the training split, and calibrate it on the validation split."""
    lesions = read_pet_cohort(cohort_path)
    training_lesions = [lesion for lesion in lesions if lesion.split is Split.TRAIN]
    validation_lesions = [lesion for lesion in lesions if lesion.split is Split.VALID]
    patients = sorted({lesion.patient for lesion in training_lesions})
    config = preset.locator
    crops = LesionCrops(
        training_lesions + validation_lesions, config.crop_specs, preset.captioner.crop_spec, run.output_directory
    )

    def generate_sample(rng: Generator) -> tuple[Tensor, ...]:
        lesion = training_lesions[rng.integers(len(training_lesions))]
        matrix = _sample_rotation(rng)
        augmented_crops = [_augment_crop(rng, crop, matrix) for crop in crops.load_locator_crops(lesion)]
        return *augmented_crops, create_location_target(lesion.location, config.location_names)

    torch.manual_seed(run.seed)
    locator = Locator(config)
    train_network(
        locator,
        generate_sample,
        compute_contrastive_loss,
        apply_run_options(preset.locator_training, run),
        run.output_directory / LOCATOR_RUN_NAME,
        input_count=len(config.crop_specs),
        settings={"network": dump_config(config), "patients": patients},
    )
    validation_samples = (
        (*crops.load_locator_crops(lesion), create_location_target(lesion.location, config.location_names))
        for lesion in validation_lesions
    )
    calibrate_temperature(locator, validation_samples)
    save_network(locator, run.output_directory / LOCATOR_FILE_NAME, patients)


def train_captioners(cohort_path: Path, preset: Preset, variants: Sequence[CaptionerVariant], run: TrainingRun) -> None:
    """Train each variant on the predictions of the locator in the output directory, as it is used in inference."""
    locator_path = run.output_directory / LOCATOR_FILE_NAME
    locator = load_locator(locator_path)
    lesions = [lesion for lesion in read_pet_cohort(cohort_path) if lesion.split is Split.TRAIN]
    patients = sorted({lesion.patient for lesion in lesions})
    crops = LesionCrops(lesions, locator.config.crop_specs, preset.captioner.crop_spec, run.output_directory)
    predictions = predict_lesion_locations(locator, crops, lesions)
    vocabulary = _build_vocabulary(lesions)
    for variant in variants:
        config = replace(
            preset.captioner,
            vocabulary=vocabulary,
            decoder=DecoderType.LSTM if variant is CaptionerVariant.CNN_LSTM else DecoderType.X_TRANSFORMER,
            use_prompt=variant.uses_prompt,
            use_location_window=variant.uses_location_window,
        )
        torch.manual_seed(run.seed)
        captioner = Captioner(config)
        train_network(
            captioner,
            _create_caption_sampler(config, crops, predictions),
            compute_caption_loss,
            apply_run_options(preset.captioner_training, run),
            run.output_directory / f"{variant}-captioner-run",
            input_count=3,
            settings={"network": dump_config(config), "patients": patients, "locator": hash_weights(locator_path)},
        )
        save_network(captioner, run.output_directory / variant.file_name, patients)


def predict_lesion_locations(
    locator: Locator, crops: LesionCrops, lesions: Sequence[CaptionedLesion]
) -> LesionPredictions:
    """Return the top location predictions of each lesion."""
    return {
        lesion: get_top_predictions(predict_locations(locator, crops.load_locator_crops(lesion))) for lesion in lesions
    }


def apply_run_options(config: TrainingConfig, run: TrainingRun) -> TrainingConfig:
    """Override `config` with the command's `--steps` and `--seed`."""
    return replace(config, max_steps=run.steps or config.max_steps, seed=run.seed)


def _build_vocabulary(lesions: Sequence[CaptionedLesion]) -> tuple[str, ...]:
    texts = [", ".join(get_leaf_locations()), *(lesion.caption for lesion in lesions)]
    return (*SPECIAL_TOKENS, *sorted({token for text in texts for token in tokenize_caption(text)}))


def _create_caption_sampler(
    config: CaptionerConfig, crops: LesionCrops, predictions: LesionPredictions
) -> SampleGenerator:
    lesions = list(predictions)

    def generate_sample(rng: Generator) -> tuple[Tensor, ...]:
        lesion = lesions[rng.integers(len(lesions))]
        crop = _augment_crop(rng, crops.load_captioner_crop(lesion), _sample_rotation(rng))
        image, prompt_ids = create_captioner_inputs(config, crop, predictions[lesion])
        token_ids = torch.tensor([START_ID, *config.encode_tokens(tokenize_caption(lesion.caption)), END_ID])
        return image, prompt_ids, token_ids[:-1], token_ids[1:]

    return generate_sample


def _sample_rotation(rng: Generator) -> Array:
    return sample_affine(rng, 1, spin=8, tilt=5)


def _augment_crop(rng: Generator, crop: Tensor, matrix: Array) -> Tensor:
    shape = crop.shape[1:]
    center = (np.array(shape) - 1) / 2 + rng.uniform(-_MAX_JITTER_VOXELS, _MAX_JITTER_VOXELS, 3)
    return resample_patch(crop, center, matrix, shape)
