from collections import Counter

import pytest

from EviGroundLib.datasets import Split
from EviGroundLib.datasets.tavr_cohort import read_clinical_values, read_tavr_cohort, split_cohort
from EviGroundLib.errors import InputError


def write_cohort(directory, *rows, header="patient,ct,risk,clinical_age"):
    for row in rows:
        (directory / row.replace(";", ",").split(",")[1].replace("gone", "here")).touch()
    (directory / "cohort.csv").write_text("\n".join([header, *rows]))
    return directory / "cohort.csv"


def test_the_split_is_stratified_and_keeps_a_patients_scans_together(tmp_path):
    risks = ["low"] * 60 + ["medium"] * 30 + ["high"] * 10
    rows = [f"p{index},{index}{scan}.nii,{risk}," for index, risk in enumerate(risks) for scan in "ab"[: 1 + index % 2]]
    splits = split_cohort(read_tavr_cohort(write_cohort(tmp_path, *rows)))
    patients = {split: {scan.patient: scan.risk for scan in cases} for split, cases in splits.items()}
    assert sum(map(len, splits.values())) == len(rows) and sum(map(len, patients.values())) == 100
    for split, tenths in ((Split.TRAIN, 7), (Split.VALID, 1), (Split.TEST, 2)):
        assert Counter(patients[split].values()) == {"low": 6 * tenths, "medium": 3 * tenths, "high": tenths}
    assert split_cohort(read_tavr_cohort(write_cohort(tmp_path, *reversed(rows)))) == splits


def test_a_spreadsheets_cells_are_read_and_other_columns_are_no_input(tmp_path):
    header = "Patient;CT;Risk;Clinical STS;Clinical diabetes;Died;Valve"
    path = write_cohort(tmp_path, "1;a.nii;Intermediate;4,5;Yes;1;26 MM", "2;b.nii;HIGH;n/a;no;0;", header=header)
    first, second = read_tavr_cohort(path)
    assert (first.risk, first.clinical) == ("medium", {"clinical_sts": 4.5, "clinical_diabetes": 1})
    assert (first.plan, second.plan, second.clinical) == ({"valve": "26 mm"}, {}, {"clinical_diabetes": 0})
    assert read_clinical_values(path, ["clinical_sts"], tmp_path / "a.nii") == first.clinical
    with pytest.raises(InputError, match="0 rows for this scan"):
        read_clinical_values(path, ["clinical_sts"], tmp_path / "c.nii")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2,b.nii,severe,80", "not low, medium or high"),
        ("2,b.nii,low,old", "not a number"),
        ('2,b.nii,low,"1,250"', "thousands or decimals"),
        ("2,gone.nii,low,80", "does not exist"),
        ("2,a.nii,low,80", "earlier row"),
        (",b.nii,low,80", "no patient"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, cause):
    with pytest.raises(InputError, match=f"row 3: .*{cause}"):
        read_tavr_cohort(write_cohort(tmp_path, "1,a.nii,low,80", row))
