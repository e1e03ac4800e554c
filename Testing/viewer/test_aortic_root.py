"""A TAVR model's risk and attention maps in the real window."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from EviGroundLib import open_study
from EviGroundLib.core.windows import CALCIUM_WINDOW, CONTRAST
from EviGroundLib.imaging import Volume
from EviGroundLib.pipeline.request import AnalysisResult, create_scan_source
from EviGroundLib.viewer.case import Case
from EviGroundLib.viewer.controllers import analysis
from EviGroundLib.viewer.mrml.registry import SUPPORT

STUDY_DIRECTORY = Path(__file__).parents[1] / "study" / "released" / "format-1-aortic-root"


@pytest.fixture
def study(reader):
    study = open_study(STUDY_DIRECTORY)
    grid = study.analysis.grid
    scan = Volume(np.linspace(-1000, 600, np.prod(grid.shape)).astype(np.int16).reshape(grid.shape), grid)
    study = replace(study, scan=create_scan_source(scan, None))
    reader.session.studies.open_case(Case("root", scan, None, study.original_references), study)
    reader.wait_until_idle()
    return study


def test_risk_and_word_maps_are_shown(reader, study, chest_file):
    box = reader.panel.aortic_root
    assert [bar.value() for bar in box.risk_bars] == [70, 20, 10]
    assert "Synthetic" in box.disclaimers.text()
    assert reader.scene.nodes.get(SUPPORT).GetDisplayNode().GetVisibility()
    assert reader.panel.widget.minimumSizeHint().width() < 370

    reader.click_sentence("No leaflet calcification.")
    assert reader.get_level_and_width() == (CALCIUM_WINDOW.level, CALCIUM_WINDOW.width)
    reader.click_text(box.report.widget, "annulus")
    assert reader.state.finding.claim.category == "annulus"
    assert reader.get_level_and_width() == (CONTRAST.level, CONTRAST.width)
    assert "yellow" in reader.read_colors_near(reader.axial, reader.get_position())

    reader.open(chest_file)
    assert (box.widget.isVisible(), reader.scene.nodes.get(SUPPORT)) == (False, None)


def test_model_receives_echo_clip_and_typed_sentence(reader, study, chest_file, tmp_path, monkeypatch):
    requests = []

    def analyze_scan(request, *_):
        requests.append(request)
        prediction = replace(study.analysis.aortic_root, inputs=request.aortic_root, report=request.report)
        return AnalysisResult(replace(study.analysis, aortic_root=prediction), request.report)

    monkeypatch.setattr(reader.session.jobs.model_worker, "analyze_scan", analyze_scan)
    monkeypatch.setattr(analysis, "get_model_roles", lambda model_id: [analysis.AORTIC_ROOT_ROLE])
    monkeypatch.setattr(analysis, "get_model_key", lambda model_id: "tavr")
    box = reader.panel.aortic_root
    assert box.inputs.isHidden()
    reader.session.analysis.select_models([str(tmp_path)])
    box.set_input("echo", tmp_path / "echo.dcm")
    assert not box.inputs.isHidden()
    reader.enter_sentence("The annulus measures 40 x 38 mm.")
    reader.wait_for_job()
    (request,) = requests
    assert request.aortic_root.echo == str(tmp_path / "echo.dcm")
    assert reader.state.study.sentences[-1].findings[0].verdict == "mismatch"

    reader.open(chest_file)
    assert reader.state.aortic_root_inputs.echo == ""
