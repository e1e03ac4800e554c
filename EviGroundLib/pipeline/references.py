"""Matches the findings of a study with its reference masks."""

import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy

from EviGroundLib.core.claims import Assertion
from EviGroundLib.core.finding_types import MaskStrategy, ReferenceMeasurement, Regions, Strategy
from EviGroundLib.core.verdicts import VERDICT_LABELS, Finding, ReferenceOverlap, Verdict
from EviGroundLib.findings import get_finding_type
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.imaging.io.segments import read_segments
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.language.entities import parse_structure_name
from EviGroundLib.language.reading import parse_report
from EviGroundLib.metrics.support import DEFAULT_CRITERION, MIN_SUPPORT_VOXELS, compute_overlap
from EviGroundLib.pipeline.verification.instances import describes_several
from EviGroundLib.pipeline.verification.reference_measurements import verify_on_references
from EviGroundLib.pipeline.verification.stated_attributes import complete_checks
from EviGroundLib.study import Study
from EviGroundLib.study.aortic_root import CALCIUM_MASK_ID
from EviGroundLib.study.aortic_root_measurements import get_structure_masks

MAX_NAME_WORD_COUNT = 30
MIN_UNION_OVERLAP_FRACTION = 0.05
"""A reference joins a finding's union if they share this fraction of the smaller mask."""


def read_references(paths: Iterable[Path], scan: Volume | Grid) -> list[Segment]:
    """Read every segment of the mask files onto the grid of `scan`. A `Volume` also refuses another patient's mask."""
    return [segment for path in paths for segment in read_segments(path, scan)]


@functools.lru_cache(1024)
def get_reference_labels(name: str) -> frozenset[str]:
    """Return the candidate labels that a reference's name stands for. An empty set stands for any label."""
    words = re.findall(r"[A-Za-z]+", name)[:MAX_NAME_WORD_COUNT]
    sentences = parse_report(" ".join(["There is", *words, "in the lung"]))
    claims = [claim for sentence, _ in sentences for claim in sentence.claims]
    finding_types = (get_finding_type(claim.category) for claim in claims)
    return frozenset(own.label for own in finding_types if own and own.label and own.default_location)


def match_references(study: Study) -> Study:
    """Give each finding its reference, overlap and support, and verify the findings that are measured on one.

    A reviewer's assignment comes first, then a reference that is named by the sentence, then the overlap.
    """
    assigned_references = _assign_references(study)

    def update(finding: Finding) -> Finding:
        strategy = _get_strategy(finding)
        if isinstance(strategy, ReferenceMeasurement):
            return _verify_measured_finding(finding, strategy, study)
        return _compare_finding(finding, study, assigned_references)

    sentences = [replace(own, findings=tuple(map(update, own.findings))) for own in study.sentences]
    unreported = [replace(own, findings=tuple(map(update, own.findings))) for own in study.unreported]
    return replace(study, sentences=tuple(sentences), unreported=tuple(unreported))


def _get_strategy(finding: Finding) -> Strategy | None:
    finding_type = get_finding_type(finding.claim.category)
    return finding_type.strategy if finding_type else None


def _can_be_supported(finding: Finding) -> bool:
    return isinstance(_get_strategy(finding), MaskStrategy) and finding.claim.assertion is not Assertion.ABSENT


def _takes_union(finding: Finding) -> bool:
    return isinstance(_get_strategy(finding), Regions) or describes_several(finding.claim)


def _list_overlapping(finding: Finding, study: Study) -> list[Segment]:
    """Return the references of the finding's kind that overlap its mask, the best first."""
    mask = study.mask(finding)
    finding_type = get_finding_type(finding.claim.category)
    overlapping = []
    for reference in study.references if mask.voxel_count else ():
        labels = get_reference_labels(reference.name)
        is_any_kind = not labels or finding_type is None or finding_type.default_location is None
        if (is_any_kind or (finding_type and finding_type.label in labels)) and mask.count_overlap(reference.mask):
            overlapping.append(reference)
    return sorted(overlapping, key=lambda reference: -compute_overlap(mask, reference.mask).iou)


def _assign_references(study: Study) -> dict[tuple[str, ...], Segment]:
    """Give each reference to at most one confirmed lesion, so that the total IoU is greatest.

    The keys are candidate IDs, so a repeat in the Impression is the same lesion.
    """
    lesions = {
        finding.candidate_ids: finding
        for finding in study.findings()
        if _can_be_supported(finding) and finding.verdict is Verdict.FOUND and not _takes_union(finding)
    }
    if not lesions or not study.references:
        return {}
    ious = np.zeros((len(lesions), len(study.references)))
    columns = {reference.id: column for column, reference in enumerate(study.references)}
    for row, finding in enumerate(lesions.values()):
        for reference in _list_overlapping(finding, study):
            ious[row, columns[reference.id]] = compute_overlap(study.mask(finding), reference.mask).iou
    cells = zip(*scipy.optimize.linear_sum_assignment(ious, maximize=True), strict=True)
    return {list(lesions)[row]: study.references[column] for row, column in cells if ious[row, column]}


def _get_chosen_references(finding: Finding, study: Study) -> list[Segment] | None:
    """Return the reference that a reviewer or its name chose, [] if a reviewer chose none, and otherwise None."""
    if finding.id in study.reference_assignments:
        return [own for own in study.references if own.id == study.reference_assignments[finding.id]]
    text = _normalize_sentence(study.get_sentence(finding).text)
    return [own for own in study.references if _normalize_sentence(own.name) == text][-1:] or None


def _compare_finding(finding: Finding, study: Study, assigned: dict[tuple[str, ...], Segment]) -> Finding:
    mask = study.mask(finding)
    references = _get_chosen_references(finding, study)
    is_taken = False
    if references is None:
        overlapping = _list_overlapping(finding, study)
        if _takes_union(finding):
            references = overlapping[:1] + [own for own in overlapping[1:] if _overlaps_enough(mask, own.mask)]
        elif finding.candidate_ids in assigned:
            references = [assigned[finding.candidate_ids]]
        else:
            references = overlapping[:1]
            is_taken = True
    overlap = _create_overlap(mask, references)
    if not study.references or not _can_be_supported(finding):
        return replace(finding, reference=overlap, supported=None, support_reason="")
    reason = _explain_lack_of_support(finding, mask, references, is_taken)
    return replace(finding, reference=overlap, supported=not reason, support_reason=reason)


def _overlaps_enough(mask: Mask, reference: Mask) -> bool:
    return mask.count_overlap(reference) >= MIN_UNION_OVERLAP_FRACTION * min(mask.voxel_count, reference.voxel_count)


def _merge_masks(references: Sequence[Segment]) -> Mask:
    return references[0].mask if len(references) == 1 else Mask.union([own.mask for own in references])


def _create_overlap(mask: Mask, references: Sequence[Segment]) -> ReferenceOverlap | None:
    if not references:
        return None
    overlap = compute_overlap(mask, _merge_masks(references))
    return ReferenceOverlap(
        id=references[0].id,
        dice=overlap.dice,
        iou=overlap.iou,
        center_distance_mm=overlap.center_distance_mm,
        additional_ids=tuple(reference.id for reference in references[1:]),
    )


def _explain_lack_of_support(finding: Finding, mask: Mask, references: Sequence[Segment], is_taken: bool) -> str:
    """Return why the support rule of EviGround-CT fails, or an empty string if it holds."""
    if finding.verdict is not Verdict.FOUND:
        return f'The verdict is "{VERDICT_LABELS[finding.verdict]}", so the mask is no evidence for the sentence.'
    if not references:
        return "No reference of this kind overlaps the mask."
    if is_taken:
        return "The reference supports another finding, which fits it better."
    if mask.voxel_count < MIN_SUPPORT_VOXELS:
        return f"The mask has fewer than {MIN_SUPPORT_VOXELS} voxels."
    criterion = DEFAULT_CRITERION
    if not criterion.passes(compute_overlap(mask, _merge_masks(references))):
        return (
            f"The IoU is under {criterion.min_iou:g}, and the centers are over {criterion.max_distance_mm:g} mm apart."
        )
    return ""


def _verify_measured_finding(finding: Finding, strategy: ReferenceMeasurement, study: Study) -> Finding:
    """Measure on the reference that a reviewer assigned, or else on those that are named for the structure."""
    # A drawn reference is named by its sentence, which may mention other structures too.
    structure_by_id = {reference.id: parse_structure_name(reference.name) for reference in study.references}
    for other in study.findings():
        other_strategy = _get_strategy(other)
        reference_id = study.reference_assignments.get(other.id)
        if reference_id and isinstance(other_strategy, ReferenceMeasurement):
            structure_by_id[reference_id] = other_strategy.structure
    if finding.id in study.reference_assignments:
        structure_by_id = {key: own for key, own in structure_by_id.items() if own is not strategy.structure}
        structure_by_id[study.reference_assignments[finding.id] or ""] = strategy.structure
    named = [replace(reference, name=structure_by_id.get(reference.id) or "") for reference in study.references]
    calcium = study.analysis.masks.get(CALCIUM_MASK_ID)
    result = verify_on_references(finding.claim, strategy, get_structure_masks(named), calcium)

    mask = study.mask(finding)
    own_references = [reference for reference in named if reference.name == strategy.structure]
    own_references.sort(key=lambda reference: -mask.count_overlap(reference.mask))
    return replace(
        finding,
        verdict=result.verdict,
        reason=result.reason,
        score=result.score,
        checks=complete_checks(finding.claim, result.checks),
        reference=_create_overlap(mask, own_references[:1]),
    )


def _normalize_sentence(text: str) -> str:
    return " ".join(text.split()).rstrip(".")
