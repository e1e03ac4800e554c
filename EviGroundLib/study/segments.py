"""The masks of a study as segments, with the names, colors and standard codes that Slicer shows."""

from dataclasses import dataclass

from EviGroundLib.core.finding_types import LESION_CODE, Code
from EviGroundLib.core.locations import Lobe, Side
from EviGroundLib.core.verdicts import Finding, Verdict
from EviGroundLib.findings import get_finding_type
from EviGroundLib.imaging import Mask
from EviGroundLib.imaging.mask import Color, Segment
from EviGroundLib.study.analysis import ScanAnalysis
from EviGroundLib.study.aortic_root import SUPPORT_MASK_ID
from EviGroundLib.study.record import Study

PREDICTION_COLOR: Color = (0.95, 0.15, 0.15)
REFERENCE_COLOR: Color = (0.15, 0.45, 1.0)
OVERLAP_COLOR: Color = (1.0, 0.9, 0.1)
SUPPORT_COLOR: Color = (0.1, 0.8, 0.45)

ANATOMY_CATEGORY = Code("123037004", "SCT", "Anatomical Structure")
LESION_CATEGORY = Code("49755003", "SCT", "Morphologically Altered Structure")
_SIDE_CODES = {Side.LEFT: Code("7771000", "SCT", "Left"), Side.RIGHT: Code("24028007", "SCT", "Right")}


@dataclass(frozen=True)
class _Structure:
    snomed_id: str
    meaning: str
    color: Color
    side: Side | None = None


_STRUCTURES: dict[str, _Structure] = {
    Lobe.RUL: _Structure("45653009", "Upper lobe of lung", (0.68, 0.27, 0.35), Side.RIGHT),
    Lobe.RML: _Structure("72481006", "Middle lobe of right lung", (0.79, 0.64, 0.55)),
    Lobe.RLL: _Structure("90572001", "Lower lobe of lung", (0.88, 0.73, 0.64), Side.RIGHT),
    Lobe.LUL: _Structure("45653009", "Upper lobe of lung", (0.44, 0.64, 0.37), Side.LEFT),
    Lobe.LLL: _Structure("90572001", "Lower lobe of lung", (0.95, 0.81, 0.56), Side.LEFT),
    "trachea": _Structure("44567001", "Trachea", (0.55, 0.8, 0.95)),
    "ascending_aorta": _Structure("54247002", "Ascending aorta", (0.9, 0.35, 0.3)),
    "aortic_arch": _Structure("57034009", "Aortic arch", (0.85, 0.45, 0.35)),
    "descending_aorta": _Structure("281130003", "Descending aorta", (0.8, 0.3, 0.4)),
    "pulmonary_trunk": _Structure("45341000", "Pulmonary trunk", (0.25, 0.45, 0.8)),
    "heart": _Structure("80891009", "Heart", (0.75, 0.4, 0.35)),
    "esophagus": _Structure("32849002", "Esophagus", (0.8, 0.65, 0.55)),
    "spinal_cord": _Structure("2748008", "Spinal cord", (0.95, 0.85, 0.3)),
    "spine": _Structure("421060004", "Spine", (0.9, 0.8, 0.55)),
    "sternum": _Structure("56873002", "Sternum", (0.95, 0.85, 0.65)),
    "ribs_left": _Structure("113197003", "Rib", (0.95, 0.9, 0.7), Side.LEFT),
    "ribs_right": _Structure("113197003", "Rib", (0.95, 0.9, 0.7), Side.RIGHT),
    "liver": _Structure("10200004", "Liver", (0.7, 0.45, 0.35)),
    "spleen": _Structure("78961009", "Spleen", (0.6, 0.4, 0.65)),
    "kidney_left": _Structure("64033007", "Kidney", (0.7, 0.4, 0.3), Side.LEFT),
    "kidney_right": _Structure("64033007", "Kidney", (0.7, 0.4, 0.3), Side.RIGHT),
    "thyroid": _Structure("69748006", "Thyroid", (0.3, 0.65, 0.45)),
}


def get_finding_code(finding: Finding) -> Code:
    finding_type = get_finding_type(finding.claim.category)
    return finding_type.code if finding_type else LESION_CODE


def build_evidence_segments(study: Study) -> list[Segment]:
    """Return a segment for each finding that has a mask, under the finding's ID."""
    segments = []
    for finding in study.findings():
        if not finding.candidate_ids:
            continue
        if study.analysis.get_candidate(finding.candidate_ids[0]):
            name = _name_evidence(finding)
            terminology = _format_terminology(LESION_CATEGORY, get_finding_code(finding))
        else:  # an attention map shows where a model looked, and is no lesion
            name = f"{finding.id} map of the words for {finding.claim.category}"
            terminology = ""
        segments.append(Segment(finding.id, name, study.mask(finding), PREDICTION_COLOR, terminology))
    return segments


def build_reference_segments(study: Study) -> list[Segment]:
    return [Segment(segment.id, segment.name, segment.mask, REFERENCE_COLOR) for segment in study.references]


def build_overlay_segments(prediction: Mask, reference: Mask) -> list[Segment]:
    """Return disjoint segments, so that each color is exact instead of a blend."""
    if not reference.voxel_count:
        return [Segment("prediction", "Prediction", prediction, PREDICTION_COLOR)]
    return [
        Segment("prediction", "Prediction", prediction - reference, PREDICTION_COLOR),
        Segment("reference", "Reference", reference - prediction, REFERENCE_COLOR),
        Segment("overlap", "Overlap", prediction & reference, OVERLAP_COLOR),
    ]


def build_anatomy_segments(analysis: ScanAnalysis) -> list[Segment]:
    """Return the five lobes, then the organs and bones."""
    segments = [_build_anatomy_segment(lobe.value, lobe.phrase, analysis.lobes[lobe]) for lobe in Lobe]
    for segment_id, mask in analysis.anatomy_segments.items():
        segments.append(_build_anatomy_segment(segment_id, segment_id.replace("_", " "), mask))
    return segments


def get_support_mask(analysis: ScanAnalysis) -> Mask:
    """Return the region that a TAVR model's risk selects. It is empty for any other model."""
    return analysis.get_mask((SUPPORT_MASK_ID,) if SUPPORT_MASK_ID in analysis.masks else ())


def _build_anatomy_segment(segment_id: str, name: str, mask: Mask) -> Segment:
    structure = _STRUCTURES.get(segment_id)
    if structure is None:
        return Segment(segment_id, name, mask)
    code = Code(structure.snomed_id, "SCT", structure.meaning)
    return Segment(segment_id, name, mask, structure.color, _format_terminology(ANATOMY_CATEGORY, code, structure.side))


def _name_evidence(finding: Finding) -> str:
    """The mask of a mismatch is what the scan shows instead, so its name must not carry the sentence's location."""
    claim = finding.claim
    qualifier = (
        "mismatch" if finding.verdict is Verdict.MISMATCH else " ".join(claim.lobes) or claim.location or claim.side
    )
    name = f"{finding.id} {claim.category.replace('_', ' ')}"
    return f"{name} ({qualifier})" if qualifier else name


def _format_terminology(category: Code, segment_type: Code, side: Side | None = None) -> str:
    """Return the value of Slicer's `TerminologyEntry` tag."""
    codes = (category, segment_type, _SIDE_CODES[side] if side else None)
    entries = [f"{code.scheme}^{code.value}^{code.meaning}" if code else "^^" for code in codes]
    context = "Segmentation category and type - DICOM master list"
    return "~".join([context, *entries, "Anatomic codes - DICOM master list", "^^", "^^"])
