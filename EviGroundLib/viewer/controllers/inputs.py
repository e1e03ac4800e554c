"""Opens scans, reports, references and saved studies from files."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from EviGroundLib.errors import InputError
from EviGroundLib.evidence.interfaces import ProgressCallback
from EviGroundLib.language import load_report
from EviGroundLib.pipeline.editing import with_references
from EviGroundLib.pipeline.references import read_references
from EviGroundLib.resources import SAMPLE_CT, SAMPLE_REFERENCE, SAMPLE_REPORT
from EviGroundLib.study import Study
from EviGroundLib.viewer.autosave import AutosaveService
from EviGroundLib.viewer.case import Case, add_pet, load_saved_case, read_case
from EviGroundLib.viewer.controllers.jobs import JobController
from EviGroundLib.viewer.controllers.study import StudyController
from EviGroundLib.viewer.state import ViewerState


class InputController:
    def __init__(
        self,
        state: ViewerState,
        autosave: AutosaveService,
        jobs: JobController,
        studies: StudyController,
        load_report_file: Callable[[Path], str],
    ) -> None:
        self._state = state
        self._autosave = autosave
        self._jobs = jobs
        self._studies = studies
        self._load_report_file = load_report_file

    def open_scan(self, path: Path, reference_paths: Sequence[Path] = (), report_path: Path | None = None) -> None:
        """Open a CT. The previous CT's PET, references, report and verdicts are dropped: they are another patient's."""
        state = self._state

        def read(_: ProgressCallback) -> tuple[Case, str | None]:
            return read_case(path, reference_paths), load_report(report_path) if report_path else None

        def show(result: tuple[Case, str | None]) -> None:
            case, report = result
            if report is not None or state.case:
                state.set_report(report or "", is_typed=False)
            self._studies.open_case(case)

        self._jobs.start("Reading the scan", read, show)

    def open_sample(self) -> None:
        self.open_scan(SAMPLE_CT, [SAMPLE_REFERENCE], SAMPLE_REPORT)

    def open_report(self, path: Path) -> None:
        self._jobs.run_with_error_handling(lambda: self._state.set_report(self._load_report_file(path), is_typed=False))

    def open_references(self, paths: Sequence[Path]) -> None:
        self._state.commit_pending_input()
        case = self._state.case
        study = self._state.study

        def read(_: ProgressCallback) -> tuple[Case, Study | None]:
            if case is None:
                raise InputError("Open a CT first, then its references.")
            references = tuple(read_references(paths, case.scan))
            return replace(case, references=references), study and with_references(study, references)

        self._jobs.start("Reading the references", read, lambda result: self._studies.update_study(*result))

    def open_pet(self, pet_path: Path | None, lesions_path: Path | None = None) -> None:
        """Add a PET to the open CT, or without `pet_path` lesions to the open PET. Either starts a new study."""
        state = self._state
        case = state.case
        is_generated = state.study is not None and all(sentence.is_generated for sentence in state.study.sentences)

        def read(_: ProgressCallback) -> Case:
            path = pet_path or (case.pet.path if case and case.pet else None)
            if case is None or path is None:
                raise InputError("Open a CT first, then its PET, and then the lesions.")
            return add_pet(case, path, lesions_path)

        def show(result: Case) -> None:
            if is_generated:
                state.set_report("", is_typed=False)
            self._studies.open_case(result)

        self._jobs.start("Reading the PET", read, show)

    def open_study(self, directory: Path, moved_scan_paths: Sequence[Path] = ()) -> None:
        """Open a saved study. `moved_scan_paths` are tried for a scan that is no longer where the study says."""

        def read(_: ProgressCallback) -> tuple[Case, Study]:
            self._autosave.wait(None)
            return load_saved_case(directory, moved_scan_paths)

        def show(result: tuple[Case, Study]) -> None:
            self._studies.open_case(*result, directory.resolve())

        self._jobs.start("Opening the study", read, show)
