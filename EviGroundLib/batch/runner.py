"""Runs a batch from start to end."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from EviGroundLib.batch.cohort import BatchCase, Cohort, Failure, record_failure
from EviGroundLib.batch.local_pool import plan_workers, run_in_processes
from EviGroundLib.batch.output import hash_case_files, is_study_current, prepare_output_directory
from EviGroundLib.batch.summary import GENERATED_REPORT_LABEL, RankingEntry, write_summary
from EviGroundLib.batch.tasks import BatchTask, run_task
from EviGroundLib.errors import EviGroundError
from EviGroundLib.evidence.outside import Role
from EviGroundLib.language import read_report
from EviGroundLib.models.selection import assign_roles, format_model_names, get_model_card
from EviGroundLib.study import is_study
from EviGroundLib.study.transaction import require_writable

WORKER_GIGABYTES = 4
"""The memory that is allowed for a worker and its scan, besides the weights."""
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class BatchProgress:
    """Reported once before the first scan, with no case name, and after each scan."""

    done_count: int
    total_count: int
    case_name: str = ""
    failures: Sequence[Failure] = ()
    remaining_seconds: float | None = None


def run_batch(
    cohort: Cohort,
    output_directory: Path,
    model_ids: Sequence[str] = (),
    *,
    scheduler: str | None = None,
    worker_count: int | None = None,
    use_cpu: bool = False,
    on_progress: Callable[[BatchProgress], None] = lambda progress: None,
) -> list[RankingEntry]:
    """Make the studies that are missing or out of date, and rank the reports. Failures go to `cohort.failures`."""
    output_directory = output_directory.resolve()
    model_id_by_role = assign_roles(model_ids)
    prepare_output_directory(output_directory, model_ids)
    _request_generated_reports(cohort, model_id_by_role.get(Role.REPORT))
    loads_pet_model = any(item.pet for item in cohort.cases)
    all_tasks = []
    for item in cohort.cases:
        pending_labels, finished_labels = _classify_reports(item, output_directory, cohort.failures)
        all_tasks.append(
            BatchTask(
                item=item,
                pending_labels=pending_labels,
                finished_labels=finished_labels,
                output_directory=output_directory,
                model_ids=tuple(model_ids),
                loads_pet_model=loads_pet_model,
            )
        )
    finished = [(task.item, label) for task in all_tasks for label in task.finished_labels]
    tasks = [task for task in all_tasks if task.pending_labels]
    skipped_count = len(all_tasks) - len(tasks)
    on_progress(BatchProgress(skipped_count, len(all_tasks), failures=tuple(cohort.failures)))

    start_time = time.monotonic()
    for run_count, (task, outcome) in enumerate(_run_tasks(tasks, scheduler, worker_count, use_cpu), start=1):
        case_name = task.item.case.name
        failures = [Failure(case_name, "", _describe_error(outcome))] if isinstance(outcome, BaseException) else outcome
        cohort.failures += failures
        failed_labels = {failure.report for failure in failures}
        finished += [(task.item, label) for label in task.pending_labels if failed_labels.isdisjoint({"", label})]
        remaining_seconds = (time.monotonic() - start_time) / run_count * (len(tasks) - run_count)
        on_progress(BatchProgress(skipped_count + run_count, len(all_tasks), case_name, failures, remaining_seconds))
    if Role.SENTENCES in model_id_by_role:
        logger.warning("A model that segments by sentence cannot see what a report leaves out; only errors count.")
    return write_summary(finished, cohort.failures, output_directory)


def _request_generated_reports(cohort: Cohort, generator_id: str | None) -> None:
    """A report model writes for every scan. Otherwise only a scan without any report, usable or not, gets one."""
    failed_names = {failure.case for failure in cohort.failures}
    for item in cohort.cases:
        if generator_id:
            item.reports.setdefault(format_model_names([generator_id]), None)
        elif not item.reports and item.case.name not in failed_names:
            item.reports[GENERATED_REPORT_LABEL] = None


def _classify_reports(
    item: BatchCase, output_directory: Path, failures: list[Failure]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the pending and the finished labels. An unusable report fails here, before any model loads."""
    pending_labels = []
    finished_labels = []
    input_files_hash = None
    for label, report in item.reports.items():
        directory = item.get_study_directory(label, output_directory)
        with record_failure(failures, item.case.name, label):
            if is_study(directory):
                input_files_hash = input_files_hash or hash_case_files(item)
                if is_study_current(directory, report, input_files_hash):
                    finished_labels.append(label)
                    continue
            require_writable(directory)
            if report is not None:
                read_report(report)
            pending_labels.append(label)
    return tuple(pending_labels), tuple(finished_labels)


def _run_tasks(
    tasks: Sequence[BatchTask], scheduler: str | None, worker_count: int | None, use_cpu: bool
) -> Iterator[tuple[BatchTask, list[Failure] | BaseException]]:
    if not tasks:
        return iter(())
    if scheduler:
        from EviGroundLib.batch.cluster import run_on_cluster

        return run_on_cluster(run_task, tasks, scheduler)
    weight_gigabytes = sum(card.gigabytes for card in map(get_model_card, tasks[0].model_ids) if card)
    gigabytes_each = WORKER_GIGABYTES + 2 * weight_gigabytes  # on the CPU, weights take twice their stored size
    return run_in_processes(run_task, tasks, plan_workers(worker_count, len(tasks), use_cpu, gigabytes_each))


def _describe_error(error: BaseException) -> str:
    return str(error) if isinstance(error, EviGroundError) else f"{type(error).__name__}: {error}"
