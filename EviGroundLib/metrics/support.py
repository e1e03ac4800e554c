"""Overlap with reference masks, and the support rule of EviGround-CT (sections IV-E and V-D)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from EviGroundLib.imaging import Mask

MIN_SUPPORT_VOXELS = 16
_SMOOTHING = 1e-6


@dataclass(frozen=True)
class Overlap:
    """The agreement of two masks. `center_distance_mm` is None if either is empty."""

    dice: float
    iou: float
    center_distance_mm: float | None


@dataclass(frozen=True)
class SupportCriterion:
    """The thresholds of which a prediction must meet one to be supported by a reference."""

    min_iou: float = 0.10
    max_distance_mm: float = 30

    def passes(self, overlap: Overlap) -> bool:
        if overlap.center_distance_mm is None:
            return False
        return overlap.iou >= self.min_iou or overlap.center_distance_mm <= self.max_distance_mm


DEFAULT_CRITERION = SupportCriterion()
SUPPORT_CRITERIA = {
    "relaxed": SupportCriterion(min_iou=0.05, max_distance_mm=40),
    "default": DEFAULT_CRITERION,
    "strict": SupportCriterion(min_iou=0.20, max_distance_mm=20),
}


@dataclass(frozen=True)
class ReferenceMatch:
    """The best reference of a prediction."""

    reference_index: int
    overlap: Overlap
    is_supported: bool


def compute_overlap(prediction: Mask, reference: Mask) -> Overlap:
    """Compute Dice, IoU and the distance between centroids. Two empty masks have a Dice and an IoU of 1."""
    intersection = prediction.count_overlap(reference)
    total = prediction.voxel_count + reference.voxel_count
    center_distance_mm = None
    if prediction.voxel_count and reference.voxel_count:
        center_distance_mm = float(np.linalg.norm(prediction.centroid_lps - reference.centroid_lps))
    return Overlap(
        dice=(2 * intersection + _SMOOTHING) / (total + _SMOOTHING),
        iou=(intersection + _SMOOTHING) / (total - intersection + _SMOOTHING),
        center_distance_mm=center_distance_mm,
    )


def find_best_reference(
    prediction: Mask, references: dict[int, Mask], criterion: SupportCriterion
) -> ReferenceMatch | None:
    """Return the reference with the highest IoU, breaking ties by centroid distance; None without references."""
    if not references:
        return None
    overlaps = {index: compute_overlap(prediction, reference) for index, reference in references.items()}

    def get_sort_key(index: int) -> tuple[float, float]:
        overlap = overlaps[index]
        # Smoothing gives disjoint masks tiny IoUs that depend on their size, but they must tie.
        twice_intersection = overlap.dice * (prediction.voxel_count + references[index].voxel_count)
        iou = overlap.iou if twice_intersection > 1 else 0
        distance_mm = math.inf if overlap.center_distance_mm is None else overlap.center_distance_mm
        return -iou, distance_mm

    best_index = min(overlaps, key=get_sort_key)
    is_supported = prediction.voxel_count >= MIN_SUPPORT_VOXELS and criterion.passes(overlaps[best_index])
    return ReferenceMatch(reference_index=best_index, overlap=overlaps[best_index], is_supported=is_supported)


def match_predictions(
    predictions: Sequence[tuple[str, Mask]],
    references: Sequence[tuple[frozenset[str], Mask]],
    criterion: SupportCriterion = DEFAULT_CRITERION,
) -> list[ReferenceMatch | None]:
    """Match each prediction, in report order, with a reference of its category that supports no earlier one.

    Args:
        predictions: The category and the mask of each finding.
        references: The categories and the mask of each reference.
        criterion: The thresholds of support.
    """
    available_references = dict(enumerate(references))
    matches = []
    for category, prediction in predictions:
        candidates = {
            index: mask for index, (categories, mask) in available_references.items() if category in categories
        }
        match = find_best_reference(prediction, candidates, criterion)
        if match is not None and match.is_supported:
            del available_references[match.reference_index]
        matches.append(match)
    return matches
