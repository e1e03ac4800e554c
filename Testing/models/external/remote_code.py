"""Stands in for the code in NV-Reason-CT's repository, which is in no package, and takes the same calls.

It reads a scan with MONAI in LPS, as that does, and generates a report of the side on which the scan is brightest.
"""

from typing import ClassVar

import torch
from monai.transforms import LoadImage, Orientation
from transformers import AutoTokenizer, BatchFeature, GenerationMixin, PretrainedConfig, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutputWithPast


class Config(PretrainedConfig):
    model_type = "bigram"


class BigramModel(PreTrainedModel, GenerationMixin):
    config_class, _supports_sdpa = Config, True

    def __init__(self, config):
        super().__init__(config)
        self.next_token = torch.nn.Embedding(config.vocab_size, config.vocab_size)
        self.post_init()

    def forward(self, input_ids, pixel_values=None, **kwargs):
        logits = self.next_token(input_ids)
        right, left = (half.max() for half in pixel_values[0].chunk(2))
        logits[..., self.config.left] += 0.5 if left > right else -0.5
        return CausalLMOutputWithPast(logits=logits)


class Processor:
    attributes: ClassVar = ["tokenizer"]

    def __init__(self, tokenizer):
        self.tokenizer, self.apply_chat_template = tokenizer, tokenizer.apply_chat_template

    @classmethod
    def register_for_auto_class(cls):
        """AutoProcessor calls this."""

    @classmethod
    def from_pretrained(cls, directory, **options):
        return cls(AutoTokenizer.from_pretrained(directory, trust_remote_code=True))

    def __call__(self, text, images3d, anatomy_region, return_tensors):
        assert (anatomy_region, text) == ("chest", "<image> write a structured chest CT report <think>")
        image = Orientation("LPS")(LoadImage(ensure_channel_first=True)(images3d[0]))
        return BatchFeature({**self.tokenizer(text, return_tensors=return_tensors), "pixel_values": image.as_tensor()})
