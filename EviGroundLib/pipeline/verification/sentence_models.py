"""What changes when the masks come from a sentence model, which segments whatever it is asked for."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from EviGroundLib.core.candidates import Candidate, Kind
from EviGroundLib.core.claims import ABNORMALITY, FOLLOW_UP, LUNG_RADS, Assertion, Claim, Sentence
from EviGroundLib.core.finding_types import Instances, MaskStrategy, Regions
from EviGroundLib.core.locations import Side
from EviGroundLib.core.thresholds import DETECTION_THRESHOLD
from EviGroundLib.core.verdicts import Verdict
from EviGroundLib.findings import get_finding_type
from EviGroundLib.language import write_sentence
from EviGroundLib.language.headings import NON_FINDING_SECTIONS
from EviGroundLib.language.reading import is_plain_statement
from EviGroundLib.pipeline.verification.context import ReportClaim, VerificationResult
from EviGroundLib.pipeline.verification.location_checks import SIDES, check_side, get_combined_side
from EviGroundLib.pipeline.verification.reasons import create_result
from EviGroundLib.study.analysis import ScanAnalysis

UNNAMED_CATEGORY = "unnamed_finding"
MIN_MIDLINE_DISTANCE_MM = 20
MIN_SIDE_FRACTION = 0.9
EMPTY_MASK_SCORE = 0.5
MIN_VOLUMES_ML: dict[str, float] = {Kind.FOCAL: 0.008, Kind.OPACITY: 0.3, Kind.EFFUSION: 3}
"""A smaller part of a sentence model's mask does not decide the side."""


def add_unnamed_claims(sentences: Sequence[Sentence], labels: Collection[str]) -> list[Sentence]:
    """For a model that segments anything, give a claim to each affirmative sentence that has none."""
    return [_add_unnamed_claim(sentence) if Kind.OTHER in labels else sentence for sentence in sentences]


def get_prompt_label(claim: Claim) -> str | None:
    """Return the label of the mask that a sentence model draws for `claim`, or None if it is not asked."""
    finding_type = get_finding_type(claim.category)
    if finding_type and isinstance(finding_type.strategy, Instances | Regions) and finding_type.label in tuple(Kind):
        return finding_type.label
    # The mask of an unknown finding proves nothing, so its negation is not worth asking about.
    is_finding = claim.category not in (ABNORMALITY, LUNG_RADS, FOLLOW_UP) and claim.assertion is not Assertion.ABSENT
    return Kind.OTHER if is_finding else None


def get_prompt(claim: Claim, sentence: Sentence) -> str:
    """Return the sentence itself if it affirms only `claim`, and otherwise a sentence that does."""
    if claim.assertion is not Assertion.ABSENT and len(sentence.claims) == 1:
        return " ".join(sentence.text.split())
    return write_sentence(replace(claim, assertion=Assertion.PRESENT))


def verify_open_claim(claim: Claim, candidates: Sequence[Candidate], analysis: ScanAnalysis) -> VerificationResult:
    """Check only the side: such a model outlines the heart for "cardiomegaly", whatever its size."""
    if not candidates:
        reason = "The model outlines nothing for this sentence."
        if claim.category == UNNAMED_CATEGORY:
            return VerificationResult(Verdict.NOT_CHECKED, reason)
        return VerificationResult(Verdict.NOT_FOUND, reason, EMPTY_MASK_SCORE)
    evidence = tuple(sorted(candidates, key=lambda candidate: -candidate.measurements.volume_ml))
    outlined = f"The model outlines {sum(candidate.measurements.volume_ml for candidate in evidence):.1f} ml"
    side = _get_side_of_midline(evidence, analysis) if claim.side in SIDES else None
    checks = (check_side(claim.side, side),) if claim.side and side else ()
    if side and side is not claim.side:
        reason = f"{outlined} on the {side}, not on the {claim.side}."
        return VerificationResult(Verdict.MISMATCH, reason, evidence[0].score, evidence, checks)
    reason = f"{outlined}{f' on the {side}' if side else ''}; what it is cannot be checked."
    return VerificationResult(Verdict.NOT_CHECKED, reason, evidence=evidence, checks=checks)


def find_wrong_side(item: ReportClaim) -> VerificationResult | None:
    """Return `mismatch` if a sentence model's mask lies on the other side, whatever its size or appearance."""
    side = item.claim.side
    if item.is_negated or side not in SIDES or not isinstance(item.strategy, MaskStrategy):
        return None
    min_volume_ml = MIN_VOLUMES_ML.get(item.strategy.label, 0)
    parts = [c for c in item.candidates if c.prompt is not None and c.measurements.volume_ml >= min_volume_ml]
    if all(part.score < DETECTION_THRESHOLD for part in parts) or any(part.side is side for part in parts):
        return None
    return create_result(parts, [check_side(side, get_combined_side(parts))])


def _add_unnamed_claim(sentence: Sentence) -> Sentence:
    if sentence.claims or sentence.section in NON_FINDING_SECTIONS or not is_plain_statement(sentence.text):
        return sentence
    return replace(sentence, claims=(Claim(UNNAMED_CATEGORY),))  # It has no side: the right ventricle lies on the left.


def _get_side_of_midline(candidates: Sequence[Candidate], analysis: ScanAnalysis) -> Side | None:
    """Return the side that holds `MIN_SIDE_FRACTION` of the volume, clear of the midline between the lungs."""
    lung_centers = []
    for side in SIDES:
        lobes = [mask for lobe, mask in analysis.lobes.items() if lobe.side is side and mask.voxel_count]
        if not lobes:
            return None
        voxel_count = sum(mask.voxel_count for mask in lobes)
        lung_centers.append(sum(mask.centroid_lps[0] * mask.voxel_count for mask in lobes) / voxel_count)
    midline = sum(lung_centers) / 2
    total_ml = sum(candidate.measurements.volume_ml for candidate in candidates)
    for side, sign in ((Side.LEFT, 1), (Side.RIGHT, -1)):
        lateral = [c for c in candidates if sign * (c.centroid_lps[0] - midline) > MIN_MIDLINE_DISTANCE_MM]
        if sum(candidate.measurements.volume_ml for candidate in lateral) >= MIN_SIDE_FRACTION * total_ml:
            return side
    return None
