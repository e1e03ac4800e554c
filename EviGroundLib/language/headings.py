"""Recognizes the section titles of a report, and the headings that give the lines below them a location."""

import re
from functools import cache

from EviGroundLib.core.claims import HEADER_SECTION
from EviGroundLib.language.categories import STATE_FINDINGS
from EviGroundLib.language.tables import expand_pattern, load_table
from EviGroundLib.language.tokens import Tokens, contains_kind, contains_token, take_until

NON_FINDING_SECTIONS = (HEADER_SECTION, "history", "technique", "comparison", "recommendation")
"""The sections that state no finding of this scan."""

_TITLE = re.compile(
    r"[*_]{0,3}+(?P<title>[A-Za-z][A-Za-z /&_()-]{0,48}+)[*_]{0,3}+(?::[*_]{0,3}+\s*+|\.?$)"
    r"|(?P<addendum>(?i:addendum))\b[^:.]{0,40}+:\s*+"
)
_MAX_LABEL_TOKENS = 8


@cache
def _get_sections_by_title() -> dict[tuple[str, ...], str]:
    return {
        title: section
        for section, patterns in load_table("reports")["sections"].items()
        for pattern in patterns
        for title in expand_pattern(pattern)
    }


def split_section_title(text: str) -> tuple[str | None, str]:
    """Return the key in `reports.toml` of the section title that opens `text`, if any, and the remaining text."""
    match = _TITLE.match(text)
    if not match:
        return None, text
    words = re.findall("[a-z]+", (match["title"] or match["addendum"]).lower())
    section = _get_sections_by_title().get(tuple(words))
    return (section, text[match.end() :]) if section else (None, text)


def is_heading(text: str, tokens: Tokens, marker: str) -> bool:
    """Return whether a whole line only names what follows: "Lungs and pleura", "**Nodules:**"."""
    if len(tokens) > _MAX_LABEL_TOKENS:
        return False
    if contains_kind(tokens, "verb", "measurement", "forward_trigger", "backward_trigger", "change"):
        return False
    plain_text = text.rstrip("*_")
    is_marked = marker.startswith("#") or plain_text.endswith(":")
    if contains_token(tokens, "finding"):
        is_statement = contains_kind(tokens, "side", "level") or contains_token(tokens, "finding", *STATE_FINDINGS)
        return is_marked and not is_statement
    if plain_text.endswith(".") or contains_token(tokens, "conjunction", "colon") or contains_token(tokens, "modifier"):
        return is_marked
    is_bold = text.startswith("**") and text.endswith("**")
    names_location = any(token.kind == "site" or token.location for token in tokens)
    return is_marked or is_bold or (names_location and (text.isupper() or not contains_token(tokens, "word", "plain")))


def get_inline_label(tokens: Tokens) -> Tokens:
    """Return the tokens before the colon of "Thyroid: ...", which also apply to the paragraph's later sentences."""
    for index, token in enumerate(tokens[:_MAX_LABEL_TOKENS]):
        if token.matches("conjunction", "colon") and index:
            is_node_label = contains_token(tokens[:index], "finding", "lymph_node")
            return tokens[:index] if is_node_label else take_until(tokens[:index], "finding")
    return ()
