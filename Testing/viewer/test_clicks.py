"""Adding a lesion or a reference by clicks in the real window."""

import numpy as np
import pytest
from PySide6.QtCore import Qt

from EviGroundLib import save_study
from EviGroundLib.core.candidates import Kind
from EviGroundLib.errors import InputError
from EviGroundLib.evidence.interfaces import Detection
from EviGroundLib.imaging import Mask
from EviGroundLib.imaging.io.volume_files import write_volume_file
from phantoms import CENTRES, Phantom, ball, nodule
from reader import CONTROL

MISSED = "12 mm nodule in the left upper lobe."
LUL = np.array(CENTRES["LUL"])


def segment_lesion(scan, include_points_lps, exclude_points_lps, *_):
    """A sphere of 12 mm at each include point, less one of 8 mm at each exclude point."""
    if include_points_lps[-1][0] < -100:
        raise InputError("There is no lesion at that point.")
    mask = Mask.union([ball(point, 12, scan.grid) for point in include_points_lps])
    for point in exclude_points_lps:
        mask -= ball(point, 8, scan.grid)
    return Detection(Kind.FOCAL, mask, 0.9)


@pytest.fixture(autouse=True)
def study_with_missed_nodule(reader, tmp_path, monkeypatch):
    chest = Phantom()
    chest.scan.array[nodule("LUL", 12)[0].mask.within()] = 30
    write_volume_file(chest.scan, tmp_path / "ct.nii")
    save_study(chest.study(MISSED, path=tmp_path / "ct.nii"), tmp_path / "study")
    reader.open(tmp_path / "study")
    reader.scene.jump_to_point(LUL)
    monkeypatch.setattr(reader.session.jobs.model_worker, "segment_lesion", segment_lesion)
    monkeypatch.setattr(reader.session.jobs.model_worker, "load_models", lambda *arguments: None)


def test_click_adds_lesion_that_supports_sentence(reader):
    assert reader.state.finding.verdict == "not_found"
    reader.type_text("k")
    assert "Click a lesion" in reader.panel.click_prompt.text()
    reader.click_point(reader.axial, LUL)
    assert (reader.state.sentence.text, reader.state.finding.verdict) == (MISSED, "found")
    assert "Reader" in reader.results.details.legend.text()
    (candidate,) = reader.load_saved_study().analysis.candidates
    assert (candidate.source, candidate.measurements.long_axis_mm) == ("reader", pytest.approx(12, abs=2))
    reader.press_key(Qt.Key.Key_Z, CONTROL)
    assert reader.state.study.analysis.candidates == ()


def test_rejected_lesion_no_longer_supports_sentence(reader):
    reader.type_text("k")
    reader.click_point(reader.axial, LUL)
    reader.choose_menu_item(reader.panel.tools.lesion_menu, "Reject")
    assert reader.state.finding.verdict == "not_found"


def test_further_clicks_include_and_exclude(reader):
    reader.type_text("k")
    volumes_ml = []
    for offset_mm, modifiers in ((0, ()), (10, ()), (-4, (CONTROL,))):
        reader.click_point(reader.axial, np.add(LUL, (offset_mm, 0, 0)), *modifiers)
        (candidate,) = reader.state.study.analysis.candidates
        volumes_ml.append(candidate.measurements.volume_ml)
    assert volumes_ml[0] < volumes_ml[2] < volumes_ml[1]


def test_distant_click_starts_another_lesion_until_escape(reader):
    reader.type_text("k")
    reader.click_point(reader.axial, LUL)
    reader.click_point(reader.axial, (-60, 0, LUL[2]))
    reader.press_key(Qt.Key.Key_Escape)
    reader.click_point(reader.axial, (-60, 30, LUL[2]))
    assert [candidate.lobe for candidate in reader.state.study.analysis.candidates] == ["LUL", "RUL"]


def test_click_without_lesion_shows_message_and_keeps_tool(reader):
    reader.type_text("k")
    reader.click_point(reader.axial, (-110, 0, LUL[2]))
    assert reader.panel.message.text() == "There is no lesion at that point."
    reader.click_point(reader.axial, LUL)
    assert reader.state.finding.verdict == "found"


def test_click_starts_reference_that_brush_continues(reader):
    reader.panel.review.expander.click()
    reader.type_text("q")
    reader.click_point(reader.axial, LUL)
    (reference,) = reader.state.study.references
    assert reference.mask.centroid_lps == pytest.approx(LUL, abs=1)
    reader.type_text("b")
    reader.drag(reader.axial, LUL, np.add(LUL, (20, 0, 0)))
    study = reader.load_saved_study()
    assert study.references[0].mask.voxel_count > reference.mask.voxel_count
    assert study.analysis.candidates == ()
