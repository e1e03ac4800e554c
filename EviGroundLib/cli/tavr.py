"""`eviground train tavr` and `eviground tavr`."""

import json
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from EviGroundLib.cli.grammar import IMAGE_HELP, Subparsers, add_command, parse_positive_int, require_extra
from EviGroundLib.cli.paper import add_run_arguments, create_directory, prepare_run_directories
from EviGroundLib.cli.streams import suppress_native_stderr
from EviGroundLib.cli.tables import print_study, print_table
from EviGroundLib.cli.window import has_display, prepare_window
from EviGroundLib.core.claims import AorticRootStructure, Quantity
from EviGroundLib.models.config import apply_overrides
from EviGroundLib.models.tavr_vlm.config import COHORT_KEYS, PRESETS, TavrConfig, TavrVariant, create_config

_DEFAULT_PHANTOM_COUNT = 1000
_QUANTITY_NAMES = {Quantity.LONG_AXIS: "long diameter", Quantity.SHORT_AXIS: "short diameter"}


def add_commands(group: Subparsers, train_group: Subparsers) -> None:
    """Add `tavr` to `group` and to `train_group`."""
    variants = [variant.value for variant in TavrVariant]
    train = add_command(train_group, "tavr", _run_training, "TAVR-VLM, or a baseline or ablation of it")
    train.add_argument("cohort", type=Path, metavar="COHORT", help="a CSV file, as described in docs/tavr.md")
    train.add_argument("--preset", choices=PRESETS, default="paper", help="default: %(default)s")
    train.add_argument("--variant", choices=variants, default=TavrVariant.FULL, help="default: %(default)s")
    add_run_arguments(train)

    tavr_parser = group.add_parser("tavr", help="measure an aortic root, or try TAVR-VLM on phantoms")
    tavr_group = tavr_parser.add_subparsers(required=True, metavar="TASK")
    measure = add_command(tavr_group, "measure", _measure_root, "measure the annulus, calcium and coronary heights")
    measure.add_argument("ct", type=Path, metavar="CT", help=IMAGE_HELP)
    measure.add_argument("masks", type=Path, nargs="+", metavar="MASK", help="each named after its structure")
    measure.add_argument("--json", action="store_true", help="a JSON list, with one object for each measurement")

    demo = add_command(tavr_group, "demo", _run_demo, "train the small preset on phantoms, and open a held-out one")
    demo.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE", help="change settings")
    phantoms = add_command(tavr_group, "phantoms", _write_phantoms, "make a cohort of aortic root phantoms")
    phantoms.add_argument("--seed", type=parse_positive_int, default=1, help="default: %(default)s")
    for parser in (demo, phantoms):
        parser.add_argument(
            "--count", type=parse_positive_int, default=_DEFAULT_PHANTOM_COUNT, help="default: %(default)s"
        )
        parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")


def _run_training(arguments: Namespace) -> None:
    config = create_config(arguments.preset, TavrVariant(arguments.variant))
    config = apply_overrides(config, arguments.set, COHORT_KEYS)
    _train_on_cohort(config, arguments.cohort, arguments.output, arguments.cache)


def _train_on_cohort(
    config: TavrConfig, cohort_path: Path, output_directory: Path, cache_directory: Path | None = None
) -> None:
    require_extra("train", "paper")
    from EviGroundLib.datasets.tavr_cohort import read_tavr_cohort, split_cohort

    cases_by_split = split_cohort(read_tavr_cohort(cohort_path))
    counts = ", ".join(f"{len(cases)} {split}" for split, cases in cases_by_split.items())
    print(f"Scans: {counts}", file=sys.stderr)
    cache_directory = prepare_run_directories(output_directory, cache_directory)
    from EviGroundLib.models.tavr_vlm.training.trainer import train_model

    train_model(config, cases_by_split, output_directory, cache_directory)


def _write_phantoms(arguments: Namespace) -> None:
    from EviGroundLib.models.tavr_vlm.synthetic import write_cohort

    create_directory(arguments.output, must_be_empty=True)
    print(write_cohort(arguments.output, arguments.count, arguments.seed))


def _run_demo(arguments: Namespace) -> None:
    """Make phantoms, train on them and inspect a test phantom. A second run reuses the phantoms and resumes."""
    require_extra("train", "paper")
    from EviGroundLib.datasets import Split
    from EviGroundLib.datasets.tavr_cohort import read_tavr_cohort, split_cohort
    from EviGroundLib.models.tavr_vlm.synthetic import COHORT_FILE_NAME, write_cohort
    from EviGroundLib.pipeline.run import inspect

    cohort_path = arguments.output / "phantoms" / COHORT_FILE_NAME
    model_directory = arguments.output / "model"
    study_directory = arguments.output / "study"
    config = apply_overrides(create_config("small"), arguments.set, COHORT_KEYS)
    if not cohort_path.exists():
        create_directory(cohort_path.parent, must_be_empty=True)
        print(f"Making {arguments.count} phantoms", file=sys.stderr)
        write_cohort(cohort_path.parent, arguments.count)
    _train_on_cohort(config, cohort_path, model_directory)

    test_cases = split_cohort(read_tavr_cohort(cohort_path))[Split.TEST]
    case = max(test_cases, key=lambda case: (case.risk == "high", bool(case.echo)))
    study = inspect(
        case.ct,
        references=case.masks,
        output=study_directory,
        echo=case.echo,
        table=cohort_path,
        models=model_directory,
    )
    print_study(study)
    print(f"The study is in {study_directory}, and the model in {model_directory}.")
    if has_display() and prepare_window():
        # The viewer must not share a process with torch.
        subprocess.run([sys.executable, "-m", "EviGroundLib", "view", study_directory], check=False)


@suppress_native_stderr()
def _measure_root(arguments: Namespace) -> None:
    from EviGroundLib.imaging.aortic_root import segment_calcium
    from EviGroundLib.imaging.io.scans import read_ct
    from EviGroundLib.language.entities import parse_structure_name
    from EviGroundLib.pipeline.references import read_references
    from EviGroundLib.study.aortic_root_measurements import measure_structure, require_structure_masks

    scan = read_ct(arguments.ct)
    segments = read_references(arguments.masks, scan)
    masks = require_structure_masks(segments)
    calcium = segment_calcium(scan)
    unknown_names = [segment.name for segment in segments if not parse_structure_name(segment.name)]
    if unknown_names:
        valid_names = ", ".join(AorticRootStructure)
        print(f"Not measured: {', '.join(unknown_names)}. The regions are {valid_names}.", file=sys.stderr)
    rows = []
    for structure in masks:
        for quantity, value in measure_structure(structure, masks, calcium).items():
            quantity_name = _QUANTITY_NAMES.get(quantity, quantity.value)
            rows.append({"region": structure.phrase, "quantity": quantity_name, "value": value, "unit": quantity.unit})
    if arguments.json:
        print(json.dumps(rows))
    else:
        print_table(rows)
