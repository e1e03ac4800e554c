"""NV-Reason-CT as a `ReportGenerator`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor, TextStreamer

from EviGroundLib.devices import get_default_device, supports_bfloat16
from EviGroundLib.errors import InputError
from EviGroundLib.evidence.progress import tell
from EviGroundLib.imaging import Volume
from EviGroundLib.models.external.nifti import write_temporary_nifti

MAX_NEW_TOKENS = 2048
_TRAINING_PROMPT = [{"type": "image"}, {"type": "text", "text": "write a structured chest CT report"}]


def load_model(weights_directory: Path) -> "NvReasonModel":
    directory = str(weights_directory / "NV-Reason-CT")
    device = get_default_device()
    dtype = torch.bfloat16 if supports_bfloat16(device) else torch.float32
    network: Any = AutoModelForImageTextToText.from_pretrained(
        directory, trust_remote_code=True, use_safetensors=True, dtype=dtype, attn_implementation="sdpa"
    )
    return NvReasonModel(network.to(device).eval(), AutoProcessor.from_pretrained(directory, trust_remote_code=True))


class NvReasonModel:
    def __init__(self, network: Any, processor: Any) -> None:
        self._network = network
        self._processor = processor

    def write(self, scan: Volume, on_text: Callable[[str], None]) -> str:
        tell(0.1, "NV-Reason-CT: writing the report")
        messages = [{"role": "user", "content": _TRAINING_PROMPT}]
        prompt = self._processor.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=True
        )
        with write_temporary_nifti(scan) as path:
            inputs = self._processor(text=prompt, images3d=[path], anatomy_region="chest", return_tensors="pt")
        streamer = _ReportStreamer(self._processor.tokenizer, on_text)
        with torch.inference_mode():
            tokens = self._network.generate(
                **inputs.to(self._network.device), max_new_tokens=MAX_NEW_TOKENS, do_sample=False, streamer=streamer
            )
        new_token_count = tokens.shape[1] - inputs["input_ids"].shape[1]
        if not streamer.report or new_token_count >= MAX_NEW_TOKENS:
            raise InputError(f"NV-Reason-CT wrote no complete report of this scan within {MAX_NEW_TOKENS} tokens.")
        return streamer.report


class _ReportStreamer(TextStreamer):
    """Passes on the report, without the reasoning before it and the list of labels after it."""

    def __init__(self, tokenizer: Any, on_text: Callable[[str], None]) -> None:
        super().__init__(tokenizer, skip_prompt=True, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        self._on_text = on_text
        self._output = ""
        self.report = ""

    def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
        self._output += text
        after_reasoning = self._output.rpartition("</think>")[2]
        report = after_reasoning.partition("<answer>")[0].strip()
        if report != self.report:
            self.report = report
            self._on_text(report)
