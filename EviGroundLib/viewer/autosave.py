"""Saves the open study after each change, on a thread of its own."""

import os
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from datetime import datetime
from itertools import count
from pathlib import Path

from EviGroundLib.errors import EviGroundError
from EviGroundLib.study import Study, save_study
from EviGroundLib.viewer.case import Case, save_case

STUDY_DIRECTORY_VARIABLE = "EVIGROUND_STUDIES"


def get_default_study_directory() -> Path:
    """Return the parent directory of studies that have no directory, or cannot be saved in theirs."""
    return Path(os.environ.get(STUDY_DIRECTORY_VARIABLE) or Path.home() / "EviGround")


class AutosaveService:
    """Keeps `directory` up to date with the open study, and falls back to the default directory."""

    def __init__(self) -> None:
        self.directory: Path | None = None
        self.saved_study: Study | None = None  # as it is in `directory`
        self.warning = ""
        self._fallback_warning = ""
        self._executor = ThreadPoolExecutor(1, "EviGround autosave")
        self._futures: list[Future[None]] = []
        self._pending: tuple[Case, Study] | None = None

    @property
    def is_busy(self) -> bool:
        return not all(future.done() for future in self._futures)

    @property
    def has_unsaved_changes(self) -> bool:
        if self._pending is None:
            return False
        saved_history = self.saved_study.history if self.saved_study else ()
        return self._pending[1].history != saved_history

    def reset(self, directory: Path | None = None, saved_study: Study | None = None) -> None:
        """Finish the current save, and start to track another study."""
        self.wait(None)
        self.directory = directory
        self.saved_study = saved_study
        self._pending = None
        self._clear_warning()

    def schedule_save(self, case: Case, study: Study) -> None:
        """Save in the background. Changes that come faster than saves are saved together."""
        self._pending = case, study
        self._futures = [self._executor.submit(self._save_pending)]

    def save_as(self, directory: Path, case: Case, study: Study) -> None:
        """Save in `directory` and wait, raising `EviGroundError` if that fails."""
        self._pending = case, study
        self._executor.submit(self._save, directory, case, study).result()
        self._clear_warning()

    def wait(self, timeout_seconds: float | None) -> None:
        wait(self._futures, timeout_seconds)

    def _clear_warning(self) -> None:
        self.warning = ""
        self._fallback_warning = ""

    def _save_pending(self) -> None:
        if not (self._pending and self.has_unsaved_changes):
            return
        failures: list[str] = []
        for directory in filter(None, (self.directory, _find_unused_directory())):
            try:
                self._save(directory, *self._pending)
            except Exception as error:  # the user has to learn of any failure to save
                failures.append(str(error) if isinstance(error, EviGroundError) else f"Saving failed: {error!r}.")
                continue
            if failures:
                self._fallback_warning = f"{failures[0]} Your work is saved in {directory} instead."
            self.warning = self._fallback_warning
            return
        self.warning = f"Your work is not saved. {failures[0]} Free some space, or use Save as."

    def _save(self, directory: Path, case: Case, study: Study) -> None:
        saved = self.saved_study
        if saved:
            study = replace(study, scan=saved.scan, pet=saved.pet)
        if saved and directory == self.directory:
            self.saved_study = save_study(study, directory)
        else:
            self.saved_study = save_case(case, study, directory)
        self.directory = directory


def _find_unused_directory() -> Path:
    name = f"study-{datetime.now():%Y-%m-%d-%H%M%S}"
    paths = (get_default_study_directory() / (f"{name}-{number}" if number else name) for number in count())
    return next(path for path in paths if not os.path.lexists(path))
