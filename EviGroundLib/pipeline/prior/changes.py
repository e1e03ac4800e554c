"""Pairs the lesions of two studies and classifies the interval change, for CT and PET alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import scipy

from EviGroundLib.core.candidates import UPTAKE_LABEL, Candidate, CandidateStatus, Kind, UptakeCandidate
from EviGroundLib.core.measurements import Measurements
from EviGroundLib.core.thresholds import DETECTION_THRESHOLD
from EviGroundLib.study.analysis import ScanAnalysis
from EviGroundLib.study.prior import PriorLesion, PriorStudy

# What the registration leaves of breathing and posture, by label. A lesion's radius is added to it.
PAIRING_TOLERANCE_MM = {Kind.FOCAL: 10, Kind.OPACITY: 15, Kind.EFFUSION: 30, UPTAKE_LABEL: 15}

# A nodule has changed if both limits are passed: that of Lung-RADS 2022, and that of the BTS guideline of 2015.
MIN_DIAMETER_CHANGE_MM = 1.5
MIN_VOLUME_RATIO = 1.25
MIN_REGION_VOLUME_RATIO = 1.4
MIN_REGION_VOLUME_CHANGE_ML = 10
# As in PERCIST.
MIN_RELATIVE_SUV_CHANGE = 0.3
MIN_SUV_CHANGE = 0.8
MIN_RELATIVE_PET_SIZE_CHANGE = 0.3
MIN_PET_SIZE_CHANGE_MM = 8
MAX_RESOLVED_SUV = 3.0  # about the most that a normal liver shows


class IntervalChange(StrEnum):
    NEW = "new"
    INCREASED = "increased"  # in uptake
    DECREASED = "decreased"
    LARGER = "larger"
    SMALLER = "smaller"
    STABLE = "stable"
    RESOLVED = "resolved"
    NOT_SEGMENTED = "segmented in only one study"  # although the other shows something at its position
    NOT_COVERED = "in only one study's field"


@dataclass(frozen=True)
class LesionChange:
    """The change of one lesion. At least one of `current` and `previous` is set."""

    change: IntervalChange
    current: Candidate | None
    previous: Candidate | None
    interval_days: int | None = None

    @property
    def diameter_change_mm(self) -> float | None:
        """The change of the long axis."""
        if self.current is None or self.previous is None:
            return None
        return self.current.measurements.long_axis_mm - self.previous.measurements.long_axis_mm

    @property
    def volume_change_percent(self) -> float | None:
        if self.current is None or self.previous is None:
            return None
        return 100 * (self.current.measurements.volume_ml / self.previous.measurements.volume_ml - 1)

    @property
    def doubling_time_days(self) -> float | None:
        """The volume doubling time of a focal lesion that has grown, if the interval is known."""
        is_growing = self.change is IntervalChange.LARGER and self.current and self.current.label == Kind.FOCAL
        if not is_growing or not self.interval_days or not self.volume_change_percent:
            return None
        return self.interval_days / math.log2(1 + self.volume_change_percent / 100)


def match_prior_lesions(analysis: ScanAnalysis) -> list[LesionChange]:
    """Return the change of each confident lesion of either study. The list is empty without a prior study."""
    prior = analysis.prior
    if prior is None:
        return []
    changes = []
    for label, tolerance_mm in PAIRING_TOLERANCE_MM.items():
        if label in analysis.searched_labels and label in prior.searched_labels:
            changes += _match_lesions_of_label(analysis, prior, label, tolerance_mm)
    return changes


def get_confident_ids(analysis: ScanAnalysis) -> set[str]:
    """Return the IDs of the candidates that count as lesions by themselves. The others only complete a pair."""
    confident_ids = {lesion.id for lesion in analysis.reported_uptake_candidates}
    for candidate in analysis.candidates:
        if not isinstance(candidate, UptakeCandidate) and candidate.score >= DETECTION_THRESHOLD:
            confident_ids.add(candidate.id)
    return confident_ids


def _match_lesions_of_label(
    analysis: ScanAnalysis, prior: PriorStudy, label: str, tolerance_mm: float
) -> list[LesionChange]:
    confident_ids = get_confident_ids(analysis)
    current = [
        candidate
        for candidate in analysis.candidates
        if candidate.label == label
        and candidate.status is not CandidateStatus.REJECTED
        and (candidate.id in confident_ids or label != UPTAKE_LABEL)
    ]
    previous = [item for item in prior.lesions if item.lesion.label == label]
    is_confident = [candidate.id in confident_ids for candidate in current]
    previous_index_by_row = _pair_lesions(current, is_confident, previous, tolerance_mm)

    changes = []
    for row, candidate in enumerate(current):
        if row in previous_index_by_row:
            partner = previous[previous_index_by_row[row]]
            if is_confident[row] or partner.is_confident:
                change = _classify_pair(candidate, partner.lesion)
                changes.append(LesionChange(change, candidate, partner.lesion, prior.interval_days))
        elif is_confident[row]:
            changes.append(LesionChange(_classify_unmatched_current(candidate, prior), candidate, None))
    paired_indices = set(previous_index_by_row.values())
    for index, item in enumerate(previous):
        if item.is_confident and index not in paired_indices:
            changes.append(LesionChange(_classify_unmatched_prior(item), None, item.lesion))
    return changes


def _pair_lesions(
    current: Sequence[Candidate], is_confident: Sequence[bool], previous: Sequence[PriorLesion], tolerance_mm: float
) -> dict[int, int]:
    """Solve the assignment by distance. A pair with a doubtful lesion ranks second, and has to lie close."""
    if not current or not previous:
        return {}
    distances = scipy.spatial.distance.cdist(
        [candidate.centroid_lps for candidate in current], [item.mapped_centroid_lps for item in previous]
    )
    diameters = np.maximum.outer(
        [candidate.measurements.long_axis_mm for candidate in current],
        [item.lesion.measurements.long_axis_mm for item in previous],
    )
    are_both_confident = np.outer(is_confident, [item.is_confident for item in previous])
    costs = np.where(are_both_confident, distances / (tolerance_mm + diameters / 2), 0.5 + distances / tolerance_mm / 2)
    for row, candidate in enumerate(current):
        for column, item in enumerate(previous):
            if candidate.lobe and item.lesion.lobe and candidate.lobe.side is not item.lesion.lobe.side:
                costs[row, column] = 1
    rows, columns = scipy.optimize.linear_sum_assignment(costs.clip(max=1))
    return {int(row): int(column) for row, column in zip(rows, columns, strict=True) if costs[row, column] < 1}


def _classify_pair(current: Candidate, previous: Candidate) -> IntervalChange:
    if isinstance(current, UptakeCandidate) and isinstance(previous, UptakeCandidate):
        return _classify_uptake_pair(current, previous)
    volume_change_ml = current.measurements.volume_ml - previous.measurements.volume_ml
    smaller_ml, larger_ml = sorted([current.measurements.volume_ml, previous.measurements.volume_ml])
    if current.label == Kind.FOCAL:
        diameter_change_mm = _get_equivalent_diameter_mm(current.measurements) - _get_equivalent_diameter_mm(
            previous.measurements
        )
        has_changed = larger_ml >= MIN_VOLUME_RATIO * smaller_ml and abs(diameter_change_mm) > MIN_DIAMETER_CHANGE_MM
    else:
        has_changed = larger_ml >= max(MIN_REGION_VOLUME_RATIO * smaller_ml, smaller_ml + MIN_REGION_VOLUME_CHANGE_ML)
    if not has_changed:
        return IntervalChange.STABLE
    return IntervalChange.LARGER if volume_change_ml > 0 else IntervalChange.SMALLER


def _get_equivalent_diameter_mm(measurements: Measurements) -> float:
    """The diameter of a sphere of the same volume varies less between scans than any one axis."""
    return (6000 * measurements.volume_ml / math.pi) ** (1 / 3)


def _classify_uptake_pair(current: UptakeCandidate, previous: UptakeCandidate) -> IntervalChange:
    suv_change = current.uptake.suv_max - previous.uptake.suv_max
    if abs(suv_change) >= max(MIN_RELATIVE_SUV_CHANGE * previous.uptake.suv_max, MIN_SUV_CHANGE):
        return IntervalChange.INCREASED if suv_change > 0 else IntervalChange.DECREASED
    growth_mm = current.uptake.long_axis_mm - previous.uptake.long_axis_mm
    if abs(growth_mm) >= max(MIN_RELATIVE_PET_SIZE_CHANGE * previous.uptake.long_axis_mm, MIN_PET_SIZE_CHANGE_MM):
        return IntervalChange.LARGER if growth_mm > 0 else IntervalChange.SMALLER
    return IntervalChange.STABLE


def _classify_unmatched_current(candidate: Candidate, prior: PriorStudy) -> IntervalChange:
    z_range = prior.pet_z_range if isinstance(candidate, UptakeCandidate) else prior.ct_z_range
    if z_range is None or not z_range[0] < candidate.centroid_lps[2] < z_range[1]:
        return IntervalChange.NOT_COVERED
    return IntervalChange.NOT_SEGMENTED if candidate.id in prior.previously_visible_ids else IntervalChange.NEW


def _classify_unmatched_prior(item: PriorLesion) -> IntervalChange:
    if not item.is_covered:
        return IntervalChange.NOT_COVERED
    is_still_visible = item.is_still_visible
    if isinstance(item.lesion, UptakeCandidate) and item.current_suv_max is not None:
        resolved_suv = min(MAX_RESOLVED_SUV, (1 - MIN_RELATIVE_SUV_CHANGE) * item.lesion.uptake.suv_max)
        is_still_visible = item.current_suv_max >= resolved_suv
    return IntervalChange.NOT_SEGMENTED if is_still_visible else IntervalChange.RESOLVED
