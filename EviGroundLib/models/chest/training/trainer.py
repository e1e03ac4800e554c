"""Trains the chest, nodule, refiner and lobe networks."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from EviGroundLib.errors import InputError
from EviGroundLib.models.chest.config import CHEST, LOBES, NODULES, REFINER, NetworkConfig
from EviGroundLib.models.chest.training.calibrate import calibrate_scores
from EviGroundLib.models.chest.training.chest_samples import ChestSampleGenerator
from EviGroundLib.models.chest.training.crops import NoduleLibrary, read_nodule_library
from EviGroundLib.models.chest.training.lobe_samples import LobeSampleGenerator, find_lobe_maps
from EviGroundLib.models.chest.training.nodule_samples import NoduleSampleGenerator
from EviGroundLib.models.chest.training.refiner_samples import RefinerSampleGenerator, compute_refiner_loss
from EviGroundLib.models.chest.training.scans import TrainingScan
from EviGroundLib.models.chest.weights import (
    find_weights_directory,
    get_weights_path,
    load_network,
    read_training_patients,
    save_network,
)
from EviGroundLib.models.layers.losses import compute_class_loss, compute_partial_label_loss
from EviGroundLib.models.layers.unet import UNet
from EviGroundLib.training.cases import find_cases
from EviGroundLib.training.loader import SampleGenerator
from EviGroundLib.training.loop import TrainingConfig, train_network
from EviGroundLib.training.run import TrainingRun

FINE_TUNING_LEARNING_RATE = 2e-3


@dataclass(frozen=True)
class Recipe:
    network_config: NetworkConfig
    compute_loss: Callable[..., Tensor]
    default_config: TrainingConfig


CHEST_RECIPE = Recipe(CHEST, compute_partial_label_loss, TrainingConfig(max_steps=3600, batch_size=3))
NODULE_RECIPE = Recipe(NODULES, compute_partial_label_loss, TrainingConfig(max_steps=7000, batch_size=6))
REFINER_RECIPE = Recipe(REFINER, compute_refiner_loss, TrainingConfig(max_steps=3000, batch_size=8))
LOBE_RECIPE = Recipe(LOBES, compute_class_loss, TrainingConfig(max_steps=1500, batch_size=2))


@dataclass(frozen=True)
class TrainingData:
    scans: list[TrainingScan]
    library: NoduleLibrary

    @classmethod
    def read(cls, case_directories: Sequence[Path], crop_directory: Path, held_out: Collection[str]) -> TrainingData:
        cases = find_cases(case_directories, held_out)
        library = read_nodule_library(crop_directory, held_out)
        return cls(scans=[TrainingScan.from_case(case) for case in tqdm(cases, "Reading cases")], library=library)

    @property
    def patients(self) -> set[str]:
        return {scan.name for scan in self.scans}

    def mine_false_positives(self, model_directory: Path) -> TrainingData:
        """Add the false positives of the first stage in `model_directory`, or else of the bundled one."""
        chest_network = load_network(CHEST, find_weights_directory(CHEST, model_directory))
        nodule_network = load_network(NODULES, find_weights_directory(NODULES, model_directory))
        scans = tqdm(self.scans, "Mining false positives")
        return replace(self, scans=[scan.mine_false_positives(chest_network, nodule_network) for scan in scans])


def train_all(
    case_directories: Sequence[Path], crop_directory: Path, map_directory: Path | None, run: TrainingRun
) -> None:
    """Train the first stage in two rounds and then the refiner, and calibrate on the held-out cases."""
    held_out_cases = find_cases(case_directories, run.held_out, for_training=False)
    data = TrainingData.read(case_directories, crop_directory, run.held_out)
    first_round = replace(run, output_directory=run.output_directory / "first-round")
    second_round = replace(run, start_from=first_round.output_directory, seed=run.seed + 1)
    for round_run in (first_round, second_round):
        if map_directory:
            train_lobes(map_directory, replace(round_run, held_out=()))
        train_chest(data, round_run)
        train_nodules(data, round_run)
    train_refiner(data, run)
    calibrate_scores(held_out_cases, run.output_directory)


def train_chest(data: TrainingData, run: TrainingRun) -> None:
    generate_sample = ChestSampleGenerator(data.scans, data.library)
    _train(CHEST_RECIPE, _initialize_network(CHEST, run), generate_sample, data.patients, run)


def train_nodules(data: TrainingData, run: TrainingRun) -> None:
    """When it fine-tunes, the false positives of the initial weights are oversampled."""
    if not any("focal" in scan.complete for scan in data.scans):
        raise InputError('The nodule network needs at least one case whose "complete" list has "focal".')
    if run.start_from:
        data = data.mine_false_positives(run.start_from)
    generate_sample = NoduleSampleGenerator(data.scans, data.library)
    _train(NODULE_RECIPE, _initialize_network(NODULES, run), generate_sample, data.patients, run)


def train_refiner(data: TrainingData, run: TrainingRun) -> None:
    """Train on the proposals of the first stage in the output directory, or else of the bundled one."""
    if run.start_from and get_weights_path(REFINER, run.start_from).exists():
        network = _initialize_network(REFINER, run)
    else:
        torch.manual_seed(run.seed)
        network = convert_to_refiner(load_network(NODULES, find_weights_directory(NODULES, run.output_directory)))
    data = data.mine_false_positives(run.output_directory)
    _train(REFINER_RECIPE, network, RefinerSampleGenerator(data.scans, data.library), data.patients, run)


def train_lobes(map_directory: Path, run: TrainingRun) -> None:
    map_paths = find_lobe_maps(map_directory, run.held_out)
    patients = {path.name.partition(".nii")[0] for path in map_paths}
    _train(LOBE_RECIPE, _initialize_network(LOBES, run), LobeSampleGenerator(map_paths), patients, run)


@torch.no_grad()
def convert_to_refiner(nodule_network: UNet) -> UNet:
    """Initialize a refiner whose mask and lesion outputs equal the output of `nodule_network`."""
    refiner = replace(REFINER, widths=nodule_network.widths).build_network()
    weights = {name: tensor.cpu() for name, tensor in nodule_network.state_dict().items()}
    kernel = weights["stem.0.kernel"].unflatten(1, (-1, NODULES.input_count))
    weights["stem.0.kernel"] = torch.nn.functional.pad(kernel, (0, REFINER.input_count - NODULES.input_count)).flatten(
        1
    )
    is_copied = torch.tensor([name in ("mask", "lesion") for name in REFINER.outputs])
    weights["head.weight"] = weights["head.weight"] * is_copied.view(-1, 1, 1, 1)
    weights["head.bias"] = weights["head.bias"] * is_copied
    refiner.load_state_dict(weights)
    return refiner


def _initialize_network(config: NetworkConfig, run: TrainingRun) -> UNet:
    torch.manual_seed(run.seed)
    return load_network(config, run.start_from) if run.start_from else config.build_network()


def _train(
    recipe: Recipe, network: UNet, generate_sample: SampleGenerator, patients: set[str], run: TrainingRun
) -> None:
    defaults = recipe.default_config
    config = replace(
        defaults,
        max_steps=run.steps or defaults.max_steps,
        batch_size=run.batch_size or defaults.batch_size,
        learning_rate=FINE_TUNING_LEARNING_RATE if run.start_from else defaults.learning_rate,
        seed=run.seed,
    )
    network_config = recipe.network_config
    settings = {
        "patients": sorted(patients),
        "held_out": sorted(run.held_out),
        "start_from": run.start_from and run.start_from.resolve(),
    }
    run_directory = run.output_directory / f"{network_config.name}-run"
    train_network(
        network,
        generate_sample,
        recipe.compute_loss,
        config,
        run_directory,
        settings=settings,
        worker_count=run.worker_count,
    )
    if run.start_from:
        patients = patients | read_training_patients(network_config, run.start_from)
    save_network(network, network_config, run.output_directory, patients)
