"""Opening, saving and exporting in the real window."""

from unittest.mock import Mock

import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent
from PySide6.QtTest import QTest

from EviGroundLib import open_study
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.resources import SAMPLE_CT, SAMPLE_REFERENCE, SAMPLE_REPORT
from EviGroundLib.viewer.widgets import figure_dialog
from phantoms import CENTRES, ball
from reader import NO_BUTTON, NO_MODIFIER, to_plain_text

MASS = "Left lung mass."


def test_save_as_makes_second_study(reader, open_report):
    copy_directory = open_report(MASS).with_name("copy")
    reader.choose_next_path(copy_directory)
    reader.press_button(reader.panel.files.save_as_button)
    reader.wait_for_job()
    assert open_study(copy_directory).report == MASS


def test_typed_report_is_kept_unless_discard_is_confirmed(reader, open_report, chest_file):
    open_report(MASS)
    reader.press_button(reader.panel.input_expander)
    QTest.keyClicks(reader.panel.report, "Mine. ")
    reader.answer_next_question(is_yes=False)
    reader.open(chest_file)
    assert "Mine. " in reader.panel.report.toPlainText()


def test_new_ct_drops_previous_references_report_and_verdicts(reader, chest, chest_file, tmp_path, phantom_worker):
    write_volume_file(ball(CENTRES["LLL"], 44).cropped, tmp_path / "mass_seg.nii.gz")
    (tmp_path / "report.txt").write_text(MASS)
    reader.open(chest_file, tmp_path / "mass_seg.nii.gz", tmp_path / "report.txt")
    reader.run()
    assert to_plain_text(reader.panel.case_title.text()).startswith("chest ")
    assert reader.state.finding.reference.dice == 1

    reader.open(SAMPLE_CT)
    assert to_plain_text(reader.panel.case_title.text()).startswith("Sample ")
    assert (reader.state.case.references, reader.state.case.pet, reader.state.study) == ((), None, None)
    assert (reader.panel.report.toPlainText(), reader.get_listed_items()) == ("", {})
    assert [reader.scene.nodes.get(role) for role in ("References", "Selected finding")] == [None, None]


def test_moved_scan_can_be_located(reader, open_report, chest_file):
    directory = open_report(MASS)
    moved_path = chest_file.rename(chest_file.with_name("moved.nii.gz"))
    reader.open(directory)
    assert "no longer at" in reader.panel.message.text()
    reader.choose_next_path(moved_path)
    reader.press_button(reader.panel.files.locate_button)
    reader.wait_for_job()
    assert (reader.state.error, reader.state.study.scan.path) == (None, moved_path)


def test_dropped_files_are_told_apart(reader):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(path) for path in (SAMPLE_REFERENCE, SAMPLE_REPORT, SAMPLE_CT)])
    reader.window.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, data, NO_BUTTON, NO_MODIFIER))
    reader.wait_for_job()
    assert (reader.state.case.path, len(reader.state.case.references)) == (SAMPLE_CT, 1)
    assert reader.panel.report.toPlainText().strip() == SAMPLE_REPORT.read_text().strip()


def test_bad_input_shows_message(reader, tmp_path):
    reader.run()
    assert reader.panel.message.text() == "Choose a CT first."
    (tmp_path / "cut.nii.gz").write_bytes(SAMPLE_CT.read_bytes()[:5000])
    reader.open(tmp_path / "cut.nii.gz")
    assert reader.panel.message.isVisible()
    assert "truncated" in reader.panel.message.text()


def test_corrected_report_is_exported_as_text(reader, open_report, tmp_path):
    open_report("Right lung mass.")
    reader.press_key(Qt.Key.Key_F2)
    reader.enter_sentence(MASS)
    reader.choose_next_path(tmp_path / "corrected.txt")
    reader.choose_menu_item(reader.panel.files.exports.menu, "Corrected report")
    reader.wait_for_job()
    assert (tmp_path / "corrected.txt").read_text().strip() == MASS


def test_figure_dialog_previews_and_saves(reader, open_report, tmp_path, monkeypatch):
    open_report(MASS)
    reader.turn_wheel(reader.axial, 5)
    build_row = Mock(wraps=figure_dialog.build_row)
    monkeypatch.setattr(figure_dialog, "build_row", build_row)
    reader.press_button(reader.panel.files.exports.figure_button)
    dialog = reader.panel.files.exports.figure_dialog
    dialog.slice_checkbox.click()
    dialog.letters_checkbox.click()
    reader.wait_until(lambda: not dialog.preview.pixmap().isNull() or dialog.message.text() not in ("", "Drawing…"))
    assert dialog.preview.pixmap().width() == pytest.approx(720, abs=5)
    reader.wait_until(dialog.save_button.isEnabled)
    reader.choose_next_path(tmp_path / "figure.svg")
    dialog.save_button.click()
    reader.wait_until(lambda: dialog.job is None)
    assert MASS in (tmp_path / "figure.svg").read_text()
    _scan, _study, _finding, style, *_, slice_point_lps = build_row.call_args_list[0].args
    assert style.has_panel_letters
    assert slice_point_lps[2] == pytest.approx(reader.get_position()[2])
    dialog.widget.close()
