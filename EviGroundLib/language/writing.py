"""Writes a claim as a sentence that reads back as the same claim."""

from EviGroundLib.core.claims import (
    ABNORMALITY,
    Assertion,
    Category,
    Claim,
    Comparator,
    Quantity,
    StatedMeasurement,
)
from EviGroundLib.core.locations import Lobe, Side
from EviGroundLib.findings import get_finding_type
from EviGroundLib.language.numbers import SPELLED_NUMBERS

# In the order in which English stacks adjectives.
_ADJECTIVES = (
    "other", "multiple", "new", "stable", "persistent", "residual", "growing", "shrinking", "significant", "suspicious",
    "acute", "trace", "small", "mild", "moderate", "large", "severe", "complete", "partial", "diffuse", "patchy",
    "focal", "linear", "subsegmental", "segmental", "lobar", "loculated", "well_defined", "ill_defined", "smooth",
    "irregular", "lobulated", "spiculated", "cavitary", "calcified", "partly_calcified", "noncalcified", "solid",
    "part_solid", "subsolid", "ground_glass", "centrilobular", "paraseptal", "satellite", "peripheral", "subpleural",
    "perifissural", "perihilar", "endobronchial", "apical", "basal",
)  # fmt: skip
_ADJECTIVES_BEFORE_SIZE = ("other", "new", "stable", "growing", "shrinking")
_PLURAL_NOUNS: dict[str, str] = {
    Category.NODULE: "nodules",
    Category.MASS: "masses",
    Category.GROUND_GLASS: "ground-glass opacities",
    Category.OPACITY: "opacities",
    Category.PLEURAL_EFFUSION: "pleural effusions",
}
_UNCOUNTABLE_CATEGORIES = (Category.CONSOLIDATION, Category.ATELECTASIS, Category.EMPHYSEMA, Category.FIBROSIS)
_COMPARATOR_WORDS = {
    Comparator.EQUAL: "",
    Comparator.LESS_THAN: "less than ",
    Comparator.GREATER_THAN: "more than ",
    Comparator.UP_TO: "up to ",
}
_MAIN_QUANTITIES = (Quantity.DIAMETER, Quantity.LONG_AXIS, Quantity.THICKNESS)
_COUNT_WORDS = {value: word for word, value in SPELLED_NUMBERS.items()}
_MIN_CENTIMETER_LENGTH_MM = 30
_MM3_PER_ML = 1000


def write_sentence(claim: Claim, brief: bool = False) -> str:
    """Write a claim as an English sentence.

    Args:
        claim: The claim. Its size is `size_mm`; `stated_measurements` adds the short axis and further quantities.
        brief: Whether to use the telegraphic style of an Impression instead of the prose of the Findings.
    """
    if claim.category == ABNORMALITY:
        return _write_normal_statement(claim)
    is_effusion = claim.category == Category.PLEURAL_EFFUSION
    is_plural = claim.category in _PLURAL_NOUNS and (claim.side is Side.BILATERAL if is_effusion else claim.multiple)
    is_lesion = claim.category in (Category.NODULE, Category.MASS)
    has_leading_size = is_lesion and not is_plural and "size_bound" not in claim.modifiers
    has_article = not (brief or is_plural or claim.category in _UNCOUNTABLE_CATEGORIES)
    parts = [_add_determiner(_write_noun_phrase(claim, is_plural, has_leading_size), claim, has_article)]
    if not brief:
        parts.append(" are" if is_plural else " is")
        parts.append(" seen" if claim.assertion is Assertion.ABSENT else " present")
    if not is_effusion:
        parts.append(_write_location(claim))
    if claim.larger_side:
        parts.append(f", {claim.larger_side} greater than {claim.larger_side.opposite}")
    if not has_leading_size:
        parts.append(_write_trailing_size(claim, is_plural))
    parts.append(_write_details(claim))
    sentence = "".join(parts)
    return f"{sentence[0].upper()}{sentence[1:]}."


def _write_normal_statement(claim: Claim) -> str:
    qualifiers = "".join(f"{name} " for name in _ADJECTIVES if name in claim.modifiers)
    location = {None: "", "lung": " in the lungs"}.get(claim.location, f" in the {claim.location}")
    return f"No {qualifiers}abnormality is seen{location}."


def _write_noun_phrase(claim: Claim, is_plural: bool, has_leading_size: bool) -> str:
    adjectives = [name for name in _ADJECTIVES if name in claim.modifiers and name != claim.category]
    exact_count = claim.count.minimum if claim.count and claim.count.minimum == claim.count.maximum else None
    if "multiple" in adjectives and (not is_plural or exact_count):
        adjectives.remove("multiple")
    words = [name.replace("_", "-") for name in adjectives]
    if claim.size_mm and has_leading_size:
        words.insert(sum(name in _ADJECTIVES_BEFORE_SIZE for name in adjectives), _format_size(claim, claim.size_mm))
    if is_plural and exact_count:
        words.insert(0, _COUNT_WORDS.get(exact_count, str(exact_count)))
    if claim.category == Category.PLEURAL_EFFUSION and claim.side:
        words.append(claim.side)
    words.append(_PLURAL_NOUNS[claim.category] if is_plural else _get_noun(claim.category))
    if claim.min_size_mm:
        words.append(f"larger than {_format_length(claim.min_size_mm)}")
    return " ".join(words)


def _get_noun(category: str) -> str:
    finding_type = get_finding_type(category)
    return finding_type.phrase if finding_type else category.replace("_", " ")


def _add_determiner(noun_phrase: str, claim: Claim, has_article: bool) -> str:
    if claim.assertion is Assertion.ABSENT:
        return f"no {noun_phrase}"
    if claim.assertion is Assertion.UNCERTAIN:
        noun_phrase = f"possible {noun_phrase}"
    if not has_article:
        return noun_phrase
    if noun_phrase.startswith("other "):
        return f"an{noun_phrase}"
    first_word = noun_phrase.split()[0].partition(".")[0]
    starts_with_vowel_sound = first_word[0] in "aeiou8" or first_word in ("11", "18")
    return f"an {noun_phrase}" if starts_with_vowel_sound else f"a {noun_phrase}"


def _format_length(length_mm: float) -> str:
    if length_mm >= _MIN_CENTIMETER_LENGTH_MM and length_mm == round(length_mm):
        return f"{length_mm / 10:g} cm"
    return f"{round(length_mm, 1):g} mm"


def _format_size(claim: Claim, size_mm: float) -> str:
    """Return "8 mm", or "8 x 6 mm" if the claim has a short axis."""
    long_axis = _format_length(size_mm)
    short_axes = [own.value for own in claim.current_measurements if own.quantity is Quantity.SHORT_AXIS]
    if not short_axes:
        return long_axis
    value, unit = long_axis.split()
    short_axis = short_axes[0] / 10 if unit == "cm" else short_axes[0]
    return f"{value} x {round(short_axis, 1):g} {unit}"


def _write_trailing_size(claim: Claim, is_plural: bool) -> str:
    if not claim.size_mm:
        return ""
    bound = "less than " if "size_bound" in claim.modifiers else "up to " if is_plural else ""
    dimension = " in thickness" if claim.category == Category.PLEURAL_EFFUSION else ""
    return f", measuring {bound}{_format_size(claim, claim.size_mm)}{dimension}"


def _write_details(claim: Claim) -> str:
    """Return the parenthesis with further measurements, the image number and prior sizes."""
    details = [
        f"{measurement.quantity.phrase} {_format_measurement(measurement)}"
        for measurement in claim.current_measurements
        if measurement.quantity not in (*_MAIN_QUANTITIES, Quantity.SHORT_AXIS)
    ]
    reference = claim.image_reference
    if reference:
        series = "" if reference.series_number is None else f"series {reference.series_number}, "
        details.append(f"{series}image {reference.image_number}")
    prior_sizes = [own for own in claim.prior_measurements if own.quantity in _MAIN_QUANTITIES]
    details += [f"previously {_format_measurement(size)}" for size in prior_sizes]
    return f" ({', '.join(details)})" if details else ""


def _format_measurement(measurement: StatedMeasurement) -> str:
    comparator = _COMPARATOR_WORDS[measurement.comparator]
    unit = measurement.quantity.unit
    if unit == "mm":
        return comparator + _format_length(measurement.value)
    if measurement.quantity is Quantity.VOLUME and measurement.value >= _MM3_PER_ML:
        return f"{comparator}{round(measurement.value / _MM3_PER_ML, 1):g} ml"
    return f"{comparator}{round(measurement.value, 2):g} {unit}".rstrip()


def _write_location(claim: Claim) -> str:
    lobes = [lobe for lobe in Lobe if lobe in claim.lobes]
    if not lobes:
        return _write_side(claim)
    if len(lobes) == 1 and claim.segments:
        return f" in the {_write_segments(claim.segments, lobes[0])}"
    if len(lobes) == len(Lobe):
        return " in all lobes"
    if len(lobes) == 2 and lobes[0].level == lobes[1].level:
        return f" in both {lobes[0].level} lobes"
    lobes_by_lung = [[lobe for lobe in lobes if lobe.side is side] for side in (Side.RIGHT, Side.LEFT)]
    return " in " + " and ".join(_write_lobes(lung_lobes) for lung_lobes in lobes_by_lung if lung_lobes)


def _write_side(claim: Claim) -> str:
    if claim.location and not claim.in_scope and claim.location != "lung":
        return f" in the {claim.location}"
    if claim.side is Side.BILATERAL:
        return " in either lung" if claim.assertion is Assertion.ABSENT else " in both lungs"
    if claim.side is None:
        return ""
    return f" in the {claim.side} lung" if claim.in_scope else f" on the {claim.side}"


def _write_segments(segments: tuple[str, ...], lobe: Lobe) -> str:
    names = [segment if segment == "lingula" else f"{segment.replace('_', ' ')} segment" for segment in segments]
    return "lingula" if names == ["lingula"] else f"{' and '.join(names)} of the {lobe.phrase}"


def _write_lobes(lobes: list[Lobe]) -> str:
    """Return the lobes of one lung, such as "the right upper and middle lobes"."""
    *first_levels, last_level = (lobe.level for lobe in lobes)
    if not first_levels:
        return f"the {lobes[0].phrase}"
    return f"the {lobes[0].side} {', '.join(first_levels)} and {last_level} lobes"
