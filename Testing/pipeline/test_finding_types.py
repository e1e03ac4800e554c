import os
import subprocess
import sys
from pathlib import Path

import pytest

from EviGroundLib.findings import get_finding_types
from EviGroundLib.language.locations import get_locations
from petct import pet_study

NEW_TYPE = """
from EviGroundLib.core.finding_types import Code, FindingType, Instances, LocationScale, Tolerance

PNEUMATOCELE = FindingType(
    name="pneumatocele",
    phrases=("pneumatocele(s)",),
    default_location="lung",
    strategy=Instances(label="air_cyst", location_scale=LocationScale.LOBE, size_tolerance=Tolerance(2, 0.2)),
    code=Code("P1", "99TEST", "Pneumatocele"),
)
"""
# A new interpreter, because the registry and the lexicon are read once.
NEW_TYPE_SCRIPT = """
import sys
from dataclasses import replace
from pathlib import Path

import EviGroundLib.findings

directory = Path(sys.argv[1])
EviGroundLib.findings.__path__.append(str(directory))

import pydicom

from EviGroundLib import inspect
from EviGroundLib.cli import main
from EviGroundLib.evidence.interfaces import LabeledDetector
from EviGroundLib.imaging.io.volume_files import write_volume_file
from phantoms import Phantom, nodule

detection, _ = nodule("LUL", 20)
phantom = Phantom((replace(detection, kind="air_cyst"), -990))
assert phantom.finding("No pneumatocele.").verdict == "not_checked"
assert phantom.finding("A 20 mm pneumatocele in the left upper lobe.").verdict == "not_checked"

write_volume_file(phantom.scan, directory / "ct.nii")
models = replace(phantom.models, detectors=(LabeledDetector(phantom, ("air_cyst",)),))
study = inspect(directory / "ct.nii", output=directory / "study", models=models)
assert "pneumatocele in the" in study.report and "left upper lobe" in study.report, study.report
finding = next(own for own in study.findings() if own.claim.category == "pneumatocele")
assert finding.verdict == "found" and abs(finding.measurements.long_axis_mm - 20) < 2, finding

phantom.analysis = study.analysis
assert phantom.finding("A 20 mm pneumatocele in the left upper lobe.").verdict == "found"
assert phantom.finding("A 20 mm pneumatocele in the right upper lobe.").verdict == "mismatch"
assert phantom.finding("No pneumatocele.").verdict == "mismatch"

assert main(["export", str(directory / "study"), "--format", "dicom", "-o", str(directory / "dicom")]) == 0
segment = pydicom.dcmread(next((directory / "dicom").rglob("segmentation.dcm"))).SegmentSequence[0]
assert segment.SegmentedPropertyTypeCodeSequence[0].CodeMeaning == "Pneumatocele"
"""


def test_one_new_file_adds_finding_type(tmp_path):
    (tmp_path / "pneumatocele.py").write_text(NEW_TYPE, encoding="utf-8")
    testing_directory = Path(__file__).parents[1]
    python_path = os.pathsep.join([str(testing_directory), str(testing_directory.parent)])
    command = [sys.executable, "-c", NEW_TYPE_SCRIPT, str(tmp_path)]
    process = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": python_path}, capture_output=True, text=True, check=False
    )
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("name", get_finding_types())
def test_finding_type_uses_known_locations(name):
    finding_type = get_finding_types()[name]
    assert {finding_type.default_location, *finding_type.locations} <= {None, *get_locations()}


def get_verdicts(study):
    return {finding.claim.category: finding.verdict for sentence in study.sentences for finding in sentence.findings}


def test_pet_does_not_hide_ct_size_mismatch(chest):
    verdicts = get_verdicts(pet_study(chest, "An FDG-avid 60 mm mass in the right upper lobe, SUVmax 8."))
    assert verdicts["mass"] == "mismatch"


def test_negated_uptake_does_not_negate_ct_nodules(chest):
    study = pet_study(chest, "No FDG-avid nodules in the left lung.")
    assert get_verdicts(study) == {"uptake": "found"}


def test_resolved_effusion_does_not_negate_uptake(chest):
    study = pet_study(chest, "The left effusion has resolved and the right upper lobe nodule remains hypermetabolic.")
    assert get_verdicts(study) == {"pleural_effusion": "found", "nodule": "found", "uptake": "found"}


def test_normal_pet_ct_is_contradicted_by_uptake(chest):
    assert get_verdicts(pet_study(chest, "Normal PET/CT."))["uptake"] == "mismatch"
