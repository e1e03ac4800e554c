"""The attributes that a claim states, so that none is dropped when it cannot be verified."""

from collections.abc import Sequence

from EviGroundLib.core.claims import (
    DEGREES,
    DISTRIBUTIONS,
    INTERVAL_CHANGES,
    MARGINS,
    SUBTYPES,
    TEXTURES,
    ZONES,
    Claim,
    Comparator,
    Quantity,
    StatedCount,
    StatedMeasurement,
)
from EviGroundLib.core.verdicts import Check, CheckStatus, join_words

SIZE_QUANTITIES = (
    Quantity.DIAMETER,
    Quantity.LONG_AXIS,
    Quantity.SHORT_AXIS,
    Quantity.MEAN_DIAMETER,
    Quantity.THICKNESS,
)
_MODIFIER_GROUPS = {
    "zone": ZONES,
    "texture": TEXTURES,
    "margin": MARGINS,
    "extent": (*DEGREES, *DISTRIBUTIONS),
    "pattern": SUBTYPES,
    "interval_change": INTERVAL_CHANGES,
    "assessment": ("suspicious",),
    "distribution": ("symmetric", "unilateral", "multilobar"),
}
_COMPARATOR_PREFIXES = {
    Comparator.EQUAL: "",
    Comparator.LESS_THAN: "under ",
    Comparator.GREATER_THAN: "over ",
    Comparator.UP_TO: "up to ",
}
MM3_PER_ML = 1000


def complete_checks(claim: Claim, checks: Sequence[Check]) -> tuple[Check, ...]:
    """Return `checks`, followed by a `not_checked` entry for each stated attribute that they lack."""
    checked = {(check.attribute, word) for check in checks for word in (check.stated, *check.stated.split(" or "))}
    missing = [
        Check(attribute, stated, None, CheckStatus.NOT_CHECKED)
        for attribute, stated in list_stated_attributes(claim)
        if (attribute, stated) not in checked
    ]
    return (*checks, *missing)


def list_stated_attributes(claim: Claim) -> list[tuple[str, str]]:
    """Return the name and the stated value of each attribute of `claim`."""
    attributes = []
    if claim.side:
        attributes.append(("side", str(claim.side)))
    if claim.lobes:
        attributes.append(("lobe", format_lobes(claim)))
    attributes += [("segment", format_word(segment)) for segment in claim.segments]
    attributes += [(get_attribute(stated), format_stated(stated)) for stated in claim.stated_measurements]
    if claim.count:
        attributes.append(("count", format_count(claim.count)))
    for attribute, group in _MODIFIER_GROUPS.items():
        attributes += [(attribute, format_word(modifier)) for modifier in claim.get_modifiers(group)]
    if claim.larger_side:
        attributes.append(("larger_side", str(claim.larger_side)))
    if claim.image_reference:
        attributes.append(("image_number", str(claim.image_reference.image_number)))
    attributes += [(uninterpreted.attribute, uninterpreted.text) for uninterpreted in claim.uninterpreted]
    return attributes


def get_attribute(stated: StatedMeasurement) -> str:
    """Return the name of the check for a stated number, such as "size" or "previous_size"."""
    name = "size" if stated.quantity in SIZE_QUANTITIES else str(stated.quantity)
    name = "SUV" if name.startswith("suv_") else name
    return f"previous_{name}" if stated.is_prior else name


def format_stated(stated: StatedMeasurement) -> str:
    """Return a stated number as text, such as "under 6 mm" or "22 mm (short axis)"."""
    if stated.size_word:
        return stated.size_word
    start = f"{format_value(stated.range_start, stated.quantity)} to " if stated.range_start else ""
    is_axis = stated.quantity in (Quantity.SHORT_AXIS, Quantity.MEAN_DIAMETER)
    suffix = f" ({stated.quantity.phrase})" if is_axis else ""
    return f"{_COMPARATOR_PREFIXES[stated.comparator]}{start}{format_value(stated.value, stated.quantity)}{suffix}"


def format_value(value: float, quantity: Quantity) -> str:
    """Return a value with its unit, to three significant digits."""
    unit = quantity.unit
    if quantity is Quantity.VOLUME and value >= MM3_PER_ML:
        value /= MM3_PER_ML
        unit = "ml"
    digits = 2 if quantity is Quantity.RATIO else 0 if abs(value) >= 100 or quantity is Quantity.ATTENUATION else 1
    return f"{round(value, digits):g} {unit}".strip()


def format_count(count: StatedCount) -> str:
    if count.maximum is None:
        return f"at least {count.minimum}"
    return str(count.minimum) if count.minimum == count.maximum else f"{count.minimum} to {count.maximum}"


def format_lobes(claim: Claim) -> str:
    return join_words([lobe.phrase for lobe in claim.lobes])


def format_word(modifier: str) -> str:
    return modifier.replace("_", " ")
