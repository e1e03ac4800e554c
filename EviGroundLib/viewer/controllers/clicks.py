"""Segments a lesion or a reference from clicks in the slice views."""

from contextlib import suppress
from dataclasses import replace
from enum import Enum

import numpy as np

from EviGroundLib.errors import EviGroundError
from EviGroundLib.evidence.interfaces import Detection, ProgressCallback
from EviGroundLib.imaging import Mask
from EviGroundLib.imaging.hotspots import Threshold
from EviGroundLib.pipeline.editing import restore_state, set_reference_mask
from EviGroundLib.pipeline.lesion_editing import add_reader_lesion
from EviGroundLib.study import Study
from EviGroundLib.study.history import Action
from EviGroundLib.viewer.case import crop_around
from EviGroundLib.viewer.controllers.drawing import DrawingController
from EviGroundLib.viewer.controllers.jobs import JobController
from EviGroundLib.viewer.controllers.navigation import NavigationController
from EviGroundLib.viewer.controllers.study import StudyController
from EviGroundLib.viewer.controllers.uptake import UptakeController, is_near_mask
from EviGroundLib.viewer.mrml.layouts import Click, ViewContent
from EviGroundLib.viewer.mrml.scene import StudyScene
from EviGroundLib.viewer.state import ViewerState

SAME_LESION_DISTANCE_MM = 15  # an include click farther than this from the current mask starts another lesion
_MODEL_REACH_MM = 120


class ClickTool(Enum):
    """What a click in a slice view segments."""

    LESION = "lesion"
    REFERENCE = "reference"
    RELATIVE_HOTSPOT = "relative hotspot"
    FIXED_HOTSPOT = "fixed hotspot"


_HOTSPOT_THRESHOLDS = {ClickTool.RELATIVE_HOTSPOT: Threshold.RELATIVE, ClickTool.FIXED_HOTSPOT: Threshold.FIXED}


class ClickController:
    """Collects include and exclude clicks. Each one replaces the result of the earlier clicks on the same lesion."""

    def __init__(
        self,
        state: ViewerState,
        scene: StudyScene,
        jobs: JobController,
        studies: StudyController,
        navigation: NavigationController,
        drawing: DrawingController,
        uptake: UptakeController,
    ) -> None:
        self._state = state
        self._scene = scene
        self._jobs = jobs
        self._studies = studies
        self._navigation = navigation
        self._drawing = drawing
        self._uptake = uptake
        self.tool: ClickTool | None = None
        self._finding_id: str | None = None  # whose reference is segmented
        self._queued_clicks: list[Click] = []
        self._applied_clicks: list[Click] = []
        self._mask: Mask | None = None  # the result of `_applied_clicks`
        self._base_study: Study | None = None  # before `_applied_clicks`
        self._result_study: Study | None = None  # after them
        scene.views.host.observe_clicks(self._on_click)
        state.listeners.append(self._on_state_changed)

    def start(self, tool: ClickTool) -> None:
        """Give the left mouse button to `tool`, until `stop`."""
        if self._state.study is None:
            return
        self._drawing.stop()
        if tool is ClickTool.REFERENCE:
            self._finding_id = self._state.require_finding().id
        else:
            self._studies.require_checked_report()
        self._jobs.prepare_model_worker()
        self._jobs.start_in_background(self._load_models)
        self._set_tool(tool)
        self._state.notify()

    def stop(self) -> None:
        self._set_tool(None)
        self._state.notify()

    def _load_models(self, report_progress: ProgressCallback) -> None:
        """Load the models while the user aims. The first click reports a failure to load them."""
        with suppress(EviGroundError):
            self._jobs.model_worker.load_models(self._state.model_ids, report_progress)

    def _set_tool(self, tool: ClickTool | None) -> None:
        self.tool = tool
        self._queued_clicks = []
        self._forget_lesion()
        self._scene.views.host.set_picking(tool is not None)

    def _forget_lesion(self) -> None:
        self._applied_clicks = []
        self._mask = None
        self._base_study = None
        self._result_study = None

    def _on_click(self, click: Click) -> None:
        click = replace(click, point_lps=self._scene.nodes.from_world(click.point_lps))
        self._jobs.run_with_error_handling(lambda: self._handle_click(click))

    def _handle_click(self, click: Click) -> None:
        is_on_projection = click.view.content is ViewContent.PROJECTION
        point_lps = self._scene.pet.find_hottest_point(click.point_lps) if is_on_projection else click.point_lps
        if click.view.content is ViewContent.PRIOR:
            return
        if self.tool in _HOTSPOT_THRESHOLDS:
            threshold = _HOTSPOT_THRESHOLDS[self.tool]
            self._set_tool(None)
            self._uptake.add_hotspot(point_lps, threshold)
        elif is_on_projection:
            self._uptake.select_lesion_at(point_lps)
        elif self.tool:
            self._queued_clicks.append(click)

    def _on_state_changed(self) -> None:
        state = self._state
        if self.tool is None:
            return
        has_left_finding = self.tool is ClickTool.REFERENCE and (
            not state.finding or state.finding.id != self._finding_id
        )
        if state.study is None or has_left_finding or self._drawing.is_active:
            self._set_tool(None)
        elif self._queued_clicks and not state.job and state.error is None:
            self._segment(self._queued_clicks.pop(0))
        elif state.error:
            self._queued_clicks.clear()

    def _segment(self, click: Click) -> None:
        state = self._state
        case = state.case
        assert case
        is_other_lesion = (
            self.tool is ClickTool.LESION
            and self._mask is not None
            and not click.is_exclusion
            and not is_near_mask(self._mask, click.point_lps, SAME_LESION_DISTANCE_MM)
        )
        if is_other_lesion or state.study is not self._result_study:
            self._forget_lesion()
        clicks = [*self._applied_clicks, click]
        include_points = [tuple(item.point_lps) for item in clicks if not item.is_exclusion]
        exclude_points = [tuple(item.point_lps) for item in clicks if item.is_exclusion]
        if not include_points:
            return
        tool = self.tool

        def segment(report_progress: ProgressCallback) -> Detection:
            worker = self._jobs.model_worker
            scan = crop_around(case.scan, np.array(include_points), _MODEL_REACH_MM)
            return worker.segment_lesion(scan, include_points, exclude_points, state.model_ids, report_progress)

        def apply(detection: Detection) -> None:
            base_study = self._base_study or state.study
            if tool is ClickTool.REFERENCE:
                self._apply_reference(detection)
            else:
                self._apply_lesion(detection)
            self._applied_clicks = clicks
            self._mask = detection.mask
            self._base_study = base_study
            self._result_study = state.study

        self._jobs.start("Segmenting", segment, apply)

    def _apply_reference(self, detection: Detection) -> None:
        def edit(study: Study, author: str) -> Study:
            finding = next(finding for finding in study.findings() if finding.id == self._finding_id)
            return set_reference_mask(study, finding, detection.mask.resample_to(study.analysis.grid), author)

        self._studies.apply_edit(edit)

    def _apply_lesion(self, detection: Detection) -> None:
        case = self._state.case
        assert case

        def edit(study: Study, author: str) -> Study:
            if self._base_study:
                study = restore_state(study, self._base_study, Action.UNDO, author)
            return add_reader_lesion(study, case.scan, detection, author)

        if self._studies.apply_report_edit(edit) and self._state.study:
            self._navigation.select_by_id(self._state.study.history[-1].target, jump=False)
