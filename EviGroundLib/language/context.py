"""Tracks the headings, labels and topic that give a report's sentences their default location."""

from dataclasses import dataclass, field

from EviGroundLib.language.disambiguation import disambiguate_tokens
from EviGroundLib.language.headings import get_inline_label
from EviGroundLib.language.layout import Paragraph
from EviGroundLib.language.location_parsing import ParsedLocation, merge_locations, parse_locations
from EviGroundLib.language.sections import TextUnit
from EviGroundLib.language.tokens import Token, Tokens, contains_token, detach_tokens

_SOLID_ORGANS = ("thyroid", "adrenal", "breast", "liver", "kidney", "spleen", "pancreas")
_TOPIC_FINDINGS = ("nodule", "mass", "lesion", "cyst", "normal", "abnormality", "enlargement", "calcification")
_MARKDOWN_DEPTH = -10  # Headings made with "#" rank above all others.


@dataclass(frozen=True, slots=True)
class _Heading:
    depth: int
    location: ParsedLocation
    finding: Token | None = None
    """The finding that the lines below describe, as under "Nodules:"."""


@dataclass(slots=True)
class ReportContext:
    """What the preceding text implies for the next sentence."""

    headings: list[_Heading] = field(default_factory=list)
    label: ParsedLocation | None = None
    """The location of the paragraph's inline label."""
    topic: ParsedLocation | None = None
    """The solid organ under discussion, so that "The liver is normal. No mass is seen." negates no lung mass."""
    follows_heading: bool = False

    @property
    def heading_finding(self) -> Token | None:
        return self.headings[-1].finding if self.headings else None

    def begin_unit(self, unit: TextUnit) -> None:
        """Close what ends before `unit`, and open the heading or label that it is or has."""
        paragraph = unit.paragraph
        if unit.starts_paragraph or unit.title:
            self.label = None
            self.topic = None
        if unit.title:
            self.headings = []
        elif unit.starts_paragraph and paragraph.marker:
            self._close_headings(_get_depth(paragraph))
        elif unit.starts_paragraph and paragraph.follows_blank_line and not self.follows_heading:
            self._close_headings(0)
        self.follows_heading = unit.is_heading
        label_tokens = get_inline_label(unit.tokens)
        if unit.is_heading:
            self._open_heading(unit)
        elif label_tokens:
            self.label = self._parse_label(label_tokens)
            self.topic = None

    def end_sentence(self, unit: TextUnit) -> None:
        """Update the topic, and let a sentence that introduces a list act as its heading."""
        named = [token for token in unit.tokens if token.kind in ("organ", "site", "level") and token.value != "lobe"]
        if named:
            organ = named[-1]
            is_solid_organ = organ.value in _SOLID_ORGANS
            self.topic = ParsedLocation(organ=organ.value, names=(organ.location,)) if is_solid_organ else None
        if unit.text.rstrip("*_").endswith(":"):
            self._open_heading(unit)
            self.follows_heading = True
        elif unit.paragraph.is_bullet and self.label:
            self._close_headings(_get_depth(unit.paragraph))
            self.headings.append(_Heading(_get_depth(unit.paragraph), self.label))

    def get_location(self, tokens: Tokens) -> ParsedLocation:
        """Return the default location of the findings among `tokens`."""
        if self.topic and all(token.value in _TOPIC_FINDINGS for token in tokens if token.kind == "finding"):
            return self.topic
        return self.label or self._get_heading_location()

    def _get_heading_location(self) -> ParsedLocation:
        return self.headings[-1].location if self.headings else ParsedLocation()

    def _open_heading(self, unit: TextUnit) -> None:
        depth = _get_depth(unit.paragraph)
        self._close_headings(depth)
        findings = [token for token in detach_tokens(unit.tokens) if token.kind == "finding"]
        finding = findings[0]._replace(is_plural=False) if len(findings) == 1 else None
        self.headings.append(_Heading(depth, self._parse_label(unit.tokens), finding))

    def _close_headings(self, depth: int) -> None:
        while self.headings and self.headings[-1].depth >= depth:
            self.headings.pop()

    def _parse_label(self, tokens: Tokens) -> ParsedLocation:
        outer = self._get_heading_location()
        if contains_token(tokens, "word", "exam", "pet") and contains_token(tokens, "word", "region"):
            return ParsedLocation()  # "CT chest abdomen pelvis"
        label_tokens = disambiguate_tokens(detach_tokens(tokens))
        location = merge_locations(parse_locations(label_tokens, outer.side))
        if contains_token(tokens, "finding", "lymph_node") and not location.names:
            return ParsedLocation(organ="nodal")
        if location.side and not location.names and outer.organ:
            return outer  # "Left:" under "Coronary heights:" applies its side within its own sentence.
        return location if location.is_stated or location.is_in_lungs or location.names else outer


def _get_depth(paragraph: Paragraph) -> int:
    if paragraph.is_bullet:
        return 2 + 2 * paragraph.indent - paragraph.marker[0].isdigit()
    return _MARKDOWN_DEPTH + len(paragraph.marker) if paragraph.marker else 0
