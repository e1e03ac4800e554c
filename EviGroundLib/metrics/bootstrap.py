"""95% confidence intervals and paired differences, from bootstrap resampling of cases."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from EviGroundLib.imaging import Array

RESAMPLE_COUNT = 1000
SEED = 42


@dataclass(frozen=True)
class Estimate:
    """A value and the bounds of its 95% interval. All three are NaN if the metric is undefined."""

    value: float
    low: float
    high: float


def _divide_sums(sums: Array) -> Array:
    return sums[..., 0] / sums[..., 1]


@dataclass(frozen=True, eq=False)
class BootstrapMetric:
    """A metric that is a function of statistics summed over cases.

    Attributes:
        counts: A row of statistics for each case.
        formula: Maps summed rows to the metric. The default divides the first column by the second.
    """

    counts: Array
    formula: Callable[[Array], Array] = _divide_sums

    @classmethod
    def from_case_values(cls, values_by_case: Iterable[Sequence[float]]) -> BootstrapMetric:
        """Create the mean of all values, where a case has any number of values."""
        counts = [(sum(values), len(values)) for values in values_by_case]
        return cls(np.array(counts, float).reshape(-1, 2))

    def estimate(self) -> Estimate:
        """Compute the metric and its interval."""
        return _compute_interval(self._resample())

    def estimate_difference(self, other: BootstrapMetric) -> Estimate:
        """Compute this metric minus `other`, on the same resamples of the same cases."""
        if len(self.counts) != len(other.counts):
            raise ValueError(f"other must have {len(self.counts)} cases, got {len(other.counts)}")
        return _compute_interval(self._resample() - other._resample())

    def _resample(self) -> Array:
        """Return the metric on the original cases, followed by its value on each resample."""
        case_count = len(self.counts)
        if case_count == 0:
            return np.array([math.nan])
        rng = np.random.default_rng(SEED)
        resampled_weights = rng.multinomial(case_count, np.full(case_count, 1 / case_count), RESAMPLE_COUNT)
        weights = np.vstack([np.ones(case_count), resampled_weights])
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.formula(weights @ self.counts)


def _compute_interval(values: Array) -> Estimate:
    resampled_values = values[1:]
    finite_values = resampled_values[np.isfinite(resampled_values)]
    if len(finite_values) == 0:
        return Estimate(value=math.nan, low=math.nan, high=math.nan)
    low, high = np.percentile(finite_values, [2.5, 97.5])
    return Estimate(value=float(values[0]), low=float(low), high=float(high))
