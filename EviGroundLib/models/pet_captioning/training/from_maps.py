"""Training of the bundled locator from anatomy label maps."""

from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator

from EviGroundLib.errors import InputError
from EviGroundLib.models.config import dump_config
from EviGroundLib.models.layout import hash_weights
from EviGroundLib.models.pet_captioning.checkpoints import load_locator, read_training_patients, save_network
from EviGroundLib.models.pet_captioning.networks.locator import Locator, compute_contrastive_loss
from EviGroundLib.models.pet_captioning.training.calibration import calibrate_temperature
from EviGroundLib.models.pet_captioning.training.lesion_sampler import LesionSampler
from EviGroundLib.models.pet_captioning.training.presets import PRESETS
from EviGroundLib.models.pet_captioning.training.scenes import (
    AnatomyMap,
    Scene,
    find_anatomy_maps,
    load_real_scene,
    render_scenes,
)
from EviGroundLib.models.pet_captioning.training.trainer import LOCATOR_RUN_NAME, apply_run_options
from EviGroundLib.models.pet_captioning.variants import LOCATOR_FILE_NAME
from EviGroundLib.training.loop import TrainingConfig, train_network
from EviGroundLib.training.run import TrainingRun

_TRAINING_CONFIG = TrainingConfig(max_steps=3400, batch_size=32, learning_rate=2e-3, optimizer="adamw")
_FINE_TUNING_CONFIG = TrainingConfig(max_steps=3400, batch_size=32, learning_rate=1e-3, optimizer="adamw")
_CALIBRATION_SAMPLE_COUNT = 800
_LABELS_PER_SCENE = 9  # a map with more structures is rendered more often
_SCHEMATIC_SCENE_COUNT = 6


def train_from_maps(maps_directory: Path, run: TrainingRun) -> None:
    """Train the small locator on the maps that are not held out, and calibrate it on the held-out maps' CTs."""
    anatomy_maps = find_anatomy_maps(maps_directory)
    for name in run.held_out:
        if name not in anatomy_maps or anatomy_maps[name].ct_path is None:
            raise InputError(f"--hold-out names {name}, but {maps_directory} has no such map with a CT.")
    training_maps = {name: anatomy_map for name, anatomy_map in anatomy_maps.items() if name not in run.held_out}
    patients = set(training_maps)
    initial_weights = run.start_from / LOCATOR_FILE_NAME if run.start_from else None
    if initial_weights:
        patients |= read_training_patients(initial_weights)
    leaked_patients = patients.intersection(run.held_out)
    if leaked_patients:
        raise InputError(f"--hold-out names {min(leaked_patients)}, on which {initial_weights} was trained.")

    torch.manual_seed(run.seed)
    rng = np.random.default_rng(run.seed)
    locator = load_locator(initial_weights) if initial_weights else Locator(PRESETS["small"].locator)
    locator.temperature.fill_(1)
    scenes = list(render_scenes(rng, None, _SCHEMATIC_SCENE_COUNT))
    for anatomy_map in training_maps.values():
        scenes += _create_map_scenes(rng, anatomy_map)
    settings = {
        "network": dump_config(locator.config),
        "patients": sorted(patients),
        "start_from": hash_weights(initial_weights) if initial_weights else None,
    }
    train_network(
        locator,
        LesionSampler(scenes, locator.config),
        compute_contrastive_loss,
        apply_run_options(_FINE_TUNING_CONFIG if initial_weights else _TRAINING_CONFIG, run),
        run.output_directory / LOCATOR_RUN_NAME,
        input_count=len(locator.config.crop_specs),
        settings=settings,
    )

    held_out_scenes = [
        load_real_scene(rng, anatomy_map, anatomy_map.ct_path)
        for name, anatomy_map in anatomy_maps.items()
        if name in run.held_out and anatomy_map.ct_path
    ]
    sample_held_out = LesionSampler(held_out_scenes, locator.config)
    calibrate_temperature(locator, (sample_held_out(rng) for _ in range(_CALIBRATION_SAMPLE_COUNT)))
    save_network(locator, run.output_directory / LOCATOR_FILE_NAME, patients)


def _create_map_scenes(rng: Generator, anatomy_map: AnatomyMap) -> list[Scene]:
    """Render a map several times. If it has a CT, that gets the same total weight."""
    scene_count = max(len(anatomy_map.label_names) // _LABELS_PER_SCENE, 1)
    real_scenes = [load_real_scene(rng, anatomy_map, anatomy_map.ct_path)] if anatomy_map.ct_path else []
    return [*real_scenes * scene_count, *render_scenes(rng, anatomy_map, scene_count)]
