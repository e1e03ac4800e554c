"""Studies as releases stored them. The files never change, and every later release opens them whole."""

import base64
import dataclasses
import io
import json
import shutil
import zipfile
from pathlib import Path

import pytest

from EviGroundLib import open_study, save_study, with_sentence
from EviGroundLib.imaging.io.segments import read_segments
from EviGroundLib.pipeline.prior.changes import match_prior_lesions
from EviGroundLib.study.schema import STUDY_SCHEMA
from EviGroundLib.study.summary import StudySummary

RELEASED = Path(__file__).with_name("released")
NAMES = ["format-1", "format-1-aortic-root", "format-1-prompts", "format-1-prior", "format-1-scene"]
KEYS_THAT_A_SAVE_CHANGES = {"format_version", "eviground_version", "saved", "kinds"}


def copy_study(name, tmp_path):
    directory = tmp_path / "study"
    if name.endswith("scene"):
        zipfile.ZipFile(io.BytesIO(base64.b64decode((RELEASED / f"{name}.txt").read_text()))).extractall(directory)
    else:
        shutil.copytree(RELEASED / name, directory)
    return directory


def assert_contains(actual, expected, path=()):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value, (*path, key))
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, (*path, index))
    else:
        assert actual == (pytest.approx(expected, rel=1e-3) if isinstance(expected, float) else expected), path


def count_voxels(directory, grid):
    return {
        (path.name, segment.id): segment.mask.voxel_count
        for path in directory.glob("*.seg.nrrd")
        if path.name != "lesions.seg.nrrd"
        for segment in read_segments(path, grid)
    }


@pytest.mark.parametrize("name", NAMES)
def test_migration_keeps_every_key_value_and_mask(name, tmp_path):
    directory = copy_study(name, tmp_path)
    released_record = json.loads((directory / "study.json").read_text(encoding="utf-8"))
    study = open_study(directory)
    released_voxel_counts = count_voxels(directory, study.analysis.grid)
    assert StudySummary.read(directory) == StudySummary.from_study(study)

    save_study(study, directory)

    record = json.loads((directory / "study.json").read_text(encoding="utf-8"))
    assert_contains(record, {key: released_record[key] for key in released_record.keys() - KEYS_THAT_A_SAVE_CHANGES})
    assert count_voxels(directory, study.analysis.grid) == released_voxel_counts
    assert not list(directory.glob("user-*"))


@pytest.mark.parametrize("name", NAMES)
def test_verdicts_of_migrated_study_survive_an_edit(name, tmp_path):
    study = open_study(copy_study(name, tmp_path))
    edited = with_sentence(study, "The heart is normal in size.")
    for before, after in zip(study.sentences, edited.sentences[:-1], strict=True):
        assert (after.id, after.text) == (before.id, before.text)
        assert {finding.verdict for finding in before.findings} <= {finding.verdict for finding in after.findings}


def test_format_1_keeps_reviews_and_corrections(tmp_path):
    directory = copy_study("format-1", tmp_path)
    save_study(with_sentence(open_study(directory), "No left effusion."), directory)
    study = open_study(directory)
    findings = [finding for finding in study.findings() if finding.id in ("F1", "F2", "F3")]
    assert [(finding.id, finding.verdict, study.mask(finding).voxel_count) for finding in findings] == [
        ("F1", "found", 5552),
        ("F2", "mismatch", 14400),
        ("F3", "found", 368),
    ]
    review = study.get_review(study.sentences[1])
    assert (review.decision, review.comment, review.author) == ("wrong", "It is on the right", "reader")
    assert study.references[0].mask.voxel_count == 1740
    assert study.original_references[0].mask.voxel_count == 4196
    assert len(study.history) == 6
    assert len(study.analysis.uptake_candidates) == 5
    assert study.analysis.total_uptake.suv_max == pytest.approx(8)


def test_format_1_prior_gives_the_same_interval_changes(tmp_path):
    analysis = open_study(copy_study("format-1-prior", tmp_path)).analysis
    assert sorted(change.change for change in match_prior_lesions(analysis)) == ["increased", "new", "new", "resolved"]


def test_schema_names_only_existing_fields():
    for record_type, record_schema in STUDY_SCHEMA.items():
        field_names = {field.name for field in dataclasses.fields(record_type)}
        assert {*record_schema.keys, *record_schema.inline_fields} <= field_names, record_type
