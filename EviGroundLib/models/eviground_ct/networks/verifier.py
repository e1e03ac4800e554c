"""The verifier: FiLM conditions the encoder's feature maps on a sentence, and a U-Net decoder predicts its mask."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from EviGroundLib.models.eviground_ct.config import EviGroundConfig
from EviGroundLib.models.eviground_ct.networks.swin import SwinEncoder
from EviGroundLib.models.layers.unet import ConvBlock, ResidualBlock

_INITIAL_LOGIT = -4  # most voxels are background
_CROSS_ENTROPY_WEIGHT = 0.5


class Verifier(nn.Module):
    """Predicts mask logits for each scan and sentence, from text embeddings of `text_width`."""

    def __init__(self, encoder: SwinEncoder, text_width: int, config: EviGroundConfig) -> None:
        super().__init__()
        self.encoder = encoder
        widths = [config.decoder_width * 2**level for level in range(len(encoder.widths))]
        film_width = 4 * config.width
        self.text_mean = nn.Buffer(torch.zeros(text_width))
        self.text_scale = nn.Buffer(torch.ones(text_width))
        self.film = nn.Sequential(
            nn.Linear(text_width, film_width), nn.GELU(), nn.Linear(film_width, 2 * sum(encoder.widths))
        )
        self.lateral = nn.ModuleList(
            ConvBlock(encoder_width, width, 1) for encoder_width, width in zip(encoder.widths, widths, strict=True)
        )
        self.narrow = nn.ModuleList(ConvBlock(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.merge = nn.ModuleList(ResidualBlock(width) for width in widths[:-1])
        self.head = nn.ConvTranspose3d(widths[0], 1, kernel_size=2, stride=2)
        nn.init.constant_(self.head.get_parameter("bias"), _INITIAL_LOGIT)

    def fit_text_standardization(self, text_embeddings: Tensor) -> None:
        """Standardize each embedding dimension, since sentences that differ only in laterality embed very closely."""
        min_scale = 1e-3 * float(text_embeddings.std())
        self.text_mean.copy_(text_embeddings.mean(0))
        self.text_scale.copy_(text_embeddings.std(0, correction=0).clamp(min=min_scale))

    def forward(self, image: Tensor, text_embeddings: Tensor) -> Tensor:
        return self.decode(self.encoder(image), text_embeddings)

    def decode(self, feature_maps: Sequence[Tensor], text_embeddings: Tensor) -> Tensor:
        """Map embeddings of shape (scans, sentences, width) to logits of shape (scans, sentences, z, y, x)."""
        standardized = (text_embeddings - self.text_mean) / self.text_scale
        film_parameters = self.film(standardized).split([2 * width for width in self.encoder.widths], -1)
        skip_features = [
            lateral(_apply_film(features, parameters))
            for lateral, features, parameters in zip(self.lateral, feature_maps, film_parameters, strict=True)
        ]
        features = skip_features.pop()
        for narrow, merge in zip(reversed(self.narrow), reversed(self.merge), strict=True):
            upsampled = functional.interpolate(narrow(features), scale_factor=2)
            features = merge(skip_features.pop() + upsampled)
        return self.head(features)[:, 0].unflatten(0, text_embeddings.shape[:2])


def compute_grounding_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Return the soft Dice loss plus half the binary cross-entropy."""
    logits = logits.float().flatten(2)
    masks = masks.float().flatten(2)
    probabilities = logits.sigmoid()
    dice = (2 * (probabilities * masks).sum(2) + 1) / (probabilities.sum(2) + masks.sum(2) + 1)
    return 1 - dice.mean() + _CROSS_ENTROPY_WEIGHT * functional.binary_cross_entropy_with_logits(logits, masks)


def _apply_film(features: Tensor, film_parameters: Tensor) -> Tensor:
    """Scale and shift each scan's features once for each sentence, and merge scans and sentences into the batch."""
    scale, offset = film_parameters[:, :, None, None, None].chunk(2, dim=-1)
    tokens = features.movedim(1, -1)[:, None].to(film_parameters.dtype)
    return torch.addcmul(offset, 1 + scale, tokens).flatten(0, 1).movedim(-1, 1)
