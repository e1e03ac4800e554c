"""One slice view, with a reader's mouse controls."""

from typing import Any, Protocol

import numpy as np
import slicer
import vtkmodules.vtkRenderingFreeType
import vtkmodules.vtkRenderingOpenGL2  # noqa: F401  (both register VTK's rendering classes)
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QMouseEvent, QWheelEvent
from vtkmodules.qt.QVTKRenderWindowInteractor import QVTKRenderWindowInteractor
from vtkmodules.vtkRenderingCore import vtkActor2D, vtkImageMapper, vtkRenderer

from EviGroundLib.imaging import Array
from EviGroundLib.imaging.grid import ras_to_lps
from EviGroundLib.viewer.mrml.conversion import vtk_matrix_to_array
from EviGroundLib.viewer.mrml.layouts import Click, ViewContent, ViewSpec
from EviGroundLib.viewer.standalone.corner_text import CornerText
from EviGroundLib.viewer.standalone.environment import MrmlEnvironment

_WHEEL_NOTCH = 120
_MAX_CLICK_TRAVEL_PIXELS = 4
_FIELD_OF_VIEW_RANGE_MM = (5, 5000)


class ViewDelegate(Protocol):
    """What a view asks for, and tells, beyond its own slice."""

    def drag_tool(self, view: "SliceView", start_ras: Array, end_ras: Array) -> bool:
        """Give a drag of the left button to the active tool, and return whether there is one."""

    def release_tool(self) -> bool:
        """End the drag, and return whether a tool had it."""

    def handle_click(self, click: Click) -> None: ...
    def move_crosshair(self, view: "SliceView", point_lps: Array) -> None: ...
    def update_cursor(self, view: "SliceView") -> None: ...
    def get_image_number(self, view: "SliceView") -> int | None: ...


class SliceView(QVTKRenderWindowInteractor):
    """Wheel: scroll. Ctrl+wheel or right drag: zoom. Middle or Shift drag: pan. Left drag: window and level."""

    def __init__(self, environment: MrmlEnvironment, spec: ViewSpec, delegate: ViewDelegate, parent: Any) -> None:
        super().__init__(parent)
        self.spec = spec
        self.logic = environment.add_slice_logic(spec)
        self.node = self.logic.GetSliceNode()
        self.node.SetRulerType(self.node.RulerTypeThin)
        self._delegate = delegate
        self._last_position = QPointF()
        self._press_position = QPointF()
        self._pointer_position: QPointF | None = None
        self._wheel_remainder = 0
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # the arrow keys stay with the sentences
        self.setMinimumSize(160, 140)

        renderer = vtkRenderer()
        renderer.GetActiveCamera().ParallelProjectionOn()
        self._image_actor = _create_image_actor()
        renderer.AddViewProp(self._image_actor)
        if spec.content in (ViewContent.PET, ViewContent.PROJECTION):
            renderer.SetBackground(1, 1, 1)
            self.node.SetRulerColor(self.node.RulerColorBlack)
        self.GetRenderWindow().SetMultiSamples(0)
        self.GetRenderWindow().AddRenderer(renderer)
        self._managers = slicer.vtkMRMLDisplayableManagerGroup()
        self._managers.Initialize(environment.manager_factory, renderer)
        self._managers.SetMRMLDisplayableNode(self.node)
        self.corner_text = CornerText(renderer, spec, self.logic)
        self._observers = [
            (source, source.AddObserver(event, lambda *_: self.update()))
            for source, event in ((self._managers, "UpdateEvent"), (self.logic, "ModifiedEvent"))
        ]

    def release(self) -> None:
        for source, tag in self._observers:
            source.RemoveObserver(tag)
        self._managers.SetMRMLDisplayableNode(None)
        self.Finalize()

    def map_to_ras(self, position: QPointF) -> Array:
        ratio = self.devicePixelRatioF()
        point_xy = [position.x() * ratio, (self.height() - 1 - position.y()) * ratio, 0, 1]
        return (vtk_matrix_to_array(self.node.GetXYToRAS()) @ point_xy)[:3]

    def get_pixel_size_mm(self) -> float:
        return float(self.node.GetFieldOfView()[0]) / self.width()

    def paintEvent(self, event: Any) -> None:
        connection = self.logic.GetImageDataConnection()
        self._image_actor.GetMapper().SetInputConnection(connection)
        self._image_actor.SetVisibility(connection is not None)
        pointer_ras = None if self._pointer_position is None else self.map_to_ras(self._pointer_position)
        self.corner_text.update(pointer_ras, self._delegate.get_image_number(self))
        self.GetRenderWindow().Render()

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        self.logic.ResizeSliceNode(*self.GetRenderWindow().GetSize())

    def wheelEvent(self, event: QWheelEvent) -> None:
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self._zoom(0.999 ** event.angleDelta().y(), event.position())
            return
        self._wheel_remainder += event.angleDelta().y()  # a touchpad sends fractions of a notch
        notch_count = int(self._wheel_remainder / _WHEEL_NOTCH)
        self._wheel_remainder -= _WHEEL_NOTCH * notch_count
        if self.spec.content is not ViewContent.PROJECTION:
            self._scroll(notch_count)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._last_position = event.position()
        self._press_position = event.position()
        self.mouseMoveEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._delegate.release_tool() or event.button() != Qt.MouseButton.LeftButton:
            return
        if not self._has_dragged(event.position()):
            point_lps = np.array(ras_to_lps(self.map_to_ras(event.position())))
            is_exclusion = bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier)
            self._delegate.handle_click(Click(self.spec, point_lps, is_exclusion))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        position = event.position()
        movement = position - self._last_position
        is_left_down = bool(event.buttons() & Qt.MouseButton.LeftButton)
        is_shift_down = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        if event.buttons() & Qt.MouseButton.MiddleButton or (is_left_down and is_shift_down):
            self._pan(movement)
        elif event.buttons() & Qt.MouseButton.RightButton:
            self._zoom(1.005 ** movement.y(), self._press_position)
        elif is_left_down:
            has_tool = self._delegate.drag_tool(self, self.map_to_ras(self._last_position), self.map_to_ras(position))
            if not has_tool and self._has_dragged(position):
                self._adjust_window(movement)
        elif is_shift_down:
            self._delegate.move_crosshair(self, np.array(ras_to_lps(self.map_to_ras(position))))
        self._last_position = position
        self._pointer_position = position
        self._delegate.update_cursor(self)
        self.update()

    def leaveEvent(self, event: Any) -> None:
        self._pointer_position = None
        self.update()

    def _has_dragged(self, position: QPointF) -> bool:
        return bool((position - self._press_position).manhattanLength() > _MAX_CLICK_TRAVEL_PIXELS)

    def _scroll(self, slice_count: int) -> None:
        bounds = [0.0] * 6
        self.logic.GetLowestVolumeSliceBounds(bounds, True)
        pet = self.logic.GetForegroundLayer().GetVolumeNode()
        pet_bounds = list(bounds)
        if pet:  # which may reach beyond the CT
            self.logic.GetVolumeSliceBounds(pet, pet_bounds, True)
        offset = self.logic.GetSliceOffset() + slice_count * self.logic.GetLowestVolumeSliceSpacing()[2]
        self.logic.SetSliceOffset(float(np.clip(offset, min(bounds[4], pet_bounds[4]), max(bounds[5], pet_bounds[5]))))

    def _adjust_window(self, movement: QPointF) -> None:
        """Change the window of a CT. The panel sets the scale of the PET."""
        if self.spec.content in (ViewContent.PET, ViewContent.PROJECTION):
            return
        volume = self.logic.GetBackgroundLayer().GetVolumeNode()
        if volume:
            display = volume.GetDisplayNode()
            gain = max(display.GetWindow(), 100) / 400
            width = max(1, display.GetWindow() + gain * movement.x())
            display.SetWindowLevel(width, display.GetLevel() + gain * movement.y())

    def _pan(self, movement: QPointF) -> None:
        x, y, z = self.node.GetXYZOrigin()
        pixel_mm = self.get_pixel_size_mm()
        self.node.SetXYZOrigin(x - movement.x() * pixel_mm, y + movement.y() * pixel_mm, z)

    def _zoom(self, factor: float, fixed_position: QPointF) -> None:
        width, height, depth = self.node.GetFieldOfView()
        if _FIELD_OF_VIEW_RANGE_MM[0] < width * factor < _FIELD_OF_VIEW_RANGE_MM[1]:
            self.node.SetFieldOfView(width * factor, height * factor, depth)
            self._pan((fixed_position - QPointF(self.width() / 2, self.height() / 2)) * (1 - 1 / factor))


def _create_image_actor() -> vtkActor2D:
    mapper = vtkImageMapper()
    mapper.SetColorWindow(255)  # the slice logic has applied the window already
    mapper.SetColorLevel(127.5)
    actor = vtkActor2D()
    actor.SetMapper(mapper)
    actor.GetProperty().SetDisplayLocationToBackground()
    return actor
