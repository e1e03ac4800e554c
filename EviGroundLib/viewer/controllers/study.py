"""Replaces and edits the open study, with undo and saving."""

from collections import deque
from collections.abc import Callable
from pathlib import Path

from EviGroundLib.errors import InputError
from EviGroundLib.pipeline.editing import restore_state
from EviGroundLib.study import Study
from EviGroundLib.study.aortic_root import AorticRootInputs
from EviGroundLib.study.history import Action, has_user_edits
from EviGroundLib.viewer.autosave import AutosaveService
from EviGroundLib.viewer.case import Case
from EviGroundLib.viewer.controllers.jobs import JobController
from EviGroundLib.viewer.controllers.navigation import NavigationController
from EviGroundLib.viewer.mrml.scene import StudyScene
from EviGroundLib.viewer.state import ViewerState

MAX_UNDO_STEPS = 100
Edit = Callable[[Study, str], Study]  # from a study and the author's name to the edited study


class StudyController:
    def __init__(
        self,
        state: ViewerState,
        scene: StudyScene,
        autosave: AutosaveService,
        jobs: JobController,
        navigation: NavigationController,
    ) -> None:
        self._state = state
        self._scene = scene
        self._autosave = autosave
        self._jobs = jobs
        self._navigation = navigation
        self.undo_stack: deque[Study] = deque(maxlen=MAX_UNDO_STEPS)
        self.redo_stack: deque[Study] = deque(maxlen=MAX_UNDO_STEPS)

    @property
    def has_unsaved_input(self) -> bool:
        """Whether closing the study now would lose something that the user entered."""
        saved = self._autosave.saved_study
        is_report_saved = saved is not None and saved.report == self._state.report
        return self._autosave.has_unsaved_changes or (self._state.has_typed_report and not is_report_saved)

    def open_case(
        self,
        case: Case | None,
        study: Study | None = None,
        directory: Path | None = None,
        is_report_typed: bool = False,
    ) -> None:
        """Replace the open case and all that belongs to it. With a `directory`, `study` is as it is saved there."""
        state = self._state
        state.commit_pending_input()
        self._autosave.reset(directory, study if directory else None)
        self.undo_stack.clear()
        self.redo_stack.clear()
        prediction = study.analysis.aortic_root if study else None
        state.aortic_root_inputs = prediction.inputs if prediction else AorticRootInputs()
        if study:
            state.set_report(study.report, is_report_typed)
        self._show(case, study)

    def close_case(self) -> None:
        """Forget the scan and the study. A save in progress is completed first."""
        self._jobs.cancel()
        self._jobs.poll(None)
        self._state.error = None
        self.open_case(None)

    def update_study(self, case: Case, study: Study | None, keep_selection: bool = False) -> None:
        """Show a later state of the open case. Undo goes back as far as the last run of the models."""
        previous = self._state.study
        self.redo_stack.clear()
        if not (study and previous and study.analysis.run_id == previous.analysis.run_id):
            self.undo_stack.clear()
        elif study is not previous:
            self.undo_stack.append(previous)
        self._schedule_save(case, study)
        self._show(case, study, keep_selection)

    def apply_edit(self, edit: Edit) -> bool:
        """Apply one step of the user's work, which is saved and can be undone. Return whether the study changed."""
        state = self._state
        state.commit_pending_input()
        if state.job or not (state.case and state.study):
            return False
        edited = edit(state.study, state.reviewer)
        if edited is state.study:
            return False
        self.update_study(state.case, edited, keep_selection=True)
        return True

    def apply_report_edit(self, edit: Edit) -> bool:
        """Apply an edit that may change the report's text, which must not overwrite the text in the report box."""
        self.require_checked_report()
        return self.apply_edit(edit)

    def require_checked_report(self) -> None:
        if self._state.study and self._state.report != self._state.study.report:
            raise InputError("The report was changed under Scan and report. Press Run to check it first.")

    def undo(self) -> None:
        self._restore(self.undo_stack, self.redo_stack, Action.UNDO)

    def redo(self) -> None:
        self._restore(self.redo_stack, self.undo_stack, Action.REDO)

    def save(self, directory: Path) -> None:
        self._state.commit_pending_input()
        case = self._state.case
        study = self._state.study
        if case and study:
            self._jobs.start(
                "Saving", lambda _: self._autosave.save_as(directory.resolve(), case, study), is_cancellable=False
            )

    def _restore(self, source: deque[Study], destination: deque[Study], action: Action) -> None:
        state = self._state
        state.commit_pending_input()
        if source and state.case and state.study and not state.job:
            destination.append(state.study)
            restored = restore_state(state.study, source.pop(), action, state.reviewer)
            self._schedule_save(state.case, restored)
            self._show(state.case, restored, keep_selection=True)

    def _schedule_save(self, case: Case, study: Study | None) -> None:
        if study and (self._autosave.directory or has_user_edits(study.history)):
            self._autosave.schedule_save(case, study)

    def _show(self, case: Case | None, study: Study | None, keep_selection: bool = False) -> None:
        state = self._state
        selected_id = state.sentence.id if keep_selection and state.sentence else None
        if study and not (keep_selection and state.study and study.report == state.study.report):
            state.report = study.report
        if case is not state.case:
            self._scene.show_case(case)
        state.case = case
        state.study = study
        state.sentence_index = None
        self._scene.show_study(study)
        sentence_ids = [sentence.id for sentence in state.sentences]
        if selected_id in sentence_ids:
            self._navigation.select_sentence(sentence_ids.index(selected_id), state.target_index, jump=False)
        elif keep_selection:
            self._navigation.select_sentence(None)
        else:
            self._navigation.select_first_evidence()
