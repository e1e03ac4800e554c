"""The directory of an installed model: its weights, its environment, and a record that is written last."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from EviGroundLib.core.codec import decode, encode
from EviGroundLib.environments import get_isolated_variables
from EviGroundLib.errors import InputError
from EviGroundLib.evidence.outside.cards import Card
from EviGroundLib.worker.client import Interpreter

MODELS_DIRECTORY_VARIABLE = "EVIGROUND_MODELS"
INSTALLATION_FILE_NAME = "installed.json"


@dataclass(frozen=True)
class Installation:
    """The content of `installed.json`."""

    version: str
    python: str
    variables: dict[str, str]
    """The environment variables that `python` needs."""
    consented: tuple[str, ...]

    @property
    def interpreter(self) -> Interpreter:
        variables = get_isolated_variables() | self.variables | {"HF_HUB_DISABLE_TELEMETRY": "1"}
        return Interpreter(executable=self.python, environment=variables)

    def save(self, card: Card) -> None:
        path = get_model_directory(card) / INSTALLATION_FILE_NAME
        path.write_text(json.dumps(encode(self), indent=1), encoding="utf-8")


def get_model_directory(card: Card) -> Path:
    parent_directory = os.environ.get(MODELS_DIRECTORY_VARIABLE) or Path.home() / ".eviground" / "models"
    return Path(parent_directory).resolve() / card.name


def get_weights_directory(card: Card) -> Path:
    return get_model_directory(card) / "weights"


def load_installation(card: Card) -> Installation | None:
    """Return the installation of `card`, or None unless the user consented to its current version and notices."""
    try:
        stored = json.loads((get_model_directory(card) / INSTALLATION_FILE_NAME).read_bytes())
        installation = decode(Installation, stored)
    except (OSError, KeyError, TypeError, ValueError):
        return None
    is_current = installation.version == card.pinned_version and set(card.cautions) <= set(installation.consented)
    return installation if is_current else None


def is_ready(card: Card) -> bool:
    return not card.requires_installation or load_installation(card) is not None


def require_ready(card: Card) -> None:
    if not is_ready(card):
        raise InputError(f"{card.name} is not installed; 'eviground models install {card.name}' shows what that takes.")


def remove_model(card: Card) -> None:
    """Delete the directory of the model. An environment that the user supplied is outside it, and stays."""
    directory = get_model_directory(card)
    if not directory.exists():
        raise InputError(f"{card.name} has no files in {directory.parent}.")
    try:
        (directory / INSTALLATION_FILE_NAME).unlink(missing_ok=True)
        shutil.rmtree(directory)
    except OSError as error:
        raise InputError(f"{directory} could not be removed: {error.strerror or error}.") from error
