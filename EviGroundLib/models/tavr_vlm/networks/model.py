"""TAVR-VLM with its objective (equation 9), and the two baselines that only predict risk."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from EviGroundLib.models.tavr_vlm.config import RISK_CLASSES, TavrConfig, TavrVariant
from EviGroundLib.models.tavr_vlm.networks.encoders import MODALITY_COUNT, MultimodalEncoder, TableEncoder
from EviGroundLib.models.tavr_vlm.networks.rcga import Rcga, RiskRegion

IGNORE_INDEX = -100  # the default of torch's cross-entropy


class TavrSample(NamedTuple):
    """The inputs and targets of one patient, or of a batch."""

    ct: Tensor
    clip: Tensor
    table: Tensor
    risk_label: Tensor
    plan_labels: Tensor
    """The class index of each recommendation."""
    report_ids: Tensor
    token_mask: Tensor
    """False for the report's padding."""
    structure_labels: Tensor
    """For each report token, 1 plus the index of the structure that it names, or 0."""
    reference_masks: Tensor
    """For each structure, the visual tokens of its reference region; all false if it has none."""


class TavrEncoding(NamedTuple):
    """The outputs that do not depend on the report."""

    risk_logits: Tensor
    plan_logits: list[Tensor]
    region: RiskRegion


class RiskBaseline(nn.Module):
    """A classifier of the table alone, or late fusion: the sum of the logits of a classifier on each modality."""

    def __init__(self, config: TavrConfig) -> None:
        super().__init__()
        self._is_late_fusion = config.variant is TavrVariant.LATE_FUSION
        self.encoders = MultimodalEncoder(config) if self._is_late_fusion else TableEncoder(config)
        head_count = MODALITY_COUNT if self._is_late_fusion else 1
        self.heads = nn.Conv1d(head_count, head_count * len(RISK_CLASSES), config.width, groups=head_count)

    def predict_risk(self, ct: Tensor, clip: Tensor, table: Tensor) -> Tensor:
        """Return the risk logits."""
        if self._is_late_fusion:
            _, vectors, _ = self.encoders(ct, clip, table)
        else:
            vectors = self.encoders(table)[:, None]
        return self.heads(functional.gelu(vectors)).view(len(table), -1, len(RISK_CLASSES)).sum(1)

    def forward(self, *tensors: Tensor) -> Tensor:
        """Return the loss on the fields of a `TavrSample`."""
        sample = TavrSample(*tensors)
        return functional.cross_entropy(self.predict_risk(sample.ct, sample.clip, sample.table), sample.risk_label)


class TavrVlm(nn.Module):
    """The encoders, the risk and recommendation heads, and R-CGA on a causal language model of transformers."""

    def __init__(self, language_model: Any, config: TavrConfig) -> None:
        super().__init__()
        self._config = config
        self.language = language_model
        width = config.width
        hidden_width = language_model.get_input_embeddings().embedding_dim
        self.encoders = MultimodalEncoder(config)
        self.rcga = Rcga(hidden_width, config)
        self.fusion = nn.Sequential(nn.Linear(MODALITY_COUNT * (width + 1), width), nn.GELU())
        self.risk = nn.Linear(width, len(RISK_CLASSES))
        self.plans = nn.ModuleList(nn.Linear(2 * width, len(classes)) for classes in config.plans.values())
        self.projector = nn.Sequential(nn.Linear(width, hidden_width), nn.GELU(), nn.Linear(hidden_width, hidden_width))
        self.commander = nn.Linear(config.prototype_width, hidden_width)  # projects the bottleneck to a prefix token

    def encode_patient(self, ct: Tensor, clip: Tensor, table: Tensor) -> TavrEncoding:
        """Predict the risk and the recommendations, and select the region."""
        tokens, vectors, is_present = self.encoders(ct, clip, table)
        patient_vector = self.fusion(torch.cat([vectors.flatten(1), is_present], dim=1))
        risk_logits = self.risk(patient_vector)
        region = self.rcga(risk_logits.softmax(1), patient_vector, tokens)
        plan_features = torch.cat([patient_vector, region.gated_tokens.mean(1)], dim=1)
        plan_logits = [head(plan_features) for head in self.plans]
        return TavrEncoding(risk_logits=risk_logits, plan_logits=plan_logits, region=region)

    def project_tokens(self, tokens: Tensor) -> Tensor:
        """Pool visual tokens to `prefix_shape`, and project them to the language model's width."""
        depth, height, width = self._config.prefix_shape
        token_grid = tokens.mT.unflatten(2, self._config.token_grid_shape)
        return self.projector(functional.adaptive_avg_pool3d(token_grid, (depth, height, width)).flatten(2).mT)

    def build_prefix(self, region: RiskRegion) -> Tensor:
        """Return the language model's only conditioning: the gated tokens and the bottleneck."""
        prefix = torch.cat([self.project_tokens(region.gated_tokens), self.commander(region.bottleneck)[:, None]], 1)
        return prefix.to(self.language.get_input_embeddings().weight.dtype)

    def decode_report(self, region: RiskRegion, report_ids: Tensor) -> tuple[Tensor, Tensor]:
        """Return, with teacher forcing, the logits that predict each token and the state after that token."""
        embeddings = torch.cat([self.build_prefix(region), self.language.get_input_embeddings()(report_ids)], dim=1)
        with self.rcga.hook_decoder(self.language, region) as states:
            output = self.language(inputs_embeds=embeddings, logits_to_keep=report_ids.shape[1] + 1, use_cache=False)
        return output.logits[:, :-1], states[0][:, 1:]

    def generate_report(self, region: RiskRegion) -> tuple[Tensor, Tensor]:
        """Return the generated token IDs and the state after each. The final token has no state and is omitted."""
        prefix = self.build_prefix(region)
        attention_mask = prefix.new_ones(prefix.shape[:2], dtype=torch.long)
        with self.rcga.hook_decoder(self.language, region) as states:
            token_ids = self.language.generate(inputs_embeds=prefix, attention_mask=attention_mask)[:, :-1]
        prefix_state_count = states[0].shape[1]
        token_states = torch.cat(states, dim=1)[:, prefix_state_count:]
        return token_ids, token_states[:, : token_ids.shape[1]]

    def forward(self, *tensors: Tensor) -> Tensor:
        """Return the loss on the fields of a `TavrSample`."""
        sample = TavrSample(*tensors)
        risk_logits, plan_logits, region = self.encode_patient(sample.ct, sample.clip, sample.table)
        report_logits, states = self.decode_report(region, sample.report_ids)
        report_labels = sample.report_ids.where(sample.token_mask, IGNORE_INDEX)
        risk_loss = functional.cross_entropy(risk_logits, sample.risk_label)
        report_loss = _compute_masked_loss(report_logits.flatten(0, 1), report_labels.flatten())
        plan_loss = sum(map(_compute_masked_loss, plan_logits, sample.plan_labels.T))
        causal_loss = self.rcga.compute_causal_loss(states, region, sample.structure_labels > 0)
        region_loss = compute_region_loss(region.log_mask, self.rcga.compute_attention_logits(states, region), sample)
        return (
            risk_loss
            + report_loss
            + self._config.plan_weight * plan_loss
            + self._config.causal_weight * causal_loss
            + self._config.region_weight * region_loss
        )


def compute_region_loss(log_mask: Tensor, attention_logits: Tensor, sample: TavrSample) -> Tensor:
    """Supervise attention with reference regions, which the paper does not do.

    The global mask must cover all reference regions, and each entity token's map must lie within its own region.
    """
    reference_union = sample.reference_masks.any(1)
    coverage_loss = -(log_mask * reference_union).sum(1) / reference_union.sum(1).clamp(min=1)
    masks_by_label = functional.pad(sample.reference_masks, (0, 0, 1, 0))
    token_references = masks_by_label.take_along_dim(sample.structure_labels[..., None], 1)
    has_reference = token_references.any(2)
    log_attention = attention_logits[has_reference].log_softmax(1)
    containment_losses = -log_attention.where(token_references[has_reference], -torch.inf).logsumexp(1)
    return coverage_loss.mean() + containment_losses.sum() / max(len(containment_losses), 1)


def _compute_masked_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the mean cross-entropy, or 0 if every label is `IGNORE_INDEX`."""
    label_count = (labels != IGNORE_INDEX).sum().clamp(min=1)
    return functional.cross_entropy(logits.float(), labels, reduction="sum") / label_count
