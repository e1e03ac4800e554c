"""Stage 1: a contrastive model that embeds a lesion's crops and the location names in one space."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from EviGroundLib.imaging.crops import CropSpec
from EviGroundLib.models.chest.config import apply_ct_windows
from EviGroundLib.models.config import config_field
from EviGroundLib.models.pet_captioning.networks.encoder import CropEncoder

_INPUT_CHANNELS = 3  # two CT windows and the mask
_INITIAL_LOGIT_SCALE = 14


@dataclass(frozen=True, kw_only=True)
class LocatorConfig:
    """The locator's classes and sizes. Each crop spec has its own encoder."""

    location_names: tuple[str, ...] = config_field(key="names")
    crop_specs: tuple[CropSpec, ...] = config_field(key="views")
    widths: tuple[int, ...]
    embedding_width: int = config_field(key="embedding")


class Locator(nn.Module):
    """Predicts logits over `config.location_names`. `temperature` is fitted after training, on held-out patients."""

    def __init__(self, config: LocatorConfig) -> None:
        super().__init__()
        self.config = config
        encoders = [CropEncoder(_INPUT_CHANNELS, config.widths, crop_spec) for crop_spec in config.crop_specs]
        self.encoders = nn.ModuleList(encoders)
        feature_count = sum(encoder.token_count for encoder in encoders) * config.widths[-1]
        self.image = _create_projection(feature_count, config.embedding_width)
        self.word_frequencies = nn.Buffer(_compute_word_frequencies(config.location_names), persistent=False)
        self.text = _create_projection(self.word_frequencies.shape[1], config.embedding_width)
        self.log_scale = nn.Parameter(torch.tensor(math.log(_INITIAL_LOGIT_SCALE)))
        self.temperature = nn.Buffer(torch.tensor(1.0))

    def forward(self, *crops: Tensor) -> Tensor:
        """Return the logits. Each crop has the channels HU and mask."""
        features = []
        for encoder, crop in zip(self.encoders, crops, strict=True):
            image = torch.cat([apply_ct_windows(crop[:, 0]), 2 * crop[:, 1:]], dim=1)
            features.append(encoder(image).flatten(1))
        image_embeddings = functional.normalize(self.image(torch.cat(features, dim=1)).float())
        text_embeddings = functional.normalize(self.text(self.word_frequencies).float())
        similarities = image_embeddings @ text_embeddings.T
        return similarities.float() * self.log_scale.exp() / self.temperature


def compute_contrastive_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the mean of the crop-to-name cross-entropy over the vocabulary and the name-to-crop one over the batch."""
    crop_to_name_loss = functional.cross_entropy(logits, targets)
    name_to_crop_loss = -(targets * logits.log_softmax(dim=0)).sum() / len(logits)
    return (crop_to_name_loss + name_to_crop_loss) / 2


def _compute_word_frequencies(names: Sequence[str]) -> Tensor:
    """Return a bag-of-words row for each name."""
    words_by_name = [re.findall(r"\w+", name) for name in names]
    vocabulary = sorted({word for words in words_by_name for word in words})
    return torch.tensor([[words.count(word) / len(words) for word in vocabulary] for words in words_by_name])


def _create_projection(input_width: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(input_width, width), nn.LayerNorm(width), nn.GELU(), nn.Linear(width, width))
