"""The bundled weights on the sample, whose patient they were not trained on, and the detectors without weights."""

import numpy as np
import pytest
import SimpleITK as sitk

from EviGroundLib import InputError, inspect, open_study
from EviGroundLib.imaging import Mask, Volume
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.metrics.support import compute_overlap
from EviGroundLib.models.chest.bands import detect_bands
from EviGroundLib.models.chest.densitometry import detect_emphysema
from EviGroundLib.models.chest.detector import is_extrapulmonary_calcium
from EviGroundLib.models.chest.proposals import find_proposals
from EviGroundLib.models.loading import load_models
from EviGroundLib.resources import SAMPLE_CT, SAMPLE_REPORT
from phantoms import CENTRES, GRID, Phantom, X, Y, Z, ball, nodule, write_dicom


def write_lowest_sample_slices(slice_count, path):
    scan = read_ct(SAMPLE_CT)
    _, row_count, column_count = scan.grid.shape
    write_volume_file(scan.crop((slice(0, slice_count), slice(0, row_count), slice(0, column_count))), path)
    return path


def test_sample_report_gets_the_expected_verdicts(sample_directory):
    study = open_study(sample_directory)
    categories = ("mass", "consolidation", "ground_glass", "pleural_effusion")
    findings = [finding for sentence in study.sentences for finding in sentence.findings]
    verdicts = [finding.verdict for finding in findings if finding.claim.category in categories]
    assert verdicts == ["found", "found", "found", "not_found", "found", "mismatch"]
    assert next(study.findings()).reference.dice > 0.85


def test_sample_has_one_confident_focal_lesion(sample_directory):
    candidates = open_study(sample_directory).analysis.candidates
    (mass,) = (candidate for candidate in candidates if candidate.label == "focal" and candidate.score >= 0.5)
    assert mass.texture == "solid"


def test_sample_lobes_are_on_their_side_and_in_order(sample_directory):
    centroids = {lobe: mask.centroid_lps for lobe, mask in open_study(sample_directory).analysis.lobes.items()}
    right_x = max(centroids[lobe][0] for lobe in ("RUL", "RML", "RLL"))
    assert right_x + 80 < min(centroids["LUL"][0], centroids["LLL"][0])
    assert centroids["RUL"][2] > centroids["RML"][2]
    assert centroids["LUL"][2] > centroids["LLL"][2]
    assert centroids["RML"][1] < centroids["RLL"][1]


def test_reoriented_dicom_copy_gives_the_same_mask(sample_directory, tmp_path):
    reoriented = Volume.from_itk(sitk.DICOMOrient(read_ct(SAMPLE_CT).to_itk(), "RAI"))
    study = inspect(write_dicom(reoriented, tmp_path), SAMPLE_REPORT)
    original = open_study(sample_directory)
    mask = study.mask(next(study.findings()))
    expected = original.mask(next(original.findings()))
    assert mask.grid.shape == reoriented.grid.shape
    assert compute_overlap(mask.resample_to(expected.grid), expected).dice > 0.98


def test_scan_without_lungs_is_refused_and_writes_no_study(tmp_path):
    path = write_lowest_sample_slices(10, tmp_path / "abdomen.nrrd")
    with pytest.raises(InputError, match="No lungs"):
        inspect(path, output=tmp_path / "study")
    assert list(tmp_path.iterdir()) == [path]


def test_claims_beyond_a_partial_chest_are_not_checked(tmp_path):
    path = write_lowest_sample_slices(45, tmp_path / "bases.nrrd")
    study = inspect(path, text="3 cm mass in the left lower lobe. No nodule. Right upper lobe mass.")
    assert [finding.verdict for finding in study.findings()] == ["not_checked"] * 3


@pytest.mark.parametrize(("side", "columns"), [("right", slice(0, 180)), ("left", slice(185, 360))])
def test_single_lung_keeps_its_side(side, columns):
    scan = read_ct(SAMPLE_CT)
    slice_count, row_count, _ = scan.grid.shape
    half_scan = scan.crop((slice(0, slice_count), slice(0, row_count), columns))
    lobes = load_models(pet=False).anatomy_segmenter.label(half_scan).lobes
    side_volume_ml = sum(mask.volume_ml for lobe, mask in lobes.items() if lobe.side == side)
    assert side_volume_ml > 0.97 * sum(mask.volume_ml for mask in lobes.values())


def test_find_proposals_separates_neighbors_that_touch_at_low_probability():
    probability = np.zeros(GRID.shape, np.float32)
    probability[ball((0, 0, 0), 40).within()] = 0.1
    probability[ball((-10, 0, 0), 10).within()] = 0.7
    probability[ball((10, 0, 0), 10).within()] = 0.9
    proposals = find_proposals(Volume(probability, GRID), threshold=0.05)
    assert [proposal.probability for proposal in proposals] == pytest.approx([0.9, 0.7])
    assert [proposal.point_lps[0] for proposal in proposals] == pytest.approx([10, -10], abs=2)


def test_detect_emphysema_finds_low_attenuation_but_not_noise(chest):
    hu = chest.scan.array + np.random.default_rng(0).normal(0, 90, GRID.shape).astype(np.float32)
    bulla = ball(CENTRES["LUL"], 60)
    hu[bulla.within()] = -990
    (detection,) = detect_emphysema(Volume(hu, GRID), chest.label(chest.scan))
    assert detection.score > 0.5
    assert compute_overlap(detection.mask, bulla).dice > 0.85


def test_detect_bands_finds_a_band_but_not_a_vessel_or_a_mass(chest):
    hu = chest.scan.array.copy()
    is_band = ball(CENTRES["LUL"], 50).within() & (abs(Z - 45 - 0.5 * Y) < 2)
    is_vessel = (X + 60) ** 2 + Y**2 < 4**2
    hu[is_band | is_vessel] = 30
    (detection,) = detect_bands(Volume(hu, GRID), Volume(hu.astype(np.float32), GRID), chest.labels)
    assert detection.score > 0.5
    assert compute_overlap(detection.mask, Mask.from_array(is_band, GRID)).dice > 0.8
    scarred_chest = Phantom((detection, 30))
    assert scarred_chest.finding("Linear atelectasis in the left upper lobe.").candidate_ids
    assert scarred_chest.finding("Consolidation in the left upper lobe.").verdict == "not_found"
    assert not scarred_chest.study("No consolidation.").unreported


@pytest.mark.parametrize(("shift_mm", "hu", "expected"), [(0, 900, False), (-52, 900, True), (-52, 40, False)])
def test_only_calcium_outside_the_lungs_is_extrapulmonary_calcium(shift_mm, hu, expected):
    chest = Phantom(nodule("LUL", 10, shift=(shift_mm, 0, 0), hu=hu))
    assert is_extrapulmonary_calcium(chest.detections[0].mask, chest.scan, chest.label(chest.scan)) == expected
