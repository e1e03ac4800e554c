"""Chooses the models, and verifies the report against the open scan, running the models only where needed."""

from collections.abc import Sequence

from EviGroundLib.errors import InputError
from EviGroundLib.evidence.interfaces import ProgressCallback
from EviGroundLib.language import read_report
from EviGroundLib.models.selection import (
    AORTIC_ROOT_ROLE,
    BUNDLED,
    PET,
    get_model_key,
    get_model_roles,
    get_source_model_keys,
)
from EviGroundLib.pipeline.editing import with_references, with_report, with_sentence
from EviGroundLib.pipeline.prompts import can_verify_report
from EviGroundLib.pipeline.rerun import prepare_rerun
from EviGroundLib.pipeline.run import build_study
from EviGroundLib.study import Study
from EviGroundLib.study.aortic_root import AorticRootInputs
from EviGroundLib.viewer.case import Case, build_request
from EviGroundLib.viewer.controllers.jobs import JobController
from EviGroundLib.viewer.controllers.navigation import NavigationController
from EviGroundLib.viewer.controllers.study import StudyController
from EviGroundLib.viewer.state import ViewerState


class AnalysisController:
    def __init__(
        self, state: ViewerState, jobs: JobController, studies: StudyController, navigation: NavigationController
    ) -> None:
        self._state = state
        self._jobs = jobs
        self._studies = studies
        self._navigation = navigation
        self.uses_aortic_root_inputs = False  # whether a selected model takes an echo clip and a clinical table
        self._selected_model_keys: set[str] = set()
        self._model_ids_by_run: dict[str, tuple[str, ...] | None] = {}  # None where the selection has to replace them

    def select_models(self, model_ids: Sequence[str]) -> None:
        """Choose the models of the next run."""
        study = self._state.study
        previous_ids = self._get_model_ids_of(study) if study else None
        self.uses_aortic_root_inputs = any(AORTIC_ROOT_ROLE in get_model_roles(model_id) for model_id in model_ids)
        self._selected_model_keys = {get_model_key(model_id) for model_id in model_ids} - {BUNDLED, PET}
        self._state.model_ids = tuple(model_ids)
        if study:
            self._model_ids_by_run[study.analysis.run_id] = previous_ids if self.is_by_selected_models(study) else None

    def is_by_selected_models(self, study: Study) -> bool:
        return get_source_model_keys(study.analysis) == self._selected_model_keys

    def run(self, case: Case | None = None) -> None:
        """Start to verify `state.report` against `case`, which is by default the open one."""
        state = self._state
        if state.job:
            return
        state.commit_pending_input()
        chosen_case = case or state.case
        if chosen_case is None:
            raise InputError("Choose a CT first.")
        report = state.report
        model_ids = state.model_ids
        author = state.reviewer
        previous = state.study if state.case and state.case.has_same_images(chosen_case) else None
        needs_models = previous is None or self._needs_models(previous, report)
        if needs_models:
            self._jobs.prepare_model_worker()

        def verify(report_progress: ProgressCallback) -> Study:
            if previous and not needs_models:
                return _verify_again(chosen_case, report, previous, author)
            edited = _verify_again(chosen_case, report, previous, author) if previous and report.strip() else previous
            return self.analyze_case(chosen_case, report, model_ids, report_progress, edited, self._get_root_inputs())

        def show(study: Study) -> None:
            self._model_ids_by_run[study.analysis.run_id] = model_ids
            if previous:
                self._studies.update_study(chosen_case, study)
            else:
                self._studies.open_case(chosen_case, study, is_report_typed=state.has_typed_report)

        self._jobs.start("Preparing", verify, show)

    def analyze_case(
        self,
        case: Case,
        report: str,
        model_ids: Sequence[str],
        report_progress: ProgressCallback,
        previous_study: Study | None = None,
        aortic_root: AorticRootInputs | None = None,
    ) -> Study:
        """Run the models in the worker, from a job's thread. The reviewers' work in `previous_study` is kept."""
        if report.strip():
            read_report(report)  # refuses an unusable report before the models start
        request = build_request(case, report, aortic_root)
        if previous_study:
            request = prepare_rerun(request, previous_study)
        result = self._jobs.model_worker.analyze_scan(request, model_ids, report_progress, self._set_draft_report)
        return build_study(request, result, previous_study)

    def edit_sentence(self, text: str, sentence_index: int | None = None, jump: bool = True) -> bool:
        """Replace a sentence of the report with `text`, or add `text`. Return whether the study changed."""
        state = self._state
        has_changed = self._studies.apply_report_edit(
            lambda study, author: with_sentence(study, text, sentence_index, author)
        )
        study = state.study
        if not (has_changed and study):
            return False
        last_index = len(study.sentences) - 1
        selected_index = last_index if sentence_index is None else min(sentence_index, last_index)
        self._navigation.select_sentence(selected_index if study.sentences else None, jump=jump)
        if state.model_ids and self.is_by_selected_models(study) and self._needs_models(study, state.report):
            self.run()
        return True

    def _get_root_inputs(self) -> AorticRootInputs | None:
        return self._state.aortic_root_inputs if self.uses_aortic_root_inputs else None

    def _get_model_ids_of(self, study: Study) -> tuple[str, ...] | None:
        """Return the selection that made `study`. A saved study counts as made by the selection unless that differs."""
        selected_ids = self._state.model_ids
        is_replaced = bool(selected_ids) and not self.is_by_selected_models(study)
        return self._model_ids_by_run.get(study.analysis.run_id, None if is_replaced else selected_ids)

    def _needs_models(self, study: Study, report: str) -> bool:
        """Return whether the analysis of `study` is insufficient to verify `report` with the selected models."""
        model_ids = self._state.model_ids
        if model_ids != self._get_model_ids_of(study):
            return True
        if not report.strip():
            return bool(model_ids) or study.analysis.prompts is not None
        prediction = study.analysis.aortic_root
        if self.uses_aortic_root_inputs:
            return prediction is None or (prediction.report, prediction.inputs) != (report, self._get_root_inputs())
        return not can_verify_report(study.analysis, report)

    def _set_draft_report(self, text: str) -> None:
        self._state.draft_report = text


def _verify_again(case: Case, report: str, study: Study, author: str) -> Study:
    """Verify another report or other references against the existing analysis."""
    references = (reference.resample_to(study.analysis.grid) for reference in case.references)
    return with_report(with_references(study, references), report if report.strip() else None, author)
