"""Risk-Conditioned Causal Grounding Attention: equations 1 to 8 of TAVR-VLM, for any causal model of transformers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from EviGroundLib.models.tavr_vlm.config import RISK_CLASSES, TavrConfig


@dataclass(frozen=True)
class RiskRegion:
    """The visual tokens that the predicted risk selects, for a batch.

    Attributes:
        bottleneck: The expected risk prototype.
        log_mask: The logarithm of the global mask over the tokens.
        support_indices: The indices of the top `rho` of the tokens.
        gated_tokens: The tokens weighted by the global mask.
        keys: The scaled attention keys of the ungated tokens, transposed.
        values: The ungated tokens.
    """

    bottleneck: Tensor
    log_mask: Tensor
    support_indices: Tensor
    gated_tokens: Tensor
    keys: Tensor
    values: Tensor


class Rcga(nn.Module):
    """R-CGA for a language model of `hidden_width`."""

    def __init__(self, hidden_width: int, config: TavrConfig) -> None:
        super().__init__()
        self._config = config
        width = config.width
        condition_width = len(RISK_CLASSES) if config.use_prototypes else width
        self.prototypes = nn.Linear(condition_width, config.prototype_width, bias=False)
        self.risk_query = nn.Linear(config.prototype_width, width, bias=False)
        self.risk_key = nn.Linear(width, width, bias=False)
        self.word_query = nn.Linear(hidden_width, width, bias=False)
        self.word_key = nn.Linear(width, width, bias=False)
        self.evidence = nn.Linear(width, hidden_width, bias=False)
        nn.init.zeros_(self.evidence.weight)  # a pretrained decoder's output starts unchanged

    def forward(self, risk_probabilities: Tensor, patient_vector: Tensor, tokens: Tensor) -> RiskRegion:
        """Apply equations 1, 2, 3 and 5. Without prototypes, `patient_vector` replaces the risk."""
        _, token_count, width = tokens.shape
        scale = width**-0.5
        bottleneck = self.prototypes(risk_probabilities if self._config.use_prototypes else patient_vector)
        scores = self.risk_key(tokens) @ self.risk_query(bottleneck)[..., None] * scale
        log_mask = scores[..., 0].float().log_softmax(1)
        gated_tokens = tokens
        if self._config.use_purification:
            # The mask sums to 1, so this gate has a mean of 1, and a uniform mask leaves the tokens unchanged.
            gated_tokens = tokens * (token_count * log_mask.exp())[..., None]
        return RiskRegion(
            bottleneck=bottleneck,
            log_mask=log_mask,
            support_indices=log_mask.topk(self._config.support_size).indices,
            gated_tokens=gated_tokens,
            keys=self.word_key(tokens).mT * scale,
            values=tokens,
        )

    def compute_attention_logits(self, states: Tensor, region: RiskRegion) -> Tensor:
        """Return the logits of equation 4: an attention map over the visual tokens for each decoder state."""
        return (self.word_query(states.to(region.keys.dtype)) @ region.keys).float()

    @contextmanager
    def hook_decoder(self, language_model: Any, region: RiskRegion) -> Iterator[list[Tensor]]:
        """Add the attended visual evidence to each state before the model's head, and collect the states."""
        states: list[Tensor] = []
        head = language_model.get_output_embeddings()
        # The query and output projections are folded in once, which leaves three operations for each token.
        keys = (self.word_query.weight.T @ region.keys).to(head.weight.dtype)
        values = self.evidence(region.values).to(head.weight.dtype)

        def add_evidence(module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            (state,) = inputs
            states.append(state)
            return state.baddbmm(state.bmm(keys).softmax(2), values)

        with head.register_forward_pre_hook(add_evidence):
            yield states

    def compute_causal_loss(self, states: Tensor, region: RiskRegion, is_entity: Tensor) -> Tensor:
        """Return equation 8, averaged over the states at which `is_entity` is true."""
        log_mask = region.log_mask
        if self._config.stop_gradient:
            log_mask = log_mask.detach()
            states = states.detach()  # they depend on the mask through the gated tokens
        logits = self.compute_attention_logits(states, region)
        log_attention = _gather_support(logits, region.support_indices).log_softmax(2)
        support_log_mask = log_mask.gather(1, region.support_indices)[:, None]
        divergence = (log_attention.exp() * (log_attention - support_log_mask)).sum(2)
        outside_mass = 1 - _gather_support(logits.softmax(2), region.support_indices).sum(2)
        losses = divergence + self._config.alpha * outside_mass
        return losses[is_entity].sum() / is_entity.sum().clamp(min=1)


def project_onto_support(logits: Tensor, support_indices: Tensor) -> Tensor:
    """Apply equation 6 as a softmax within the support, which sums to 1 without an epsilon."""
    indices = support_indices[:, None].expand(-1, logits.shape[1], -1)
    return torch.zeros_like(logits).scatter(2, indices, _gather_support(logits, support_indices).softmax(2))


def _gather_support(maps: Tensor, support_indices: Tensor) -> Tensor:
    return maps.take_along_dim(support_indices[:, None], 2)
