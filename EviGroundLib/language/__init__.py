"""Reads reports into sentences and claims, and writes claims as sentences."""

from EviGroundLib.core.claims import Assertion, Category, Claim, Sentence, Span
from EviGroundLib.core.locations import Lobe, Side
from EviGroundLib.language.files import load_report
from EviGroundLib.language.reading import read_report, read_sentence, remove_header
from EviGroundLib.language.writing import write_sentence

__all__ = [
    "Assertion",
    "Category",
    "Claim",
    "Lobe",
    "Sentence",
    "Side",
    "Span",
    "load_report",
    "read_report",
    "read_sentence",
    "remove_header",
    "write_sentence",
]
