"""Records a reviewer's decisions, comments and reference assignments."""

from EviGroundLib.core.candidates import CandidateStatus
from EviGroundLib.pipeline.editing import assign_reference, set_comment, set_decision
from EviGroundLib.pipeline.lesion_editing import set_lesion_status
from EviGroundLib.study import Decision, Study
from EviGroundLib.viewer.controllers.study import StudyController
from EviGroundLib.viewer.state import ViewerState


class ReviewController:
    def __init__(self, state: ViewerState, studies: StudyController) -> None:
        self._state = state
        self._studies = studies

    def toggle_decision(self, decision: Decision) -> None:
        """Set `decision` on the selected sentence, or remove it if it is set already."""
        sentence = self._state.sentence
        if sentence is None:
            return

        def toggle(study: Study, author: str) -> Study:
            is_set = study.get_review(sentence).decision is decision
            return set_decision(study, sentence, None if is_set else decision, author)

        self._studies.apply_edit(toggle)

    def set_comment(self, text: str) -> None:
        sentence = self._state.sentence
        if sentence:
            self._studies.apply_edit(lambda study, author: set_comment(study, sentence, text, author))

    def reject_lesion(self) -> None:
        """Mark the selected lesion as a false positive, so that it is evidence for no sentence."""
        candidate = self._state.candidate
        if candidate:
            self._studies.apply_report_edit(
                lambda study, author: set_lesion_status(study, candidate.id, CandidateStatus.REJECTED, author)
            )

    def assign_reference(self, reference_id: str | None) -> None:
        self._state.commit_pending_input()
        finding = self._state.require_finding()
        self._studies.apply_edit(lambda study, author: assign_reference(study, finding, reference_id, author))
