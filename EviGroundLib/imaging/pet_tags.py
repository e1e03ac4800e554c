"""Access to the DICOM tags of a PET, with errors that name the tag."""

from typing import Any

from pydicom import Dataset
from pydicom.tag import Tag


class UnknownSuvError(ValueError):
    """The SUV cannot be computed. The message names the tag at fault."""


def format_tag(keyword: str) -> str:
    """Format a tag as "PatientWeight (0010,1030)"."""
    return f"{keyword} {Tag(keyword)}"


def get_required(header: Dataset, keyword: str) -> Any:
    """Return the value of a tag that must be present and not empty."""
    value = header.get(keyword)
    if value in (None, "", []):
        raise UnknownSuvError(f"{format_tag(keyword)} is missing")
    return value


def get_positive(header: Dataset, keyword: str) -> float:
    """Return the value of a tag that must be a positive number."""
    value = float(get_required(header, keyword))
    if not value > 0:
        raise UnknownSuvError(f"{format_tag(keyword)} is {value:g}")
    return value


def get_private_text(header: Dataset, tag: int) -> str:
    """Return a private tag as text, or "" if it is absent. In a file with implicit VR, its value is bytes."""
    value = (header[tag].value if tag in header else None) or ""
    text = value.decode("ascii") if isinstance(value, bytes) else str(value)
    return text.strip("\0 ")
