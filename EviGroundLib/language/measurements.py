"""Reads a finding's measurements, and tells current ones from prior ones, bounds and distances."""

from collections.abc import Sequence
from typing import NamedTuple

from EviGroundLib.core.claims import AorticRootStructure, Comparator, Quantity, StatedMeasurement
from EviGroundLib.language.quantities import SUV_QUANTITIES
from EviGroundLib.language.tokens import (
    Token,
    Tokens,
    contains_token,
    get_last_token,
    get_token,
    take_after_last,
    take_until,
)

SIZE_WORD_LIMITS_MM = {"punctate": 4, "tiny": 6, "subcentimeter": 10}

_SIZE_QUANTITIES = (
    Quantity.DIAMETER, Quantity.LONG_AXIS, Quantity.SHORT_AXIS, Quantity.MEAN_DIAMETER, Quantity.THICKNESS,
)  # fmt: skip
_DEFAULT_QUANTITIES: dict[str, Quantity] = {
    "pleural_effusion": Quantity.THICKNESS,
    "pericardial_effusion": Quantity.THICKNESS,
    "pneumothorax": Quantity.THICKNESS,
    AorticRootStructure.LEFT_CORONARY: Quantity.HEIGHT,
    AorticRootStructure.RIGHT_CORONARY: Quantity.HEIGHT,
}


class Measurement(NamedTuple):
    """A measurement token with what its context says about it."""

    token: Token
    comparator: Comparator = Comparator.EQUAL
    range_start: float | None = None
    is_prior: bool = False
    is_distance: bool = False

    @property
    def is_suv(self) -> bool:
        return self.token.value in SUV_QUANTITIES

    def to_upper_bound(self, group: Sequence["Measurement"]) -> "Measurement":
        """Return the largest value of the same kind in `group` as an upper bound; a stated bound is kept."""
        if self.comparator not in (Comparator.EQUAL, Comparator.UP_TO):
            return self
        peers = [own for own in group if own.token.value == self.token.value and own.is_prior == self.is_prior]
        largest = max(peers, key=lambda own: max(own.token.numbers))
        return largest._replace(comparator=Comparator.LESS_THAN, range_start=None)


def find_measurements(tokens: Tokens) -> list[Measurement]:
    """Return the measurements among the tokens of one finding, in order."""
    measurements: list[Measurement] = []
    range_start = None
    for index, token in enumerate(tokens):
        if token.kind != "measurement" or token.value == "unrelated":
            continue
        before = tokens[:index]
        after = tokens[index + 1 :]
        starts_pair = _starts_pair(token, after)
        is_change = contains_token(before[-2:], "relation", "from") or get_token(after, 0).value == "arrow"
        if (
            starts_pair
            and not is_change
            and max(token.numbers) < max(after[get_token(after, 0).kind == "word"].numbers)
        ):
            range_start = max(token.numbers)
            continue
        measurement = Measurement(
            token=token,
            comparator=_get_comparator(before[:-2] if range_start and before[-1].kind == "word" else before, after),
            range_start=range_start,
            is_prior=starts_pair or _is_prior(before, after),
            is_distance=_is_distance(before, after),
        )
        range_start = None
        if not measurement.is_prior and contains_token(take_after_last(before, "measurement"), "time", "current"):
            measurements = [
                own._replace(is_prior=True) if own.is_suv == measurement.is_suv else own for own in measurements
            ]
        measurements.append(measurement)
    if contains_token(tokens, "modifier", "stable") and all(measurement.is_prior for measurement in measurements):
        return [measurement._replace(is_prior=False) for measurement in measurements]
    return measurements


def convert_measurements(
    measurements: Sequence[Measurement], category: str, is_plural: bool
) -> list[StatedMeasurement]:
    """Return the stated measurements of a claim of `category`; "26 x 22 mm" gives a long and a short axis."""
    default_quantity = _DEFAULT_QUANTITIES.get(category, Quantity.DIAMETER)
    stated = []
    for measurement in measurements:
        if measurement.is_distance and default_quantity is not Quantity.HEIGHT:
            continue
        comparator = measurement.comparator
        if comparator is Comparator.UP_TO and not is_plural:
            comparator = Comparator.EQUAL
        for quantity, value in _get_values(measurement.token, default_quantity):
            stated.append(
                StatedMeasurement(
                    quantity=quantity,
                    value=value,
                    comparator=comparator,
                    range_start=measurement.range_start,
                    is_prior=measurement.is_prior,
                )
            )
    return stated


def combine_diameters(stated: list[StatedMeasurement], is_plural: bool) -> list[StatedMeasurement]:
    """Combine several diameters into one: the range of several lesions, or the long axis of one."""
    diameters = [
        own
        for own in stated
        if own.quantity is Quantity.DIAMETER and own.comparator is Comparator.EQUAL and not own.is_prior
    ]
    if len(diameters) < 2:
        return stated
    values = [diameter.value for diameter in diameters]
    if is_plural:
        combined = StatedMeasurement(Quantity.DIAMETER, max(values), Comparator.UP_TO, range_start=min(values))
    else:
        combined = StatedMeasurement(Quantity.LONG_AXIS, max(values))
    return [combined, *(own for own in stated if own not in diameters)]


def convert_size_word(modifiers: Sequence[str]) -> list[StatedMeasurement]:
    """Return the upper bound that the strictest size word among `modifiers` implies, if there is one."""
    bounds = [
        StatedMeasurement(quantity=Quantity.DIAMETER, value=limit_mm, comparator=Comparator.LESS_THAN, size_word=word)
        for word, limit_mm in SIZE_WORD_LIMITS_MM.items()
        if word in modifiers
    ]
    return bounds[:1]


def find_largest_size(stated: Sequence[StatedMeasurement]) -> StatedMeasurement | None:
    """Return the largest current length that is stated as a number."""
    sizes = [own for own in stated if own.quantity in _SIZE_QUANTITIES and not own.is_prior and not own.size_word]
    return max(sizes, key=lambda size: size.value, default=None)


def find_first_suv(stated: Sequence[StatedMeasurement]) -> float | None:
    """Return the first current SUV that is not a bound."""
    for measurement in stated:
        is_exact = measurement.comparator in (Comparator.EQUAL, Comparator.UP_TO)
        if measurement.quantity in SUV_QUANTITIES and is_exact and not measurement.is_prior:
            return measurement.value
    return None


def _get_values(token: Token, default_quantity: Quantity) -> list[tuple[Quantity, float]]:
    quantity = default_quantity if token.value == "length" else Quantity(token.value)
    if len(token.numbers) == 1 or quantity is Quantity.SOLID_COMPONENT:
        return [(quantity, max(token.numbers))]
    values = [(Quantity.LONG_AXIS, max(token.numbers))]
    if len(token.numbers) == 2:  # Of three dimensions, the axial short axis cannot be identified.
        values.append((Quantity.SHORT_AXIS, min(token.numbers)))
    return values


def _starts_pair(token: Token, after: Tokens) -> bool:
    """Return whether this is the first value of "3-5 mm" or "from 9 to 6 mm"."""
    is_linked = get_token(after, 0).matches("word", "range", "arrow")
    following = get_token(after, int(is_linked))
    is_same_kind = following.kind == "measurement" and (following.value in SUV_QUANTITIES) == (
        token.value in SUV_QUANTITIES
    )
    is_same_quantity = is_linked or following.value == token.value
    return is_same_kind and is_same_quantity and following.value != "unrelated"


def _is_distance(before: Tokens, after: Tokens) -> bool:
    precedes_landmark = get_token(after, 0).matches("relation", "from", "above", "below", "offset")
    is_offset = precedes_landmark and not contains_token(after[1:2], "measurement")
    return is_offset or get_last_token(before).matches("preposition", "within")


def _is_prior(before: Tokens, after: Tokens) -> bool:
    introduction = take_after_last(before, "conjunction", "measurement", "finding")
    rest = take_until(after, "conjunction", "measurement", "verb")
    previous = get_last_token(introduction)
    if contains_token(introduction, "time", "current") or contains_token(rest, "finding"):
        return False
    if previous.matches("word", "range", "arrow"):
        return False
    if previous.matches("relation", "from") or (
        contains_token(before, "measurement") and previous.matches("verb", "was")
    ):
        return True
    if contains_token(introduction, "time", "prior"):
        verbs = take_after_last(introduction, "time")
        return contains_token(verbs, "verb", "was") or not contains_token(verbs, "verb", "be", "measures")
    if _continues_prior_values(before, introduction):
        return True
    is_dated = contains_token(rest[:2], "time", "prior") and not contains_token(rest, "time", "current")
    return is_dated and not (rest[0].kind == "time" and contains_token(after[: len(rest) + 2], "measurement"))


def _continues_prior_values(before: Tokens, introduction: Tokens) -> bool:
    """Return whether this is the SUV in "previously 2 cm with SUVmax 12"."""
    if introduction or not get_last_token(before).matches("conjunction", "with", "and"):
        return False
    return get_token(before, len(before) - 2).kind == "measurement" and _is_prior(before[:-2], ())


def _get_comparator(before: Tokens, after: Tokens) -> Comparator:
    previous = get_last_token(before)
    following = get_token(after, 0)
    if previous.value == "below" or following.matches("bound", "or_less"):
        return Comparator.LESS_THAN
    if previous.value in ("above", "over") or following.matches("bound", "or_more"):
        return Comparator.GREATER_THAN
    is_largest = contains_token(before, "anaphor", "largest") or contains_token(before[-2:], "bound", "up_to")
    return Comparator.UP_TO if is_largest else Comparator.EQUAL
