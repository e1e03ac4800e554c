import subprocess
import sys

import pytest

from EviGroundLib.language import read_report
from EviGroundLib.pipeline.verification.consistency import find_contradictions

MASS = "A 26 x 20 mm mass in the left lower lobe."


@pytest.mark.parametrize(
    ("findings", "impression", "attribute"),
    [
        (MASS, "Right lower lobe mass.", "side"),
        (MASS, "Left upper lobe mass.", "lobe"),
        (MASS, "A 6 cm left lower lobe mass.", "size"),
        (MASS, "No pulmonary mass.", "assertion"),
        (MASS, "Normal CT of the chest.", "assertion"),
        ("No pleural effusion.", "Small left effusion.", "assertion"),
        ("The lungs are clear.", "Right lower lobe consolidation.", "assertion"),
        ("Small left effusion.", "Bilateral effusions.", "side"),
        ("A 12 mm left adrenal nodule.", "Right adrenal nodule.", "side"),
        ("No pneumothorax.", "Right pneumothorax.", "assertion"),
    ],
)
def test_contradiction_is_found(findings, impression, attribute):
    (contradiction,) = find_contradictions(read_report(f"FINDINGS:\n{findings}\nIMPRESSION:\n{impression}"))
    assert (contradiction.attribute, contradiction.sentence_index) == (attribute, 1)
    assert findings in contradiction.reason


@pytest.mark.parametrize(
    ("findings", "impression"),
    [
        (MASS, "A 2.5 cm left lung nodule."),
        (MASS, "Left lower lobe mass, 23 mm in mean diameter."),
        (MASS, "No other mass. No acute abnormality. No right lung mass."),
        (MASS, "Left lower lobe mass. A 5 mm right upper lobe nodule."),
        ("Small left effusion. Trace right effusion.", "Bilateral effusions."),
        ("A 4 mm right upper lobe nodule.", "No suspicious nodule. Normal CT of the chest."),
        ("A left thyroid nodule.", "Right lung nodule."),
        ("No left effusion.", "Right effusion."),
        ("Right lower lobe consolidation. Left basal atelectasis.", "Right lower lobe pneumonia."),
        ("Left basal atelectasis.", "Possible right lower lobe pneumonia."),
    ],
)
def test_consistent_impression_is_not_flagged(findings, impression):
    assert not find_contradictions(read_report(f"FINDINGS:\n{findings}\nIMPRESSION:\n{impression}"))


def test_contradiction_is_mismatch_without_any_model(chest):
    study = chest.study("FINDINGS:\nA left adrenal nodule.\nIMPRESSION:\nRight adrenal nodule.")
    finding = study.sentences[1].findings[0]
    assert finding.verdict == "mismatch"
    assert ("consistency", "mismatch") in [(check.attribute, check.status) for check in finding.checks]


def test_impression_confirmed_by_scan_stays_found(chest):
    study = chest.study("FINDINGS:\nRight lower lobe mass.\nIMPRESSION:\nLeft lower lobe mass.")
    wrong, correct = (sentence.findings[0] for sentence in study.sentences)
    assert (wrong.verdict, correct.verdict) == ("mismatch", "found")
    assert "contradicts the Findings" in correct.reason


def test_impression_may_add_another_confirmed_lesion(chest):
    study = chest.study("FINDINGS:\nLeft lung mass.\nIMPRESSION:\n10 mm RUL nodule.")
    assert [sentence.findings[0].verdict for sentence in study.sentences] == ["found", "found"]


def test_consistency_module_does_not_import_numpy():
    code = "import sys, EviGroundLib.pipeline.verification.consistency; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
