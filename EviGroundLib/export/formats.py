"""Exports studies in other programs' formats. An export appears whole or not at all."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from EviGroundLib.environments import require_highdicom
from EviGroundLib.errors import InputError, StorageError
from EviGroundLib.export.findings_csv import write_findings_csv
from EviGroundLib.export.masks import list_exported_masks
from EviGroundLib.export.nifti import write_nifti_masks
from EviGroundLib.export.rex import write_rex_dataset
from EviGroundLib.figures.page import write_page
from EviGroundLib.imaging import Volume
from EviGroundLib.study import Decision, Study, open_pet, open_scan, open_study
from EviGroundLib.study.files import is_study_file
from EviGroundLib.study.redaction import redact_header
from EviGroundLib.study.summary import StudySummary


class ExportFormat(StrEnum):
    NIFTI = "nifti"
    REX = "rex"
    DICOM = "dicom"
    CSV = "csv"
    HTML = "html"
    TEXT = "text"


FORMAT_BY_SUFFIX = {".csv": ExportFormat.CSV, ".html": ExportFormat.HTML, ".txt": ExportFormat.TEXT}
"""The formats that write one file. The others write a directory."""


@dataclass(frozen=True)
class ExportSource:
    """A study with the means to read its images, which most formats do not need."""

    name: str
    study: Study
    read_scan: Callable[[], Volume]
    read_pet: Callable[[], Volume | None] = lambda: None

    @classmethod
    def read(cls, directory: Path) -> ExportSource:
        study = open_study(directory)
        return cls(directory.resolve().name, study, lambda: open_scan(study), lambda: open_pet(study))


def export_studies(
    sources: Iterable[ExportSource], export_format: ExportFormat, output_path: Path, use_references: bool = False
) -> None:
    """Write the studies to a file or to a new directory.

    Args:
        sources: The studies. DICOM, HTML and text take only one.
        export_format: The format.
        output_path: The file or directory. It must not be a file or an input of a study.
        use_references: Whether to write the reference masks instead of the predictions.
    """
    writes_directory = export_format not in FORMAT_BY_SUFFIX.values()
    if is_study_file(output_path):
        raise InputError(f"{output_path} is a file of a study; choose another name.")
    if writes_directory and output_path.exists() and (output_path.is_file() or any(output_path.iterdir())):
        raise InputError(f"{output_path} exists; choose a new or empty directory.")
    try:
        output_path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".eviground-", dir=output_path.parent) as temporary_directory:
            staging_path = Path(temporary_directory, "export")
            _write_export(_protect_scans(sources, output_path), export_format, staging_path, use_references)
            if writes_directory and output_path.is_dir():  # it may be the working directory, so it is not replaced
                shutil.copytree(staging_path, output_path, dirs_exist_ok=True)
            else:
                staging_path.replace(output_path)
    except OSError as error:
        raise StorageError(f"{output_path} could not be written: {error.strerror or error}.") from error


def get_corrected_report(study: Study) -> str:
    """Return the report as it was edited, followed by the unreported findings that a reviewer marked correct."""
    confirmed = [
        sentence.text for sentence in study.unreported if study.get_review(sentence).decision is Decision.CORRECT
    ]
    addendum = ["", "ADDENDUM:", *confirmed] if confirmed else []
    return "\n".join([study.report.rstrip(), *addendum, ""])


def _protect_scans(sources: Iterable[ExportSource], output_path: Path) -> Iterator[ExportSource]:
    for source in sources:
        if any(scan and scan.path == output_path.resolve() for scan in (source.study.scan, source.study.pet)):
            raise InputError(f"{output_path} is a scan of the study; choose another name.")
        yield source


def _write_export(
    sources: Iterable[ExportSource], export_format: ExportFormat, path: Path, use_references: bool
) -> None:
    redacted_studies = ((source.name, redact_header(source.study)) for source in sources)
    match export_format:
        case ExportFormat.CSV:
            write_findings_csv(((name, StudySummary.from_study(study)) for name, study in redacted_studies), path)
        case ExportFormat.REX:
            write_rex_dataset(redacted_studies, path, use_references)
        case ExportFormat.NIFTI:
            write_nifti_masks(redacted_studies, path, use_references)
        case ExportFormat.HTML:
            source = _get_only_source(sources, export_format)
            write_page(source.study, source.read_scan(), path, source.read_pet())
        case ExportFormat.TEXT:
            report = get_corrected_report(_get_only_source(sources, export_format).study)
            path.write_text(report, encoding="utf-8", errors="replace")
        case ExportFormat.DICOM:
            _write_dicom(_get_only_source(sources, export_format), path, use_references)


def _write_dicom(source: ExportSource, directory: Path, use_references: bool) -> None:
    masks = list_exported_masks(source.study, use_references)
    if not masks:
        raise InputError(f"{source.name} has no {'reference' if use_references else 'finding with a mask'} to export.")
    require_highdicom()
    from EviGroundLib.export.dicom import write_dicom

    directory.mkdir()
    write_dicom(source.study, source.read_scan(), masks, directory)


def _get_only_source(sources: Iterable[ExportSource], export_format: ExportFormat) -> ExportSource:
    source, *other_sources = sources
    if other_sources:
        raise InputError(f"The {export_format} format holds one study; {len(other_sources) + 1} were given.")
    return source
