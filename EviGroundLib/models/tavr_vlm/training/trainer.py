"""Training of one TAVR variant, from a config and a cohort to a model directory."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from EviGroundLib.datasets import Split
from EviGroundLib.datasets.tavr_cohort import CLINICAL_COLUMN_PREFIX, PLAN_COLUMNS, TavrCase
from EviGroundLib.errors import InputError
from EviGroundLib.models.cache import PreprocessingCache
from EviGroundLib.models.checkpoints import save_checkpoint
from EviGroundLib.models.config import dump_config
from EviGroundLib.models.layout import WEIGHTS_FILE_NAME, ModelType
from EviGroundLib.models.tavr_vlm.config import RISK_CLASSES, TOKENIZER_DIRECTORY_NAME, TavrConfig, TavrVariant
from EviGroundLib.models.tavr_vlm.inference import build_network
from EviGroundLib.models.tavr_vlm.networks.encoders import TableEncoder
from EviGroundLib.models.tavr_vlm.networks.model import TavrSample
from EviGroundLib.models.tavr_vlm.preprocessing import (
    encode_clinical_values,
    get_preprocessing_parameters,
    preprocess_case,
)
from EviGroundLib.models.tavr_vlm.tokenization import train_tokenizer
from EviGroundLib.models.tavr_vlm.training.dataset import TavrDataset
from EviGroundLib.models.training_runs import (
    RUN_DIRECTORY_NAME,
    create_training_config,
    initialize_processes,
    require_resumable,
)
from EviGroundLib.training.loader import collate_samples
from EviGroundLib.training.loop import train_network


def train_model(
    config: TavrConfig,
    cases_by_split: Mapping[Split, Sequence[TavrCase]],
    output_directory: Path,
    cache_directory: Path,
) -> None:
    """Train the variant that `config` describes, or resume its run in `output_directory`."""
    process_state = initialize_processes()
    training_cases = cases_by_split[Split.TRAIN]
    validation_cases = cases_by_split[Split.VALID]
    _validate_cohort(config, training_cases, validation_cases)
    config = _fit_config_to_cohort(config, training_cases)
    patients = sorted({case.patient for case in training_cases})
    settings = {**dump_config(config), "patients": patients}
    require_resumable(output_directory, config, settings, process_state)

    cache = _create_cache(cache_directory, config)
    cache.prepare([*training_cases, *validation_cases])
    config = replace(config, is_synthetic=any(cache.load_row(case, "is_phantom", 0) for case in training_cases))
    if config.generates_reports and config.scratch_layers and process_state.is_main_process:
        train_tokenizer((case.report for case in training_cases), output_directory / TOKENIZER_DIRECTORY_NAME)
    process_state.wait_for_everyone()

    torch.manual_seed(config.seed)
    network, tokenizer = build_network(config, output_directory)
    _fit_table_standardization(network, training_cases, config)
    dataset = TavrDataset(cache.load, tokenizer, config)

    def generate_sample(rng: np.random.Generator) -> TavrSample:
        return dataset.create_sample(training_cases[int(rng.integers(len(training_cases)))], rng)

    def validate(shard: slice) -> list[float]:
        samples = (dataset.create_sample(case) for case in validation_cases[shard])
        return [network(*collate_samples([sample], process_state.device)).item() for sample in samples]

    train_network(
        network,
        generate_sample,
        lambda loss: loss,  # the network returns its own loss
        create_training_config(config),
        output_directory / RUN_DIRECTORY_NAME,
        input_count=len(TavrSample._fields),
        validate=validate,
        settings=settings,
    )
    if process_state.is_main_process:
        save_checkpoint(network, config, output_directory / WEIGHTS_FILE_NAME, ModelType.TAVR, patients)
    process_state.wait_for_everyone()


def _validate_cohort(
    config: TavrConfig, training_cases: Sequence[TavrCase], validation_cases: Sequence[TavrCase]
) -> None:
    """Refuse a cohort that would leave an output of the model untrained."""
    for risk in RISK_CLASSES:
        if not any(case.risk == risk for case in training_cases):
            raise InputError(f"No training patient has a {risk} risk; the cohort needs all three classes.")
    if not validation_cases:
        raise InputError("The cohort is too small to hold out a tenth of its patients for validation.")
    if config.generates_reports and not any(case.report for case in training_cases):
        raise InputError("No training patient has a report; give the column report or report_file.")
    if config.variant is TavrVariant.TABLE_ONLY and not any(case.clinical for case in training_cases):
        raise InputError(f"The table-only variant needs columns whose names begin with {CLINICAL_COLUMN_PREFIX}.")


def _fit_config_to_cohort(config: TavrConfig, cases: Sequence[TavrCase]) -> TavrConfig:
    plans = {}
    for name in PLAN_COLUMNS:
        classes = tuple(sorted({case.plan[name] for case in cases if name in case.plan}))
        if classes and config.generates_reports and config.plan_weight:
            plans[name] = classes
    columns = tuple(sorted({column for case in cases for column in case.clinical}))
    return replace(config, clinical_columns=columns, plans=plans, uses_echo=any(case.echo for case in cases))


def _create_cache(directory: Path, config: TavrConfig) -> PreprocessingCache[TavrCase]:
    def describe_inputs(case: TavrCase) -> tuple[list[Path], object]:
        echo_paths = [case.echo] if case.echo else []
        return [case.ct, *case.masks, *echo_paths], get_preprocessing_parameters(config)

    return PreprocessingCache(directory, lambda case: preprocess_case(case, config), describe_inputs)


def _fit_table_standardization(network: nn.Module, cases: Sequence[TavrCase], config: TavrConfig) -> None:
    table_encoder = next(module for module in network.modules() if isinstance(module, TableEncoder))
    rows = np.stack([encode_clinical_values(case.clinical, config) for case in cases])
    table_encoder.fit_standardization(torch.from_numpy(rows))
