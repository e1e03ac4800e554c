import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from dicom_objects import create_square, write_rtstruct, write_small_series

from EviGroundLib import InputError, save_study
from EviGroundLib.datasets import Split, find
from EviGroundLib.datasets.case_file import read_case_file
from EviGroundLib.datasets.report_columns import get_report_sources
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.pipeline.editing import set_decision
from EviGroundLib.study import Decision
from miniatures import SENTENCES, SPACING, create_hu_array, write_ct_rate, write_rex
from phantoms import CENTRES, ball

SCANS = {"train_1_a_1": ["right"], "train_2_a_1": [], "valid_1_a_1": ["left"]}


@pytest.mark.parametrize("version", [1, 2])
def test_both_versions_of_ct_rate_give_hounsfield_units_and_true_sides(tmp_path, version):
    scan = find(write_ct_rate(tmp_path, SCANS, version))[0].read_scan()
    assert np.array_equal(scan.array.T, create_hu_array(["right"]))
    assert np.allclose(scan.grid.ijk_to_lps[:3, :3], np.diag(SPACING))


def test_ct_rate_gives_patients_reports_and_labels_and_skips_brains(tmp_path):
    cases = find(write_ct_rate(tmp_path, SCANS | {"valid_2_a_1": []}, brains=["valid_2_a_1"]) / "dataset")
    assert [(case.patient, case.split, case.labels) for case in cases] == [
        ("train_1", Split.TRAIN, ("lung_nodule",)),
        ("train_2", Split.TRAIN, ()),
        ("valid_1", Split.VALID, ("lung_nodule",)),
    ]
    assert cases[0].report == "FINDINGS: Nodule in the right upper lobe.\nIMPRESSION: Nodule."
    assert cases[1].report == "FINDINGS: No nodule."


def test_ct_rate_prefers_version_2(tmp_path):
    cases = find(write_ct_rate(write_ct_rate(tmp_path, SCANS, 1), SCANS, 2))
    assert [case.ct.parts[-4] for case in cases] == ["train_fixed", "train_fixed", "valid_fixed"]


@pytest.mark.parametrize(
    ("version", "directory_names", "message"),
    [(2, ("train_fixed", "train"), "1 mm header"), (1, ("train", "train_fixed"), "Hounsfield")],
)
def test_ct_rate_refuses_a_scan_in_the_directory_of_the_other_version(tmp_path, version, directory_names, message):
    shutil.move(*(write_ct_rate(tmp_path, SCANS, version) / "dataset" / name for name in directory_names))
    with pytest.raises(InputError, match=message):
        find(tmp_path)[0].read_scan()


@pytest.mark.parametrize("version", [1, 2])
def test_rex_masks_lie_on_their_lesions_in_the_order_of_their_sentences(tmp_path, version):
    sides = ["right"] * 10 + ["left"]
    write_ct_rate(tmp_path / "CT-RATE", {"train_1_a_1": ["right", "left"], "valid_1_a_1": ["left"]}, version)
    splits = {"train": {"train_1_a_1": sides, "train_9_a_1": sides}, "test": {"valid_1_a_1": ["left"]}}
    case, private = find(write_rex(tmp_path / "ReX", splits))
    scan = case.read_scan()
    references = case.read_references(scan.grid)
    middle = scan.grid.corners[:, 0].mean()
    assert [reference.name for reference in references] == [SENTENCES[side] for side in sides]
    assert ["left" if reference.mask.centroid_lps[0] > middle else "right" for reference in references] == sides
    assert all((reference.mask.get_values(scan) == 100).all() for reference in references)
    assert [mask.voxel_count for mask in case.instance_reader(case.masks, scan.grid)[0]] == [16, 32]
    assert (private.sentences, private.read_references(scan.grid)) == ((SENTENCES["left"],), [])


@pytest.mark.parametrize("change", [{"pixels": {"0": 47}}, {"shape": [24, 32, 20]}, {"findings": ["Nodule"]}])
def test_a_rex_index_that_does_not_fit_is_refused(tmp_path, change):
    ct_rate = write_ct_rate(tmp_path / "scans", SCANS)
    file = write_rex(tmp_path / "ReX", {"train": {"train_1_a_1": ["right"]}}) / "dataset.json"
    index = json.loads(file.read_text())
    index["train"][0] |= change
    file.write_text(json.dumps(index))
    with pytest.raises(InputError, match=r"dataset\.json"):
        (case,) = find(file, ct_rate)
        case.read_references(case.read_scan().grid)


def test_rex_requires_ct_rate(tmp_path):
    with pytest.raises(InputError, match="scans are in CT-RATE"):
        find(write_rex(tmp_path / "ReX", {}))


@pytest.fixture
def manifest(chest_file):
    (chest_file.parent / "masks").mkdir()
    write_volume_file(ball(CENTRES["LLL"], 44).cropped, chest_file.parent / "masks/mass.nii")
    return chest_file.parent / "manifest.csv"


@pytest.mark.parametrize(
    "text",
    [
        'ct,patient,split,sentence,mask\nchest.nii.gz,Müller,test,"A mass, left.",masks/mass.nii\n',
        "\ufeffMy cases;;\r\n\r\nCT ;Patient;Split;Sentence;Mask;\r\n"
        "chest.nii.gz;Müller;Test;A mass, left.;masks\\mass.nii\r\n;;",
        "ct\tpatient\tsplit\tsentence\tmask\nchest.nii.gz\tMüller\ttest\n"
        "chest.nii.gz\t\t\tA mass, left.\tmasks/mass.nii",
    ],
)
def test_a_manifest_reads_as_spreadsheets_save_it(manifest, text):
    manifest.write_bytes(text.encode())
    (case,) = find(manifest.parent)
    (reference,) = case.read_references(case.read_scan().grid)
    assert (case.name, case.patient, case.split, reference.name) == ("chest", "Müller", Split.TEST, "A mass, left.")
    assert reference.mask.centroid_lps == pytest.approx(CENTRES["LLL"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scan\nchest.nii.gz", "no header row with ct"),
        ("ct\n\nmissing.nii", "row 3: .*missing.nii does not exist"),
        ("ct,split\nchest.nii.gz,dev", "not train, valid or test"),
        ("ct,mask\nchest.nii.gz,masks/mass.nii", "no sentence"),
        ("ct,report\nchest.nii.gz,A mass, left.", "more cells"),
        ('ct,report\nchest.nii.gz,"A mass.\nchest.nii.gz,None.', "not a CSV file"),
        ("ct,patient\nchest.nii.gz,a\nchest.nii.gz,b", "more than one patient"),
        ("ct,sentence,mask\nchest.nii.gz,A mass.,masks/mass.nii\nchest.nii.gz,A nodule.,", "only some"),
        ("ct,report_path\nchest.nii.gz,gone.txt", "row 2: .*gone.txt cannot be read"),
        ("ct,report\nchest.nii.gz,A mass.\nchest.nii.gz,No mass.", "more than one report"),
        ("ct\n", "has no case"),
    ],
)
def test_manifest_errors_name_their_cause(manifest, text, message):
    manifest.write_bytes(text.encode("latin-1"))
    with pytest.raises(InputError, match=message):
        find(manifest)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_manifest_is_read_in_windows_encodings(manifest, encoding):
    manifest.write_text("ct\tpatient\treport\nchest.nii.gz\tMüller\tA 5\u00d74 mm nodule.", encoding=encoding)
    (case,) = find(manifest)
    assert (case.patient, case.report) == ("Müller", "A 5\u00d74 mm nodule.")


def test_merged_workbook_cell_applies_to_each_of_its_rows(manifest):
    workbook = openpyxl.Workbook()
    for row in (["ct", "patient"], ["chest.nii.gz", "p7"], ["masks/mass.nii"]):
        workbook.active.append(row)
    workbook.active.merge_cells("B2:B3")
    workbook.save(manifest.with_suffix(".xlsx"))
    assert [case.patient for case in find(manifest.parent)] == ["p7", "p7"]


def test_manifest_is_read_from_a_workbook(manifest):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes on the cohort"])
    sheet = workbook.create_sheet("Cases")
    for row in (
        ["My cases"],
        [],
        [None, "CT", "Patient", "Findings"],
        [None, "chest.nii.gz", 17, "A mass.\nNo effusion."],
    ):
        sheet.append(row)
    workbook.save(manifest.with_suffix(".xlsx"))
    (case,) = find(manifest.parent)
    assert (case.name, case.patient, case.report) == ("chest", "17", "FINDINGS: A mass.\nNo effusion.")


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"radiology_report": "A.", "report_date": "2024", "report_id": "7", "reporter": "B"}, {"": "A."}),
        ({"reporttext": "A.", "report_gpt-4": "B.", "llama_report": "C."}, {"": "A.", "gpt-4": "B.", "llama": "C."}),
        ({"impression": "B.", "findings_en": "A."}, {"": "FINDINGS: A.\nIMPRESSION: B."}),
        ({"report": "A. B.", "impression": "B."}, {"": "A. B."}),
        ({"report": "A.", "impression": "B."}, {"": "A.", "sections": "IMPRESSION: B."}),
        ({"report_path": "r\\a", "report_file_gpt": "b.txt"}, {"": Path("d/r/a"), "gpt": Path("d/b.txt")}),
        ({"report": "a.docx", "report_gpt": "n/a"}, {"": Path("d/a.docx")}),
    ],
)
def test_get_report_sources_finds_every_report_column(row, expected):
    assert get_report_sources(row, Path("d")) == expected


def test_read_references_refuses_the_mask_of_another_patient(tmp_path):
    write_small_series(tmp_path / "ct", range(8, 12))
    write_rtstruct(tmp_path / "rs.dcm", [create_square(0, 5)], PatientID="P2")
    (tmp_path / "manifest.csv").write_text("ct,sentence,mask\nct,A nodule.,rs.dcm")
    (case,) = find(tmp_path)
    with pytest.raises(InputError, match="another patient"):
        case.read_references(case.read_scan().grid)


def test_labeled_case_lists_only_the_findings_with_a_sentence(tmp_path):
    findings = [{"group": "focal", "mask": "a.nii", "sentence": "A nodule."}, {"group": "focal", "mask": "b.nii"}]
    record = {"ct": "ct.nii", "findings": findings, "complete": ["focal"]}
    (tmp_path / "case.json").write_text(json.dumps(record))
    (case,) = find(tmp_path)
    assert (case.sentences, case.masks) == (("A nodule.",), (tmp_path / "a.nii",))
    assert read_case_file(tmp_path).complete_groups == {"focal"}
    (tmp_path / "case.json").write_text(json.dumps(record | {"complete": "focal"}))
    with pytest.raises(InputError, match="complete must be a list"):
        read_case_file(tmp_path)


def test_on_error_skips_only_the_invalid_cases(manifest):
    manifest.write_text("ct,patient\nmissing.nii,a\nchest.nii.gz,b\n,c")
    failed = {}
    assert [case.name for case in find(manifest, on_error=failed.__setitem__)] == ["chest"]
    assert list(failed) == ["missing", "row 4"]
    assert "does not exist" in str(failed["missing"])


def test_studies_give_their_reference_masks_but_no_generated_report(chest, chest_file, tmp_path):
    references = [Segment("a", "mass", ball(CENTRES["LLL"], 50))]
    study = chest.study(
        "A 44 mm mass in the left lower lobe. A nodule in the right upper lobe.", references, chest_file
    )
    save_study(study, tmp_path / "studies/a")
    save_study(chest.study(None, references, chest_file), tmp_path / "studies/b")
    first, second = find(tmp_path / "studies")
    (reference,) = first.read_references(first.read_scan().grid)
    assert (reference.name, reference.mask.voxel_count) == (
        "A 44 mm mass in the left lower lobe.",
        references[0].mask.voxel_count,
    )
    assert (first.report, second.report, second.patient) == (study.report, "", first.patient)


@pytest.mark.parametrize(
    ("size", "decision", "is_used"),
    [(44, Decision.WRONG, False), (44, Decision.UNSURE, False), (95, None, False), (95, Decision.CORRECT, True)],
)
def test_reviewer_decision_selects_the_training_sentences(chest, chest_file, tmp_path, size, decision, is_used):
    references = [Segment("a", "mass", ball(CENTRES["LLL"], 50))]
    study = chest.study(f"A {size} mm mass in the left lower lobe.", references, chest_file)
    assert study.sentences[0].findings[0].reference
    save_study(set_decision(study, study.sentences[0], decision, "me"), tmp_path / "study")
    (case,) = find(tmp_path / "study")
    assert (study.report in case.sentences) == is_used
    assert bool(case.report) == (decision in (None, Decision.CORRECT))


def test_reading_datasets_needs_nothing_that_slicer_lacks():
    absent_modules = {"torch", "nibabel", "pandas", "python_calamine", "pypdf"}
    code = f"import sys, EviGroundLib.datasets; print({absent_modules} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
