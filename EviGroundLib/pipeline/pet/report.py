"""Generates a PET/CT report: a sentence for each lesion under its region, and an impression."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from EviGroundLib.core.candidates import CandidateStatus, UptakeCandidate
from EviGroundLib.language.captions import append_measurements, compose_caption
from EviGroundLib.language.locations import REGIONS, get_location_hierarchy, get_location_side, get_location_tissue
from EviGroundLib.pipeline.pet.appearance import classify_appearance
from EviGroundLib.pipeline.prior.changes import IntervalChange, LesionChange, match_prior_lesions
from EviGroundLib.study.analysis import ScanAnalysis

SKELETON_SECTION = "skeleton"
OTHER_SECTION = "other sites"
_CHANGE_PHRASES = {
    IntervalChange.NEW: ", new since the prior study",
    IntervalChange.INCREASED: ", up from {suv:.1f}",
    IntervalChange.DECREASED: ", down from {suv:.1f}",
    IntervalChange.LARGER: ", larger than the earlier {mm:.0f} mm",
    IntervalChange.SMALLER: ", smaller than the earlier {mm:.0f} mm",
    IntervalChange.STABLE: ", stable since the prior study",
    IntervalChange.NOT_COVERED: ", beyond the field of the prior study",
}
_UNMATCHED_PRIOR_PHRASES = {
    IntervalChange.RESOLVED: "has resolved",
    IntervalChange.NOT_SEGMENTED: "still takes up tracer, but has not been outlined in this study",
    IntervalChange.NOT_COVERED: "lies beyond the field of this study",
}
_REFERENCE_SUV_NAMES = {"liver_suv": "liver", "blood_pool_suv": "blood pool"}


@dataclass(frozen=True)
class ReportLine:
    text: str
    key: str = ""
    """Identifies the sentence across versions of the report. Empty for a heading."""
    lesion: UptakeCandidate | None = None


def write_pet_report(analysis: ScanAnalysis) -> str:
    return "".join(f"{line.text}\n" for line in build_report_lines(analysis))


def build_report_lines(analysis: ScanAnalysis) -> list[ReportLine]:
    """Return the lines of the report, with the lesions from the head down."""
    lesions = sorted(analysis.reported_uptake_candidates, key=lambda lesion: -round(lesion.centroid_lps[2]))
    changes = _get_uptake_changes(analysis)
    lines_by_section: dict[str, list[ReportLine]] = {name: [] for name in (*REGIONS, SKELETON_SECTION, OTHER_SECTION)}
    for lesion, text in zip(lesions, write_lesion_sentences(lesions, changes), strict=True):
        lines_by_section[get_report_section(lesion)].append(ReportLine(text, lesion.id, lesion))
    for change in changes:
        previous = change.previous
        if change.current is None and isinstance(previous, UptakeCandidate):
            text = f"The earlier lesion {describe_lesion_location(previous)} {_UNMATCHED_PRIOR_PHRASES[change.change]}."
            lines_by_section[get_report_section(previous)].append(ReportLine(text, f"earlier {previous.id}"))

    lines = list(_write_technique(analysis))
    if any(lines_by_section.values()):
        lines.append(ReportLine("FINDINGS:"))
    for section, section_lines in lines_by_section.items():
        if section_lines:
            lines += [ReportLine(f"{section.capitalize()}:"), *section_lines, ReportLine("")]
    return [*lines, ReportLine("IMPRESSION:"), *_write_impression(analysis, lesions, changes)]


def write_lesion_sentences(lesions: Sequence[UptakeCandidate], changes: Sequence[LesionChange] = ()) -> list[str]:
    """Write a sentence for each lesion. Every number in it is measured, never generated."""
    phrases = {change.current.id: _describe_change(change) for change in changes if change.current}
    return [
        append_measurements(
            lesion.caption or compose_caption(classify_appearance(lesion), describe_lesion_location(lesion)),
            lesion.uptake.long_axis_mm,
            lesion.uptake.suv_max,
            phrases.get(lesion.id, ""),
        )
        for lesion in lesions
    ]


def describe_lesion_location(lesion: UptakeCandidate) -> str:
    """Return a phrase such as "in the left hilum". A location that has no side of its own gets that of the lesion."""
    side_phrase = f" on the {lesion.side}" if lesion.side else ""
    if lesion.location is None:
        return ("at an undetermined site" if lesion.density else "beyond the field of the CT") + side_phrase
    is_paired = any(get_location_side(name) for name in get_location_hierarchy()[lesion.location])
    lacks_side = is_paired and not get_location_side(lesion.location)
    return f"in the {lesion.location}{side_phrase if lacks_side else ''}"


def get_report_section(lesion: UptakeCandidate) -> str:
    if lesion.location is None:
        return OTHER_SECTION
    if get_location_tissue(lesion.location) == "bone":
        return SKELETON_SECTION
    hierarchy = get_location_hierarchy()
    return next((region for region in REGIONS if hierarchy[lesion.location] <= hierarchy[region]), OTHER_SECTION)


def _get_uptake_changes(analysis: ScanAnalysis) -> list[LesionChange]:
    return [
        change
        for change in match_prior_lesions(analysis)
        if isinstance(change.current or change.previous, UptakeCandidate)
    ]


def _describe_change(change: LesionChange) -> str:
    phrase = _CHANGE_PHRASES[change.change]
    if isinstance(change.previous, UptakeCandidate):
        return phrase.format(suv=change.previous.uptake.suv_max, mm=change.previous.uptake.long_axis_mm)
    return phrase


def _write_technique(analysis: ScanAnalysis) -> Iterator[ReportLine]:
    """State the reference SUVs, and the uptake that the report leaves out."""
    lines = []
    references = [
        f"{name} {suv:.1f}" for key, name in _REFERENCE_SUV_NAMES.items() if (suv := analysis.measurements.get(key))
    ]
    if references:
        lines.append(ReportLine(f"Reference SUV: {', '.join(references)}.", "references"))
    if analysis.pet and analysis.pet.reports_proposals:
        proposals = [lesion for lesion in analysis.uptake_candidates if lesion.status is CandidateStatus.PROPOSED]
        if any(lesion.is_physiological for lesion in proposals):
            lines.append(ReportLine("Uptake in a physiological distribution is not listed.", "physiological"))
        if any(lesion.density is None for lesion in proposals):
            lines.append(ReportLine("Uptake beyond the field of the CT is not assessed.", "field"))
    if lines:
        yield from (ReportLine("TECHNIQUE:"), *lines, ReportLine(""))


def _write_impression(
    analysis: ScanAnalysis, lesions: Sequence[UptakeCandidate], changes: Sequence[LesionChange]
) -> Iterator[ReportLine]:
    total = analysis.total_uptake
    if total is None:
        yield ReportLine("No abnormal uptake was detected in the field that both scans cover.", "count")
    else:
        yield ReportLine(_count_lesions(lesions), "count")
        hottest = max(lesions, key=lambda lesion: lesion.uptake.suv_max)
        text = f"The highest uptake is {describe_lesion_location(hottest)}, with SUVmax {hottest.uptake.suv_max:.1f}."
        yield ReportLine(text, "highest", hottest)
        text = f"The total metabolic volume is {total.volume_ml:.1f} ml, with a TLG of {total.tlg:.1f} g."
        yield ReportLine(text, "total")
    if changes:
        counts = Counter(change.change for change in changes)
        phrases = [f"{counts[change]} {change}" for change in IntervalChange if counts[change]]
        yield ReportLine(f"Against the prior study: {', '.join(phrases)}.", "course")


def _count_lesions(lesions: Sequence[UptakeCandidate]) -> str:
    if len(lesions) == 1:
        return "There is one lesion."
    counts = [
        f"{count} at other sites" if section == OTHER_SECTION else f"{count} in the {section}"
        for section, count in Counter(map(get_report_section, lesions)).most_common()
    ]
    return f"There are {len(lesions)} lesions: {', '.join(counts)}."
