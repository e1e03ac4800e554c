"""Splits a report into sentences and assigns each one to a section."""

from collections.abc import Sequence
from dataclasses import dataclass

from EviGroundLib.core.claims import HEADER_SECTION
from EviGroundLib.language.header import is_header_text, is_personal_name, is_signature
from EviGroundLib.language.headings import NON_FINDING_SECTIONS, get_inline_label, is_heading, split_section_title
from EviGroundLib.language.layout import Paragraph, find_paragraphs, find_sentences
from EviGroundLib.language.limits import check_sentence_count
from EviGroundLib.language.table_rows import apply_column_titles
from EviGroundLib.language.tokens import Tokens, contains_kind, contains_token, tokenize


@dataclass(slots=True)
class TextUnit:
    """A sentence or a heading, without the section title before it."""

    text: str
    start: int
    outer_start: int
    """The offset at which its bullet or section title starts."""
    tokens: Tokens
    paragraph: Paragraph
    starts_paragraph: bool
    title: str | None
    """The section title that directly precedes the text."""
    is_header: bool
    """Whether the text by itself identifies a person or an institution."""
    is_heading: bool
    section: str | None = None


def split_report(text: str) -> list[TextUnit]:
    """Return the units of a report in order, each with its section. A title on a line of its own has no text."""
    ranges = [
        (paragraph, list(find_sentences(text, paragraph.start, paragraph.end))) for paragraph in find_paragraphs(text)
    ]
    check_sentence_count(sum(len(sentence_ranges) for _, sentence_ranges in ranges))
    units = []
    for paragraph, sentence_ranges in ranges:
        for index, (start, end) in enumerate(sentence_ranges):
            title, own_text = split_section_title(text[start:end])
            own_text = own_text if any(character.isalpha() for character in own_text) else ""
            tokens = tokenize(own_text)
            if paragraph.column_titles:
                tokens = apply_column_titles(own_text, tokens, paragraph.column_titles)
            is_header = is_header_text(own_text)
            is_whole_line = len(sentence_ranges) == 1 and not title and not is_header
            unit = TextUnit(
                text=own_text,
                start=end - len(own_text),
                outer_start=start if index else paragraph.line_start,
                tokens=tokens,
                paragraph=paragraph,
                starts_paragraph=index == 0,
                title=title,
                is_header=is_header,
                is_heading=is_whole_line and is_heading(own_text, tokens, paragraph.marker),
            )
            units.append(unit)
    _assign_sections(units)
    _mark_header(units)
    return units


def _assign_sections(units: Sequence[TextUnit]) -> None:
    findings_index = next((index for index, unit in enumerate(units) if unit.title == "findings"), -1)
    section = None
    interrupted_section = None  # The section that an inline "Limitations: motion." interrupts.
    has_text = False
    is_inline = False
    for index, unit in enumerate(units):
        if unit.title:
            is_inline = bool(unit.text)
            interrupted_section = section if section not in NON_FINDING_SECTIONS else interrupted_section
            section = unit.title.removeprefix("other_")
            has_text = False
        elif index > findings_index and _ends_non_finding_section(unit, section, has_text, is_inline):
            section = interrupted_section
        unit.section = section
        has_text |= bool(unit.text)


def _ends_non_finding_section(unit: TextUnit, section: str | None, has_text: bool, is_inline: bool) -> bool:
    """Return whether findings resume at `unit`, though no title says so."""
    if section not in NON_FINDING_SECTIONS:
        return False
    label = unit.tokens if unit.is_heading else get_inline_label(unit.tokens)
    names_anatomy = any(token.kind in ("site", "organ", "finding") or token.location for token in label)
    if names_anatomy and (unit.is_heading or (has_text and section != "recommendation")):
        return True
    if not has_text or unit.paragraph.is_bullet:
        return False
    if unit.starts_paragraph and (unit.paragraph.follows_blank_line or is_inline):
        return True
    is_statement = contains_token(unit.tokens, "finding") and not contains_token(unit.tokens, "time", "prior")
    return section in ("comparison", "technique") and is_statement


def _mark_header(units: Sequence[TextUnit]) -> None:
    """Assign the identifying units to the header: fields, signatures, and unlabelled lines around them."""
    has_findings_title = any(unit.title == "findings" for unit in units)
    has_structure = any(unit.title or unit.is_header for unit in units)
    has_structure |= len(units) > 1 and is_personal_name(units[0].text)
    is_preamble = True
    follows_signature = False
    previous = None
    for unit in units:
        is_clinical = _is_clinical(unit)
        is_preamble &= unit.section not in ("findings", "impression") and (has_findings_title or not is_clinical)
        continues_field = previous is not None and previous.section == HEADER_SECTION and not unit.starts_paragraph
        if unit.is_header:
            unit.section = HEADER_SECTION
        elif unit.section is None and is_preamble and has_structure and not (unit.is_heading and is_clinical):
            unit.section = "technique" if _is_exam_title(unit) else "history" if _is_prose(unit) else HEADER_SECTION
        elif (follows_signature or continues_field) and not is_clinical and not unit.title:
            unit.section = HEADER_SECTION
        follows_signature = unit.section == HEADER_SECTION and (follows_signature or is_signature(unit.text))
        previous = unit


def _is_clinical(unit: TextUnit) -> bool:
    if unit.is_header or unit.section in NON_FINDING_SECTIONS or _is_exam_title(unit):
        return False
    return contains_kind(unit.tokens, "finding", "site", "organ", "measurement", "verb")


def _is_exam_title(unit: TextUnit) -> bool:
    names_exam = contains_token(unit.tokens, "word", "exam", "pet")
    return names_exam and not contains_kind(unit.tokens, "finding", "verb", "measurement", "backward_trigger")


def _is_prose(unit: TextUnit) -> bool:
    return contains_token(unit.tokens, "finding") and unit.text.endswith(".")
