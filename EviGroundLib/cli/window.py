"""Opens the standalone window: in this Python if it has slicer-core, and otherwise in a Python 3.12 of its own."""

import importlib.util
import os
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path

from EviGroundLib.cli.prompts import ask_yes_or_no
from EviGroundLib.cli.tables import show_progress
from EviGroundLib.errors import InputError

_WINDOW_MODULES = ("slicer", "PySide6")


def add_install_option(parser: ArgumentParser) -> None:
    parser.add_argument("--install", action="store_true", help="set up the window's Python, if needed, without asking")


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY"))


def prepare_window(install: bool = False) -> bool:
    """Return whether the window can open. If it has no Python yet, offer to install one, or do so if `install`."""
    from EviGroundLib import environments
    from EviGroundLib.evidence.progress import progress_range

    if not has_display():
        return False
    directory = environments.get_environment_directory("viewer")
    if _can_import_window() or environments.is_environment_ready(directory, environments.VIEWER_SPEC):
        return True
    description = (
        f"The window needs slicer-core and PySide6 in a Python {environments.SLICER_PYTHON_VERSION} of its own: "
        f"about 1.5 GB in {directory}, from conda-forge and PyPI."
    )
    if not (install or ask_yes_or_no(f"{description}\nInstall it now?")):
        return False
    print(f"Installing the window's Python into {directory}", flush=True)
    with progress_range(show_progress):
        environments.install_viewer()
    return True


def open_window(path: Path | None = None, sample: bool = False, install: bool = False) -> None:
    """Show the window until the user closes it. The models always run in this Python."""
    if not has_display():
        raise InputError("The viewer needs a display, and DISPLAY is not set.")
    if not prepare_window(install):
        raise InputError("The window needs a Python of its own. Answer yes, or give --install, to set that up.")
    if _can_import_window():
        from EviGroundLib.viewer.standalone.window import run_viewer

        run_viewer(path, sample=sample)
    else:
        _run_in_viewer_environment(["demo"] if sample else ["view", *(["--", str(path)] if path else [])])


def _can_import_window() -> bool:
    return all(importlib.util.find_spec(module) for module in _WINDOW_MODULES)


def _run_in_viewer_environment(arguments: list[str]) -> None:
    from EviGroundLib.environments import get_environment_directory, get_python_executable
    from EviGroundLib.models.external.registry import export_plugin_cards
    from EviGroundLib.worker.client import WORKER_PYTHON_VARIABLE, build_python_arguments

    directory = get_environment_directory("viewer")
    if WORKER_PYTHON_VARIABLE in os.environ and Path(sys.prefix).resolve() == directory:
        raise InputError(f"{directory} lacks slicer-core or PySide6. Delete that directory, and try again.")
    code = "from EviGroundLib.cli import main; sys.exit(main())"
    command = [str(get_python_executable(directory)), "-I", *build_python_arguments(code), *arguments]
    variables = {WORKER_PYTHON_VARIABLE: sys.executable, **os.environ, **export_plugin_cards()}
    status = subprocess.call(command, env=variables)
    if status:
        sys.exit(status)
