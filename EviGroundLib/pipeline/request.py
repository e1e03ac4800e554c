"""The inputs of one run. The command, the API, the panel, the batch and the evaluation all build this request."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Volume
from EviGroundLib.imaging.io.autopet import find_companion_files
from EviGroundLib.imaging.io.scans import hash_voxels, read_ct
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.language import read_report
from EviGroundLib.pipeline.pet.segmentations import PetScan, read_pet_scan
from EviGroundLib.pipeline.references import read_references
from EviGroundLib.study import ScanSource, Study, open_study
from EviGroundLib.study.analysis import ScanAnalysis
from EviGroundLib.study.aortic_root import AorticRootInputs


@dataclass(frozen=True, kw_only=True)
class AnalysisRequest:
    scan: Volume
    scan_source: ScanSource
    report: str | None = None
    """None to have a report generated."""
    additional_reports: tuple[str, ...] = ()
    """Further reports whose sentences a sentence model has to segment, so that one analysis serves them all."""
    references: tuple[Segment, ...] = ()
    pet: PetScan | None = None
    pet_source: ScanSource | None = None
    aortic_root: AorticRootInputs | None = None
    prior: Study | None = None


@dataclass(frozen=True)
class AnalysisResult:
    analysis: ScanAnalysis
    report: str | None
    """The report of the request, or that of a report model. None if it is to be written from the analysis."""


def read_request(
    ct: Path,
    *,
    report: str | None = None,
    references: Iterable[Path] = (),
    pet: Path | None = None,
    lesions: Path | None = None,
    prior: Path | None = None,
    aortic_root: bool = False,
    echo: Path | None = None,
    table: Path | None = None,
    read_scan: Callable[[Path], Volume] = read_ct,
) -> AnalysisRequest:
    """Read the files of a run. `inspect` documents the arguments, except that `report` is the text.

    `read_scan` lets a dataset correct the header of its CT.

    Raises:
        InputError: A file or the report cannot be used. The cheapest checks come first.
    """
    if report is not None:
        read_report(report)
    files = find_companion_files(ct, pet, lesions)
    if lesions and not files.pet:
        raise InputError("A mask of lesions belongs to a PET, and no PET was given.")
    prior_study = open_study(prior) if prior else None
    scan = read_scan(files.ct)
    pet_scan = read_pet_scan(files.pet, files.lesions, scan) if files.pet else None
    aortic_root_inputs = AorticRootInputs(echo=_format_path(echo), table=_format_path(table))
    return AnalysisRequest(
        scan=scan,
        scan_source=create_scan_source(scan, files.ct),
        report=report,
        references=tuple(read_references(references, scan)),
        pet=pet_scan,
        pet_source=create_scan_source(pet_scan.volume, files.pet) if pet_scan else None,
        aortic_root=aortic_root_inputs if aortic_root or echo or table else None,
        prior=prior_study,
    )


def create_scan_source(scan: Volume, path: Path | None) -> ScanSource:
    """Identify a scan by its voxels. `path` is None for a scan that is in no file."""
    return ScanSource(path=path.resolve() if path else None, sha256=hash_voxels(scan))


def _format_path(path: Path | None) -> str:
    return str(path.resolve()) if path else ""
