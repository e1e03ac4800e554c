"""Writes the sentences of a generated report for the candidates of one finding."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from EviGroundLib.core.candidates import Candidate, Kind
from EviGroundLib.core.finding_types import FindingType, LocationScale, MaskStrategy
from EviGroundLib.core.locations import Lobe, Side
from EviGroundLib.core.texture import classify_texture, has_texture
from EviGroundLib.core.verdicts import join_words
from EviGroundLib.pipeline.prior.changes import IntervalChange
from EviGroundLib.pipeline.verification.context import ScanContext
from EviGroundLib.pipeline.verification.location_checks import get_combined_side
from EviGroundLib.pipeline.verification.size_checks import aggregate_measurements
from EviGroundLib.pipeline.verification.stated_attributes import format_word

MIN_TWO_AXES_DIAMETER_MM = 10
"""From this size both axes are stated beside the mean diameter, as the Fleischner Society recommends."""
_GRADES = ("small", "moderate", "large")
_CHANGE_ADJECTIVES = {
    IntervalChange.NEW: "new",
    IntervalChange.STABLE: "stable",
    IntervalChange.LARGER: "enlarging",
    IntervalChange.SMALLER: "decreasing",
}


@dataclass(frozen=True)
class SentencePair:
    findings: str
    impression: str


def write_lesion(lesion: Candidate, finding_type: FindingType, context: ScanContext) -> SentencePair:
    """Describe one lesion by its change, texture, position, size and image number."""
    measurements = lesion.measurements
    texture = "cavitary" if has_texture(lesion, "cavitary") else classify_texture(lesion)
    if lesion.label != Kind.FOCAL:  # The textures are defined for nodules and masses only.
        texture = None
    adjectives = [_get_change_adjective([lesion], context), texture and texture.replace("_", "-")]
    subject = " ".join([*filter(None, adjectives), finding_type.phrase])
    location = _describe_location([lesion], finding_type)
    segment = f" in the {format_word(lesion.segment)} segment of" if lesion.segment and lesion.lobe else ""
    position = location.replace(" in", segment, 1) if segment else location

    size = brief_size = _format_length(measurements.long_axis_mm)
    if measurements.short_axis_mm:
        mean_diameter = _format_length((measurements.long_axis_mm + measurements.short_axis_mm) / 2)
        size = f"{mean_diameter} in mean diameter"
        brief_size = mean_diameter
        if measurements.long_axis_mm >= MIN_TWO_AXES_DIAMETER_MM:
            brief_size = f"{measurements.long_axis_mm:.0f} x {measurements.short_axis_mm:.0f} mm"
            size = f"{brief_size} (mean diameter {mean_diameter})"
    change = context.get_lesion_change(lesion)
    if change and change.previous and change.change in (IntervalChange.LARGER, IntervalChange.SMALLER):
        size += f", previously {_format_length(change.previous.measurements.long_axis_mm)}"
    article = "an" if subject[0] in "aeiou" else "a"
    return SentencePair(
        findings=f"There is {article} {subject}{position}, measuring {size}{_cite_image(lesion, context)}.",
        impression=_capitalize(f"{subject}{location}, {brief_size}."),
    )


def write_lesion_group(lesions: Sequence[Candidate], finding_type: FindingType) -> SentencePair:
    """Summarize the lesions that have no sentence of their own."""
    side = get_combined_side(lesions)
    location = " in both lungs" if side is Side.BILATERAL else _describe_location(lesions, finding_type)
    noun = finding_type.phrase + ("es" if finding_type.phrase.endswith("s") else "s")
    size = f"measuring up to {_format_length(aggregate_measurements(lesions).long_axis_mm)}"
    return SentencePair(
        findings=f"There are other {noun}{location}, {size}.", impression=f"Other {noun}{location}, {size}."
    )


def write_region(parts: Sequence[Candidate], finding_type: FindingType, context: ScanContext) -> SentencePair:
    """Describe a finding that is not counted by its location, and one of fluid or air also by its extent."""
    strategy = finding_type.strategy
    assert isinstance(strategy, MaskStrategy)
    measurements = aggregate_measurements(parts)
    change = _get_change_adjective(parts, context)
    if strategy.location_scale is LocationScale.LOBE:
        subject = " ".join(filter(None, [change, finding_type.phrase])) + _describe_location(parts, finding_type)
        findings = f"There is {subject}, involving about {measurements.volume_ml:.0f} ml."
        return SentencePair(findings=findings, impression=_capitalize(f"{subject}."))
    side = get_combined_side(parts) if strategy.location_scale is LocationScale.SIDE else None
    subject = " ".join(filter(None, [change, _get_grade(measurements.volume_ml, strategy), side, finding_type.phrase]))
    size = f", about {measurements.volume_ml:.0f} ml"
    size += f" and {measurements.thickness_mm:.0f} mm in thickness" if measurements.thickness_mm else ""
    article = "an" if subject[0] in "aeiou" else "a"
    return SentencePair(findings=f"There is {article} {subject}{size}.", impression=_capitalize(f"{subject}."))


def _get_grade(volume_ml: float, strategy: MaskStrategy) -> str | None:
    """Return the grade of a volume. Where the ranges of two grades overlap, the middle of the overlap divides them."""
    grades = [grade for grade in _GRADES if grade in strategy.extents]
    for grade, next_grade in pairwise(grades):
        if volume_ml <= (strategy.extents[grade][1] + strategy.extents[next_grade][0]) / 2:
            return grade
    is_covered = bool(grades) and strategy.extents[grades[-1]][0] <= volume_ml <= strategy.extents[grades[-1]][1]
    return grades[-1] if is_covered else None


def _get_change_adjective(candidates: Sequence[Candidate], context: ScanContext) -> str | None:
    changes = {change and change.change for change in map(context.get_lesion_change, candidates)}
    change = changes.pop() if len(changes) == 1 else None
    return _CHANGE_ADJECTIVES.get(change) if change else None


def _describe_location(candidates: Sequence[Candidate], finding_type: FindingType) -> str:
    strategy = finding_type.strategy
    scale = strategy.location_scale if isinstance(strategy, MaskStrategy) else LocationScale.ORGAN
    side = get_combined_side(candidates)
    if scale is LocationScale.ORGAN or side is None:
        return ""
    lobes = [lobe for lobe in Lobe if any(candidate.lobe is lobe for candidate in candidates)]
    if scale is LocationScale.SIDE or not lobes:
        return f" on the {side}"
    return f" in the {side} {join_words([lobe.level for lobe in lobes])} lobe{'s' if len(lobes) > 1 else ''}"


def _cite_image(lesion: Candidate, context: ScanContext) -> str:
    analysis = context.analysis
    calipers = lesion.measurements.calipers
    image_number = analysis.get_image_number(calipers[0].start_lps if calipers else lesion.centroid_lps)
    if image_number is None or analysis.series is None:
        return ""
    series = "" if analysis.series.number is None else f"series {analysis.series.number}, "
    return f" ({series}image {image_number})"


def _format_length(length_mm: float) -> str:
    return f"{length_mm:.0f} mm"


def _capitalize(text: str) -> str:
    return text[0].upper() + text[1:]
