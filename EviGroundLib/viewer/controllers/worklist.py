"""Steps through the cases of a worklist, and prepares the next one in the background."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from EviGroundLib.evidence.interfaces import ProgressCallback
from EviGroundLib.export.findings_csv import write_findings_csv
from EviGroundLib.study import Study, is_study
from EviGroundLib.study.summary import ReviewStatus, StudySummary
from EviGroundLib.viewer.autosave import AutosaveService
from EviGroundLib.viewer.case import Case, load_saved_case, save_case
from EviGroundLib.viewer.controllers.analysis import AnalysisController
from EviGroundLib.viewer.controllers.jobs import JobController
from EviGroundLib.viewer.controllers.study import StudyController
from EviGroundLib.viewer.job import Job
from EviGroundLib.viewer.state import ViewerState
from EviGroundLib.viewer.worklist import WorklistItem, list_items

BOOKMARK_FILE_NAME = ".eviground-bookmark"
ItemFilter = Callable[[WorklistItem], bool]


class WorklistController:
    def __init__(
        self,
        state: ViewerState,
        autosave: AutosaveService,
        jobs: JobController,
        studies: StudyController,
        analysis: AnalysisController,
    ) -> None:
        self._state = state
        self._autosave = autosave
        self._jobs = jobs
        self._studies = studies
        self._analysis = analysis
        self.items: list[WorklistItem] = []
        self.index: int | None = None
        self.item_filter: ItemFilter = lambda item: True
        self._prefetched_item: WorklistItem | None = None
        self._scan_hash = ""  # of the item at `index`
        self._summarized_study: Study | None = None
        self._bookmark_path = Path()
        state.listeners.append(self._update_open_item)

    def open(self, path: Path) -> None:
        """List the cases at `path`, and open the one that was open last."""

        def show(items: list[WorklistItem]) -> None:
            self.close()
            self.items = items
            if any(item.status is ReviewStatus.NEW for item in items):
                self._jobs.prepare_model_worker()
            self._bookmark_path = items[0].study_directory.with_name(BOOKMARK_FILE_NAME)
            last_name = ""
            with suppress(OSError):
                last_name = self._bookmark_path.read_text(encoding="utf-8", errors="replace")
            self.open_item(next((index for index, item in enumerate(items) if item.name == last_name), 0))

        self._jobs.start("Listing the cases", lambda _: list_items(path), show)

    def close(self) -> None:
        self._jobs.cancel_prefetch()
        self.items = []
        self.index = None
        self._prefetched_item = None
        self._state.notify()

    def set_filter(self, item_filter: ItemFilter) -> None:
        self.item_filter = item_filter
        self._prefetch_next_item()
        self._state.notify()

    def find_neighbor(self, direction: int) -> int | None:
        """Return the index of the next (1) or the previous (-1) item that passes the filter."""
        current = -1 if self.index is None else self.index
        indices = range(current + 1, len(self.items)) if direction > 0 else range(current - 1, -1, -1)
        return next((index for index in indices if self.item_filter(self.items[index])), None)

    def open_item(self, index: int) -> None:
        if self._state.job:
            return
        self._state.commit_pending_input()
        item = self.items[index]
        if item.status is ReviewStatus.NEW:
            self._jobs.prepare_model_worker()
        prefetch_job = self._take_prefetch_job(item)

        def show(result: tuple[Case, Study]) -> None:
            case, study = result
            self._scan_hash = study.scan.sha256
            self._studies.open_case(case, study, item.study_directory)
            with suppress(OSError):  # a read-only worklist starts at its first case next time
                self._bookmark_path.write_text(item.name, encoding="utf-8", errors="replace")
            self._prefetch_next_item()

        self._autosave.wait(None)
        if not (prefetch_job and prefetch_job.has_result):
            # If this case fails to open, the previous one must not stay on display under its name.
            self._state.set_report("", is_typed=False)
            self._studies.open_case(None)
        self.index = index
        work = prefetch_job.forward_result if prefetch_job else lambda progress: self._load_item(item, progress)
        self._jobs.start(f"Opening {item.name}", work, show)

    def list_saved_studies(self) -> list[tuple[str, Path]]:
        """List the name and the directory of each readable study, after waiting for a save in progress."""
        self._autosave.wait(None)
        items = [item for item in self.items if item.status is not ReviewStatus.DAMAGED]
        return [(item.name, item.study_directory) for item in items if is_study(item.study_directory)]

    def write_csv(self, path: Path) -> None:
        def write(_: ProgressCallback) -> None:
            write_findings_csv(((name, StudySummary.read(study)) for name, study in self.list_saved_studies()), path)

        self._state.commit_pending_input()
        self._jobs.start("Writing the decisions", write, is_cancellable=False)

    def _take_prefetch_job(self, item: WorklistItem) -> Job | None:
        job = self._jobs.prefetch_job
        is_usable = job is not None and item is self._prefetched_item and not job.has_failed
        if not is_usable:
            self._jobs.cancel_prefetch()
        self._jobs.prefetch_job = None
        self._prefetched_item = None
        return job if is_usable else None

    def _load_item(self, item: WorklistItem, report_progress: ProgressCallback) -> tuple[Case, Study]:
        if is_study(item.study_directory) or item.read_inputs is None:
            case, study = load_saved_case(item.study_directory)
        else:
            case, report = item.read_inputs()
            study = self._analysis.analyze_case(case, report, self._state.model_ids, report_progress)
            study = save_case(case, study, item.study_directory)
        item.set_summary(StudySummary.from_study(study))
        return replace(case, name=item.name), study

    def _prefetch_next_item(self) -> None:
        index = self.find_neighbor(1)
        if index is None or self.items[index] is self._prefetched_item:
            return
        self._jobs.cancel_prefetch()
        item = self.items[index]
        self._prefetched_item = item
        self._jobs.prefetch_job = Job("Preparing", lambda progress: self._load_item(item, progress))

    def _update_open_item(self) -> None:
        study = self._state.study
        if self.index is None or self._state.job or not self._state.case:
            return
        item = self.items[self.index]
        if study is None or study.scan.sha256 != self._scan_hash:  # the user has opened something else
            self.index = None
        elif study is not self._summarized_study and self._autosave.directory == item.study_directory:
            self._summarized_study = study
            item.set_summary(StudySummary.from_study(study))
