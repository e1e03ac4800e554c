"""Checks of stated numbers and of words of extent, each against the same quantity on the scan."""

import math
from collections.abc import Mapping, Sequence

from EviGroundLib.core.candidates import Candidate, UptakeCandidate
from EviGroundLib.core.claims import DEGREES, Claim, Comparator, Quantity, StatedMeasurement
from EviGroundLib.core.finding_types import MaskStrategy, Range, Tolerance, UptakeSites
from EviGroundLib.core.measurements import Measurements
from EviGroundLib.core.verdicts import Check, CheckStatus
from EviGroundLib.pipeline.verification.context import get_status
from EviGroundLib.pipeline.verification.stated_attributes import (
    MM3_PER_ML,
    SIZE_QUANTITIES,
    format_stated,
    format_value,
    format_word,
    get_attribute,
)

VOLUME_TOLERANCE = Tolerance(absolute=40, relative=0.55)
ATTENUATION_TOLERANCE = Tolerance(absolute=50, relative=0.25)
MIN_DIAMETER_FOR_ATTENUATION_MM = 15  # In a smaller lesion, partial volume dominates.
MIN_AXIS_RATIO = 0.4
"""The shortest plausible short axis as a fraction of the long axis, for studies that did not store it."""
BOUND_TOLERANCE_FRACTION = 0.6
"""The part of the tolerance that applies to "under 6 mm", since a writer chooses a bound with a margin."""
OTHER_AXIS_TOLERANCE_FRACTION = 0.5
"""The part of the tolerance that applies beyond the mean diameter and the longest axis in any plane."""
SUV_QUANTITIES = (Quantity.SUV_MAX, Quantity.SUV_MEAN, Quantity.SUV_PEAK)


def aggregate_measurements(candidates: Sequence[Candidate]) -> Measurements:
    """Return the measurements of several candidates together. Volumes add up; lengths are those of the largest."""
    parts = [candidate.measurements for candidate in candidates]
    if len(parts) == 1:
        return parts[0]
    largest = max(parts, key=lambda part: part.long_axis_mm)
    weighted_hu = [(part.mean_hu * part.volume_ml, part.volume_ml) for part in parts if part.mean_hu is not None]
    return Measurements(
        volume_ml=sum(part.volume_ml for part in parts),
        long_axis_mm=largest.long_axis_mm,
        short_axis_mm=largest.short_axis_mm,
        max_diameter_mm=max(part.max_diameter_mm for part in parts),
        mean_hu=sum(hu for hu, _ in weighted_hu) / sum(ml for _, ml in weighted_hu) if weighted_hu else None,
        solid_volume_ml=sum(part.solid_volume_ml for part in parts),
        thickness_mm=max((part.thickness_mm for part in parts if part.thickness_mm), default=None),
        calipers=largest.calipers,
    )


def get_error(stated: StatedMeasurement, observed: Range, tolerance: Tolerance) -> float:
    """Return the gap between a stated value or bound and an observed range, in tolerances. Up to 1, they agree."""
    low = stated.range_start if stated.range_start is not None else stated.value
    high = stated.value
    if stated.comparator is Comparator.LESS_THAN:
        low = -math.inf
    elif stated.comparator is Comparator.GREATER_THAN:
        high = math.inf
    scale = BOUND_TOLERANCE_FRACTION if math.isinf(high - low) else 1
    if observed[1] < low:
        return tolerance.get_error(low, observed[1]) / scale
    if observed[0] > high:
        return tolerance.get_error(high, observed[0]) / scale
    return 0


def get_observed_range(quantity: Quantity, measurements: Measurements) -> Range | None:
    """Return the values that a reader could give for `quantity` without error, or None if it is not measured."""
    long_axis = measurements.long_axis_mm
    short_axis = measurements.short_axis_mm
    if quantity is Quantity.VOLUME:
        return (measurements.volume_ml * MM3_PER_ML,) * 2
    if quantity is Quantity.ATTENUATION:
        if long_axis < MIN_DIAMETER_FOR_ATTENUATION_MM or not measurements.hu_percentiles:
            return None
        return (measurements.hu_percentiles[1],) * 2
    if quantity not in SIZE_QUANTITIES:
        return None
    if measurements.thickness_mm:
        is_thickness = quantity in (Quantity.THICKNESS, Quantity.DIAMETER)
        return (measurements.thickness_mm,) * 2 if is_thickness else None
    short_range = (short_axis, short_axis) if short_axis else (MIN_AXIS_RATIO * long_axis, long_axis)
    mean_range = ((long_axis + short_range[0]) / 2, (long_axis + short_range[1]) / 2)
    return {
        # An unnamed diameter is the mean diameter under the Fleischner rules, or else the longest in any plane.
        Quantity.DIAMETER: (mean_range[1], measurements.max_diameter_mm),
        Quantity.LONG_AXIS: (long_axis, measurements.max_diameter_mm),
        Quantity.SHORT_AXIS: short_range,
        Quantity.MEAN_DIAMETER: mean_range,
    }.get(quantity)


def get_measurement_error(
    stated: StatedMeasurement, candidates: Sequence[Candidate], strategy: MaskStrategy
) -> tuple[float, float] | None:
    """Return the error in tolerances and the observed value, or None if the quantity is not measured."""
    if stated.quantity in SUV_QUANTITIES:
        suvs = [getattr(c.uptake, stated.quantity) for c in candidates if isinstance(c, UptakeCandidate)]
        if not suvs or not isinstance(strategy, UptakeSites):
            return None
        return get_error(stated, (max(suvs), max(suvs)), strategy.suv_tolerance), max(suvs)
    measurements = aggregate_measurements(candidates)
    observed = get_observed_range(stated.quantity, measurements)
    if observed is None:
        return None
    tolerances = {Quantity.VOLUME: VOLUME_TOLERANCE, Quantity.ATTENUATION: ATTENUATION_TOLERANCE}
    tolerance = tolerances.get(stated.quantity, strategy.size_tolerance)
    error = get_error(stated, observed, tolerance)
    if stated.quantity not in (Quantity.DIAMETER, Quantity.LONG_AXIS) or measurements.thickness_mm:
        return error, sum(observed) / 2
    long_axis_error = get_error(stated, (measurements.long_axis_mm,) * 2, tolerance)
    return min(long_axis_error, error / OTHER_AXIS_TOLERANCE_FRACTION), measurements.long_axis_mm


def check_measurements(
    stated_measurements: Sequence[StatedMeasurement], candidates: Sequence[Candidate], strategy: MaskStrategy
) -> list[Check]:
    """Check each stated number that can be measured on `candidates`."""
    checks = []
    for stated in stated_measurements:
        result = get_measurement_error(stated, candidates, strategy)
        if result is None:
            continue
        error, observed = result
        needs_short_axis = stated.quantity in (Quantity.SHORT_AXIS, Quantity.MEAN_DIAMETER)
        if error <= 1 and needs_short_axis and aggregate_measurements(candidates).short_axis_mm is None:
            continue
        observed_text = format_value(observed, stated.quantity)
        checks.append(Check(get_attribute(stated), format_stated(stated), observed_text, get_status(error <= 1)))
    return checks


def get_total_error(claim: Claim, candidate: Candidate, strategy: MaskStrategy) -> float:
    """Return the largest error among the current numbers of `claim`, in tolerances."""
    results = (get_measurement_error(stated, [candidate], strategy) for stated in claim.current_measurements)
    return max((result[0] for result in results if result), default=0)


def is_unit_error(claim: Claim, candidate: Candidate, tolerance: Tolerance) -> bool:
    """Return whether the stated size would fit the candidate if mm and cm were exchanged."""
    size_mm = claim.size_mm
    measurements = candidate.measurements
    observed_mm = measurements.thickness_mm or measurements.long_axis_mm
    return size_mm is not None and any(tolerance.get_error(size_mm * factor, observed_mm) <= 1 for factor in (10, 0.1))


def check_extent(claim: Claim, values: Sequence[float], unit: str, extents: Mapping[str, Range]) -> list[Check]:
    """Check words such as "small" against each of `values`. Of "small to moderate", one grade suffices."""
    words = [word for word in claim.modifiers if word in extents]
    groups = [[word for word in words if word in DEGREES], *([word] for word in words if word not in DEGREES)]
    observed = " and ".join(f"{value:.0f} {unit}" for value in values)
    checks = []
    for group in filter(None, groups):
        is_match = all(any(extents[word][0] <= value <= extents[word][1] for word in group) for value in values)
        status = CheckStatus.MATCH if is_match else CheckStatus.MISMATCH
        checks.append(Check("extent", " or ".join(map(format_word, group)), observed, status))
    return checks
