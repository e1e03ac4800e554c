"""The text in which a verdict gives its reason."""

from collections.abc import Sequence

from EviGroundLib.core.candidates import Candidate, CandidateSource, Kind, UptakeCandidate
from EviGroundLib.core.claims import Claim
from EviGroundLib.core.finding_types import FindingType, LocationScale, MaskStrategy
from EviGroundLib.core.locations import Lobe, Side
from EviGroundLib.core.verdicts import Check, Finding, Verdict, join_words
from EviGroundLib.findings import get_finding_types
from EviGroundLib.pipeline.pet.report import describe_lesion_location
from EviGroundLib.pipeline.verification.context import VerificationResult, get_mismatches
from EviGroundLib.pipeline.verification.location_checks import SIDES, get_combined_side
from EviGroundLib.pipeline.verification.size_checks import aggregate_measurements
from EviGroundLib.pipeline.verification.stated_attributes import format_word

# What the bundled detectors see, which is less specific than any finding type.
_REGION_NOUNS: dict[str, str] = {
    Kind.OPACITY: "opacity",
    Kind.BAND: "band-like opacity",
    Kind.EMPHYSEMA: "lung below -950 HU",
}


def create_result(
    evidence: Sequence[Candidate], checks: Sequence[Check], notes: Sequence[str] = ()
) -> VerificationResult:
    """Return `found`, or `mismatch` if any check is one, with a reason that names each difference."""
    largest_first = tuple(sorted(evidence, key=lambda candidate: -candidate.measurements.volume_ml))
    sentences = [f"{describe_evidence(largest_first)}.", *describe_mismatches(checks), *notes]
    return VerificationResult(
        verdict=Verdict.MISMATCH if get_mismatches(checks) else Verdict.FOUND,
        reason=" ".join(filter(None, sentences)),
        score=max(candidate.score for candidate in evidence),
        evidence=largest_first,
        checks=tuple(checks),
    )


def create_uncertain_result(evidence: Sequence[Candidate], note: str) -> VerificationResult:
    """Return `not_checked` with `evidence` shown, and `note` as the explanation."""
    largest_first = tuple(sorted(evidence, key=lambda candidate: -candidate.measurements.volume_ml))
    return VerificationResult(Verdict.NOT_CHECKED, f"{describe_evidence(largest_first)}. {note}", 0, largest_first)


def describe_mismatches(checks: Sequence[Check]) -> list[str]:
    """Return a sentence for each mismatch. A wrong side is not repeated beside a wrong lobe."""
    mismatches = get_mismatches(checks)
    has_wrong_lobe = any(check.attribute == "lobe" for check in mismatches)
    sentences = []
    for check in mismatches:
        if check.attribute != "side" or not has_wrong_lobe:
            name = format_word(check.attribute)
            sentences.append(
                f"{name[0].upper()}{name[1:]}: {check.stated} in the report, {check.observed} on the scan."
            )
    return sentences


def describe_evidence(candidates: Sequence[Candidate]) -> str:
    """Return a clause such as "The scan shows a lesion of 8 mm in the left lower lobe"."""
    by_label: dict[str, list[Candidate]] = {}
    for candidate in candidates:
        by_label.setdefault(candidate.label, []).append(candidate)
    subject = "The PET" if all(isinstance(candidate, UptakeCandidate) for candidate in candidates) else "The scan"
    return f"{subject} shows {join_words([_describe_candidates(group) for group in by_label.values()])}"


def describe_claim(claim: Claim, finding_type: FindingType) -> str:
    """Return what a claim refers to, such as "nodule of that size in the right lung"."""
    size = " of that size" if claim.size_mm or claim.min_size_mm else ""
    strategy = finding_type.strategy
    scale = strategy.location_scale if isinstance(strategy, MaskStrategy) else LocationScale.ORGAN
    if scale is LocationScale.ORGAN:
        return f"{finding_type.phrase}{size}"
    if scale is LocationScale.SIDE:
        return f"{finding_type.phrase}{size} {f'on the {claim.side}' if claim.side in SIDES else 'on either side'}"
    lung = f"in the {claim.side} lung" if claim.side in SIDES else "in either lung"
    return f"{finding_type.phrase}{size} {describe_lobes(claim.lobes) if claim.lobes else lung}"


def describe_lobes(lobes: Sequence[Lobe]) -> str:
    return "in the " + " and the ".join(lobe.phrase for lobe in lobes)


def format_measurements(finding: Finding) -> list[str]:
    """Return a finding's measurements, score and window, each as a short phrase."""
    phrases = []
    measurements = finding.measurements
    uptake = finding.uptake
    if uptake:
        phrases = [f"SUVmax {uptake.suv_max:.2f}", f"SUVmean {uptake.suv_mean:.2f}", f"SUVpeak {uptake.suv_peak:.2f}"]
        phrases += [f"{uptake.volume_ml:.1f} ml", f"TLG {uptake.tlg:.1f} g", f"long axis {uptake.long_axis_mm:.0f} mm"]
    elif measurements:
        if measurements.thickness_mm:
            phrases.append(f"thickness {measurements.thickness_mm:.0f} mm")
        else:
            phrases.append(f"long axis {measurements.long_axis_mm:.0f} mm")
        volume_ml = measurements.volume_ml
        phrases.append(f"{volume_ml:.{2 if volume_ml < 1 else 1 if volume_ml < 100 else 0}f} ml")
        if measurements.mean_hu is not None:
            phrases.append(f"mean {measurements.mean_hu:.0f} HU")
    if finding.verdict is not Verdict.NOT_CHECKED:
        phrases.append(f"score {finding.score:.2f}")
    return [*phrases, f"{finding.window.name} window"]


def _describe_candidates(candidates: Sequence[Candidate]) -> str:
    """Describe candidates that have one label."""
    uptake_candidates = [candidate for candidate in candidates if isinstance(candidate, UptakeCandidate)]
    if uptake_candidates:
        hottest = max(uptake_candidates, key=lambda candidate: candidate.uptake.suv_max)
        others = f", the highest of {len(candidates)} sites" if len(candidates) > 1 else ""
        return f"SUVmax {hottest.uptake.suv_max:.1f} {describe_lesion_location(hottest)}{others}"
    has_reader_lesion = any(candidate.source is CandidateSource.READER for candidate in candidates)
    return _describe_ct_candidates(candidates) + (" (segmented by the reader)" if has_reader_lesion else "")


def _describe_ct_candidates(candidates: Sequence[Candidate]) -> str:
    label = candidates[0].label
    measurements = aggregate_measurements(candidates)
    volume = f"{measurements.volume_ml:.{1 if measurements.volume_ml < 10 else 0}f} ml"
    side = get_combined_side(candidates)
    if label == Kind.EFFUSION:
        space = "both pleural spaces" if side is Side.BILATERAL else f"the {side} pleural space"
        return f"{volume} of fluid in {space}, {measurements.thickness_mm or 0:.0f} mm thick"
    lobes = [lobe for lobe in Lobe if any(candidate.lobe is lobe for candidate in candidates)]
    lung = "in both lungs" if side is Side.BILATERAL else f"in the {side} lung"
    location = describe_lobes(lobes) if 0 < len(lobes) < 3 else lung
    if label == Kind.FOCAL:
        subject = f"{len(candidates)} lesions of up to" if len(candidates) > 1 else "a lesion of"
        return f"{subject} {measurements.long_axis_mm:.0f} mm {location}"
    if label in _REGION_NOUNS:
        return f"{volume} of {_REGION_NOUNS[label]} {location}"
    finding_type = next((own for own in get_finding_types().values() if own.label == label), None)
    strategy = finding_type.strategy if finding_type else None
    has_side = side and isinstance(strategy, MaskStrategy) and strategy.location_scale is not LocationScale.ORGAN
    side_text = "" if not has_side else " on both sides" if side is Side.BILATERAL else f" on the {side}"
    return f"{volume} of {finding_type.phrase if finding_type else 'abnormality'}{side_text}"
