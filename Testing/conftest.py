import os
import uuid
from pathlib import Path

import pytest

from EviGroundLib import inspect
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.resources import SAMPLE_CT, SAMPLE_REFERENCE, SAMPLE_REPORT
from phantoms import Phantom, effusion, nodule, opacity


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Keeps rescued studies and Qt's settings out of the user's own directories."""
    directory = tmp_path_factory.getbasetemp() / "home" / str(uuid.uuid4())
    monkeypatch.setenv("EVIGROUND_STUDIES", str(directory))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(directory.parent))
    return directory


@pytest.fixture(scope="session")
def chest():
    """A 10 mm nodule in the RUL, a 44 mm mass in the LLL, ground glass in the RLL and a right effusion."""
    return Phantom(nodule("RUL", 10), nodule("LLL", 44), opacity("RLL"), effusion("right"))


@pytest.fixture
def chest_file(chest, tmp_path):
    write_volume_file(chest.scan, tmp_path / "chest.nii.gz")
    return tmp_path / "chest.nii.gz"


@pytest.fixture(scope="session")
def sample_directory(tmp_path_factory):
    """The sample's study, from the bundled weights."""
    directory = tmp_path_factory.mktemp("sample") / "study"
    inspect(SAMPLE_CT, SAMPLE_REPORT, [SAMPLE_REFERENCE], directory)
    return directory


@pytest.fixture
def samples():
    """Other projects' test files, which are not in this one: gives the directory that holds a file of that name."""
    if not (root := os.environ.get("EVIGROUND_SAMPLES")):
        pytest.skip("EVIGROUND_SAMPLES does not name a directory of public sample files")
    return lambda name: next(Path(root).rglob(name)).parent
