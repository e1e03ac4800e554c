"""Comparing with a prior CT in the real window."""

import pytest
from PySide6.QtCore import Qt

from EviGroundLib import save_study
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.pipeline.analysis import analyze_scan
from EviGroundLib.pipeline.prior.comparison import add_prior_study
from EviGroundLib.viewer.mrml.layouts import PRIOR_AXIAL_VIEW, PRIOR_LAYOUT, THREE_PLANE_LAYOUT
from phantoms import CENTRES, Phantom, nodule
from reader import CONTROL

NODULE = "14 mm nodule in the right upper lobe."
RESOLVED_POINT = CENTRES["LUL"]


@pytest.fixture(scope="module")
def current_chest():
    return Phantom(nodule("RUL", 14))


@pytest.fixture(scope="module")
def prior_chest():
    return Phantom(nodule("RUL", 8, shift=(0, 4, 6)), nodule("LUL", 10))


@pytest.fixture(scope="module")
def compared_study(current_chest, prior_chest, tmp_path_factory):
    prior = save_study(prior_chest.study("No effusion."), tmp_path_factory.mktemp("prior") / "study", prior_chest.scan)
    return add_prior_study(current_chest.study(NODULE), current_chest.scan, None, prior, "reader")


@pytest.fixture
def prior_view(reader, current_chest, compared_study, tmp_path):
    save_study(compared_study, tmp_path / "study", current_chest.scan)
    reader.open(tmp_path / "study")
    reader.wait_until_idle()
    return reader.views[PRIOR_AXIAL_VIEW]


def test_paired_lesion_is_shown_side_by_side(reader, prior_view):
    assert reader.scene.views.layout is PRIOR_LAYOUT
    assert "Since the prior: larger" in reader.get_details()
    position = reader.get_position()
    assert "green" in reader.read_colors_near(prior_view, position)
    reader.hover(prior_view, position)
    assert reader.read_corner_text(prior_view, "probe") == "30 HU"
    assert reader.read_corner_text(prior_view, "slice") == "Prior"


def test_views_scroll_zoom_and_window_together(reader, prior_view):
    start_offset = reader.axial.node.GetSliceOffset()
    reader.turn_wheel(prior_view, 3)
    assert reader.axial.node.GetSliceOffset() == pytest.approx(start_offset + 6)
    reader.turn_wheel(reader.axial, 3, modifiers=CONTROL)
    assert prior_view.node.GetFieldOfView()[0] == reader.axial.node.GetFieldOfView()[0]
    reader.choose_menu_item(reader.panel.tools.view_menu, "Soft tissue")
    assert reader.read_corner_text(prior_view, "window") == "W 350  L 40"
    reader.drag(prior_view, (0, 0, 0), (30, 0, 0))
    assert reader.read_corner_text(prior_view, "window") == reader.read_corner_text(reader.axial, "window")


def test_resolved_lesion_is_listed_and_shown_in_prior(reader, prior_view):
    box = reader.panel.follow_up
    assert box.summary.text() == "1 larger, 1 resolved"
    box.expander.click()
    assert "Lung-RADS 4B" in box.text_area.widget.toPlainText()
    reader.click_text(box.text_area.widget, "Resolved")
    assert reader.get_position() == pytest.approx(RESOLVED_POINT, abs=5)
    for view, expected in ((prior_view, "30 HU"), (reader.axial, "-850 HU")):
        reader.hover(view, reader.get_position())
        assert reader.read_corner_text(view, "probe") == expected


def test_prior_ct_is_analyzed_compared_and_undone(reader, current_chest, prior_chest, tmp_path, monkeypatch):
    worker = reader.session.jobs.model_worker
    monkeypatch.setattr(worker, "analyze_scan", lambda request, *_: analyze_scan(request, prior_chest.models))
    write_volume_file(prior_chest.scan, tmp_path / "earlier.nii")
    save_study(current_chest.study(NODULE), tmp_path / "study", current_chest.scan)
    reader.open(tmp_path / "study")
    reader.choose_next_path(tmp_path / "earlier.nii")
    reader.choose_menu_item(reader.panel.follow_up.prior_menu, "A CT file")
    reader.wait_until_idle()
    assert (reader.state.error, reader.scene.views.layout) == (None, PRIOR_LAYOUT)
    assert reader.panel.follow_up.summary.text() == "1 larger, 1 resolved"
    reader.restore_focus()
    reader.press_key(Qt.Key.Key_Z, CONTROL)
    assert reader.scene.views.layout is THREE_PLANE_LAYOUT
