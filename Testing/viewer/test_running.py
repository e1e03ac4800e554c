"""Running the real worker from the real window."""

import itertools
import tempfile
import time

import pytest
from PySide6.QtCore import QTimer

from EviGroundLib.worker.client import Interpreter


@pytest.fixture
def list_temporary_directories(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return lambda: list(tmp_path.glob("eviground-*"))


def start_sample(reader):
    """Start to run the sample, and return the worker's process."""
    reader.press_button(reader.panel.files.sample_button)
    reader.wait_for_job()
    reader.press_button(reader.panel.run_button)
    reader.wait_until(lambda: reader.state.job.fraction >= 0.1)
    return reader.session.jobs.model_worker._process


def test_sample_runs_without_blocking_window_and_click_adds_lesion(reader, list_temporary_directories):
    cpu_times = []
    timer = QTimer()
    timer.timeout.connect(lambda: cpu_times.append(time.thread_time()))
    start_sample(reader)
    timer.start(10)
    reader.wait_for_job()
    assert max(after - before for before, after in itertools.pairwise(cpu_times)) < 1
    reader.click_sentence("A spiculated 3 cm mass lies in the left lower lobe.")
    assert all("yellow" in reader.read_colors_near(view, reader.get_position(), 6) for view in reader.planes)
    assert not list_temporary_directories()

    reader.type_text("k")
    reader.click_point(reader.axial, reader.get_position())
    assert reader.state.candidate.source == "reader"
    assert reader.state.finding.reference.dice > 0.7


@pytest.mark.parametrize("action", ["cancel", "close"])
def test_ended_run_leaves_no_process_or_scan(reader, list_temporary_directories, action):
    process = start_sample(reader)
    if action == "cancel":
        reader.press_button(reader.panel.status_bar.cancel_button)
    else:
        reader.window.close()
    assert process.poll() is not None
    reader.wait_until(lambda: not list_temporary_directories())
    assert (reader.state.study, reader.state.error) == (None, None)


def test_killed_worker_shows_message(reader):
    start_sample(reader).kill()
    reader.wait_for_job()
    assert "stopped" in reader.panel.message.text()
    assert reader.panel.run_button.isEnabled()


def test_missing_python_is_named(reader, chest_file):
    reader.session.jobs.get_interpreter = lambda task: Interpreter("no-such-python")
    reader.open(chest_file)
    reader.run()
    assert "no-such-python cannot be started" in reader.panel.message.text()
