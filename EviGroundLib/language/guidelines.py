"""Reads Lung-RADS categories and follow-up recommendations as claims."""

import re

from EviGroundLib.core.claims import FOLLOW_UP, LUNG_RADS, Assertion, Claim, Quantity, Span, StatedMeasurement
from EviGroundLib.language.numbers import SPELLED_NUMBERS, parse_number
from EviGroundLib.language.tokens import Tokens, contains_token

_LUNG_RADS = re.compile(
    r"\blung[\s-]?rads\W{0,2}(?:\(?(?:v|version\s?)?(?:1\.[01]|20\d\d)\)?)?"
    r"(?:\W{0,3}(?:assessment|category|score|is|of)){0,3}\W{0,4}(?P<category>[0-3]|4\s?[abx]?)s?\b(?![.,]\d)",
    re.IGNORECASE,
)
_NUMBER = rf"(?:\d{{1,2}}|{'|'.join(SPELLED_NUMBERS)})"
_INTERVAL = re.compile(
    rf"\b(?:(?P<start>{_NUMBER})\s?(?:-|\u2013|to)\s?)?(?P<value>{_NUMBER})[\s-]?(?P<unit>week|month|year)s?\b(?![\s-](?:ago|old))"
    r"|\b(?P<annual>annual(?:ly)?|yearly)\b",
    re.IGNORECASE,
)
_ADVICE = re.compile(
    r"\b(?:recommend|advis|suggest(?:ed)?\b|consider|should|warrant|indicated|continue|repeat|follow[\s-]?up\b(?! of))",
    re.IGNORECASE,
)
_NOT_NEEDED = re.compile(
    r"\bno\b(?: \w+){0,3} follow[\s-]?up|\bnot (?:\w+ )?(?:require|need|warrant)(?: \w+){0,2} follow[\s-]?up"
    r"|follow[\s-]?up(?: \w+){0,2} not (?:\w+ )?(?:required|needed|necessary|indicated|recommended|warranted)",
    re.IGNORECASE,
)
_PROCEDURES = {
    "pet_ct": re.compile(r"\bpet\b", re.IGNORECASE),
    "biopsy": re.compile(r"\bbiopsy|tissue (?:sampling|diagnosis)", re.IGNORECASE),
    "ct": re.compile(r"(?<!pet.)\b(?:ld|hr)?ct\b|\bscreening\b", re.IGNORECASE),
}
_MONTHS_PER_UNIT = {"week": 12 / 52, "month": 1, "year": 12}


def extract_guideline_claims(text: str, tokens: Tokens) -> list[Claim]:
    """Return the Lung-RADS and follow-up claims of the sentence `text`. Advice on another organ makes no claim."""
    claims = []
    category_match = _LUNG_RADS.search(text)
    if category_match:
        category = category_match["category"].replace(" ", "").upper()
        claims.append(
            Claim(category=LUNG_RADS, modifiers=(category,), spans=(Span(*category_match.span(), "finding"),))
        )
    advice_match = _ADVICE.search(text)
    if advice_match and not contains_token(tokens, "organ"):
        claims += _read_follow_up(text, Span(*advice_match.span(), "finding"), tokens)
    return claims


def _read_follow_up(text: str, span: Span, tokens: Tokens) -> list[Claim]:
    is_for_nodule = contains_token(tokens, "finding", "nodule") or "fleischner" in text.lower()
    subjects = ("nodule",) if is_for_nodule else ()
    if _NOT_NEEDED.search(text):
        return [Claim(category=FOLLOW_UP, assertion=Assertion.ABSENT, modifiers=subjects, spans=(span,))]
    procedures = tuple(name for name, pattern in _PROCEDURES.items() if pattern.search(text))
    interval_match = _INTERVAL.search(text)
    if not interval_match and not {"pet_ct", "biopsy"} & set(procedures):
        return []
    intervals = (_convert_interval(interval_match),) if interval_match else ()
    return [Claim(category=FOLLOW_UP, modifiers=procedures + subjects, spans=(span,), stated_measurements=intervals)]


def _convert_interval(match: re.Match[str]) -> StatedMeasurement:
    if match["annual"]:
        return StatedMeasurement(quantity=Quantity.INTERVAL, value=_MONTHS_PER_UNIT["year"])
    scale = _MONTHS_PER_UNIT[match["unit"].lower()]
    return StatedMeasurement(
        quantity=Quantity.INTERVAL,
        value=round(parse_number(match["value"].lower()) * scale, 1),
        range_start=round(parse_number(match["start"].lower()) * scale, 1) if match["start"] else None,
    )
