import json
import shutil

import numpy as np
import pytest

from EviGroundLib import InputError, inspect, open_study, save_study, with_report, with_sentence
from EviGroundLib.core.codec import encode
from EviGroundLib.errors import StorageError
from EviGroundLib.imaging import Volume
from EviGroundLib.imaging.io.segments import read_segments, write_segments
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.study import analysis_storage, open_scan
from EviGroundLib.study.reading import MissingScanError
from EviGroundLib.study.transaction import ConcurrentEditError
from phantoms import CENTRES, GRID, ball

REPORT = "Left lung mass | stable.\nRight lung mass.\nNo left effusion."
REFERENCE = Segment("x", "mass", ball(CENTRES["LLL"], 40))


@pytest.fixture
def study(chest, chest_file):
    return chest.study(REPORT, [REFERENCE], chest_file)


@pytest.fixture
def directory(study, tmp_path):
    save_study(study, tmp_path / "study")
    return tmp_path / "study"


def test_open_study_restores_sentences_and_masks(study, directory):
    opened = open_study(directory)
    assert encode(opened.all_sentences) == encode(study.all_sentences)
    assert encode(opened.analysis.candidates) == encode(study.analysis.candidates)
    assert (opened.report, opened.scan, opened.analysis.run_id) == (REPORT, study.scan, study.analysis.run_id)
    for finding in study.findings():
        assert np.array_equal(opened.mask(finding).within(), study.mask(finding).within())
        assert opened.get_reference_mask(finding).voxel_count == study.get_reference_mask(finding).voxel_count


def test_save_study_writes_documented_segments_and_keys(study, directory):
    def read_ids(name):
        return [segment.id for segment in read_segments(directory / f"{name}.seg.nrrd", GRID)]

    assert read_ids("anatomy") == ["RUL", "RML", "RLL", "LUL", "LLL"]
    assert read_ids("evidence") == [finding.id for finding in study.findings() if finding.candidate_ids]
    assert read_ids("reference") == ["R1"]
    finding = json.loads((directory / "study.json").read_text())["sentences"][0]["findings"][0]
    expected = {"id": "F1", "category": "mass", "assertion": "present", "side": "left", "lobes": [], "size_mm": None}
    assert finding.items() >= (expected | {"verdict": "found", "supported": True}).items()
    assert finding["window"] == {"name": "lung", "level": -600, "width": 1500}


def test_open_study_gives_missing_keys_their_defaults_and_ignores_unknown_keys(directory):
    record = json.loads((directory / "study.json").read_text())
    del record["sentences"][0]["findings"][0]["checks"]
    record["candidates"][0]["key_of_a_later_release"] = 1
    (directory / "study.json").write_text(json.dumps(record))
    assert open_study(directory).sentences[0].findings[0].checks == ()


def test_with_report_needs_neither_scan_nor_models(directory, chest_file):
    chest_file.unlink()
    assert next(with_report(open_study(directory), "Right effusion.").findings()).verdict == "found"


def test_open_scan_after_study_and_scan_move_together(chest, directory, tmp_path_factory):
    moved = shutil.move(directory.parent, tmp_path_factory.mktemp("elsewhere") / "both")
    assert np.array_equal(open_scan(open_study(moved / "study")).array, chest.scan.array)


def test_open_scan_refuses_replaced_scan(chest, directory, chest_file):
    write_volume_file(Volume(chest.scan.array[:, :, ::-1], GRID), chest_file)
    with pytest.raises(MissingScanError, match="not the scan"):
        open_scan(open_study(directory))


def test_embedded_scan_survives_later_saves(chest, study, tmp_path, chest_file):
    stored = save_study(study, tmp_path / "study", embed=chest.scan)
    chest_file.unlink()
    save_study(with_sentence(stored, "No effusion."), tmp_path / "study")
    assert np.array_equal(open_scan(open_study(tmp_path / "study")).array, chest.scan.array)


def test_save_study_deletes_only_its_own_stale_files(chest, directory, chest_file):
    (directory / "notes.txt").write_text("mine")
    save_study(chest.study("Normal.", path=chest_file), directory)
    assert (directory / "notes.txt").read_text() == "mine"
    assert not (directory / "reference.seg.nrrd").exists()


@pytest.mark.parametrize("name", ["reference.seg.nrrd", "original.seg.nrrd", "lesions.seg.nrrd", "scan.nrrd"])
def test_save_study_keeps_user_file_with_a_reserved_name(chest, chest_file, tmp_path, name):
    directory = tmp_path / "study"
    study = save_study(chest.study(REPORT, path=chest_file), directory)
    (directory / name).write_bytes(b"mine")
    save_study(with_sentence(study, "No effusion."), directory)
    assert (directory / name).read_bytes() == b"mine"


def test_save_study_backs_up_user_file_before_overwriting(chest, chest_file, tmp_path):
    directory = tmp_path / "study"
    inspect(chest_file, output=directory, text=REPORT, models=chest.models)
    user_path = directory / "reference.seg.nrrd"
    write_segments([REFERENCE], GRID, user_path)
    user_bytes = user_path.read_bytes()
    inspect(chest_file, references=[user_path], output=directory, text=REPORT, models=chest.models)
    assert (directory / "user-1-reference.seg.nrrd").read_bytes() == user_bytes
    assert open_study(directory).references[0].mask.equals(REFERENCE.mask)


@pytest.mark.parametrize("edit", [with_report, with_sentence])
def test_script_that_saves_a_copy_can_run_twice(directory, tmp_path, edit):
    for _ in range(2):
        save_study(edit(open_study(directory), "No right effusion."), tmp_path / "copy")
    assert open_study(tmp_path / "copy").sentences[-1].text == "No right effusion."


def test_stale_script_cannot_drop_another_script_edit(directory):
    stale = open_study(directory)
    save_study(with_sentence(stale, "No right effusion."), directory)
    with pytest.raises(ConcurrentEditError):
        save_study(with_sentence(stale, "No nodule."), directory)


def test_rerun_keeps_sentence_added_by_script(chest, chest_file, tmp_path):
    directory = tmp_path / "study"
    study = inspect(chest_file, output=directory, text=REPORT, models=chest.models)
    save_study(with_sentence(study, "Right effusion."), directory)
    rerun = inspect(chest_file, output=directory, text=REPORT, models=chest.models)
    assert rerun.sentences[-1].text == "Right effusion."


def test_save_study_refuses_directory_with_other_files(study, tmp_path):
    with pytest.raises(InputError, match="not a study"):
        save_study(study, tmp_path)


def test_failed_save_leaves_directory_unchanged(study, directory, monkeypatch):
    def raise_disk_full(*arguments):
        raise OSError(28, "No space left on device")

    def read_files():
        return {path: path.read_bytes() for path in directory.parent.rglob("*") if path.is_file()}

    files_before = read_files()
    monkeypatch.setattr(analysis_storage, "write_segments", raise_disk_full)
    for output_directory in (directory, directory.parent / "new"):
        with pytest.raises(StorageError, match="No space left"):
            save_study(with_report(study, "Normal."), output_directory)
    assert read_files() == files_before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 2', '"format_version": 99', "update EviGround"),
        ('"verdict": "found"', '"verdict": "fine"', "damaged"),
        ('"score": 0.9', '"score": "high"', "damaged"),
        ('"sentences"', '"sentences', "damaged"),
        ('"score": 0.9', '"score": NaN', "damaged"),
        pytest.param('"links": {}', '"links": ' + "[" * 100_000, "damaged", id="nested"),
    ],
)
def test_open_study_reports_damaged_record(directory, old, new, message):
    (directory / "study.json").write_text((directory / "study.json").read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        open_study(directory)
