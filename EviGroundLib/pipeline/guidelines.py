"""The follow-up that the measured nodules imply, by the Fleischner Society's guideline of 2017 and Lung-RADS 2022."""

import math
from dataclasses import dataclass, replace

from EviGroundLib.core.candidates import Candidate, CandidateStatus, Kind
from EviGroundLib.core.texture import classify_texture, get_solid_fraction
from EviGroundLib.core.thresholds import DETECTION_THRESHOLD, MIN_MASS_DIAMETER_MM
from EviGroundLib.pipeline.prior.changes import IntervalChange, match_prior_lesions
from EviGroundLib.study.analysis import ScanAnalysis

LUNG_RADS_CATEGORIES = ("1", "2", "3", "4A", "4B")
MEASUREMENT_UNCERTAINTY_MM = 1.5
MIN_NODULE_DIAMETER_MM = 3
MAX_SLICE_SPACING_MM = 5
_LUNG_RADS_MANAGEMENT = {
    "1": "screening CT in 12 months",
    "2": "screening CT in 12 months",
    "3": "low-dose CT in 6 months",
    "4A": "low-dose CT in 3 months",
    "4B": "diagnostic CT, PET/CT or tissue sampling",
}
_STABLE_CATEGORY_3_DAYS = 150  # the follow-up at 6 months, give or take one
_STABLE_CATEGORY_4A_DAYS = 60


@dataclass(frozen=True)
class Nodule:
    """What the guidelines ask of a nodule."""

    diameter_mm: float
    """The mean of the long and the short axis."""
    texture: str
    solid_diameter_mm: float = 0
    """Of a part-solid nodule."""
    change: IntervalChange | None = None
    interval_days: int | None = None


@dataclass(frozen=True)
class LungRadsAssessment:
    category: str
    plausible_categories: tuple[str, ...]
    """Those that a measurement within `MEASUREMENT_UNCERTAINTY_MM` would give."""
    management: str
    assumptions: str
    candidate_id: str | None
    """The nodule that decides the category."""


@dataclass(frozen=True)
class FleischnerRecommendation:
    follow_up: str
    interval_months: tuple[int, int] | None
    """The range for the next CT. None if there is no routine follow-up, or the lesion is a mass."""
    assumptions: str
    candidate_id: str


def get_lung_rads_category(analysis: ScanAnalysis) -> LungRadsAssessment | None:
    """Return the category of the most suspicious nodule. None if the scan does not allow one."""
    if not _can_assess_nodules(analysis):
        return None
    nodules = _describe_nodules(analysis)
    categories = {candidate_id: classify_lung_rads(nodule) for candidate_id, nodule in nodules.items()}
    deciding_id = max(categories, key=lambda key: LUNG_RADS_CATEGORIES.index(categories[key]), default=None)
    category = categories[deciding_id] if deciding_id else "1"
    lowest, highest = (
        max(
            (LUNG_RADS_CATEGORIES.index(classify_lung_rads(_resize(nodule, offset))) for nodule in nodules.values()),
            default=0,
        )
        for offset in (-MEASUREMENT_UNCERTAINTY_MM, MEASUREMENT_UNCERTAINTY_MM)
    )
    comparison = "compared with the prior study" if analysis.prior else "at baseline"
    return LungRadsAssessment(
        category=category,
        # Categories 1 and 2 differ by nodules too small to detect reliably, and have the same management.
        plausible_categories=LUNG_RADS_CATEGORIES[0 if lowest <= 1 else lowest : max(highest, 1) + 1],
        management=_LUNG_RADS_MANAGEMENT[category],
        assumptions=f"a screening CT {comparison}; margins, cysts and airway nodules are not assessed",
        candidate_id=deciding_id,
    )


def classify_lung_rads(nodule: Nodule) -> str:
    """Return the Lung-RADS 2022 category of one nodule."""
    if nodule.texture == "calcified":
        return "1"
    if nodule.texture == "ground_glass":
        category = "3" if nodule.diameter_mm >= 30 and nodule.change is not IntervalChange.LARGER else "2"
    elif nodule.texture == "part_solid":
        category = _classify_part_solid(nodule)
    else:
        category = _classify_solid(nodule)
    if nodule.change in (IntervalChange.STABLE, IntervalChange.SMALLER):
        return _step_down(category, nodule.interval_days)
    return category


def get_fleischner_recommendation(analysis: ScanAnalysis) -> FleischnerRecommendation | None:
    """Return the follow-up for the most suspicious nodule. None without a noncalcified nodule."""
    if not _can_assess_nodules(analysis):
        return None
    nodules = {key: nodule for key, nodule in _describe_nodules(analysis).items() if nodule.texture != "calcified"}
    if not nodules:
        return None
    follow_ups = {
        key: get_fleischner_follow_up(nodule, is_multiple=len(nodules) > 1) for key, nodule in nodules.items()
    }

    def get_urgency(key: str) -> tuple[bool, float, float]:
        interval_months = follow_ups[key][1]
        diameter_mm = nodules[key].diameter_mm
        return diameter_mm > MIN_MASS_DIAMETER_MM, -interval_months[1] if interval_months else -math.inf, diameter_mm

    deciding_id = max(nodules, key=get_urgency)
    follow_up, interval_months = follow_ups[deciding_id]
    return FleischnerRecommendation(
        follow_up=follow_up,
        interval_months=interval_months,
        assumptions="a first, incidental finding at age 35 or over, without cancer or immunosuppression",
        candidate_id=deciding_id,
    )


def get_fleischner_follow_up(nodule: Nodule, is_multiple: bool) -> tuple[str, tuple[int, int] | None]:
    """Return the recommendation for one noncalcified nodule, with the range in months for the next CT."""
    diameter_mm = round(nodule.diameter_mm)
    is_subsolid = nodule.texture in ("ground_glass", "part_solid")
    if diameter_mm > MIN_MASS_DIAMETER_MM:
        return "diagnostic work-up, since the guideline does not cover a mass", None
    if is_subsolid and is_multiple:
        return "CT at 3 to 6 months, then as the most suspicious nodule requires", (3, 6)
    if diameter_mm < 6:
        optional = "" if is_subsolid else "; optional CT at 12 months if the risk is high"
        return f"no routine follow-up{optional}", None
    if nodule.texture == "ground_glass":
        return "CT at 6 to 12 months, then every 2 years until 5 years", (6, 12)
    if nodule.texture == "part_solid":
        return "CT at 3 to 6 months, then yearly for 5 years if the solid part stays under 6 mm", (3, 6)
    if is_multiple:
        return "CT at 3 to 6 months, then consider CT at 18 to 24 months", (3, 6)
    if diameter_mm <= 8:
        return "CT at 6 to 12 months, then consider CT at 18 to 24 months", (6, 12)
    return "consider CT at 3 months, PET/CT or tissue sampling", (3, 3)


def _can_assess_nodules(analysis: ScanAnalysis) -> bool:
    return (
        Kind.FOCAL in analysis.searched_labels
        and analysis.prompts is None
        and not analysis.uncovered_lobes
        and analysis.slice_spacing_mm <= MAX_SLICE_SPACING_MM
    )


def _describe_nodules(analysis: ScanAnalysis) -> dict[str, Nodule]:
    changes = {change.current.id: change for change in match_prior_lesions(analysis) if change.current}
    nodules = {}
    for candidate in analysis.candidates:
        is_confident = candidate.score >= DETECTION_THRESHOLD and candidate.status is not CandidateStatus.REJECTED
        if (
            candidate.label != Kind.FOCAL
            or not is_confident
            or _get_mean_diameter_mm(candidate) < MIN_NODULE_DIAMETER_MM
        ):
            continue
        change = changes.get(candidate.id)
        diameter_mm = _get_mean_diameter_mm(candidate)
        nodules[candidate.id] = Nodule(
            diameter_mm=diameter_mm,
            texture=classify_texture(candidate) or "solid",
            solid_diameter_mm=diameter_mm * get_solid_fraction(candidate.measurements) ** (1 / 3),
            change=change.change if change else None,
            interval_days=change.interval_days if change else None,
        )
    return nodules


def _get_mean_diameter_mm(candidate: Candidate) -> float:
    measurements = candidate.measurements
    return (measurements.long_axis_mm + (measurements.short_axis_mm or measurements.long_axis_mm)) / 2


def _resize(nodule: Nodule, offset_mm: float) -> Nodule:
    return replace(
        nodule, diameter_mm=nodule.diameter_mm + offset_mm, solid_diameter_mm=nodule.solid_diameter_mm + offset_mm
    )


def _classify_solid(nodule: Nodule) -> str:
    if nodule.change is IntervalChange.LARGER:
        return "4B" if nodule.diameter_mm >= 8 else "4A"
    lower_bounds_mm = (4, 6, 8) if nodule.change is IntervalChange.NEW else (6, 8, 15)  # of 3, 4A and 4B
    return LUNG_RADS_CATEGORIES[1 + sum(nodule.diameter_mm >= bound for bound in lower_bounds_mm)]


def _classify_part_solid(nodule: Nodule) -> str:
    if nodule.change is IntervalChange.NEW and nodule.diameter_mm < 6:
        return "3"
    if nodule.change in (IntervalChange.NEW, IntervalChange.LARGER):
        return "4B" if nodule.solid_diameter_mm >= 4 else "4A"
    if nodule.diameter_mm < 6:
        return "2"
    return "4B" if nodule.solid_diameter_mm >= 8 else "4A" if nodule.solid_diameter_mm >= 6 else "3"


def _step_down(category: str, interval_days: int | None) -> str:
    """Apply the stepped management of a nodule that has not grown. An unknown interval allows one step."""
    if category == "4A" and (interval_days is None or interval_days >= _STABLE_CATEGORY_4A_DAYS):
        has_had_both_follow_ups = (interval_days or 0) >= _STABLE_CATEGORY_4A_DAYS + _STABLE_CATEGORY_3_DAYS
        return "2" if has_had_both_follow_ups else "3"
    if category == "3" and (interval_days is None or interval_days >= _STABLE_CATEGORY_3_DAYS):
        return "2"
    return category
