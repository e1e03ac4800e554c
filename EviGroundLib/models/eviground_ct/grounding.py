"""The verifier and the Grad-CAM baseline as `SentenceGrounder`s. Each encodes a scan once for all sentences."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from EviGroundLib.devices import get_default_device
from EviGroundLib.evidence.interfaces import SentenceGrounder
from EviGroundLib.imaging import Mask, Volume
from EviGroundLib.metrics.findings import extract_categories
from EviGroundLib.models.checkpoints import Checkpoint, read_checkpoint
from EviGroundLib.models.eviground_ct.config import EviGroundConfig
from EviGroundLib.models.eviground_ct.networks.classifier import Classifier
from EviGroundLib.models.eviground_ct.networks.swin import SwinEncoder
from EviGroundLib.models.eviground_ct.networks.verifier import Verifier
from EviGroundLib.models.eviground_ct.preprocessing import (
    FOREGROUND_THRESHOLD,
    create_input_grid,
    preprocess_scan,
    restore_mask,
)
from EviGroundLib.models.eviground_ct.text_encoder import SentenceEncoder
from EviGroundLib.models.layout import WEIGHTS_FILE_NAME, ModelType
from EviGroundLib.models.precision import inference_mode


def load_verifier(directory: Path) -> SentenceGrounder:
    """Load a trained verifier or Grad-CAM classifier."""
    checkpoint = read_checkpoint(directory / WEIGHTS_FILE_NAME, ModelType.VERIFIER, ModelType.CLASSIFIER)
    if checkpoint.model_type is ModelType.VERIFIER:
        return VerifierGrounder(checkpoint)
    return GradCamGrounder(checkpoint)


class SwinGrounder(ABC):
    """Grounds sentences in the cached feature maps of a scan."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._config = checkpoint.parse_config(EviGroundConfig)
        self._encoder = SwinEncoder(self._config)
        self._feature_cache: WeakKeyDictionary[Volume, list[Tensor]] = WeakKeyDictionary()

    def ground(self, scan: Volume, sentences: Sequence[str]) -> Iterator[tuple[Mask, float]]:
        """Yield each sentence's mask with its mean probability, or with the maximum if the mask is empty."""
        if not sentences:
            return
        input_grid = create_input_grid(scan.grid, self._config.shape)
        for probability_map in self._predict_probabilities(self._encode_scan(scan), sentences):
            probabilities = probability_map.cpu().numpy()
            foreground = probabilities[probabilities >= FOREGROUND_THRESHOLD]
            score = foreground.mean() if len(foreground) else probabilities.max()
            yield restore_mask(Volume(probabilities, input_grid), scan.grid), float(score)

    def _encode_scan(self, scan: Volume) -> list[Tensor]:
        if scan not in self._feature_cache:
            image = torch.from_numpy(preprocess_scan(scan, self._config.shape).array)[None]
            with inference_mode():
                self._feature_cache[scan] = self._encoder(image.to(get_default_device()))
        return self._feature_cache[scan]

    @abstractmethod
    def _predict_probabilities(self, feature_maps: list[Tensor], sentences: Sequence[str]) -> Iterator[Tensor]:
        """Yield a probability map on the input grid for each sentence."""


class VerifierGrounder(SwinGrounder):
    """Segments each sentence with the verifier's decoder."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self._sentence_encoder = SentenceEncoder(self._config)
        self._network = Verifier(self._encoder, self._sentence_encoder.width, self._config)
        checkpoint.load_into(self._network)
        self._network.to(get_default_device())

    def _predict_probabilities(self, feature_maps: list[Tensor], sentences: Sequence[str]) -> Iterator[Tensor]:
        for embedding in self._sentence_encoder.encode(sentences).to(get_default_device()):
            with inference_mode():
                logits = self._network.decode(feature_maps, embedding[None, None])
            yield logits[0, 0].float().sigmoid()


class GradCamGrounder(SwinGrounder):
    """Takes the maximum of the Grad-CAMs of each sentence's categories."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self._network = Classifier(self._encoder)
        checkpoint.load_into(self._network)
        self._network.to(get_default_device())

    def _predict_probabilities(self, feature_maps: list[Tensor], sentences: Sequence[str]) -> Iterator[Tensor]:
        shape = self._config.shape
        for sentence in sentences:
            activation_maps = [
                self._network.compute_grad_cam(feature_maps[-1], category, shape)
                for category in extract_categories(sentence)
            ]
            yield torch.stack(activation_maps).amax(0) if activation_maps else torch.zeros(shape)
