"""Functions and help texts that the commands' parsers share."""

import argparse
import importlib.util
from collections.abc import Callable
from typing import Any

from EviGroundLib.errors import InputError

Subparsers = Any  # argparse does not publish the type of its subparsers
IMAGE_HELP = "a NIfTI, NRRD or MetaImage file, or a DICOM directory"
_EXTRAS = {
    "train": ("accelerate", "tensorboard", "tqdm"),
    "paper": ("monai", "transformers", "peft", "av"),
}


def add_command(
    group: Subparsers, name: str, run: Callable[[argparse.Namespace], None], summary: str
) -> argparse.ArgumentParser:
    parser = group.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=run)
    return parser


def parse_positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def has_extra(name: str) -> bool:
    return all(importlib.util.find_spec(module) for module in _EXTRAS[name])


def require_extra(*names: str) -> None:
    missing = ",".join(name for name in names if not has_extra(name))
    if missing:
        raise InputError(f'This command needs more packages: in the checkout, run pip install ".[{missing}]".')
