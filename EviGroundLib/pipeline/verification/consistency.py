"""Finds the claims of an Impression that contradict the Findings. This needs no scan, and only the standard library."""

from collections.abc import Sequence
from dataclasses import dataclass

from EviGroundLib.core.claims import (
    ABNORMALITY,
    FOLLOW_UP,
    LUNG_RADS,
    Assertion,
    Claim,
    Comparator,
    Quantity,
    Sentence,
)
from EviGroundLib.core.finding_types import Instances, MaskStrategy, Regions, Tolerance
from EviGroundLib.core.locations import Side
from EviGroundLib.findings import get_finding_type
from EviGroundLib.language.locations import get_location, is_location_within

IMPRESSION_SECTION = "impression"
RESTATEMENT_TOLERANCE = Tolerance(absolute=1, relative=0.12)
"""How far an Impression may round a size of the Findings."""
MIN_SUMMARIZED_DIAMETER_MM = 10
"""A smaller nodule in the Findings does not contradict a normal Impression."""
_NEUTRAL_MODIFIERS = ("focal", "any_size", "multiple", "airspace")
_SIDES = (Side.LEFT, Side.RIGHT)
_DIAMETERS = (Quantity.DIAMETER, Quantity.LONG_AXIS, Quantity.SHORT_AXIS, Quantity.MEAN_DIAMETER, Quantity.THICKNESS)


@dataclass(frozen=True)
class Contradiction:
    """A claim of the Impression, and the sentence of the Findings that it contradicts."""

    sentence_index: int
    claim_index: int
    attribute: str
    """One of "side", "lobe", "size" and "assertion"."""
    findings_sentence_index: int
    reason: str


def find_contradictions(sentences: Sequence[Sentence]) -> list[Contradiction]:
    """Return the contradictions in side, lobe, size or assertion between the Impression and the Findings."""
    impression = [claim for sentence in sentences if _is_impression(sentence) for claim in sentence.claims]
    findings = [
        (index, claim)
        for index, sentence in enumerate(sentences)
        if not _is_impression(sentence) and sentence.section != "addendum"
        for claim in sentence.claims
        if claim.category not in (LUNG_RADS, FOLLOW_UP)
    ]
    contradictions = []
    for sentence_index, sentence in enumerate(sentences):
        for claim_index, claim in enumerate(sentence.claims if _is_impression(sentence) else ()):
            is_negated = claim.assertion is Assertion.ABSENT
            found = _find_affirmed(claim, findings) if is_negated else _find_difference(claim, findings, impression)
            if found:
                attribute, findings_index = found
                text = " ".join(sentences[findings_index].text.split())
                reason = f'It contradicts the Findings in {attribute}: "{text}"'
                contradictions.append(Contradiction(sentence_index, claim_index, attribute, findings_index, reason))
    return contradictions


def _is_impression(sentence: Sentence) -> bool:
    return sentence.section == IMPRESSION_SECTION


def _find_affirmed(negation: Claim, findings: Sequence[tuple[int, Claim]]) -> tuple[str, int] | None:
    for index, claim in findings:
        if claim.assertion is Assertion.PRESENT and _is_negated_by(claim, negation):
            return "assertion", index
    return None


def _find_difference(
    claim: Claim, findings: Sequence[tuple[int, Claim]], impression: Sequence[Claim]
) -> tuple[str, int] | None:
    related = [(index, other) for index, other in findings if _is_affirmed(other) and _is_same_kind(claim, other)]
    stated_sides = {side for _, other in related for side in _get_sides(other)}
    if related and claim.side is Side.BILATERAL:
        return None if stated_sides == set(_SIDES) else ("side", related[0][0])
    if any(not _list_differences(claim, other) for _, other in related):
        return None
    for index, other in findings:
        if (
            other.assertion is Assertion.ABSENT
            and claim.assertion is Assertion.PRESENT
            and _is_negated_by(claim, other)
        ):
            return "assertion", index
    # A finding that the Impression repeats correctly elsewhere is not the one that this claim misstates.
    for index, other in related:
        is_repeated = any(_is_affirmed(own) and _repeats(own, other) for own in impression)
        differences = _list_differences(claim, other)
        is_other_lesion = "size" in differences and len(differences) > 1
        if not is_repeated and not is_other_lesion:
            return differences[0], index
    return None


def _is_affirmed(claim: Claim) -> bool:
    return claim.assertion is not Assertion.ABSENT


def _repeats(claim: Claim, other: Claim) -> bool:
    return _is_same_kind(claim, other) and not _list_differences(claim, other)


def _get_sides(claim: Claim) -> tuple[Side, ...]:
    return (claim.side,) if claim.side in _SIDES else _SIDES


def _is_same_kind(first: Claim, second: Claim) -> bool:
    """Return whether two claims can be about one finding, as a nodule and a mass can."""
    first_type = get_finding_type(first.category)
    second_type = get_finding_type(second.category)
    if first_type and second_type and first_type.label and first_type.default_location:
        is_specific = all(
            own.strategy.is_specific for own in (first_type, second_type) if isinstance(own.strategy, Regions)
        )
        return first_type is second_type or (first_type.label == second_type.label and is_specific)
    return first.category == second.category and _share_structure(first, second)


def _share_structure(first: Claim, second: Claim) -> bool:
    if first.location is None or second.location is None:
        return first.location == second.location
    names = [get_location(claim.location).pair or claim.location for claim in (first, second) if claim.location]
    return is_location_within(names[0], names[1]) or is_location_within(names[1], names[0])


def _list_differences(claim: Claim, other: Claim) -> list[str]:
    differences = []
    if not set(_get_sides(claim)) & set(_get_sides(other)):
        differences.append("side")
    elif claim.lobes and other.lobes and not set(claim.lobes) & set(other.lobes):
        differences.append("lobe")
    sizes = _get_exact_sizes(claim)
    other_sizes = _get_exact_sizes(other)
    if sizes and other_sizes:
        other_sizes.append(sum(other_sizes[:2]) / len(other_sizes[:2]))  # The Impression may give the mean diameter.
        is_member = other.multiple and not claim.multiple and max(sizes) <= max(other_sizes)
        errors = [RESTATEMENT_TOLERANCE.get_error(size, other_size) for size in sizes for other_size in other_sizes]
        if min(errors) > 1 and not is_member:
            differences.append("size")
    return differences


def _get_exact_sizes(claim: Claim) -> list[float]:
    return [
        stated.value
        for stated in claim.current_measurements
        if stated.quantity in _DIAMETERS and stated.comparator in (Comparator.EQUAL, Comparator.UP_TO)
    ]


def _is_negated_by(claim: Claim, negation: Claim) -> bool:
    """Return whether an unqualified negation or normal statement excludes an affirmed claim."""
    if any(word not in (*_NEUTRAL_MODIFIERS, *claim.modifiers) or word == "other" for word in negation.modifiers):
        return False
    if negation.stated_measurements or negation.uninterpreted or "measurement_only" in claim.modifiers:
        return False
    if negation.side in _SIDES and claim.side not in (negation.side, Side.BILATERAL):
        return False
    if negation.lobes and not set(claim.lobes) & set(negation.lobes):
        return False
    is_within = negation.location is None or is_location_within(claim.location or negation.location, negation.location)
    if negation.category != ABNORMALITY:
        return claim.category == negation.category and is_within
    finding_type = get_finding_type(claim.category)
    if finding_type is None or finding_type.is_incidental or not isinstance(finding_type.strategy, MaskStrategy):
        return False
    is_small = isinstance(finding_type.strategy, Instances) and finding_type.strategy.diameter_range_mm[0] == 0
    return is_within and not (is_small and (claim.size_mm or 0) < MIN_SUMMARIZED_DIAMETER_MM)
