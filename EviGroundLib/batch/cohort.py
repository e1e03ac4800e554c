"""The scans of a batch, each with the reports to verify against it."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from EviGroundLib import datasets
from EviGroundLib.batch.discovery import (
    ScanFiles,
    find_scans,
    find_unmatched_files,
    get_stem,
    is_batch,
    is_dataset,
    is_report_file,
    remove_scan_suffix,
)
from EviGroundLib.datasets.case_directories import is_case_directory
from EviGroundLib.datasets.discovery import is_rex_dataset
from EviGroundLib.datasets.manifest import find_manifest
from EviGroundLib.datasets.report_columns import (
    PRIMARY_LABEL,
    ReportSource,
    get_report_sources,
    is_report_column,
    load_report_source,
)
from EviGroundLib.datasets.sheets import Row, read_sheet, resolve_cell_path
from EviGroundLib.errors import EviGroundError, InputError, format_terminal_message

OWN_REPORT_LABEL = "report"
"""The label of the report that a scan came with."""
_NAMING_HINT = "reports and masks are named as NAME.txt, NAME_report_LABEL.txt and NAME_seg.nii.gz"
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Failure:
    case: str
    report: str
    """The label of the report, or an empty string if the whole case failed."""
    cause: str


@dataclass(frozen=True)
class BatchCase:
    case: datasets.Case
    references: tuple[Path, ...] = ()
    """Mask files besides those of `case`."""
    reports: dict[str, str | None] = field(default_factory=dict)
    """The text of each report by its label. None stands for one that is to be generated."""
    pet: Path | None = None
    lesions: Path | None = None
    prior: Path | None = None

    def get_study_directory(self, label: str, output_directory: Path) -> Path:
        parts = [self.case.name] if label == OWN_REPORT_LABEL else [self.case.name, label]
        return output_directory / "@".join(map(_sanitize_name, parts))


@dataclass
class Cohort:
    cases: list[BatchCase] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)


@contextmanager
def record_failure(failures: list[Failure], case_name: str, label: str = "") -> Iterator[None]:
    """Append an error in the block to `failures` instead of raising it."""
    try:
        yield
    except EviGroundError as error:
        failures.append(Failure(case_name, label, format_terminal_message(error)))
    except OSError as error:
        failures.append(Failure(case_name, label, str(error)))


def get_case_report(case: datasets.Case) -> str:
    """Return the sentences that have masks or, without any, the whole report."""
    return "\n\n".join(case.sentences) or case.report


def load_cohort(
    path: Path, report_paths: Sequence[Path] = (), split: str | None = None, ct_rate: Path | None = None
) -> Cohort:
    """List the cases of a directory, a manifest or a dataset. An unusable case is listed among the failures.

    Args:
        path: The directory, the manifest or the dataset.
        report_paths: Tables or directories of further reports. With any, the cases that have none are left out.
        split: The only split to include.
        ct_rate: The directory with ReXGroundingCT's scans.
    """
    path = path.resolve()
    failures: list[Failure] = []
    cases = _remove_name_collisions(list(_list_cases(path, ct_rate and ct_rate.resolve(), failures)), failures)
    manifest = path if path.is_file() else find_manifest(path)
    if manifest and not is_rex_dataset(path):
        cases = _add_manifest_columns(cases, manifest, failures)
    if report_paths:
        names = {name for report_path in report_paths for name in _add_reports_by_name(cases, report_path, failures)}
        cases = [item for item in cases if item.case.name in names]
    cases = [item for item in cases if split in (None, item.case.split)]
    if cases:
        return Cohort(cases, failures)
    if split:
        raise InputError(f"{path} has no usable scan in the split {split}.")
    raise InputError(f"{path} has no usable scan. {failures[0].cause if failures else ''}".strip())


def _list_cases(path: Path, ct_rate: Path | None, failures: list[Failure]) -> Iterator[BatchCase]:
    is_plain_directory = path.is_dir() and not (is_dataset(path) or is_batch(path) or is_case_directory(path))
    if is_plain_directory:
        scans = [files for files in find_scans(path) if not is_case_directory(files.entry)]
        for unmatched in find_unmatched_files(path, scans):
            if is_report_file(unmatched):
                failures.append(Failure(unmatched.name, "", f"This report belongs to no scan: {_NAMING_HINT}."))
            else:
                logger.warning("%r is taken for a mask, and belongs to no scan: %s.", unmatched.name, _NAMING_HINT)
        yield from (_create_case(files, failures) for files in scans)
    if not is_plain_directory or any(map(is_case_directory, path.iterdir())):
        for case in datasets.find(path, ct_rate, lambda name, error: failures.append(Failure(name, "", str(error)))):
            report = get_case_report(case)
            yield BatchCase(case, reports={OWN_REPORT_LABEL: report} if report else {})


def _create_case(files: ScanFiles, failures: list[Failure]) -> BatchCase:
    """A further report is labeled by what its name adds: `case1_report_gpt.txt` has the label `gpt`."""
    name = files.entry.name if files.entry.is_dir() else remove_scan_suffix(files.entry.name)
    item = BatchCase(datasets.Case(name, name, None, files.scan), files.masks, pet=files.pet, lesions=files.lesions)
    for report_path in files.reports:
        added_text = report_path.stem.removeprefix(name).removeprefix(get_stem(files.scan))
        label = re.sub(r"(?i)^[._ -]*(report)?[._ -]*", "", added_text)
        _add_report(item, label or OWN_REPORT_LABEL, report_path, failures)
    return item


def _remove_name_collisions(cases: Sequence[BatchCase], failures: list[Failure]) -> list[BatchCase]:
    cases_by_directory_name: dict[str, BatchCase] = {}
    for item in cases:
        first = cases_by_directory_name.setdefault(_sanitize_name(item.case.name).casefold(), item)
        if first is not item:
            cause = f"{item.case.ct} would share its study directory with {first.case.ct}; rename one."
            failures.append(Failure(item.case.name, "", cause))
    return list(cases_by_directory_name.values())


def _add_manifest_columns(cases: Sequence[BatchCase], manifest: Path, failures: list[Failure]) -> list[BatchCase]:
    """Add the further reports, and the columns `pet`, `lesions` and `prior`."""
    cases_by_scan = {item.case.ct: item for item in cases}
    for row in read_sheet(manifest, ["ct"]).values():
        item = cases_by_scan.get(resolve_cell_path(row["ct"], manifest.parent))
        if item is None:
            continue
        _add_row_reports(item, row, manifest.parent, None, failures)
        paths = {
            column: resolve_cell_path(cell, manifest.parent)
            for column, cell in row.items()
            if cell and column in ("pet", "lesions", "prior")
        }
        cases_by_scan[item.case.ct] = replace(
            item,
            pet=paths.get("pet", item.pet),
            lesions=paths.get("lesions", item.lesions),
            prior=paths.get("prior", item.prior),
        )
    return list(cases_by_scan.values())


def _add_reports_by_name(cases: Sequence[BatchCase], source: Path, failures: list[Failure]) -> Iterator[str]:
    """Add the reports of a table or a directory, and yield the name of each case that gets one."""
    stem_counts = Counter(remove_scan_suffix(item.case.ct.name) for item in cases)
    cases_by_name = {remove_scan_suffix(item.case.ct.name): item for item in cases}
    cases_by_name = {name: item for name, item in cases_by_name.items() if stem_counts[name] == 1}
    cases_by_name.update({item.case.name: item for item in cases})
    rows = _read_report_rows(source)
    if not any(remove_scan_suffix(row["name"]) in cases_by_name for row in rows):
        example = min(cases_by_name, default="")
        raise InputError(f"{source} has no report for any of the scans, which have names such as {example!r}.")
    for row in rows:
        item = cases_by_name.get(remove_scan_suffix(row["name"]))
        if item:
            _add_row_reports(item, row, source if source.is_dir() else source.parent, get_stem(source), failures)
            yield item.case.name
        elif not any(failure.case == row["name"] for failure in failures):
            failures.append(Failure(row["name"], get_stem(source), f"{source} names it, but there is no such scan."))


def _read_report_rows(source: Path) -> list[Row]:
    if source.is_dir():
        return [
            {"name": path.stem, "report_file": path.name} for path in sorted(source.iterdir()) if is_report_file(path)
        ]
    rows = list(read_sheet(source, ["name"]).values())
    if rows and not any(map(is_report_column, rows[0])):
        raise InputError(f"{source} has no column called report, or report_ and a label.")
    return rows


def _add_row_reports(
    item: BatchCase, row: Row, directory: Path, primary_label: str | None, failures: list[Failure]
) -> None:
    """With `primary_label` None, the unlabeled report is skipped, because the case holds it already."""
    with record_failure(failures, item.case.name):
        for column_label, source in get_report_sources(row, directory).items():
            label = primary_label if column_label == PRIMARY_LABEL else column_label
            if label:
                _add_report(item, label, source, failures)


def _add_report(item: BatchCase, label: str, source: ReportSource, failures: list[Failure]) -> None:
    with record_failure(failures, item.case.name, label):
        text = load_report_source(source)
        if item.reports.setdefault(_sanitize_name(label).lower(), text) != text:
            raise InputError(f"It has more than one report labeled {label}; the first was taken.")


def _sanitize_name(name: str) -> str:
    """Make `name` a valid directory name on every operating system."""
    return re.sub(r'[\\/:*?"<>|@\x00-\x1f]|^\.|[. ]$', "_", name)
