"""`eviground train anatomy`."""

from argparse import Namespace
from pathlib import Path

from EviGroundLib.cli.grammar import Subparsers, add_command, parse_positive_int, require_extra


def add_commands(group: Subparsers) -> None:
    """Add `anatomy` to `group`, the subcommands of `train`."""
    parser = add_command(group, "anatomy", _run_training, "organs, bones, fissures and lobes")
    parser.add_argument("cases", type=Path, nargs="+", metavar="CASES", help="directories of NAME/case.json")
    parser.add_argument("--atlases", type=Path, required=True, metavar="DIRECTORY", help="fully labeled patients")
    parser.add_argument("--maps", type=Path, required=True, metavar="DIRECTORY", help="lobe maps")
    parser.add_argument("--hold-out", nargs="+", default=[], metavar="NAME", help="patients not to train on")
    parser.add_argument("--start-from", type=Path, metavar="DIRECTORY", help="default: the bundled weights")
    parser.add_argument("--seed", type=parse_positive_int, default=42, help="default: %(default)s")
    parser.add_argument("--steps", type=parse_positive_int, help="of each round of each network")
    parser.add_argument("--batch-size", type=parse_positive_int)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIRECTORY", help="a run there resumes")


def _run_training(arguments: Namespace) -> None:
    require_extra("train")
    from EviGroundLib.models.anatomy.training.trainer import train_anatomy
    from EviGroundLib.training.run import TrainingRun

    run = TrainingRun(
        output_directory=arguments.output,
        steps=arguments.steps,
        held_out=arguments.hold_out,
        start_from=arguments.start_from,
        seed=arguments.seed,
        batch_size=arguments.batch_size,
    )
    train_anatomy(arguments.cases, arguments.atlases, arguments.maps, run)
