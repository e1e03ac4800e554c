"""Builds the argument parser of the command."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from EviGroundLib.cli import batch, commands, models, pet, publishing, training
from EviGroundLib.cli.grammar import IMAGE_HELP, add_command
from EviGroundLib.cli.window import add_install_option
from EviGroundLib.errors import InputError
from EviGroundLib.version import __version__

_MASK_HELP = "a label map, .seg.nrrd, DICOM SEG, RTSTRUCT or ReXGroundingCT mask"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see '{self.prog} --help')")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="eviground",
        description="Check each sentence of a chest CT or PET/CT report against the scan.",
        epilog="For research use. Not a medical device.",
    )
    parser.add_argument("--version", action="version", version=f"eviground {__version__}")
    group = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = add_command(group, "demo", commands.run_demo, "run the sample scan; opens the viewer if there is a display")
    demo.add_argument("-o", "--output", type=Path, metavar="STUDY", help="save the study instead of viewing it")
    add_install_option(demo)

    inspect = add_command(group, "inspect", commands.run_inspect, "check a report against a scan, or write one")
    inspect.add_argument("ct", type=Path, metavar="CT", help=IMAGE_HELP)
    inspect.add_argument(
        "--report",
        type=Path,
        metavar="FILE",
        help="text, Word, PDF, RTF, HTML or DICOM SR; without it, a report is generated",
    )
    inspect.add_argument(
        "--reference", type=Path, nargs="+", action="extend", default=[], metavar="PATH", help=_MASK_HELP
    )
    inspect.add_argument("--pet", type=Path, help="a DICOM series, or a file in SUV")
    inspect.add_argument("--lesions", type=Path, metavar="MASK", help="of the PET; without them, some are proposed")
    inspect.add_argument("--prior", type=Path, metavar="STUDY", help="an earlier study of the patient, to compare with")
    inspect.add_argument("--aortic-root", action="store_true", help="check its numbers against the --reference masks")
    inspect.add_argument("--echo", type=Path, metavar="CLIP", help="for a TAVR model: a DICOM cine or a video")
    inspect.add_argument("--table", type=Path, metavar="CSV", help="for a TAVR model: the patient's row, or the cohort")
    models.add_model_options(inspect)
    inspect.add_argument("--embed-scan", action="store_true", help="keep a copy of the scan in the study")
    inspect.add_argument("-o", "--output", type=Path, required=True, metavar="STUDY", help="the study directory")

    view = add_command(group, "view", commands.run_view, "open the standalone viewer")
    view.add_argument(
        "path", type=Path, nargs="?", metavar="STUDY | CT | DIRECTORY", help="a directory of cases is a worklist"
    )
    add_install_option(view)

    extract = add_command(group, "extract", commands.run_extract, "list the findings of reports, without a scan")
    extract.add_argument("reports", type=Path, nargs="+", metavar="REPORT")
    extract.add_argument("--json", action="store_true", help="one JSON line per report")

    measure = add_command(group, "measure", commands.run_measure, "measure each segment of a mask")
    measure.add_argument("image", type=Path, metavar="IMAGE", help=IMAGE_HELP)
    measure.add_argument("mask", type=Path, metavar="MASK", help=_MASK_HELP)
    measure.add_argument("--json", action="store_true", help="a JSON list, one object per segment")

    segment = add_command(group, "segment", commands.run_segment, "segment the lesion at a point")
    segment.add_argument("ct", type=Path, metavar="CT", help=IMAGE_HELP)
    point_options: dict[str, Any] = {"type": float, "nargs": 3, "action": "append", "metavar": ("X", "Y", "Z")}
    segment.add_argument("--point", required=True, help="in the lesion, in LPS mm; may be repeated", **point_options)
    segment.add_argument("--exclude", default=[], help="outside the lesion; may be repeated", **point_options)
    segment.add_argument("-o", "--output", type=Path, required=True, metavar="MASK", help="such as mask.nii.gz")

    batch.add_commands(group)
    models.add_commands(group)
    publishing.add_commands(group)
    pet.add_commands(group, training.add_commands(group))
    return parser
