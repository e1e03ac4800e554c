"""`eviground train generator`, `train verifier`, `train paper` and `eviground synthesise`."""

import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from EviGroundLib.cli.grammar import Subparsers, add_command, parse_positive_int, require_extra
from EviGroundLib.errors import InputError
from EviGroundLib.models.config import apply_overrides
from EviGroundLib.models.eviground_ct.config import (
    MODEL_TYPES,
    PRESETS,
    VARIANT_SPECS,
    EviGroundConfig,
    Variant,
    create_config,
)
from EviGroundLib.models.layout import WEIGHTS_FILE_NAME, ModelType

_GENERATOR_VARIANTS = [variant.value for variant in Variant if VARIANT_SPECS[variant].model_type is ModelType.GENERATOR]
_VERIFIER_VARIANTS = [variant.value for variant in Variant if variant not in _GENERATOR_VARIANTS]
_TRAINING_COMMANDS: dict[str, tuple[str, list[str]]] = {
    "generator": ("EviGround-CT's report generator, or a baseline or ablation of it", _GENERATOR_VARIANTS),
    "verifier": ("EviGround-CT's sentence-to-mask verifier, or a baseline or ablation of it", _VERIFIER_VARIANTS),
    "paper": ("every model of EviGround-CT's tables, each in its own directory", []),
}


def add_commands(group: Subparsers, train_group: Subparsers) -> None:
    """Add `synthesise` to `group`, and the EviGround-CT models to `train_group`."""
    for name, (summary, variants) in _TRAINING_COMMANDS.items():
        parser = add_command(train_group, name, _run_training, summary)
        add_data_arguments(parser)
        parser.add_argument("--preset", choices=PRESETS, default="paper", help="default: %(default)s")
        if variants:
            parser.add_argument("--variant", choices=variants, default=name, help="default: %(default)s")
        else:
            parser.set_defaults(variant=None)
        parser.add_argument("--encoder-from", type=Path, metavar="DIR", help="start from this model's CT encoder")
        add_run_arguments(parser)

    parser = add_command(
        group, "synthesise", _run_synthesis, "make a training cohort by inserting lesions into real lungs"
    )
    parser.add_argument("cases", type=Path, nargs="+", metavar="CASES", help="directories of NAME/case.json")
    parser.add_argument("--hold-out", nargs="+", required=True, metavar="NAME", help="the patients of the test cases")
    parser.add_argument(
        "--count", type=parse_positive_int, default=1600, help="about how many cases; default: %(default)s"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")


def add_data_arguments(parser: ArgumentParser) -> None:
    """Add the datasets and `--hold-out`."""
    data_help = "CT-RATE, ReXGroundingCT, manifests or directories of studies"
    parser.add_argument("data", type=Path, nargs="+", metavar="DATA", help=data_help)
    parser.add_argument("--hold-out", nargs="+", default=[], metavar="PATIENT", help="the test patients of your data")


def add_run_arguments(parser: ArgumentParser) -> None:
    """Add `--set`, `--cache` and the output directory."""
    parser.add_argument("--set", nargs="+", action="extend", default=[], metavar="NAME=VALUE", help="change settings")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="for preprocessed scans; default: in -o")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="a run there resumes")


def create_directory(directory: Path, must_be_empty: bool = False) -> None:
    """Create `directory` and its parents, or raise `InputError`."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"The directory {directory} cannot be created: {str(error.strerror).lower()}.") from error
    if must_be_empty and any(directory.iterdir()):
        raise InputError(f"{directory} is not empty; choose a new or empty directory.")


def prepare_run_directories(output_directory: Path, cache_directory: Path | None) -> Path:
    """Create the output directory and the cache's parent, and return the cache directory."""
    cache_directory = cache_directory or output_directory / "cache"
    create_directory(output_directory)
    create_directory(cache_directory.parent)
    return cache_directory


def _run_training(arguments: Namespace) -> None:
    require_extra("train", "paper")
    from EviGroundLib.datasets.splits import load_splits

    config_by_directory = _create_configs(arguments)
    corpus = load_splits(arguments.data, arguments.hold_out)
    cache_directory = prepare_run_directories(arguments.output, arguments.cache)
    for labels, cases_by_split in (("reports", corpus.reports), ("masks", corpus.masks)):
        counts = ", ".join(f"{len(cases)} {split}" for split, cases in cases_by_split.items())
        print(f"Cases with {labels}: {counts}", file=sys.stderr)

    from EviGroundLib.models.checkpoints import read_checkpoint
    from EviGroundLib.models.eviground_ct.training.trainer import train_model

    encoder_source = None
    if arguments.encoder_from:
        encoder_source = read_checkpoint(arguments.encoder_from / WEIGHTS_FILE_NAME, *MODEL_TYPES)
    for output_directory, config in config_by_directory.items():
        print(f"Training {config.variant} in {output_directory}", file=sys.stderr)
        train_model(config, corpus, output_directory, cache_directory, encoder_source)


def _create_configs(arguments: Namespace) -> dict[Path, EviGroundConfig]:
    """Return the config of each output directory: that of `--variant`, or one for every variant."""
    if arguments.variant:
        config = create_config(arguments.preset, Variant(arguments.variant))
        return {arguments.output: apply_overrides(config, arguments.set)}
    configs = {}
    for variant, spec in VARIANT_SPECS.items():
        config = apply_overrides(create_config(arguments.preset, variant), arguments.set)
        # A setting for all models must not undo the values that define a baseline.
        configs[arguments.output / variant] = replace(config, **spec.overrides)
    return configs


def _run_synthesis(arguments: Namespace) -> None:
    require_extra("train")
    create_directory(arguments.output, must_be_empty=True)
    from EviGroundLib.models.eviground_ct.synthetic import write_synthetic_cohort
    from EviGroundLib.models.loading import load_models

    anatomy_segmenter = load_models(pet=False).anatomy_segmenter
    write_synthetic_cohort(arguments.cases, arguments.hold_out, arguments.count, anatomy_segmenter, arguments.output)
