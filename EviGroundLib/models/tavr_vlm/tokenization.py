"""Tokenization of reports with character offsets, which map each entity to its tokens."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from tokenizers import ByteLevelBPETokenizer
from transformers import PreTrainedTokenizerFast

from EviGroundLib.core.claims import Span

type Offsets = list[tuple[int, int]]
"""The start and the end of each token in the text."""

_END_TOKEN = "<end>"
_VOCABULARY_SIZE = 4000


def train_tokenizer(reports: Iterable[str], output_directory: Path) -> None:
    """Train and save a byte-level tokenizer, which can encode any report, for a decoder trained from scratch."""
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(reports, _VOCABULARY_SIZE, show_progress=False, special_tokens=[_END_TOKEN])
    fast_tokenizer = PreTrainedTokenizerFast(tokenizer_object=tokenizer._tokenizer, eos_token=_END_TOKEN)
    fast_tokenizer.save_pretrained(output_directory)


def encode_with_offsets(tokenizer: Any, text: str) -> tuple[list[int], Offsets]:
    """Return the token IDs of `text` and their offsets."""
    encoding = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, split_special_tokens=True)
    return encoding["input_ids"], encoding["offset_mapping"]


def decode_with_offsets(tokenizer: Any, token_ids: Sequence[int]) -> tuple[str, Offsets]:
    """Return the text before the first end token, and the offsets of its tokens."""
    token_count = [*token_ids, tokenizer.eos_token_id].index(tokenizer.eos_token_id)
    prefixes = tokenizer.backend_tokenizer.decode_batch([token_ids[:length] for length in range(token_count + 1)])
    return prefixes[-1], list(pairwise(map(len, prefixes)))


def find_token_indices(span: Span, offsets: Offsets) -> list[int]:
    """Return the indices of the tokens that overlap `span`."""
    return [index for index, (start, end) in enumerate(offsets) if start < span.end and end > span.start]
