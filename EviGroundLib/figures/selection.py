"""Chooses the findings of a figure, and the lesion and the field that each is shown in."""

from collections.abc import Sequence

import numpy as np

from EviGroundLib.core.candidates import Candidate, CandidateSource, Kind, UptakeCandidate
from EviGroundLib.core.claims import Claim
from EviGroundLib.core.verdicts import Finding
from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Array, Mask
from EviGroundLib.imaging.mask import get_common_box
from EviGroundLib.metrics.support import compute_overlap
from EviGroundLib.study import Study

MAX_ROW_COUNT = 30
_CHEST_WALL_MARGIN_MM = 25
_MIN_COUNTERPART_DICE = 0.01


def list_findings_with_masks(study: Study) -> list[Finding]:
    return [
        finding
        for finding in study.findings()
        if finding.candidate_ids or study.get_reference_mask(finding).voxel_count
    ]


def list_default_findings(study: Study) -> list[Finding]:
    """Return the report's findings that have a mask, without those that repeat another."""
    reported_ids = {finding.id for sentence in study.sentences for finding in sentence.findings}
    findings_by_evidence: dict[object, Finding] = {}
    for finding in list_findings_with_masks(study):
        if finding.id in reported_ids:
            findings_by_evidence.setdefault((finding.verdict, finding.candidate_ids or finding.id), finding)
    return list(findings_by_evidence.values())


def select_findings(studies: Sequence[Study], finding_ids: Sequence[str] | None) -> list[tuple[int, Finding]]:
    """Return each row's study index and finding. "F1" is searched for in every study, and "2:F1" in the second."""
    list_findings = list_findings_with_masks if finding_ids else list_default_findings
    available = [(index, finding) for index, study in enumerate(studies) for finding in list_findings(study)]
    if not finding_ids:
        return available
    selected = []
    for finding_id in dict.fromkeys(finding_ids):
        matches = [
            (i, finding) for i, finding in available if finding_id.upper() in (finding.id, f"{i + 1}:{finding.id}")
        ]
        if not matches:
            known_ids = [f"{i + 1}:{finding.id}" if len(studies) > 1 else finding.id for i, finding in available]
            raise InputError(
                f"There is no finding {finding_id} with a mask; there are: {', '.join(known_ids) or 'none'}."
            )
        selected += matches
    return selected


def validate_row_count(row_count: int) -> None:
    if not 0 < row_count <= MAX_ROW_COUNT:
        raise InputError(f"A figure has 1 to {MAX_ROW_COUNT} findings with a mask; there are {row_count}.")


def get_key_lesion_mask(study: Study, finding: Finding) -> Mask | None:
    """Of a finding with several separate lesions, return the one that its sentence describes. Otherwise None."""
    candidates = [study.analysis.get_candidate(candidate_id) for candidate_id in finding.candidate_ids]
    lesions = [item for item in candidates if item and (item.label == Kind.FOCAL or isinstance(item, UptakeCandidate))]
    if len(lesions) < 2:
        return None
    key_lesion = min(lesions, key=lambda lesion: _rank_lesion(lesion, finding.claim))
    return study.analysis.get_display_mask((key_lesion.id,))


def is_reader_outline(study: Study, finding: Finding) -> bool:
    """Return whether a reader, and no model, supplied the finding's mask."""
    candidates = [study.analysis.get_candidate(candidate_id) for candidate_id in finding.candidate_ids]
    return bool(candidates) and all(item and item.source is CandidateSource.READER for item in candidates)


def get_body_corners(study: Study, mask: Mask) -> Array:
    """Return the corners of the chest if it contains `mask`, and otherwise those of the scan that `mask` is on."""
    analysis = study.analysis
    lungs_box = get_common_box(list(analysis.lobes.values()))
    if analysis.uncovered_lobes:
        return mask.grid.corners
    lung_corners = analysis.grid.crop(lungs_box).corners
    corners = np.concatenate([lung_corners - _CHEST_WALL_MARGIN_MM, lung_corners + _CHEST_WALL_MARGIN_MM])
    if mask.voxel_count and not np.all(
        (corners.min(axis=0) <= mask.centroid_lps) & (mask.centroid_lps <= corners.max(axis=0))
    ):
        return mask.grid.corners
    return corners


def find_counterpart(study: Study, finding: Finding, other_study: Study) -> Finding | None:
    """Return the finding of the same sentence in another model's study, or else the one that covers the same lesion."""
    if other_study.scan.sha256 != study.scan.sha256:
        raise InputError("The study to compare with is of another scan.")
    sentence = study.get_sentence(finding)
    for other_sentence in other_study.sentences:
        for other_finding in other_sentence.findings:
            if other_sentence.text == sentence.text and other_finding.claim == finding.claim:
                return other_finding
    lesion = Mask.union([study.mask(finding), study.get_reference_mask(finding)])
    eligible_sentences = other_study.all_sentences if sentence in study.unreported else other_study.sentences
    scored_findings = [
        (compute_overlap(other_study.mask(other_finding).resample_to(lesion.grid), lesion).dice, other_finding)
        for other_sentence in eligible_sentences
        for other_finding in other_sentence.findings
    ]
    dice, counterpart = max(scored_findings, key=lambda pair: pair[0], default=(0, None))
    return counterpart if dice > _MIN_COUNTERPART_DICE else None


def _rank_lesion(lesion: Candidate, claim: Claim) -> tuple[bool, float, float, float]:
    """Order by the stated lobe, SUV and size, and then by descending size."""
    stated_lobes = (claim.largest_lobe,) if claim.largest_lobe else claim.lobes
    suv_error = abs(lesion.uptake.suv_max - claim.suv) if claim.suv and isinstance(lesion, UptakeCandidate) else 0
    size_error_mm = abs(lesion.measurements.long_axis_mm - claim.size_mm) if claim.size_mm else 0
    return (
        bool(stated_lobes) and lesion.lobe not in stated_lobes,
        suv_error,
        size_error_mm,
        -lesion.measurements.volume_ml,
    )
