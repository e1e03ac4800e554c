"""Finds the reports in a row of a table, whatever their columns are called."""

import re
from pathlib import Path

from EviGroundLib.datasets.sheets import Row, resolve_cell_path
from EviGroundLib.language.files import REPORT_SUFFIXES, UNSUPPORTED_REPORT_SUFFIXES, load_report

ReportSource = str | Path
"""The text of a report, or the file that holds it."""

PRIMARY_LABEL = ""
"""The label of the report that a scan came with."""

_REPORT_WORDS = frozenset({"report", "reports"})
_FILE_WORDS = frozenset({"file", "files", "path", "filename", "filepath"})
_FILLER_WORDS = frozenset(
    {"text", "txt", "body", "content", "en", "full", "free", "radiology", "radiological", "rad", "ct", "chest", "the"}
)
_ATTRIBUTE_WORDS = frozenset(  # of a column about the report, such as its date
    {"date", "time", "datetime", "id", "uid", "no", "number", "status", "type", "author", "language", "has", "length"}
)
_SECTION_TITLES = {
    "finding": "FINDINGS",
    "findings": "FINDINGS",
    "impression": "IMPRESSION",
    "impressions": "IMPRESSION",
    "conclusion": "IMPRESSION",
    "conclusions": "IMPRESSION",
}
_SECTIONS_LABEL = "sections"
_EMPTY_CELLS = ("", "-", "na", "n/a", "#n/a", "nan", "null", "not given.")
_FILE_SUFFIXES = (*REPORT_SUFFIXES, *UNSUPPORTED_REPORT_SUFFIXES, ".dcm")


def get_report_sources(row: Row, directory: Path) -> dict[str, ReportSource]:
    """Return every report in `row` by its label, which is `PRIMARY_LABEL` unless the column's name adds one.

    A column holds a report if its name has the word "report", as in `Radiology Report`, `report_gpt` or
    `report_path`. Columns named `findings` and `impression` together form one report.

    Args:
        row: A row from `read_sheet`.
        directory: The directory against which the paths of report files are resolved.
    """
    sources: dict[str, ReportSource] = {}
    sections_by_label: dict[str, list[tuple[str, str]]] = {}
    for column, cell in row.items():
        if cell.lower() in _EMPTY_CELLS or not is_report_column(column):
            continue
        words = _split_words(column)
        label = "_".join(word for word in words if _is_label_word(word))
        title = next((_SECTION_TITLES[word] for word in words if word in _SECTION_TITLES), None)
        is_file = bool(_FILE_WORDS.intersection(words)) or _is_file_name(cell)
        source = resolve_cell_path(cell, directory) if is_file else cell
        if title:
            sections_by_label.setdefault(label, []).append((title, load_report_source(source)))
        else:
            sources[column if label in sources else label] = source
    for label, sections in sections_by_label.items():
        existing = sources.get(label)
        if isinstance(existing, str) and all(text in existing for _, text in sections):
            continue
        report = "\n".join(_format_section(title, text) for title, text in sorted(sections, key=lambda item: item[0]))
        sources[label if existing is None else f"{label}_{_SECTIONS_LABEL}".lstrip("_")] = report
    return sources


def is_report_column(column: str) -> bool:
    """Return whether a column, named as by `read_sheet`, holds a report, a section of one, or a report's path."""
    words = _split_words(column)
    if _ATTRIBUTE_WORDS.intersection(words):
        return False
    if _REPORT_WORDS.intersection(words):
        return True
    has_section = any(word in _SECTION_TITLES for word in words)
    return (has_section or column == "text") and not any(map(_is_label_word, words))


def load_report_source(source: ReportSource) -> str:
    """Return the text of a report, from its file if it has one."""
    return load_report(source) if isinstance(source, Path) else source


def _split_words(column: str) -> list[str]:
    separated = re.sub(
        r"(?<=radiology)-?(?=report)|(?<=report)-?(?=text|file|path)|(?<=report)-|-(?=report)", "_", column
    )
    return [word for word in re.split(r"[_()/:]+", separated) if word]


def _is_label_word(word: str) -> bool:
    return not any(word in words for words in (_REPORT_WORDS, _FILE_WORDS, _FILLER_WORDS, _SECTION_TITLES))


def _is_file_name(cell: str) -> bool:
    return "\n" not in cell and cell.lower().endswith(_FILE_SUFFIXES)


def _format_section(title: str, text: str) -> str:
    return text if text.upper().startswith((f"{title}:", f"{title}\n")) else f"{title}: {text}"
