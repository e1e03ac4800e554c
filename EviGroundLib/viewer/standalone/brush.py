"""A brush and an eraser, on Slicer's segment editor logic."""

from functools import lru_cache

import numpy as np
import slicer
from PySide6.QtCore import Qt
from PySide6.QtGui import QCursor, QPainter, QPixmap
from PySide6.QtWidgets import QButtonGroup, QCheckBox, QDoubleSpinBox, QPushButton

from EviGroundLib.imaging import Array, Grid, Mask
from EviGroundLib.imaging.grid import ras_to_lps
from EviGroundLib.viewer.mrml.conversion import mask_to_labelmap, vtk_matrix_to_array
from EviGroundLib.viewer.mrml.editable import DRAWN_SEGMENT_ID
from EviGroundLib.viewer.mrml.layouts import CURRENT_SLICE_VIEWS
from EviGroundLib.viewer.mrml.registry import CT, DRAWING
from EviGroundLib.viewer.session import ViewerSession
from EviGroundLib.viewer.standalone.slice_view import SliceView
from EviGroundLib.viewer.standalone.view_grid import ViewGrid
from EviGroundLib.viewer.widgets.factory import create_row

_MAX_CURSOR_PIXELS = 250
_HALF_DIAGONAL = 0.71  # of a unit square
_TOLERANCE_MM = 1e-4


class Brush:
    """The `MaskEditor` of the standalone window."""

    def __init__(self, session: ViewerSession, view_grid: ViewGrid) -> None:
        self._session = session
        self._view_grid = view_grid
        self._nodes = session.scene.nodes
        self.is_active = False
        settings = self._nodes.mrml.AddNode(slicer.vtkMRMLSegmentEditorNode())
        settings.SetOverwriteMode(settings.OverwriteNone)
        self._logic = slicer.vtkSlicerSegmentEditorLogic()
        self._logic.SetMRMLScene(self._nodes.mrml)
        self._logic.SetSegmentEditorNode(settings)
        self.paint_button = QPushButton("Brush")
        self.erase_button = QPushButton("Eraser")
        self.diameter = QDoubleSpinBox(suffix=" mm", minimum=1, maximum=100, decimals=1, value=6)
        self.diameter.setToolTip("Diameter ([ and ])")
        self.sphere_checkbox = QCheckBox("Sphere")
        self.widget = create_row(self.paint_button, self.erase_button, self.diameter, self.sphere_checkbox)
        group = QButtonGroup(self.widget)
        for button, key in ((self.paint_button, "B"), (self.erase_button, "E")):
            button.setCheckable(True)
            button.setToolTip(f"({key})")
            group.addButton(button)

    def set_active(self, is_active: bool) -> None:
        self.is_active = is_active
        self.paint_button.setChecked(True)
        self._view_grid.update_cursors()

    def select_brush(self, erases: bool) -> None:
        (self.erase_button if erases else self.paint_button).setChecked(True)

    def resize_brush(self, factor: float) -> None:
        self.diameter.setValue(self.diameter.value() * factor)
        self._view_grid.update_cursors()

    def get_cursor(self, view: SliceView) -> QCursor:
        return _create_ring_cursor(min(round(self.diameter.value() / view.get_pixel_size_mm()), _MAX_CURSOR_PIXELS))

    def drag(self, view: SliceView, start_ras: Array, end_ras: Array) -> None:
        node = self._nodes.get(DRAWING)
        study = self._session.state.study
        if not (node and study and view.spec in CURRENT_SLICE_VIEWS):
            return
        slice_normal_lps = np.array(ras_to_lps(vtk_matrix_to_array(view.node.GetSliceToRAS())[:3, 2]))
        mask = create_stroke_mask(
            grid=study.analysis.grid,
            ends_lps=np.array([ras_to_lps(start_ras), ras_to_lps(end_ras)]),
            radius_mm=self.diameter.value() / 2,
            normal_lps=None if self.sphere_checkbox.isChecked() else slice_normal_lps,
        )
        if mask.voxel_count:
            logic = self._logic
            logic.SetSegmentationNode(node)
            logic.SetSourceVolumeNode(self._nodes.get(CT))
            mode = logic.ModificationModeRemove if self.erase_button.isChecked() else logic.ModificationModeAdd
            logic.ModifySegmentByLabelmap(node, DRAWN_SEGMENT_ID, mask_to_labelmap(mask), mode, False, True)

    def release(self) -> None:
        self._session.commit_stroke()


def create_stroke_mask(grid: Grid, ends_lps: Array, radius_mm: float, normal_lps: Array | None) -> Mask:
    """Return what a sphere covers between two points or, with `normal_lps`, what a disk covers in that one slice."""
    radius_mm = max(radius_mm, _HALF_DIAGONAL * float(np.sort(grid.spacing)[1]))  # so that a click marks a voxel
    half_thickness_mm = 0.0
    reach_mm = np.full(3, radius_mm)
    if normal_lps is not None:
        half_thickness_mm = float(np.abs(normal_lps @ grid.array_to_lps[:3, :3]).max()) / 2
        reach_mm = radius_mm * np.sqrt((1 - normal_lps**2).clip(0)) + half_thickness_mm + 0.01
    bounds = np.array([ends_lps.min(0) - reach_mm, ends_lps.max(0) + reach_mm])
    box = grid.get_box_around(np.array(np.meshgrid(*bounds.T)).reshape(3, -1).T)
    cropped_grid = grid.crop(box)
    offsets = cropped_grid.array_to_points(np.moveaxis(np.indices(cropped_grid.shape), 0, -1)) - ends_lps[0]
    is_in_slice = np.ones(cropped_grid.shape, bool)
    if normal_lps is not None:
        heights = offsets @ normal_lps
        is_in_slice = (heights - _TOLERANCE_MM > -half_thickness_mm) & (heights - _TOLERANCE_MM <= half_thickness_mm)
        offsets = offsets - heights[..., None] * normal_lps
    path = ends_lps[1] - ends_lps[0]
    path_fractions = np.clip(offsets @ path / max(path @ path, 1e-9), 0, 1)
    distances_mm = np.linalg.norm(offsets - path_fractions[..., None] * path, axis=-1)
    return Mask.from_array(is_in_slice & (distances_mm <= radius_mm), grid, box)


@lru_cache(maxsize=8)
def _create_ring_cursor(diameter_pixels: int) -> QCursor:
    pixmap = QPixmap(diameter_pixels + 4, diameter_pixels + 4)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setPen(Qt.GlobalColor.cyan)
        painter.drawEllipse(1, 1, diameter_pixels + 1, diameter_pixels + 1)
    return QCursor(pixmap)
