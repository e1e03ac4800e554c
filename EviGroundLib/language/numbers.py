"""Regular expressions for numbers and measurements as people type and dictate them."""

import re

_ONES = (
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve",
    "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
)  # fmt: skip
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
SPELLED_NUMBERS = {word: value for value, word in enumerate(_ONES)}
SPELLED_NUMBERS |= {word: 20 + 10 * index for index, word in enumerate(_TENS)}

_GAP = r"[\s-]{0,40}+"
_DIGIT_WORD = "|".join(_ONES[:10])
_BELOW_HUNDRED = rf"(?:(?:{'|'.join(_TENS)})(?:{_GAP}(?:{_DIGIT_WORD}))?|{'|'.join(_ONES)})\b"
_SPELLED = (
    rf"{_BELOW_HUNDRED}(?:{_GAP}hundred(?:{_GAP}(?:and{_GAP})?{_BELOW_HUNDRED})?)?"
    rf"(?:{_GAP}point{_GAP}(?:{_DIGIT_WORD})\b|{_GAP}and{_GAP}a{_GAP}half)?|half(?:{_GAP}a\b)?"
)
_GROUPED_THOUSANDS = r"[1-9]\d{0,2},\d{3}(?!\d)"
_NUMBER = rf"(?:{_GROUPED_THOUSANDS}|\d{{1,6}}+(?:[.,]\d{{1,3}}+)?+|\.\d{{1,3}}+|{_SPELLED})"
_LENGTH_UNIT = r"(?:mms?|cms?|(?:milli|centi)met(?:er|re)s?)"
_EXPONENT = r"(?:\^?[23²³]|\s[23](?=[.,;)]?(?:\s[a-z]{3}|$)))"
_UNIT = (
    rf"(?:(?:(?:cubic|square|sq\.?)\s)?{_LENGTH_UNIT}{_EXPONENT}?|mls?|cc|(?:milli)?lit(?:er|re)s?|l(?=[.,;)]|\sof|$))"
    r"(?![a-wyz0-9])"
)
_TIMES = rf"(?:{_GAP}(?:(?:ap|tr|tv|cc|si|\([a-z ]{{1,16}}\)){_GAP})?(?:[x*]|by){_GAP}|/(?=[\d.]+\s?{_LENGTH_UNIT}))"
_DIMENSIONS = rf"{_NUMBER}(?:(?:{_GAP}{_LENGTH_UNIT})?{_TIMES}{_NUMBER}){{0,2}}"
_LATER_UNIT = rf"(?:,\s{_NUMBER}){{0,4}},?(?:{_GAP}(?:and|to|or){_GAP}|\s?-\s?){_DIMENSIONS}{_GAP}(?P<unit>{_UNIT})"

SIZE_PATTERN = rf"{_DIMENSIONS}(?:{_GAP}{_UNIT}|(?=[\s,-])(?={_LATER_UNIT}))"
"""Matches "12 x 8 mm" or "36 ml", and also the "4" of "4 and 6 mm", whose unit is then in the group `unit`."""
ATTENUATION_PATTERN = r"(?:(?<![\d\s])\s)?(?:(?<!\d)-|minus\s)?\d{1,4}+(?:\.\d++)?+\s?(?:hu|hounsfield(?: units?)?)\b"

_DIMENSION = re.compile(rf"({_NUMBER})(?:{_GAP}({_UNIT}))?")
_THOUSANDS = re.compile(_GROUPED_THOUSANDS)
_NUMBER_WORD = re.compile("|".join(sorted(SPELLED_NUMBERS, key=len, reverse=True)))
_SIGNED_NUMBER = re.compile(r"(-|minus\s)?([\d.]+)")
_MM3_PER_ML = 1000


def parse_size(text: str, later_unit: str | None) -> tuple[str, tuple[float, ...]]:
    """Convert a match of `SIZE_PATTERN` to ("length", "area" or "volume", its values in mm, mm² or mm³).

    A number without a unit takes the unit of the next number, or `later_unit`.
    """
    unit = later_unit or ""
    values = []
    dimension = "length"
    for number, own_unit in reversed(_DIMENSION.findall(text)):
        unit = own_unit or unit
        dimension, scale = _parse_unit(unit)
        values.append(round(parse_number(number) * scale, 3))
    return dimension, tuple(reversed(values))


def parse_attenuation(text: str) -> float:
    """Convert a match of `ATTENUATION_PATTERN` to Hounsfield units."""
    sign, digits = _SIGNED_NUMBER.findall(text)[0]
    return -float(digits) if sign else float(digits)


def parse_number(text: str) -> float:
    """Convert digits, with a decimal point or comma, or a spelled number such as "twenty-six" to its value."""
    if _THOUSANDS.fullmatch(text):
        return float(text.replace(",", ""))
    if not text[0].isalpha():
        return float(text.replace(",", "."))
    whole, _, tenths = text.partition("point")
    hundreds, _, remainder = whole.rpartition("hundred")
    half = 0.5 if "half" in text else 0
    return 100 * _sum_number_words(hundreds) + _sum_number_words(remainder) + _sum_number_words(tenths) / 10 + half


def _sum_number_words(text: str) -> int:
    return sum(SPELLED_NUMBERS[word] for word in _NUMBER_WORD.findall(text))


def _parse_unit(unit: str) -> tuple[str, float]:
    if unit.startswith(("ml", "cc", "millilit")):
        return "volume", _MM3_PER_ML
    if unit.startswith("l"):
        return "volume", 1000 * _MM3_PER_ML
    scale = 10 if "cm" in unit or "centi" in unit else 1
    if unit.startswith("cubic") or unit.endswith(("3", "³")):
        return "volume", scale**3
    if unit.startswith("sq") or unit.endswith(("2", "²")):
        return "area", scale**2
    return "length", scale
