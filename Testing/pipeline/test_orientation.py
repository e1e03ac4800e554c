"""However a scan is stored, its masks lie at the same position in the patient."""

import itertools
from functools import cache

import nibabel
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from EviGroundLib import inspect
from EviGroundLib.imaging import AIR_HU, Grid, Mask, Volume
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.metrics.support import compute_overlap
from EviGroundLib.models.loading import load_cached_models
from EviGroundLib.resources import SAMPLE_CT
from phantoms import write_dicom

ORDERS = list(itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)))
PRONE, FEET_FIRST = ((0, 1, 2), (1, -1, -1)), ((0, 1, 2), (-1, 1, -1))


def reorder_axes(scan, axes, signs):
    matrix = scan.grid.array_to_lps.copy()
    matrix[:3, 3] = scan.grid.array_to_points((np.array(scan.grid.shape) - 1) * (np.array(signs) < 0))
    matrix[:3, :3] = (matrix[:3, :3] * signs)[:, axes]
    array = scan.array[tuple(slice(None, None, sign) for sign in signs)].transpose(axes)
    return Volume(array, Grid(array.shape, matrix))


def write_nifti(scan, directory, dtype=np.int16, trailing=(), skew=0):
    matrix = scan.grid.ijk_to_ras
    matrix[0, 1] += skew
    image = nibabel.Nifti1Image(scan.array.T.astype(dtype).reshape(*scan.array.T.shape, *trailing), matrix)
    nibabel.save(image, directory / "ct.nii")
    return directory / "ct.nii"


WRITERS = {
    "dicom": write_dicom,
    "nifti": write_nifti,
    "float": lambda scan, directory: write_nifti(scan, directory, np.float32, trailing=[1]),
    "skewed": lambda scan, directory: write_nifti(scan, directory, skew=3e-4),
}


@cache
def load_left_lung():
    """The part of the sample's left lung that holds its mass."""
    scan = read_ct(SAMPLE_CT)
    return scan.crop(scan.grid.get_box_around(np.array([[-10, -70, -175], [160, 130, -60]])))


def detect_mass(path):
    study = inspect(path, text="A 3 cm mass in the left lung.", models=load_cached_models(pet=False))
    finding = next(study.findings())
    assert finding.verdict == "found"
    return study.mask(finding)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return detect_mass(write_nifti(load_left_lung(), tmp_path_factory.mktemp("plain")))


def test_resampling_is_independent_of_axis_order():
    hu = np.random.default_rng(0).integers(-1000, 400, (21, 31, 41), np.int16)
    scan = Volume(hu, Grid.from_ijk_to_lps(hu.shape, np.diag([0.7, 0.8, 1.1]), (5, -9, 40)))
    network_input = scan.resample_linear(Grid.create_axis_aligned(scan.grid.corners, (2.5,) * 3), AIR_HU)
    mask = Mask.from_threshold(-300, network_input, scan.grid)
    for order in ORDERS:
        other = reorder_axes(scan, *order)
        coarse = other.resample_linear(Grid.create_axis_aligned(other.grid.corners, (2.5,) * 3), AIR_HU)
        assert coarse.grid.matches(network_input.grid) and np.allclose(coarse.array, network_input.array, atol=0.01)
        assert Mask.from_threshold(-300, coarse, other.grid).resample_to(scan.grid).equals(mask)


@settings(derandomize=True, deadline=None, max_examples=6, database=None)
@given(order=st.sampled_from(ORDERS), file_format=st.sampled_from(list(WRITERS)))
@example(order=PRONE, file_format="dicom")
@example(order=FEET_FIRST, file_format="dicom")
@example(order=ORDERS[29], file_format="float")
@example(order=ORDERS[14], file_format="skewed")
def test_bundled_models_are_independent_of_storage(expected, tmp_path_factory, order, file_format):
    mask = detect_mass(
        WRITERS[file_format](reorder_axes(load_left_lung(), *order), tmp_path_factory.mktemp(file_format))
    )
    assert compute_overlap(mask.resample_to(expected.grid), expected).dice > 0.98


def test_oblique_scan_gives_similar_mask(expected, tmp_path):
    grid, rotation = load_left_lung().grid, Rotation.from_euler("xz", (15, 20), degrees=True).as_matrix()
    axes, middle = rotation, grid.corners.mean(axis=0)
    size = np.array([180, 200, 130])
    oblique = Grid.from_ijk_to_lps(tuple(size[::-1]), axes, middle - axes @ size / 2)
    scan = read_ct(SAMPLE_CT).resample_linear(oblique, AIR_HU)
    mask = detect_mass(write_dicom(Volume(scan.array.round(), oblique), tmp_path))
    assert compute_overlap(mask.resample_to(expected.grid), expected).dice > 0.88
