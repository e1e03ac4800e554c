"""Compares the open study with a prior scan of the same patient."""

from pathlib import Path

from EviGroundLib.evidence.interfaces import ProgressCallback
from EviGroundLib.imaging import Volume
from EviGroundLib.pipeline.prior.changes import LesionChange
from EviGroundLib.pipeline.prior.comparison import add_prior_study
from EviGroundLib.study import Study, is_study, open_prior_scan, open_study
from EviGroundLib.viewer.case import read_case
from EviGroundLib.viewer.controllers.analysis import AnalysisController
from EviGroundLib.viewer.controllers.jobs import JobController
from EviGroundLib.viewer.controllers.navigation import NavigationController
from EviGroundLib.viewer.controllers.study import StudyController
from EviGroundLib.viewer.mrml.scene import StudyScene
from EviGroundLib.viewer.state import ViewerState


class PriorController:
    """Adds a prior study, and keeps its CT in the scene for as long as the open study has it."""

    def __init__(
        self,
        state: ViewerState,
        scene: StudyScene,
        jobs: JobController,
        studies: StudyController,
        navigation: NavigationController,
        analysis: AnalysisController,
    ) -> None:
        self._state = state
        self._scene = scene
        self._jobs = jobs
        self._studies = studies
        self._navigation = navigation
        self._analysis = analysis
        self._requested_scan: tuple[Volume, str] | None = None  # the current scan, and the hash of the prior one
        state.listeners.append(self._update_scene)

    def compare_with(self, path: Path) -> None:
        """Compare with the saved study at `path`, or with the CT at `path`, which is analyzed first."""
        state = self._state
        state.commit_pending_input()
        case = state.case
        study = state.study
        if not (case and study):
            return
        self._studies.require_checked_report()
        is_saved_study = is_study(path)
        if not is_saved_study:
            self._jobs.prepare_model_worker()

        def compare(report_progress: ProgressCallback) -> Study:
            if is_saved_study:
                prior = open_study(path)
            else:
                prior = self._analysis.analyze_case(read_case(path), "", state.model_ids, report_progress)
            report_progress(0.9, "Registering the prior scan")
            return add_prior_study(study, case.scan, case.suv, prior, state.reviewer)

        self._jobs.start("Reading the prior scan", compare, lambda result: self._studies.apply_edit(lambda *_: result))

    def show_change(self, change: LesionChange) -> None:
        """Select the sentence of a changed lesion or, if it has none, move the views to where it is or was."""
        study = self._state.study
        if not (study and study.analysis.prior):
            return
        if change.current and self._navigation.select_by_id(change.current.id):
            return
        self._navigation.select_sentence(None)
        lesion = change.current or change.previous
        assert lesion
        point_lps = lesion.centroid_lps if change.current else study.analysis.prior.map_to_current(lesion.centroid_lps)
        self._scene.set_window(lesion.window)
        self._scene.jump_to_point(point_lps, lesion.measurements.max_diameter_mm, change.previous)

    def _update_scene(self) -> None:
        study = self._state.study
        source = study.analysis.prior.scan if study and study.analysis.prior else None
        requested = (self._state.case.scan, source.sha256) if self._state.case and source else None
        if requested == self._requested_scan:
            return
        self._requested_scan = requested
        self._scene.remove_prior()
        if not (study and requested):
            return

        def show(scan: Volume) -> None:
            if self._requested_scan is requested and self._state.study:
                self._scene.show_prior(scan, self._state.study, self._state.target)

        self._jobs.start_in_background(lambda _: open_prior_scan(study), show)
