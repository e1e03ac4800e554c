"""The output directory of a batch. Its studies are the only record of progress, so a killed batch resumes exactly."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from EviGroundLib.batch.cohort import BatchCase
from EviGroundLib.batch.discovery import BATCH_FILE, is_batch
from EviGroundLib.core.codec import decode
from EviGroundLib.errors import InputError, StorageError
from EviGroundLib.imaging.io.fingerprints import hash_input
from EviGroundLib.models.selection import format_model_names, get_model_version
from EviGroundLib.pipeline.editing import hash_report
from EviGroundLib.resources import get_resource_path
from EviGroundLib.study import is_study
from EviGroundLib.study.history import Action, Change, has_user_edits
from EviGroundLib.study.reading import open_record
from EviGroundLib.study.schema import STUDY_SCHEMA
from EviGroundLib.study.transaction import RECORD_FILE, DirectorySnapshot


def prepare_output_directory(directory: Path, model_ids: Sequence[str]) -> None:
    """Create the directory, or check that it was started with the same models, which one summary must not mix."""
    versions = sorted(map(get_model_version, [str(get_resource_path("Models")), *model_ids]))
    try:
        if directory.exists() and not is_batch(directory) and any(directory.iterdir()):
            raise InputError(f"{directory} is neither empty nor from 'eviground batch'; choose a new directory.")
        if not any(map(is_study, directory.glob("*"))):
            directory.mkdir(parents=True, exist_ok=True)
            record = {"models": format_model_names(model_ids), "versions": versions}
            (directory / BATCH_FILE).write_text(json.dumps(record), encoding="utf-8")
            return
        record = json.loads((directory / BATCH_FILE).read_bytes())
        if record["versions"] != versions:
            raise InputError(
                f"{directory} was started with other models or weights ({record['models']}); choose a new directory."
            )
    except OSError as error:
        raise StorageError(f"{directory} cannot be written: {str(error.strerror).lower()}.") from error
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{directory / BATCH_FILE} is damaged; choose a new directory.") from error


def get_scan_copy_path(item: BatchCase, output_directory: Path) -> Path:
    """Return where to keep a scan whose own file has to be corrected as it is read."""
    return output_directory / "@scans" / f"{item.get_study_directory('scan', output_directory).name}.nrrd"


def hash_case_files(item: BatchCase) -> str:
    """Hash the content of every input of a case but its reports."""
    prior_record = item.prior / RECORD_FILE if item.prior else None
    paths = [item.case.ct, *item.case.masks, *item.references, item.pet, item.lesions, prior_record]
    return hashlib.sha256(" ".join(hash_input(path) if path else "-" for path in paths).encode()).hexdigest()


def is_study_current(directory: Path, report: str | None, input_files_hash: str) -> bool:
    """Return whether the study in `directory` was made from these files and this report.

    Raises:
        InputError: The study is damaged, or is out of date but has been edited.
    """
    with open_record(DirectorySnapshot.read(directory)) as record:
        history = decode(tuple[Change, ...], record["history"], STUDY_SCHEMA)
        stored_hash = record["inputs"].get("files_sha256")
    report_hashes = {change.after for change in history if change.action is Action.RUN}
    is_current = stored_hash == input_files_hash and (report is None or hash_report(report) in report_hashes)
    if not is_current and has_user_edits(history):
        raise InputError(
            f"{directory} holds people's work, but its scan, masks or report differ; it was left as it is."
        )
    return is_current
