"""Selects a sentence or a lesion, and moves the views to it."""

from collections.abc import Iterable

from EviGroundLib.errors import InputError
from EviGroundLib.viewer.mrml.focus import find_cited_point
from EviGroundLib.viewer.mrml.scene import StudyScene
from EviGroundLib.viewer.state import ViewerState, list_targets


class NavigationController:
    def __init__(self, state: ViewerState, scene: StudyScene) -> None:
        self._state = state
        self._scene = scene

    def select_sentence(self, sentence_index: int | None, target_index: int = 0, jump: bool = True) -> None:
        """Select a target of a sentence. Without `jump`, the views stay where they are."""
        state = self._state
        state.commit_pending_input()
        state.sentence_index = sentence_index
        state.target_index = target_index % len(state.targets) if state.targets else 0
        if state.study:
            self._scene.show_target(state.study, state.target)
        if state.study and state.target and jump:
            self._scene.jump_to_target(state.study, state.target)
        state.notify()

    def select_first_evidence(self) -> None:
        """Select the first sentence that has a mask, or else the first sentence."""
        sentences = self._state.sentences
        for index, sentence in enumerate(sentences):
            if any(finding.candidate_ids for finding in sentence.findings):
                self.select_sentence(index)
                return
        self.select_sentence(0 if sentences else None)

    def select_by_id(self, target_id: str, jump: bool = True) -> bool:
        """Select the first target with this sentence, finding or candidate ID, and return whether there is one."""
        for sentence_index, sentence in enumerate(self._state.sentences):
            for target_index, target in enumerate(list_targets(sentence)):
                if target_id in (sentence.id, target.finding and target.finding.id, target.candidate_id):
                    self.select_sentence(sentence_index, target_index, jump)
                    return True
        return False

    def select_first_of(self, target_ids: Iterable[str]) -> bool:
        return any(self.select_by_id(target_id) for target_id in target_ids)

    def step_target(self, offset: int) -> None:
        """Move to the next (1) or the previous (-1) target within the selected sentence."""
        self.select_sentence(self._state.sentence_index, self._state.target_index + offset)

    def return_to_target(self) -> None:
        self.step_target(0)

    def set_zoom(self, is_zoomed: bool) -> None:
        self._scene.views.zooms_to_target = is_zoomed
        self.return_to_target()

    def jump_to_cited_image(self) -> None:
        study = self._state.study
        point_lps = find_cited_point(study.analysis, self._state.target) if study and self._state.target else None
        if point_lps is not None:
            self._scene.jump_to_point(point_lps)

    def jump_to_reference(self) -> None:
        """Move the views to the selected finding's reference, however far from the prediction it is."""
        study = self._state.study
        finding = self._state.finding
        if not (study and finding and study.get_reference_mask(finding).voxel_count):
            raise InputError("The selected finding has no reference to go to.")
        self._scene.jump_to_mask(study.get_reference_mask(finding))
