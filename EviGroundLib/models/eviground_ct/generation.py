"""The generator as a `ReportGenerator` that streams its text."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers.generation.streamers import BaseStreamer

from EviGroundLib.devices import get_default_device
from EviGroundLib.evidence.interfaces import ReportGenerator
from EviGroundLib.imaging import Volume
from EviGroundLib.models.checkpoints import Checkpoint, read_checkpoint
from EviGroundLib.models.eviground_ct.config import EviGroundConfig
from EviGroundLib.models.eviground_ct.networks.generator import Generator
from EviGroundLib.models.eviground_ct.networks.swin import SwinEncoder
from EviGroundLib.models.eviground_ct.preprocessing import preprocess_scan
from EviGroundLib.models.language_models import load_language_model, load_tokenizer, prepare_for_generation
from EviGroundLib.models.layout import WEIGHTS_FILE_NAME, ModelType
from EviGroundLib.models.precision import inference_mode


def load_generator(directory: Path) -> ReportGenerator:
    """Load a trained generator."""
    return StreamingGenerator(read_checkpoint(directory / WEIGHTS_FILE_NAME, ModelType.GENERATOR))


def build_generator(config: EviGroundConfig, encoder: SwinEncoder) -> tuple[Generator, Any]:
    """Return an untrained generator and its tokenizer."""
    tokenizer = load_tokenizer(config.language_model)
    prompt_ids = torch.tensor(tokenizer.encode(config.prompt, add_special_tokens=False), dtype=torch.long)
    language_model = load_language_model(config.language_model_config)
    return Generator(encoder, language_model, prompt_ids, config), tokenizer


class StreamingGenerator:
    """Generates a report by greedy decoding."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        config = checkpoint.parse_config(EviGroundConfig)
        self._shape = config.shape
        self._network, self._tokenizer = build_generator(config, SwinEncoder(config))
        checkpoint.load_into(self._network)
        self._network.to(get_default_device())
        self._decoder = prepare_for_generation(self._network.language, self._tokenizer, config.language_model_config)

    def write(self, scan: Volume, on_text: Callable[[str], None]) -> str:
        """Generate the report of `scan`. `on_text` receives the whole text each time it grows."""
        image = torch.from_numpy(preprocess_scan(scan, self._shape).array)[None].to(get_default_device())
        streamer = _TextStreamer(self._tokenizer, on_text)
        with inference_mode():
            empty_report = image.new_zeros(1, 0, dtype=torch.long)
            prefix = self._network.embed_inputs(image, empty_report)
            attention_mask = prefix.new_ones(prefix.shape[:2], dtype=torch.long)
            self._decoder.generate(inputs_embeds=prefix, attention_mask=attention_mask, streamer=streamer)
        return streamer.text


class _TextStreamer(BaseStreamer):
    def __init__(self, tokenizer: Any, on_text: Callable[[str], None]) -> None:
        self._tokenizer = tokenizer
        self._on_text = on_text
        self._token_ids: list[int] = []
        self.text = ""

    def put(self, value: Tensor) -> None:
        self._token_ids += value.flatten().tolist()
        decoded = self._tokenizer.decode(self._token_ids, skip_special_tokens=True)
        text = decoded.rstrip("\ufffd").strip()  # a multi-byte character can span several tokens
        if text != self.text:
            self.text = text
            self._on_text(text)

    def end(self) -> None:
        """Do nothing, since `put` buffers no text."""
