"""The settings that the configs of EviGround-CT and TAVR-VLM share."""

from dataclasses import dataclass
from typing import Literal

from EviGroundLib.models.config import config_field

ATTENTION_HEAD_WIDTH = 32


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """The fields of `training.loop.TrainingConfig`, with their keys in config files and in `--set`."""

    max_steps: int = config_field(10_000, key="steps")
    batch_size: int = config_field(2, key="batch")
    gradient_accumulation_steps: int = config_field(4, key="accumulate")
    optimizer: Literal["muon", "adamw"] = config_field("adamw", key="optimiser")
    learning_rate: float = 1e-4
    warmup_steps: int = config_field(300, key="warm_up")
    checkpoint_interval: int = config_field(500, key="checkpoint_every")
    early_stopping_patience: int = config_field(5, key="patience")
    seed: int = config_field(42, allow_zero=True)


@dataclass(frozen=True, kw_only=True)
class LanguageModelConfig:
    """How a causal language model is loaded and adapted."""

    name: str
    """A model on the Hugging Face Hub, or a directory."""
    quantized: bool
    lora_rank: int
    lora_alpha: int
    lora_dropout: float
    scratch_layers: int
    """If positive, an untrained decoder of this depth replaces the model, and only its tokenizer is used."""
    scratch_width: int
    gradient_checkpointing: bool
    max_new_tokens: int
