"""The masks of a study that an export writes."""

from dataclasses import dataclass

from EviGroundLib.core.verdicts import Finding
from EviGroundLib.figures.selection import is_reader_outline
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.study import Study
from EviGroundLib.study.segments import build_evidence_segments, build_reference_segments


@dataclass(frozen=True, kw_only=True)
class ExportedMask:
    segment: Segment
    finding: Finding | None
    """None for a reference that no finding is matched with."""
    is_reference: bool
    is_manual: bool


def list_exported_masks(study: Study, use_references: bool) -> list[ExportedMask]:
    """Return the references or the evidence, without empty masks."""
    findings_by_segment_id: dict[str, Finding] = {}
    for finding in study.findings():
        segment_id = finding.reference.id if use_references and finding.reference else finding.id
        findings_by_segment_id.setdefault(segment_id, finding)
    masks = []
    for segment in build_reference_segments(study) if use_references else build_evidence_segments(study):
        owner = findings_by_segment_id.get(segment.id)
        is_manual = use_references or (owner is not None and is_reader_outline(study, owner))
        if segment.mask.voxel_count:
            masks.append(ExportedMask(segment=segment, finding=owner, is_reference=use_references, is_manual=is_manual))
    return masks
