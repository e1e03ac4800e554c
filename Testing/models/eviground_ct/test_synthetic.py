import json

import numpy as np

from EviGroundLib.datasets import Split, find
from EviGroundLib.imaging import Volume
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.language import Side, read_sentence
from EviGroundLib.metrics.findings import extract_categories
from EviGroundLib.models.eviground_ct.synthetic import write_synthetic_cohort


def test_synthetic_cohort_has_true_sentences_and_disjoint_splits(chest, tmp_path):
    hu = chest.scan.array.copy()
    hu[:, 56:66, 54:66] = 400  # a spine, by which the reader verifies the orientation
    for name in "abc":
        (tmp_path / name).mkdir()
        write_volume_file(Volume(hu, chest.scan.grid), tmp_path / name / "ct.nii")
        (tmp_path / name / "case.json").write_text(json.dumps({"ct": "ct.nii", "findings": [], "complete": []}))
    write_synthetic_cohort([tmp_path], ["a"], 10, chest, tmp_path / "cohort")
    cases = find(tmp_path / "cohort")
    assert {(case.patient, case.split) for case in cases} == {("a", Split.TEST), ("b", Split.TRAIN), ("c", Split.VALID)}
    assert sum(len(case.sentences) for case in cases) > 10
    for case in cases:
        scan = case.read_scan()
        assert set(extract_categories(case.report)) == set(extract_categories(" ".join(case.sentences)))
        for reference in case.read_references(scan.grid):
            (claim,) = read_sentence(reference.name).claims
            assert (reference.mask.centroid_lps[0] > 0) == (claim.side is Side.LEFT)
            assert np.median(reference.mask.get_values(scan)) > -650
