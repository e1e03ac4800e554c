"""Input past a stated limit is refused at once, by a process that could not hold it."""

import subprocess
import sys

import pydicom
import pytest

from phantoms import write_dicom

resource = pytest.importorskip("resource")
NRRD = "NRRD0004\ntype: short\ndimension: {}\nsizes: {}\nkinds: {}\nendian: little\nencoding: gzip\n\n"
SPACE = "domain domain domain"


def limit_resources():
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


def get_error_message(*arguments, cwd):
    command = [sys.executable, "-m", "EviGroundLib", "inspect", *arguments, "-o", "study"]
    result = subprocess.run(command, cwd=cwd, preexec_fn=limit_resources, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n"), (cwd / "study").exists()) == (2, 1, False), result.stderr
    return result.stderr


@pytest.fixture(autouse=True)
def single_thread(monkeypatch):
    """Each thread's buffers count against the memory limit."""
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")


@pytest.mark.parametrize("shape", [(3, "2048 2048 2048", SPACE), (4, "9000 512 512 300", f"list {SPACE}")])
def test_inspect_refuses_too_many_voxels(tmp_path, shape):
    (tmp_path / "ct.nrrd").write_text(NRRD.format(*shape))
    assert "the limit is 1,500,000,000" in get_error_message("ct.nrrd", cwd=tmp_path)


def test_inspect_refuses_too_large_series(chest, tmp_path):
    for path in write_dicom(chest.scan, tmp_path / "ct", range(3)).iterdir():
        image = pydicom.dcmread(path)
        image.Rows = image.Columns = 60_000
        image.save_as(path)
    assert "the limit is" in get_error_message("ct", cwd=tmp_path)


def test_inspect_refuses_too_long_report(chest_file):
    with chest_file.with_name("report.txt").open("wb") as file:
        file.truncate(4 * 2**30)
    assert "larger than 20 MB" in get_error_message(chest_file, "--report", "report.txt", cwd=chest_file.parent)


def test_inspect_refuses_too_many_sentences(chest_file):
    chest_file.with_name("report.txt").write_text("No nodule. " * 15_000)
    assert "the limit is 2,000" in get_error_message(chest_file, "--report", "report.txt", cwd=chest_file.parent)
