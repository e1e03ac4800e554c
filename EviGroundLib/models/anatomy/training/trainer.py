"""Trains the anatomy networks, in rounds that each begin with new pseudo-labels."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from EviGroundLib.errors import InputError
from EviGroundLib.models.anatomy import weights
from EviGroundLib.models.anatomy.training import dataset, fissure_samples, lobe_samples
from EviGroundLib.models.anatomy.training.organ_samples import OrganSampler
from EviGroundLib.models.anatomy.training.partial_labels import OrganVolume, compute_organ_loss
from EviGroundLib.models.anatomy.training.pseudo_labels import create_organ_pseudo_labels
from EviGroundLib.models.anatomy.training.synthesis import render_label_map
from EviGroundLib.models.checkpoints import read_checkpoint
from EviGroundLib.models.layers.unet import UNet
from EviGroundLib.resources import get_resource_path
from EviGroundLib.training.loader import SampleGenerator
from EviGroundLib.training.loop import TrainingConfig, train_network
from EviGroundLib.training.run import TrainingRun

ROUND_COUNT = 2
DEFAULT_STEPS = 1000
DEFAULT_BATCH_SIZE = 2
LEARNING_RATE = 3e-3
RENDERINGS_PER_LABEL_MAP = 4
PAINTED_FISSURE_PROBABILITY = 0.35
# How often a patch comes from a synthetic CT, from an atlas with its own CT, and from a pseudo-labeled case.
SOURCE_PROBABILITIES = (0.2, 0.12, 0.68)


@dataclass(frozen=True)
class _Trainer:
    """Fine-tunes one network, and saves it after each round."""

    definition: weights.AnatomyNetwork
    network: UNet
    run: TrainingRun
    patients: frozenset[str]

    @classmethod
    def load(cls, definition: weights.AnatomyNetwork, run: TrainingRun, patients: Collection[str]) -> "_Trainer":
        directory = run.start_from or get_resource_path("Models")
        earlier_patients = read_checkpoint(definition.get_path(directory)).training_patients or frozenset()
        return cls(definition, definition.load(directory), run, earlier_patients | frozenset(patients))

    def train_round(self, round_index: int, sampler: SampleGenerator, compute_loss: Callable[..., Tensor]) -> None:
        def generate_sample(rng: np.random.Generator) -> tuple[Tensor, ...]:
            torch.manual_seed(int(rng.integers(2**63)))  # the random fields come from torch
            return sampler(rng)

        config = TrainingConfig(
            max_steps=self.run.steps or DEFAULT_STEPS,
            batch_size=self.run.batch_size or DEFAULT_BATCH_SIZE,
            learning_rate=LEARNING_RATE,
            seed=self.run.seed + round_index,
        )
        run_directory = self.run.output_directory / f"{self.definition.name}-run" / f"round-{round_index + 1}"
        settings = {"patients": sorted(self.patients), "start_from": self.run.start_from}
        train_network(self.network, generate_sample, compute_loss, config, run_directory, settings=settings)
        self.definition.save(self.network, self.run.output_directory, self.patients)


def train_anatomy(
    case_directories: Sequence[Path], atlas_directory: Path, map_directory: Path, run: TrainingRun
) -> None:
    """Fine-tune the organ, lobe and fissure networks of `run.start_from`, or the bundled ones.

    Args:
        case_directories: Directories of NAME/case.json: chest CTs, with or without contours.
        atlas_directory: A directory of fully labeled patients.
        map_directory: A directory of lobe maps.
        run: The output directory and the options. `held_out` names cases, atlases and lobe maps.
    """
    map_paths = {path.name.split(".")[0]: path for path in sorted(map_directory.glob("*.nii*"))}
    names = {path.name for directory in (*case_directories, atlas_directory) for path in directory.glob("*")}
    unknown_names = set(run.held_out) - names - set(map_paths)
    if unknown_names:
        raise InputError(f"--hold-out names {', '.join(sorted(unknown_names))}, but no such patient was found.")
    map_paths = {name: path for name, path in map_paths.items() if name not in run.held_out}
    if not map_paths:
        raise InputError(f"--maps must hold lobe maps in NIfTI, but {map_directory} has none to train on.")
    cases = dataset.find_training_cases(case_directories, run.held_out)
    atlases = dataset.load_atlases(atlas_directory, run.held_out)

    case_names = [case.name for case in cases]
    atlas_names = [path.name for path in atlas_directory.iterdir() if path.is_dir() and path.name not in run.held_out]
    organs = _Trainer.load(weights.ORGANS, run, [*case_names, *atlas_names])
    lobes = _Trainer.load(weights.LOBES, run, map_paths)
    fissures = _Trainer.load(weights.FISSURES, run, case_names)
    organ_volumes, lung_volumes = zip(*(dataset.load_case(case, organs.network) for case in cases), strict=True)
    lobe_sampler = lobe_samples.LobeSampler([dataset.load_lobe_map(path) for path in map_paths.values()])

    for round_index in range(ROUND_COUNT):
        rng = np.random.default_rng([run.seed, round_index])
        organs.train_round(
            round_index, _create_organ_sampler(rng, organs.network, atlases, organ_volumes), compute_organ_loss
        )
        lobes.train_round(round_index, lobe_sampler, lobe_samples.compute_lobe_loss)
        targets = [
            fissure_samples.create_fissure_target(lobes.network, fissures.network, volume) for volume in lung_volumes
        ]
        fissure_sampler = fissure_samples.FissureSampler(lung_volumes, targets, PAINTED_FISSURE_PROBABILITY)
        fissures.train_round(round_index, fissure_sampler, fissure_samples.compute_fissure_loss)


def _create_organ_sampler(
    rng: np.random.Generator, network: UNet, atlases: dataset.Atlases, volumes: Sequence[OrganVolume]
) -> OrganSampler:
    torch.manual_seed(int(rng.integers(2**63)))
    synthetic = [render_label_map(rng, label_map) for label_map in atlases.label_maps * RENDERINGS_PER_LABEL_MAP]
    pseudo_labeled = [create_organ_pseudo_labels(network, volume) for volume in volumes]
    return OrganSampler([synthetic, atlases.volumes, pseudo_labeled], SOURCE_PROBABILITIES)
