"""Measuring lesions, combining detectors, and the lesions that a reader adds or rejects."""

from dataclasses import replace

import numpy as np
import pytest

from EviGroundLib import inspect, save_study
from EviGroundLib.core.candidates import CandidateStatus, Kind
from EviGroundLib.core.codec import encode
from EviGroundLib.evidence.interfaces import LabeledDetector
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.pipeline.analysis import analyze_scan
from EviGroundLib.pipeline.lesion_editing import add_reader_lesion, set_lesion_status
from EviGroundLib.pipeline.lesion_measurement import measure_lesion
from EviGroundLib.pipeline.transfer import load_request, load_result, write_request, write_result
from phantoms import Phantom, ball, effusion, nodule, points

FINE_GRID = Grid.from_ijk_to_lps((40, 80, 80), np.diag([0.5, 0.5, 1.0]), (-20, -20, -20))


def paint(*masks_and_hu):
    hu = np.full(FINE_GRID.shape, -850, np.int16)
    for mask, value in masks_and_hu:
        hu[mask.within()] = value
    return Volume(hu, FINE_GRID)


def test_measure_lesion_gives_axes_of_rotated_ellipsoid():
    x, y, z = points(FINE_GRID)
    along, across = (x + y) / np.sqrt(2), (x - y) / np.sqrt(2)
    mask = Mask.from_array((along / 12) ** 2 + (across / 5) ** 2 + (z / 6) ** 2 <= 1, FINE_GRID)
    measurements = measure_lesion(paint((mask, 30)), mask, Kind.FOCAL)
    assert (measurements.long_axis_mm, measurements.short_axis_mm) == pytest.approx((24, 10), abs=0.7)
    lengths = [np.linalg.norm(np.subtract(line.end_lps, line.start_lps)) for line in measurements.calipers]
    assert lengths == pytest.approx([measurements.long_axis_mm, measurements.short_axis_mm], abs=0.3)


@pytest.mark.parametrize(("core_hu", "field"), [(-950, "cavity_volume_ml"), (600, "calcified_volume_ml")])
def test_measure_lesion_gives_volume_of_core(core_hu, field):
    lesion, core = ball((0, 0, 0), 24, FINE_GRID), ball((0, 0, 0), 12, FINE_GRID)
    measurements = measure_lesion(paint((lesion, 30), (core, core_hu)), lesion, Kind.FOCAL)
    assert getattr(measurements, field) == pytest.approx(core.volume_ml)
    assert getattr(measure_lesion(paint((lesion, 30)), lesion, Kind.FOCAL), field) == 0


def test_detectors_combine_by_label(chest):
    other = Phantom(nodule("LUL", 20), effusion("left"))
    detectors = (LabeledDetector(chest, (Kind.FOCAL,)), LabeledDetector(other, (Kind.EFFUSION,)))
    analysis = analyze_scan(chest.request, replace(chest.models, detectors=detectors)).analysis
    found = sorted((candidate.label, candidate.side) for candidate in analysis.candidates)
    assert found == [("effusion", "left"), ("focal", "left"), ("focal", "right")]
    assert analysis.searched_labels[:2] == (Kind.FOCAL, Kind.EFFUSION)


def test_transfer_round_trips_request_and_result(chest, tmp_path):
    request = load_request(write_request(replace(chest.request, report="Mass."), tmp_path), tmp_path)
    result = analyze_scan(request, chest.models)
    loaded = load_result(write_result(result, tmp_path), tmp_path)
    assert loaded.report == "Mass."
    assert encode(loaded.analysis.candidates) == encode(chest.analysis.candidates)


@pytest.fixture
def missed():
    phantom = Phantom(nodule("RUL", 20), nodule("LLL", 12))
    detection = phantom.detections.pop()
    phantom.analysis = analyze_scan(phantom.request, phantom.models).analysis
    return phantom, detection


def test_reader_lesion_supports_sentence_and_is_refined_by_a_second_click(missed):
    phantom, detection = missed
    study = phantom.study("A 12 mm nodule in the left lower lobe.")
    assert study.sentences[0].findings[0].verdict != "found"
    for _ in range(2):
        study = add_reader_lesion(study, phantom.scan, detection, "reader")
    finding = study.sentences[0].findings[0]
    assert (finding.verdict, finding.candidate_ids) == ("found", ("M2",))
    assert [candidate.source for candidate in study.analysis.candidates] == ["model", "reader"]


def test_rerun_keeps_added_and_rejected_lesions(missed, chest_file, tmp_path):
    phantom, detection = missed
    study = inspect(chest_file, text="A nodule in the left lower lobe.", models=phantom.models)
    study = add_reader_lesion(study, phantom.scan, detection, "reader")
    save_study(set_lesion_status(study, "C1", CandidateStatus.REJECTED, "reader"), tmp_path / "study")
    rerun = inspect(chest_file, output=tmp_path / "study", models=phantom.models)
    assert {candidate.lobe: candidate.status for candidate in rerun.analysis.candidates} == {
        "RUL": "rejected",
        "LLL": "accepted",
    }
    assert not rerun.unreported
