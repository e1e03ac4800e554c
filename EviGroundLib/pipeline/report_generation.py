"""Generates a structured report from the analysis of a scan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from EviGroundLib.core.candidates import Candidate, CandidateStatus, UptakeCandidate
from EviGroundLib.core.finding_types import FindingType, Instances, LocationScale, Regions, Thresholds
from EviGroundLib.core.measurements import Caliper
from EviGroundLib.core.thresholds import DETECTION_THRESHOLD, MIN_REPORTABLE_DIAMETER_MM
from EviGroundLib.core.verdicts import join_words
from EviGroundLib.errors import InputError
from EviGroundLib.findings import get_finding_types
from EviGroundLib.pipeline.finding_sentences import write_lesion, write_lesion_group, write_region
from EviGroundLib.pipeline.guidelines import get_fleischner_recommendation
from EviGroundLib.pipeline.pet.report import write_pet_report
from EviGroundLib.pipeline.verification.context import ScanContext
from EviGroundLib.pipeline.verification.coverage import MIN_ACTIONABLE_DIAMETER_MM, get_detection_limit_mm
from EviGroundLib.pipeline.verification.location_checks import SIDES
from EviGroundLib.pipeline.verification.negations import get_min_undecided_score
from EviGroundLib.pipeline.verification.size_checks import aggregate_measurements
from EviGroundLib.pipeline.verification.stated_attributes import format_value
from EviGroundLib.pipeline.verification.thresholds import classify_value
from EviGroundLib.study.analysis import ScanAnalysis

MAX_LISTED_LESION_COUNT = 8
MAX_PET_OVERLAP_FRACTION = 0.25
"""A CT candidate that overlaps PET lesions by more is described by their sentences."""
_HEADINGS = {"lung": "Lungs", "pleura": "Pleura"}
_OTHER_HEADING = "Other findings"


@dataclass(frozen=True)
class Description:
    """One abnormality, in the words of the Findings and of the Impression."""

    finding_type: FindingType
    findings_text: str
    impression_text: str
    evidence: tuple[Candidate, ...] = ()
    calipers: tuple[Caliper, ...] = ()

    @property
    def is_measurement(self) -> bool:
        return isinstance(self.finding_type.strategy, Thresholds)


def generate_report(analysis: ScanAnalysis) -> str:
    """Return a report that states every confident detection and measurement of `analysis`.

    Raises:
        InputError: The analysis is of an aortic root, and no model has written its report.
    """
    if analysis.aortic_root:
        if not analysis.aortic_root.is_generated:
            raise InputError("Only a TAVR model can write a report on the aortic root; choose one, or give a report.")
        return analysis.aortic_root.report
    descriptions = describe_abnormalities(list_reportable_candidates(analysis), analysis)
    if analysis.pet:
        return _add_ct_findings(write_pet_report(analysis), descriptions)
    impression = [own.impression_text for own in descriptions] or ["None of the findings searched for was detected."]
    recommendation = None if analysis.prior else get_fleischner_recommendation(analysis)  # It is for a first finding.
    lines = ["FINDINGS:", *_write_findings(descriptions, analysis), "", "IMPRESSION:", *impression, ""]
    if recommendation:
        advice = f"Fleischner 2017: {recommendation.follow_up}. This assumes {recommendation.assumptions}."
        lines += ["RECOMMENDATION:", advice, ""]
    return "\n".join(lines)


def list_reportable_candidates(analysis: ScanAnalysis) -> list[Candidate]:
    """Return the confident CT candidates that no sentence prompted and no PET lesion covers, the largest first."""
    pet_masks = [
        analysis.masks[lesion.id]
        for lesion in analysis.uptake_candidates
        if lesion.status is not CandidateStatus.REJECTED and not lesion.is_physiological
    ]
    reportable = []
    for candidate in analysis.candidates:
        is_confident = candidate.score >= DETECTION_THRESHOLD and candidate.status is not CandidateStatus.REJECTED
        if is_confident and candidate.prompt is None and not isinstance(candidate, UptakeCandidate):
            mask = analysis.masks[candidate.id]
            if sum(map(mask.count_overlap, pet_masks)) <= MAX_PET_OVERLAP_FRACTION * mask.voxel_count:
                reportable.append(candidate)
    return sorted(reportable, key=lambda candidate: -candidate.measurements.volume_ml)


def describe_abnormalities(candidates: Sequence[Candidate], analysis: ScanAnalysis) -> list[Description]:
    """Describe `candidates`, and the abnormal measurements of the anatomy."""
    context = ScanContext(analysis)
    types_by_label: dict[str, list[FindingType]] = {}
    for finding_type in get_finding_types().values():
        if isinstance(finding_type.strategy, Instances | Regions):
            types_by_label.setdefault(finding_type.strategy.label, []).append(finding_type)
    descriptions = []
    for label, finding_types in types_by_label.items():
        labeled = [candidate for candidate in candidates if candidate.label == label]
        for group in _group_candidates(labeled, finding_types[0]):
            descriptions += _describe_group(group, finding_types, context)
    descriptions.sort(key=lambda own: (own.finding_type.is_incidental, not _is_counted(own.finding_type)))
    return descriptions + list(_describe_measurements(candidates, analysis))


def _is_counted(finding_type: FindingType) -> bool:
    return isinstance(finding_type.strategy, Instances)


def _group_candidates(candidates: Sequence[Candidate], finding_type: FindingType) -> list[tuple[Candidate, ...]]:
    """Give each of the larger lesions its own sentence, and each side's regions one."""
    strategy = finding_type.strategy
    if isinstance(strategy, Instances):
        lesions = [own for own in candidates if own.measurements.long_axis_mm >= MIN_REPORTABLE_DIAMETER_MM]
        listed_count = len(lesions) if len(lesions) <= MAX_LISTED_LESION_COUNT + 1 else MAX_LISTED_LESION_COUNT
        groups = [*((lesion,) for lesion in lesions[:listed_count]), tuple(lesions[listed_count:])]
    elif isinstance(strategy, Regions) and strategy.location_scale is not LocationScale.ORGAN:
        groups = [tuple(own for own in candidates if own.side is side) for side in (*SIDES, None)]
    else:
        groups = [tuple(candidates)]
    return [group for group in groups if group]


def _describe_group(
    group: tuple[Candidate, ...], finding_types: Sequence[FindingType], context: ScanContext
) -> list[Description]:
    measurements = aggregate_measurements(group)
    for finding_type in finding_types:
        strategy = finding_type.strategy
        if isinstance(strategy, Instances | Regions) and strategy.is_typical(measurements):
            if isinstance(strategy, Regions):
                texts = write_region(group, finding_type, context)
            elif len(group) > 1:
                texts = write_lesion_group(group, finding_type)
            else:
                texts = write_lesion(group[0], finding_type, context)
            return [Description(finding_type, texts.findings, texts.impression, evidence=group)]
    return []


def _describe_measurements(candidates: Sequence[Candidate], analysis: ScanAnalysis) -> Iterator[Description]:
    for finding_type in get_finding_types().values():
        strategy = finding_type.strategy
        for value in strategy.values if isinstance(strategy, Thresholds) else ():
            number = analysis.measurements.get(value.key)
            if number is not None and classify_value(value, number):
                text = value.abnormal_sentence.format(value=format_value(number, value.quantity))
                evidence = tuple(candidate for candidate in candidates if candidate.label == finding_type.label)
                calipers = (analysis.calipers[value.key],) if value.key in analysis.calipers else ()
                yield Description(finding_type, text, text, evidence, calipers)


def _write_findings(descriptions: Sequence[Description], analysis: ScanAnalysis) -> list[str]:
    lines_by_heading: dict[str, list[str]] = {heading: [] for heading in (*_HEADINGS.values(), _OTHER_HEADING)}
    for description in descriptions:
        lines_by_heading[_get_heading(description.finding_type)].append(description.findings_text)
    for heading, lines in lines_by_heading.items():
        absent = [
            finding_type.phrase
            for finding_type in get_finding_types().values()
            if _get_heading(finding_type) == heading and _is_excluded(finding_type, analysis)
        ]
        lines += [f"No {join_words(absent, 'or')} is seen."] if absent else []
    lines_by_heading[_OTHER_HEADING] += _write_normal_measurements(analysis)
    if analysis.uncovered_lobes:
        lines_by_heading[_HEADINGS["lung"]].append("The lungs are only partly within the scanned field.")
    return [line for heading, lines in lines_by_heading.items() if lines for line in (f"{heading}:", *lines)]


def _get_heading(finding_type: FindingType) -> str:
    return _HEADINGS.get(finding_type.default_location or "", _OTHER_HEADING)


def _is_excluded(finding_type: FindingType, analysis: ScanAnalysis) -> bool:
    """Return whether the whole scan was searched for a pertinent negative, with no doubt left."""
    strategy = finding_type.strategy
    if not finding_type.is_pertinent_negative or not isinstance(strategy, Instances | Regions):
        return False
    if strategy.label not in analysis.searched_labels or analysis.uncovered_lobes:
        return False
    if _is_counted(finding_type) and get_detection_limit_mm(analysis) > MIN_ACTIONABLE_DIAMETER_MM:
        return False
    min_score = get_min_undecided_score(strategy)
    return not any(
        candidate.label == strategy.label
        and candidate.score >= min_score
        and candidate.status is not CandidateStatus.REJECTED
        for candidate in analysis.candidates
    )


def _write_normal_measurements(analysis: ScanAnalysis) -> Iterator[str]:
    for finding_type in get_finding_types().values():
        for value in finding_type.strategy.values if isinstance(finding_type.strategy, Thresholds) else ():
            number = analysis.measurements.get(value.key)
            if number is not None and value.normal_sentence and classify_value(value, number) is False:
                yield value.normal_sentence.format(value=format_value(number, value.quantity))


def _add_ct_findings(pet_report: str, descriptions: Sequence[Description]) -> str:
    if not descriptions:
        return pet_report
    findings, heading, impression = pet_report.rpartition("IMPRESSION:")
    lines = [] if "FINDINGS:" in findings else ["FINDINGS:"]
    lines += [f"{_OTHER_HEADING}:", *(description.findings_text for description in descriptions), "", heading]
    return findings + "\n".join(lines) + impression
