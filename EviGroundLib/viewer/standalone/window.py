"""The window of `eviground view`."""

import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QIcon, QKeySequence
from PySide6.QtWidgets import QApplication, QLabel, QMainWindow, QSizePolicy, QSplitter, QToolBar

from EviGroundLib.batch.discovery import is_mask_file
from EviGroundLib.core.windows import WINDOWS
from EviGroundLib.imaging import Array
from EviGroundLib.imaging.io.autopet import find_companion_files
from EviGroundLib.language.files import REPORT_SUFFIXES
from EviGroundLib.resources import get_resource_path
from EviGroundLib.study.transaction import RECORD_FILE, is_study
from EviGroundLib.viewer.mrml.layouts import AXIAL_VIEW, ViewContent
from EviGroundLib.viewer.mrml.registry import NodeRegistry
from EviGroundLib.viewer.mrml.scene import StudyScene
from EviGroundLib.viewer.session import ViewerSession
from EviGroundLib.viewer.standalone.brush import Brush
from EviGroundLib.viewer.standalone.environment import MrmlEnvironment
from EviGroundLib.viewer.standalone.file_inputs import FileInputs
from EviGroundLib.viewer.standalone.ruler import RulerTool
from EviGroundLib.viewer.standalone.slice_view import SliceView
from EviGroundLib.viewer.standalone.theme import apply_theme
from EviGroundLib.viewer.standalone.view_grid import ViewGrid
from EviGroundLib.viewer.widgets.factory import create_column
from EviGroundLib.viewer.widgets.panel import Panel
from EviGroundLib.viewer.worklist import is_worklist

_DROPPED_REPORT_SUFFIXES = set(REPORT_SUFFIXES) - {".dcm"}  # a dropped DICOM file is taken for an image
_MOUSE_HINT = (
    "Wheel: scroll  ·  Drag: window/level  ·  Right drag or Ctrl+wheel: zoom  ·  Middle or Shift drag: pan  ·  "
    "Shift and point: crosshair  ·  ↑ ↓: sentences  ·  ← →: lesions"
)


class MainWindow(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self._environment = MrmlEnvironment()
        self.view_grid = ViewGrid(self._environment)
        self.scene = StudyScene(NodeRegistry(self._environment.mrml), self.view_grid, shares_voxels=True)
        self.session = ViewerSession(self.scene)
        self.inputs = FileInputs(self.session, lambda path: self.open_paths([path]))
        self.brush = Brush(self.session, self.view_grid)
        self.panel = Panel(self.session, self.inputs, self.brush)
        self.view_grid.tools += [RulerTool(self.scene.rulers), self.brush]
        self.view_grid.move_crosshair = self._move_crosshair
        self.view_grid.get_image_number = self._get_image_number
        self._arrange_widgets()
        self._add_menus()
        self.setAcceptDrops(True)
        self.panel.report.setAcceptDrops(False)  # or a dropped file would arrive there as its URL
        self.setWindowIcon(QIcon(str(get_resource_path("Icons", "EviGround.png"))))
        self.resize(1440, 860)
        self.session.state.listeners.append(self._update_title)
        self._update_title()

    def open_paths(self, paths: Sequence[Path]) -> None:
        """Open a study, a worklist, or any of a scan, its report and its references, told apart by their names."""
        paths = [path.parent if path.name == RECORD_FILE else path for path in paths]
        files = self.panel.files
        for path in paths:
            if is_study(path):
                files.open_study(path)
                return
            if is_worklist(path) and not find_companion_files(path).pet:
                files.open_worklist(path)
                return
        reports = [path for path in paths if path.suffix.lower() in _DROPPED_REPORT_SUFFIXES]
        masks = [path for path in paths if is_mask_file(path) and path not in reports]
        scans = [path for path in paths if path not in reports and path not in masks]
        state = self.session.state
        replaces_input = bool(reports or (scans and state.case))
        if state.job or (replaces_input and not files.confirm_discard()):
            return
        if scans:
            self.session.inputs.open_scan(scans[0], masks, reports[0] if reports else None)
            return
        if reports:
            self.session.inputs.open_report(reports[0])
            self.panel.input_expander.setChecked(True)
        if masks:
            self.session.inputs.open_references(masks)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        self.open_paths([Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()])

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self.panel.files.confirm_discard():
            event.ignore()
            return
        self.session.close()
        for view in self.view_grid.views.values():
            view.release()

    def _arrange_widgets(self) -> None:
        toolbar = QToolBar()
        tools = self.panel.tools
        tools.toggle_row.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        toolbar.addWidget(tools.toggle_row)
        toolbar.addWidget(tools.menu_row)
        self.panel.widget.layout().setContentsMargins(8, 6, 4, 2)
        splitter = QSplitter()
        splitter.addWidget(self.panel.widget)
        splitter.addWidget(create_column(toolbar, self.view_grid, stretch_index=1))
        splitter.setStretchFactor(1, 1)
        splitter.setSizes([420, 1020])
        self.setCentralWidget(splitter)
        hint = QLabel(_MOUSE_HINT)
        hint.setMinimumWidth(1)
        hint.setEnabled(False)
        self.statusBar().addWidget(hint, 1)

    def _add_menus(self) -> None:
        files = self.panel.files
        file_menu = self.menuBar().addMenu("&File")
        file_menu.addAction("Open CT…", QKeySequence("Ctrl+O"), self.inputs.choose_ct_file)
        file_menu.addAction("Open DICOM folder…", QKeySequence("Ctrl+D"), self.inputs.choose_dicom)
        file_menu.addAction("Open references…", self.inputs.choose_references)
        file_menu.addAction("Open study…", QKeySequence("Ctrl+Shift+O"), files.open_button.click)
        file_menu.addAction("Open worklist…", files.worklist_button.click)
        file_menu.addAction("Save study", QKeySequence("Ctrl+S"), files.save_button.click)
        file_menu.addAction("Quit", QKeySequence("Ctrl+Q"), self.close)
        view_menu = self.menuBar().addMenu("&View")
        for number, window in enumerate(WINDOWS, start=1):
            title = f"{window.name.capitalize()} window"
            view_menu.addAction(title, QKeySequence(f"Ctrl+{number}"), partial(self.scene.set_window, window))
        view_menu.addAction("Fit to the scan", QKeySequence("Ctrl+0"), lambda: self.scene.views.fit())

    def _move_crosshair(self, view: SliceView, point_lps: Array) -> None:
        if view.spec.content is ViewContent.PROJECTION:
            point_lps = self.scene.pet.find_hottest_point(point_lps)
        self.scene.crosshair.move_to(point_lps)
        self.scene.views.move_slices_to(point_lps)

    def _get_image_number(self, view: SliceView) -> int | None:
        study = self.session.state.study
        center_lps = self.scene.views.get_slice_points()["axial"] if view.spec is AXIAL_VIEW else None
        return study.analysis.get_image_number(center_lps) if study and center_lps is not None else None

    def _update_title(self) -> None:
        state = self.session.state
        self.setWindowTitle(f"{state.case.name}[*] - EviGround" if state.case else "EviGround[*]")
        self.setWindowModified(state.has_typed_report and self.session.studies.has_unsaved_input)


def run_viewer(path: Path | None = None, sample: bool = False) -> None:
    """Show the window with the study, worklist or scan at `path`, or with the sample, until it is closed."""
    if sys.platform == "linux":
        os.environ["QT_QPA_PLATFORM"] = "xcb"  # VTK draws into an X window, also under Wayland
    application = QApplication(["eviground"])
    apply_theme(application)
    window = MainWindow()
    window.show()
    if sample:
        window.session.inputs.open_sample()
        window.session.jobs.poll(None)
        window.panel.run_button.click()
    elif path:
        window.open_paths([path])
    application.exec()
