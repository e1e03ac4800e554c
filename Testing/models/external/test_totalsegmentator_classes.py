from dataclasses import replace
from types import SimpleNamespace

import pytest

from EviGroundLib.evidence.interfaces import Anatomy
from EviGroundLib.imaging import Mask
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.models.anatomy.inference import AnatomyModel
from EviGroundLib.models.external.totalsegmentator_classes import get_location_name, get_segment_id
from EviGroundLib.resources import SAMPLE_CT
from petct import SPOTS, pet_study
from phantoms import ball


@pytest.mark.parametrize(
    ("class_name", "expected_location"),
    [
        ("rib_left_11", "left ribs"),
        ("vertebrae_L1", "lumbar spine"),
        ("kidney_cyst_right", "right kidney"),
        ("gluteus_medius_left", "left gluteal region"),
        ("iliac_artery_left", None),
        ("colon", None),
    ],
)
def test_get_location_name(class_name, expected_location):
    assert get_location_name(class_name) == expected_location


@pytest.mark.parametrize(
    ("class_name", "expected_segment_id"),
    [
        ("rib_left_11", "ribs_left"),
        ("vertebrae_T12", "spine"),
        ("thyroid_gland", "thyroid"),
        ("kidney_right", "kidney_right"),
        ("kidney_cyst_right", None),
        ("aorta", None),
    ],
)
def test_get_segment_id(class_name, expected_segment_id):
    assert get_segment_id(class_name) == expected_segment_id


def test_bundled_network_adds_only_missing_segments():
    scan = read_ct(SAMPLE_CT)
    liver = Mask.empty(scan.grid)
    anatomy = Anatomy(lobes={}, territory=scan, segments={"liver": liver})
    segments = AnatomyModel().add_missing_segments(scan, anatomy).segments
    assert segments["liver"] is liver
    assert segments["ascending_aorta"].volume_ml > 10


def test_organ_mask_sets_location_of_enclosed_lesion_only(chest):
    organ_model = SimpleNamespace(organs=lambda scan: {"lumbar spine": ball(SPOTS["spine"][0], 30)})
    models = replace(chest.models, organ_model=organ_model)
    before = [lesion.location for lesion in pet_study(chest).analysis.uptake_candidates[:3]]
    after = [lesion.location for lesion in pet_study(chest, models=models).analysis.uptake_candidates[:3]]
    assert before[2] == "spine"
    assert after == [*before[:2], "lumbar spine"]
