import os
import sys

import pytest
from PySide6.QtWidgets import QApplication

from EviGroundLib import save_study
from EviGroundLib.pipeline.request import AnalysisResult
from reader import Reader


@pytest.fixture(scope="session")
def application():
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        pytest.skip("the viewer needs a display; the README's test command starts Xvfb")
    return QApplication.instance() or QApplication([])


@pytest.fixture
def reader(application, monkeypatch):
    slot_errors = []
    monkeypatch.setattr(sys, "excepthook", lambda error_type, error, traceback: slot_errors.append(error))
    reader = Reader()
    yield reader
    reader.close()
    if slot_errors:
        raise slot_errors[0]


@pytest.fixture
def open_report(reader, chest, chest_file, tmp_path):
    """A function that saves a study of the phantom with a report, opens it, and returns its directory."""

    def open_report(report, references=()):
        save_study(chest.study(report, references, chest_file), tmp_path / "study")
        reader.open(tmp_path / "study")
        assert reader.state.error is None
        return tmp_path / "study"

    return open_report


@pytest.fixture
def phantom_worker(reader, chest, monkeypatch):
    """Answers every analysis with the phantom's, without starting the worker."""

    def analyze_scan(request, *_):
        return AnalysisResult(chest.analysis, request.report)

    monkeypatch.setattr(reader.session.jobs.model_worker, "analyze_scan", analyze_scan)
