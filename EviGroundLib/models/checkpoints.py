"""Reading and writing of every network's checkpoint. `layout.py` describes the files."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from EviGroundLib.errors import InputError
from EviGroundLib.models.config import dump_config, parse_config
from EviGroundLib.models.layout import FORMAT_VERSION, ModelType, get_config_path, read_config_record

LANGUAGE_MODEL_PREFIX = "language."


@dataclass(frozen=True)
class Checkpoint:
    """A trained network on disk.

    Attributes:
        path: The weights file.
        model_type: The type of model that the network belongs to.
        record: The content of the config file.
        training_patients: The IDs of the patients that it was trained on, or None if they were not recorded.
    """

    path: Path
    model_type: ModelType
    record: dict[str, Any]
    training_patients: frozenset[str] | None

    @property
    def directory(self) -> Path:
        return self.path.parent

    def parse_config[Config](self, config_class: type[Config]) -> Config:
        """Return the stored config as an instance of the dataclass `config_class`."""
        try:
            return parse_config(config_class, self.record)
        except ValueError as error:
            raise InputError(f"The config of {self.path} is damaged: {error}.") from error

    def load_weights(self) -> dict[str, Tensor]:
        """Return the stored tensors by name."""
        try:
            return load_file(self.path)
        except (OSError, SafetensorError) as error:
            raise InputError(f"{self.path} is missing or damaged.") from error

    def load_into(self, network: nn.Module) -> None:
        """Load the weights into `network` and set it to evaluation mode. No tensor may be missing."""
        weights = self.load_weights()
        mismatches = _get_shapes(weights) ^ _get_shapes(_get_stored_weights(network))
        if mismatches:
            tensor_name, _ = min(mismatches)
            raise InputError(f"{self.path} does not match its config: {tensor_name} is missing or has another shape.")
        network.load_state_dict(weights, strict=False)
        network.eval()


def read_checkpoint(path: Path, *expected_types: ModelType) -> Checkpoint:
    """Read the config of the weights file `path`. If `expected_types` are given, the model must be one of them."""
    config_path = get_config_path(path)
    record = read_config_record(config_path) if config_path.exists() else _migrate_header(path)
    model_type = ModelType(record["model"])
    if expected_types and model_type not in expected_types:
        raise InputError(f"{path.parent} holds a {model_type} model, expected a {' or '.join(expected_types)} model.")
    patients = record.get("patients")
    if patients is not None and not isinstance(patients, list):
        raise InputError(f"{config_path} is damaged: patients must be a list, got {patients!r:.40}.")
    training_patients = None if patients is None else frozenset(map(str, patients))
    return Checkpoint(path=path, model_type=model_type, record=record, training_patients=training_patients)


def save_checkpoint(
    network: nn.Module,
    config: Any,
    path: Path,
    model_type: ModelType,
    training_patients: Collection[str] | None = None,
    half_precision: bool = False,
) -> None:
    """Write a network's weights, and then its config file.

    Args:
        network: The trained network.
        config: The dataclass from which the network is built.
        path: The weights file.
        model_type: The type of model that the network belongs to.
        training_patients: The IDs of the patients that it was trained on, or None if they are not all known.
        half_precision: Whether to store matrices as float16. Normalization statistics always keep their range.
    """
    weights = {}
    for name, tensor in _get_stored_weights(network).items():
        stored_tensor = tensor.half() if half_precision and tensor.ndim == 2 else tensor
        if not stored_tensor.isfinite().all():
            raise InputError(f"Training diverged: {name} is not finite. Lower the learning_rate.")
        weights[name] = stored_tensor.contiguous()
    record = {
        "format_version": FORMAT_VERSION,
        **dump_config(config),
        "model": model_type,
        "patients": None if training_patients is None else sorted(training_patients),
    }
    config_path = get_config_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    config_path.unlink(missing_ok=True)  # an interrupted save must not pair new weights with the previous config
    save_file(weights, path)
    config_path.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")


def _migrate_header(path: Path) -> dict[str, Any]:
    """Build the config record of a file from the first release, whose chest and PET configs are in the header."""
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
        if "widths" in header:
            return {"model": ModelType.BUNDLED, "widths": json.loads(header["widths"])}
        if "design" in header:
            return {"model": ModelType.PET, **json.loads(header["design"])}
    except (OSError, SafetensorError, TypeError, ValueError) as error:
        raise InputError(f"{path} is missing or damaged.") from error
    raise InputError(f"{path} has no {get_config_path(path).name}, which is written when training ends.")


def _get_stored_weights(network: nn.Module) -> dict[str, Tensor]:
    """Return the state dict without a frozen language model, which is loaded by the name in the config."""
    trainable_names = {name for name, parameter in network.named_parameters() if parameter.requires_grad}
    return {
        name: tensor
        for name, tensor in network.state_dict().items()
        if name in trainable_names or not name.startswith(LANGUAGE_MODEL_PREFIX)
    }


def _get_shapes(weights: dict[str, Tensor]) -> set[tuple[str, tuple[int, ...]]]:
    return {(name, tuple(tensor.shape)) for name, tensor in weights.items()}
