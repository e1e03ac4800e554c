"""The samples, the loss and the validation of each network."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from EviGroundLib.core.locations import Lobe, Side
from EviGroundLib.datasets import Case
from EviGroundLib.devices import get_default_device
from EviGroundLib.metrics.findings import PAPER_CATEGORIES, extract_categories, get_positive_claims, parse_sentences
from EviGroundLib.models.eviground_ct.config import EviGroundConfig
from EviGroundLib.models.eviground_ct.networks.classifier import Classifier, compute_multilabel_loss
from EviGroundLib.models.eviground_ct.networks.generator import Generator, VisualPrefixEncoder, compute_report_loss
from EviGroundLib.models.eviground_ct.networks.verifier import Verifier, compute_grounding_loss
from EviGroundLib.models.eviground_ct.text_encoder import SentenceEncoder
from EviGroundLib.models.eviground_ct.training.cache import ScanCache
from EviGroundLib.models.precision import inference_mode
from EviGroundLib.training.augment import crop_patch
from EviGroundLib.training.loader import SampleGenerator, collate_samples
from EviGroundLib.training.loop import ValidationFunction

_PRIMING_LOCATIONS = (None, Side.RIGHT, Side.LEFT, *Lobe)
_PRIMING_INITIAL_LOGIT = -3  # most findings are absent


@dataclass(frozen=True)
class TaskData:
    """The cases of a task, and the cache that holds their tensors."""

    training_cases: list[Case]
    validation_cases: list[Case]
    cache: ScanCache


@dataclass(frozen=True)
class Task:
    """The arguments of `train_network` that depend on the network."""

    network: nn.Module
    generate_sample: SampleGenerator
    compute_loss: Callable[..., Tensor]
    input_count: int
    validate: ValidationFunction


def create_grounding_task(
    network: Verifier, sentence_encoder: SentenceEncoder, data: TaskData, config: EviGroundConfig
) -> Task:
    """Train the verifier on sentences and masks. Its validation loss is one minus Dice."""
    training_sentences = [sentence for case in data.training_cases for sentence in case.sentences]
    all_sentences = training_sentences + [sentence for case in data.validation_cases for sentence in case.sentences]
    embeddings = dict(zip(all_sentences, sentence_encoder.encode(all_sentences), strict=True))
    network.fit_text_standardization(torch.stack([embeddings[sentence] for sentence in training_sentences]))

    def generate_sample(rng: np.random.Generator) -> tuple[Tensor, ...]:
        case = data.training_cases[rng.integers(len(data.training_cases))]
        image, masks = data.cache.load_tensors(case)
        indices = np.resize(rng.permutation(len(masks)), config.sentences_per_scan).tolist()
        channels = _translate_randomly(rng, torch.cat([image[None], masks[indices]]), config)
        return channels[0], torch.stack([embeddings[case.sentences[index]] for index in indices]), channels[1:]

    def validate(shard: slice) -> list[float]:
        device = get_default_device()
        losses = []
        for case in data.validation_cases[shard]:
            image, masks = data.cache.load_tensors(case)
            with inference_mode():
                feature_maps = network.encoder(image[None].to(device))
                for sentence, mask in zip(case.sentences, masks.to(device), strict=True):
                    logits = network.decode(feature_maps, embeddings[sentence][None, None].to(device))
                    losses.append(1 - _compute_dice(logits[0, 0] >= 0, mask))
        return losses

    return Task(network, generate_sample, compute_grounding_loss, input_count=2, validate=validate)


def create_generation_task(network: Generator, tokenizer: Any, data: TaskData, config: EviGroundConfig) -> Task:
    """Train the generator on whole reports, each followed by the end token."""

    def create_targets(case: Case) -> tuple[Tensor, ...]:
        report_ids = torch.tensor([*tokenizer.encode(case.report, add_special_tokens=False), tokenizer.eos_token_id])
        return report_ids, report_ids, torch.ones_like(report_ids, dtype=torch.bool)

    return _create_scan_level_task(network, create_targets, compute_report_loss, 2, data, config)


def create_classification_task(network: Classifier, data: TaskData, config: EviGroundConfig) -> Task:
    """Train the classifier on the categories of each case's sentences."""

    def create_targets(case: Case) -> tuple[Tensor, ...]:
        categories = {category for sentence in case.sentences for category in extract_categories(sentence)}
        return (torch.tensor([float(category in categories) for category in PAPER_CATEGORIES]),)

    return _create_scan_level_task(network, create_targets, compute_multilabel_loss, 1, data, config)


def create_priming_task(prefix_encoder: VisualPrefixEncoder, data: TaskData, config: EviGroundConfig) -> Task:
    """Pretrain the soft tokens to predict a report's categories and locations, without the language model's cost."""

    def create_targets(case: Case) -> tuple[Tensor, ...]:
        claims = get_positive_claims(parse_sentences(case.report))
        stated = {(claim.category, location) for claim in claims for location in (None, claim.side, *claim.lobes)}
        labels = [(category, location) in stated for category in PAPER_CATEGORIES for location in _PRIMING_LOCATIONS]
        return (torch.tensor(labels).float(),)

    network = _LinearProbe(prefix_encoder)
    return _create_scan_level_task(network, create_targets, compute_multilabel_loss, 1, data, config)


def create_joint_task(generation: Task, grounding: Task) -> Task:
    """Train a generator and a verifier on the sum of their losses."""

    def generate_sample(rng: np.random.Generator) -> tuple[Tensor, ...]:
        report_image, input_ids, target_ids, token_mask = generation.generate_sample(rng)
        mask_image, text_embeddings, masks = grounding.generate_sample(rng)
        return report_image, input_ids, mask_image, text_embeddings, target_ids, token_mask, masks

    def compute_loss(logits: tuple[Tensor, Tensor], target_ids: Tensor, token_mask: Tensor, masks: Tensor) -> Tensor:
        report_logits, mask_logits = logits
        report_loss = generation.compute_loss(report_logits, target_ids, token_mask)
        return report_loss + grounding.compute_loss(mask_logits, masks)

    def validate(shard: slice) -> list[float]:
        losses_by_task = [task.validate(shard) for task in (generation, grounding)]
        return [float(np.mean(losses)) for losses in losses_by_task if losses]

    network = _JointNetwork([generation.network, grounding.network])
    return Task(network, generate_sample, compute_loss, input_count=4, validate=validate)


class _LinearProbe(nn.Module):
    def __init__(self, prefix_encoder: VisualPrefixEncoder) -> None:
        super().__init__()
        self.visual = prefix_encoder
        self.probe = nn.Linear(prefix_encoder.width, len(PAPER_CATEGORIES) * len(_PRIMING_LOCATIONS))
        nn.init.constant_(self.probe.bias, _PRIMING_INITIAL_LOGIT)

    def forward(self, image: Tensor) -> Tensor:
        return self.probe(self.visual(image).mean(1))


class _JointNetwork(nn.ModuleList):
    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        generator, verifier = self
        return generator(*inputs[:2]), verifier(*inputs[2:])


def _create_scan_level_task(
    network: nn.Module,
    create_targets: Callable[[Case], tuple[Tensor, ...]],
    compute_loss: Callable[..., Tensor],
    input_count: int,
    data: TaskData,
    config: EviGroundConfig,
) -> Task:
    """Create a task whose samples are an image followed by targets that translation does not change."""
    training_samples = [(case, create_targets(case)) for case in data.training_cases]
    validation_samples = [(case, create_targets(case)) for case in data.validation_cases]

    def generate_sample(rng: np.random.Generator) -> tuple[Tensor, ...]:
        case, targets = training_samples[rng.integers(len(training_samples))]
        image, _ = data.cache.load_tensors(case)
        return _translate_randomly(rng, image[None], config)[0], *targets

    def validate(shard: slice) -> list[float]:
        losses = []
        for case, targets in validation_samples[shard]:
            image, _ = data.cache.load_tensors(case)
            batch = collate_samples([(image, *targets)], get_default_device())
            with inference_mode():
                losses.append(float(compute_loss(network(*batch[:input_count]), *batch[input_count:])))
        return losses

    return Task(network, generate_sample, compute_loss, input_count=input_count, validate=validate)


def _translate_randomly(rng: np.random.Generator, channels: Tensor, config: EviGroundConfig) -> Tensor:
    """Apply the only augmentation. A flip would make the laterality of the sentences false."""
    shape = np.array(config.shape)
    shift = (rng.uniform(-1, 1, 3) * config.max_shift_fraction * shape).round()
    return crop_patch(channels, shape // 2 + shift, config.shape)


def _compute_dice(prediction: Tensor, mask: Tensor) -> float:
    return float((2 * (prediction & mask).sum() + 1e-6) / (prediction.sum() + mask.sum() + 1e-6))
