"""`eviground evaluate`."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from EviGroundLib.cli.grammar import Subparsers, add_command, require_extra
from EviGroundLib.cli.paper import add_data_arguments, create_directory
from EviGroundLib.errors import InputError
from EviGroundLib.models.layout import CONFIG_FILE_NAME, ModelType, find_model_directories, read_config_record

if TYPE_CHECKING:
    from EviGroundLib.datasets import Split
    from EviGroundLib.metrics.tables import Table

_REPORTS_FILE_NAME = "reports.json"
_ALL_SPLITS = "all"


def add_commands(group: Subparsers) -> None:
    """Add `evaluate` to `group`."""
    parser = add_command(group, "evaluate", _run_evaluation, "score models in the tables of EviGround-CT or TAVR-VLM")
    add_data_arguments(parser)
    parser.add_argument(
        "--models",
        nargs="+",
        default=[ModelType.BUNDLED.value],
        metavar="MODEL",
        help="model directories, directories of them, 'prior' or 'bundled' (the default)",
    )
    parser.add_argument("--split", choices=["test", "valid", _ALL_SPLITS], default="test", help="default: %(default)s")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="for the tables and plots")


def _run_evaluation(arguments: Namespace) -> None:
    require_extra("train", "paper")
    directories = [path for name in arguments.models for path in find_model_directories(Path(name)) or [Path(name)]]
    if any(_is_tavr_model(directory) for directory in directories):
        _evaluate_tavr_models(arguments, directories)
    else:
        _evaluate_chest_models(arguments)


def _is_tavr_model(directory: Path) -> bool:
    config_path = directory / CONFIG_FILE_NAME
    return config_path.exists() and read_config_record(config_path)["model"] == ModelType.TAVR


def _evaluate_chest_models(arguments: Namespace) -> None:
    from EviGroundLib.datasets.splits import load_splits

    corpus = load_splits(arguments.data, arguments.hold_out)
    create_directory(arguments.output, must_be_empty=True)  # an earlier table could be mistaken for a new one

    from EviGroundLib.evaluation.chest.entries import resolve_entries
    from EviGroundLib.evaluation.chest.runner import evaluate_models
    from EviGroundLib.evaluation.chest.tables import build_tables

    results = evaluate_models(
        resolve_entries(arguments.models),
        report_cases=_select_cases(corpus.reports, arguments.split),
        mask_cases=_select_cases(corpus.masks, arguments.split),
    )
    if results.excluded_count:
        print(f"Left out {results.excluded_count} cases, since a model was trained on their patients.", file=sys.stderr)
    reports = {key: {case.name: text for case, text in texts.items()} for key, texts in results.reports.items()}
    _write_results(build_tables(results), reports, arguments.output)


def _evaluate_tavr_models(arguments: Namespace, directories: Sequence[Path]) -> None:
    from EviGroundLib.datasets.tavr_cohort import read_tavr_cohort, split_cohort
    from EviGroundLib.evaluation.tavr import build_tables, evaluate_models

    if len(arguments.data) > 1 or arguments.hold_out:
        raise InputError("TAVR models are evaluated on one cohort file, without --hold-out.")
    cases = _select_cases(split_cohort(read_tavr_cohort(arguments.data[0])), arguments.split)
    create_directory(arguments.output, must_be_empty=True)
    results = evaluate_models({directory.as_posix(): directory for directory in directories}, cases)
    _write_results(build_tables(results), results.reports, arguments.output)


def _select_cases[Case](cases_by_split: Mapping[Split, Sequence[Case]], split_name: str) -> list[Case]:
    splits = [split for split in cases_by_split if split_name in (split, _ALL_SPLITS)]
    return list(dict.fromkeys(case for split in splits for case in cases_by_split[split]))


def _write_results(tables: Iterable[Table], reports: dict[str, dict[str, str]], directory: Path) -> None:
    from EviGroundLib.figures.plots import plot_table
    from EviGroundLib.metrics.tables import format_csv, format_latex, format_markdown

    (directory / _REPORTS_FILE_NAME).write_text(json.dumps(reports, indent=1, ensure_ascii=False), encoding="utf-8")
    for table in tables:
        markdown = format_markdown(table)
        (directory / f"{table.name}.md").write_text(markdown, encoding="utf-8")
        (directory / f"{table.name}.csv").write_text(format_csv(table), encoding="utf-8-sig")
        (directory / f"{table.name}.tex").write_text(format_latex(table), encoding="utf-8")
        if table.estimated:
            plot_table(table, directory / f"{table.name}.png", directory / f"{table.name}.pdf")
            print(markdown.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))
