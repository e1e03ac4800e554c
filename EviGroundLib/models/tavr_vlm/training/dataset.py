"""Conversion of a cohort's cases to training samples."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from EviGroundLib.datasets.tavr_cohort import TavrCase
from EviGroundLib.language.entities import get_structure, read_entities
from EviGroundLib.models.tavr_vlm.config import RISK_CLASSES, TavrConfig
from EviGroundLib.models.tavr_vlm.networks.model import IGNORE_INDEX, TavrSample
from EviGroundLib.models.tavr_vlm.preprocessing import (
    STRUCTURES,
    TavrInputs,
    compute_reference_masks,
    encode_clinical_values,
)
from EviGroundLib.models.tavr_vlm.tokenization import encode_with_offsets, find_token_indices


class TavrDataset:
    """Builds samples from the arrays that `load_inputs` returns. `tokenizer` is None for a baseline."""

    def __init__(self, load_inputs: Callable[[TavrCase], TavrInputs], tokenizer: Any, config: TavrConfig) -> None:
        self._load_inputs = load_inputs
        self._tokenizer = tokenizer
        self._config = config
        self._encode_report_cached = functools.cache(self._encode_report)

    def create_sample(self, case: TavrCase, rng: Generator | None = None) -> TavrSample:
        """Build the sample of `case`. With `rng`, translate the scan and withhold inputs at random."""
        config = self._config
        arrays = self._load_inputs(case)
        ct = arrays["ct"]
        clip = arrays["clip"].astype(np.float32)
        table = encode_clinical_values(case.clinical, config)
        shift = np.zeros(3, int)
        if rng is not None:
            shift = rng.integers(-config.max_shift_voxels, config.max_shift_voxels + 1, 3)
            for axis, offset in enumerate(shift):
                ct = ct.take(np.arange(ct.shape[axis]) - offset, axis, mode="clip")
            if rng.random() < config.input_dropout:
                clip[:] = np.nan
            if rng.random() < config.input_dropout:
                table[:] = np.nan
            table[rng.random(len(table)) < config.input_dropout] = np.nan
        plan_labels = [
            classes.index(case.plan[name]) if case.plan.get(name) in classes else IGNORE_INDEX
            for name, classes in config.plans.items()
        ]
        report_ids, token_mask, structure_labels = self._encode_report_cached(case.report)
        return TavrSample(
            ct=torch.from_numpy(ct).float(),
            clip=torch.from_numpy(clip),
            table=torch.from_numpy(table),
            risk_label=torch.tensor(RISK_CLASSES.index(case.risk)),
            plan_labels=torch.tensor(plan_labels, dtype=torch.long),
            report_ids=report_ids,
            token_mask=token_mask,
            structure_labels=structure_labels,
            reference_masks=torch.from_numpy(compute_reference_masks(arrays["regions"], config, shift)),
        )

    def _encode_report(self, report: str) -> tuple[Tensor, Tensor, Tensor]:
        """Return the token IDs, the token mask and the structure labels. No report gives one masked token."""
        if not report or self._tokenizer is None:
            padding = torch.zeros(1, dtype=torch.long)
            return padding, padding.bool(), padding
        token_ids, offsets = encode_with_offsets(self._tokenizer, report)
        report_ids = torch.tensor([*token_ids, self._tokenizer.eos_token_id])
        structure_labels = torch.zeros_like(report_ids)
        for entity in read_entities(report):
            structure = get_structure(entity)
            if structure:
                structure_labels[find_token_indices(entity.spans[0], offsets)] = 1 + STRUCTURES.index(structure)
        return report_ids, torch.ones_like(report_ids, dtype=torch.bool), structure_labels
