"""Finds the paragraphs and sentences of a report, as offsets into its text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from EviGroundLib.language.header import is_header_text

_LINE = re.compile(r"[^\r\n\f\v\u2028\u2029]*+(?:\r\n|[\r\n\f\v\u2028\u2029]|$)")
_MARKER = re.compile(r"(?:[-*+>\u2013\u2014](?=\s)|-(?=[A-Z])|[•·◦▪●]|\(?\d{1,2}[.)](?!\d)|\(?[a-z]\)|#{1,6})\s*+")
_HORIZONTAL_RULE = re.compile(r"[-=_*|:\s]++")
_LABEL = re.compile(r"[*_]{0,2}[A-Z][A-Za-z /&,]{1,40}[*_]{0,2}:")
_SENTENCE_END = re.compile(r"[.!?:][*_\")\u201d]{0,3}$")
_LAST_WORD = re.compile(r"[A-Za-z]+$")
_LINKING_WORDS = frozenset(("in", "of", "and", "or", "with", "is", "are", "was", "were", "to", "on", "at", "measuring"))
_CONTINUING_WORDS = _LINKING_WORDS | {"mm", "cm", "lobe"}
_NON_FINAL_WORDS = _LINKING_WORDS | {"the", "a", "an", "no", "not", "both", "upper", "middle", "lower"}
_ABBREVIATIONS = frozenset(
    (
        "approx", "appr", "vs", "dr", "mr", "mrs", "fig", "im", "img", "ser", "se", "rt", "lt", "bilat", "max", "e.g",
        "i.e", "cf",
    )
)  # fmt: skip
_SENTENCE_BREAK = re.compile(
    r"(?P<end>[.!?]++[*_)\u201d]{0,3}+)(?:\s++|(?=\")|(?=[A-Z][a-z]))"
    r"|[•·]|(?<![^\s.])[\"\u201c](?=\s|[A-Z\"]|$)"  # Translated reports separate impressions with quotation marks.
    r"|(?<![A-Z])\s(?=(?:FINDINGS|IMPRESSION|HISTORY|INDICATION|TECHNIQUE|COMPARISON):)"
)
_WORD_BEFORE_PERIOD = re.compile(r"[A-Za-z.]{1,8}$")
_ANSWERED_LINE = re.compile(r"(?:\s\s|\t|: ?)no$", re.IGNORECASE)
_MIN_WRAP_WIDTH = 28
_FULL_LINE_FRACTION = 0.6


@dataclass(frozen=True, slots=True)
class Paragraph:
    """A line together with its hard-wrapped continuation lines, without its bullet or number."""

    line_start: int
    start: int
    end: int
    indent: int
    marker: str
    follows_blank_line: bool
    column_titles: tuple[str, ...] = ()
    """The titles of its table, if it is a table row."""

    @property
    def is_bullet(self) -> bool:
        return bool(self.marker) and not self.marker.startswith("#")


def find_paragraphs(text: str) -> list[Paragraph]:
    """Return the paragraphs of `text`, without the column titles of its tables."""
    lines = [(match.start(), match[0].rstrip()) for match in _LINE.finditer(text)]
    wrap_width = max(_FULL_LINE_FRACTION * max(len(line) for _, line in lines), _MIN_WRAP_WIDTH)
    is_punctuated = any(line.endswith(".") for _, line in lines)
    paragraphs: list[Paragraph] = []
    previous_line = ""
    column_titles: tuple[str, ...] = ()
    for offset, line in lines:
        content = line.lstrip().lstrip("\ufeff")
        if not content or _HORIZONTAL_RULE.fullmatch(content):
            if "|" in content and "|" in previous_line:
                paragraphs.pop()
                column_titles = tuple(previous_line.strip().strip("|").split("|"))
            previous_line = ""
            continue
        column_titles = column_titles if "|" in content else ()
        marker_match = _MARKER.match(content)
        marker = marker_match[0] if marker_match else ""
        indent = len(line) - len(content)
        has_text = len(marker) < len(content)
        is_full = is_punctuated and len(previous_line) + len(content.split(None, 1)[0]) >= wrap_width
        can_wrap = bool(previous_line) and not paragraphs[-1].marker.startswith("#")
        if can_wrap and _is_wrapped(previous_line, content, marker, is_full, text[paragraphs[-1].start]):
            paragraphs[-1] = replace(paragraphs[-1], end=offset + len(line))
        elif has_text:
            paragraph = Paragraph(
                line_start=offset,
                start=offset + indent + len(marker),
                end=offset + len(line),
                indent=indent,
                marker=marker.strip(),
                follows_blank_line=not previous_line and not column_titles,
                column_titles=column_titles,
            )
            paragraphs.append(paragraph)
        previous_line = line if paragraphs and has_text else ""
    return paragraphs


def _is_wrapped(previous_line: str, line: str, marker: str, is_full: bool, paragraph_initial: str) -> bool:
    """Return whether `line` continues `previous_line`; `is_full` says that its first word did not fit there."""
    last_word_match = _LAST_WORD.search(previous_line[-12:])
    last_word = last_word_match[0].lower() if last_word_match else ""
    is_unfinished = previous_line.endswith((",", "-")) or last_word in _NON_FINAL_WORDS
    has_label = bool(_LABEL.match(previous_line.lstrip()))
    if marker:
        return is_unfinished and marker[0].isdigit() and not previous_line.endswith(",") and not has_label
    if (
        _LABEL.match(line)
        or line.startswith("|")
        or previous_line.endswith("|")
        or _ANSWERED_LINE.search(previous_line[-5:])
    ):
        return False
    if is_header_text(previous_line.lstrip()) or is_header_text(line):
        return False
    if _SENTENCE_END.search(previous_line[-4:]):
        return (is_full and not previous_line.endswith(":")) or line[0].islower()
    first_word = line.split(None, 1)[0]
    if first_word.istitle():
        return is_unfinished and (is_full or not has_label)
    if last_word in ("left", "right") and first_word.lower().startswith(("upper", "middle", "lower", "lung")):
        return True
    continues_sentence = first_word.lower() in _CONTINUING_WORDS or (line[0].islower() and paragraph_initial.isupper())
    return is_unfinished or is_full or continues_sentence


def find_sentences(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield the (start, end) offsets of the sentences of `text[start:end]`. A table row is one sentence."""
    if text[start] != "|":
        is_cased = not text[start:end].islower()
        for match in _SENTENCE_BREAK.finditer(text, start, end):
            if not match["end"] or _is_sentence_end(text, match, is_cased):
                yield from _trim_sentence(text, start, match.end("end") if match["end"] else match.start())
                start = match.end()
    yield from _trim_sentence(text, start, end)


def _is_sentence_end(text: str, match: re.Match[str], is_cased: bool) -> bool:
    next_character = text[match.end() : match.end() + 1]
    if "?" in match["end"]:
        is_prefix = not text[match.start() - 1 : match.start()].strip()
        is_answered = text[match.end() : match.end() + 4].lower().rstrip(".\r\n") in ("no", "none", "yes")
        return next_character.isupper() and not is_prefix and not is_answered
    word_match = _WORD_BEFORE_PERIOD.search(text, max(0, match.start() - 8), match.start())
    last_word = word_match[0].lower() if word_match else ""
    is_unit = last_word in ("mm", "cm") and is_cased and next_character.islower()
    return not (last_word in _ABBREVIATIONS or is_unit)


def _trim_sentence(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    raw_text = text[start:end]
    content = raw_text.lstrip()
    marker_match = _MARKER.match(content)
    if marker_match:
        content = content[marker_match.end() :]
    if any(character.isalpha() for character in content):
        yield end - len(content), start + len(raw_text.rstrip())
