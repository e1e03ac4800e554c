"""`eviground pet`, and the PET/CT models of `eviground train`."""

import json
import math
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from EviGroundLib.cli.grammar import Subparsers, add_command, parse_positive_int, require_extra
from EviGroundLib.cli.tables import print_table
from EviGroundLib.errors import InputError
from EviGroundLib.models.pet_captioning.variants import CaptionerVariant
from EviGroundLib.training.run import TrainingRun

_COHORT_HELP = "a lesions.csv, or its directory"
_MIN_SUBJECT_COUNT = 3


def add_commands(group: Subparsers, train_group: Subparsers) -> None:
    """Add `pet` to `group`, and the PET/CT models to `train_group`."""
    pet_parser = group.add_parser("pet", help="PET/CT's vocabulary, synthetic cohorts and scores")
    pet_group = pet_parser.add_subparsers(required=True, metavar="TOOL")
    add_command(pet_group, "locations", _print_locations, "list the locations, each with its window")

    generate = add_command(pet_group, "generate", _generate_cohort, "make a synthetic cohort to try the training on")
    generate.add_argument("--subjects", type=parse_positive_int, default=40, help="default: %(default)s")
    generate.add_argument(
        "--lesions", type=parse_positive_int, default=64, help="in each subject; default: %(default)s"
    )
    generate.add_argument("--seed", type=parse_positive_int, default=42, help="default: %(default)s")
    generate.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")

    score = add_command(
        pet_group, "score", _print_scores, "score both stages on a cohort's test split, by manufacturer"
    )
    score.add_argument("cohort", type=Path, metavar="COHORT", help=_COHORT_HELP)
    score.add_argument("--weights", type=Path, required=True, metavar="DIR", help="from 'eviground train'")
    score.add_argument("--json", action="store_true")

    locator = add_command(train_group, "locator", _train_locator, "PET/CT stage 1: the location of a lesion")
    captioner = add_command(train_group, "captioner", _train_captioners, "PET/CT stage 2, in the directory of stage 1")
    captioner.add_argument(
        "--variant",
        nargs="+",
        choices=[variant.value for variant in CaptionerVariant],
        default=[CaptionerVariant.FULL],
        help="the baseline, an ablation or the full model",
    )
    for parser in (locator, captioner):
        parser.add_argument("cohort", type=Path, metavar="COHORT", help=_COHORT_HELP)
        parser.add_argument("--preset", choices=("small", "paper"), default="small", help="paper needs a GPU")
        parser.set_defaults(hold_out=(), start_from=None)
        _add_run_arguments(parser)

    bundled = add_command(train_group, "bundled-locator", _train_from_maps, "the bundled locator, from anatomy maps")
    bundled.add_argument("maps", type=Path, metavar="MAPS", help="NAME_labels.nii, NAME_ct.nii and label_names.json")
    bundled.add_argument("--hold-out", nargs="+", required=True, metavar="NAME", help="the scans to calibrate on")
    bundled.add_argument("--start-from", type=Path, metavar="DIR", help="weights to fine-tune")
    _add_run_arguments(bundled)


def _add_run_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--steps", type=parse_positive_int, help="default: that of the preset")
    parser.add_argument("--seed", type=parse_positive_int, default=42, help="default: %(default)s")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="a run there resumes")


def _create_run(arguments: Namespace) -> TrainingRun:
    return TrainingRun(
        output_directory=arguments.output,
        steps=arguments.steps,
        held_out=arguments.hold_out,
        start_from=arguments.start_from,
        seed=arguments.seed,
    )


def _print_locations(arguments: Namespace) -> None:
    from EviGroundLib.language.locations import get_leaf_locations

    print_table([{"location": entry.name, "window": entry.window} for entry in get_leaf_locations().values()])


def _generate_cohort(arguments: Namespace) -> None:
    require_extra("train")
    if arguments.subjects < _MIN_SUBJECT_COUNT:
        raise InputError(
            f"--subjects must be at least {_MIN_SUBJECT_COUNT}, one for each split, got {arguments.subjects}."
        )
    from EviGroundLib.models.pet_captioning.synthetic.cohort import write_cohort

    write_cohort(arguments.output, arguments.subjects, arguments.lesions, arguments.seed)


def _train_locator(arguments: Namespace) -> None:
    require_extra("train")
    from EviGroundLib.models.pet_captioning.training.presets import PRESETS
    from EviGroundLib.models.pet_captioning.training.trainer import train_locator

    train_locator(arguments.cohort, PRESETS[arguments.preset], _create_run(arguments))


def _train_captioners(arguments: Namespace) -> None:
    require_extra("train")
    from EviGroundLib.models.pet_captioning.training.presets import PRESETS
    from EviGroundLib.models.pet_captioning.training.trainer import train_captioners

    variants = [CaptionerVariant(name) for name in arguments.variant]
    train_captioners(arguments.cohort, PRESETS[arguments.preset], variants, _create_run(arguments))


def _train_from_maps(arguments: Namespace) -> None:
    require_extra("train")
    from EviGroundLib.models.pet_captioning.training.from_maps import train_from_maps

    train_from_maps(arguments.maps, _create_run(arguments))


def _print_scores(arguments: Namespace) -> None:
    require_extra("train", "paper")
    from EviGroundLib.evaluation.pet import evaluate_cohort

    rows = []
    for model_name, estimates_by_manufacturer in evaluate_cohort(arguments.cohort, arguments.weights).items():
        for manufacturer, estimates in estimates_by_manufacturer.items():
            for metric_name, estimate in estimates.items():
                values = {key: None if math.isnan(value) else 100 * value for key, value in asdict(estimate).items()}
                rows.append({"model": model_name, "maker": manufacturer, "figure": metric_name, **values})
    if arguments.json:
        print(json.dumps(rows))
    else:
        print_table(rows)
        print("\nValues are multiplied by 100. low and high bound the 95% interval from resampling patients.")
