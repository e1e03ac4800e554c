import csv

import pytest

from EviGroundLib import InputError, inspect, open_study, save_study, with_report, with_sentence
from EviGroundLib.export.findings_csv import write_findings_csv
from EviGroundLib.imaging.io.segments import read_segments
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.pipeline.editing import (
    assign_reference,
    replace_reference_mask,
    set_comment,
    set_decision,
    set_reference_mask,
    with_references,
)
from EviGroundLib.study import Decision
from EviGroundLib.study.summary import StudySummary
from EviGroundLib.study.transaction import ConcurrentEditError
from phantoms import CENTRES, GRID, Phantom, ball, nodule

REPORT = "FINDINGS:\nLeft lung mass.\n10 mm RUL nodule.\nLeft effusion.\nIMPRESSION:\nLeft lung mass."
SUPPLIED_MASK = ball(CENTRES["LLL"], 36)
DRAWN_MASK = ball(CENTRES["LLL"], 44)


@pytest.fixture
def study(chest, chest_file):
    return chest.study(REPORT, [Segment("x", "mass", SUPPLIED_MASK)], chest_file)


def get_finding(study, index):
    return study.sentences[index].findings[0]


@pytest.fixture
def edited_study(study):
    study = set_reference_mask(study, get_finding(study, 0), DRAWN_MASK, "reader 1")
    study = set_reference_mask(study, get_finding(study, 1), ball(CENTRES["RUL"], 12), "reader 1")
    study = set_decision(study, study.sentences[2], Decision.WRONG, "reader 2")
    return with_sentence(study, "Right effusion.", 2, "reader 2")


def test_set_reference_mask_updates_dice_of_finding_and_repeat(study, edited_study):
    assert (get_finding(study, 0).reference.dice, get_finding(study, 1).supported) == (
        pytest.approx(0.7, abs=0.03),
        False,
    )
    assert [get_finding(edited_study, index).reference.dice for index in (0, 3)] == pytest.approx([1, 1])
    assert get_finding(edited_study, 1).supported


def test_originals_and_history_are_stored(edited_study, tmp_path):
    save_study(edited_study, tmp_path / "study")
    opened = open_study(tmp_path / "study")
    assert opened.original_references[0].mask.equals(SUPPLIED_MASK) and opened.references[0].mask.equals(DRAWN_MASK)
    assert (opened.history, opened.reviews, opened.reference_assignments) == (
        edited_study.history,
        edited_study.reviews,
        edited_study.reference_assignments,
    )
    assert [(change.author, change.action, change.target) for change in opened.history[1:]] == [
        ("reader 1", "draw", "R1"),
        ("reader 1", "draw", "R2"),
        ("reader 2", "decision", "S3"),
        ("reader 2", "sentence", "S3"),
    ]
    assert [s.id for s in read_segments(tmp_path / "study" / "original.seg.nrrd", GRID)] == ["F1", "F2", "F3", "R1"]
    assert [segment.id for segment in opened.predictions] == ["F1", "F2", "F3"]


def test_with_report_keeps_reviews_of_unchanged_sentences(edited_study):
    edited_study = set_comment(edited_study, edited_study.sentences[1], "small", "reader 1")
    changed = with_report(edited_study, "No pneumothorax.\n" + edited_study.report.replace("Left lung mass.\n10", "10"))
    assert [sentence.id for sentence in changed.sentences] == ["S5", "S2", "S3", "S4"]
    assert (changed.get_review(changed.sentences[1]).comment, get_finding(changed, 1).reference.id) == ("small", "R2")


def test_decision_belongs_to_original_wording(edited_study, tmp_path):
    assert edited_study.get_review(edited_study.sentences[2]).decision is None
    write_findings_csv([("case", StudySummary.from_study(edited_study))], tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").open(encoding="utf-8-sig")))
    assert [(r["text"], r["status"], r["reviewer"]) for r in rows if r["decision"]] == [
        ("Left effusion.", "replaced", "reader 2")
    ]


def test_assign_reference_overrides_matching(edited_study):
    relinked = assign_reference(
        assign_reference(edited_study, get_finding(edited_study, 1), "R1", "a"), get_finding(edited_study, 0), None, "a"
    )
    assert (get_finding(relinked, 0).reference, get_finding(relinked, 0).supported) == (None, False)
    assert (get_finding(relinked, 1).reference.id, get_finding(relinked, 1).supported) == ("R1", False)


def test_set_reference_mask_keeps_reference_of_neighbor():
    pair = Phantom(nodule("RUL", 10), nodule("RUL", 20, shift=(22, 0, 0)))
    study = pair.study("10 mm RUL nodule. 20 mm RUL nodule.", [Segment("x", "nodule", pair.detections[1].mask)])
    drawn = set_reference_mask(study, get_finding(study, 0), pair.detections[0].mask, "a")
    assert [(f.reference.id, f.reference.dice) for f in drawn.findings()] == [("R2", 1), ("R1", 1)]


def test_with_references_keeps_corrections(edited_study):
    assert with_references(edited_study, [Segment("y", "mass", SUPPLIED_MASK)]) is edited_study
    replaced = with_references(edited_study, [Segment("y", "other", SUPPLIED_MASK)])
    assert [reference.id for reference in replaced.references] == ["R1", "R2", "R3"]
    assert replaced.references[0].mask is DRAWN_MASK


@pytest.mark.parametrize("text", [REPORT, None])
def test_rerun_with_other_model_keeps_edits(chest, chest_file, edited_study, tmp_path, text):
    save_study(edited_study, tmp_path / "study")
    other = Phantom(nodule("LLL", 30))
    inspect(chest_file, output=tmp_path / "study", text=text, models=other.models)
    reopened = open_study(tmp_path / "study")
    assert (reopened.report, reopened.reviews, reopened.reference_assignments) == (
        edited_study.report,
        edited_study.reviews,
        edited_study.reference_assignments,
    )
    assert reopened.references[0].mask.equals(DRAWN_MASK) and reopened.original_references[0].mask.equals(SUPPLIED_MASK)
    assert reopened.mask(get_finding(reopened, 0)).equals(other.detections[0].mask)
    assert reopened.predictions[0].mask.equals(chest.detections[1].mask)


def test_other_report_does_not_overwrite_edits(chest, chest_file, edited_study, tmp_path):
    save_study(edited_study, tmp_path / "study")
    with pytest.raises(InputError, match="work on another report"):
        inspect(chest_file, output=tmp_path / "study", text="Normal.", models=chest.models)
    with pytest.raises(ConcurrentEditError, match="someone else"):
        save_study(chest.study("Normal.", path=chest_file), tmp_path / "study")


def test_replace_reference_mask_keeps_original(study):
    edited = replace_reference_mask(study, "R1", DRAWN_MASK, "reader 1")
    assert get_finding(edited, 0).reference.dice == pytest.approx(1)
    assert edited.original_references[0].mask.equals(SUPPLIED_MASK)
    assert with_references(edited, []).references[0].mask.equals(DRAWN_MASK)


def test_added_sentence_is_verified_after_recommendation(chest):
    study = chest.study("FINDINGS:\nThyroid:\nNormal.\nRECOMMENDATION:\nFollow up")
    study = with_sentence(with_sentence(study, "left lung mass"), "left effusion")
    assert [sentence.findings[0].verdict for sentence in study.sentences[-2:]] == ["found", "mismatch"]


@pytest.mark.parametrize("index", [2, -1])
def test_with_sentence_replaces_only_indexed_duplicate(chest, index):
    study = with_sentence(chest.study("Mass. No effusion. Mass."), "Nodule.", index)
    assert (study.report, study.sentences[2].id) == ("Mass. No effusion. Nodule.", "S3")
