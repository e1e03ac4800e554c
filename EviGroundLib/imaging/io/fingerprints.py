"""Identifies an input by the content of its files, without decoding them."""

import hashlib
import re
from pathlib import Path

from EviGroundLib.errors import InputError
from EviGroundLib.imaging.io.dicom_files import is_dicom_file, list_dicom_files
from EviGroundLib.imaging.io.volume_files import read_header_text

_DETACHED_HEADER_SUFFIXES = (".nhdr", ".mhd")
_DATA_FILE_FIELD = re.compile(r"^(?:data ?file:|ElementDataFile *=) *(.+?)\s*$", re.M)


def hash_input(path: Path) -> str:
    """Return a SHA-256 digest of the bytes of every file that a reader of `path` depends on.

    Modification times and the names of a directory's files do not affect the digest.

    Args:
        path: A file, a zip archive, a directory, a DICOMDIR, a detached NRRD or MetaImage header, or one DICOM file,
            which stands for its series.
    """
    try:
        digests = sorted(_hash_file(file) for file in _list_input_files(path))
        if path.is_file():
            digests.append(_hash_file(path) if len(digests) > 1 else b"")  # it selects one series of several
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {str(error.strerror).lower()}.") from error
    return hashlib.sha256(b"".join(digests)).hexdigest()


def _list_input_files(path: Path) -> list[Path]:
    if path.is_dir():
        return list_dicom_files(path) or [file for file in path.rglob("[!.]*") if file.is_file()]
    if is_dicom_file(path):
        return list_dicom_files(path)
    if path.suffix.lower() not in _DETACHED_HEADER_SUFFIXES:
        return [path]
    field = _DATA_FILE_FIELD.search(read_header_text(path))
    if field and (path.parent / field[1]).is_file():
        return [path, path.parent / field[1]]
    return [file for file in path.parent.iterdir() if file.is_file()]  # the header has a list or a pattern of files


def _hash_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
