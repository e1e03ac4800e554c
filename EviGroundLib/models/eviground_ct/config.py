"""The config of an EviGround-CT model and its training, with the presets, baselines and ablations."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from EviGroundLib.models.config import config_field, validate_numbers
from EviGroundLib.models.hyperparameters import ATTENTION_HEAD_WIDTH, Hyperparameters, LanguageModelConfig
from EviGroundLib.models.layout import ModelType

PAPER_SHAPE = (96, 192, 192)
MODEL_TYPES = (ModelType.GENERATOR, ModelType.VERIFIER, ModelType.CLASSIFIER)


class Variant(StrEnum):
    """The paper's two models, and their baselines and ablations."""

    VERIFIER = "verifier"
    CATEGORY = "category"
    NO_TEXT = "no-text"
    ROBERTA = "roberta"
    GRAD_CAM = "grad-cam"
    GENERATOR = "generator"
    CT2REP = "ct2rep"
    FROZEN_LLM = "frozen-llm"
    NO_ADAPTERS = "no-adapters"
    NO_COMPRESSION = "no-compression"
    SHARED = "shared"  # a generator and a verifier on one encoder


class Conditioning(StrEnum):
    """How much of a sentence the verifier receives."""

    SENTENCE = "sentence"
    CATEGORY = "category"
    NONE = "none"


@dataclass(frozen=True, kw_only=True)
class EviGroundConfig(Hyperparameters):
    """The defaults are those of the paper's generator. `docs/paper.md` lists which of them the paper states."""

    model: ModelType = ModelType.GENERATOR
    variant: Variant = Variant.GENERATOR

    # CT encoder
    shape: tuple[int, ...] = PAPER_SHAPE
    width: int = 96
    depths: tuple[int, ...] = (2, 2, 6, 2)
    window_size: int = config_field(6, key="window")
    gradient_checkpointing: bool = True
    max_shift_fraction: float = config_field(0.04, key="shift", allow_zero=True)
    """The largest random translation in training, as a fraction of each axis."""

    # Generator
    query_count: int = config_field(64, key="queries", allow_zero=True)
    """With 0 there is no Q-Former, and the language model receives every token of the last feature map."""
    compressor_layers: int = 4
    compressor_width: int = 768
    language_model: str = "Qwen/Qwen2.5-7B-Instruct"
    quantized: bool = config_field(True, key="quantised")
    lora_rank: int = config_field(32, allow_zero=True)
    lora_alpha: int = 64
    lora_dropout: float = config_field(0.05, allow_zero=True)
    scratch_layers: int = config_field(0, allow_zero=True)
    """If positive, a decoder of this depth is trained in place of the language model."""
    projector_only: bool = False
    prompt: str = (
        "<|im_start|>user\nWrite the Findings and the Impression of this chest CT.<|im_end|>\n<|im_start|>assistant\n"
    )
    max_new_tokens: int = config_field(512, key="max_tokens")
    """The limit of a generated report. Training targets are not truncated."""
    priming_steps: int = config_field(0, allow_zero=True)

    # Verifier
    text_encoder: str = "zzxslp/RadBERT-RoBERTa-4m"
    conditioning: Conditioning = Conditioning.SENTENCE
    decoder_width: int = 16
    sentences_per_scan: int = config_field(3, key="sentences")

    def __post_init__(self) -> None:
        validate_numbers(self)
        if min(self.depths, default=0) < 1:
            raise ValueError(f"depths must be one or more positive integers, got {self.depths}")
        stride = 2 ** (len(self.depths) + 1)
        if len(self.shape) != 3 or any(length < 1 or length % stride for length in self.shape):
            raise ValueError(f"shape must be three multiples of {stride} for depths {self.depths}, got {self.shape}")
        for name, width in (("width", self.width), ("compressor_width", self.compressor_width)):
            if width % ATTENTION_HEAD_WIDTH:
                raise ValueError(f"{name} must be a multiple of {ATTENTION_HEAD_WIDTH}, got {width}")

    @property
    def language_model_config(self) -> LanguageModelConfig:
        return LanguageModelConfig(
            name=self.language_model,
            quantized=self.quantized,
            lora_rank=self.lora_rank,
            lora_alpha=self.lora_alpha,
            lora_dropout=self.lora_dropout,
            scratch_layers=self.scratch_layers,
            scratch_width=self.compressor_width,
            gradient_checkpointing=self.gradient_checkpointing,
            max_new_tokens=self.max_new_tokens,
        )


@dataclass(frozen=True)
class VariantSpec:
    """A variant's model type, its title in the tables, and the config values that define it."""

    model_type: ModelType
    title: str
    overrides: Mapping[str, Any] = field(default_factory=dict)


VARIANT_SPECS = {
    Variant.VERIFIER: VariantSpec(ModelType.VERIFIER, "Sentence"),
    Variant.CATEGORY: VariantSpec(ModelType.VERIFIER, "Category", {"conditioning": Conditioning.CATEGORY}),
    Variant.NO_TEXT: VariantSpec(ModelType.VERIFIER, "No text", {"conditioning": Conditioning.NONE}),
    Variant.ROBERTA: VariantSpec(
        ModelType.VERIFIER, "Sentence, RoBERTa-base", {"text_encoder": "FacebookAI/roberta-base"}
    ),
    Variant.GRAD_CAM: VariantSpec(ModelType.CLASSIFIER, "Grad-CAM"),
    Variant.GENERATOR: VariantSpec(ModelType.GENERATOR, "EviGround-CT"),
    Variant.CT2REP: VariantSpec(
        ModelType.GENERATOR,
        "CT2Rep-style",
        {"scratch_layers": 3, "query_count": 0, "quantized": False, "optimizer": "adamw", "lora_rank": 0},
    ),
    Variant.FROZEN_LLM: VariantSpec(ModelType.GENERATOR, "Frozen LLM", {"projector_only": True, "lora_rank": 0}),
    Variant.NO_ADAPTERS: VariantSpec(ModelType.GENERATOR, "No adapters", {"lora_rank": 0}),
    Variant.NO_COMPRESSION: VariantSpec(ModelType.GENERATOR, "No compression", {"query_count": 0}),
    Variant.SHARED: VariantSpec(ModelType.GENERATOR, "Shared encoder"),
}


@dataclass(frozen=True)
class Preset:
    """The base configs of the generators, and of the verifiers and the classifier."""

    generation: EviGroundConfig
    grounding: EviGroundConfig


_SMALL_GROUNDING = EviGroundConfig(
    shape=(32, 48, 64),
    width=32,
    depths=(2, 2),
    window_size=4,
    gradient_checkpointing=False,
    query_count=6,
    compressor_layers=2,
    compressor_width=96,
    language_model="HuggingFaceTB/SmolLM2-135M-Instruct",
    quantized=False,
    lora_rank=8,
    lora_alpha=16,
    lora_dropout=0.0,
    prompt="<|im_start|>assistant\n",
    max_new_tokens=96,
    text_encoder="sentence-transformers/all-MiniLM-L6-v2",
    sentences_per_scan=2,
    max_steps=1000,
    batch_size=4,
    gradient_accumulation_steps=1,
    optimizer="muon",
    learning_rate=6e-3,
    warmup_steps=30,
    checkpoint_interval=200,
)
PRESETS = {
    "paper": Preset(
        generation=EviGroundConfig(),
        grounding=EviGroundConfig(width=64, max_steps=20_000, gradient_accumulation_steps=2, learning_rate=2e-4),
    ),
    "small": Preset(
        generation=replace(
            _SMALL_GROUNDING,
            priming_steps=2400,
            max_steps=200,
            batch_size=6,
            learning_rate=2e-3,
            checkpoint_interval=50,
        ),
        grounding=_SMALL_GROUNDING,
    ),
}


def create_config(preset_name: str, variant: Variant) -> EviGroundConfig:
    """Return the config of `variant` in the preset `preset_name`."""
    spec = VARIANT_SPECS[variant]
    preset = PRESETS[preset_name]
    base_config = preset.generation if spec.model_type is ModelType.GENERATOR else preset.grounding
    return replace(base_config, model=spec.model_type, variant=variant, **spec.overrides)
