"""Going through a worklist in the real window."""

import csv
import shutil

import pytest
from PySide6.QtCore import Qt

from EviGroundLib import open_study, save_study
from EviGroundLib.imaging import Mask
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.language import Lobe
from EviGroundLib.pipeline.request import AnalysisResult
from EviGroundLib.study import open_scan
from EviGroundLib.study.analysis import ScanAnalysis
from miniatures import SENTENCES, write_ct_rate, write_rex
from phantoms import CENTRES, ball

MASS = "Left lung mass."
NODULE = "10 mm RUL nodule."


@pytest.fixture
def worklist_directory(chest, chest_file, tmp_path):
    for name, report in {"a": MASS, "b": NODULE, "c": "Left effusion."}.items():
        save_study(chest.study(report, path=chest_file), tmp_path / "cases" / name)
    return tmp_path / "cases"


def turn_page(reader, key):
    reader.press_key(key)
    reader.wait_for_job()
    return reader.state.case and reader.state.case.name


def test_case_is_done_only_when_unreported_findings_are_decided(reader, worklist_directory):
    reader.open(worklist_directory)
    cases = reader.panel.worklist.cases
    reader.type_text("c")
    assert cases.currentText() == "a · started"
    for _ in reader.state.study.unreported:
        reader.press_key(Qt.Key.Key_Down)
        reader.type_text("c")
    assert (cases.currentText(), reader.panel.worklist.done_count.text()) == ("a · done ✓", "1 of 3 done")


def test_worklist_steps_resumes_filters_and_writes_decisions(reader, worklist_directory, tmp_path):
    box = reader.panel.worklist
    reader.open(worklist_directory)
    reader.type_text("c")
    reader.wait_until(lambda: reader.session.jobs.prefetch_job.has_result)
    assert turn_page(reader, Qt.Key.Key_PageDown) == "b"
    reader.type_text("m=1+1\n")
    reader.open(worklist_directory)
    assert reader.state.case.name == "b"
    assert turn_page(reader, Qt.Key.Key_PageUp) == "a"
    box.filter.setCurrentText("Mismatch")
    assert turn_page(reader, Qt.Key.Key_PageDown) == "c"
    reader.choose_next_path(tmp_path / "decisions.csv")
    reader.press_button(box.csv_button)
    reader.wait_for_job()
    rows = csv.DictReader((tmp_path / "decisions.csv").read_text(encoding="utf-8-sig").splitlines())
    decisions = [(row["study"], row["decision"], row["comment"]) for row in rows if row["status"] == "reported"]
    assert decisions == [("a", "correct", ""), ("b", "", "'=1+1"), ("c", "", "")]


def test_worklist_is_exported_as_nifti(reader, worklist_directory, tmp_path):
    reader.open(worklist_directory)
    reader.choose_next_path(tmp_path / "masks")
    reader.choose_menu_item(reader.panel.files.exports.menu, "Predictions of the worklist")
    reader.wait_for_job()
    assert reader.state.error is None
    assert {path.parent.name for path in (tmp_path / "masks").glob("*/*.nii.gz")} == {"a", "b", "c"}


def test_damaged_case_shows_message_and_can_be_skipped(reader, worklist_directory):
    (worklist_directory / "b" / "study.json").write_text("{")
    reader.open(worklist_directory)
    assert turn_page(reader, Qt.Key.Key_PageDown) is None
    assert "damaged" in reader.panel.message.text()
    reader.press_button(reader.panel.worklist.next_button)
    reader.wait_for_job()
    assert reader.state.case.name == "c"


def test_scans_are_run_with_their_own_reports_and_masks(reader, chest_file, tmp_path, phantom_worker):
    scans = tmp_path / "scans"
    scans.mkdir()
    for name, report in {"case1": MASS, "case10": NODULE}.items():
        shutil.copy(chest_file, scans / f"{name}.nii.gz")
        (scans / f"{name}.txt").write_text(report)
    write_volume_file(ball(CENTRES["LLL"], 44).cropped, scans / "case1_seg.nii.gz")
    reader.open(scans)
    assert (reader.state.report, reader.state.finding.reference.dice) == (MASS, 1)
    reader.wait_until_idle()
    prefetched = open_study(scans / "eviground-studies" / "case10.nii.gz")
    assert (prefetched.report, prefetched.references) == (NODULE, ())


def test_rex_dataset_has_its_masks_as_references(reader, tmp_path, monkeypatch):
    def analyze_scan(request, *_):
        scan = request.scan
        lobes = {lobe: Mask.from_array(scan.array < -500, scan.grid) for lobe in Lobe}
        analysis = ScanAnalysis(
            grid=scan.grid, lobes=lobes, uncovered_lobes=(), candidates=(), masks={}, model_versions={}
        )
        return AnalysisResult(analysis, request.report)

    monkeypatch.setattr(reader.session.jobs.model_worker, "analyze_scan", analyze_scan)
    scans = {"train_1_a_1": ["right", "left"], "train_2_a_1": ["left"]}
    write_ct_rate(tmp_path / "CT-RATE", scans, version=1)
    reader.open(write_rex(tmp_path / "ReX", {"train": scans}))
    study = reader.state.study
    assert [study.get_reference(finding).name for finding in study.findings()] == list(SENTENCES.values())
    assert turn_page(reader, Qt.Key.Key_PageDown) == "train_2_a_1"
    study = reader.load_saved_study()
    assert (study.references[0].mask.get_values(open_scan(study)) == 100).all()
