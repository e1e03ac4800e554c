import math
from dataclasses import astuple

import numpy as np
import pytest

from EviGroundLib.metrics.bootstrap import BootstrapMetric
from EviGroundLib.metrics.classification import compute_macro_auroc, compute_macro_f1

VALUES = np.random.default_rng(0).normal(size=400)


def create_mean(values, repeat_count=1):
    return BootstrapMetric.from_case_values([value] * repeat_count for value in values)


def test_interval_of_mean_is_two_standard_errors():
    margin = 1.96 * VALUES.std() / math.sqrt(len(VALUES))
    expected = (VALUES.mean(), VALUES.mean() - margin, VALUES.mean() + margin)
    assert astuple(create_mean(VALUES).estimate()) == pytest.approx(expected, abs=0.01)


def test_estimate_resamples_whole_cases():
    assert astuple(create_mean(VALUES, 10).estimate()) == pytest.approx(astuple(create_mean(VALUES).estimate()))


def test_estimate_difference_is_paired():
    difference = create_mean(VALUES + 0.01).estimate_difference(create_mean(VALUES))
    assert astuple(difference) == pytest.approx((0.01, 0.01, 0.01))


def test_estimate_ignores_cases_without_values():
    assert BootstrapMetric.from_case_values([[1, 0, 1], [], [1]]).estimate().value == 0.75
    assert math.isnan(BootstrapMetric.from_case_values([[], []]).estimate().value)
    assert math.isnan(BootstrapMetric.from_case_values([]).estimate().value)


def test_macro_auroc_counts_ties_as_half_and_macro_f1_averages_classes():
    first_class = np.array([0.9, 0.4, 0.4, 0.2, 0.6])
    probabilities = np.column_stack([first_class, 1 - first_class])
    labels = np.array([0, 0, 1, 1, 1])
    assert compute_macro_auroc(probabilities, labels).estimate().value == pytest.approx(4.5 / 6)
    assert compute_macro_f1(probabilities, labels).estimate().value == pytest.approx((1 / 2 + 2 / 3) / 2)
