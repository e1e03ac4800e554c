import pytest

from EviGroundLib.pipeline.guidelines import (
    Nodule,
    classify_lung_rads,
    get_fleischner_follow_up,
    get_fleischner_recommendation,
    get_lung_rads_category,
)
from EviGroundLib.pipeline.prior.changes import IntervalChange
from phantoms import Phantom, nodule

NEW, LARGER, STABLE = IntervalChange.NEW, IntervalChange.LARGER, IntervalChange.STABLE


@pytest.mark.parametrize(
    ("lesion", "expected"),
    [
        (Nodule(12, "calcified"), "1"),
        (Nodule(5.9, "solid"), "2"),
        (Nodule(6, "solid"), "3"),
        (Nodule(8, "solid"), "4A"),
        (Nodule(15, "solid"), "4B"),
        (Nodule(3.9, "solid", change=NEW), "2"),
        (Nodule(4, "solid", change=NEW), "3"),
        (Nodule(6, "solid", change=NEW), "4A"),
        (Nodule(8, "solid", change=NEW), "4B"),
        (Nodule(7, "solid", change=LARGER), "4A"),
        (Nodule(8, "solid", change=LARGER), "4B"),
        (Nodule(7, "solid", change=STABLE, interval_days=180), "2"),
        (Nodule(7, "solid", change=STABLE, interval_days=20), "3"),
        (Nodule(10, "solid", change=STABLE, interval_days=90), "3"),
        (Nodule(10, "solid", change=STABLE, interval_days=365), "2"),
        (Nodule(29, "ground_glass"), "2"),
        (Nodule(30, "ground_glass"), "3"),
        (Nodule(5, "part_solid", 2), "2"),
        (Nodule(12, "part_solid", 5), "3"),
        (Nodule(12, "part_solid", 6), "4A"),
        (Nodule(12, "part_solid", 8), "4B"),
        (Nodule(5, "part_solid", 2, NEW), "3"),
        (Nodule(9, "part_solid", 4, LARGER), "4B"),
    ],
)
def test_classify_lung_rads(lesion, expected):
    assert classify_lung_rads(lesion) == expected


@pytest.mark.parametrize(
    ("lesion", "is_multiple", "expected_months"),
    [
        (Nodule(5.4, "solid"), False, None),
        (Nodule(5.6, "solid"), False, (6, 12)),
        (Nodule(9, "solid"), False, (3, 3)),
        (Nodule(7, "solid"), True, (3, 6)),
        (Nodule(5, "ground_glass"), False, None),
        (Nodule(5, "ground_glass"), True, (3, 6)),
        (Nodule(10, "ground_glass"), False, (6, 12)),
        (Nodule(10, "part_solid"), False, (3, 6)),
    ],
)
def test_fleischner_interval(lesion, is_multiple, expected_months):
    assert get_fleischner_follow_up(lesion, is_multiple)[1] == expected_months


def test_most_suspicious_lesion_decides(chest):
    assessment = get_lung_rads_category(chest.analysis)
    assert (assessment.category, assessment.plausible_categories) == ("4B", ("4B",))
    assert chest.analysis.get_candidate(assessment.candidate_id).lobe == "LLL"
    assert "does not cover a mass" in get_fleischner_recommendation(chest.analysis).follow_up


def test_diameter_near_a_limit_allows_both_categories():
    assert get_lung_rads_category(Phantom(nodule("RUL", 15)).analysis).plausible_categories == ("4A", "4B")


def test_partial_field_gives_no_category():
    assert get_lung_rads_category(Phantom(nodule("RUL", 10), without=("LLL", "RLL")).analysis) is None
