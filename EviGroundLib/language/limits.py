"""Refuses a report that cannot be read."""

import re
from functools import cache

from EviGroundLib.errors import InputError
from EviGroundLib.language.tables import load_table
from EviGroundLib.language.vocabulary import get_phrase_trie

MAX_CHARACTERS = 200_000
MAX_SENTENCES = 2_000

_WORD = re.compile(r"[^\W\d_]+")
_SAMPLE_CHARACTERS = 4_000
_MIN_SAMPLE_WORDS = 12
_MIN_ENGLISH_FRACTION = 0.12  # English reports have several times this fraction of known words.


def check_length(character_count: int) -> None:
    """Raise InputError if `character_count` exceeds `MAX_CHARACTERS`."""
    if character_count > MAX_CHARACTERS:
        raise InputError(f"The report is longer than {MAX_CHARACTERS:,} characters. Give one report at a time.")


def check_sentence_count(sentence_count: int) -> None:
    """Raise InputError if `sentence_count` exceeds `MAX_SENTENCES`."""
    if sentence_count > MAX_SENTENCES:
        raise InputError(
            f"The report has {sentence_count:,} sentences; the limit is {MAX_SENTENCES:,}. Give one report at a time."
        )


def check_text(text: str) -> None:
    """Raise InputError if `text` is empty, too long, binary or not in English."""
    check_length(len(text))
    if "\0" in text:
        raise InputError("The report contains null characters, so it is not text. Save it as UTF-8 text, or paste it.")
    words = _WORD.findall(text.lstrip()[:_SAMPLE_CHARACTERS].lower())
    if not words:
        raise InputError("The report is empty. Give a report with at least one sentence.")
    weights, foreign_words = _get_word_lists()
    english_score = sum(weights.get(word, 0) for word in words)
    foreign_score = sum(word in foreign_words or not word.isascii() for word in words)
    has_few_known_words = len(words) >= _MIN_SAMPLE_WORDS and english_score < _MIN_ENGLISH_FRACTION * len(words)
    if foreign_score > english_score or has_few_known_words:
        raise InputError("The report does not appear to be in English, the only language read. Translate it first.")


@cache
def _get_word_lists() -> tuple[dict[str, float], set[str]]:
    """Return the evidence for English that each word gives, and the common words of other languages."""
    table = load_table("reports")["language"]
    foreign_words = set(table["foreign"].split())
    english_words = {*table["english"].split(), *get_phrase_trie().children} - foreign_words
    return dict.fromkeys(english_words, 1.0) | dict.fromkeys(table["shared"].split(), 0.5), foreign_words
