"""Reads and writes the chest networks in a model directory."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from EviGroundLib.devices import get_default_device
from EviGroundLib.models.checkpoints import read_checkpoint, save_checkpoint
from EviGroundLib.models.chest.config import NetworkConfig
from EviGroundLib.models.layers.unet import UNet
from EviGroundLib.models.layout import ModelType
from EviGroundLib.resources import get_resource_path


@dataclass(frozen=True)
class StoredConfig:
    widths: tuple[int, ...]


def get_weights_path(config: NetworkConfig, directory: Path) -> Path:
    return directory / f"{config.name}.safetensors"


def find_weights_directory(config: NetworkConfig, directory: Path | None) -> Path:
    """Return `directory` if it has the network, and otherwise the directory of the bundled weights."""
    if directory and get_weights_path(config, directory).exists():
        return directory
    return get_resource_path("Models")


def save_network(
    network: UNet, config: NetworkConfig, directory: Path, training_patients: Collection[str] | None = None
) -> None:
    path = get_weights_path(config, directory)
    stored_config = StoredConfig(widths=network.widths)
    save_checkpoint(network, stored_config, path, ModelType.BUNDLED, training_patients, half_precision=True)


def load_network(config: NetworkConfig, directory: Path) -> UNet:
    """Load a network in evaluation mode, on the default device."""
    checkpoint = read_checkpoint(get_weights_path(config, directory), ModelType.BUNDLED)
    network = replace(config, widths=checkpoint.parse_config(StoredConfig).widths).build_network()
    checkpoint.load_into(network)
    return network.to(get_default_device())


def read_training_patients(config: NetworkConfig, directory: Path) -> frozenset[str]:
    """Return the patients that a network is recorded to have been trained on."""
    path = get_weights_path(config, directory)
    if not path.exists():
        return frozenset()
    return read_checkpoint(path).training_patients or frozenset()
