import io
import subprocess
import sys
import tomllib
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from EviGroundLib import environments
from EviGroundLib.cli import window
from EviGroundLib.environments import EnvironmentSpec, create_environment, is_environment_ready
from EviGroundLib.errors import InputError, InstallError

PROJECT_DIRECTORY = Path(__file__).parents[1]


@pytest.fixture
def wheel_directory(tmp_path, monkeypatch):
    """The only source of packages for pip."""
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setenv("EVIGROUND_ENVIRONMENTS", str(tmp_path / "environments"))
    return tmp_path


def write_wheel(directory, name, version="1", requirement=None):
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    if requirement:
        metadata += f"Requires-Dist: {requirement}\n"
    with zipfile.ZipFile(directory / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}/__init__.py", "")
        wheel.writestr(f"{name}-{version}.dist-info/METADATA", metadata)
        wheel.writestr(f"{name}-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{name}-{version}.dist-info/RECORD", "")


def test_create_environment_installs_python_from_conda_forge_and_resumes_after_failure(wheel_directory, monkeypatch):
    monkeypatch.setenv("PYTHONHOME", sys.base_prefix)  # as Slicer's launcher does
    directory = wheel_directory / "environment"
    spec = EnvironmentSpec(python_version="3.12", requirements=("example",))
    with pytest.raises(InstallError, match=r"pip failed.*example"):
        create_environment(directory, spec)
    assert not is_environment_ready(directory, spec)

    write_wheel(wheel_directory, "example")
    python = create_environment(directory, spec)
    code = "import example, sys; print(sys.version_info[:2])"
    assert subprocess.check_output([python, "-I", "-c", code], text=True).strip() == "(3, 12)"
    assert is_environment_ready(directory, spec)
    assert not is_environment_ready(directory, replace(spec, requirements=("example", "other")))
    assert not is_environment_ready(directory, replace(spec, python_version="3.13"))


def test_require_highdicom_installs_it_without_pyjpegls(wheel_directory, monkeypatch):
    write_wheel(wheel_directory, "highdicom", version="9", requirement="pyjpegls")
    monkeypatch.setattr(environments.importlib.util, "find_spec", lambda name: None)
    monkeypatch.setattr(sys, "path", list(sys.path))
    environments.require_highdicom()
    assert Path(sys.path[-1], "highdicom", "__init__.py").exists()


def test_viewer_requirements_match_pyproject():
    project = tomllib.loads((PROJECT_DIRECTORY / "pyproject.toml").read_text())["project"]
    declared = [*project["dependencies"], *project["optional-dependencies"]["viewer"]]
    assert set(environments.VIEWER_SPEC.requirements) <= {requirement.partition(";")[0] for requirement in declared}


@pytest.mark.parametrize(("answer", "expected_install_count"), [("yes", 1), ("no", 0)])
def test_prepare_window_installs_only_with_consent(wheel_directory, monkeypatch, answer, expected_install_count):
    terminal = io.StringIO(answer + "\n")
    terminal.isatty = lambda: True
    installs = []
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr(sys, "stdin", terminal)
    monkeypatch.setattr(window, "_can_import_window", lambda: False)
    monkeypatch.setattr(environments, "install_viewer", lambda: installs.append(True))
    assert window.prepare_window() == bool(expected_install_count)
    assert len(installs) == expected_install_count


def test_open_window_without_terminal_names_install_option(wheel_directory, monkeypatch):
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr(window, "_can_import_window", lambda: False)
    with pytest.raises(InputError, match="--install"):
        window.open_window()
