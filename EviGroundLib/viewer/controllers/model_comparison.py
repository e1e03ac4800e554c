"""Verifies the open study's report with a second model, without changing the study."""

from collections.abc import Sequence
from pathlib import Path

from EviGroundLib.core.verdicts import VerifiedSentence
from EviGroundLib.evidence.interfaces import ProgressCallback
from EviGroundLib.imaging import Mask
from EviGroundLib.metrics.support import compute_overlap
from EviGroundLib.models.selection import format_model_names
from EviGroundLib.pipeline.editing import with_report
from EviGroundLib.study import Study
from EviGroundLib.viewer.case import Case, save_case
from EviGroundLib.viewer.controllers.analysis import AnalysisController
from EviGroundLib.viewer.controllers.jobs import JobController
from EviGroundLib.viewer.controllers.navigation import NavigationController
from EviGroundLib.viewer.mrml.scene import StudyScene
from EviGroundLib.viewer.state import ViewerState, list_targets


class ModelComparisonController:
    def __init__(
        self,
        state: ViewerState,
        scene: StudyScene,
        jobs: JobController,
        navigation: NavigationController,
        analysis: AnalysisController,
    ) -> None:
        self._state = state
        self._scene = scene
        self._jobs = jobs
        self._navigation = navigation
        self._analysis = analysis
        self.second_study: Study | None = None
        self.model_name = ""
        self.shows_masks = False  # those of the second model, in place of the study's own
        self._case: Case | None = None
        self._shown_sentence_index: int | None = None
        state.listeners.append(self._update)

    @property
    def second_sentence(self) -> VerifiedSentence | None:
        """The selected sentence, as the second model verified it."""
        index = self._state.sentence_index
        sentences = self.second_study.sentences if self.second_study else ()
        return sentences[index] if index is not None and index < len(sentences) else None

    def list_differences(self) -> list[int]:
        """List the indices of the sentences whose verdicts differ."""
        if not (self.second_study and self._state.study):
            return []
        pairs = zip(self._state.study.sentences, self.second_study.sentences, strict=True)
        return [index for index, (first, second) in enumerate(pairs) if _list_verdicts(first) != _list_verdicts(second)]

    def compute_dice(self) -> float | None:
        """Compute the Dice between the two models' masks for the selected sentence, if both have one."""
        first_mask = _get_sentence_mask(self._state.study, self._state.sentence)
        second_mask = _get_sentence_mask(self.second_study, self.second_sentence)
        return compute_overlap(first_mask, second_mask).dice if first_mask and second_mask else None

    def start(self, model_ids: Sequence[str]) -> None:
        case = self._state.case
        study = self._state.study
        if not (case and study):
            return

        def analyze(report_progress: ProgressCallback) -> Study:
            prediction = study.analysis.aortic_root
            inputs = prediction.inputs if prediction else None
            return self._analysis.analyze_case(case, study.report, model_ids, report_progress, aortic_root=inputs)

        def show(second_study: Study) -> None:
            self._case = case
            self.second_study = second_study
            self.model_name = format_model_names(model_ids)
            self._shown_sentence_index = None

        self._jobs.prepare_model_worker()
        self._jobs.start("Preparing", analyze, show)

    def set_masks_shown(self, is_shown: bool) -> None:
        self.shows_masks = is_shown
        self._shown_sentence_index = None
        self._navigation.return_to_target()

    def select_next_difference(self) -> None:
        indices = self.list_differences()
        selected_index = self._state.sentence_index
        later_indices = [index for index in indices if selected_index is None or index > selected_index]
        if indices:
            self._navigation.select_sentence((later_indices or indices)[0])

    def save(self, directory: Path) -> None:
        case = self._case
        second_study = self.second_study
        if case and second_study:
            self._jobs.start("Saving", lambda _: save_case(case, second_study, directory), is_cancellable=False)

    def stop(self) -> None:
        self.second_study = None
        self.set_masks_shown(False)

    def _update(self) -> None:
        state = self._state
        if not (self.second_study and state.study and state.study.scan.sha256 == self.second_study.scan.sha256):
            self._case = None
            self.second_study = None
            self.shows_masks = False
            return
        self.second_study = with_report(self.second_study, state.study.report)
        if not self.shows_masks or state.job:
            return
        target = list_targets(self.second_sentence)[0] if self.second_sentence else None
        self._scene.show_target(self.second_study, target)
        if target and target.candidate_id and self._shown_sentence_index != state.sentence_index:
            self._scene.jump_to_target(self.second_study, target)
        self._shown_sentence_index = state.sentence_index


def _list_verdicts(sentence: VerifiedSentence) -> list[str]:
    return [finding.verdict for finding in sentence.findings]


def _get_sentence_mask(study: Study | None, sentence: VerifiedSentence | None) -> Mask | None:
    if not (study and sentence):
        return None
    masks = [study.mask(finding) for finding in sentence.findings if finding.candidate_ids]
    return Mask.union(masks) if masks else None
