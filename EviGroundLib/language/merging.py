"""Merges two mentions of one finding into one claim."""

from collections.abc import Iterable
from dataclasses import replace

from EviGroundLib.core.claims import UPTAKE, Assertion, Claim
from EviGroundLib.language.categories import is_lung_finding
from EviGroundLib.language.locations import is_location_within


def merge_repeated_claims(claims: Iterable[Claim]) -> list[Claim]:
    """Return the claims with a second name for one finding merged into the first: "fibrosis with honeycombing"."""
    merged: list[Claim] = []
    for claim in claims:
        index = next((index for index, earlier in enumerate(merged) if _is_repeat(claim, earlier)), None)
        if index is None:
            merged.append(claim)
            continue
        spans = sorted({*merged[index].spans, *claim.spans}, key=lambda span: span.start)
        merged[index] = replace(add_details(merged[index], claim), spans=tuple(spans))
    return merged


def add_details(claim: Claim, details: Claim) -> Claim:
    """Return `claim` with the attributes that only `details`, another mention of the same finding, states."""
    is_only_measured = "measurement_only" in claim.modifiers
    modifiers = dict.fromkeys(claim.modifiers + details.modifiers)
    if not (is_only_measured and "measurement_only" in details.modifiers):
        modifiers.pop("measurement_only", None)
    has_size = bool(claim.size_mm or details.size_mm)
    measurements = dict.fromkeys(claim.stated_measurements + details.stated_measurements)
    return replace(
        claim,
        assertion=details.assertion if is_only_measured else claim.assertion,
        size_mm=claim.size_mm or details.size_mm,
        min_size_mm=claim.min_size_mm or details.min_size_mm,
        suv=claim.suv or details.suv,
        modifiers=tuple(modifiers),
        stated_measurements=tuple(own for own in measurements if not (has_size and own.size_word)),
        count=claim.count or details.count,
        segments=claim.segments or (details.segments if details.lobes == claim.lobes else ()),
        larger_side=claim.larger_side or details.larger_side,
        largest_lobe=claim.largest_lobe or details.largest_lobe,
        image_reference=claim.image_reference or details.image_reference,
        uninterpreted=claim.uninterpreted + details.uninterpreted,
    )


def _is_repeat(claim: Claim, earlier: Claim) -> bool:
    if claim.category != earlier.category or (claim.size_mm and earlier.size_mm) or (claim.suv and earlier.suv):
        return False
    if not _has_same_location(claim, earlier):
        return False
    if "measurement_only" in (*claim.modifiers, *earlier.modifiers):
        return True
    if claim.assertion is Assertion.ABSENT and claim.modifiers != earlier.modifiers:
        return False  # "No new nodule or suspicious nodule" are two qualified negations.
    if {"other", "satellite"} & (set(claim.modifiers) - set(earlier.modifiers)):
        return False
    is_guess = claim.assertion is Assertion.UNCERTAIN and earlier.assertion is Assertion.PRESENT
    return claim.assertion is earlier.assertion or is_guess


def _has_same_location(claim: Claim, earlier: Claim) -> bool:
    if is_lung_finding(claim.category):
        return claim.side is None or (claim.side == earlier.side and claim.lobes in ((), earlier.lobes))
    if claim.location is None or earlier.location is None:
        return claim.location is None and (claim.category != UPTAKE or "bone" not in claim.modifiers)
    return is_location_within(earlier.location, claim.location)
