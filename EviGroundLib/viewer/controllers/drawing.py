"""Edits the reference mask of a finding with the host's brush."""

from enum import Enum

from EviGroundLib.core.verdicts import Finding
from EviGroundLib.imaging import Mask
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.pipeline.editing import replace_reference_mask, set_reference_mask
from EviGroundLib.study import Study
from EviGroundLib.viewer.controllers.study import StudyController
from EviGroundLib.viewer.mrml.scene import StudyScene
from EviGroundLib.viewer.state import ViewerState


class InitialMask(Enum):
    """What a drawing starts from."""

    PREDICTION = "prediction"
    REFERENCE = "reference"
    EMPTY = "empty"


class DrawingController:
    """Keeps the scene's canvas and the reference of one finding equal."""

    def __init__(self, state: ViewerState, scene: StudyScene, studies: StudyController) -> None:
        self._state = state
        self._scene = scene
        self._studies = studies
        self._finding_id: str | None = None
        self._canvas_mask: Mask | None = None
        state.listeners.append(self._update_canvas)
        state.input_committers.append(self.commit_stroke)

    @property
    def is_active(self) -> bool:
        return self._finding_id is not None

    def find_replaced_reference(self) -> Segment | None:
        """Return the non-empty reference that a new mask for the selected finding would overwrite."""
        self._state.commit_pending_input()
        study = self._state.study
        finding = self._state.finding
        reference = study.get_reference(finding) if study and finding else None
        if not (study and finding and reference and reference.mask.voxel_count):
            return None
        edited = set_reference_mask(study, finding, study.analysis.get_mask(()), self._state.reviewer)
        return reference if len(edited.references) == len(study.references) else None

    def start(self, initial_mask: InitialMask) -> None:
        """Start to draw the selected finding's reference."""
        self._state.commit_pending_input()
        study = self._state.study
        if study is None or self._state.job:
            return
        finding = self._state.require_finding()
        self._finding_id = finding.id
        if initial_mask is InitialMask.PREDICTION:
            self._set_mask(study.mask(finding))
        elif initial_mask is InitialMask.EMPTY:
            self._set_mask(study.analysis.get_mask(()))
        self._state.notify()

    def commit_stroke(self) -> None:
        """Store what the editor has changed on the canvas, or on the scene's corrected references."""
        study = self._state.study
        if study is None or self._state.job:
            return
        mask = self._scene.canvas.take_changed_mask(study.analysis.grid)
        if mask and self._canvas_mask and not mask.equals(self._canvas_mask):
            self._canvas_mask = mask
            self._set_mask(mask)
        for segment in self._scene.results.take_changed_references(study):
            self._replace_reference(segment)

    def stop(self) -> None:
        self.commit_stroke()
        self._finding_id = None
        self._state.notify()

    def _set_mask(self, mask: Mask) -> None:
        def edit(study: Study, author: str) -> Study:
            return set_reference_mask(study, self._get_finding(study), mask, author)

        self._studies.apply_edit(edit)

    def _replace_reference(self, segment: Segment) -> None:
        self._studies.apply_edit(lambda study, author: replace_reference_mask(study, segment.id, segment.mask, author))

    def _get_finding(self, study: Study) -> Finding:
        return next(finding for finding in study.findings() if finding.id == self._finding_id)

    def _update_canvas(self) -> None:
        """Stop when another finding is selected or a job starts, and follow an undo or a new assignment."""
        study = self._state.study
        finding = self._state.finding
        if self._state.job or not (finding and finding.id == self._finding_id):
            self._finding_id = None
        mask = study.get_reference_mask(finding) if study and finding and self.is_active else None
        if mask is not self._canvas_mask:
            self._canvas_mask = mask
            self._scene.canvas.show_mask(mask)
