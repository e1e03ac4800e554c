"""Slow work on a thread, whose result is delivered on the thread of the user interface."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from typing import Any

from EviGroundLib.evidence.interfaces import ProgressCallback

POLL_INTERVAL_MS = 25
# Slicer lets other Python threads run only while its main thread waits inside Python.
POLL_TIMEOUT_SECONDS = 0.015 if "PythonQt" in sys.modules else 0
_FORWARD_INTERVAL_SECONDS = 0.05

Work = Callable[[ProgressCallback], Any]
ResultCallback = Callable[[Any], object]


class Job:
    """Runs `work` at once. `deliver_result` passes what it returned to `on_result`."""

    def __init__(
        self, message: str, work: Work, on_result: ResultCallback | None = None, is_cancellable: bool = True
    ) -> None:
        self.fraction = 0.0
        self.message = message
        self.is_cancellable = is_cancellable
        self._on_result = on_result
        self._is_cancelled = False
        self._future: Future[Any] = Future()
        threading.Thread(target=self._run, args=(work,), name="EviGround job").start()

    @property
    def is_running(self) -> bool:
        return not self._future.done()

    @property
    def has_result(self) -> bool:
        return self._future.done() and not self._future.exception()

    @property
    def has_failed(self) -> bool:
        return self._future.done() and not self.has_result

    def wait(self, timeout_seconds: float | None) -> bool:
        """Wait for the work to end, and return whether it has."""
        return bool(wait([self._future], timeout_seconds).done)

    def deliver_result(self) -> None:
        """Call `on_result`, or raise what the work raised."""
        result = self._future.result()
        if self._on_result:
            self._on_result(result)

    def forward_result(self, report_progress: ProgressCallback) -> Any:
        """Wait for the result as the work of another job, and forward the progress to that job."""
        try:
            while not self.wait(_FORWARD_INTERVAL_SECONDS):
                report_progress(self.fraction, self.message)
        finally:
            self.cancel()
        return self._future.result()

    def cancel(self) -> None:
        """End the work when it next reports progress."""
        self._is_cancelled = True

    def _run(self, work: Work) -> None:
        try:
            self._future.set_result(work(self._report_progress))
        except Exception as error:
            self._future.set_exception(error)

    def _report_progress(self, fraction: float, message: str) -> None:
        if self._is_cancelled:
            raise CancelledError
        self.fraction = fraction
        self.message = message
