"""Set up a virtual environment in the checkout, and run the demo or the checks in it.

python scripts/run.py demo [-o STUDY]
python scripts/run.py test [PYTEST OPTIONS]
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROJECT_DIRECTORY = Path(__file__).resolve().parent.parent
VENV_DIRECTORY = PROJECT_DIRECTORY / ".venv"
BIN_DIRECTORY = VENV_DIRECTORY / ("Scripts" if os.name == "nt" else "bin")
PYTHON = BIN_DIRECTORY / ("python.exe" if os.name == "nt" else "python")
MIN_PYTHON_VERSION = (3, 12)
VIEWER_TEST_DIRECTORY = "Testing/viewer"
VIEWER_TEST_REQUIREMENTS = ["pytest>=9", "psutil", "nibabel"]
VIEWER_DEBIAN_PACKAGES = """
    libgl1 libgl1-mesa-dri libglx-mesa0 libegl1 libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1
    libxcb-shape0 libxcb-xinerama0 libxcb-image0 libxcb-render-util0 libdbus-1-3 libfontconfig1 fonts-dejavu-core
""".split()  # noqa: SIM905
PYTEST_NO_TESTS_STATUS = 5


def run_command(*command: object, cwd: Path | None = PROJECT_DIRECTORY) -> None:
    """Run `command`, and exit with its status if it fails."""
    status = subprocess.call([str(part) for part in command], cwd=cwd)
    if status:
        sys.exit(status)


def run_in_parallel(commands: list[list]) -> list[int]:
    """Run `commands` and return their exit statuses. All but the first print their output when the first has ended."""
    first_command, *other_commands = commands
    with ThreadPoolExecutor() as executor:
        options = {"cwd": PROJECT_DIRECTORY, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        futures = [executor.submit(subprocess.run, command, **options) for command in other_commands]
        statuses = [subprocess.call(first_command, cwd=PROJECT_DIRECTORY)]
        for future in futures:
            sys.stdout.buffer.write(future.result().stdout)
            statuses.append(future.result().returncode)
    return statuses


def install_debian_packages(packages: list[str]) -> None:
    """Install the missing `packages` with apt. Other desktop systems already have these libraries."""
    if not shutil.which("apt-get"):
        return
    query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n"]
    statuses = subprocess.check_output(query, text=True).splitlines()
    missing_packages = [name for name in packages if f"{name} installed" not in statuses]
    if not missing_packages:
        return
    print("Installing system packages:", *missing_packages, flush=True)
    sudo = ["sudo"] if os.geteuid() else []
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    run_command(*apt, "update")
    run_command(*apt, "install", "--yes", "--no-install-recommends", *missing_packages)


def install_project(extra: str) -> None:
    """Install the checkout with `extra` into the virtual environment, unless that is up to date."""
    requirements = (PROJECT_DIRECTORY / "pyproject.toml").read_bytes() + sys.version.encode()
    stamp_file = VENV_DIRECTORY / f"{extra}-{hashlib.sha256(requirements).hexdigest()[:12]}"
    if stamp_file.exists():
        return
    if not is_venv_current():
        if sys.base_prefix == "/usr":  # Debian packages the venv module separately
            install_debian_packages([f"python3.{sys.version_info.minor}-venv"])
        venv.create(VENV_DIRECTORY, clear=True, with_pip=True)
    print("Installing Python packages into", VENV_DIRECTORY, flush=True)
    run_command(PYTHON, "-m", "pip", "install", "--quiet", "--no-compile", "--editable", f".[{extra}]")
    stamp_file.touch()


def is_venv_current() -> bool:
    """Return whether the virtual environment has pip and was created by this minor version of Python."""
    if not shutil.which("pip", path=BIN_DIRECTORY):
        return False
    config = (VENV_DIRECTORY / "pyvenv.cfg").read_text(encoding="utf-8")
    return f"version = {sys.version_info.major}.{sys.version_info.minor}." in config


def create_viewer_test_environment() -> str:
    """Create the window's Python 3.12 environment with pytest in it, and return its executable."""
    code = f"from EviGroundLib.environments import install_viewer; print(install_viewer({VIEWER_TEST_REQUIREMENTS}))"
    print("Checking the Python environment of the viewer tests", flush=True)
    return subprocess.check_output([PYTHON, "-c", code], cwd=PROJECT_DIRECTORY, encoding="utf-8").strip()


def run_demo(options: list[str]) -> None:
    if os.environ.get("DISPLAY"):
        install_debian_packages(VIEWER_DEBIAN_PACKAGES)
    install_project("viewer")
    run_command(BIN_DIRECTORY / "eviground", "demo", "--install", *options, cwd=None)


def run_checks(pytest_options: list[str]) -> None:
    java_packages = [] if shutil.which("java") else ["default-jre-headless"]
    install_debian_packages([*VIEWER_DEBIAN_PACKAGES, "xvfb", "xauth", "chromium", "dicom3tools", *java_packages])
    install_project("dev")
    viewer_python = create_viewer_test_environment()
    run_command(BIN_DIRECTORY / "ruff", "check")
    run_command(BIN_DIRECTORY / "ruff", "format", "--check")
    run_command(BIN_DIRECTORY / "mypy")
    run_command(BIN_DIRECTORY / "lint-imports", "--no-cache")
    run_tests(viewer_python, pytest_options)


def add_xvfb(command: list, index: int) -> list:
    """Give `command` a virtual display. Parallel commands search for a free one from different numbers."""
    if not shutil.which("xvfb-run"):
        return command
    screen = "--server-args=-screen 0 1600x1000x24"
    return ["xvfb-run", f"--server-num={100 * (index + 1)}", "--auto-servernum", screen, *command]


def run_tests(viewer_python: str, pytest_options: list[str]) -> None:
    """Run the viewer's tests on `viewer_python`, with the worker on the main Python, and all others on the latter."""
    os.environ["EVIGROUND_WORKER_PYTHON"] = str(PYTHON)
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # the two runs share the cores
    paths = [option for option in pytest_options if Path(option).parts[:1] == ("Testing",)]
    flags = [option for option in pytest_options if option not in paths]
    viewer_paths = [path for path in paths if Path(path).is_relative_to(VIEWER_TEST_DIRECTORY)]
    main_paths = [path for path in paths if path not in viewer_paths]
    commands = []
    if main_paths or not paths:
        commands.append([PYTHON, "-m", "pytest", f"--ignore={VIEWER_TEST_DIRECTORY}", *flags, *main_paths])
    if viewer_paths or not paths:
        commands.append([viewer_python, "-m", "pytest", *flags, *(viewer_paths or [VIEWER_TEST_DIRECTORY])])
    statuses = run_in_parallel([add_xvfb(command, index) for index, command in enumerate(commands)])
    # An option such as -k may select the tests of only one of the two runs.
    sys.exit(max((status for status in statuses if status != PYTEST_NO_TESTS_STATUS), default=PYTEST_NO_TESTS_STATUS))


def main() -> None:
    if sys.version_info < MIN_PYTHON_VERSION:
        sys.exit(f"EviGround needs Python 3.12 or later, preferably 3.15. This is {sys.version.split()[0]}.")
    commands = {"demo": run_demo, "test": run_checks}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    os.environ.setdefault("EVIGROUND_ENVIRONMENTS", str(VENV_DIRECTORY / "environments"))
    commands[sys.argv[1]](sys.argv[2:])


if __name__ == "__main__":
    main()
