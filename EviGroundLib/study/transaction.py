"""Replaces the files of a study in one step, which neither a killed process nor a second writer can leave half done.

A save is written into a hidden staging directory. It is committed when that is renamed to `.after-DIGEST`, where DIGEST
is the hash of the record that it replaces; only one writer can take that name. The files then move into the study
directory, the record last. Until all have moved, readers look in the commit directory first, and the next writer
finishes the move.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from EviGroundLib.errors import InputError, StorageError

RECORD_FILE = "study.json"
_COMMIT_PREFIX = ".after-"
_DELETION_LIST_FILE = "obsolete"  # it stays in the commit directory, and so keeps that name taken


class ConcurrentEditError(StorageError):
    """The stored study has changes that the study being saved lacks."""

    def __init__(self, directory: Path) -> None:
        super().__init__(f"{directory} holds changes by someone else, which saving there would undo.")


@dataclass(frozen=True)
class DirectorySnapshot:
    """The content of a study directory at one moment."""

    directory: Path
    record: bytes
    """Empty if the directory holds no study."""
    pending_directory: Path
    """The commit directory, whose files may not have moved yet."""

    @classmethod
    def read(cls, directory: Path) -> DirectorySnapshot:
        while True:  # until no record has moved between the reads
            record = _read_if_present(directory / RECORD_FILE)
            pending_directory = directory / _get_commit_name(record)
            pending_record = _read_if_present(pending_directory / RECORD_FILE)
            if pending_record or _read_if_present(directory / RECORD_FILE) == record:
                return cls(directory, pending_record or record, pending_directory)

    def get_path(self, file_name: str) -> Path:
        """Return the path of the current version of a file."""
        pending_path = self.pending_directory / file_name
        return pending_path if pending_path.exists() else self.directory / file_name


def is_study(directory: Path) -> bool:
    return bool(DirectorySnapshot.read(directory).record)


def list_studies(directory: Path) -> list[Path]:
    """Return `directory` if it is a study, or else its subdirectories that are."""
    if is_study(directory):
        return [directory]
    return [path for path in sorted(directory.glob("*")) if is_study(path)]


def require_writable(directory: Path) -> None:
    """Raise `InputError` unless `directory` is absent, empty or a study."""
    if not directory.exists() or is_study(directory):
        return
    if not directory.is_dir() or any(not path.name.startswith(_COMMIT_PREFIX) for path in directory.iterdir()):
        raise InputError(f"{directory} exists and is not a study; choose a new or empty directory.")


@contextmanager
def begin_transaction(snapshot: DirectorySnapshot, files_to_delete: list[str]) -> Iterator[Path]:
    """Yield a staging directory for the new record and the changed files, and commit it on exit.

    Raises:
        ConcurrentEditError: Another writer has saved since `snapshot` was read.
        StorageError: The files could not be written.
    """
    directory = snapshot.directory
    is_new_directory = not directory.exists()
    commit_directory = directory / _get_commit_name(snapshot.record)
    staging_directory = commit_directory.with_name(f"{commit_directory.name}-{uuid.uuid4().hex}")
    try:
        _apply_commit(snapshot.pending_directory)
        _release_commit_name(commit_directory, snapshot)
        staging_directory.mkdir(parents=True)
        yield staging_directory
        (staging_directory / _DELETION_LIST_FILE).write_text("\n".join(files_to_delete), encoding="utf-8")
        _flush_files(staging_directory)
        stale_directories = list(directory.glob(f"{_COMMIT_PREFIX}*"))  # listed now, so none belongs to a later save
        if _read_if_present(directory / RECORD_FILE) != snapshot.record:
            raise ConcurrentEditError(directory)
        staging_directory.rename(commit_directory)
    except OSError as error:
        if DirectorySnapshot.read(directory).record != snapshot.record:
            raise ConcurrentEditError(directory) from error
        raise StorageError(f"The study could not be saved in {directory}: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
        if is_new_directory:
            with suppress(OSError):
                directory.rmdir()  # succeeds only if it is empty
    with suppress(OSError):  # the save is committed; Windows can refuse to replace a file that is being read
        _apply_commit(commit_directory)
    # In reverse order, a slow writer's staging directory is deleted before the commit name that it needs becomes free.
    for path in sorted(stale_directories, reverse=True):
        if path != commit_directory:
            shutil.rmtree(path, ignore_errors=True)


def _release_commit_name(commit_directory: Path, snapshot: DirectorySnapshot) -> None:
    """Delete an applied commit of the same name, which exists only if the user restored an earlier record.

    The order of the conditions matters, because another writer can take the name at any time.
    """
    if (
        commit_directory.exists()
        and not (commit_directory / RECORD_FILE).exists()
        and _read_if_present(snapshot.directory / RECORD_FILE) == snapshot.record
    ):
        shutil.rmtree(commit_directory, ignore_errors=True)


def _flush_files(directory: Path) -> None:
    for path in directory.iterdir():
        with path.open("rb+") as file:
            os.fsync(file.fileno())


def _apply_commit(commit_directory: Path) -> None:
    if not (commit_directory / RECORD_FILE).exists():
        return
    study_directory = commit_directory.parent
    for file_name in _read_if_present(commit_directory / _DELETION_LIST_FILE).decode().split():
        (study_directory / Path(file_name).name).unlink(missing_ok=True)
    for path in sorted(commit_directory.iterdir(), key=lambda path: path.name == RECORD_FILE):
        if path.name != _DELETION_LIST_FILE:
            with suppress(FileNotFoundError):  # another writer has moved it
                path.replace(study_directory / path.name)


def _get_commit_name(record: bytes) -> str:
    return _COMMIT_PREFIX + hashlib.sha256(record).hexdigest()[:16]


def _read_if_present(path: Path) -> bytes:
    try:
        return path.read_bytes() if path.is_file() else b""
    except FileNotFoundError:  # another writer has just moved it
        return b""
