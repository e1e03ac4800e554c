"""The setup that the training runs of EviGround-CT and TAVR-VLM share."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from datetime import timedelta
from pathlib import Path

from accelerate import PartialState

from EviGroundLib.devices import get_default_device
from EviGroundLib.errors import InputError
from EviGroundLib.models.hyperparameters import Hyperparameters
from EviGroundLib.training.loop import TrainingConfig
from EviGroundLib.training.run import SETTINGS_FILE_NAME, require_same_settings

RUN_DIRECTORY_NAME = "run"
_PROCESS_TIMEOUT = timedelta(hours=12)  # a process can wait this long for another's preprocessing


def initialize_processes() -> PartialState:
    """Assign each process of a distributed run its own GPU. Call it before any model is loaded."""
    return PartialState(cpu=get_default_device().type == "cpu", timeout=_PROCESS_TIMEOUT)


def create_training_config(config: Hyperparameters) -> TrainingConfig:
    """Extract the training loop's hyperparameters from a model's config."""
    return TrainingConfig(**{field.name: getattr(config, field.name) for field in fields(Hyperparameters)})


def require_resumable(
    output_directory: Path, config: Hyperparameters, settings: Mapping[str, object], process_state: PartialState
) -> None:
    """Raise `InputError` unless `output_directory` is empty or holds a run with the same `config` and `settings`."""
    run_directory = output_directory / RUN_DIRECTORY_NAME
    has_files = output_directory.exists() and (not output_directory.is_dir() or any(output_directory.iterdir()))
    if has_files and not (run_directory / SETTINGS_FILE_NAME).exists():
        raise InputError(f"{output_directory} is not empty and holds no training run; choose a new output directory.")
    process_state.wait_for_everyone()
    all_settings = {**asdict(create_training_config(config)), **settings}
    require_same_settings(run_directory, all_settings, process_state.is_main_process)
