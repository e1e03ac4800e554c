"""The options of a training run, and the guard that keeps a resumed run consistent."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from EviGroundLib.errors import InputError

SETTINGS_FILE_NAME = "settings.json"


@dataclass(frozen=True)
class TrainingRun:
    """The command-line options that the trainers of the bundled models share. None selects a network's default."""

    output_directory: Path
    steps: int | None = None
    held_out: Collection[str] = ()
    start_from: Path | None = None
    """A directory of weights to fine-tune."""
    seed: int = 42
    batch_size: int | None = None
    worker_count: int = 0


def require_same_settings(run_directory: Path, settings: Mapping[str, object], is_main_process: bool = True) -> None:
    """Record `settings`, or raise `InputError` if `run_directory` has a checkpoint from other settings.

    A run that resumed with other data or hyperparameters would misstate how its weights were trained.
    """
    path = run_directory / SETTINGS_FILE_NAME
    text = json.dumps(dict(settings), indent=1, default=str)
    if path.exists() and any(run_directory.rglob("step-*")):
        recorded = json.loads(path.read_text(encoding="utf-8"))
        current = json.loads(text)
        changed_names = [name for name in current if name in recorded and recorded[name] != current[name]]
        if changed_names:
            raise InputError(
                f"{run_directory} holds a run with other {', '.join(changed_names)}; choose a new output directory."
            )
    elif is_main_process:
        run_directory.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
