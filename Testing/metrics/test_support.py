import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from EviGroundLib.imaging import Grid, Mask
from EviGroundLib.metrics.support import DEFAULT_CRITERION, SUPPORT_CRITERIA, compute_overlap, match_predictions

LINE_GRID = Grid.from_ijk_to_lps((1, 1, 400), np.eye(3), (0, 0, 0))


def create_mask(start, stop):
    return Mask.from_array(np.isin(np.arange(400), range(start, stop)).reshape(LINE_GRID.shape), LINE_GRID)


def match_findings(predictions, references, criterion=DEFAULT_CRITERION):
    return match_predictions(predictions, [(frozenset({category}), mask) for category, mask in references], criterion)


def get_supporting_indices(predictions, references):
    matches = match_findings([("nodule", mask) for mask in predictions], [("nodule", mask) for mask in references])
    return [match.reference_index if match and match.is_supported else None for match in matches]


def test_compute_overlap_gives_dice_iou_and_distance():
    overlap = compute_overlap(create_mask(0, 20), create_mask(10, 40))
    assert (overlap.dice, overlap.iou, overlap.center_distance_mm) == pytest.approx((0.4, 0.25, 15))


def test_compute_overlap_of_empty_masks():
    assert compute_overlap(create_mask(0, 0), create_mask(0, 0)).dice == 1
    assert compute_overlap(create_mask(0, 0), create_mask(0, 20)).dice == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("predictions", "references", "expected_indices"),
    [
        pytest.param([(0, 20)], [(0, 0)], [None], id="empty reference"),
        pytest.param([(0, 41)], [(0, 400)], [0], id="enough IoU"),
        pytest.param([(0, 39)], [(0, 400)], [None], id="too little IoU"),
        pytest.param([(0, 20)], [(30, 50)], [0], id="near centroid"),
        pytest.param([(0, 20)], [(31, 51)], [None], id="distant centroid"),
        pytest.param([(0, 15), (0, 16)], [(0, 16)], [None, 0], id="at least 16 voxels"),
        pytest.param([(200, 220), (0, 20), (0, 20)], [(0, 20)], [None, 0, None], id="only support consumes reference"),
        pytest.param([(100, 120)], [(300, 301), (121, 150)], [1], id="disjoint references tie"),
        pytest.param([(100, 140)], [(119, 121), (100, 200)], [1], id="IoU before distance"),
        pytest.param([(100, 120)] * 2, [(110, 130), (90, 110)], [0, 1], id="full tie takes first reference"),
        pytest.param([(100, 120)], [(119, 400), (80, 100)], [None], id="second best is not tried"),
        pytest.param([(10, 30), (0, 20)], [(0, 20)], [0, None], id="report order"),
    ],
)
def test_match_predictions_applies_support_rule(predictions, references, expected_indices):
    prediction_masks = [create_mask(*bounds) for bounds in predictions]
    reference_masks = [create_mask(*bounds) for bounds in references]
    assert get_supporting_indices(prediction_masks, reference_masks) == expected_indices


def test_match_predictions_breaks_iou_tie_by_distance():
    scattered_reference = Mask.union([create_mask(100, 110), create_mask(300, 310)])
    assert get_supporting_indices([create_mask(100, 120)], [scattered_reference, create_mask(110, 130)]) == [1]


def test_match_predictions_requires_same_category():
    assert match_findings([("mass", create_mask(0, 20))], [("nodule", create_mask(0, 20))]) == [None]


def test_empty_prediction_is_matched_but_not_supported():
    (match,) = match_findings([("nodule", create_mask(0, 0))], [("nodule", create_mask(0, 0))])
    assert (match.overlap.dice, match.overlap.center_distance_mm, match.is_supported) == (1, None, False)


def count_passed_criteria(prediction, reference):
    overlap = compute_overlap(prediction, reference)
    return sum(criterion.passes(overlap) for criterion in SUPPORT_CRITERIA.values())


@pytest.mark.parametrize(("distance_mm", "expected_count"), [(20, 3), (21, 2), (30, 2), (31, 1), (40, 1), (41, 0)])
def test_criteria_include_distance_thresholds(distance_mm, expected_count):
    assert count_passed_criteria(create_mask(0, 20), create_mask(distance_mm, distance_mm + 20)) == expected_count


@pytest.mark.parametrize(("voxel_count", "expected_count"), [(80, 3), (79, 2), (40, 2), (39, 1), (20, 1), (19, 0)])
def test_criteria_include_iou_thresholds(voxel_count, expected_count):
    assert count_passed_criteria(create_mask(0, voxel_count), create_mask(0, 400)) == expected_count


MASKS = st.builds(lambda start, length: create_mask(start, start + length), st.integers(0, 200), st.integers(0, 80))
FINDINGS = st.lists(st.tuples(st.sampled_from(["nodule", "mass"]), MASKS), max_size=5)
PROPERTY_SETTINGS = settings(deadline=None, max_examples=30, derandomize=True)


@PROPERTY_SETTINGS
@given(FINDINGS, FINDINGS, st.sampled_from(list(SUPPORT_CRITERIA.values())))
def test_support_is_one_to_one_and_meets_criterion(predictions, references, criterion):
    used_indices = []
    for (category, mask), match in zip(predictions, match_findings(predictions, references, criterion), strict=True):
        if match and match.is_supported:
            reference_category, reference_mask = references[match.reference_index]
            assert category == reference_category
            assert mask.voxel_count >= 16
            assert criterion.passes(compute_overlap(mask, reference_mask))
            assert match.reference_index not in used_indices
            used_indices.append(match.reference_index)


@PROPERTY_SETTINGS
@given(FINDINGS, FINDINGS, FINDINGS)
def test_later_findings_do_not_change_earlier_matches(earlier, later, references):
    assert match_findings(earlier + later, references)[: len(earlier)] == match_findings(earlier, references)


@PROPERTY_SETTINGS
@given(FINDINGS)
def test_references_support_themselves(references):
    predictions = [(category, mask) for category, mask in references if mask.voxel_count >= 16]
    assert all(match.is_supported for match in match_findings(predictions, references))


@PROPERTY_SETTINGS
@given(MASKS, MASKS)
def test_overlap_is_symmetric_and_iou_is_at_most_dice(first, second):
    overlap = compute_overlap(first, second)
    assert overlap == compute_overlap(second, first)
    assert 0 <= overlap.iou <= overlap.dice + 1e-9 <= 1 + 1e-9
