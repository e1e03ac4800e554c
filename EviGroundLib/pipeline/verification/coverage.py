"""What a scan cannot show: lobes outside its field, and lesions smaller than its slices resolve."""

from EviGroundLib.core.claims import Claim, Comparator
from EviGroundLib.core.finding_types import Instances, LocationScale, MaskStrategy
from EviGroundLib.core.locations import Lobe
from EviGroundLib.core.thresholds import DETECTION_THRESHOLD
from EviGroundLib.core.verdicts import Verdict
from EviGroundLib.pipeline.verification.context import ReportClaim, VerificationResult, get_mismatches
from EviGroundLib.pipeline.verification.location_checks import SIDES, get_stated_lobes
from EviGroundLib.pipeline.verification.stated_attributes import SIZE_QUANTITIES
from EviGroundLib.study.analysis import ScanAnalysis

MIN_DETECTABLE_DIAMETER_MM = 3  # LIDC-IDRI, on which the detector is trained, outlines nothing smaller.
MIN_DIAMETER_IN_SLICES = 1.2
MIN_ACTIONABLE_DIAMETER_MM = 6  # Under the Fleischner 2017 guidelines, a smaller nodule needs no routine follow-up.
_ABSENCE_ATTRIBUTES = ("side", "lobe", "segment", "zone", "count")


def apply_coverage(item: ReportClaim, result: VerificationResult, analysis: ScanAnalysis) -> VerificationResult:
    """Return `not_checked` instead of a result that rests on the absence of something that the scan cannot show."""
    strategy = item.strategy
    if not isinstance(strategy, MaskStrategy) or strategy.location_scale is LocationScale.ORGAN:
        return result
    uncovered_lobes = _get_uncovered_lobes(item.claim, strategy.location_scale, analysis)
    if uncovered_lobes and _depends_on_lobes(item, result, uncovered_lobes):
        return VerificationResult(Verdict.NOT_CHECKED, f"The {uncovered_lobes[0].phrase} is not wholly in the scan.")
    if isinstance(strategy, Instances) and _depends_on_absence(item, result):
        limit_mm = get_detection_limit_mm(analysis)
        if _get_smallest_relevant_size(item, strategy) < limit_mm:
            spacing = f"{round(analysis.slice_spacing_mm, 1):g} mm"
            reason = f"On {spacing} slices, a lesion under {limit_mm:.0f} mm cannot be detected reliably."
            return VerificationResult(Verdict.NOT_CHECKED, reason)
    return result


def get_detection_limit_mm(analysis: ScanAnalysis) -> float:
    """Return the smallest diameter that can be detected on the slices of a scan."""
    return round(max(MIN_DETECTABLE_DIAMETER_MM, MIN_DIAMETER_IN_SLICES * analysis.slice_spacing_mm), 1)


def _get_uncovered_lobes(claim: Claim, scale: LocationScale, analysis: ScanAnalysis) -> list[Lobe]:
    if scale is LocationScale.SIDE:
        return [lobe for lobe in analysis.uncovered_lobes if claim.side not in SIDES or lobe.side is claim.side]
    return [lobe for lobe in get_stated_lobes(claim) if lobe in analysis.uncovered_lobes]


def _depends_on_lobes(item: ReportClaim, result: VerificationResult, lobes: list[Lobe]) -> bool:
    """Only a confident candidate that confirms a claim or contradicts a negation is independent of the field."""
    is_confident = any(c.score >= DETECTION_THRESHOLD or c.lobe not in lobes for c in result.evidence)
    return not is_confident or (not item.is_negated and result.verdict is Verdict.MISMATCH)


def _depends_on_absence(item: ReportClaim, result: VerificationResult) -> bool:
    if item.is_negated:
        return result.verdict is Verdict.FOUND
    mismatches = get_mismatches(result.checks)
    is_elsewhere = bool(mismatches) and all(check.attribute in _ABSENCE_ATTRIBUTES for check in mismatches)
    return result.verdict is Verdict.NOT_FOUND or is_elsewhere


def _get_smallest_relevant_size(item: ReportClaim, strategy: Instances) -> float:
    """Return the diameter that the scan must resolve to verify the claim by finding nothing."""
    claim = item.claim
    sizes = [stated for stated in claim.current_measurements if stated.quantity in SIZE_QUANTITIES]
    if sizes and not item.is_negated:
        largest = max(sizes, key=lambda stated: stated.value)
        is_bound = largest.comparator is Comparator.LESS_THAN
        return max(largest.value, MIN_DETECTABLE_DIAMETER_MM) if is_bound else largest.value
    return max(claim.min_size_mm or 0, strategy.diameter_range_mm[0], MIN_ACTIONABLE_DIAMETER_MM)
