"""Lists the cases of a directory of studies, a directory of scans, or a dataset."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from EviGroundLib import datasets
from EviGroundLib.batch.cohort import get_case_report
from EviGroundLib.batch.discovery import STUDIES_DIRECTORY, ScanFiles, find_scans, is_batch, is_dataset, is_scan_file
from EviGroundLib.datasets.discovery import is_rex_dataset
from EviGroundLib.errors import EviGroundError, InputError
from EviGroundLib.language import load_report
from EviGroundLib.study import is_study
from EviGroundLib.study.summary import ReviewStatus, StudySummary
from EviGroundLib.viewer.autosave import get_default_study_directory
from EviGroundLib.viewer.case import Case, add_pet, read_case


@dataclass(eq=False)
class WorklistItem:
    name: str
    study_directory: Path  # which may not exist yet
    read_inputs: Callable[[], tuple[Case, str]] | None = None  # gives the case and the report to make that study from
    status: ReviewStatus = ReviewStatus.NEW
    verdicts: set[str] = field(default_factory=set)
    discrepancy_score: float = 0

    def set_summary(self, summary: StudySummary) -> None:
        self.status = summary.status
        self.verdicts = summary.verdicts
        self.discrepancy_score = summary.discrepancy_score

    def load_summary(self) -> None:
        try:
            if is_study(self.study_directory):
                self.set_summary(StudySummary.read(self.study_directory))
        except EviGroundError:
            self.status = ReviewStatus.DAMAGED


def list_items(path: Path) -> list[WorklistItem]:
    """List the cases at `path` by name, or those of a batch with the most discrepant first."""
    root = path if path.is_dir() else path.parent
    is_writable = os.access(root, os.W_OK)
    studies_directory = (
        root / STUDIES_DIRECTORY if is_writable else get_default_study_directory() / root.resolve().name
    ).resolve()
    if path.is_dir() and not is_dataset(path):
        items = [WorklistItem(entry.name, entry.resolve()) for entry in path.iterdir() if is_study(entry)]
        if not is_batch(path):
            items += [_build_scan_item(files, studies_directory) for files in find_scans(path)]
        items.sort(key=lambda item: item.name)
    else:
        items = [_build_dataset_item(case, studies_directory) for case in datasets.find(path)]
    if not items:
        raise InputError(f"{path} holds no study, scan or dataset.")
    for item in items:
        item.load_summary()
    return sorted(items, key=lambda item: -item.discrepancy_score) if is_batch(path) else items


def is_worklist(path: Path) -> bool:
    """Return whether `path` holds cases, as opposed to being one scan or one DICOM series."""
    if not path.is_dir():
        return path.suffix.lower() in (".csv", ".xlsx") or is_rex_dataset(path)
    has_cases = any(is_study(entry) or is_scan_file(entry) for entry in path.iterdir())
    return has_cases or is_dataset(path) or (path / STUDIES_DIRECTORY).is_dir()


def _build_scan_item(files: ScanFiles, studies_directory: Path) -> WorklistItem:
    def read_inputs() -> tuple[Case, str]:
        case = read_case(files.scan, files.masks)
        if files.pet and not case.pet:
            case = add_pet(case, files.pet, files.lesions)
        return case, load_report(files.reports[0]) if files.reports else ""

    return WorklistItem(files.entry.name, studies_directory / files.entry.name, read_inputs)


def _build_dataset_item(source: datasets.Case, studies_directory: Path) -> WorklistItem:
    def read_inputs() -> tuple[Case, str]:
        scan = source.read_scan()
        references = tuple(source.read_references(scan.grid))
        return Case(name=source.name, scan=scan, path=source.ct.resolve(), references=references), get_case_report(
            source
        )

    directory_name = source.name.replace("/", "_").replace("\\", "_").lstrip(".")
    return WorklistItem(source.name, studies_directory / directory_name, read_inputs)
