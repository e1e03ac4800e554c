"""Selecting, filtering and editing sentences in the real window."""

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from EviGroundLib import open_study
from EviGroundLib.imaging.mask import Segment
from phantoms import CENTRES, ball
from reader import to_plain_text

MASS = "Left lung mass."
EFFUSION = "Right effusion."
WRONG_EFFUSION = "Left effusion."
NODULE = "10 mm RUL nodule."
MARKUP = "A <b>bold</b> & <img src=x> remark."
LLL = np.array(CENTRES["LLL"])


@pytest.fixture
def study_directory(open_report):
    reference = Segment("x", "<i>mass</i>", ball(np.add(LLL, (14, 0, 0)), 44))
    return open_report(f"FINDINGS:\n{MASS}\n{EFFUSION}\n{MARKUP}\nIMPRESSION:\n{WRONG_EFFUSION}\n{NODULE}", [reference])


def test_click_moves_three_views_and_sets_window(reader, study_directory):
    reader.click_sentence(NODULE)
    assert reader.get_position() == pytest.approx(CENTRES["RUL"], abs=3.1)
    assert reader.get_level_and_width() == (-600, 1500)
    assert all("red" in reader.read_colors_near(view, reader.get_position()) for view in reader.planes)
    reader.click_sentence(EFFUSION)
    assert 50 < reader.get_position()[1] < 62
    assert reader.get_level_and_width() == (40, 350)


def test_overlay_colors_prediction_overlap_and_reference(reader, study_directory):
    reader.click_sentence(MASS)
    points = [np.add(LLL, (x, 0, 0)) for x in (-30, -15, 7, 29, 42)]
    coronal = reader.planes[1]
    assert [reader.read_color(coronal, point) for point in points] == ["gray", "red", "yellow", "blue", "gray"]
    reader.click_sentence(MARKUP)
    assert reader.read_color(coronal, LLL) == "gray"


def test_arrow_keys_skip_headings_and_step_through_lesions(reader, study_directory):
    reader.click_sentence(MARKUP)
    reader.press_key(Qt.Key.Key_Down)
    assert reader.state.sentence.text == WRONG_EFFUSION
    reader.enter_sentence("Left lung mass and a 10 mm RUL nodule.")
    assert reader.get_position() == pytest.approx(LLL, abs=6.1)
    reader.press_key(Qt.Key.Key_Right)
    assert reader.get_position() == pytest.approx(CENTRES["RUL"], abs=3.1)
    assert reader.results.details.position.text() == "2 of 2"


def test_filter_keeps_sentences_that_need_attention(reader, study_directory):
    QTest.keyClick(reader.results.filter, Qt.Key.Key_Down)
    assert list(reader.get_listed_items()) == [WRONG_EFFUSION, reader.state.study.unreported[0].text]


def test_badges_have_words_and_markup_stays_text(reader, study_directory):
    items = reader.get_listed_items()
    rows = {text: to_plain_text(reader.results.sentences.itemWidget(item).text()) for text, item in items.items()}
    assert rows[WRONG_EFFUSION].split() == ["≠", "Mismatch", "Left", "effusion."]
    assert rows[MARKUP] == MARKUP
    assert "<i>mass</i>" in reader.get_details()


def test_details_show_each_check(reader, open_report):
    open_report("Spiculated 25 mm nodule in the right upper lobe.")
    details = reader.get_details()
    assert "≠ size" in details
    assert "25 mm in the report" in details
    assert "✓ lobe" in details
    assert "margin not checked" in details


def test_details_quote_the_sentence_that_an_impression_contradicts(reader, open_report):
    impression = "10 mm nodule in the left upper lobe."
    open_report(f"FINDINGS:\n10 mm nodule in the right upper lobe.\nIMPRESSION:\n{impression}")
    reader.click_sentence(impression)
    assert "≠ consistency" in reader.get_details()
    assert "10 mm nodule in the right upper lobe" in reader.get_details()


def test_sentence_without_evidence_outlines_its_location(reader, open_report):
    sentence = "The left upper lobe is clear."
    open_report(f"{NODULE}\n{sentence}")
    reader.click_sentence(sentence)
    position = reader.get_position()
    assert position == pytest.approx(CENTRES["LUL"], abs=15)
    assert reader.read_color(reader.axial, position) == "gray"
    assert "cyan" in reader.read_colors_near(reader.axial, (16, 0, position[2]))
    assert "Location: left upper lobe" in reader.get_details()
    assert "not evidence" in to_plain_text(reader.results.details.legend.text())


def test_edited_sentence_is_verified_and_saved(reader, study_directory):
    reader.click_sentence(WRONG_EFFUSION)
    reader.press_key(Qt.Key.Key_F2)
    reader.enter_sentence("Ground glass on the right.")
    assert reader.get_position() == pytest.approx(CENTRES["RLL"], abs=6.1)
    assert WRONG_EFFUSION not in reader.get_listed_items()
    assert reader.window.close()
    assert open_study(study_directory).sentences[3].text == "Ground glass on the right."


def test_changed_report_is_verified_without_models(reader, study_directory):
    reader.press_button(reader.panel.input_expander)
    reader.panel.report.clear()
    reader.run()
    assert MASS not in reader.get_listed_items()
    assert all(sentence.is_generated for sentence in reader.state.study.sentences)
    assert reader.results.notice.isVisible()


def test_selected_row_stays_fully_visible(reader, open_report):
    sentences = [f"Remark {index} {'of some length ' * (index % 7 * 3)}ends." for index in range(60)]
    open_report("\n".join(sentences))
    sentence_list = reader.results.sentences

    def is_fully_visible():
        QApplication.processEvents()
        item = sentence_list.currentItem()
        label = sentence_list.itemWidget(item)
        fits_text = label.height() >= label.heightForWidth(label.width())
        return fits_text and sentence_list.viewport().rect().contains(sentence_list.visualItemRect(item))

    reader.press_key(Qt.Key.Key_End)
    assert reader.state.sentence.text != sentences[0]
    assert is_fully_visible()
    for expander in (reader.panel.review.expander, reader.panel.follow_up.expander, reader.panel.input_expander):
        expander.click()
        assert is_fully_visible()
    sentence_list.setFocus()
    for _ in range(15):
        reader.press_key(Qt.Key.Key_Up)
        assert is_fully_visible()
