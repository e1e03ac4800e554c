"""The sizes of the two stages. The small preset covers the same fields of view at a lower resolution."""

from dataclasses import dataclass

from EviGroundLib.imaging.crops import CropSpec
from EviGroundLib.language.locations import get_leaf_locations
from EviGroundLib.models.pet_captioning.networks.captioner import CaptionerConfig
from EviGroundLib.models.pet_captioning.networks.locator import LocatorConfig
from EviGroundLib.training.loop import TrainingConfig


@dataclass(frozen=True)
class Preset:
    """The configs of both stages. The captioner's vocabulary is filled in from the cohort."""

    locator: LocatorConfig
    locator_training: TrainingConfig
    captioner: CaptionerConfig
    captioner_training: TrainingConfig


PRESETS = {
    "paper": Preset(
        locator=LocatorConfig(
            location_names=tuple(get_leaf_locations()),
            crop_specs=(CropSpec(2.0, (128, 96, 96)),),
            widths=(32, 64, 128, 256, 320),
            embedding_width=512,
        ),
        locator_training=TrainingConfig(
            max_steps=60_000,
            batch_size=32,
            learning_rate=3e-4,
            optimizer="adamw",
            warmup_steps=1000,
            checkpoint_interval=2000,
        ),
        captioner=CaptionerConfig(
            vocabulary=(),
            crop_spec=CropSpec(1.5, (64, 64, 64)),
            widths=(32, 64, 128, 256),
            hidden_width=512,
            head_count=8,
            layer_count=6,
        ),
        captioner_training=TrainingConfig(
            max_steps=60_000,
            batch_size=16,
            learning_rate=2e-4,
            optimizer="adamw",
            warmup_steps=2000,
            checkpoint_interval=2000,
        ),
    ),
    "small": Preset(
        locator=LocatorConfig(
            location_names=tuple(get_leaf_locations()),
            crop_specs=(CropSpec(8.0, (32, 24, 24)), CropSpec(3.0, (24, 24, 24))),
            widths=(24, 32, 64),
            embedding_width=192,
        ),
        locator_training=TrainingConfig(max_steps=600, batch_size=32),
        captioner=CaptionerConfig(
            vocabulary=(),
            crop_spec=CropSpec(3.0, (32, 32, 32)),
            widths=(16, 24, 32, 48),
            hidden_width=64,
            head_count=4,
            layer_count=1,
        ),
        captioner_training=TrainingConfig(max_steps=400, batch_size=16),
    ),
}
