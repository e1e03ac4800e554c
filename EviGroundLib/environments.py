"""Python environments for the parts that cannot run on the main Python: the standalone window and external models.

py-rattler installs a Python from conda-forge, and that Python's pip installs the packages. pip's own settings apply.
"""

import asyncio
import importlib
import importlib.util
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from EviGroundLib.errors import InstallError
from EviGroundLib.evidence.progress import tell
from EviGroundLib.worker.client import CREATE_NO_WINDOW

ENVIRONMENTS_DIRECTORY_VARIABLE = "EVIGROUND_ENVIRONMENTS"
SLICER_PYTHON_VERSION = "3.12"
CONDA_CHANNEL = "conda-forge"
_SPEC_FILE_NAME = "eviground-environment.json"
_MAX_CAUSE_LENGTH = 300

REPORT_FILE_REQUIREMENTS = (
    "charset-normalizer>=3.4",
    "mammoth>=1.11",
    "inscriptis>=2.6",
    "pypdf>=6",
    "striprtf>=0.0.29",
)
HIGHDICOM_REQUIREMENT = "highdicom>=0.27"


@dataclass(frozen=True)
class EnvironmentSpec:
    python_version: str
    requirements: tuple[str, ...]


VIEWER_SPEC = EnvironmentSpec(
    python_version=SLICER_PYTHON_VERSION,
    requirements=(
        "slicer-core>=5.12.4,<5.13",
        "PySide6-Essentials>=6.8",
        "numpy>=2",
        "scipy>=1.15",
        "SimpleITK>=2.4",
        "pydicom>=3.0.1",
        "pillow>=10.4",
        HIGHDICOM_REQUIREMENT,
        *REPORT_FILE_REQUIREMENTS,
    ),
)


def get_environment_directory(name: str) -> Path:
    parent_directory = os.environ.get(ENVIRONMENTS_DIRECTORY_VARIABLE) or Path.home() / ".eviground" / "environments"
    return Path(parent_directory).resolve() / name


def get_python_executable(directory: Path) -> Path:
    return directory / "python.exe" if os.name == "nt" else directory / "bin" / "python"


def is_environment_ready(directory: Path, spec: EnvironmentSpec) -> bool:
    """Return whether an installation into `directory` has finished with at least the requirements of `spec`."""
    installed_spec = _load_spec(directory)
    if installed_spec is None or installed_spec.python_version != spec.python_version:
        return False
    return set(spec.requirements) <= set(installed_spec.requirements) and get_python_executable(directory).exists()


def create_environment(directory: Path, spec: EnvironmentSpec) -> Path:
    """Create or update the environment in `directory`, and return its Python executable."""
    python = get_python_executable(directory)
    if is_environment_ready(directory, spec):
        return python
    installed_spec = _load_spec(directory)
    if installed_spec is None or installed_spec.python_version != spec.python_version or not python.exists():
        tell(0, f"Installing Python {spec.python_version}")
        _install_python(directory, spec.python_version)
        _save_spec(directory, replace(spec, requirements=()))
    # Without -I, pip would count the packages in the user's own site directory as installed.
    _run_pip([str(python), "-I"], spec.requirements)
    _save_spec(directory, spec)
    return python


def install_viewer(extra_requirements: Sequence[str] = ()) -> Path:
    """Create or update the environment of the standalone window, and return its Python executable."""
    spec = replace(VIEWER_SPEC, requirements=(*VIEWER_SPEC.requirements, *extra_requirements))
    return create_environment(get_environment_directory("viewer"), spec)


def require_highdicom() -> None:
    """Make `highdicom` importable, by installing it without its dependencies if it is missing.

    It requires pyjpegls, which has no wheel for Python 3.14 or later, so it cannot be a dependency there. It uses
    pyjpegls only to write JPEG-LS, which EviGround does not.
    """
    if importlib.util.find_spec("highdicom"):
        return
    directory = get_environment_directory("highdicom")
    if not (directory / "highdicom").is_dir():
        print(f"Installing highdicom, which writes DICOM, into {directory}", file=sys.stderr)
        try:
            _run_pip([sys.executable], [HIGHDICOM_REQUIREMENT], ["--no-deps", "--target", str(directory)])
        except InstallError as error:
            raise InstallError(f"DICOM export needs 'pip install --no-deps highdicom', but {error}") from error
    sys.path.append(str(directory))
    importlib.invalidate_caches()


def get_isolated_variables() -> dict[str, str]:
    """Return this process's environment variables, without those that would break a different Python."""
    excluded_names = ["PYTHONPATH", "PYTHONHOME"]
    if "PYTHONHOME" in os.environ:  # Slicer's launcher sets it, and puts Slicer's own libpython on these paths
        excluded_names += ["LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"]
    return {name: value for name, value in os.environ.items() if name not in excluded_names}


def _install_python(directory: Path, python_version: str) -> None:
    import rattler

    async def solve_and_install() -> None:
        specs = [f"python={python_version}", "pip"]
        records = await rattler.solve([CONDA_CHANNEL], specs, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, directory, show_progress=False)

    shutil.rmtree(directory, ignore_errors=True)
    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's errors have no base class of their own
        cause = " ".join(str(error).split())[:_MAX_CAUSE_LENGTH]
        raise InstallError(f"Python {python_version} could not be installed from {CONDA_CHANNEL}: {cause}") from error


def _run_pip(python_command: list[str], requirements: Sequence[str], options: Sequence[str] = ()) -> None:
    pip_options = ["--no-input", "--no-user", "--no-compile", "--disable-pip-version-check", *options]
    output_lines = []
    with subprocess.Popen(
        [*python_command, "-P", "-X", "utf8", "-m", "pip", "install", *pip_options, "--", *requirements],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=get_isolated_variables() | {"PIP_REQUIRE_VIRTUALENV": "0"},
        encoding="utf-8",
        errors="replace",
        creationflags=CREATE_NO_WINDOW,
    ) as process:
        for line in process.stdout or ():
            output_lines.append(line.strip())
            if line.startswith("Collecting"):
                tell(0.2, " ".join(line.split()[:2]))
            elif line.startswith("Installing"):
                tell(0.7, "Installing the packages")
    if process.returncode:
        error_lines = [line for line in output_lines if line.lower().startswith("error")] or output_lines[-1:]
        cause = "".join(error_lines[:1])[:_MAX_CAUSE_LENGTH]
        raise InstallError(f"pip failed with status {process.returncode}: {cause}")


def _load_spec(directory: Path) -> EnvironmentSpec | None:
    try:
        stored = json.loads((directory / _SPEC_FILE_NAME).read_bytes())
    except (OSError, ValueError):
        return None
    return EnvironmentSpec(python_version=stored["python_version"], requirements=tuple(stored["requirements"]))


def _save_spec(directory: Path, spec: EnvironmentSpec) -> None:
    (directory / _SPEC_FILE_NAME).write_text(json.dumps(asdict(spec), indent=1), encoding="utf-8")
