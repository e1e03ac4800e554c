"""`eviground models`, and the options that choose among the models."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from EviGroundLib.cli.grammar import Subparsers, add_command
from EviGroundLib.cli.prompts import ask_yes_or_no
from EviGroundLib.cli.tables import print_table, sanitize_line, show_progress
from EviGroundLib.errors import InputError
from EviGroundLib.resources import get_resource_path

_COLUMN_NAMES = ("name", "status", "weights", "licence", "gives")


def add_model_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        "--weights",
        dest="models",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME | DIRECTORY",
        help="from 'eviground models' or 'eviground train', in place of the bundled ones",
    )
    parser.add_argument("--cpu", action="store_true", help="even if there is a GPU")


def add_commands(group: Subparsers) -> None:
    actions = add_command(group, "models", _list_models, "list, install and remove models").add_subparsers(
        metavar="ACTION"
    )
    add_command(actions, "list", _list_models, "with their sizes and licences; the default")
    install = add_command(actions, "install", _install_model, "show a model's size and licence, ask, and install it")
    install.add_argument("name", metavar="NAME")
    install.add_argument("--accept", action="store_true", help="consent to the terms that it shows, without a question")
    install.add_argument("--python", type=Path, help="of an environment that has its packages, instead of a new one")
    remove = add_command(actions, "remove", _remove_model, "delete a model's weights and environment")
    remove.add_argument("name", metavar="NAME")


def _list_models(arguments: Namespace) -> None:
    from EviGroundLib.models.external.installation import is_ready
    from EviGroundLib.models.external.registry import list_cards

    megabytes = sum(path.stat().st_size for path in get_resource_path("Models").rglob("*")) / 1e6
    rows = [("bundled", "ready", f"{megabytes:.0f} MB", "CC BY-NC-SA 4.0", "anatomy and lesions; the default")]
    for card in list_cards():
        status = "ready" if is_ready(card) else "not installed"
        rows.append((card.name, status, card.formatted_size, card.licence, card.summary))
    print_table([dict(zip(_COLUMN_NAMES, row, strict=True)) for row in rows])


def _install_model(arguments: Namespace) -> None:
    from EviGroundLib.models.external.installation import get_model_directory
    from EviGroundLib.models.external.installer import install_model
    from EviGroundLib.models.external.registry import get_card

    card = get_card(arguments.name)
    if card.requires_installation:
        for line in [*card.license_summary, f"Into: {get_model_directory(card)}"]:
            print(sanitize_line(line), flush=True)
        if not (arguments.accept or ask_yes_or_no("Do you accept these terms?")):
            raise InputError(f"{card.name} was not installed: answer yes, or give --accept, to consent to its terms.")
        install_model(card, show_progress, arguments.python)
    print(f"{card.name} is ready. Use it with --model {card.name}.")


def _remove_model(arguments: Namespace) -> None:
    from EviGroundLib.models.external.installation import remove_model
    from EviGroundLib.models.external.registry import get_card

    remove_model(get_card(arguments.name))
    print(f"{arguments.name} is removed.")
