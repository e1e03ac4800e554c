"""Recognizes the layout of a dataset, and lists its cases."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from EviGroundLib.datasets.case import Case, PendingCase
from EviGroundLib.datasets.case_directories import is_case_directory, read_case_directory
from EviGroundLib.datasets.ct_rate import find_ct_rate_root, read_ct_rate
from EviGroundLib.datasets.manifest import find_manifest, list_manifest_cases
from EviGroundLib.datasets.rex import REX_INDEX_FILE_NAME, read_rex
from EviGroundLib.errors import InputError

ErrorCallback = Callable[[str, InputError], None]


def find(path: Path, ct_rate: Path | None = None, on_error: ErrorCallback | None = None) -> list[Case]:
    """List the cases of a dataset.

    Args:
        path: CT-RATE, ReXGroundingCT, a manifest or its directory, or a directory of studies or labeled cases.
        ct_rate: The directory with ReXGroundingCT's scans. By default, a CT-RATE inside or next to `path`.
        on_error: Called with the name and the error of each case whose own rows or directory are invalid. That case
            is then skipped. By default, the error is raised.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    pending_cases = _list_cases(path.parent if path.name == REX_INDEX_FILE_NAME else path, ct_rate)
    if not pending_cases:
        raise InputError(
            f"{path} has no case with a scan. Give CT-RATE, ReXGroundingCT, a manifest or a directory of studies."
        )
    cases = []
    for name, read_case in pending_cases:
        try:
            cases.append(read_case())
        except InputError as error:
            if on_error is None:
                raise
            on_error(name, error)
    return cases


def is_rex_dataset(path: Path) -> bool:
    """Return whether `path` is ReXGroundingCT's directory or its index file."""
    return path.name == REX_INDEX_FILE_NAME or (path / REX_INDEX_FILE_NAME).is_file()


def _list_cases(path: Path, ct_rate: Path | None) -> list[PendingCase]:
    if path.is_file():
        return list_manifest_cases(path)
    if is_rex_dataset(path):
        return _wrap_cases(read_rex(path, read_ct_rate(_find_rex_scans(path, ct_rate))))
    ct_rate_root = find_ct_rate_root(path)
    if ct_rate_root:
        return _wrap_cases(read_ct_rate(ct_rate_root))
    manifest = find_manifest(path)
    if manifest:
        return list_manifest_cases(manifest)
    directories = filter(is_case_directory, [path, *sorted(path.iterdir())])
    return [(directory.name, partial(read_case_directory, directory)) for directory in directories]


def _find_rex_scans(rex_directory: Path, ct_rate: Path | None) -> Path:
    default_directories = [rex_directory, rex_directory / "CT-RATE", rex_directory.resolve().parent / "CT-RATE"]
    directories = [ct_rate] if ct_rate else default_directories
    for directory in directories:
        root = find_ct_rate_root(directory)
        if root:
            return root
    raise InputError(f"ReXGroundingCT's scans are in CT-RATE, which is not at {directories[-1]}.")


def _wrap_cases(cases: list[Case]) -> list[PendingCase]:
    return [(case.name, partial(lambda loaded_case: loaded_case, case)) for case in cases]
