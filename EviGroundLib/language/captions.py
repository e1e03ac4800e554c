"""Composes, tokenizes and parses the one-sentence caption of a PET lesion."""

import re
from collections.abc import Sequence
from functools import cache

from EviGroundLib.language.disambiguation import disambiguate_tokens
from EviGroundLib.language.location_parsing import parse_locations
from EviGroundLib.language.locations import get_lesion_location
from EviGroundLib.language.tables import expand_pattern, load_table
from EviGroundLib.language.tokens import tokenize

_CAPTION_TOKEN = re.compile(r"\w+(?:[-.]\w+)*|[^\w\s]")
_NUMBER = r"(?<![\w.])(?<!level )(?<!segment )(?<!station )\d+(?:[.,]\d+)?(?:[cm]m)?\b"
_MEASUREMENT_CLAUSE = re.compile(
    rf"\s?\([^()]*{_NUMBER}[^()]*\)|,?\s(?:measuring|with (?:an? )?(?:max\w* )?suv|suv).*?(?=\s(?:is|are|in) |$)",
    re.IGNORECASE,
)
_LENGTH = re.compile(rf"{_NUMBER}(?:\s?x\s?{_NUMBER})*[\s-]?(?:[cm]m\b)?\s?", re.IGNORECASE)


def compose_caption(finding: str, location_phrase: str) -> str:
    """Return a caption such as "A nodule is noted in the liver."."""
    return f"A {finding} is noted {location_phrase}."


def append_measurements(caption: str, long_axis_mm: float, suv_max: float, remark: str = "") -> str:
    """Return `caption` with the size and the SUVmax appended, followed by `remark`."""
    return f"{caption.rstrip('.')}, measuring {long_axis_mm:.0f} mm, with SUVmax {suv_max:.1f}{remark}."


def tokenize_caption(caption: str) -> list[str]:
    """Return the words that a captioner learns: the caption without measurements, which it must never generate."""
    text = _LENGTH.sub("", _MEASUREMENT_CLAUSE.sub("", caption))
    return _CAPTION_TOKEN.findall(text.strip().rstrip(".") + ".")


def join_caption_tokens(words: Sequence[str]) -> str:
    """Return the caption that `words` spell, without spaces before punctuation."""
    return re.sub(r" (?=[.,;:)])|(?<=\() ", "", " ".join(words))


def parse_caption(caption: str) -> tuple[str | None, str | None]:
    """Return the first location and the first finding of `pet.toml` that `caption` names."""
    locations = parse_locations(disambiguate_tokens(tokenize(caption)), prefers_lungs=False)
    names = [get_lesion_location(name) for location in locations for name in location.names]
    findings_by_phrase = _get_findings_by_phrase()
    words = " ".join(re.findall("[a-z]+", caption.lower()))
    match = re.search(rf"\b(?:{'|'.join(findings_by_phrase)})\b", words)
    return next(filter(None, names), None), findings_by_phrase[match[0]] if match else None


@cache
def _get_findings_by_phrase() -> dict[str, str]:
    """Return the finding of each phrase, the longest phrase first."""
    findings_by_phrase = {
        " ".join(phrase): finding
        for finding, patterns in load_table("pet")["findings"].items()
        for pattern in (finding.replace("-", " "), *patterns)
        for phrase in expand_pattern(pattern)
    }
    return dict(sorted(findings_by_phrase.items(), key=lambda item: -len(item[0])))
