"""`eviground figure` and `eviground export`."""

import argparse
from pathlib import Path

from EviGroundLib.cli.grammar import Subparsers, add_command, parse_positive_int
from EviGroundLib.cli.streams import suppress_native_stderr
from EviGroundLib.errors import InputError

MIN_ZOOM = 0.5
MAX_ZOOM = 40


def add_commands(group: Subparsers) -> None:
    figure = add_command(group, "figure", _run_figure, "draw findings against their references, for a paper")
    figure.add_argument("studies", type=Path, nargs="+", metavar="STUDY")
    figure.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help=".png, .pdf or .svg")
    figure.add_argument("--findings", nargs="+", metavar="ID", help="such as F1, or 2:F1 for that of the second study")
    figure.add_argument("--plane", choices=("axial", "coronal", "sagittal"), default="axial")
    figure.add_argument("--slice", type=int, nargs="+", metavar="N", help="the image number for each row")
    figure.add_argument("--letters", action="store_true", help="label the panels a, b, c and so on")
    figure.add_argument("--zoom", type=_parse_zoom, help="1 is the whole chest; by default each finding is fitted")
    figure.add_argument("--outline", action="store_true", help="instead of filled masks")
    figure.add_argument("--palette", choices=("paper", "colour-blind"), default="paper")
    figure.add_argument("--width", default="double", help="single, one-and-a-half or double column, or millimetres")
    figure.add_argument("--dpi", type=parse_positive_int, default=300, help="default: %(default)s")
    figure.add_argument("--compare", type=Path, nargs="+", metavar="STUDY", help="another model's study of each scan")
    figure.add_argument("--labels", nargs=2, default=("A", "B"), metavar="NAME", help="of the two models")

    export = add_command(group, "export", _run_export, "write studies in another format")
    export.add_argument(
        "studies", type=Path, nargs="+", metavar="STUDY", help="for csv, rex and nifti, also directories of them"
    )
    export.add_argument(
        "--format", choices=("nifti", "rex", "dicom", "csv", "html", "text"), help="default: by the suffix"
    )
    export.add_argument("--references", action="store_true", help="their masks, instead of the predictions")
    export.add_argument("-o", "--output", type=Path, required=True, metavar="PATH", help="a file, or a new directory")


@suppress_native_stderr()
def _run_figure(arguments: argparse.Namespace) -> None:
    from EviGroundLib.figures.drawing import draw_figure
    from EviGroundLib.figures.rows import load_rows
    from EviGroundLib.figures.style import FigureStyle, parse_width_mm

    style = FigureStyle(
        plane=arguments.plane,
        zoom=arguments.zoom,
        outline=arguments.outline,
        palette=arguments.palette,
        width_mm=parse_width_mm(arguments.width),
        dpi=arguments.dpi,
        model_labels=arguments.labels,
        has_panel_letters=arguments.letters,
    )
    rows = load_rows(arguments.studies, style, arguments.findings, arguments.compare, arguments.slice)
    draw_figure(rows, style, arguments.output)


@suppress_native_stderr()
def _run_export(arguments: argparse.Namespace) -> None:
    from EviGroundLib.export.formats import FORMAT_BY_SUFFIX, ExportFormat, ExportSource, export_studies
    from EviGroundLib.study.transaction import list_studies

    format_name = arguments.format or FORMAT_BY_SUFFIX.get(arguments.output.suffix.lower())
    if not format_name:
        raise InputError(f"Name the format with --format: one of {', '.join(ExportFormat)}.")
    directories = [directory for path in arguments.studies for directory in list_studies(path) or [path]]
    export_studies(
        map(ExportSource.read, directories), ExportFormat(format_name), arguments.output, arguments.references
    )


def _parse_zoom(text: str) -> float:
    zoom = float(text.replace(",", "."))
    if not MIN_ZOOM <= zoom <= MAX_ZOOM:
        raise argparse.ArgumentTypeError(f"must be between {MIN_ZOOM} and {MAX_ZOOM}, not {text}")
    return zoom
