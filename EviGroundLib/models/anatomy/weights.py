"""Builds, reads and writes the three anatomy networks."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from EviGroundLib.devices import get_default_device
from EviGroundLib.models.anatomy import spec
from EviGroundLib.models.checkpoints import read_checkpoint, save_checkpoint
from EviGroundLib.models.layers.unet import UNet
from EviGroundLib.models.layout import ModelType


@dataclass(frozen=True)
class AnatomyNetwork:
    name: str
    input_count: int
    output_count: int
    widths: tuple[int, ...]

    def get_path(self, directory: Path) -> Path:
        return directory / f"{self.name}.safetensors"

    def build(self) -> UNet:
        """Return the network with random weights."""
        return UNet(self.input_count, self.output_count, self.widths).to(get_default_device())

    def load(self, directory: Path) -> UNet:
        """Return the network with the weights in `directory`, in evaluation mode."""
        network = self.build()
        read_checkpoint(self.get_path(directory), ModelType.BUNDLED).load_into(network)
        return network

    def save(self, network: UNet, directory: Path, training_patients: Collection[str] | None) -> None:
        save_checkpoint(
            network, self, self.get_path(directory), ModelType.BUNDLED, training_patients, half_precision=True
        )


ORGANS = AnatomyNetwork(name="organs", input_count=2, output_count=spec.ORGAN_CHANNEL_COUNT, widths=spec.ORGAN_WIDTHS)
FISSURES = AnatomyNetwork(name="fissures", input_count=1, output_count=1, widths=spec.FISSURE_WIDTHS)
LOBES = AnatomyNetwork(name="fissure_lobes", input_count=3, output_count=spec.LOBE_COUNT + 1, widths=spec.LOBE_WIDTHS)
NETWORKS = (ORGANS, FISSURES, LOBES)
