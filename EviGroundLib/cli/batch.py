"""`eviground batch`."""

from __future__ import annotations

import sys
from argparse import Namespace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from EviGroundLib.cli.grammar import Subparsers, add_command, parse_positive_int
from EviGroundLib.cli.models import add_model_options
from EviGroundLib.cli.streams import suppress_native_stderr
from EviGroundLib.cli.tables import print_table, sanitize_line
from EviGroundLib.errors import InputError

if TYPE_CHECKING:
    from EviGroundLib.batch.runner import BatchProgress


def add_commands(group: Subparsers) -> None:
    batch = add_command(group, "batch", _run_batch, "check a cohort, and rank its reports")
    batch.add_argument(
        "cohort", type=Path, metavar="COHORT", help="a directory, a CSV manifest, CT-RATE or ReXGroundingCT"
    )
    batch.add_argument(
        "--reports",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="PATH",
        help="candidate reports: a directory of NAME.txt, or a CSV file with the columns name and report",
    )
    batch.add_argument("--split", choices=("train", "valid", "test"), help="only this part of a dataset")
    batch.add_argument("--ct-rate", type=Path, metavar="DIRECTORY", help="ReXGroundingCT's scans, if not next to it")
    add_model_options(batch)
    execution = batch.add_mutually_exclusive_group()
    execution.add_argument(
        "--workers", type=parse_positive_int, metavar="N", help="default: one for each GPU, or each core"
    )
    execution.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster that sees the same files")
    batch.add_argument("-o", "--output", type=Path, required=True, metavar="DIRECTORY", help="a run there resumes")


@suppress_native_stderr()
def _run_batch(arguments: Namespace) -> None:
    from EviGroundLib.batch.cohort import load_cohort
    from EviGroundLib.batch.runner import run_batch
    from EviGroundLib.models.selection import resolve_model_ids

    if arguments.cpu and arguments.scheduler:
        raise InputError("--cpu is for local workers; start a cluster's with CUDA_VISIBLE_DEVICES=-1 instead.")
    model_ids = resolve_model_ids(arguments.models)
    cohort = load_cohort(arguments.cohort, arguments.reports, arguments.split, arguments.ct_rate)
    ranking = run_batch(
        cohort,
        arguments.output,
        model_ids,
        scheduler=arguments.scheduler,
        worker_count=arguments.workers,
        use_cpu=arguments.cpu,
        on_progress=_print_progress,
    )
    if ranking:
        rows = [entry.to_row() for entry in ranking]
        columns = [column for column in rows[0] if not column.endswith(("_low", "_high"))]
        print_table([{column: row[column] for column in columns} for row in rows])
        print(sanitize_line(f"To review, highest discrepancy first: eviground view {arguments.output}"))
    print("For research use. Not a medical device.")
    if cohort.failures:
        print(sanitize_line(f"{len(cohort.failures)} failed: see {arguments.output / 'failures.csv'}"), file=sys.stderr)
        raise SystemExit(1)


def _print_progress(progress: BatchProgress) -> None:
    lines = []
    for failure in progress.failures:
        subject = f"{failure.case} {failure.report}".strip()
        lines.append(f"Failed: {subject}: {failure.cause}")
    remaining = f", {timedelta(seconds=round(progress.remaining_seconds))} left" if progress.remaining_seconds else ""
    lines.append(f"{progress.done_count}/{progress.total_count} {progress.case_name or 'at the start'}{remaining}")
    print(*map(sanitize_line, lines), sep="\n", file=sys.stderr, flush=True)
