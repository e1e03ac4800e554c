"""X-Linear attention (Pan et al. 2020), and a transformer built from it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_CELU_ALPHA = 1.3


class XLinearAttention(nn.Module):
    """Derives spatial and channel-wise attention from the bilinear pooling of a query with each key."""

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        head_width = width // head_count
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.gate = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.joint = nn.Linear(head_width, head_width // 2)
        self.spatial = nn.Linear(head_width // 2, 1)
        self.channels = nn.Linear(head_width // 2, head_width)
        self.output = nn.Linear(width, width)

    def forward(self, queries: Tensor, keys: Tensor, attention_mask: Tensor) -> Tensor:
        """Attend where `attention_mask` is true. It broadcasts to (batch, queries, keys)."""
        query = self._split_heads(self.query(queries))
        gate = self._split_heads(self.gate(queries))
        key = self._split_heads(self.key(keys))
        value = self._split_heads(self.value(keys))
        # The query is folded into the weights, which avoids a tensor of query-key products for each pair.
        query_weights = (query[..., None, :] * self.joint.weight).flatten(2, 3)
        bilinear = (query_weights @ key.mT).unflatten(2, (queries.shape[1], -1))
        joint = (bilinear + self.joint.bias[:, None]).relu()
        head_mask = attention_mask[:, None]
        spatial_logits = (self.spatial.weight @ joint).squeeze(-2)
        spatial_attention = spatial_logits.masked_fill(~head_mask, -torch.inf).softmax(-1)
        pooling_weights = head_mask / head_mask.sum(-1, keepdim=True)
        pooled = (joint * pooling_weights[..., None, :].to(joint)).sum(-1)
        attended = self.channels(pooled).sigmoid() * gate * (spatial_attention @ value)
        return self.output(attended.transpose(1, 2).flatten(2))

    def _split_heads(self, features: Tensor) -> Tensor:
        """Apply CELU, which gives the paper's infinite-order interactions, and normalize each head."""
        heads = functional.celu(features, _CELU_ALPHA).unflatten(-1, (self.head_count, -1)).transpose(1, 2)
        return functional.layer_norm(heads, heads.shape[-1:])


class XTransformerLayer(nn.Module):
    """Self-attention, cross-attention if the layer is a decoder's, and a feed-forward network."""

    def __init__(self, width: int, head_count: int, is_decoder: bool) -> None:
        super().__init__()
        attention_count = 2 if is_decoder else 1
        self.attentions = nn.ModuleList(XLinearAttention(width, head_count) for _ in range(attention_count))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(attention_count + 1))
        self.feed = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Dropout(0.1), nn.Linear(4 * width, width))

    def forward(
        self, tokens: Tensor, attention_mask: Tensor, memory: Tensor | None = None, memory_mask: Tensor | None = None
    ) -> Tensor:
        normalized = self.norms[0](tokens)
        tokens = tokens + self.attentions[0](normalized, normalized, attention_mask)
        if memory is not None:
            tokens = tokens + self.attentions[1](self.norms[1](tokens), memory, memory_mask)
        return tokens + self.feed(self.norms[-1](tokens))


class XTransformer(nn.Module):
    """An encoder and a causal decoder. `memory_mask` is false for padding."""

    def __init__(self, width: int, head_count: int, layer_count: int) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(XTransformerLayer(width, head_count, is_decoder=False) for _ in range(layer_count))
        self.decoder = nn.ModuleList(XTransformerLayer(width, head_count, is_decoder=True) for _ in range(layer_count))
        self.memory_norm = nn.LayerNorm(width)
        self.norm = nn.LayerNorm(width)

    def encode(self, memory: Tensor, memory_mask: Tensor) -> Tensor:
        for layer in self.encoder:
            memory = layer(memory, memory_mask[:, None])
        return self.memory_norm(memory)

    def decode(self, embeddings: Tensor, memory: Tensor, memory_mask: Tensor) -> Tensor:
        length = embeddings.shape[1]
        causal_mask = torch.ones(1, length, length, dtype=torch.bool, device=embeddings.device).tril()
        for layer in self.decoder:
            embeddings = layer(embeddings, causal_mask, memory, memory_mask[:, None])
        return self.norm(embeddings)
