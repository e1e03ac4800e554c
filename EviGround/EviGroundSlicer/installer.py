"""Chooses the Python in which the models run, and installs the packages that it needs."""

import importlib.util
import logging
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import qt
import slicer
import slicer.packaging
from packaging.requirements import Requirement
from slicer.i18n import tr as _

from EviGroundLib.environments import REPORT_FILE_REQUIREMENTS
from EviGroundLib.errors import InputError, InstallError
from EviGroundLib.language import load_report
from EviGroundLib.worker.client import Interpreter
from EviGroundLib.worker.protocol import Task

WORKER_PYTHON_SETTING = "EviGround/WorkerPython"
TORCH_VERSION_SPECIFIER = ">=2.5"
TORCH_REQUIREMENT = f"torch{TORCH_VERSION_SPECIFIER}"
MATPLOTLIB_REQUIREMENT = "matplotlib>=3.9"
# The first analysis also installs what figures need, so that there is only one prompt.
REQUIREMENTS_BY_TASK = {
    Task.ANALYSIS: (TORCH_REQUIREMENT, "safetensors>=0.4", MATPLOTLIB_REQUIREMENT),
    Task.FIGURE: (MATPLOTLIB_REQUIREMENT,),
    Task.INSTALL: ("py-rattler>=0.30",),
}
# Slicer and other extensions are built against the installed versions of these.
_PINNED_PACKAGES = ("numpy", "scipy", "simpleitk", "vtk", "pydicom", "pillow")

logger = logging.getLogger(__name__)


def get_worker_python() -> str:
    """Return the path of the Python that the user chose for the models, or "" for Slicer's own."""
    return str(qt.QSettings().value(WORKER_PYTHON_SETTING) or "").strip().strip('"')


def set_worker_python(path: str) -> None:
    qt.QSettings().setValue(WORKER_PYTHON_SETTING, path)


def get_interpreter(task: Task) -> Interpreter:
    """Return the Python for `task`. If Slicer's own lacks packages, ask once and install them."""
    worker_python = get_worker_python()
    if worker_python:
        # Another Python cannot start with Slicer's PYTHONHOME and library paths.
        return Interpreter(executable=worker_python, environment=slicer.util.startupEnvironment())
    ensure_packages(REQUIREMENTS_BY_TASK[task])
    return Interpreter(executable=shutil.which("PythonSlicer") or "PythonSlicer")


def load_report_file(path: Path) -> str:
    """Return the text of a report file. If Slicer lacks the reader of its format, ask and install the readers."""
    try:
        return load_report(path)
    except InputError as error:
        if not isinstance(error.__cause__, ImportError):
            raise
    ensure_packages(REPORT_FILE_REQUIREMENTS)
    importlib.invalidate_caches()
    return load_report(path)


def ensure_packages(requirements: Sequence[str]) -> None:
    """Install the missing `requirements` into Slicer's Python, with the user's consent."""
    missing = [requirement for requirement in requirements if not slicer.packaging.pip_check(Requirement(requirement))]
    if not missing:
        return
    if TORCH_REQUIREMENT in missing:
        _require_platform_with_torch()
    names = ", ".join(Requirement(requirement).name for requirement in missing)
    _require_consent(names, includes_torch=TORCH_REQUIREMENT in missing)
    if TORCH_REQUIREMENT in missing and importlib.util.find_spec("PyTorchUtils"):
        _install_torch_with_extension()
    try:
        _install_with_pip(missing)
    except subprocess.CalledProcessError as error:
        message = _("pip could not install {}. Its log, with the cause, is in Slicer's Python console.")
        raise InstallError(message.format(names)) from error


def _require_platform_with_torch() -> None:
    if sys.platform == "darwin" and platform.machine() == "x86_64":
        raise InstallError(
            _(
                "This Slicer is an Intel (x86-64) program, and PyTorch for Intel macOS ends at version 2.2.2, which "
                "does not work with Slicer's NumPy. Install EviGround into another Python (on Apple silicon, a native "
                "one; on an Intel Mac, one with conda-forge's pytorch), and enter its path under Settings."
            )
        )


def _require_consent(package_names: str, includes_torch: bool) -> None:
    question = _("EviGround needs {}, which will be downloaded into Slicer's Python.").format(package_names)
    if includes_torch:
        question += " " + _("torch can take several gigabytes.")
    question += " " + _("Slicer's numpy, VTK and SimpleITK stay as they are.\n\nInstall now?")
    if not slicer.util.confirmOkCancelDisplay(question, _("Install for EviGround")):
        message = _("EviGround needs {}. Try again to install, or name another Python under Settings.")
        raise InstallError(message.format(package_names))


def _install_torch_with_extension() -> None:
    """Let the PyTorch extension choose the build that suits this computer's GPU."""
    from PyTorchUtils import PyTorchUtilsLogic

    try:
        with slicer.util.WaitCursor():
            PyTorchUtilsLogic().installTorch(askConfirmation=False, torchVersionRequirement=TORCH_VERSION_SPECIFIER)
    except (subprocess.CalledProcessError, ImportError, OSError) as error:
        # It downloads from download.pytorch.org, which a network with only a PyPI mirror blocks.
        logger.warning("The PyTorch extension did not install torch (%s). pip will install the default build.", error)


def _install_with_pip(requirements: list[str]) -> None:
    pins = [
        f"{distribution.name}=={distribution.version}"
        for distribution in metadata.distributions()
        if (distribution.name or "").lower() in _PINNED_PACKAGES
    ]
    with tempfile.TemporaryDirectory() as directory:
        constraints_path = Path(directory, "constraints.txt")
        constraints_path.write_text("\n".join(pins), encoding="utf-8")
        slicer.packaging.pip_ensure(
            requirements, constraints_path, prompt_install=False, requester="EviGround", skip_in_testing=False
        )
