"""The config of a TAVR model and its training, with the presets, baselines and ablations."""

import math
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from EviGroundLib.models.config import config_field, validate_numbers
from EviGroundLib.models.hyperparameters import ATTENTION_HEAD_WIDTH, Hyperparameters, LanguageModelConfig

RISK_CLASSES = ("low", "medium", "high")
COHORT_KEYS = ("columns", "plans", "echo", "synthetic")
"""The config keys that training derives from the cohort, and that `--set` cannot change."""
TOKENIZER_DIRECTORY_NAME = "vocabulary"
_LORA_DROPOUT = 0.05


class TavrVariant(StrEnum):
    """The full model, the ablations of the paper's Table 2, and two baselines that only predict risk."""

    FULL = "full"
    NO_PROTOTYPES = "no-prototypes"
    NO_PURIFICATION = "no-purification"
    NO_CAUSAL_LOSS = "no-causal-loss"
    NO_STOP_GRADIENT = "no-stop-gradient"
    TABLE_ONLY = "table-only"
    LATE_FUSION = "late-fusion"


@dataclass(frozen=True, kw_only=True)
class TavrConfig(Hyperparameters):
    """The defaults are the `paper` preset. `docs/tavr.md` lists which of them the paper states."""

    variant: TavrVariant = TavrVariant.FULL

    # Encoders
    shape: tuple[int, ...] = (160, 160, 160)
    spacing_mm: float = 1.0
    patch_size: int = config_field(10, key="patch")
    width: int = 512
    layer_count: int = config_field(12, key="layers")
    head_count: int = config_field(8, key="heads")
    frame_count: int = config_field(32, key="frames")
    frame_size: int = 112
    echo_widths: tuple[int, ...] = (32, 64, 128, 256)

    # R-CGA
    prototype_width: int = 512
    use_prototypes: bool = config_field(True, key="prototypes")
    use_purification: bool = config_field(True, key="purification")
    stop_gradient: bool = True
    rho: float = 0.1
    """The fraction of visual tokens in the support region."""
    alpha: float = config_field(1.0, allow_zero=True)
    """The weight, within the causal loss, of attention outside the support region."""
    causal_weight: float = config_field(0.5, allow_zero=True)
    plan_weight: float = config_field(0.5, allow_zero=True)
    region_weight: float = config_field(1.0, allow_zero=True)
    """With 0, reference regions are used only for evaluation, as in the paper."""

    # Language model
    prefix_shape: tuple[int, ...] = config_field((8, 8, 8), key="prefix")
    """The grid to which the gated tokens are pooled."""
    language_model: str = "OpenGVLab/InternVL3_5-8B-HF"
    quantized: bool = config_field(True, key="quantised")
    lora_rank: int = config_field(32, allow_zero=True)
    scratch_width: int = 64
    scratch_layers: int = config_field(0, allow_zero=True)
    """If positive, a decoder of this depth and its tokenizer are trained in place of the language model."""
    gradient_checkpointing: bool = True
    max_new_tokens: int = config_field(512, key="max_tokens")
    """The limit of a generated report. Training targets are not truncated."""

    # Training
    max_steps: int = config_field(6000, key="steps")
    checkpoint_interval: int = config_field(250, key="checkpoint_every")
    max_shift_voxels: int = config_field(8, key="shift", allow_zero=True)
    input_dropout: float = config_field(0.1, key="dropout", allow_zero=True)
    """The probability of withholding the clip, the table, and each value of the table."""

    # Derived from the cohort
    clinical_columns: tuple[str, ...] = config_field((), key="columns")
    plans: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The classes of each recommendation."""
    uses_echo: bool = config_field(True, key="echo")
    is_synthetic: bool = config_field(False, key="synthetic")
    """Whether any training scan was a phantom."""

    def __post_init__(self) -> None:
        validate_numbers(self)
        if len(self.shape) != 3 or any(length < 1 or length % self.patch_size for length in self.shape):
            raise ValueError(f"shape must be three multiples of patch={self.patch_size}, got {self.shape}")
        if len(self.prefix_shape) != 3 or min(self.prefix_shape) < 1:
            raise ValueError(f"prefix must be three positive integers, got {self.prefix_shape}")
        if min(self.echo_widths, default=0) < 1:
            raise ValueError(f"echo_widths must be one or more positive integers, got {self.echo_widths}")
        if self.width % self.head_count:
            raise ValueError(f"width must be a multiple of heads={self.head_count}, got {self.width}")
        if self.scratch_width % ATTENTION_HEAD_WIDTH:
            raise ValueError(f"scratch_width must be a multiple of {ATTENTION_HEAD_WIDTH}, got {self.scratch_width}")
        if self.rho > 1:
            raise ValueError(f"rho must be at most 1, got {self.rho}")
        if self.input_dropout >= 1:
            raise ValueError(f"dropout must be less than 1, got {self.input_dropout}")

    @property
    def token_grid_shape(self) -> tuple[int, ...]:
        return tuple(length // self.patch_size for length in self.shape)

    @property
    def support_size(self) -> int:
        """The number of visual tokens in the support region."""
        return math.ceil(self.rho * math.prod(self.token_grid_shape))

    @property
    def generates_reports(self) -> bool:
        return self.variant not in (TavrVariant.TABLE_ONLY, TavrVariant.LATE_FUSION)

    def get_language_model_config(self, model_directory: Path) -> LanguageModelConfig:
        """Return the decoder's config. A decoder trained from scratch has its tokenizer in `model_directory`."""
        return LanguageModelConfig(
            name=str(model_directory / TOKENIZER_DIRECTORY_NAME) if self.scratch_layers else self.language_model,
            quantized=self.quantized,
            lora_rank=self.lora_rank,
            lora_alpha=2 * self.lora_rank,
            lora_dropout=_LORA_DROPOUT,
            scratch_layers=self.scratch_layers,
            scratch_width=self.scratch_width,
            gradient_checkpointing=self.gradient_checkpointing,
            max_new_tokens=self.max_new_tokens,
        )


_ABLATION_OVERRIDES: dict[TavrVariant, dict[str, Any]] = {
    TavrVariant.NO_PROTOTYPES: {"use_prototypes": False},
    TavrVariant.NO_PURIFICATION: {"use_purification": False},
    TavrVariant.NO_CAUSAL_LOSS: {"causal_weight": 0.0},
    TavrVariant.NO_STOP_GRADIENT: {"stop_gradient": False},
}
PRESETS = {
    "paper": TavrConfig(),
    "small": TavrConfig(
        shape=(28, 24, 24),
        spacing_mm=2.25,
        patch_size=4,
        width=32,
        layer_count=1,
        head_count=1,
        frame_count=4,
        frame_size=16,
        echo_widths=(8, 16),
        prefix_shape=(2, 2, 2),
        language_model="",
        quantized=False,
        lora_rank=0,
        scratch_layers=1,
        gradient_checkpointing=False,
        max_new_tokens=64,
        max_steps=600,
        batch_size=12,
        gradient_accumulation_steps=1,
        optimizer="muon",
        learning_rate=1e-2,
        warmup_steps=20,
        checkpoint_interval=200,
        max_shift_voxels=1,
    ),
}


def create_config(preset_name: str, variant: TavrVariant = TavrVariant.FULL) -> TavrConfig:
    """Return the config of `variant` in the preset `preset_name`."""
    return replace(PRESETS[preset_name], variant=variant, **_ABLATION_OVERRIDES.get(variant, {}))
