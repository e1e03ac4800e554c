"""A reviewer's keys and strokes in the real window."""

import threading

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from EviGroundLib import open_study, save_study
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.pipeline.editing import set_comment
from EviGroundLib.viewer import autosave, case
from EviGroundLib.viewer.mrml.conversion import get_labelmap, mask_to_labelmap
from phantoms import CENTRES, ball
from reader import CONTROL, LEFT_BUTTON

MASS = "Left lung mass."
NODULE = "10 mm RUL nodule."
WRONG_EFFUSION = "Left effusion."
REPORT = f"{MASS}\n{NODULE}\n{WRONG_EFFUSION}"
LLL = np.array(CENTRES["LLL"])


@pytest.fixture
def study_directory(reader, open_report):
    directory = open_report(REPORT, [Segment("x", "mass", ball(LLL, 36)), Segment("y", "effusion", ball(LLL, 60))])
    reader.panel.review.expander.click()
    return directory


def test_keys_do_nothing_until_review_is_opened(reader, open_report):
    open_report(REPORT)
    reader.type_text("cpn")
    assert len(reader.state.study.history) == 1


def test_decisions_and_comments_are_autosaved(reader, study_directory):
    reader.panel.review.reviewer.setText("reader 1")
    reader.panel.review.reviewer.editingFinished.emit()
    reader.type_text("c")
    reader.click_sentence(WRONG_EFFUSION)
    reader.type_text("wmcrown <b>\n")
    reviews = [(item.text, item.decision, item.comment, item.author) for item in reader.load_saved_study().reviews]
    assert reviews == [(MASS, "correct", "", "reader 1"), (WRONG_EFFUSION, "wrong", "crown <b>", "reader 1")]
    reader.wait_until(lambda: "Saved in study" in reader.panel.status_bar.footer.text())


def test_unfinished_comment_survives_closing(reader, study_directory):
    reader.type_text("mhalf")
    reader.window.close()
    assert open_study(study_directory).reviews[0].comment == "half"


@pytest.mark.parametrize("key", "pnq")
def test_linked_reference_is_not_replaced_without_confirmation(reader, study_directory, key):
    study = reader.state.study
    reader.answer_next_question(is_yes=False)
    reader.type_text(key)
    assert reader.state.study is study
    assert (reader.session.drawing.is_active, reader.session.clicks.tool) == (False, None)


def test_stroke_changes_only_selected_reference(reader, study_directory):
    reader.answer_next_question(is_yes=True)
    reader.type_text("p")
    reader.restore_focus()
    assert reader.state.finding.reference.dice == 1
    position = reader.get_position()
    initial_mask = reader.state.study.references[0].mask
    reader.drag(reader.axial, np.add(position, (20, 14, 0)), np.add(position, (40, 14, 0)))
    assert reader.read_color(reader.axial, np.add(position, (34, 14, 0))) == "blue"
    added = (reader.state.study.references[0].mask - initial_mask).cropped
    assert added.grid.shape[0] == 1
    assert added.grid.corners[:, 2].mean() == pytest.approx(position[2])

    reader.type_text("e]]")
    reader.drag(reader.axial, position - (10, 0, 0), np.add(position, (10, 0, 0)))
    assert "red" in reader.read_colors_near(reader.axial, position)
    dice = reader.state.finding.reference.dice
    assert 0.98 < dice < 1
    assert f"Dice {dice:.2f}" in reader.get_details()
    assert reader.get_position() == pytest.approx(position)
    study = reader.load_saved_study()
    assert study.references[0].mask.equals(reader.state.study.references[0].mask)
    assert study.references[1].mask.equals(ball(LLL, 60))
    assert study.original_references[0].mask.equals(ball(LLL, 36))


def test_drawn_mask_shows_size_and_volume(reader, study_directory):
    reader.click_sentence(NODULE)
    reader.type_text("p")
    volume_ml = ball(CENTRES["RUL"], 10).volume_ml
    assert reader.panel.review.mask_size.text().endswith(f" mm, {volume_ml:.3g} ml")


def test_unfinished_stroke_survives_selecting_another_sentence(reader, study_directory):
    reader.click_sentence(NODULE)
    reader.type_text("n")
    QTest.mousePress(reader.axial, LEFT_BUTTON, pos=reader.map_to_view(reader.axial, reader.get_position()))
    reader.press_key(Qt.Key.Key_Down)
    QTest.mouseRelease(reader.axial, LEFT_BUTTON)
    assert reader.state.sentence.text == WRONG_EFFUSION
    assert reader.load_saved_study().references[2].mask.voxel_count > 3


def test_edit_of_corrected_references_node_is_saved(reader, study_directory):
    reader.click_sentence(NODULE)
    reader.type_text("p")
    reader.press_key(Qt.Key.Key_Escape)
    reader.scene.results.show_study(reader.state.study)
    edited_mask = ball(CENTRES["RUL"], 16)
    get_labelmap(reader.scene.nodes.get("Corrected references"), "R3").DeepCopy(mask_to_labelmap(edited_mask))
    reader.scene.results.show_study(reader.state.study)  # as at the end of a job
    reader.session.commit_stroke()
    assert reader.load_saved_study().references[2].mask.equals(edited_mask)


def test_undo_and_redo_cover_strokes_and_decisions(reader, study_directory):
    reader.click_sentence(NODULE)
    reader.type_text("n")
    position = reader.get_position()
    reader.drag(reader.axial, position, position)
    voxel_count = reader.state.study.references[2].mask.voxel_count
    assert voxel_count > 3
    reader.type_text("u")
    for _ in range(2):
        reader.press_key(Qt.Key.Key_Z, CONTROL)
    study = reader.load_saved_study()
    assert (study.references[2].mask.voxel_count, study.reviews) == (0, ())
    reader.press_key(Qt.Key.Key_Y, CONTROL)
    reader.drag(reader.axial, np.add(position, (0, 20, 0)), np.add(position, (0, 20, 0)))
    assert reader.load_saved_study().references[2].mask.voxel_count == pytest.approx(2 * voxel_count, abs=3)


def test_missed_finding_is_typed_then_drawn(reader, study_directory):
    reader.click_sentence(NODULE)
    reader.type_text("p")
    reader.click_sentence(MASS)
    position = reader.get_position()
    reader.type_text("a8 mm nodule in the left upper lobe.\n")
    assert reader.get_position() == pytest.approx(position)
    reader.drag(reader.axial, position, position)
    reader.type_text("c")
    study = reader.load_saved_study()
    missed = study.sentences[-1].findings[0]
    assert study.get_reference_mask(missed).centroid_lps == pytest.approx(position, abs=2)
    assert study.sentences[1].findings[0].reference.dice == 1
    assert study.get_review(missed).decision == "correct"


def test_key_steps_through_references(reader, study_directory):
    assigned_ids = []
    for _ in range(3):
        reader.type_text("l")
        assigned_ids.append(reader.state.study.reference_assignments["F1"])
    assert assigned_ids == ["R2", None, "R1"]


def test_edited_study_without_directory_gets_one(reader, chest_file, phantom_worker):
    reader.open(chest_file)
    reader.run()
    assert reader.session.autosave.directory is None
    reader.enter_sentence("No effusion.")
    assert reader.load_saved_study().sentences[-1].text == "No effusion."
    assert reader.session.autosave.directory.parent == autosave.get_default_study_directory()


def test_concurrent_edit_is_saved_in_default_directory(reader, study_directory):
    other = open_study(study_directory)
    save_study(set_comment(other, other.sentences[0], "theirs", "b"), study_directory)
    reader.type_text("c")
    assert reader.load_saved_study().reviews[0].decision == "correct"
    assert open_study(study_directory).reviews[0].comment == "theirs"
    warning = reader.panel.status_bar.save_warning
    reader.wait_until(warning.isVisible)
    assert str(autosave.get_default_study_directory()) in warning.text()


def test_failed_save_keeps_work_and_warns(reader, study_directory, monkeypatch):
    def fail(*arguments):
        raise OSError(28, "No space left on device")

    warning = reader.panel.status_bar.save_warning
    with monkeypatch.context() as patch:
        patch.setattr(autosave, "save_study", fail)
        patch.setattr(case, "save_study", fail)
        reader.type_text("c")
        reader.wait_until(warning.isVisible)
        assert "not saved" in warning.text()
        assert "No space" in warning.text()
        reader.answer_next_question(is_yes=False)
        assert not reader.window.close()
    reader.press_button(reader.panel.files.save_button)
    assert reader.load_saved_study().reviews[0].decision == "correct"


def test_window_responds_while_save_is_blocked(reader, study_directory, monkeypatch):
    unblocked = threading.Event()
    monkeypatch.setattr(autosave, "save_study", lambda *arguments: unblocked.wait(60) and save_study(*arguments))
    reader.type_text("c")
    reader.click_sentence(WRONG_EFFUSION)
    reader.type_text("w")
    assert reader.session.autosave.is_busy
    assert len(reader.state.study.reviews) == 2
    unblocked.set()
    assert [review.decision for review in reader.load_saved_study().reviews] == ["correct", "wrong"]
