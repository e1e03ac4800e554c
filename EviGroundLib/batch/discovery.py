"""Finds the scans in a plain directory, and the reports, masks and PET that belong to each."""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from EviGroundLib.datasets.ct_rate import find_ct_rate_root
from EviGroundLib.datasets.discovery import is_rex_dataset
from EviGroundLib.datasets.manifest import find_manifest
from EviGroundLib.imaging.io.autopet import find_companion_files
from EviGroundLib.imaging.io.volume_files import VOLUME_FILE_SUFFIXES
from EviGroundLib.language.files import REPORT_SUFFIXES, UNSUPPORTED_REPORT_SUFFIXES, is_dicom_report
from EviGroundLib.study import is_study

STUDIES_DIRECTORY = "eviground-studies"
"""Where a worklist keeps the studies of a directory of scans."""
BATCH_FILE = "batch.json"
_SCAN_SUFFIXES = (*VOLUME_FILE_SUFFIXES, ".zip")
_DOCUMENT_SUFFIXES = (*REPORT_SUFFIXES, *UNSUPPORTED_REPORT_SUFFIXES)
_MASK_NAME = re.compile("seg|mask|label|reference|rtstruct", re.IGNORECASE)
_PET_NAME = re.compile(r"(?:.*[._ -])?(?:pet|pt|suv)", re.IGNORECASE)
_NON_REPORT_NAME = re.compile("readme|licen[cs]e|changelog|autorun|index", re.IGNORECASE)
_COMPANION_WORDS = ("report", "seg", "mask", "label", "reference", "rtstruct", "sr.", "pet", "suv")
_MAX_REPORT_DIRECTORY_SIZE = 10  # a directory with more files is a series, which is not searched for DICOM reports


@dataclass(frozen=True, kw_only=True)
class ScanFiles:
    entry: Path
    """The item of the searched directory: the scan, or a directory that holds it."""
    scan: Path
    reports: tuple[Path, ...] = ()
    masks: tuple[Path, ...] = ()
    pet: Path | None = None
    lesions: Path | None = None


def get_stem(path: Path) -> str:
    """Return the name of a directory, or that of a file without its suffix, which may be `.nii.gz`."""
    name = path.resolve().name
    return name.removesuffix(".gz").rsplit(".", 1)[0] if path.is_file() else name


def remove_scan_suffix(name: str) -> str:
    return next((name[: -len(suffix)] for suffix in _SCAN_SUFFIXES if name.lower().endswith(suffix)), name)


def is_mask_file(path: Path) -> bool:
    """Decide by the name alone."""
    return bool(_MASK_NAME.search(path.name)) and path.suffix.lower() not in _DOCUMENT_SUFFIXES and path.is_file()


def is_scan_file(path: Path) -> bool:
    return path.name.lower().endswith(_SCAN_SUFFIXES) and not path.name.startswith(".") and not is_mask_file(path)


def is_report_file(path: Path) -> bool:
    """Include the formats that `load_report` refuses, so that such a report fails instead of being ignored."""
    if path.name.startswith((".", "~$")) or _NON_REPORT_NAME.match(path.name):
        return False
    return path.suffix.lower() in _DOCUMENT_SUFFIXES or is_dicom_report(path)


def is_dataset(directory: Path) -> bool:
    return is_rex_dataset(directory) or bool(find_ct_rate_root(directory) or find_manifest(directory))


def is_batch(directory: Path) -> bool:
    return (directory / BATCH_FILE).is_file()


def find_scans(directory: Path) -> Iterator[ScanFiles]:
    """Yield each scan file, DICOM directory, and directory with the files of one scan."""
    names = sorted(path.name for path in directory.glob("[!.]*") if path.name != STUDIES_DIRECTORY)
    companions: set[Path] = set()
    for entry in sorted((directory / name for name in names), key=lambda path: remove_scan_suffix(path.name)):
        is_case_directory = entry.is_dir() and not is_study(entry) and not is_batch(entry)
        if entry in companions or not (is_case_directory or is_scan_file(entry)):
            continue
        siblings = [directory / name for name in _list_companion_names(remove_scan_suffix(entry.name), names)]
        scan_files = _group_files(entry, siblings)
        companions.update([scan_files.pet] if scan_files.pet else [])
        yield scan_files


def find_unmatched_files(directory: Path, scans: Iterable[ScanFiles]) -> list[Path]:
    """Return the reports and masks directly in `directory` that belong to none of `scans`."""
    matched = {path for scan in scans for path in (*scan.reports, *scan.masks)}
    unmatched = [path for path in sorted(directory.glob("[!.]*")) if path not in matched and path.is_file()]
    return [path for path in unmatched if is_report_file(path) or is_mask_file(path)]


def _list_companion_names(scan_name: str, sorted_names: Sequence[str]) -> Iterator[str]:
    """`case1.txt` and `case1_seg.nii` belong to `case1`; `case10.txt` and `case1_2.txt` do not."""
    following_names = sorted_names[bisect.bisect_left(sorted_names, scan_name) :]
    for name in itertools.takewhile(lambda name: name.startswith(scan_name), following_names):
        rest = name.removeprefix(scan_name).lower()
        if rest in _DOCUMENT_SUFFIXES or (not rest[:1].isalnum() and rest.lstrip("._- ").startswith(_COMPANION_WORDS)):
            yield name


def _group_files(entry: Path, siblings: Sequence[Path]) -> ScanFiles:
    children = sorted(entry.glob("[!.]*"))
    reports = [*filter(is_report_file, siblings), *_find_reports(entry)]
    masks = [path for path in (*siblings, *children) if is_mask_file(path) and path not in reports]
    autopet_files = find_companion_files(entry)
    if autopet_files.pet:
        return ScanFiles(
            entry=entry,
            scan=autopet_files.ct,
            reports=tuple(reports),
            pet=autopet_files.pet,
            lesions=autopet_files.lesions,
        )
    images = [path for path in (*siblings, *children) if is_scan_file(path) or path.is_dir()]
    pet = next((path for path in images if _PET_NAME.fullmatch(remove_scan_suffix(path.name))), None)
    scan_files = [path for path in children if is_scan_file(path) and path != pet]
    return ScanFiles(
        entry=entry,
        scan=scan_files[0] if len(scan_files) == 1 else entry,
        reports=tuple(reports),
        masks=tuple(masks),
        pet=pet,
    )


def _find_reports(case_directory: Path) -> Iterator[Path]:
    for directory, _, file_names in sorted(case_directory.walk()):
        for name in sorted(file_names):
            has_report_name = name.lower().endswith(_DOCUMENT_SUFFIXES) or re.search("report|sr", name, re.IGNORECASE)
            if (has_report_name or len(file_names) <= _MAX_REPORT_DIRECTORY_SIZE) and is_report_file(directory / name):
                yield directory / name
