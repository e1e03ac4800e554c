"""Lesions that a reader adds to the CT with a click, or accepts or rejects."""

import itertools
from dataclasses import replace

from EviGroundLib.core.candidates import Candidate, CandidateSource, CandidateStatus, UptakeCandidate
from EviGroundLib.errors import InputError
from EviGroundLib.evidence.interfaces import Detection, NoLungsError
from EviGroundLib.imaging import Mask, Volume
from EviGroundLib.pipeline.analysis_editing import apply_analysis_edit
from EviGroundLib.pipeline.chest import create_candidate
from EviGroundLib.pipeline.lobe_location import LobeDistanceMap
from EviGroundLib.study import Study
from EviGroundLib.study.analysis import ScanAnalysis
from EviGroundLib.study.history import Action, Change
from EviGroundLib.study.ids import generate_ids

READER_LESION_PREFIX = "M"


def add_reader_lesion(study: Study, scan: Volume, detection: Detection, author: str) -> Study:
    """Add a lesion that the reader segmented, and verify the report again.

    It replaces the candidates of its label that are mostly within it or around it, so a further click on the same
    lesion refines it. The ID of the new candidate is the target of the last change in the history.
    """
    mask = detection.mask.resample_to(scan.grid)
    if not mask.voxel_count:
        raise InputError("No lesion was segmented at that point.")
    distance_map = LobeDistanceMap.from_lobes(study.analysis.lobes)
    if distance_map is None:
        raise NoLungsError
    candidate_id = next(generate_ids(study, READER_LESION_PREFIX))
    candidate = create_candidate(candidate_id, replace(detection, mask=mask), scan, study.analysis.lobes, distance_map)
    candidate = replace(candidate, score=1.0, status=CandidateStatus.ACCEPTED, source=CandidateSource.READER)
    change = Change(author, Action.OUTLINE, candidate_id, after=f"{mask.voxel_count} voxels")
    return apply_analysis_edit(study, _insert_candidate(study.analysis, candidate, mask), change)


def set_lesion_status(study: Study, candidate_id: str, status: CandidateStatus, author: str) -> Study:
    """Accept or reject a CT or PET lesion, or make it a proposal again."""
    candidate = study.analysis.get_candidate(candidate_id)
    if candidate is None:
        raise InputError(f"The study has no lesion {candidate_id}.")
    if candidate.status is status:
        return study
    change = Change(author, Action.STATUS, candidate_id, before=candidate.status, after=status)
    return replace_candidate(study, replace(candidate, status=status), change)


def replace_candidate(study: Study, candidate: Candidate, change: Change) -> Study:
    """Replace the candidate that has the same ID, and verify the report again."""
    candidates = tuple(candidate if other.id == candidate.id else other for other in study.analysis.candidates)
    return apply_analysis_edit(study, replace(study.analysis, candidates=candidates), change)


def restore_reader_lesions(analysis: ScanAnalysis, previous: ScanAnalysis) -> ScanAnalysis:
    """Copy the CT lesions that the reader added, accepted or rejected from a previous analysis of the same scan."""
    for candidate in previous.candidates:
        if candidate.status is not CandidateStatus.PROPOSED and not isinstance(candidate, UptakeCandidate):
            mask = previous.masks[candidate.id]
            if candidate.source is CandidateSource.MODEL:  # the new run has given its ID to another candidate
                candidate_id = next(f"C{number}" for number in itertools.count(1) if f"C{number}" not in analysis.masks)
                candidate = replace(candidate, id=candidate_id)
            analysis = _insert_candidate(analysis, candidate, mask)
    return analysis


def is_same_lesion(mask: Mask, other_mask: Mask) -> bool:
    """Return whether at least half of the smaller mask lies within the larger."""
    return mask.count_overlap(other_mask) >= min(mask.voxel_count, other_mask.voxel_count) / 2


def _insert_candidate(analysis: ScanAnalysis, candidate: Candidate, mask: Mask) -> ScanAnalysis:
    replaced_ids = {
        other.id
        for other in analysis.candidates
        if other.label == candidate.label and is_same_lesion(mask, analysis.masks[other.id])
    }
    return replace(
        analysis,
        candidates=(*(other for other in analysis.candidates if other.id not in replaced_ids), candidate),
        masks={key: other for key, other in analysis.masks.items() if key not in replaced_ids} | {candidate.id: mask},
    )
