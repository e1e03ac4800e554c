"""Saves a study into a directory. `docs/study.md` gives the format."""

import hashlib
import itertools
import json
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from EviGroundLib.core.codec import decode, encode
from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Volume
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.study.analysis_storage import build_analysis_files, encode_analysis, write_mask_files
from EviGroundLib.study.files import (
    ANATOMY_FILE,
    CANDIDATES_FILE,
    EMBEDDED_FILES,
    EMBEDDED_PET_FILE,
    EMBEDDED_SCAN_FILE,
    EVIDENCE_FILE,
    LESIONS_FILE,
    MASK_FILES,
    ORIGINAL_FILE,
    REFERENCE_FILE,
)
from EviGroundLib.study.history import Change, can_replace_history, get_timestamp
from EviGroundLib.study.reading import open_record
from EviGroundLib.study.record import Study
from EviGroundLib.study.schema import FORMAT_VERSION, STUDY_SCHEMA
from EviGroundLib.study.segments import build_evidence_segments, build_reference_segments
from EviGroundLib.study.source import ScanSource
from EviGroundLib.study.transaction import (
    RECORD_FILE,
    ConcurrentEditError,
    DirectorySnapshot,
    begin_transaction,
    require_writable,
)
from EviGroundLib.version import __version__


@dataclass(frozen=True)
class _StoredStudy:
    """What a save needs to know of a study that is already on disk."""

    snapshot: DirectorySnapshot
    history: tuple[Change, ...] = ()
    run_id: str | None = None
    owned_files: frozenset[str] = field(default_factory=frozenset)
    """The files that a save wrote and that nobody has changed since. Any other file belongs to the user."""


def save_study(
    study: Study,
    folder: Path | str,
    embed: Volume | None = None,
    embed_pet: Volume | None = None,
    *,
    source_study_directory: Path | None = None,
) -> Study:
    """Write a study. One that is already in the directory is replaced, unless that would lose someone's work.

    Args:
        study: The study to write.
        folder: The study directory, which may be absent or empty.
        embed: The CT, to keep a copy of it in the study.
        embed_pet: The PET, likewise.
        source_study_directory: A study of the same run, whose anatomy file is copied instead of written again.

    Returns:
        The study as it is stored, which refers to the embedded scans.

    Raises:
        InputError: The directory holds other files and no study.
        StorageError: The files could not be written, or the stored study has changes that `study` lacks.
    """
    directory = Path(folder).resolve()
    require_writable(directory)
    study = _refer_to_embedded_scans(study, directory, embed, embed_pet)
    stored = _read_stored_study(directory)
    if not can_replace_history(study.history, stored.history):
        raise ConcurrentEditError(directory)

    segments_by_file = build_analysis_files(study.analysis) | {
        EVIDENCE_FILE: build_evidence_segments(study),
        REFERENCE_FILE: build_reference_segments(study),
        ORIGINAL_FILE: _get_original_segments(study),
    }
    required_files = {name for name, segments in segments_by_file.items() if segments}
    required_files |= {name for name in EMBEDDED_FILES if _refers_to(study, directory / name)}
    anatomy_source = stored if source_study_directory is None else _read_stored_study(source_study_directory)

    with begin_transaction(stored.snapshot, sorted(stored.owned_files - required_files)) as staging_directory:
        # The anatomy takes longest to write, and is the same throughout a run.
        if anatomy_source.run_id == study.analysis.run_id and ANATOMY_FILE in anatomy_source.owned_files:
            del segments_by_file[ANATOMY_FILE]
            shutil.copyfile(anatomy_source.snapshot.get_path(ANATOMY_FILE), staging_directory / ANATOMY_FILE)
        write_mask_files(segments_by_file, staging_directory)
        file_hashes = {path.name: _hash_bytes(path.read_bytes()) for path in sorted(staging_directory.iterdir())}
        for file_name, volume in ((EMBEDDED_SCAN_FILE, embed), (EMBEDDED_PET_FILE, embed_pet)):
            if volume:
                write_volume_file(volume, staging_directory / file_name)
        _back_up_user_files(stored, staging_directory)
        record = _encode_study(study, directory) | {"files": file_hashes}
        record_text = json.dumps(record, indent=1, ensure_ascii=False)
        (staging_directory / RECORD_FILE).write_text(record_text, encoding="utf-8", errors="backslashreplace")
    return study


def _refer_to_embedded_scans(study: Study, directory: Path, scan: Volume | None, pet: Volume | None) -> Study:
    if scan:
        study = replace(study, scan=replace(study.scan, path=directory / EMBEDDED_SCAN_FILE))
    if pet and study.pet:
        study = replace(study, pet=replace(study.pet, path=directory / EMBEDDED_PET_FILE))
    if study.scan.path is None or (study.pet and study.pet.path is None):
        raise InputError("The scan is in no file, so it has to be embedded in the study.")
    return study


def _refers_to(study: Study, path: Path) -> bool:
    prior_scan = study.analysis.prior.scan if study.analysis.prior else None
    return any(source and source.path == path for source in (study.scan, study.pet, prior_scan))


def _read_stored_study(directory: Path) -> _StoredStudy:
    snapshot = DirectorySnapshot.read(directory)
    if not snapshot.record:
        return _StoredStudy(snapshot)
    with open_record(snapshot) as record:
        sources = [record["inputs"]["scan"], record["inputs"]["pet"]]
        embedded_files = [source["path"] for source in sources if source and source["path"] in EMBEDDED_FILES]
        return _StoredStudy(
            snapshot=snapshot,
            history=decode(tuple[Change, ...], record["history"], STUDY_SCHEMA),
            run_id=record.get("run_id"),
            owned_files=frozenset([*_find_owned_mask_files(record, snapshot), *embedded_files]),
        )


def _find_owned_mask_files(record: dict[str, Any], snapshot: DirectorySnapshot) -> Iterable[str]:
    if record["format_version"] == 1:  # it has no hashes, but its record tells which optional files it wrote
        optional_files = {
            REFERENCE_FILE: record["references"],
            ORIGINAL_FILE: record["originals"],
            LESIONS_FILE: record["pet"],
        }
        return [ANATOMY_FILE, CANDIDATES_FILE, EVIDENCE_FILE, *filter(optional_files.get, optional_files)]
    return [
        name for name in MASK_FILES if name in record["files"] and _hash_file(snapshot, name) == record["files"][name]
    ]


def _back_up_user_files(stored: _StoredStudy, staging_directory: Path) -> None:
    """Keep each file of the user's that this save would overwrite, as `user-1-NAME`, `user-2-NAME` and so on."""
    directory = stored.snapshot.directory
    for staged_path in list(staging_directory.iterdir()):
        user_path = directory / staged_path.name
        if user_path.is_file() and user_path.name not in stored.owned_files:
            backup_names = (f"user-{number}-{user_path.name}" for number in itertools.count(1))
            backup_name = next(name for name in backup_names if not (directory / name).exists())
            shutil.copyfile(user_path, staging_directory / backup_name)


def _encode_study(study: Study, directory: Path) -> dict[str, Any]:
    supplied_references = [
        {"id": reference.id, "name": reference.name, "sha256": _hash_bytes(reference.mask.array.tobytes())}
        for reference in study.original_references
    ]
    record = {
        "format_version": FORMAT_VERSION,
        "eviground_version": __version__,
        "saved": get_timestamp(),  # so that no two saves have the same record
        "inputs": {
            "scan": _encode_source(study.scan, directory),
            "pet": _encode_source(study.pet, directory),
            "report": {"text": study.report, "sha256": _hash_bytes(study.report.encode(errors="replace"))},
            "references": supplied_references,
            "files_sha256": study.input_files_hash,
        },
        "sentences": encode(study.sentences, STUDY_SCHEMA),
        "unreported": encode(study.unreported, STUDY_SCHEMA),
        "references": {reference.id: reference.name for reference in study.references},
        "originals": {segment.id: segment.name for segment in _get_original_segments(study)},
        "reviews": encode(study.reviews, STUDY_SCHEMA),
        "links": study.reference_assignments,
        "history": encode(study.history, STUDY_SCHEMA),
        **encode_analysis(study.analysis),
    }
    if study.analysis.prior:
        record["prior"]["scan"] = _encode_source(study.analysis.prior.scan, directory)
    return record


def _get_original_segments(study: Study) -> list[Segment]:
    """Return the preserved predictions, and the supplied version of each reference that has been corrected."""
    current_masks = {reference.id: reference.mask for reference in study.references}
    corrected = [
        original for original in study.original_references if current_masks.get(original.id) is not original.mask
    ]
    return [*study.predictions, *corrected]


def _encode_source(source: ScanSource | None, directory: Path) -> dict[str, str] | None:
    """Store the path relative to the study, so that both can move together."""
    if source is None or source.path is None:
        return None
    path = source.path.resolve()
    if path.drive == directory.drive:
        path = Path(os.path.relpath(path, directory))
    return {"path": path.as_posix(), "sha256": source.sha256}


def _hash_file(snapshot: DirectorySnapshot, file_name: str) -> str | None:
    try:
        return _hash_bytes(snapshot.get_path(file_name).read_bytes())
    except OSError:
        return None


def _hash_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
