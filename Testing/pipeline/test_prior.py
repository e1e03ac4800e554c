import datetime
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from EviGroundLib import InputError, inspect, open_study
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.imaging.registration import align_scans
from EviGroundLib.pipeline.prior.changes import match_prior_lesions
from EviGroundLib.resources import SAMPLE_CT
from EviGroundLib.study import open_prior_scan
from phantoms import CENTRES, Phantom, nodule, write_dicom

EARLIER = Phantom(nodule("RUL", 10), nodule("LUL", 12), nodule("RLL", 14), nodule("RML", 20))
CURRENT = Phantom(nodule("RUL", 14), nodule("LUL", 12), nodule("LLL", 10), nodule("RML", 14))


def inspect_phantom(phantom, directory, date, patient_id="A", **options):
    write_dicom(phantom.scan, directory / "ct", StudyDate=date, PatientID=patient_id)
    return inspect(directory / "ct", output=directory / "study", models=phantom.models, **options)


@pytest.fixture(scope="module")
def prior_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("prior")
    inspect_phantom(EARLIER, directory, "20250101")
    return directory / "study"


def get_changes_by_lobe(study):
    return {(change.current or change.previous).lobe: change for change in match_prior_lesions(study.analysis)}


def test_interval_changes_survive_saving(prior_directory, tmp_path):
    inspect_phantom(CURRENT, tmp_path, "20250720", prior=prior_directory)
    study = open_study(tmp_path / "study")
    changes = get_changes_by_lobe(study)
    expected = {"RUL": "larger", "LUL": "stable", "LLL": "new", "RLL": "resolved", "RML": "smaller"}
    assert {lobe: change.change for lobe, change in changes.items()} == expected
    grown = changes["RUL"]
    interval_days = (datetime.date(2025, 7, 20) - datetime.date(2025, 1, 1)).days
    assert grown.diameter_change_mm == pytest.approx(4, abs=1.5)
    assert grown.doubling_time_days == pytest.approx(interval_days / np.log2(1.4**3), rel=0.2)
    assert study.analysis.prior.map_to_prior(CENTRES["LLL"]) == pytest.approx(CENTRES["LLL"], abs=2)
    assert np.array_equal(open_prior_scan(study).array, EARLIER.scan.array)


def test_lesion_that_the_detector_misses_is_neither_new_nor_resolved(prior_directory, tmp_path):
    blind = Phantom(nodule("RUL", 10), nodule("LUL", 12))
    blind.detections.pop()
    study = inspect_phantom(blind, tmp_path, "20250720", prior=prior_directory)
    assert get_changes_by_lobe(study)["LUL"].change == "segmented in only one study"


def test_prior_with_another_patient_id_is_refused(prior_directory, tmp_path):
    with pytest.raises(InputError, match="another patient"):
        inspect_phantom(CURRENT, tmp_path, "20250720", patient_id="B", prior=prior_directory)


def test_prior_dated_after_the_scan_is_refused(prior_directory, tmp_path):
    with pytest.raises(InputError, match="31 days after"):
        inspect_phantom(CURRENT, tmp_path, "20241201", prior=prior_directory)


@pytest.fixture(scope="module")
def sample():
    scan = read_ct(SAMPLE_CT)
    scan = scan.resample_linear(Grid.create_axis_aligned(scan.grid.corners, (2, 2, 2)), -1000)
    center_distances = np.linalg.norm(
        np.indices(scan.grid.shape[1:]).T - np.array(scan.grid.shape[:0:-1]) / 2, axis=2
    ).T
    return scan, Mask.from_array(
        ndimage.binary_closing(scan.array < -400, iterations=3) & (center_distances < 55), scan.grid
    )


def test_align_scans_recovers_table_shift(sample):
    scan, lungs = sample
    matrix = scan.grid.array_to_lps.copy()
    matrix[:3, 3] += (12, -20, 300)
    alignment = align_scans(scan, replace(scan, grid=Grid(scan.grid.shape, matrix)), lungs)
    point = lungs.centroid_lps[None]
    assert len(alignment.block_points) > 20
    assert alignment.map_to_moving(point) == pytest.approx(point + np.array([12, -20, 300]), abs=2)
    assert alignment.map_to_fixed(alignment.map_to_moving(point)) == pytest.approx(point, abs=0.5)


def test_align_scans_refuses_same_body_with_other_vessels(sample):
    scan, lungs = sample
    mirrored_hu = scan.array[:, :, ::-1].clip(max=-400)
    other = Volume(np.where(lungs.within(), mirrored_hu, scan.array), scan.grid)
    with pytest.raises(InputError, match="another patient"):
        align_scans(scan, other, lungs)
