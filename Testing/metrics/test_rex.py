import numpy as np
import pytest

from EviGroundLib.imaging import Grid, Mask
from EviGroundLib.metrics.findings import extract_categories
from EviGroundLib.metrics.rex import (
    FindingScore,
    compute_rex_metrics,
    count_matched_instances,
    matches_category_code,
    score_finding,
    split_instances,
)

GRID = Grid.from_ijk_to_lps((2, 2, 1000), np.eye(3), (0, 0, 0))


def create_mask(*runs):
    array = np.zeros(GRID.shape, bool)
    for start, stop in runs:
        array[0, 0, start:stop] = True
    return Mask.from_array(array, GRID)


def test_score_finding_drops_components_under_ten_voxels():
    score = score_finding(create_mask((0, 10), (20, 29)), [create_mask((0, 10))])
    assert score == FindingScore(dice=1, matched_count=1, predicted_count=1, reference_count=1)


def test_score_finding_keeps_small_references():
    score = score_finding(create_mask((0, 9)), [create_mask((0, 9))])
    assert score == FindingScore(dice=pytest.approx(0, abs=1e-6), matched_count=0, predicted_count=0, reference_count=1)


def test_score_finding_keeps_fifty_largest_components():
    large_runs = [(start, start + 11) for start in range(20, 770, 15)]
    score = score_finding(create_mask((0, 10), *large_runs), [create_mask((0, 10))])
    assert (score.predicted_count, score.matched_count) == (50, 0)
    assert score.dice == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(("neighbor", "expected_count"), [((0, 1, 1), 1), ((1, 1, 1), 2)])
def test_split_instances_joins_edges_but_not_corners(neighbor, expected_count):
    array = np.zeros(GRID.shape, bool)
    array[0, 0, 0] = True
    array[neighbor] = True
    assert len(split_instances(Mask.from_array(array, GRID))) == expected_count


def test_count_matched_instances_is_one_to_one_from_threshold():
    predictions = split_instances(create_mask((0, 10), (11, 20), (100, 110), (200, 210)))
    references = [create_mask((0, 20)), create_mask((108, 118)), create_mask((209, 219))]
    assert count_matched_instances(predictions, references) == 2
    assert count_matched_instances([], references) == 0


def test_count_matched_instances_is_greedy():
    # An optimal assignment would find two pairs, but the best pair takes the only partner of both others.
    predictions = [create_mask((10, 50)), create_mask((0, 9))]
    references = [create_mask((0, 40)), create_mask((40, 60))]
    assert count_matched_instances(predictions, references) == 1


def test_rex_metrics_average_dice_by_case_and_hits_by_finding():
    hit = FindingScore(dice=0.8, matched_count=1, predicted_count=2, reference_count=1)
    miss = FindingScore(dice=0.0, matched_count=0, predicted_count=0, reference_count=1)
    values = {name: metric.estimate().value for name, metric in compute_rex_metrics([[hit], [miss] * 3]).items()}
    expected = {"Dice": 0.4, "Hit rate": 0.25, "Instance precision": 0.5, "Instance recall": 0.25, "Instance F1": 1 / 3}
    assert values == pytest.approx(expected)


@pytest.mark.parametrize(
    ("sentence", "code", "expected"),
    [
        ("Subcentimeter nodules in both lungs", "2d", True),
        ("Linear atelectasis in the lingula", "2a", True),
        ("Bronchiectasis in both lower lobes", "1b", True),
        ("Ground-glass opacity in the left lung", "2h", True),
        ("Ground-glass opacity in the left lung", "2d", False),
        ("Bronchiectasis in both lower lobes", "2c", False),
    ],
)
def test_matches_category_code(sentence, code, expected):
    assert matches_category_code(extract_categories(sentence), code) is expected
