"""Train and evaluate the small TAVR models on phantoms: the ablations and baselines over three seeds, and a λ sweep.

    python benchmarks/tavr.py DIRECTORY

It takes about 20 minutes on one core, and resumes when it is run again.
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from EviGroundLib import cli
from EviGroundLib.models.tavr_vlm.config import TavrVariant


class Experiment(NamedTuple):
    variant: TavrVariant = TavrVariant.FULL
    settings: tuple[str, ...] = ()
    seeds: tuple[int, ...] = (1,)


EXPERIMENTS = {
    **{variant.value: Experiment(variant, seeds=(1, 2, 3)) for variant in TavrVariant},
    "no-regions": Experiment(settings=("region_weight=0",)),
    "lambda-0.1": Experiment(settings=("causal_weight=0.1",)),
    "lambda-2": Experiment(settings=("causal_weight=2",)),
}


def run_command(*arguments: object) -> None:
    status = cli.main([str(argument) for argument in arguments])
    if status:
        sys.exit(status)


def print_summary(table_path: Path) -> None:
    """Print the mean and the range of each experiment's seeds."""
    rows_by_experiment = defaultdict(list)
    with table_path.open(encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            rows_by_experiment[Path(row.pop("Model")).parent.name].append(row)
    for name, rows in rows_by_experiment.items():
        print(f"{name}, {len(rows)} seeds")
        for column, first_value in rows[0].items():
            if first_value and not column.endswith((" low", " high")):
                values = [float(row[column]) for row in rows]
                print(f"  {column:30}{mean(values):.3f} ({min(values):.3f} to {max(values):.3f})")


def main(directory: Path) -> None:
    cohort_path = directory / "phantoms" / "cohort.csv"
    if not cohort_path.exists():
        run_command("tavr", "phantoms", "-o", cohort_path.parent)
    for name, experiment in EXPERIMENTS.items():
        for seed in experiment.seeds:
            output_directory = directory / "models" / name / str(seed)
            if not (output_directory / "config.json").exists():
                options = ["--preset", "small", "--variant", experiment.variant, "--cache", directory / "cache"]
                settings = [f"seed={seed}", *experiment.settings]
                run_command("train", "tavr", cohort_path, *options, "-o", output_directory, "--set", *settings)
    if not (directory / "scores").exists():
        run_command("evaluate", cohort_path, "--models", directory / "models", "-o", directory / "scores")
    for table_path in sorted((directory / "scores").glob("*.csv")):
        print_summary(table_path)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
