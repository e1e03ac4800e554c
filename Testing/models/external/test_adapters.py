"""The adapters against the real packages, which run small networks that are saved in the real formats.

The networks start at random, and one path through each is then set so that the right answer is known.
"""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import plugins
from EviGroundLib import inspect
from EviGroundLib.core.locations import Lobe
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.metrics.support import compute_overlap
from EviGroundLib.models.external.installation import get_weights_directory
from EviGroundLib.models.external.registry import TOTALSEGMENTATOR
from EviGroundLib.models.loading import load_models
from phantoms import CENTRES, GRID, ball, effusion, nodule

TEST_DIRECTORY = Path(__file__).parent


def get_model_python(name):
    variable = f"EVIGROUND_{name.upper().replace('-', '_')}_PYTHON"
    return os.environ.get(variable) or pytest.skip(f"{variable} names no Python that has the packages of {name}")


def install_small_model(name, output_directory):
    python = get_model_python(name)
    subprocess.run([python, TEST_DIRECTORY / f"make_{name.replace('-', '_')}.py", output_directory], check=True)
    plugins.install_models(python, name)


def write_reoriented(scan, orientation, path):
    """Write the same anatomy with the array axes in another order and direction."""
    sitk.WriteImage(sitk.DICOMOrient(scan.to_itk(), orientation), path)
    return path


def get_verdicts(study):
    return [finding.verdict for sentence in study.sentences for finding in sentence.findings]


def test_totalsegmentator_preserves_geometry_and_makes_no_request(hub):
    install_small_model("totalsegmentator", get_weights_directory(TOTALSEGMENTATOR))
    hu = np.array([40, -950, -850, -750, -650, -550], np.int16)[plugins.CHEST.labels]
    hu[nodule("LUL", 14)[0].mask.within()] = 300
    hu[effusion("right")[0].mask.within()] = -150
    scan = Volume(hu, GRID).resample_nearest(Grid.create_axis_aligned(GRID.corners, (1.5, 1.5, 1.5)))
    report = "A 14 mm nodule in the left upper lobe. Right effusion. Left effusion."
    models = load_models("totalsegmentator", pet=False)
    study = inspect(write_reoriented(scan, "SRA", "ct.nrrd"), text=report, models=models)
    assert get_verdicts(study) == ["found", "found", "not_found"]  # the right effusion has its own sentence
    for number, lobe in enumerate(Lobe, start=1):
        expected_mask = Mask.from_array(plugins.CHEST.labels == number, GRID).resample_to(study.analysis.grid)
        assert compute_overlap(study.analysis.lobes[lobe], expected_mask).dice > 0.98
    liver = ball((-60, 0, -60), 60)
    organs = models.organ_model.organs(Volume(np.where(liver.within(), 700, 40).astype(np.int16), GRID))
    assert list(organs) == ["liver"] and compute_overlap(organs["liver"], liver).dice > 0.9
    assert hub.requests == []


def test_voxtell_gets_training_orientation_and_wrong_side_is_mismatch(hub):
    install_small_model("voxtell", hub.root)
    hub.requests.clear()
    grid = Grid.create_axis_aligned(GRID.corners, (5, 5, 5))
    models = load_models("phantom", "voxtell", pet=False)
    mass = ball(CENTRES["LLL"], 40, grid)
    scan = Volume(np.where(mass.within(), 1500, plugins.CHEST.scan.resample_nearest(grid).array).astype(np.int16), grid)
    report = "A mass in the left lower lobe. A mass in the right lower lobe. Right pneumothorax."
    for orientation in ("LPS", "AIR"):
        study = inspect(write_reoriented(scan, orientation, "ct.nrrd"), text=report, models=models)
        assert get_verdicts(study) == ["found", "mismatch", "mismatch"]
        # The network moves what is bright by 3, 2 and 1 voxels along its axes: up, forwards and to the right.
        predicted_mask = study.mask(next(study.findings()))
        assert (predicted_mask.voxel_count, *predicted_mask.centroid_lps - mass.centroid_lps) == pytest.approx(
            (mass.voxel_count, -5, -10, 15), abs=0.01
        )
    assert hub.requests == []


def test_nv_reason_ct_gets_correct_laterality_and_returns_only_report(hub):
    install_small_model("nv-reason-ct", hub.root)
    hub.requests.clear()
    models = load_models("phantom", "nv-reason-ct", pet=False)
    for lobe, orientation, verdict in (("LLL", "RAS", "found"), ("RLL", "SLP", "mismatch")):
        hu = np.where(ball(CENTRES[lobe], 44).within(), 1500, plugins.CHEST.scan.array).astype(np.int16)
        study = inspect(write_reoriented(Volume(hu, GRID), orientation, "ct.nrrd"), models=models)
        assert (study.report, get_verdicts(study)) == (f"FINDINGS: Mass in the {Lobe(lobe).side} lung.", [verdict])
    assert hub.requests == []
