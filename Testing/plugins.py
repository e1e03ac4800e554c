"""Phantom models, registered through the entry point as another package's would be.

The first voxel of a scan can select a failure. The models log their events to the file that `LOG_VARIABLE` names.
"""

import multiprocessing
import os
import site
import time
import venv
from dataclasses import replace
from pathlib import Path

import psutil

from EviGroundLib.cli import main
from EviGroundLib.core.candidates import Kind
from EviGroundLib.evidence.interfaces import Anatomy
from EviGroundLib.evidence.outside import Card, Role
from EviGroundLib.evidence.outside.cards import NON_COMMERCIAL
from EviGroundLib.evidence.progress import tell
from EviGroundLib.imaging import Volume
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.models.external.installation import Installation, get_weights_directory
from phantoms import CENTRES, Phantom, ball, nodule

LOG_VARIABLE = "EVIGROUND_TEST_LOG"
SUCCEEDS, RAISES, DIES, STALLS, FORKS, FILLS_GPU = range(40, 46)
TIMEOUT_SECONDS = 200
CHEST = Phantom(nodule("RUL", 10), nodule("LLL", 44))
TRUE_REPORT = "A 10 mm nodule in the right upper lobe. A 44 mm mass in the left lower lobe."
SWAPPED_REPORT = "A 10 mm nodule in the left upper lobe. A 44 mm mass in the right lower lobe."
SHORT_REPORT = "A 10 mm nodule in the right upper lobe."

phantom = Card("phantom", "knows the phantom", "1", "CC0", (Role.ANATOMY, Role.LESIONS), "plugins:PhantomModel")
lobes = replace(phantom, name="lobes", roles=(Role.ANATOMY,))
isolated = replace(phantom, name="isolated", kinds=(Kind.FOCAL,), cautions=(NON_COMMERCIAL,))
prompted = replace(isolated, name="prompted", roles=(Role.SENTENCES,), kinds=tuple(Kind))
combined = replace(phantom, name="combined", roles=(*phantom.roles, Role.SENTENCES))
generator = replace(isolated, name="generator", roles=(Role.REPORT,))


class OutOfMemoryError(RuntimeError):
    """Has the name and base class of torch's error."""


class PhantomModel:
    def __init__(self, weights_directory):
        log_event("load")

    def label(self, scan):
        log_event("label")
        behavior = scan.array[0, 0, 0]
        if behavior == RAISES:
            raise ZeroDivisionError("a bug in the model")
        if behavior == DIES:
            os._exit(3)
        if behavior in (STALLS, FORKS) and not get_logged_pids("stall"):
            if behavior == FORKS:  # as nnU-Net does
                child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(300,))
                child.start()
                log_event("child", child.pid)
            log_event("stall")
            tell(0.5, "Stalling")
            time.sleep(300)
        if behavior == FILLS_GPU and os.environ.get("CUDA_VISIBLE_DEVICES") != "-1":
            raise OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 GiB")
        anatomy = CHEST.label(scan)
        return Anatomy({lobe: mask.resample_to(scan.grid) for lobe, mask in anatomy.lobes.items()}, anatomy.territory)

    def detect(self, scan, anatomy):
        print("a library's log, with no line terminator", end="", flush=True)
        return [replace(detection, mask=detection.mask.resample_to(scan.grid)) for detection in CHEST.detections]

    def ground(self, scan, sentences):
        """Return the same mask for either side, as real sentence models tend to."""
        log_event("ground")
        tell(0.5, "Tile 1 of 2")
        diameters = [0 if "hernia" in sentence else 10 for sentence in sentences]
        return [(ball(CENTRES["RUL"], diameter).resample_to(scan.grid), 0.9) for diameter in diameters]

    def write(self, scan, on_text):
        on_text(SWAPPED_REPORT[:10])
        return SWAPPED_REPORT


def log_event(event, pid=None):
    with Path(os.environ[LOG_VARIABLE]).open("a") as file:
        print(event, pid or os.getpid(), file=file)


def get_logged_pids(event):
    """Return the ID of the process for each time that `event` was logged."""
    lines = Path(os.environ[LOG_VARIABLE]).read_text().splitlines()
    return [int(line.split()[1]) for line in lines if line.startswith(event)]


def wait_until(condition):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def write_scan(path, behavior=SUCCEEDS):
    array = CHEST.scan.array.copy()
    array[0, 0, 0] = behavior
    path.parent.mkdir(parents=True, exist_ok=True)
    write_volume_file(Volume(array, CHEST.scan.grid), path)
    return path


def register_plugins(directory, monkeypatch, **extra_entry_points):
    """Register the cards in this process and in its children. Models are installed under `directory`."""
    entry_points = {name: f"plugins:{name}" for name, value in globals().items() if isinstance(value, Card)}
    lines = [f"{name}={target}" for name, target in (entry_points | extra_entry_points).items()]
    metadata_directory = directory / "phantoms-1.dist-info"
    metadata_directory.mkdir(parents=True, exist_ok=True)
    (metadata_directory / "METADATA").write_text("Name: phantoms\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text("\n".join(["[eviground.models]", *lines]))
    (directory / "events.log").touch()
    test_directory = Path(__file__).parent
    monkeypatch.syspath_prepend(directory)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, [directory, test_directory, test_directory.parent])))
    monkeypatch.setenv(LOG_VARIABLE, str(directory / "events.log"))
    monkeypatch.setenv("EVIGROUND_MODELS", str(directory / "models"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def create_venv(directory):
    """Create a virtual environment that imports this environment's packages and this module. Return its Python."""
    venv.create(directory, symlinks=True)
    paths = [*site.getsitepackages(), str(Path(__file__).parent)]
    (next(directory.glob("lib/*/site-packages")) / "shared.pth").write_text("\n".join(paths))
    return directory / "bin" / "python"


def install_models(python, *names):
    for name in names:
        assert main(["models", "install", name, "--accept", "--python", str(python)]) == 0


def mark_installed(python, *cards):
    """Like `install_models`, without the process that checks the environment."""
    for card in cards:
        get_weights_directory(card).mkdir(parents=True)
        Installation(version=card.pinned_version, python=str(python), variables={}, consented=card.cautions).save(card)
