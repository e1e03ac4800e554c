"""Metrics of classification."""

from collections.abc import Hashable, Sequence, Set

import numpy as np

from EviGroundLib.imaging import Array
from EviGroundLib.metrics.bootstrap import BootstrapMetric


def compute_macro_auroc(probabilities: Array, labels: Array) -> BootstrapMetric:
    """Compute the mean one-versus-rest AUROC.

    AUROC is defined on pairs of cases, so each case's statistics are a one-hot row, and their sum is the case weights.
    """

    def compute_weighted_auroc(case_weights: Array) -> Array:
        areas = []
        for label, scores in enumerate(probabilities.T):
            is_positive = labels == label
            positive_weights = case_weights[:, is_positive]
            negative_weights = case_weights[:, ~is_positive]
            concordance = (np.sign(scores[is_positive, None] - scores[~is_positive]) + 1) / 2
            concordant_pairs = (positive_weights @ concordance * negative_weights).sum(axis=1)
            areas.append(concordant_pairs / (positive_weights.sum(axis=1) * negative_weights.sum(axis=1)))
        return np.mean(areas, axis=0)

    return BootstrapMetric(np.eye(len(labels)), compute_weighted_auroc)


def compute_macro_f1(probabilities: Array, labels: Array) -> BootstrapMetric:
    """Compute the mean F1 of the classes, with the most probable class as the prediction."""
    class_count = probabilities.shape[1]
    predicted = np.eye(class_count)[probabilities.argmax(axis=1)]
    expected = np.eye(class_count)[labels]
    counts = np.hstack([2 * predicted * expected, predicted + expected])
    return BootstrapMetric(counts, lambda sums: np.mean(sums[..., :class_count] / sums[..., class_count:], axis=-1))


def compute_micro_f1(predictions: Sequence[Set[Hashable]], references: Sequence[Set[Hashable]]) -> BootstrapMetric:
    """Compute the micro-averaged F1 of a predicted and a reference set of labels for each case."""
    counts = [
        (2 * len(predicted & expected), len(predicted) + len(expected))
        for predicted, expected in zip(predictions, references, strict=True)
    ]
    return BootstrapMetric(np.array(counts))
