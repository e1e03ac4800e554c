"""The bundled anatomy model on the sample CT."""

import numpy as np
import pytest
import torch

from EviGroundLib.core.locations import Lobe, Side
from EviGroundLib.evidence.interfaces import NoLungsError
from EviGroundLib.imaging import Grid, Volume
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.metrics.support import compute_overlap
from EviGroundLib.models.anatomy.components import remove_stray_components
from EviGroundLib.models.anatomy.inference import AnatomyModel
from EviGroundLib.models.anatomy.lobe_labels import find_lobe_borders, upsample_lobe_labels
from EviGroundLib.models.anatomy.lobes import estimate_uncertainty_mm
from EviGroundLib.models.anatomy.spec import Structure
from EviGroundLib.resources import SAMPLE_CT


@pytest.fixture(scope="module")
def model():
    return AnatomyModel()


@pytest.fixture(scope="module")
def scan():
    return read_ct(SAMPLE_CT)


@pytest.fixture(scope="module")
def anatomy(model, scan):
    return model.label(scan)


def test_label_places_structures_in_anatomical_order(anatomy):
    centers = {name: mask.centroid_lps for name, mask in {**anatomy.lobes, **anatomy.segments}.items()}
    right_to_left = [(Lobe.RUL, Lobe.LUL), (Lobe.RLL, Lobe.LLL), ("ribs_right", "ribs_left"), ("liver", "spleen")]
    front_to_back = [("sternum", "heart"), ("ascending_aorta", "descending_aorta"), ("trachea", "spinal_cord")]
    bottom_to_top = [("liver", "heart"), ("heart", "aortic_arch"), (Lobe.RML, Lobe.RUL), (Lobe.LLL, Lobe.LUL)]
    for axis, pairs in enumerate((right_to_left, front_to_back, bottom_to_top)):
        for first, second in pairs:
            assert centers[first][axis] < centers[second][axis], (first, second)


def test_label_gives_lobes_of_aerated_lung(anatomy, scan):
    for mask in anatomy.lobes.values():
        assert mask.volume_ml > 150
        assert np.median(mask.get_values(scan)) < -650


def test_label_holds_on_thick_slices_in_another_axis_order(model, scan, anatomy):
    thick = scan.resample_linear(Grid.create_axis_aligned(scan.grid.corners, (5, 2, 2)), -1000)
    matrix = thick.grid.array_to_lps.copy()
    matrix[:3, 3] = thick.grid.array_to_points((0, 0, thick.grid.shape[2] - 1))
    matrix[:3, 2] *= -1
    flipped = model.label(Volume(np.ascontiguousarray(thick.array[..., ::-1]), Grid(thick.grid.shape, matrix)))
    for name in ("heart", "liver", "descending_aorta"):
        assert compute_overlap(flipped.segments[name].resample_to(scan.grid), anatomy.segments[name]).dice > 0.8
    assert compute_overlap(flipped.lobes[Lobe.LUL].resample_to(scan.grid), anatomy.lobes[Lobe.LUL]).dice > 0.85


def test_label_rejects_scan_without_lungs(model):
    grid = Grid.create_axis_aligned(np.array([(0, 0, 0), (200, 200, 100)]), (2.5, 2.5, 2.5))
    hu = np.full(grid.shape, -1000, np.int16)
    hu[:, 15:65, 15:65] = 40
    with pytest.raises(NoLungsError):
        model.label(Volume(hu, grid))


def test_remove_stray_components_keeps_largest_liver_and_both_kidneys():
    labels = np.zeros((10, 10, 30), np.uint8)
    labels[:, :4, :10] = labels[0, 0, 20] = Structure.LIVER
    labels[:, 6:, :5] = labels[:, 6:, 20:24] = Structure.KIDNEYS
    expected = labels.copy()
    expected[0, 0, 20] = Structure.BACKGROUND
    assert np.array_equal(remove_stray_components(labels), expected)


def test_upsample_lobe_labels_removes_islands():
    logits = torch.zeros(5, 20, 10, 10)
    logits[0, 10:] = logits[2, :10] = 5
    logits[2, 15:18, 4:7, 4:7] = 12
    labels = upsample_lobe_labels(logits, torch.ones(20, 10, 10))
    assert labels[:30].unique().tolist() == [3]
    assert labels[30:].unique().tolist() == [1]


def test_estimate_uncertainty_follows_fissure_visibility():
    labels = torch.ones(10, 4, 8, dtype=torch.uint8)
    labels[:5, :, :4] = 3
    labels[5:, :, 4:] = 4
    labels[:5, :, 4:] = 5
    fissures = (find_lobe_borders(labels) & (labels <= 3)).float()
    assert estimate_uncertainty_mm(labels, fissures) == {Side.RIGHT: 5, Side.LEFT: 15}
