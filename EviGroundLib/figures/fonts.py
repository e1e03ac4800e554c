"""Finds system fonts for the characters that matplotlib's own font lacks."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib import font_manager

DEFAULT_FAMILY = "DejaVu Sans"
logger = logging.getLogger(__name__)


@contextmanager
def use_fonts_for(text: str, output_path: Path) -> Iterator[None]:
    """Draw with fallback fonts that cover `text`, and log one line if some character has none.

    An SVG gets no warning, since it is shown in its reader's fonts.
    """
    with (
        matplotlib.rc_context({"font.family": find_font_families(text)}),
        warnings.catch_warnings(record=True, action="always") as caught_warnings,
    ):
        yield
    matches = [re.match(r"Glyph (\d+)", str(warning.message)) for warning in caught_warnings]
    missing_characters = "".join(sorted({chr(int(match[1])) for match in matches if match}))
    if missing_characters and output_path.suffix.lower() != ".svg":
        logger.warning("No installed font has %.20s, so %s shows boxes there.", missing_characters, output_path.name)


def find_font_families(text: str) -> list[str]:
    """Return the default family, followed by as many installed ones as `text` needs."""
    families = [DEFAULT_FAMILY]
    missing_codes = {ord(character) for character in text if character.isprintable()}
    missing_codes -= _get_character_codes(font_manager.findfont(DEFAULT_FAMILY))
    for entry in sorted(font_manager.fontManager.ttflist, key=lambda entry: (entry.name, entry.fname)):
        if not missing_codes:
            break
        if entry.style != "normal" or entry.name.startswith("Last Resort"):  # that font has a box for every character
            continue
        covered_codes = missing_codes & _get_character_codes(entry.fname)
        if covered_codes:
            families.append(entry.name)
            missing_codes -= covered_codes
    return families


def _get_character_codes(font_path: str) -> set[int]:
    return set(font_manager.get_font(font_path).get_charmap())
