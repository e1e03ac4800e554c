"""Finds the DICOM files that an input path stands for. This module does not import pydicom, which is slow to load."""

import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from EviGroundLib.errors import InputError

MAX_UNZIPPED_BYTES = 8_000_000_000
MAX_ZIP_MEMBERS = 50_000

_PREAMBLE_SIZE = 128
_DICOM_MAGIC = b"DICM"
_ZIP_MAGIC = b"PK\x03\x04"
_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")  # of a file without a preamble


def is_dicom_file(path: Path) -> bool:
    """Return whether `path` is a DICOM file, with or without a preamble. Hidden files, such as macOS's ._X, are not."""
    if path.name.startswith(".") or not path.is_file():
        return False
    if path.suffix.lower() == ".dcm":
        return True
    start = _read_start(path)
    return start[_PREAMBLE_SIZE:] == _DICOM_MAGIC or (start[:2] in _FIRST_GROUPS and start[3:4] == b"\0")


def is_zip_file(path: Path) -> bool:
    """Return whether `path` is a zip archive, even a truncated one."""
    return path.is_file() and _read_start(path).startswith(_ZIP_MAGIC)


def is_dicomdir(path: Path) -> bool:
    """Return whether `path` is the index file of a DICOM medium."""
    return path.name.upper() == "DICOMDIR" and path.is_file()


def list_dicom_files(path: Path) -> list[Path]:
    """List the DICOM files below a directory or a DICOMDIR, or those in the directory of a single DICOM file."""
    if path.is_dir():
        candidates = path.rglob("*")
    elif is_dicomdir(path):
        candidates = path.parent.rglob("*")
    else:
        candidates = path.parent.glob("*")
    return sorted(filter(is_dicom_file, candidates))


@contextmanager
def unzip_if_needed(path: Path) -> Iterator[Path]:
    """Yield a temporary directory with the content of a zip archive, or `path` itself if it is no archive.

    An `InputError` raised within the block names the archive in place of the temporary directory.
    """
    if not is_zip_file(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="eviground-") as directory:
        _extract_archive(path, Path(directory))
        try:
            yield Path(directory)
        except InputError as error:
            message = str(error).replace(directory, os.fspath(path))
            raise InputError(message.replace("give any one file", "unzip it and give any one file")) from error


def _extract_archive(path: Path, directory: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            if len(members) > MAX_ZIP_MEMBERS or sum(member.file_size for member in members) > MAX_UNZIPPED_BYTES:
                limit = f"{MAX_ZIP_MEMBERS:,} files and {MAX_UNZIPPED_BYTES // 10**9} GB"
                raise InputError(f"{path} holds more than the limit of {limit}; unzip the series to use.")
            if any(member.flag_bits & 1 for member in members):
                raise InputError(f"{path} is protected by a password; unzip it first.")
            for index, member in enumerate(members):
                name = PurePosixPath(member.filename.replace("\\", "/")).name
                if name.startswith("."):
                    continue
                # Members are renamed, so that their own names can neither collide nor leave the directory.
                suffix = ".dcm" if name.lower().endswith(".dcm") else ""
                with archive.open(member) as source, (directory / f"file {index + 1}{suffix}").open("wb") as target:
                    shutil.copyfileobj(source, target)
    except (EOFError, NotImplementedError, OSError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} cannot be unzipped: {error}.") from error


def _read_start(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_PREAMBLE_SIZE + len(_DICOM_MAGIC))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {str(error.strerror).lower()}.") from error
