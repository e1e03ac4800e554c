"""Training of one EviGround-CT variant, from a config and a corpus to a model directory."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import cast

import torch

from EviGroundLib.datasets import Split
from EviGroundLib.datasets.splits import Corpus
from EviGroundLib.errors import InputError
from EviGroundLib.models.checkpoints import Checkpoint, save_checkpoint
from EviGroundLib.models.config import dump_config
from EviGroundLib.models.eviground_ct.config import EviGroundConfig, Variant
from EviGroundLib.models.eviground_ct.generation import build_generator
from EviGroundLib.models.eviground_ct.networks.classifier import Classifier
from EviGroundLib.models.eviground_ct.networks.generator import Generator
from EviGroundLib.models.eviground_ct.networks.swin import SwinEncoder
from EviGroundLib.models.eviground_ct.networks.verifier import Verifier
from EviGroundLib.models.eviground_ct.text_encoder import SentenceEncoder
from EviGroundLib.models.eviground_ct.training import tasks
from EviGroundLib.models.eviground_ct.training.cache import ScanCache
from EviGroundLib.models.eviground_ct.training.tasks import Task, TaskData
from EviGroundLib.models.layout import WEIGHTS_FILE_NAME, ModelType
from EviGroundLib.models.training_runs import (
    RUN_DIRECTORY_NAME,
    create_training_config,
    initialize_processes,
    require_resumable,
)
from EviGroundLib.training.loop import TrainingConfig, train_network

_PRIMING_BATCH_SIZE = 8
_PRIMING_CHECKPOINT_INTERVAL = 200


def train_model(
    config: EviGroundConfig,
    corpus: Corpus,
    output_directory: Path,
    cache_directory: Path,
    encoder_source: Checkpoint | None = None,
) -> None:
    """Train the variant that `config` describes, or resume its run in `output_directory`.

    Args:
        config: The model and its hyperparameters.
        corpus: The cases with reports and the cases with masks.
        output_directory: Receives the model. The shared variant writes the subdirectories `generator` and `verifier`.
        cache_directory: Receives the preprocessed scans.
        encoder_source: A model whose CT encoder initializes this one. Its training patients are inherited.
    """
    process_state = initialize_processes()
    is_shared = config.variant is Variant.SHARED
    model_types = (ModelType.GENERATOR, ModelType.VERIFIER) if is_shared else (config.model,)
    cache = ScanCache(cache_directory, config.shape)
    data_by_type = {model_type: _select_data(model_type, corpus, cache) for model_type in model_types}
    patients = {case.patient for data in data_by_type.values() for case in data.training_cases}
    source_directory = None
    if encoder_source:
        patients |= encoder_source.training_patients or set()
        source_directory = str(encoder_source.directory.resolve())
    settings = {**dump_config(config), "encoder_from": source_directory, "patients": sorted(patients)}
    require_resumable(output_directory, config, settings, process_state)

    torch.manual_seed(config.seed)
    encoder = _create_encoder(config, encoder_source)
    task_by_type = {
        model_type: _create_task(model_type, encoder, data, config) for model_type, data in data_by_type.items()
    }
    for data in data_by_type.values():
        cache.prepare(data.training_cases + data.validation_cases)

    run_directory = output_directory / RUN_DIRECTORY_NAME
    training_config = create_training_config(config)
    if config.model is ModelType.GENERATOR and config.priming_steps:
        generator = cast(Generator, task_by_type[ModelType.GENERATOR].network)
        priming_task = tasks.create_priming_task(generator.visual, data_by_type[ModelType.GENERATOR], config)
        priming_config = replace(
            training_config,
            max_steps=config.priming_steps,
            batch_size=_PRIMING_BATCH_SIZE,
            checkpoint_interval=_PRIMING_CHECKPOINT_INTERVAL,
        )
        _run_task(priming_task, priming_config, run_directory / "priming", settings)
    main_task = tasks.create_joint_task(*task_by_type.values()) if is_shared else task_by_type[config.model]
    _run_task(main_task, training_config, run_directory, settings)

    if process_state.is_main_process:
        for model_type, task in task_by_type.items():
            model_directory = output_directory / model_type if is_shared else output_directory
            save_checkpoint(task.network, config, model_directory / WEIGHTS_FILE_NAME, model_type, patients)
    process_state.wait_for_everyone()


def _select_data(model_type: ModelType, corpus: Corpus, cache: ScanCache) -> TaskData:
    is_generator = model_type is ModelType.GENERATOR
    cases = corpus.reports if is_generator else corpus.masks
    for split in (Split.TRAIN, Split.VALID):
        if not cases[split]:
            labels = "a report" if is_generator else "sentences and masks"
            raise InputError(f"A {model_type} needs cases with {labels}, and the data's {split} split has none.")
    return TaskData(training_cases=cases[Split.TRAIN], validation_cases=cases[Split.VALID], cache=cache)


def _create_encoder(config: EviGroundConfig, source: Checkpoint | None) -> SwinEncoder:
    encoder = SwinEncoder(config)
    if source is None:
        return encoder
    expected_values = dump_config(config)
    source_values = dump_config(source.parse_config(EviGroundConfig))
    for key in ("width", "depths", "window"):
        if source_values[key] != expected_values[key]:
            raise InputError(
                f"--encoder-from needs a model with {key}={expected_values[key]}, "
                f"but {source.directory} has {key}={source_values[key]}."
            )
    prefix = "visual.encoder." if source.model_type is ModelType.GENERATOR else "encoder."
    weights = source.load_weights()
    encoder.load_state_dict({name.removeprefix(prefix): weights[name] for name in weights if name.startswith(prefix)})
    return encoder


def _create_task(model_type: ModelType, encoder: SwinEncoder, data: TaskData, config: EviGroundConfig) -> Task:
    if model_type is ModelType.GENERATOR:
        generator, tokenizer = build_generator(config, encoder)
        return tasks.create_generation_task(generator, tokenizer, data, config)
    if model_type is ModelType.CLASSIFIER:
        return tasks.create_classification_task(Classifier(encoder), data, config)
    sentence_encoder = SentenceEncoder(config)
    verifier = Verifier(encoder, sentence_encoder.width, config)
    return tasks.create_grounding_task(verifier, sentence_encoder, data, config)


def _run_task(task: Task, config: TrainingConfig, run_directory: Path, settings: Mapping[str, object]) -> None:
    train_network(
        task.network,
        task.generate_sample,
        task.compute_loss,
        config,
        run_directory,
        task.input_count,
        task.validate,
        settings=settings,
    )
