"""The module's panel, connected to the scene and to the application."""

from typing import Any

import ctk
import qt
import slicer
from slicer.i18n import tr as _
from slicer.util import VTKObservationMixin

from EviGroundLib.viewer.case import Case
from EviGroundLib.viewer.mrml.conversion import Node
from EviGroundLib.viewer.widgets.panel import Panel
from EviGroundSlicer.editor import SegmentEditor
from EviGroundSlicer.input_selectors import LESIONS, NodeSelectors
from EviGroundSlicer.installer import get_worker_python, set_worker_python
from EviGroundSlicer.logic import EviGroundLogic
from EviGroundSlicer.main_window import MainWindowLayout
from EviGroundSlicer.scene_storage import SceneStorage

REPORT_PARAMETER = "Report"


class Workspace(VTKObservationMixin):
    """Keeps the panel's report, inputs and study equal to those of the scene's parameter node."""

    def __init__(self) -> None:
        VTKObservationMixin.__init__(self)
        self.logic = EviGroundLogic()
        self._session = self.logic.session
        self._state = self.logic.state
        self.inputs = NodeSelectors(self.logic)
        self.editor = SegmentEditor(self.logic.nodes, self._session.commit_stroke)
        self.panel = Panel(self._session, self.inputs, self.editor)
        self.panel.input_section.layout().addWidget(self._create_settings_box())
        self.inputs.confirm_discard = self.panel.files.confirm_discard
        self.widget = self.panel.widget
        self.widget.layout().setContentsMargins(4, 4, 4, 0)
        self.window_layout = MainWindowLayout(self.panel.tools)
        self._storage = SceneStorage(self.logic)
        self._recorded_case: Case | None = None
        self._recorded_report = ""
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.EndImportEvent, self._load_parameters, priority=-1)  # after the hierarchy
        self.addObserver(scene, scene.EndCloseEvent, self._load_parameters)
        self._state.listeners.append(self._record_parameters)
        self._load_parameters()
        self.panel.report.textChanged.connect(self._record_parameters)
        slicer.app.paletteChanged.connect(self._reapply_style_sheets)

    def stop_tools(self) -> None:
        """Store pending input and end the brush and the click tool, which would stay active in another module."""
        self._state.commit_pending_input()
        self._session.clicks.stop()
        self._session.drawing.stop()

    def close(self) -> None:
        self.stop_tools()
        self._storage.store()  # so that a reloaded module finds the study
        self._storage.removeObservers()
        self.removeObservers()
        slicer.app.paletteChanged.disconnect(self._reapply_style_sheets)
        self.logic.close()
        self.inputs.close()
        self.window_layout.close()

    def _reapply_style_sheets(self, _palette: object) -> None:
        """A widget with a style sheet otherwise keeps the colors of the theme in which it was created."""
        for widget in self.widget.findChildren(qt.QWidget):
            style_sheet = widget.property("styleSheet")
            if style_sheet:
                widget.setStyleSheet("")
                widget.setStyleSheet(style_sheet)

    def _create_settings_box(self) -> Any:
        python_entry = qt.QLineEdit(get_worker_python())
        python_entry.setPlaceholderText(_("Slicer's own"))
        python_entry.setToolTip(_("The path of another Python, 3.12 or later, in which EviGround is installed"))
        python_entry.textChanged.connect(set_worker_python)
        box = ctk.ctkCollapsibleGroupBox()
        box.setTitle(_("Settings"))
        qt.QFormLayout(box).addRow(_("Python for the models:"), python_entry)
        box.setProperty("collapsed", True)
        return box

    def _load_parameters(self, *_event: object) -> None:
        """Follow the parameter node, which is a new one after the scene is closed or imported."""
        self.removeObservers(self._on_parameters_modified)
        self._recorded_report = self._state.report
        self._recorded_case = self._state.case
        parameters = self.logic.getParameterNode()
        self.addObserver(parameters, "ModifiedEvent", self._on_parameters_modified)
        self._on_parameters_modified(parameters)
        previous_study = self._state.study
        self._session.jobs.run_with_error_handling(self._storage.restore)
        if self._state.study is not previous_study:
            self.panel.input_expander.setChecked(False)

    def _on_parameters_modified(self, parameters: Node, *_event: object) -> None:
        self.inputs.show_parameters(parameters)
        # The node is also modified for other reasons, at times when the state has the newer report.
        report = parameters.GetParameter(REPORT_PARAMETER)
        if report != self._recorded_report:
            self._recorded_report = report
            self._state.set_report(report, is_typed=False)
            self.panel.refresh()

    def _record_parameters(self) -> None:
        if slicer.mrmlScene.IsClosing() or slicer.mrmlScene.IsImporting():
            return
        parameters = self.logic.getParameterNode()
        self._recorded_report = self._state.report
        parameters.SetParameter(REPORT_PARAMETER, self._recorded_report)
        case = self._state.case
        if case is not self._recorded_case:
            self._recorded_case = case
            if case:
                self.inputs.select_open_case()
            if case and not (case.pet and case.pet.scan.lesions):
                parameters.SetNodeReferenceID(LESIONS, None)
        self._storage.update()
