"""Stage 2: generates one sentence from a lesion's crop, prompted with the names of its likely locations."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import torch
from torch import Tensor, nn
from torch.nn import functional

from EviGroundLib.core.windows import Window
from EviGroundLib.imaging.crops import CropSpec
from EviGroundLib.models.config import config_field
from EviGroundLib.models.pet_captioning.networks.encoder import CropEncoder
from EviGroundLib.models.pet_captioning.networks.xlinear import XTransformer

SPECIAL_TOKENS = ("<padding>", "<start>", "<end>", "<unknown>")
PADDING_ID, START_ID, END_ID, UNKNOWN_ID = range(len(SPECIAL_TOKENS))
MAX_TOKENS = 48
_INPUT_CHANNELS = 3  # HU, SUV and mask
_EMBEDDING_STD = 0.3


class DecoderType(StrEnum):
    """The captioner's sequence model."""

    X_TRANSFORMER = "x-transformer"
    LSTM = "lstm"


@dataclass(frozen=True, kw_only=True)
class CaptionerConfig:
    """The captioner's sizes and inputs. `vocabulary` starts with `SPECIAL_TOKENS`."""

    vocabulary: tuple[str, ...] = config_field(key="words")
    crop_spec: CropSpec = config_field(key="view")  # noqa: RUF009
    widths: tuple[int, ...]
    hidden_width: int = config_field(key="size")
    head_count: int = config_field(key="heads")
    layer_count: int = config_field(key="layers")
    decoder: DecoderType = DecoderType.X_TRANSFORMER
    use_prompt: bool = config_field(True, key="prompted")
    use_location_window: bool = config_field(True, key="windowed")
    """If false, every crop gets the soft-tissue window."""

    def encode_tokens(self, tokens: Sequence[str]) -> list[int]:
        """Return the IDs of as many `tokens` as fit between a start and an end token."""
        kept_tokens = tokens[: MAX_TOKENS - 2]
        return [self.vocabulary.index(token) if token in self.vocabulary else UNKNOWN_ID for token in kept_tokens]


def normalize_crop(crop: Tensor, window: Window) -> Tensor:
    """Apply `window` to the HU channel, and compress the SUV channel logarithmically."""
    hu, suv, mask = crop.float()
    windowed_hu = ((hu - window.level) / window.width + 0.5).clamp(0, 1)
    return torch.stack([windowed_hu, suv.clamp(min=0).log1p() / 3, mask])


class LstmDecoder(nn.Module):
    """The baseline, with the interface of `XTransformer`: the pooled image is the first input of an LSTM."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, width, batch_first=True)

    def encode(self, memory: Tensor, memory_mask: Tensor) -> Tensor:
        return (memory * memory_mask[..., None]).sum(1, keepdim=True) / memory_mask.sum(1)[:, None, None]

    def decode(self, embeddings: Tensor, memory: Tensor, memory_mask: Tensor) -> Tensor:
        outputs, _ = self.lstm(torch.cat([memory, embeddings], dim=1))
        return outputs[:, 1:]


class Captioner(nn.Module):
    """An encoder-decoder whose memory is the image tokens followed by the prompt."""

    def __init__(self, config: CaptionerConfig) -> None:
        super().__init__()
        self.config = config
        width = config.hidden_width
        self.encoder = CropEncoder(_INPUT_CHANNELS, config.widths, config.crop_spec)
        self.project = nn.Linear(config.widths[-1], width)
        self.cells = _create_embeddings(self.encoder.token_count, width)  # the image tokens' position embeddings
        self.embedding = _create_embeddings(len(config.vocabulary), width)
        self.positions = _create_embeddings(MAX_TOKENS, width)
        is_lstm = config.decoder is DecoderType.LSTM
        self.core = LstmDecoder(width) if is_lstm else XTransformer(width, config.head_count, config.layer_count)
        self.head = nn.Linear(width, len(config.vocabulary))

    def forward(self, image: Tensor, prompt_ids: Tensor, token_ids: Tensor) -> Tensor:
        """Return the logits of the token after each of `token_ids`."""
        memory, memory_mask = self._encode_memory(image, prompt_ids)
        return self.head(self.core.decode(self._embed_tokens(token_ids), memory, memory_mask))

    @torch.no_grad()
    def beam_search(self, image: Tensor, prompt_ids: Tensor, beam_count: int = 3) -> list[list[int]]:
        """Return the most likely token IDs for each image, without the start and end tokens."""
        batch_size = len(image)
        vocabulary_size = len(self.config.vocabulary)
        memory, memory_mask = self._encode_memory(image, prompt_ids)
        memory = memory.repeat_interleave(beam_count, 0)
        memory_mask = memory_mask.repeat_interleave(beam_count, 0)
        first_beam_indices = beam_count * torch.arange(batch_size, device=image.device)[:, None]
        sequences = prompt_ids.new_full((batch_size * beam_count, 1), START_ID)
        scores = torch.full((batch_size, beam_count), -torch.inf, device=image.device)
        scores[:, 0] = 0
        while sequences.shape[1] < MAX_TOKENS:
            has_ended = sequences[:, -1] == END_ID
            if has_ended.all():
                break
            states = self.core.decode(self._embed_tokens(sequences), memory, memory_mask)
            log_probabilities = self.head(states[:, -1]).log_softmax(-1)
            log_probabilities[:, [PADDING_ID, START_ID, UNKNOWN_ID]] = -torch.inf
            log_probabilities[has_ended] = -torch.inf
            log_probabilities[has_ended, END_ID] = 0
            scores, best_indices = (scores.view(-1, 1) + log_probabilities).view(batch_size, -1).topk(beam_count)
            parent_beams = first_beam_indices + best_indices // vocabulary_size
            next_ids = best_indices.view(-1, 1) % vocabulary_size
            sequences = torch.cat([sequences[parent_beams.flatten()], next_ids], dim=1)
        best_sequences = sequences[::beam_count, 1:].tolist()
        return [[token_id for token_id in sequence if token_id != END_ID] for sequence in best_sequences]

    def _encode_memory(self, image: Tensor, prompt_ids: Tensor) -> tuple[Tensor, Tensor]:
        image_tokens = self.project(self.encoder(image)) + self.cells
        image_mask = torch.ones_like(image_tokens[..., 0], dtype=torch.bool)
        memory_mask = torch.cat([image_mask, prompt_ids != PADDING_ID], dim=1)
        memory = torch.cat([image_tokens, self._embed_tokens(prompt_ids)], dim=1)
        return self.core.encode(memory, memory_mask), memory_mask

    def _embed_tokens(self, token_ids: Tensor) -> Tensor:
        return functional.embedding(token_ids, self.embedding[0]) + self.positions[:, : token_ids.shape[1]]


def compute_caption_loss(logits: Tensor, target_ids: Tensor) -> Tensor:
    """Return the cross-entropy of the targets that are not padding."""
    return functional.cross_entropy(logits.flatten(0, 1).float(), target_ids.flatten(), ignore_index=PADDING_ID)


def _create_embeddings(count: int, width: int) -> nn.Parameter:
    """The leading axis keeps the table from being a matrix, which Muon would optimize."""
    return nn.Parameter(_EMBEDDING_STD * torch.randn(1, count, width))
