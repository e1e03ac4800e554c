"""Splits text into tokens: vocabulary phrases, measurements, image references, numbers and other words."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from EviGroundLib.language.numbers import (
    ATTENUATION_PATTERN,
    SIZE_PATTERN,
    SPELLED_NUMBERS,
    parse_attenuation,
    parse_number,
    parse_size,
)
from EviGroundLib.language.vocabulary import TrieNode, get_organ_name, get_phrase_trie

TokenKind = Literal[
    # The tables of vocabulary.toml.
    "finding", "modifier", "change", "aspect", "side", "level", "segment", "direction", "site", "organ", "preposition",
    "relation", "conjunction", "terminator", "cause", "verb", "article", "anaphor", "forward_trigger",
    "backward_trigger", "not", "time", "bound", "quantity", "word",
    # Assigned by the tokenizer and by disambiguation.
    "measurement", "number", "image", "list", "none",
]  # fmt: skip


class Token(NamedTuple):
    """A range of text with its meaning. For a phrase, `kind` and `value` are a table and a key of the vocabulary."""

    kind: TokenKind
    value: str
    start: int = 0
    end: int = 0
    """Zero for a token that a heading or an earlier sentence contributes."""
    is_plural: bool = False
    is_definite: bool = False
    """Whether "the" precedes the token."""
    location: str = ""
    """The entry of the location vocabulary that the phrase names or implies."""
    numbers: tuple[float, ...] = ()

    def matches(self, kind: TokenKind, *values: str) -> bool:
        """Return whether the token is of `kind` and has one of `values`."""
        return self.kind == kind and self.value in values

    def retag(self, kind: TokenKind, value: str = "plain") -> "Token":
        """Return the same range of text with another meaning."""
        return self._replace(kind=kind, value=value)


Tokens = Sequence[Token]

NO_TOKEN = Token("none", "")
SENTENCE_CACHE_SIZE = 2048
"""The number of sentences whose results are kept, since an edit of one sentence rereads the whole report."""

# Each character maps to one, so that offsets hold. The dotted capital I is the only letter that grows in lower case.
_NORMALIZATION = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2212\u00ad", "-")
    | {"\u00d7": "x", "\u0130": "i", "\u2019": "'", "\u2a7e": "\u2265", "\u2a7d": "\u2264"}
)
_IMAGE = (
    r"(?:images?|slices?|section|img?|ima)(?:\s(?:number|no))?[\s.:#]{0,3}+(?P<image>\d{1,4}+)(?![.,]\d|\s?[cm]m|\s?x)"
)
_SERIES = r"(?:series|ser?|srs)(?:\s(?:number|no))?[\s.:#]{0,3}+"
_WORD = re.compile(
    rf"(?P<reference>(?:{_SERIES}(?P<series>\d{{1,5}}+)[\s,;/]{{0,3}}+(?:(?:axial|on|at)\s)?)?{_IMAGE}"
    rf"(?:\s?(?:-|to)\s?\d++|/(?P<denominator>\d++))?"
    rf"(?:(?:,|\sof|\sin|\son)?\s{_SERIES}(?P<later_series>\d{{1,5}}+)|\sof\s\d++)?)"
    r"|(?P<ignored>series[\s.:#]{1,3}\d++|\d{1,4}+[/.-]\d{1,2}+[/.-]\d{2,4}+(?!\s?[cm]m)|\d\d?/(?:19|20)\d\d\b"
    r"|\d++(?:st|nd|rd|th)\b|[cp]?t\d[a-c]?\s?n[\dx]\w*|t[12][\s-](?:weighted|hyper\w+|hypo\w+))"
    rf"|(?P<attenuation>{ATTENUATION_PATTERN})"
    rf"|(?P<size>{SIZE_PATTERN})"
    r"|(?<!segments )(?<!segment )(?<!levels )(?<![a-z])(?P<short_series>\d{1,4}+)[/:](?P<short_image>\d{1,4}+)(?!\.\d)"
    r"|\d\d?[rlabx]\b|[^\W\d_]++(?:'t|\d*+)|(?P<number>\d++(?:[.,]\d++)?+)(?P<percent>\s?%)?"
    r"|[<>]=|->|[,;:()/?<>≤≥→&+=]"
)
_SINGULAR_ENDINGS = ("is", "ss", "us")
_IRREGULAR_PLURALS = ("foci", "granulomata", "emboli", "calculi")
_NUMBERED_LOCATIONS = ("level", "levels", "segment", "segments")


def tokenize(text: str) -> Tokens:
    """Return the tokens of `text` in order, without fillers. A run of unknown words is one token."""
    return _tokenize(text, get_phrase_trie())


@lru_cache(maxsize=SENTENCE_CACHE_SIZE)
def _tokenize(text: str, trie: TrieNode) -> Tokens:
    normalized = (text if text.isascii() else text.translate(_NORMALIZATION)).lower().replace("|", ":")
    matches = list(_WORD.finditer(normalized))
    words = ["not" if match[0].endswith("'t") else match[0] for match in matches]
    words.append("")
    tokens: list[Token] = []
    list_head = None
    index = 0
    while index < len(matches):
        node, last_index = _match_longest_phrase(trie, words, index)
        is_definite = words[index - 1] == "the"
        if words[index] in _NUMBERED_LOCATIONS:
            list_head = trie.children.get(words[index].removesuffix("s"))
        elif (
            list_head
            and words[index] in list_head.children
            and get_token(tokens, len(tokens) - 1).kind == "conjunction"
        ):
            node = list_head.children[words[index]]  # The "III" of "level II and III".
        elif words[index] not in (",", "and", "or", "/"):
            list_head = None
        if node:
            span = (matches[index].start(), matches[last_index].end())
            is_plural = _is_plural(words[last_index])
            for kind, value in node.meanings:
                if kind != "filler":
                    tokens.append(Token(kind, value, *span, is_plural, is_definite, node.location))
        else:
            _append_unlisted_token(tokens, matches[index], is_definite)
        index = last_index + 1
    return tuple(tokens)


def _match_longest_phrase(trie: TrieNode, words: list[str], start_index: int) -> tuple[TrieNode | None, int]:
    longest_node = None
    last_index = start_index
    index = start_index
    node = trie.children.get(words[index])
    while node:
        if node.meanings:
            longest_node = node
            last_index = index
        index += 1
        node = node.children.get(words[index])
    return longest_node, last_index


def _is_plural(word: str) -> bool:
    return (word[-1] == "s" and not word.endswith(_SINGULAR_ENDINGS)) or word in _IRREGULAR_PLURALS


def _append_unlisted_token(tokens: list[Token], match: re.Match[str], is_definite: bool) -> None:
    start, end = match.span()
    if match.lastgroup in (None, "ignored") and match[0] not in SPELLED_NUMBERS:
        if tokens and tokens[-1].matches("word", "plain") and not tokens[-1].location:
            tokens[-1] = tokens[-1]._replace(end=end)
        else:
            tokens.append(Token("word", "plain", start, end, is_definite=is_definite))
    elif match["size"]:
        dimension, numbers = parse_size(match[0], match["unit"])
        tokens.append(Token("measurement", dimension, start, end, is_definite=is_definite, numbers=numbers))
    elif match["attenuation"]:
        tokens.append(Token("measurement", "attenuation", start, end, numbers=(parse_attenuation(match[0]),)))
    elif match["reference"] or match["short_image"]:
        tokens.append(Token("image", "reference", start, end, numbers=_parse_image_numbers(match)))
    else:
        value = "percent" if match["percent"] else "plain"
        tokens.append(Token("number", value, start, end, numbers=(parse_number(match["number"] or match[0]),)))


def _parse_image_numbers(match: re.Match[str]) -> tuple[float, ...]:
    """Return the image number, followed by the series number if it is stated."""
    image = match["image"] or match["short_image"]
    series = match["series"] or match["later_series"] or match["short_series"]
    if match["denominator"] and not series:
        return ()  # "Image 45/120" and "image 3/64" cannot be told apart.
    return (float(image), float(series)) if series else (float(image),)


def build_organ_token(token: Token, location: str) -> Token:
    """Return `token` as the name of the organ at `location`."""
    return token._replace(kind="organ", value=get_organ_name(location), location=location)


def get_token(tokens: Tokens, index: int) -> Token:
    """Return the token at `index`, or `NO_TOKEN` beyond either end."""
    return tokens[index] if 0 <= index < len(tokens) else NO_TOKEN


def get_last_token(tokens: Tokens) -> Token:
    """Return the last token, or `NO_TOKEN` if there is none."""
    return tokens[-1] if tokens else NO_TOKEN


def find_token(tokens: Iterable[Token], kind: TokenKind) -> Token:
    """Return the first token of `kind`, or `NO_TOKEN`."""
    return next((token for token in tokens if token.kind == kind), NO_TOKEN)


def contains_token(tokens: Iterable[Token], kind: TokenKind, *values: str) -> bool:
    """Return whether a token of `kind` is among `tokens`, with one of `values` if any are given."""
    for token in tokens:  # noqa: SIM110 (twice as fast as any(), on the hottest path)
        if token.kind == kind and (not values or token.value in values):
            return True
    return False


def contains_kind(tokens: Iterable[Token], *kinds: TokenKind) -> bool:
    """Return whether a token of any of `kinds` is among `tokens`."""
    return any(token.kind in kinds for token in tokens)


def take_until(tokens: Tokens, *kinds: TokenKind) -> Tokens:
    """Return the tokens before the first one of any of `kinds`."""
    for index, token in enumerate(tokens):
        if token.kind in kinds:
            return tokens[:index]
    return tokens


def take_after_last(tokens: Tokens, *kinds: TokenKind) -> Tokens:
    """Return the tokens after the last one of any of `kinds`."""
    for index in range(len(tokens) - 1, -1, -1):
        if tokens[index].kind in kinds:
            return tokens[index + 1 :]
    return tokens


def detach_tokens(tokens: Iterable[Token]) -> list[Token]:
    """Return the tokens without offsets, for use in another sentence."""
    return [token._replace(start=0, end=0) for token in tokens]
