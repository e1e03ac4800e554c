"""The metrics of the ReXGroundingCT challenge, as its organizers' `rexrank_eval.py` defines them, and its codes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy import ndimage

from EviGroundLib.imaging import Mask, Volume
from EviGroundLib.imaging.mask import split_labels
from EviGroundLib.language import Category
from EviGroundLib.metrics.bootstrap import BootstrapMetric
from EviGroundLib.metrics.support import compute_overlap

HIT_DICE_THRESHOLD = 0.1
MATCH_DICE_THRESHOLD = 0.2
MIN_COMPONENT_VOXELS = 10
MAX_COMPONENT_COUNT = 50
_CONNECTIVITY_18 = ndimage.generate_binary_structure(3, 2)

# The categories that a sentence with each code can have. None stands for a finding outside the paper's categories.
_CATEGORIES_BY_CODE: dict[str, set[Category | None]] = {
    "1a": {None},
    "1b": {None},
    "1c": {Category.EMPHYSEMA},
    "1d": {None, Category.FIBROSIS, Category.OPACITY},
    "1e": {Category.NODULE, Category.OPACITY},
    "2a": {Category.ATELECTASIS, Category.FIBROSIS, Category.OPACITY},
    "2b": {Category.ATELECTASIS, Category.CONSOLIDATION, Category.OPACITY},
    "2c": {Category.GROUND_GLASS},
    "2d": {Category.NODULE, Category.MASS},
    "2e": {None, Category.PLEURAL_EFFUSION},
    "2f": {Category.FIBROSIS},
    "2g": {None},
}


@dataclass(frozen=True)
class FindingScore:
    """The Dice and the instance counts of one finding."""

    dice: float
    matched_count: int
    predicted_count: int
    reference_count: int


def score_finding(prediction: Mask, reference_instances: Sequence[Mask]) -> FindingScore:
    """Score a predicted mask, after dropping its components under 10 voxels and keeping the 50 largest."""
    components = _split_components(prediction, MIN_COMPONENT_VOXELS, MAX_COMPONENT_COUNT)
    empty_mask = Mask.empty(prediction.grid)
    filtered_prediction = Mask.union(components) if components else empty_mask
    reference = Mask.union(reference_instances) if reference_instances else empty_mask
    return FindingScore(
        dice=compute_overlap(filtered_prediction, reference).dice,
        matched_count=count_matched_instances(components, reference_instances),
        predicted_count=len(components),
        reference_count=len(reference_instances),
    )


def compute_rex_metrics(scores_by_case: Sequence[Sequence[FindingScore]]) -> dict[str, BootstrapMetric]:
    """Aggregate findings into the leaderboard's columns. Dice is averaged by case; the others pool all findings."""
    case_dice = [[fmean(score.dice for score in scores)] if scores else [] for scores in scores_by_case]
    hits = [[score.dice >= HIT_DICE_THRESHOLD for score in scores] for scores in scores_by_case]
    matched = np.array([sum(score.matched_count for score in scores) for scores in scores_by_case])
    predicted = np.array([sum(score.predicted_count for score in scores) for scores in scores_by_case])
    expected = np.array([sum(score.reference_count for score in scores) for scores in scores_by_case])
    return {
        "Dice": BootstrapMetric.from_case_values(case_dice),
        "Hit rate": BootstrapMetric.from_case_values(hits),
        "Instance precision": BootstrapMetric(np.column_stack([matched, predicted])),
        "Instance recall": BootstrapMetric(np.column_stack([matched, expected])),
        "Instance F1": BootstrapMetric(np.column_stack([2 * matched, predicted + expected])),
    }


def split_instances(mask: Mask) -> list[Mask]:
    """Split a reference mask without instance labels into its 18-connected components."""
    return _split_components(mask, min_voxel_count=1, max_count=None)


def count_matched_instances(predictions: Sequence[Mask], references: Sequence[Mask]) -> int:
    """Match instances one to one, greedily by descending Dice, and count the pairs that reach the threshold."""
    pairs = [
        (compute_overlap(prediction, reference).dice, prediction_index, reference_index)
        for reference_index, reference in enumerate(references)
        for prediction_index, prediction in enumerate(predictions)
    ]
    matches: dict[int, int] = {}
    for dice, prediction_index, reference_index in sorted(pairs, key=lambda pair: -pair[0]):
        if dice >= MATCH_DICE_THRESHOLD and prediction_index not in matches and reference_index not in matches.values():
            matches[prediction_index] = reference_index
    return len(matches)


def matches_category_code(categories: Collection[Category], code: str) -> bool:
    """Return whether a sentence's categories are consistent with its code. The codes for "other" match anything."""
    if code not in _CATEGORIES_BY_CODE:
        return True
    return not _CATEGORIES_BY_CODE[code].isdisjoint(categories or [None])


def _split_components(mask: Mask, min_voxel_count: int, max_count: int | None) -> list[Mask]:
    if mask.voxel_count == 0:
        return []
    labels, _ = ndimage.label(mask.array, _CONNECTIVITY_18)
    voxel_counts = np.bincount(labels.ravel())
    voxel_counts[0] = 0
    largest_labels = np.argsort(-voxel_counts, kind="stable")[:max_count]
    kept_labels = largest_labels[voxel_counts[largest_labels] >= min_voxel_count]
    labels[~np.isin(labels, kept_labels)] = 0
    return [component.resample_to(mask.grid) for _, component in split_labels(Volume(labels, mask.cropped.grid))]
