"""Starts, polls and cancels the viewer's jobs, and owns the worker processes that they use."""

import logging
from collections.abc import Callable

from EviGroundLib.errors import EviGroundError
from EviGroundLib.viewer.autosave import AutosaveService
from EviGroundLib.viewer.client import ModelWorker
from EviGroundLib.viewer.job import Job, ResultCallback, Work
from EviGroundLib.viewer.state import ViewerState
from EviGroundLib.worker.client import CPU_ONLY_VARIABLES, Interpreter
from EviGroundLib.worker.protocol import Task

InterpreterProvider = Callable[[Task], Interpreter]
_logger = logging.getLogger(__name__)


class JobController:
    """Runs one foreground job that the user waits for, and background jobs that leave the panel usable."""

    def __init__(self, state: ViewerState, autosave: AutosaveService, get_interpreter: InterpreterProvider) -> None:
        self._state = state
        self._autosave = autosave
        self.get_interpreter = get_interpreter
        self.model_worker = ModelWorker()
        self.figure_worker = ModelWorker()  # separate, so that a figure does not wait for an analysis
        self.prefetch_job: Job | None = None  # prepares the next case of a worklist on `model_worker`
        self._background_jobs: list[Job] = []

    @property
    def is_busy(self) -> bool:
        is_prefetching = self.prefetch_job is not None and self.prefetch_job.is_running
        return bool(self._state.job or self._background_jobs or self._autosave.is_busy or is_prefetching)

    def prepare_model_worker(self) -> None:
        """Choose the Python for the models. The host may first install what they need."""
        interpreter = self.get_interpreter(Task.ANALYSIS)
        if self._state.uses_cpu_only:
            interpreter = interpreter.with_variables(CPU_ONLY_VARIABLES)
        self.model_worker.set_interpreter(interpreter)

    def prepare_figure_worker(self) -> None:
        self.figure_worker.set_interpreter(self.get_interpreter(Task.FIGURE))

    def start(
        self, message: str, work: Work, on_result: ResultCallback | None = None, is_cancellable: bool = True
    ) -> None:
        """Start the foreground job, unless one is running."""
        state = self._state
        if state.job:
            return
        state.commit_pending_input()
        state.error = None
        state.draft_report = ""
        state.job = Job(message, work, on_result, is_cancellable)
        state.notify()

    def start_in_background(self, work: Work, on_result: ResultCallback | None = None) -> None:
        self._background_jobs.append(Job("", work, on_result))

    def poll(self, timeout_seconds: float | None = 0) -> None:
        """Deliver the results of finished jobs, after waiting up to `timeout_seconds` for the most urgent one."""
        job = self._state.job
        if job and job.wait(timeout_seconds):
            self._state.job = None
            self.run_with_error_handling(job.deliver_result)
        elif job is None:
            self._wait_for_background_work(timeout_seconds)
        for finished in [job for job in self._background_jobs if not job.is_running]:
            self._background_jobs.remove(finished)
            self._run_and_notify(finished.deliver_result)

    def cancel(self) -> None:
        job = self._state.job
        if job and job.is_cancellable:
            job.cancel()
            self.model_worker.stop()
            self._state.job = None
            self._state.notify()

    def cancel_prefetch(self) -> None:
        if self.prefetch_job and self.prefetch_job.is_running:
            self.prefetch_job.cancel()
            self.model_worker.stop()
        self.prefetch_job = None

    def run_with_error_handling(self, action: Callable[[], object]) -> None:
        """Call `action`, and keep its exception in `state.error` for the panel to display."""
        self._state.error = None
        self._run_and_notify(action)

    def close(self) -> None:
        """End all jobs and both workers. Waiting removes temporary scans and completes a save."""
        jobs = [job for job in (self._state.job, self.prefetch_job, *self._background_jobs) if job]
        self.cancel()
        self.cancel_prefetch()
        for job in self._background_jobs:
            job.cancel()
        self._background_jobs.clear()
        if self._state.job is None:
            self.model_worker.stop()
        for job in jobs:
            job.wait(None)
        self._autosave.wait(None)
        self.model_worker.stop()
        self.figure_worker.stop()

    def _run_and_notify(self, action: Callable[[], object]) -> None:
        try:
            action()
        except Exception as error:
            self._state.error = error
            if not isinstance(error, EviGroundError | OSError):
                _logger.exception("Unexpected failure")
        self._state.notify()

    def _wait_for_background_work(self, timeout_seconds: float | None) -> None:
        if self._background_jobs:
            self._background_jobs[0].wait(timeout_seconds)
        elif self._autosave.is_busy:
            self._autosave.wait(timeout_seconds)
        elif self.prefetch_job and timeout_seconds:
            self.prefetch_job.wait(timeout_seconds)
