"""Reading a PET/CT in the real window."""

from dataclasses import replace

import numpy as np
import pytest

from EviGroundLib import save_study
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.pipeline.analysis import analyze_scan
from EviGroundLib.viewer.mrml.layouts import CT_VIEW, PET_LAYOUT, PET_VIEW, PROJECTION_VIEW, THREE_PLANE_LAYOUT
from petct import PET_GRID, SPOTS, Scripted, pet_of, pet_study
from phantoms import CENTRES, ball

FAINT_POINT = CENTRES["LUL"]


@pytest.fixture
def study_directory(reader, chest, tmp_path):
    save_study(pet_study(chest), tmp_path / "study", chest.scan, pet_of(SPOTS.values()))
    reader.open(tmp_path / "study")
    reader.wait_until_idle()
    return tmp_path / "study"


def test_pet_layout_shows_gray_pet_fusion_and_projection(reader, study_directory):
    lung_point = SPOTS["lung"][0]
    reader.click_point(reader.views[PROJECTION_VIEW], lung_point)
    reader.type_text("h")
    assert reader.scene.views.layout is PET_LAYOUT
    assert reader.views[PROJECTION_VIEW].height() > 1.9 * reader.views[PET_VIEW].height()
    for view in (reader.views[PET_VIEW], reader.views[PROJECTION_VIEW]):
        assert reader.read_pixels(view, lung_point).max() < 20
        assert reader.read_pixels(view, np.add(lung_point, (40, 0, 0))).min() > 200
    assert reader.read_color(reader.views[CT_VIEW], np.add(lung_point, (40, 0, 0))) == "gray"
    assert reader.read_color(reader.axial, np.add(lung_point, (40, 0, 0))) == "red"
    reader.turn_wheel(reader.views[CT_VIEW], 2)
    offsets = {view.node.GetSliceOffset() for view in (reader.axial, reader.views[CT_VIEW], reader.views[PET_VIEW])}
    assert len(offsets) == 1


def test_pet_beyond_ct_is_displayed(reader, study_directory):
    point = SPOTS["beyond"][0]
    reader.click_point(reader.views[PROJECTION_VIEW], point)
    assert reader.get_position() == pytest.approx(point, abs=12)
    reader.type_text("h")
    hot_brightness = reader.read_pixels(reader.axial, point).sum()
    background_brightness = reader.read_pixels(reader.axial, np.add(point, (60, 0, 0))).sum()
    assert hot_brightness > background_brightness + 150


def test_lateral_projection_finds_lesion(reader, study_directory):
    reader.panel.pet.lateral_button.click()
    reader.wait_until_idle()
    reader.click_point(reader.views[PROJECTION_VIEW], np.add(SPOTS["spine"][0], (50, 0, 0)))
    assert reader.get_position() == pytest.approx(SPOTS["spine"][0], abs=6)


def test_physiological_uptake_is_shown_on_request(reader, study_directory):
    box = reader.panel.pet
    heart_point = SPOTS["heart"][0]
    reader.scene.jump_to_point(heart_point)
    assert "green" not in reader.read_colors_near(reader.views[PET_VIEW], heart_point, radius_pixels=30)
    box.physiological_button.click()
    assert "green" in reader.read_colors_near(reader.views[PET_VIEW], heart_point, radius_pixels=30)
    assert box.physiological_box.currentText() == "heart, SUVmax 9.0"
    assert "heart" not in reader.state.report
    box.report_button.click()
    assert "heart" in reader.state.sentence.text


def test_new_ct_drops_previous_pet(reader, study_directory, chest_file):
    reader.open(chest_file)
    assert (reader.state.case.pet, reader.scene.nodes.get("PET")) == (None, None)
    assert reader.scene.views.layout is THREE_PLANE_LAYOUT
    assert not reader.panel.pet.widget.isVisible()


def test_pet_ct_is_read_from_files_to_saved_study(reader, chest, chest_file, tmp_path, monkeypatch):
    lung_point = SPOTS["lung"][0]
    spine_point = SPOTS["spine"][0]
    write_volume_file(pet_of([SPOTS["lung"], SPOTS["spine"], (FAINT_POINT, 1.9)]), tmp_path / "pet.nii")
    write_volume_file(ball(lung_point, 18, PET_GRID).cropped, tmp_path / "lesions.nii")
    models = replace(chest.models, lesion_model=Scripted())
    worker = reader.session.jobs.model_worker
    monkeypatch.setattr(worker, "analyze_scan", lambda request, *_: analyze_scan(request, models))
    monkeypatch.setattr(worker, "locate_lesion", lambda *_: {"left upper lobe": 1.0})
    monkeypatch.setattr(worker, "load_models", lambda *_: None)
    box = reader.panel.pet
    inputs = reader.window.inputs
    reader.open(chest_file)
    for button, name in ((inputs.pet_button, "pet.nii"), (inputs.lesions_button, "lesions.nii")):
        reader.choose_next_path(tmp_path / name)
        reader.press_button(button)
        reader.wait_for_job()
    reader.run()
    reader.wait_until_idle()
    projection = reader.views[PROJECTION_VIEW]
    reader.click_point(projection, lung_point)
    assert "SUVmax 8.00" in reader.get_details()
    assert box.scale_max.value() == 8
    assert reader.panel.widget.minimumSizeHint().width() < 370

    box.scale_max.setValue(12)
    reader.click_point(projection, spine_point)
    assert reader.scene.nodes.get("PET").GetDisplayNode().GetWindowLevelMax() == 12
    assert reader.get_position() == pytest.approx(spine_point, abs=6)
    assert reader.session.uptake.lesion.status == "proposed"
    reader.press_button(box.accept_button)
    box.location_box.activated.emit(box.location_box.findText("posterior mediastinum"))
    assert "posterior mediastinum" in reader.state.sentence.text
    assert reader.get_level_and_width() == (40, 350)

    reader.choose_menu_item(reader.panel.tools.lesion_menu, "Add a hot spot, at 41%")
    reader.click_point(projection, FAINT_POINT)
    assert "left upper lobe" in reader.state.sentence.text
    assert "SUVmax 1.9" in reader.state.sentence.text
    reader.press_button(box.reject_button)
    statuses = [lesion.status for lesion in reader.load_saved_study().analysis.uptake_candidates]
    assert statuses == ["accepted", "accepted", "rejected"]

    moved_path = (tmp_path / "pet.nii").rename(tmp_path / "moved.nii")
    reader.open(reader.session.autosave.directory)
    assert "PET is no longer" in reader.panel.message.text()
    reader.choose_next_path(moved_path)
    reader.press_button(reader.panel.files.locate_button)
    reader.wait_for_job()
    assert box.total.text().startswith("2 reported")
