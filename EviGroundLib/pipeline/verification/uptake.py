"""Verifies claims about tracer uptake against the PET lesions, by location, side, SUV and size."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from EviGroundLib.core.candidates import CandidateStatus, UptakeCandidate
from EviGroundLib.core.claims import Claim
from EviGroundLib.core.finding_types import UptakeSites
from EviGroundLib.core.locations import Side
from EviGroundLib.core.verdicts import Check, CheckStatus, Verdict
from EviGroundLib.language.locations import (
    REGIONS,
    SIDES,
    get_ancestors,
    get_contralateral_location,
    get_leaf_locations,
    get_location_hierarchy,
    get_location_side,
    get_location_tissue,
)
from EviGroundLib.pipeline.verification.assignment import Pairing, assign_lesions
from EviGroundLib.pipeline.verification.context import (
    Owners,
    ReportClaim,
    Results,
    ScanContext,
    VerificationResult,
    get_mismatches,
    get_status,
)
from EviGroundLib.pipeline.verification.instances import describes_several
from EviGroundLib.pipeline.verification.interval_checks import check_interval_change
from EviGroundLib.pipeline.verification.location_checks import check_image_number, check_side
from EviGroundLib.pipeline.verification.negations import create_contradiction, list_absence_checks
from EviGroundLib.pipeline.verification.reasons import create_result, create_uncertain_result
from EviGroundLib.pipeline.verification.size_checks import SUV_QUANTITIES, check_measurements, get_total_error
from EviGroundLib.pipeline.verification.stated_attributes import format_count
from EviGroundLib.study.analysis import ScanAnalysis

MIN_DETECTABLE_SUV = 2.5
"""A lesion with a lower SUV need not stand out enough to be proposed."""
MIN_LOCATION_PROBABILITY = 0.15
"""A location to which the location model gives this probability supports a claim."""
MAX_IDENTIFYING_SUV_ERROR = 0.3
"""A lesion at another location is the one meant only if its SUV is this close, in tolerances."""
NEGATIVE_SCORE = 0.6
_TISSUE_MODIFIERS = ("node", "bone")


def verify_uptake_sites(items: Sequence[ReportClaim], context: ScanContext) -> Results:
    """Verify the affirmed claims of one section together."""
    pairings = {item: _list_pairings(item, context) for item in items}
    assigned = assign_lesions({item: pairings[item] for item in items if not describes_several(item.claim)})
    assigned_ids = {pairing.candidate.id for pairing in assigned.values()}
    results = {}
    for item in items:
        options = sorted(pairings[item], key=lambda pairing: pairing.cost)
        agreeing = [pairing for pairing in options if pairing.is_agreement]
        # One PET lesion may merge several that the report describes apart.
        pairing = assigned.get(item) or next(iter(agreeing), None)
        pairing = pairing or next((own for own in options if own.candidate.id not in assigned_ids), None)
        if item.claim.location is None and item.claim.suv is None and item.claim.side is None and agreeing:
            result = VerificationResult(Verdict.NOT_CHECKED, "The sentence gives neither a location nor an SUV.")
        elif describes_several(item.claim) and agreeing:
            result = _verify_group(item, agreeing[0], context)
        else:
            result = _create_single_result(pairing) if pairing else _explain_absence(item.claim)
        results[item] = _apply_coverage(item, result, context.analysis)
    return results


def verify_uptake_negation(item: ReportClaim, context: ScanContext, owners: Owners) -> VerificationResult:
    """Return `mismatch` if a reportable lesion lies at the negated location."""
    claim = item.claim
    reported_ids = {lesion.id for lesion in context.analysis.reported_uptake_candidates}
    located = [
        lesion
        for lesion in _list_lesions(item)
        if _is_at_location(claim, lesion)
        and _may_have_tissue(claim, lesion)
        and not (item.has_modifier("other") and lesion.id in owners)
        and (lesion.status is CandidateStatus.ACCEPTED or not may_be_physiological(lesion))
    ]
    certain = [
        lesion
        for lesion in located
        if lesion.id in reported_ids
        and (claim.side not in SIDES or get_lesion_side(lesion) is claim.side)
        and (claim.location is None or _is_within(lesion, claim.location))
    ]
    if certain and not item.has_modifier("new", "unknown_location"):
        result = create_contradiction(list(certain))
    elif located:
        result = create_uncertain_result(located, "Whether that is what the sentence negates cannot be determined.")
    else:
        location = f" in the {claim.location}" if claim.location else ""
        reason = f"The PET shows no such uptake{location}."
        result = VerificationResult(Verdict.FOUND, reason, NEGATIVE_SCORE, checks=list_absence_checks(claim))
    return _apply_coverage(item, result, context.analysis)


def may_be_physiological(lesion: UptakeCandidate) -> bool:
    """Return whether a lesion lies in an organ that takes up or excretes tracer in health."""
    location = _get_most_likely_location(lesion)
    return lesion.is_physiological or (location is not None and get_location_tissue(location) == "normal")


def get_lesion_side(lesion: UptakeCandidate) -> Side | None:
    if lesion.location and lesion.location.endswith("hepatic lobe"):  # The left lobe often lies right of the midline.
        return None
    return (get_location_side(lesion.location) if lesion.location else None) or lesion.side


def _get_strategy(item: ReportClaim) -> UptakeSites:
    assert isinstance(item.strategy, UptakeSites)
    return item.strategy


def _list_lesions(item: ReportClaim) -> list[UptakeCandidate]:
    return [candidate for candidate in item.candidates if isinstance(candidate, UptakeCandidate)]


def _list_pairings(item: ReportClaim, context: ScanContext) -> list[Pairing]:
    """Return the lesions at the stated location, on its other side, and elsewhere with exactly the stated SUV."""
    claim = item.claim
    pairings = []
    for lesion in _list_lesions(item):
        if not claim.suv and _is_normal_organ_nearby(claim, lesion):
            continue
        value_checks = _check_values(item, [lesion], context)
        suv_error = _get_suv_error(item, lesion)
        if _is_at_location(claim, lesion):
            if suv_error > 1 and claim.location is None:
                continue
            location_cost = 0
        elif _is_contralateral(claim, lesion) and suv_error <= 1:
            location_cost = -1  # The wrong side explains more than a wrong SUV at the right location.
        elif claim.suv and suv_error < MAX_IDENTIFYING_SUV_ERROR and not may_be_physiological(lesion):
            location_cost = 5
        else:
            continue
        cost = location_cost + min(get_total_error(claim, lesion, _get_strategy(item)), 2)
        cost += 2 * (lesion.status is CandidateStatus.PROPOSED) + 0.1 / (1 + lesion.uptake.suv_max)
        pairings.append(Pairing(lesion, (*_check_location(claim, lesion), *value_checks), cost))
    return pairings


def _get_suv_error(item: ReportClaim, lesion: UptakeCandidate) -> float:
    suvs = tuple(stated for stated in item.claim.current_measurements if stated.quantity in SUV_QUANTITIES)
    return get_total_error(replace(item.claim, stated_measurements=suvs), lesion, _get_strategy(item))


def _check_location(claim: Claim, lesion: UptakeCandidate) -> list[Check]:
    checks = [check_side(claim.side, get_lesion_side(lesion))] if claim.side in SIDES else []
    if claim.location and not get_mismatches(checks):
        is_match = _is_in(claim.location, lesion) or (False if lesion.location else None)
        checks.append(Check("location", claim.location, lesion.location, get_status(is_match)))
    return checks


def _check_values(item: ReportClaim, lesions: Sequence[UptakeCandidate], context: ScanContext) -> list[Check]:
    return [
        *check_measurements(item.claim.current_measurements, lesions, _get_strategy(item)),
        *check_interval_change(item.claim, lesions, _get_strategy(item), context),
        *check_image_number(item.claim, lesions, context.analysis),
    ]


def _create_single_result(pairing: Pairing) -> VerificationResult:
    is_unlocated = any(c.attribute == "location" and c.status is CheckStatus.NOT_CHECKED for c in pairing.checks)
    if is_unlocated and pairing.is_agreement:
        return create_uncertain_result([pairing.candidate], "Its location cannot be checked.")
    return create_result([pairing.candidate], pairing.checks)


def _verify_group(item: ReportClaim, best: Pairing, context: ScanContext) -> VerificationResult:
    """Verify a plural or bilateral claim against every lesion there that is no hotter than stated."""
    claim = item.claim
    members = [
        lesion
        for lesion in _list_lesions(item)
        if lesion is best.candidate
        or (
            _is_at_location(claim, lesion)
            and not _is_normal_organ_nearby(claim, lesion)
            and (not claim.suv or lesion.uptake.suv_max <= claim.suv or _get_suv_error(item, lesion) <= 1)
        )
    ]
    checks = list(best.checks)
    if claim.side is Side.BILATERAL:
        sides = {get_lesion_side(member) for member in members}
        observed_side = None if None in sides else Side.BILATERAL if len(sides) > 1 else sides.pop()
        checks.append(check_side(claim.side, observed_side))
    if claim.count:  # Neighboring lesions merge on PET, so a lower count proves nothing.
        is_enough = len(members) >= claim.count.minimum or None
        checks.append(Check("count", format_count(claim.count), str(len(members)), get_status(is_enough)))
    return create_result(members, checks)


def _explain_absence(claim: Claim) -> VerificationResult:
    if claim.suv and claim.suv < MIN_DETECTABLE_SUV:
        reason = f"No lesion is segmented there, but an SUV of {claim.suv:g} is too low to be detected."
        return VerificationResult(Verdict.NOT_CHECKED, reason)
    location = f" in the {claim.location}" if claim.location else ""
    suv = f" with an SUV of {claim.suv:g}" if claim.suv and not claim.location else ""
    return VerificationResult(Verdict.NOT_FOUND, f"The PET shows no focal uptake{location}{suv}.", NEGATIVE_SCORE)


def _apply_coverage(item: ReportClaim, result: VerificationResult, analysis: ScanAnalysis) -> VerificationResult:
    """Return `not_checked` for a location outside the field that both scans cover, unless a lesion decides it."""
    location = item.claim.location
    if location is None or (result.evidence and (result.verdict is Verdict.FOUND or item.is_negated)):
        return result
    regions = set(analysis.pet.covered_regions if analysis.pet else ())
    regions |= {region for region in REGIONS for lesion in _list_lesions(item) if _is_within(lesion, region)}
    if any(_get_leaves(location) & _get_leaves(region) for region in regions):
        return result
    return VerificationResult(Verdict.NOT_CHECKED, f"The {location} is not in the field that both scans cover.")


def _get_leaves(location: str) -> frozenset[str]:
    """Return the classes of the location model within `location`, or within its nearest ancestor that has any."""
    hierarchy = get_location_hierarchy()
    return next((hierarchy[name] for name in get_ancestors(location) if name in hierarchy), frozenset())


def _get_most_likely_location(lesion: UptakeCandidate) -> str | None:
    if lesion.location_predictions and not lesion.has_reader_location:
        return lesion.location_predictions[0].location
    return lesion.location


def _is_at_location(claim: Claim, lesion: UptakeCandidate) -> bool:
    if claim.side in SIDES and get_lesion_side(lesion) not in (None, claim.side):
        return False
    return _is_in(claim.location, lesion) if claim.location else _may_have_tissue(claim, lesion)


def _is_normal_organ_nearby(claim: Claim, lesion: UptakeCandidate) -> bool:
    """The bladder does not support a claim about a pelvic node, nor the heart one about the esophagus."""
    if lesion.status is not CandidateStatus.PROPOSED or lesion.has_reader_location or not may_be_physiological(lesion):
        return False
    is_named = claim.location is None or _get_most_likely_location(lesion) in _get_leaves(claim.location)
    return not is_named or bool(claim.get_modifiers(_TISSUE_MODIFIERS))


def _is_contralateral(claim: Claim, lesion: UptakeCandidate) -> bool:
    if claim.location is None or claim.side not in SIDES or get_lesion_side(lesion) in (None, claim.side):
        return False
    fallback = "lung" if claim.lobes else claim.location  # The middle lobe has no counterpart.
    return _is_in(get_contralateral_location(claim.location) or fallback, lesion)


def _is_within(lesion: UptakeCandidate, location: str) -> bool:
    return lesion.location is not None and _get_leaves(lesion.location) <= _get_leaves(location)


def _is_in(location: str, lesion: UptakeCandidate) -> bool:
    leaves = _get_leaves(location)
    if lesion.location is not None and _get_leaves(lesion.location) & leaves:
        return True
    probability = sum(own.confidence for own in lesion.location_predictions if own.location in leaves)
    return probability >= MIN_LOCATION_PROBABILITY and not lesion.has_reader_location


def _may_have_tissue(claim: Claim, lesion: UptakeCandidate) -> bool:
    """A sentence about nodes, or about bones, says nothing about a lung nodule."""
    tissues: Collection[str] = claim.get_modifiers(_TISSUE_MODIFIERS)
    if not tissues or not lesion.location:
        return True
    return any(get_leaf_locations()[leaf].tissue in tissues for leaf in _get_leaves(lesion.location))
