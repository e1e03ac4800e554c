"""The mouse controls and the reading tools in the real window."""

from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QShortcut
from PySide6.QtTest import QTest

from EviGroundLib import save_study
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.pipeline.editing import assign_reference, create_study
from EviGroundLib.pipeline.request import create_scan_source
from EviGroundLib.study.analysis import ImageSeries
from phantoms import CENTRES, ball
from reader import CONTROL

MASS = "Left lung mass."
NODULE = "10 mm RUL nodule."
LLL = np.array(CENTRES["LLL"])
RUL = np.array(CENTRES["RUL"])


@pytest.fixture
def study_directory(open_report):
    return open_report(f"{MASS}\n{NODULE}")


def drag_from_center(view, button, offset):
    start = view.rect().center()
    QTest.mousePress(view, button, pos=start)
    QTest.mouseMove(view, start + offset)
    QTest.mouseRelease(view, button, pos=start + offset)


def test_view_shows_orientation_and_value_under_pointer(reader, study_directory):
    axial = reader.axial
    assert reader.map_to_view(axial, LLL).x() > axial.width() / 2
    assert [reader.read_corner_text(axial, name) for name in ("left", "right", "top")] == ["R", "L", "A"]
    reader.hover(axial, LLL)
    assert reader.read_corner_text(axial, "probe") == "30 HU"


def test_wheel_scrolls_by_slices_and_click_returns(reader, study_directory):
    start = reader.get_position()
    reader.turn_wheel(reader.axial, 3)
    assert reader.get_position() - start == pytest.approx([0, 0, 6])
    reader.click_sentence(MASS)
    assert reader.get_position() == pytest.approx(start)


def test_mouse_zooms_pans_and_changes_window(reader, study_directory):
    axial = reader.axial
    point = reader.map_to_view(axial, LLL)
    width_mm = axial.node.GetFieldOfView()[0]
    reader.turn_wheel(axial, 4, point, CONTROL)
    assert axial.node.GetFieldOfView()[0] < 0.7 * width_mm
    drag_from_center(axial, Qt.MouseButton.MiddleButton, QPoint(-40, 25))
    assert (reader.map_to_view(axial, LLL) - point - QPoint(-40, 25)).manhattanLength() <= 2
    drag_from_center(axial, Qt.MouseButton.LeftButton, QPoint(40, 20))
    assert reader.get_level_and_width() == pytest.approx((-525, 1650))


def test_zoom_key_centers_small_finding(reader, study_directory):
    reader.type_text("z")
    reader.click_sentence(NODULE)
    for view in reader.planes:
        assert (reader.map_to_view(view, reader.get_position()) - view.rect().center()).manhattanLength() <= 4
        assert min(view.node.GetFieldOfView()[:2]) == pytest.approx(110)


def test_small_nodule_has_ring_and_calipers_which_a_key_hides(reader, study_directory):
    reader.click_sentence(NODULE)
    position = reader.get_position()
    measurements = reader.state.candidate.measurements
    ring_point = position - (measurements.max_diameter_mm / 2 + 7, 0, 0)
    assert "red" in reader.read_colors_near(reader.axial, ring_point)
    assert "green" in reader.read_colors_near(reader.axial, position)
    caliper = reader.scene.nodes.get("Caliper 1")
    assert caliper.GetLineLengthWorld() == pytest.approx(measurements.long_axis_mm, abs=0.1)
    reader.type_text("h")
    assert reader.read_colors_near(reader.axial, position, radius_pixels=45) == {"gray"}
    reader.type_text("h")
    assert "red" in reader.read_colors_near(reader.axial, ring_point)


def test_ruler_measures_dragged_distance(reader, study_directory):
    position = reader.get_position()
    reader.type_text("d")
    assert reader.panel.tools.ruler_button.isChecked()
    reader.drag(reader.axial, position - (100, 30, 0), position - (70, -10, 0))
    (ruler,) = reader.scene.rulers.nodes
    assert ruler.GetMeasurement("length").GetValue() == pytest.approx(50, abs=0.7)
    assert not reader.panel.tools.ruler_button.isChecked()
    assert reader.get_level_and_width() == (-600, 1500)
    reader.type_text("d")
    reader.press_key(Qt.Key.Key_Escape)
    assert len(reader.scene.rulers.nodes) == 1
    reader.choose_menu_item(reader.panel.tools.view_menu, "Remove the rulers")
    assert reader.scene.rulers.nodes == []


def test_crosshair_links_views(reader, study_directory):
    point = np.array([-40, 20, reader.get_position()[2]])
    reader.type_text("x")
    reader.hover(reader.axial, point, Qt.KeyboardModifier.ShiftModifier)
    assert reader.get_position() == pytest.approx(point, abs=1)
    assert "yellow" in reader.read_colors_near(reader.planes[1], point + np.array([0, 0, 40]))


def test_slab_mip_shows_nodule_beyond_slice(reader, study_directory):
    reader.click_sentence(NODULE)
    reader.type_text("h")
    reader.turn_wheel(reader.axial, 5)
    lung_brightness = reader.read_pixels(reader.axial, RUL)[0, 0]
    reader.choose_menu_item(reader.panel.tools.view_menu, "Slab of 20")
    assert reader.read_pixels(reader.axial, RUL)[0, 0] > lung_brightness + 100
    reader.type_text("i")
    assert reader.read_pixels(reader.axial, RUL)[0, 0] == lung_brightness


def test_image_number_follows_and_moves_axial_slice(reader, chest, chest_file, tmp_path):
    analysis = replace(chest.analysis, series=ImageSeries(3, tuple(range(100, 0, -1))))
    cited = "Scar in the left upper lobe (series 3, image 20)."
    miscited = "Left lower lobe mass (series 3, image 10)."
    report = f"{NODULE}\n{cited}\n{miscited}"
    save_study(create_study(create_scan_source(chest.scan, chest_file), analysis, report), tmp_path / "s")
    reader.open(tmp_path / "s")
    box = reader.panel.tools.image_number
    assert box.value() == analysis.get_image_number(reader.get_position())
    assert f"Image {box.value()}" in reader.read_corner_text(reader.axial, "slice")
    box.setValue(1)
    assert reader.get_position()[2] == pytest.approx(99)
    reader.click_sentence(cited)
    assert (box.value(), reader.get_position()[2]) == (20, pytest.approx(61))
    reader.click_sentence(miscited)
    assert reader.get_position() == pytest.approx(LLL, abs=6.1)
    reader.click_text(reader.results.details.text_area.widget, "cited image")
    assert box.value() == 10


def test_key_jumps_to_distant_reference(reader, chest, chest_file, tmp_path):
    study = chest.study(NODULE, [Segment("x", "elsewhere", ball(CENTRES["LUL"], 10))], chest_file)
    save_study(assign_reference(study, study.sentences[0].findings[0], "R1", "a"), tmp_path / "study")
    reader.open(tmp_path / "study")
    reader.type_text("j")
    assert reader.get_position() == pytest.approx(CENTRES["LUL"], abs=2.1)
    assert reader.read_color(reader.axial, reader.get_position()) == "blue"


def test_slice_view_keys_are_taken_only_while_drawing(reader, study_directory):
    def list_window_keys():
        shortcuts = reader.panel.widget.findChildren(QShortcut)
        is_window_wide = Qt.ShortcutContext.WindowShortcut
        return {item.key().toString() for item in shortcuts if item.isEnabled() and item.context() == is_window_wide}

    reader.press_button(reader.panel.review.expander)
    reader.results.focus_sentences()
    assert "C" in list_window_keys()
    assert list_window_keys().isdisjoint("BR[]FGTV")
    reader.type_text("b")
    assert list_window_keys().issuperset("B[]")
