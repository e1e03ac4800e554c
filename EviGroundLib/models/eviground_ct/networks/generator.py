"""The generator: a Q-Former and a projector turn the encoder's last feature map into a language model's prefix."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from EviGroundLib.models.eviground_ct.config import EviGroundConfig
from EviGroundLib.models.eviground_ct.networks.swin import SwinEncoder
from EviGroundLib.models.hyperparameters import ATTENTION_HEAD_WIDTH


class QFormer(nn.Module):
    """Compresses the visual tokens into `config.query_count` tokens by cross-attention."""

    def __init__(self, input_width: int, config: EviGroundConfig) -> None:
        super().__init__()
        width = config.compressor_width
        self.queries = nn.Parameter(torch.randn(1, config.query_count, width))
        self.entry = nn.Linear(input_width, width)
        self.norm = nn.LayerNorm(width)
        self.layers = nn.ModuleList(
            nn.TransformerDecoderLayer(
                d_model=width,
                nhead=width // ATTENTION_HEAD_WIDTH,
                dim_feedforward=4 * width,
                dropout=0,
                activation="gelu",
                batch_first=True,
                norm_first=True,
            )
            for _ in range(config.compressor_layers)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        queries = self.queries.expand(len(tokens), -1, -1)
        memory = self.entry(tokens)
        for layer in self.layers:
            queries = layer(queries, memory)
        return self.norm(queries)


class VisualPrefixEncoder(nn.Module):
    """Encodes a scan as soft tokens of the language model's `width`."""

    def __init__(self, encoder: SwinEncoder, width: int, config: EviGroundConfig) -> None:
        super().__init__()
        self.encoder = encoder
        self.width = width
        self.compressor = QFormer(encoder.widths[-1], config) if config.query_count else nn.Identity()
        compressed_width = config.compressor_width if config.query_count else encoder.widths[-1]
        self.projector = nn.Sequential(nn.Linear(compressed_width, width), nn.GELU(), nn.Linear(width, width))

    def forward(self, image: Tensor) -> Tensor:
        tokens = self.encoder(image)[-1].flatten(2).mT
        return self.projector(self.compressor(tokens))


class Generator(nn.Module):
    """A causal language model of transformers, conditioned on a scan and on the instruction `prompt_ids`."""

    def __init__(self, encoder: SwinEncoder, language_model: Any, prompt_ids: Tensor, config: EviGroundConfig) -> None:
        super().__init__()
        self.visual = VisualPrefixEncoder(encoder, language_model.get_input_embeddings().embedding_dim, config)
        self.language = language_model
        self.prompt_ids = nn.Buffer(prompt_ids, persistent=False)
        if config.projector_only:
            self.visual.requires_grad_(False)
            self.visual.projector.requires_grad_(True)

    def embed_inputs(self, image: Tensor, report_ids: Tensor) -> Tensor:
        """Concatenate the embeddings of the scan, the instruction and the report so far."""
        text_ids = torch.cat([self.prompt_ids.expand(len(image), -1), report_ids], dim=1)
        text_embeddings = self.language.get_input_embeddings()(text_ids)
        return torch.cat([self.visual(image).to(text_embeddings.dtype), text_embeddings], dim=1)

    def forward(self, image: Tensor, report_ids: Tensor) -> Tensor:
        """Return the logits of the report's tokens. Padding is trailing, so causal attention needs no mask."""
        embeddings = self.embed_inputs(image, report_ids[:, :-1])
        return self.language(inputs_embeds=embeddings, logits_to_keep=report_ids.shape[1], use_cache=False).logits


def compute_report_loss(logits: Tensor, report_ids: Tensor, token_mask: Tensor) -> Tensor:
    """Return the cross-entropy of the tokens at which `token_mask` is true."""
    return functional.cross_entropy(logits[token_mask].float(), report_ids[token_mask])
