"""The file layout of a trained model. It uses only the standard library, so the viewer can import it.

A model directory holds two files for each network: `NAME.safetensors` with the weights, and `NAME.json` with the
format version, the model type, the network's config and the IDs of its training patients. For `model.safetensors`
the JSON file is `config.json`, as on the Hugging Face Hub.
"""

import hashlib
import json
from enum import StrEnum
from pathlib import Path
from typing import Any

from EviGroundLib.errors import InputError

FORMAT_VERSION = 1
WEIGHTS_FILE_NAME = "model.safetensors"
CONFIG_FILE_NAME = "config.json"
_HASH_LENGTH = 12


class ModelType(StrEnum):
    """The value of `model` in a config file. A study lists its models under the same names."""

    BUNDLED = "bundled"
    PET = "pet"
    VERIFIER = "verifier"
    CLASSIFIER = "classifier"
    GENERATOR = "generator"
    TAVR = "tavr"


def get_config_path(weights_path: Path) -> Path:
    """Return the path of the JSON file that describes `weights_path`."""
    if weights_path.name == WEIGHTS_FILE_NAME:
        return weights_path.with_name(CONFIG_FILE_NAME)
    return weights_path.with_suffix(".json")


def read_config_record(config_path: Path) -> dict[str, Any]:
    """Read a config file, and validate its `format_version` and `model`."""
    try:
        record: dict[str, Any] = json.loads(config_path.read_bytes())
        format_version = record["format_version"]
        if format_version != FORMAT_VERSION:
            raise InputError(f"{config_path} has format {format_version}; this version reads format {FORMAT_VERSION}.")
        ModelType(record["model"])
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{config_path} is damaged or is not from 'eviground train': {error!r:.80}.") from error
    return record


def find_model_directories(directory: Path) -> list[Path]:
    """List the directories with a `config.json`, from `directory` itself to two levels below it."""
    patterns = ["*/" * depth + CONFIG_FILE_NAME for depth in range(3)]
    return [path.parent for pattern in patterns for path in sorted(directory.glob(pattern))]


def hash_weights(path: Path) -> str:
    """Return the version that a study records for a weights file, or for all weights files in a directory."""
    if path.is_dir():
        file_digests = b"".join(_digest_file(file) for file in sorted(path.glob("*.safetensors")))
        return hashlib.sha256(file_digests).hexdigest()[:_HASH_LENGTH]
    return _digest_file(path).hex()[:_HASH_LENGTH]


def _digest_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
