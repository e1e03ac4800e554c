"""`eviground train`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from EviGroundLib.cli import evaluation, paper, tavr, train_anatomy
from EviGroundLib.cli.grammar import Subparsers, add_command, parse_positive_int, require_extra

SUMMARY_BY_MODEL = {
    "bundled": "the chest, nodule and refiner networks, and their calibration",
    "chest": "masses, opacities and effusions",
    "nodules": "proposals of nodules",
    "refiner": "the mask, score and texture of a proposal or a click",
    "lobes": "lobes, from the shape of the lungs",
    "calibration": "the scores of the weights in a directory, on held-out patients",
}


def add_commands(group: Subparsers) -> Subparsers:
    """Add `train` and `evaluate` to `group`, and return the group of the subcommands of `train`."""
    models = group.add_parser("train", help="train a network").add_subparsers(required=True, metavar="MODEL")
    _add_chest_commands(models)
    train_anatomy.add_commands(models)
    paper.add_commands(group, models)
    tavr.add_commands(group, models)
    evaluation.add_commands(group)
    return models


def _add_chest_commands(group: Subparsers) -> None:
    for model, summary in SUMMARY_BY_MODEL.items():
        parser = add_command(group, model, _run_training, summary)
        parser.set_defaults(model=model)
        if model != "lobes":
            parser.add_argument("cases", type=Path, nargs="+", metavar="CASES", help="directories of NAME/case.json")
        if model not in ("lobes", "calibration"):
            parser.add_argument("--crops", type=Path, required=True, metavar="DIRECTORY", help="nodule crops")
        if model in ("bundled", "lobes"):
            parser.add_argument("--maps", type=Path, required=model == "lobes", metavar="DIRECTORY", help="lobe maps")
        parser.add_argument(
            "--hold-out",
            nargs="+",
            default=[],
            required=model in ("bundled", "calibration"),
            metavar="NAME",
            help="patients not to train on",
        )
        if model != "calibration":
            _add_run_options(parser)
        parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIRECTORY", help="a run there resumes")


def _add_run_options(parser: ArgumentParser) -> None:
    parser.add_argument("--start-from", type=Path, metavar="DIRECTORY", help="weights to fine-tune")
    parser.add_argument("--seed", type=parse_positive_int, default=42, help="default: %(default)s")
    parser.add_argument("--steps", type=parse_positive_int, help="of each round, instead of each network's default")
    parser.add_argument("--batch-size", type=parse_positive_int, help="instead of each network's default")
    parser.add_argument(
        "--workers", type=parse_positive_int, default=0, help="processes that generate samples; for a GPU"
    )


def _run_training(arguments: Namespace) -> None:
    require_extra("train")
    from EviGroundLib.models.chest.training import trainer
    from EviGroundLib.models.chest.training.calibrate import calibrate_scores
    from EviGroundLib.training.cases import find_cases
    from EviGroundLib.training.run import TrainingRun

    if arguments.model == "calibration":
        calibrate_scores(find_cases(arguments.cases, arguments.hold_out, for_training=False), arguments.output)
        return
    run = TrainingRun(
        output_directory=arguments.output,
        steps=arguments.steps,
        held_out=arguments.hold_out,
        start_from=arguments.start_from,
        seed=arguments.seed,
        batch_size=arguments.batch_size,
        worker_count=arguments.workers,
    )
    if arguments.model == "bundled":
        trainer.train_all(arguments.cases, arguments.crops, arguments.maps, run)
    elif arguments.model == "lobes":
        trainer.train_lobes(arguments.maps, run)
    else:
        trainers = {"chest": trainer.train_chest, "nodules": trainer.train_nodules, "refiner": trainer.train_refiner}
        trainers[arguments.model](trainer.TrainingData.read(arguments.cases, arguments.crops, run.held_out), run)
