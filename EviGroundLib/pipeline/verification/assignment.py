"""The optimal assignment of lesions to the claims of one section of a report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from EviGroundLib.core.candidates import Candidate
from EviGroundLib.core.claims import Claim
from EviGroundLib.core.verdicts import Check
from EviGroundLib.pipeline.verification.context import ReportClaim, get_mismatches

# A pairing that agrees outweighs any number of pairings that do not, and those outweigh every cost.
_AGREEMENT_BENEFIT = 100_000
_MISMATCH_BENEFIT = 100


@dataclass(frozen=True)
class Pairing:
    """A lesion that a claim could refer to."""

    candidate: Candidate
    checks: tuple[Check, ...]
    cost: float
    """From 0 for a perfect fit. It only ranks the pairings."""

    @property
    def is_agreement(self) -> bool:
        return not get_mismatches(self.checks)


def assign_lesions(pairings: Mapping[ReportClaim, Sequence[Pairing]]) -> dict[ReportClaim, Pairing]:
    """Give each lesion to at most one claim and its repeats, so that as many claims as possible agree.

    The result does not depend on the order of the claims.
    """
    items = sorted(pairings, key=lambda item: (item.sentence.text, repr(item.claim)))
    assigned = _solve_assignment({item: pairings[item] for item in items})
    # A claim that adds no lesion, such as "The mass abuts the pleura", shares one instead of taking another.
    owners = {item: pairing for item, pairing in assigned.items() if pairing.is_agreement}
    for item in items:
        if item not in owners:
            shared = _find_shared_pairing(item, pairings[item], assigned)
            if shared:
                assigned[item] = shared
    return assigned


def _solve_assignment(pairings: Mapping[ReportClaim, Sequence[Pairing]]) -> dict[ReportClaim, Pairing]:
    items = list(pairings)
    candidate_ids = sorted({pairing.candidate.id for options in pairings.values() for pairing in options})
    columns = {candidate_id: column for column, candidate_id in enumerate(candidate_ids)}
    benefits = np.zeros((len(items), len(columns)))
    pairings_by_cell = {}
    for row, item in enumerate(items):
        for pairing in pairings[item]:
            cell = (row, columns[pairing.candidate.id])
            benefit = _AGREEMENT_BENEFIT if pairing.is_agreement else _MISMATCH_BENEFIT
            benefits[cell] = benefit - pairing.cost + _get_specificity(item.claim)
            pairings_by_cell[cell] = pairing
    cells = zip(*scipy.optimize.linear_sum_assignment(benefits, maximize=True), strict=True)
    return {items[cell[0]]: pairings_by_cell[cell] for cell in cells if cell in pairings_by_cell}


def _get_specificity(claim: Claim) -> float:
    """Of two claims that fit one lesion, the one that introduces it with its size and location comes first."""
    is_additional = "other" in claim.modifiers or "satellite" in claim.modifiers
    return 3 * bool(claim.size_mm) + bool(claim.side) + bool(claim.lobes) - 6 * is_additional


def _find_shared_pairing(
    item: ReportClaim, options: Sequence[Pairing], assigned: Mapping[ReportClaim, Pairing]
) -> Pairing | None:
    for pairing in sorted(options, key=lambda option: option.cost):
        owners = [other for other, own in assigned.items() if own.candidate is pairing.candidate and other is not item]
        if pairing.is_agreement and all(_may_repeat(item, owner) for owner in owners):
            return pairing
    return None


def _may_repeat(item: ReportClaim, owner: ReportClaim) -> bool:
    """Return whether `item` can be another mention of the lesion of `owner`."""
    claim = item.claim
    other = owner.claim
    if item.has_modifier("other", "satellite") and claim != other:
        return False
    if item.sentence is owner.sentence and claim.category == other.category:
        return False
    stated_pairs = [
        (claim.size_mm, other.size_mm),
        (claim.lobes, other.lobes),
        (claim.segments, other.segments),
        (claim.image_reference, other.image_reference),
    ]
    return all(first == second for first, second in stated_pairs if first and second)
