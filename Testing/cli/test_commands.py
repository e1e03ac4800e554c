import json
import subprocess
import sys

import pytest

from EviGroundLib.cli import main
from EviGroundLib.imaging import Volume
from EviGroundLib.imaging.io.scans import read_ct, read_image
from EviGroundLib.imaging.io.segments import read_segments
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.metrics.support import compute_overlap
from EviGroundLib.resources import SAMPLE_CT, SAMPLE_REFERENCE
from phantoms import CENTRES, GRID, ball


def run_command(capfd, *arguments):
    status = main([str(argument) for argument in arguments])
    return status, *capfd.readouterr()


def test_demo_prints_verdicts_without_display(capfd, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setattr("EviGroundLib.cli.window.has_display", lambda: False)
    status, out, err = run_command(capfd, "demo")
    assert (status, err) == (0, "")
    assert "mismatch     Spiculated 3 cm mass in the right lower lobe" in out


def test_extract_prints_json_line_per_report(capfd, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"\xef\xbb\xbfA 1,2 cm nodule in the\r\nlingula. No effusion.\r\n")
    _, out, _ = run_command(capfd, "extract", tmp_path / "a.txt", tmp_path / "a.txt", "--json")
    first, second = map(json.loads, out.splitlines())
    expected = {
        "id": "F1",
        "category": "nodule",
        "assertion": "present",
        "side": "left",
        "lobes": ["LUL"],
        "size_mm": 12,
    }
    assert first == second
    assert first["sentences"][0]["findings"][0].items() >= expected.items()


def test_measure_prints_object_per_segment(capfd, chest_file, tmp_path):
    write_volume_file(Volume(ball(CENTRES["LLL"], 44).within(), GRID), tmp_path / "mass.nrrd")
    (row,) = json.loads(run_command(capfd, "measure", chest_file, tmp_path / "mass.nrrd", "--json")[1])
    assert (row["name"], row["unit"], row["median"]) == ("mass", "HU", 30)
    assert row["long_axis_mm"] == pytest.approx(44, abs=1)  # half a voxel
    assert row["volume_ml"] == pytest.approx(44.6, rel=0.02)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.nii", "missing.nii does not exist"),
        ("cut.mha", "truncated"),
        ("empty.txt", "not a DICOM, NIfTI"),
        ("chest.nii.gz --report empty.txt", "empty"),
        ("chest.nii.gz --report missing.txt", "missing.txt"),
        ("chest.nii.gz --reference chest.nii.gz", "not a label map"),
        ("chest.nii.gz --weights nowhere", "neither a"),
        ("chest.nii.gz --colour", "--colour"),
    ],
)
def test_invalid_input_prints_one_line_and_writes_no_study(capfd, chest, chest_file, monkeypatch, arguments, cause):
    monkeypatch.chdir(directory := chest_file.parent)
    (directory / "empty.txt").write_text(" \n")
    write_volume_file(chest.scan, cut := directory / "cut.mha")
    cut.write_bytes(cut.read_bytes()[:2000])
    status, out, err = run_command(capfd, "inspect", *arguments.split(), "-o", "study")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert not (directory / "study").exists()


@pytest.mark.parametrize(
    ("module", "library"),
    [("cli, EviGroundLib.language", "numpy"), ("imaging.measure", "torch"), ("figures.drawing", "torch")],
)
def test_module_does_not_import_heavy_library(module, library):
    code = f"import sys, EviGroundLib.{module}; print({library!r} in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_extract_gives_locations_and_contradictions(capfd, tmp_path):
    (tmp_path / "a.txt").write_text("FINDINGS: Left lower lobe mass. Normal liver.\nIMPRESSION: Right lower lobe mass.")
    record = json.loads(run_command(capfd, "extract", tmp_path / "a.txt", "--json")[1])
    assert [sentence["location"]["name"] for sentence in record["sentences"][:2]] == ["left lower lobe", "liver"]
    assert [(item["sentence_index"], item["findings_sentence_index"]) for item in record["contradictions"]] == [(2, 0)]


def test_segment_writes_the_lesion_on_the_grid_of_the_scan(capfd, tmp_path):
    grid = read_ct(SAMPLE_CT).grid
    reference = read_segments(SAMPLE_REFERENCE, grid)[0].mask
    point = reference.centroid_lps.round(1)
    assert run_command(capfd, "segment", SAMPLE_CT, "--point", *point, "-o", tmp_path / "mask.nii.gz")[0] == 0
    assert read_image(tmp_path / "mask.nii.gz").grid.matches(grid)
    assert compute_overlap(read_segments(tmp_path / "mask.nii.gz", grid)[0].mask, reference).dice > 0.8


@pytest.mark.parametrize(
    ("options", "cause"), [("--point 0 0 nan -o mask.nii", "finite"), ("--point 0 0 0 -o chest.nii.gz", "is the scan")]
)
def test_segment_refuses_invalid_point_and_output(capfd, chest_file, monkeypatch, options, cause):
    monkeypatch.chdir(chest_file.parent)
    status, _, error = run_command(capfd, "segment", chest_file, *options.split())
    assert status == 2 and cause in error
