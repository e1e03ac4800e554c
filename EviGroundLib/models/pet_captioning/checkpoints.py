"""Loading and saving of the locator and the captioner."""

from collections.abc import Collection
from pathlib import Path

from EviGroundLib.devices import get_default_device
from EviGroundLib.errors import InputError
from EviGroundLib.language.locations import get_leaf_locations
from EviGroundLib.models.checkpoints import read_checkpoint, save_checkpoint
from EviGroundLib.models.layout import ModelType
from EviGroundLib.models.pet_captioning.networks.captioner import Captioner, CaptionerConfig
from EviGroundLib.models.pet_captioning.networks.locator import Locator, LocatorConfig


def load_locator(path: Path) -> Locator:
    """Load a locator onto the default device."""
    checkpoint = read_checkpoint(path, ModelType.PET)
    config = checkpoint.parse_config(LocatorConfig)
    unknown_locations = set(config.location_names) - set(get_leaf_locations())
    if unknown_locations:
        raise InputError(f"{path} was trained on locations that this version lacks, such as {min(unknown_locations)}.")
    locator = Locator(config)
    checkpoint.load_into(locator)
    return locator.to(get_default_device())


def load_captioner(path: Path) -> Captioner:
    """Load a captioner onto the default device."""
    checkpoint = read_checkpoint(path, ModelType.PET)
    captioner = Captioner(checkpoint.parse_config(CaptionerConfig))
    checkpoint.load_into(captioner)
    return captioner.to(get_default_device())


def read_training_patients(path: Path) -> frozenset[str]:
    """Return the recorded training patients of a network. The first release recorded none."""
    return read_checkpoint(path, ModelType.PET).training_patients or frozenset()


def save_network(network: Locator | Captioner, path: Path, training_patients: Collection[str]) -> None:
    """Save a locator or a captioner at half precision."""
    save_checkpoint(network, network.config, path, ModelType.PET, training_patients, half_precision=True)
