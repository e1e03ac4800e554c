"""Reads the text of a report from a file. Each format's library is imported only when that format is read."""

import io
import logging
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from EviGroundLib.errors import InputError
from EviGroundLib.language.limits import MAX_CHARACTERS

if TYPE_CHECKING:
    from pydicom import Dataset

REPORT_SUFFIXES = (".txt", ".text", ".md", ".docx", ".pdf", ".rtf", ".html", ".htm", ".xhtml")
"""The suffixes of report files. A DICOM report has none of its own; see `is_dicom_report`."""
UNSUPPORTED_REPORT_SUFFIXES = (".doc", ".odt", ".pages")
"""The suffixes of documents that `load_report` refuses, which a batch must report and not skip."""

MAX_FILE_BYTES = 20_000_000
MAX_PDF_PAGES = 100
_MAX_DOCX_XML_BYTES = 20_000_000
_SIGNATURE_BYTES = 1024
_DICOM_MAGIC_RANGE = slice(128, 132)
_DICOM_REPORT_CLASSES = re.compile(rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.(88\.(11|22|33)|104\.1)(?![\d.])")
_HTML_MARKUP = re.compile(r"<(!doctype html|html|body|/p|/div|/li|/td|/h[1-6]|/b|/span|br)(\s[^<>]{0,200})?/?>", re.I)
_OLE_MAGIC = b"\xd0\xcf\x11\xe0"

logging.getLogger("pypdf").setLevel(logging.CRITICAL)


def load_report(path: str | os.PathLike[str]) -> str:
    """Read the text of a report.

    Args:
        path: A text file (UTF-8, UTF-16 or Windows-1252), or a Word (.docx), PDF, RTF, HTML or DICOM SR file.
            The format is recognized by the content, not by the suffix.

    Raises:
        InputError: The file is missing, damaged, too large, or in another format.
    """
    path = Path(path)
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        cause = "it is a directory" if path.is_dir() else str(error.strerror).lower()
        raise InputError(f"The report {path} cannot be read: {cause}.") from error
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"The report {path} is larger than {MAX_FILE_BYTES // 10**6} MB. Give one report at a time.")

    format_name, extract_text = _identify_format(content)
    try:
        text = extract_text(content)
    except InputError as error:
        raise InputError(f"The report {path} cannot be read: {error}.") from error
    except ImportError as error:
        raise InputError(f"The report {path} cannot be read without the Python package {error.name}.") from error
    except Exception as error:  # these parsers raise many unrelated classes on a damaged file
        raise InputError(f"The report {path} is not a readable {format_name} file ({error!s:.80}).") from error
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"The report {path} is longer than {MAX_CHARACTERS:,} characters. Give one report at a time.")
    return text


def is_dicom_report(path: Path) -> bool:
    """Return whether `path` is a DICOM text SR or encapsulated PDF. A key object or an X-ray dose SR is neither."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_SIGNATURE_BYTES)
    return start[_DICOM_MAGIC_RANGE] == b"DICM" and bool(_DICOM_REPORT_CLASSES.search(start))


def decode_text(content: bytes) -> str:
    """Decode UTF-8, UTF-16 or Windows-1252, with line ends converted to "\\n". Raise `InputError` for other data."""
    from charset_normalizer import from_bytes

    matches = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=float("inf"))
    text = str(min(matches, key=lambda match: match.encoding == "cp1252", default="\0"))
    if "\0" in text:
        raise InputError("it is not text in UTF-8, UTF-16 or Windows-1252")
    return re.sub(r"\r\n?", "\n", text).removeprefix("\ufeff")


def _identify_format(content: bytes) -> tuple[str, Callable[[bytes], str]]:
    if content[_DICOM_MAGIC_RANGE] == b"DICM" or content.startswith((b"\x08\x00", b"\x02\x00")):
        return "DICOM", _extract_dicom_text
    if content.startswith(b"PK\x03\x04"):
        return "Word (.docx)", _extract_docx_text
    if b"%PDF-" in content[:_SIGNATURE_BYTES]:
        return "PDF", _extract_pdf_text
    return "text, RTF or HTML", _extract_markup_text


def _extract_markup_text(content: bytes) -> str:
    if content.startswith(_OLE_MAGIC):
        raise InputError("it is a legacy or password-protected Office file; save it as .docx or as text")
    text = decode_text(content.rstrip(b"\0") if content.startswith(b"{\\rtf") else content)
    if text.lstrip().startswith("{\\rtf"):
        return _convert_rtf(text)
    if _HTML_MARKUP.search(text):
        return _convert_html(text)
    if text.lstrip().startswith(("<?xml", "MIME-Version:", "MSH|")):
        raise InputError("it is XML, a web archive or an HL7 message; save the report itself as text")
    return text


def _convert_rtf(rtf: str) -> str:
    from striprtf.striprtf import rtf_to_text

    if re.search(r"\\(deleted|striked?|v)1?(?![a-z0-9])", rtf):
        raise InputError("it has deleted, struck-out or hidden text; accept all changes, or save it as .docx")
    text: str = rtf_to_text(rtf)
    return text.replace("|\n", "\n").replace("|", "  ")  # striprtf ends each table cell with "|"


def _convert_html(html: str) -> str:
    from inscriptis import get_text
    from inscriptis.css_profiles import CSS_PROFILES
    from inscriptis.html_properties import Display
    from inscriptis.model.config import ParserConfig
    from inscriptis.model.html_element import HtmlElement

    # Table cells become blocks, because cells laid out side by side would interleave their lines.
    html = re.sub(r"(?i)<(/?)(?:table|tr|td|th)(?=[\s>])", r"<\1div", html)
    retracted_elements = {tag: HtmlElement(display=Display.none) for tag in ("del", "s", "strike")}
    text: str = get_text(html, ParserConfig(css=CSS_PROFILES["strict"] | retracted_elements))
    return text.strip("\n")


def _extract_docx_text(content: bytes) -> str:
    import mammoth

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        xml_size = sum(member.file_size for member in archive.infolist() if member.filename.endswith((".xml", ".rels")))
    if xml_size > _MAX_DOCX_XML_BYTES:
        raise InputError(f"it unpacks to more than {_MAX_DOCX_XML_BYTES // 10**6} MB")
    result = mammoth.convert_to_html(io.BytesIO(content), convert_image=lambda image: [])
    return _convert_html(result.value)


def _extract_pdf_text(content: bytes) -> str:
    from pypdf import PdfReader

    reader = PdfReader(io.BytesIO(content))
    if len(reader.pages) > MAX_PDF_PAGES:
        raise InputError(f"it has more than {MAX_PDF_PAGES} pages")
    page_texts = []
    for number, page in enumerate(reader.pages, start=1):
        if page.get_contents() is None:
            continue
        # The layout mode keeps the reading order and the empty lines between paragraphs.
        text = page.extract_text(extraction_mode="layout")
        if not text.strip():
            text = page.extract_text()  # the layout mode skips text within form objects
        if not text.strip() and page.images:
            raise InputError(f"page {number} is an image without text; run OCR on it, or paste the report")
        page_texts.append(re.sub(r"(?m)(?<=\S)[ \t]+", " ", text).strip("\n"))
    return "\n".join(page_texts)


def _extract_dicom_text(content: bytes) -> str:
    import pydicom

    dataset = pydicom.dcmread(io.BytesIO(content), force=True)
    if "EncapsulatedDocument" in dataset and dataset.get("MIMETypeOfEncapsulatedDocument") == "application/pdf":
        return _extract_pdf_text(dataset.EncapsulatedDocument)
    if "ContentSequence" not in dataset:
        raise InputError(f"it is a DICOM {dataset.get('Modality', 'image')} file, not a structured report")
    element = dataset.get_item("ContentSequence")
    if isinstance(element, pydicom.dataelem.RawDataElement) and element.length > len(element.value or b""):
        raise InputError("it is truncated")
    return re.sub(r"\r\n?", "\n", "\n".join(_iter_content_lines(dataset, ""))).strip("\n")


def _iter_content_lines(parent: "Dataset", parent_title: str) -> Iterator[str]:
    """Yield the lines of an SR's content tree. Context items, such as the observer's name, are left out."""
    for item in parent.get("ContentSequence", []):
        if item.get("RelationshipType") in ("HAS OBS CONTEXT", "HAS ACQ CONTEXT", "HAS CONCEPT MOD"):
            continue
        names = item.get("ConceptNameCodeSequence")
        title = str(names[0].CodeMeaning) if names else ""
        value_type = item.get("ValueType")
        if value_type == "CONTAINER" and title:
            yield f"\n{title}:"
        elif value_type == "TEXT":
            # An item within a section continues that section, whatever its own concept name.
            yield f"\n{title}:\n{item.TextValue}" if title and not parent_title else str(item.TextValue)
        elif value_type == "CODE":
            yield f"{item.ConceptCodeSequence[0].CodeMeaning}."
        elif value_type == "NUM" and item.get("MeasuredValueSequence"):
            measurement = item.MeasuredValueSequence[0]
            yield f"{title} {measurement.NumericValue} {measurement.MeasurementUnitsCodeSequence[0].CodeValue}."
        yield from _iter_content_lines(item, title or parent_title)
