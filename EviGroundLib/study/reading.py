"""Opens a study directory, and the scans that it refers to."""

import functools
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from EviGroundLib.core.codec import decode
from EviGroundLib.core.measurements import Point
from EviGroundLib.core.verdicts import VerifiedSentence
from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.imaging.io.scans import hash_voxels, read_ct, read_pet
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.study.analysis import ScanAnalysis
from EviGroundLib.study.analysis_storage import decode_grid, read_analysis, read_masks
from EviGroundLib.study.files import CANDIDATES_FILE, EMBEDDED_FILES, ORIGINAL_FILE, REFERENCE_FILE
from EviGroundLib.study.history import Change, Review
from EviGroundLib.study.migrations import migrate_record
from EviGroundLib.study.record import Study
from EviGroundLib.study.schema import FORMAT_VERSION, STUDY_SCHEMA
from EviGroundLib.study.source import ScanSource
from EviGroundLib.study.transaction import RECORD_FILE, DirectorySnapshot


class MissingScanError(InputError):
    """The study is intact, but its scan is no longer at the stored path."""


def open_study(folder: Path | str) -> Study:
    """Read a study of any released format. `open_scan` reads the voxels of its scan.

    Args:
        folder: The study directory.

    Raises:
        InputError: The directory holds no study, or a damaged one.
    """
    directory = Path(folder).resolve()
    while True:  # until no save has happened between reading the record and reading the masks
        snapshot = DirectorySnapshot.read(directory)
        pending_files = set(snapshot.pending_directory.glob("*"))
        try:
            study = _read_study(snapshot)
        except InputError:
            is_unchanged = DirectorySnapshot.read(directory) == snapshot
            if is_unchanged and pending_files == set(snapshot.pending_directory.glob("*")):
                raise
        else:
            if DirectorySnapshot.read(directory).record == snapshot.record:
                return study


@contextmanager
def open_record(snapshot: DirectorySnapshot) -> Iterator[dict[str, Any]]:
    """Yield the JSON record as it is stored. A missing or mistyped value in the block is reported as damage."""
    if not snapshot.record:
        raise InputError(f"{snapshot.directory} is not a study: it has no {RECORD_FILE}.")
    try:
        record = json.loads(snapshot.record)
        format_version = record["format_version"]
        if format_version not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{snapshot.directory} has the study format {format_version}; update EviGround to open it."
            )
        yield record
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{snapshot.directory / RECORD_FILE} is damaged ({error!r:.80}).") from error


def open_scan(study: Study, moved_to: Path | None = None) -> Volume:
    """Read the CT of a study from its stored path, or from `moved_to`. Raises `MissingScanError` for any other scan."""
    return _open_source("scan", study.scan, moved_to, study.analysis.grid, read_ct)


def open_pet(study: Study, moved_to: Path | None = None) -> Volume | None:
    """Read the PET of a study as `open_scan` reads its CT. None for a study without a PET."""
    if study.pet is None or study.analysis.pet is None:
        return None
    return _open_source("PET", study.pet, moved_to, study.analysis.pet.grid, read_pet)


def open_prior_scan(study: Study, moved_to: Path | None = None) -> Volume | None:
    """Read the CT of the study's prior. None without a prior, and for the prior of a study of format 1."""
    prior = study.analysis.prior
    if prior is None or prior.scan is None:
        return None
    return _open_source("prior scan", prior.scan, moved_to, None, read_ct)


def _open_source(
    description: str, source: ScanSource, moved_to: Path | None, grid: Grid | None, read: Callable[[Path], Volume]
) -> Volume:
    path = moved_to or source.path
    if path and path.name in EMBEDDED_FILES:
        path = DirectorySnapshot.read(path.parent).get_path(path.name)
    if path is None or not path.exists():
        raise MissingScanError(f"The study's {description} is no longer at {path}.")
    try:
        scan = read(path)
    except InputError as error:
        raise MissingScanError(str(error)) from error
    grid = grid or scan.grid
    if not scan.grid.matches(grid) or hash_voxels(scan) != source.sha256:
        raise MissingScanError(f"{path} is not the {description} that this study was made from.")
    return replace(scan, grid=grid)


def _read_study(snapshot: DirectorySnapshot) -> Study:
    with open_record(snapshot) as record:
        migrate_record(record, _create_centroid_reader(record, snapshot))
        inputs = record["inputs"]
        analysis = _resolve_prior_path(read_analysis(record, snapshot.get_path), snapshot.directory)
        references = _read_named_segments(record["references"], snapshot.get_path(REFERENCE_FILE), analysis.grid)
        originals = _read_named_segments(record["originals"], snapshot.get_path(ORIGINAL_FILE), analysis.grid)
        original_references = tuple((references | originals)[entry["id"]] for entry in inputs["references"])
        study = Study(
            scan=_resolve_source(decode(ScanSource, inputs["scan"]), snapshot.directory),
            pet=_resolve_source(decode(ScanSource, inputs["pet"]), snapshot.directory) if inputs["pet"] else None,
            input_files_hash=decode(str, inputs["files_sha256"]) if inputs.get("files_sha256") else None,
            analysis=analysis,
            report=decode(str, inputs["report"]["text"]),
            history=decode(tuple[Change, ...], record["history"], STUDY_SCHEMA),
            sentences=decode(tuple[VerifiedSentence, ...], record["sentences"], STUDY_SCHEMA),
            unreported=decode(tuple[VerifiedSentence, ...], record["unreported"], STUDY_SCHEMA),
            references=tuple(references.values()),
            original_references=original_references,
            predictions=tuple(segment for segment in originals.values() if segment not in original_references),
            reviews=decode(tuple[Review, ...], record["reviews"], STUDY_SCHEMA),
            reference_assignments=decode(dict[str, str | None], record["links"]),
        )
        _validate_study(study)
    return study


def _validate_study(study: Study) -> None:
    for finding in study.findings():
        for candidate_id in finding.candidate_ids:
            if candidate_id not in study.analysis.masks:
                raise KeyError(candidate_id)
    if not study.history:
        raise ValueError("history is empty")


def _create_centroid_reader(record: dict[str, Any], snapshot: DirectorySnapshot) -> Callable[[str], Point]:
    @functools.cache
    def read_candidate_masks() -> dict[str, Mask]:
        candidate_ids = [candidate["id"] for candidate in record["candidates"]]
        return read_masks(snapshot.get_path(CANDIDATES_FILE), decode_grid(record["grid"]), candidate_ids)

    def read_centroid(candidate_id: str) -> Point:
        mask = read_candidate_masks()[candidate_id]
        if not mask.voxel_count:
            raise ValueError(f"the mask of {candidate_id} is empty")
        return tuple(mask.centroid_lps.tolist())

    return read_centroid


def _read_named_segments(stored_names: Any, path: Path, grid: Grid) -> dict[str, Segment]:
    names = decode(dict[str, str], stored_names)
    masks = read_masks(path, grid, list(names))
    return {segment_id: Segment(segment_id, name, masks[segment_id]) for segment_id, name in names.items()}


def _resolve_source(source: ScanSource, directory: Path) -> ScanSource:
    return replace(source, path=(directory / source.path).resolve()) if source.path else source


def _resolve_prior_path(analysis: ScanAnalysis, directory: Path) -> ScanAnalysis:
    prior = analysis.prior
    if prior is None or prior.scan is None:
        return analysis
    return replace(analysis, prior=replace(prior, scan=_resolve_source(prior.scan, directory)))
