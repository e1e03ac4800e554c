"""What a worker does for one case: it analyzes the scan once, and saves a study for each report."""

import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from EviGroundLib.batch.cohort import BatchCase, Failure, record_failure
from EviGroundLib.batch.output import get_scan_copy_path, hash_case_files
from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Volume
from EviGroundLib.imaging.io.scans import hash_voxels, read_ct
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.models.loading import load_cached_models
from EviGroundLib.pipeline.analysis import analyze_scan
from EviGroundLib.pipeline.editing import create_study
from EviGroundLib.pipeline.prompts import can_verify_report
from EviGroundLib.pipeline.request import read_request
from EviGroundLib.pipeline.run import build_study
from EviGroundLib.study import ScanSource, Study, open_study, save_study
from EviGroundLib.study.history import has_user_edits

_models_lock = threading.Lock()  # a worker with several threads still has one set of models


@dataclass(frozen=True, kw_only=True)
class BatchTask:
    item: BatchCase
    pending_labels: tuple[str, ...]
    finished_labels: tuple[str, ...]
    output_directory: Path
    model_ids: tuple[str, ...]
    loads_pet_model: bool
    """The same for all the tasks of a batch, so that a worker loads its models once."""


def run_task(task: BatchTask) -> list[Failure]:
    """Save the study of each pending report, and return what failed."""
    item = task.item
    failures: list[Failure] = []
    with record_failure(failures, item.case.name):
        base_directory, base_study = _find_reusable_study(task) or (None, _analyze_case(task))
        for label in task.pending_labels:
            with record_failure(failures, item.case.name, label):
                directory = item.get_study_directory(label, task.output_directory)
                report = item.reports[label]
                study = base_study if report is None else _create_sibling_study(base_study, report)
                save_study(study, directory, source_study_directory=base_directory)
                base_directory = directory
    return failures


def _create_sibling_study(study: Study, report: str) -> Study:
    sibling = create_study(study.scan, study.analysis, report, study.original_references, pet_source=study.pet)
    return replace(sibling, input_files_hash=study.input_files_hash)


def _find_reusable_study(task: BatchTask) -> tuple[Path, Study] | None:
    """Return a finished study whose analysis serves the pending reports. An edited one may have other models."""
    reports = [task.item.reports[label] for label in task.pending_labels]
    for label in task.finished_labels:
        directory = task.item.get_study_directory(label, task.output_directory)
        with suppress(InputError):
            study = open_study(directory)
            can_verify = all(report and can_verify_report(study.analysis, report) for report in reports)
            if can_verify and not has_user_edits(study.history):
                return directory, study
    return None


def _analyze_case(task: BatchTask) -> Study:
    """Return the study of the generated report if one is pending, and otherwise that of the first report."""
    item = task.item
    reports = [item.reports[label] for label in task.pending_labels]
    input_files_hash = hash_case_files(item)
    request = read_request(
        item.case.ct,
        report=None if None in reports else reports[0],
        references=item.references,
        pet=item.pet,
        lesions=item.lesions,
        prior=item.prior,
        read_scan=item.case.scan_reader,
    )
    request = replace(
        request,
        scan_source=_get_viewable_source(request.scan, request.scan_source, task),
        additional_reports=tuple(report for report in reports if report is not None),
        references=(*item.case.read_references(request.scan.grid), *request.references),
    )
    with _models_lock:
        result = analyze_scan(request, load_cached_models(*task.model_ids, pet=task.loads_pet_model))
    return replace(build_study(request, result), input_files_hash=input_files_hash)


def _get_viewable_source(scan: Volume, source: ScanSource, task: BatchTask) -> ScanSource:
    """Return `source` if the viewer would read the same scan from it, and otherwise that of a corrected copy."""
    case = task.item.case
    if case.scan_reader is read_ct:
        return source
    with suppress(InputError):
        uncorrected = read_ct(case.ct)
        if uncorrected.grid.matches(scan.grid) and hash_voxels(uncorrected) == source.sha256:
            return source
    copy_path = get_scan_copy_path(task.item, task.output_directory)
    copy_path.parent.mkdir(exist_ok=True)
    temporary_path = copy_path.with_name(f".{copy_path.name}")
    write_volume_file(scan, temporary_path)
    return replace(source, path=temporary_path.replace(copy_path))
