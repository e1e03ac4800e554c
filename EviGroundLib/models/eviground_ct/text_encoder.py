"""The verifier's frozen text encoder."""

from collections.abc import Sequence
from itertools import batched

import torch
import transformers
from torch import Tensor

from EviGroundLib.devices import get_default_device
from EviGroundLib.metrics.findings import extract_categories
from EviGroundLib.models.eviground_ct.config import Conditioning, EviGroundConfig
from EviGroundLib.models.language_models import load_pretrained, load_tokenizer

_BATCH_SIZE = 64
_MAX_TOKENS = 128
_GENERIC_QUERY = "finding"


class SentenceEncoder:
    """Embeds the part of a sentence that the config's `conditioning` gives to the verifier."""

    def __init__(self, config: EviGroundConfig) -> None:
        self._conditioning = config.conditioning
        self._tokenizer = load_tokenizer(config.text_encoder)
        model = load_pretrained(transformers.AutoModel, config.text_encoder, dtype=torch.float32)
        self._model = model.to(get_default_device())
        self.width: int = self._model.config.hidden_size

    @torch.no_grad()
    def encode(self, sentences: Sequence[str]) -> Tensor:
        """Return the mean token embedding of each sentence, on the CPU."""
        queries = [self._create_query(sentence) for sentence in sentences]
        unique_queries = sorted(set(queries), key=lambda query: (len(query), query))
        embeddings: dict[str, Tensor] = {}
        for batch in batched(unique_queries, _BATCH_SIZE):
            tokens = self._tokenizer(
                list(batch), padding=True, truncation=True, max_length=_MAX_TOKENS, return_tensors="pt"
            )
            hidden_states = self._model(**tokens.to(self._model.device)).last_hidden_state
            attention_mask = tokens["attention_mask"][..., None]
            means = (hidden_states * attention_mask).sum(1) / attention_mask.sum(1)
            embeddings.update(zip(batch, means.cpu(), strict=True))
        return torch.stack([embeddings[query] for query in queries])

    def _create_query(self, sentence: str) -> str:
        if self._conditioning is Conditioning.SENTENCE:
            return sentence
        if self._conditioning is Conditioning.NONE:
            return _GENERIC_QUERY
        return ", ".join(category.phrase for category in sorted(extract_categories(sentence))) or _GENERIC_QUERY
