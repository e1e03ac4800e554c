"""Batched inference with a trained TAVR model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from EviGroundLib.core.claims import Claim
from EviGroundLib.devices import get_default_device
from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Array
from EviGroundLib.language.entities import get_structure, read_entities
from EviGroundLib.models.checkpoints import Checkpoint, read_checkpoint
from EviGroundLib.models.language_models import load_language_model, load_tokenizer, prepare_for_generation
from EviGroundLib.models.layout import WEIGHTS_FILE_NAME, ModelType
from EviGroundLib.models.precision import inference_mode
from EviGroundLib.models.tavr_vlm.config import RISK_CLASSES, TavrConfig
from EviGroundLib.models.tavr_vlm.networks.model import RiskBaseline, TavrVlm
from EviGroundLib.models.tavr_vlm.networks.rcga import RiskRegion, project_onto_support
from EviGroundLib.models.tavr_vlm.preprocessing import TavrInputs, encode_clinical_values
from EviGroundLib.models.tavr_vlm.tokenization import (
    Offsets,
    decode_with_offsets,
    encode_with_offsets,
    find_token_indices,
)


@dataclass(frozen=True)
class TavrOutput:
    """The output for one patient. A baseline gives only `risk`.

    Attributes:
        risk: The probability of each risk class.
        plan: The class probabilities of each recommendation.
        report: The generated or the given report.
        support_mask: The support region, over the visual tokens.
        entity_maps: Each anatomical entity of the report, with the mean projected attention of its tokens.
    """

    risk: dict[str, float]
    plan: dict[str, dict[str, float]] = field(default_factory=dict)
    report: str = ""
    support_mask: Array = field(default_factory=lambda: np.zeros(0, bool))
    entity_maps: Sequence[tuple[Claim, Array]] = ()


def read_tavr_checkpoint(directory: Path) -> Checkpoint:
    """Read the checkpoint of a TAVR model directory."""
    return read_checkpoint(directory / WEIGHTS_FILE_NAME, ModelType.TAVR)


def build_network(config: TavrConfig, model_directory: Path) -> tuple[TavrVlm | RiskBaseline, Any]:
    """Return an untrained network and its tokenizer, which is None for a baseline."""
    if not config.generates_reports:
        return RiskBaseline(config), None
    language_config = config.get_language_model_config(model_directory)
    return TavrVlm(load_language_model(language_config), config), load_tokenizer(language_config.name)


class TavrPredictor:
    """A trained TAVR-VLM or baseline on the default device."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.config = checkpoint.parse_config(TavrConfig)
        self._network, self._tokenizer = build_network(self.config, checkpoint.directory)
        checkpoint.load_into(self._network)
        self._network.to(get_default_device())
        if isinstance(self._network, TavrVlm):
            language_config = self.config.get_language_model_config(checkpoint.directory)
            self._network.language = prepare_for_generation(self._network.language, self._tokenizer, language_config)

    def predict_batch(
        self, inputs: Sequence[TavrInputs], clinical_values: Sequence[Mapping[str, float]], report: str | None = None
    ) -> list[TavrOutput]:
        """Predict for each patient. With a `report`, the model maps its entities in place of generating one."""
        if self.config.is_synthetic and not all(arrays["is_phantom"] for arrays in inputs):
            raise InputError("This model was trained on phantoms, so it accepts only phantoms, and this is not one.")
        ct = _stack_batch([arrays["ct"] for arrays in inputs])
        clip = _stack_batch([arrays["clip"] for arrays in inputs])
        table = _stack_batch([encode_clinical_values(values, self.config) for values in clinical_values])
        network = self._network
        with inference_mode():
            if isinstance(network, RiskBaseline):
                risk_logits = network.predict_risk(ct, clip, table)
                return [TavrOutput(risk=_to_probabilities(RISK_CLASSES, logits)) for logits in risk_logits]
            risk_logits, plan_logits, region = network.encode_patient(ct, clip, table)
            texts, states = self._decode_reports(network, region, report)
            attention_logits = network.rcga.compute_attention_logits(states, region)
            attention = project_onto_support(attention_logits, region.support_indices).cpu().numpy()
        outputs = []
        for index, (text, offsets) in enumerate(texts):
            plan = {
                name: _to_probabilities(classes, logits[index])
                for (name, classes), logits in zip(self.config.plans.items(), plan_logits, strict=True)
            }
            output = TavrOutput(
                risk=_to_probabilities(RISK_CLASSES, risk_logits[index]),
                plan=plan,
                report=text,
                support_mask=np.isin(np.arange(attention.shape[2]), region.support_indices[index].tolist()),
                entity_maps=_average_entity_attention(text, offsets, attention[index]),
            )
            outputs.append(output)
        return outputs

    def _decode_reports(
        self, network: TavrVlm, region: RiskRegion, report: str | None
    ) -> tuple[list[tuple[str, Offsets]], Tensor]:
        """Return each patient's text with its token offsets, and the decoder states of the tokens."""
        if report is None:
            generated_ids, states = network.generate_report(region)
            return [decode_with_offsets(self._tokenizer, token_ids) for token_ids in generated_ids.tolist()], states
        batch_size = len(region.log_mask)
        token_ids, offsets = encode_with_offsets(self._tokenizer, report)
        _, states = network.decode_report(region, torch.tensor([token_ids] * batch_size, device=get_default_device()))
        return [(report, offsets)] * batch_size, states


def _stack_batch(arrays: Sequence[Array]) -> Tensor:
    return torch.from_numpy(np.stack(arrays)).float().to(get_default_device())


def _to_probabilities(class_names: Sequence[str], logits: Tensor) -> dict[str, float]:
    return dict(zip(class_names, logits.float().softmax(0).tolist(), strict=True))


def _average_entity_attention(text: str, offsets: Offsets, attention: Array) -> list[tuple[Claim, Array]]:
    entities = [entity for entity in read_entities(text) if get_structure(entity)]
    return [(entity, attention[find_token_indices(entity.spans[0], offsets)].mean(0)) for entity in entities]
