"""Accepts, rejects, locates and adds the lesions of a PET."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from EviGroundLib.core.candidates import CandidateStatus, LocationPrediction, UptakeCandidate
from EviGroundLib.evidence.interfaces import ProgressCallback
from EviGroundLib.imaging import Array, Mask, Volume
from EviGroundLib.imaging.fusion import Projection
from EviGroundLib.imaging.hotspots import Threshold, segment_hotspot_at
from EviGroundLib.pipeline.lesion_editing import set_lesion_status
from EviGroundLib.pipeline.pet.editing import add_uptake_lesion, set_lesion_location
from EviGroundLib.pipeline.pet.lesion_analyzer import LesionAnalyzer
from EviGroundLib.pipeline.pet.segmentations import LesionSegmentation, get_next_lesion_number
from EviGroundLib.viewer.case import crop_around
from EviGroundLib.viewer.client import ModelWorker
from EviGroundLib.viewer.controllers.jobs import JobController
from EviGroundLib.viewer.controllers.navigation import NavigationController
from EviGroundLib.viewer.controllers.study import StudyController
from EviGroundLib.viewer.mrml.scene import StudyScene
from EviGroundLib.viewer.state import ViewerState

_SELECTION_DISTANCE_MM = 8
_MODEL_REACH_MM = 150  # from a lesion's center, as far as the locator and the captioner look


class UptakeController:
    def __init__(
        self,
        state: ViewerState,
        scene: StudyScene,
        jobs: JobController,
        studies: StudyController,
        navigation: NavigationController,
    ) -> None:
        self._state = state
        self._scene = scene
        self._jobs = jobs
        self._studies = studies
        self._navigation = navigation
        self.is_projection_lateral = False
        self.shows_physiological = False
        self._requested_projection: tuple[Volume, bool] | None = None
        state.listeners.append(self._update_scene)

    @property
    def lesion(self) -> UptakeCandidate | None:
        """The selected PET lesion."""
        candidate = self._state.candidate
        return candidate if isinstance(candidate, UptakeCandidate) else None

    @property
    def physiological_candidates(self) -> list[UptakeCandidate]:
        """The uptake that is set aside as normal, unless the reader has accepted it."""
        candidates = self._state.study.analysis.uptake_candidates if self._state.study else ()
        return [
            candidate
            for candidate in candidates
            if candidate.is_physiological and candidate.status is not CandidateStatus.ACCEPTED
        ]

    def set_status(self, lesion: UptakeCandidate, status: CandidateStatus) -> None:
        """Accept or reject `lesion`. After a proposal, the next proposal is selected."""
        if not self._studies.apply_report_edit(
            lambda study, author: set_lesion_status(study, lesion.id, status, author)
        ):
            return
        assert self._state.study
        is_proposal = lesion.status is CandidateStatus.PROPOSED and not lesion.is_physiological
        proposals = self._state.study.analysis.uptake_candidates if is_proposal else ()
        proposal_ids = [proposal.id for proposal in proposals if proposal.status is CandidateStatus.PROPOSED]
        if not self._navigation.select_first_of([*proposal_ids, lesion.id]) and self._state.sentence is None:
            self._navigation.select_first_evidence()

    def set_location(self, location: str) -> None:
        lesion = self.lesion
        if lesion:
            self._studies.apply_report_edit(
                lambda study, author: set_lesion_location(study, lesion.id, location, author)
            )
            self._navigation.select_by_id(lesion.id)

    def set_projection_lateral(self, is_lateral: bool) -> None:
        self.is_projection_lateral = is_lateral
        self._state.notify()

    def set_physiological_shown(self, is_shown: bool) -> None:
        self.shows_physiological = is_shown
        self._state.notify()

    def select_lesion_at(self, point_lps: Array) -> None:
        """Select the reported lesion at a point, or else move the views there."""
        pet = self._state.study.analysis.pet if self._state.study else None
        masks = pet.masks if pet else {}
        nearby_ids = (key for key, mask in masks.items() if is_near_mask(mask, point_lps, _SELECTION_DISTANCE_MM))
        if not self._navigation.select_first_of(nearby_ids):
            self._scene.jump_to_point(point_lps)

    def add_hotspot(self, point_lps: Array, threshold: Threshold) -> None:
        """Segment the hot spot at a point, and add it as an accepted lesion."""
        case = self._state.case
        study = self._state.study
        if not (case and case.pet and study and study.analysis.pet):
            return
        pet = case.pet.scan.volume
        pet_grid = study.analysis.pet.grid
        edited_ids = [change.target for change in study.history if change.target.startswith("L")]
        lesion_id = f"L{get_next_lesion_number([*study.analysis.pet.masks, *edited_ids])}"

        def describe(report_progress: ProgressCallback) -> tuple[LesionSegmentation, UptakeCandidate]:
            mask = segment_hotspot_at(pet, point_lps, threshold)
            model = _WorkerLesionModel(self._jobs.model_worker, self._state.model_ids, report_progress)
            analyzer = LesionAnalyzer(case.scan, pet, model, study.analysis.lobes)
            lesion = analyzer.describe(lesion_id, mask, CandidateStatus.ACCEPTED)
            return LesionSegmentation.from_pet_mask(lesion_id, mask.resample_to(pet_grid), study.analysis.grid), lesion

        def add(result: tuple[LesionSegmentation, UptakeCandidate]) -> None:
            self._studies.apply_report_edit(lambda study, author: add_uptake_lesion(study, *result, author))
            self._navigation.select_by_id(lesion_id)

        self._jobs.start("Segmenting the hot spot", describe, add)

    def _update_scene(self) -> None:
        state = self._state
        if state.study:
            shown = self.physiological_candidates if self.shows_physiological else []
            self._scene.overlays.show_physiological_uptake(state.study.analysis, shown)
        suv = state.case.suv if state.case else None
        requested = (suv, self.is_projection_lateral) if suv else None
        if requested == self._requested_projection:
            return
        self._requested_projection = requested
        if requested is None:
            return

        def show(projection: Projection) -> None:
            if self._requested_projection is requested:
                self._scene.show_projection(projection)

        self._jobs.start_in_background(lambda _: Projection.from_pet(*requested), show)


@dataclass(frozen=True)
class _WorkerLesionModel:
    """The lesion model, run in the worker process."""

    worker: ModelWorker
    model_ids: Sequence[str]
    report_progress: ProgressCallback

    def locate(self, ct: Volume, mask: Mask) -> dict[str, float]:
        return self.worker.locate_lesion(_crop_to_lesion(ct, mask), mask, self.model_ids, self.report_progress)

    def caption(self, ct: Volume, pet: Volume, mask: Mask, predictions: Sequence[LocationPrediction]) -> str | None:
        if not self.model_ids:
            return None  # no captioner is bundled
        ct_crop = _crop_to_lesion(ct, mask)
        pet_crop = _crop_to_lesion(pet, mask)
        return self.worker.caption_lesion(ct_crop, pet_crop, mask, predictions, self.model_ids, self.report_progress)


def _crop_to_lesion(volume: Volume, mask: Mask) -> Volume:
    return crop_around(volume, mask.centroid_lps[None], _MODEL_REACH_MM)


def is_near_mask(mask: Mask, point_lps: Array, distance_mm: float) -> bool:
    """Return whether `mask` has a voxel within the cube of half side `distance_mm` around a point."""
    box = mask.grid.get_box_around(np.array([point_lps - distance_mm, point_lps + distance_mm]))
    return bool(mask.within(box).any())
