from pathlib import Path

import pytest

from EviGroundLib import InputError
from EviGroundLib.batch.cohort import load_cohort

TEXT = 'A nodule; "small".\nNo effusion, no mass.'
QUOTED = '"A nodule; ""small"".\nNo effusion, no mass."'


def write_files(**files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())


def get_reports(cohort):
    return {item.case.name: item.reports for item in cohort.cases}


@pytest.fixture(autouse=True)
def scans(registered_plugins):
    write_files(**{"a.nii.gz": "", "b.nii.gz": ""})


@pytest.mark.parametrize(
    "text",
    [
        f"ct,report,report_gpt\na.nii.gz,{QUOTED},One.\nb.nii.gz,,Two.\n",
        f"\ufeffCT;Report;Report GPT\r\n;;\r\na.nii.gz;{QUOTED};One.\r\n\r\nb.nii.gz;;Two.\r\n;;\r\n",
        f"Our cohort\n\nreport_gpt\tct\treport\nOne.\ta.nii.gz\t{QUOTED}\nTwo.\tb.nii.gz",
        "ct,report_file,report_file_gpt\na.nii.gz,own.txt,one.txt\nb.nii.gz,,two.txt\n",
    ],
)
def test_manifest_dialects_give_the_same_reports(text):
    write_files(**{"list.csv": text, "own.txt": TEXT, "one.txt": "One.", "two.txt": "Two."})
    assert get_reports(load_cohort(Path("list.csv"))) == {"a": {"report": TEXT, "gpt": "One."}, "b": {"gpt": "Two."}}


def test_invalid_manifest_row_fails_only_its_case():
    write_files(**{"list.csv": "ct,report_file_x\na.nii.gz,gone.txt\ngone.nii.gz,\nb.nii.gz,b.txt\n", "b.txt": "Two."})
    cohort = load_cohort(Path("list.csv"))
    assert get_reports(cohort) == {"a": {}, "b": {"x": "Two."}}
    assert [(failure.case, failure.report) for failure in cohort.failures] == [("gone", ""), ("a", "x")]


def test_report_attribute_columns_are_ignored():
    write_files(**{"list.csv": "ct,Report,Report Date,Report ID\na.nii.gz,One.,2020-01-02,A17\n"})
    assert get_reports(load_cohort(Path("list.csv"))) == {"a": {"report": "One."}}


def test_directory_files_are_grouped_by_scan():
    names = ("1.nii", "1.txt", "1_report_gpt.txt", "1_seg.nii", "10.nrrd", "1.nrrd", "2/ct.mha", "2/report.txt", "3/x")
    write_files(**{f"in/{name}": name for name in names})
    cohort = load_cohort(Path("in"))
    own = {"report": "1.txt", "gpt": "1_report_gpt.txt"}
    assert get_reports(cohort) == {"1": own, "10": {}, "2": {"report": "2/report.txt"}, "3": {}}
    assert [(s.case.ct.name, len(s.references)) for s in cohort.cases][::2] == [("1.nii", 1), ("ct.mha", 0)]
    assert "1.nrrd would share" in cohort.failures[0].cause


def test_unmatched_report_fails_and_unmatched_mask_warns(caplog):
    write_files(
        **{"in/a.nii": "", "in/a.txt": "One.", "in/a_gpt.txt": "Two.", "in/segmental.nii": "", "in/README.md": ""}
    )
    cohort = load_cohort(Path("in"))
    assert get_reports(cohort) == {"a": {"report": "One."}}
    assert [failure.case for failure in cohort.failures] == ["a_gpt.txt"]
    assert "'segmental.nii' is taken for a mask" in caplog.text


@pytest.mark.parametrize(
    ("scan", "report"),
    [
        ("p1/ct/1.dcm", "p1/report.txt"),
        ("p1/ct/1.dcm", "p1/documents/report.html"),
        ("p1/1.dcm", "p1/Report.TXT"),
        ("p1/1.dcm", "p1.md"),
        ("p1.zip", "p1.rtf"),
        ("p1/ct.nii.gz", "p1_report.htm"),
    ],
)
def test_report_is_found_in_any_layout(scan, report):
    write_files(**{f"in/{scan}": "", f"in/{report}": "One."})
    assert get_reports(load_cohort(Path("in"))) == {"p1": {"report": "One."}}


def test_report_in_unsupported_format_fails():
    write_files(**{"in/a.nii": "", "in/a.doc": bytes.fromhex("d0cf11e0")})
    assert "save it as .docx" in load_cohort(Path("in")).failures[0].cause


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("Radiology Report", "One.", "One."),
        ("report_path", "own.txt", "From the file."),
        ("Findings,Impression", "One.,Two.", "FINDINGS: One.\nIMPRESSION: Two."),
    ],
)
def test_manifest_report_columns(header, cells, expected):
    write_files(**{"list.csv": f"ct,{header}\na.nii.gz,{cells}", "own.txt": "From the file."})
    assert get_reports(load_cohort(Path("list.csv"))) == {"a": {"report": expected}}


@pytest.mark.parametrize(
    ("ct", "pet"),
    [("p1.nii.gz", "p1_pet.nii.gz"), ("p1/ct.nii", "p1/pet.nii"), ("p1/CT.nii.gz", "p1/SUV.nii.gz")],
)
def test_pet_belongs_to_its_ct(ct, pet):
    write_files(**{f"in/{ct}": "", f"in/{pet}": ""})
    (item,) = load_cohort(Path("in")).cases
    assert (item.case.ct, item.pet) == (Path("in", ct).resolve(), Path("in", pet).resolve())


def test_report_paths_add_reports_and_select_cases():
    write_files(**{"manifest.csv": "ct\na.nii.gz\nb.nii.gz", "gpt/a.txt": "One."})
    write_files(**{"llama.csv": "Name;Report;report_x\na.nii.gz;Two.;Three.\nc;Four.;"})
    cohort = load_cohort(Path(), [Path("gpt"), Path("llama.csv")])
    assert get_reports(cohort) == {"a": {"gpt": "One.", "llama": "Two.", "x": "Three."}}
    assert [failure.case for failure in cohort.failures] == ["c"]


def test_study_directories_stay_within_output():
    write_files(**{"list.csv": "ct,name,report_../x\na.nii.gz,../up,One.\nb.nii.gz,..,Two."})
    directories = [
        s.get_study_directory(label, Path("out"))
        for s in load_cohort(Path("list.csv")).cases
        for label in ("report", *s.reports)
    ]
    assert {directory.resolve().parent for directory in directories} == {Path("out").resolve()}


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("name,notes\na,One.", "no column called report"),
        ("name,Report,report\na,One.,Two.", "more than one column called report"),
        ("name,report\nz,One.", "names such as 'a'"),
        ("name,report\na,One, and more.", "row 2 has more cells"),
    ],
)
def test_invalid_table_error_names_the_cause(table, cause):
    write_files(**{"manifest.csv": "ct\na.nii.gz", "table.csv": table})
    with pytest.raises(InputError, match=cause):
        load_cohort(Path(), [Path("table.csv")])
