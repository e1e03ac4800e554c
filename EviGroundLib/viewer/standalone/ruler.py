"""Places the points of a ruler by dragging, which Slicer's own views do by themselves."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QCursor

from EviGroundLib.imaging import Array
from EviGroundLib.viewer.mrml.conversion import Node
from EviGroundLib.viewer.mrml.layouts import CURRENT_SLICE_VIEWS, PRIOR_VIEWS, ViewContent
from EviGroundLib.viewer.mrml.registry import restrict_to_views
from EviGroundLib.viewer.mrml.tools import Rulers
from EviGroundLib.viewer.standalone.slice_view import SliceView


class RulerTool:
    def __init__(self, rulers: Rulers) -> None:
        self._rulers = rulers
        self._line: Node | None = None

    @property
    def is_active(self) -> bool:
        return self._rulers.is_placing

    def drag(self, view: SliceView, start_ras: Array, end_ras: Array) -> None:
        if self._line is None:
            self._line = self._rulers.nodes[-1]
            restrict_to_views(
                self._line, PRIOR_VIEWS if view.spec.content is ViewContent.PRIOR else CURRENT_SLICE_VIEWS
            )
            while self._line.GetNumberOfControlPoints() < self._line.GetMaximumNumberOfControlPoints():
                self._line.AddControlPoint(*end_ras)
        self._line.SetNthControlPointPosition(1, *end_ras)

    def release(self) -> None:
        """Finish the line. After a click without a drag, wait for a drag."""
        if self._line and self._line.GetLineLengthWorld() == 0:
            self._line.RemoveAllControlPoints()
        else:
            self._rulers.finish_ruler()
        self._line = None

    def get_cursor(self, view: SliceView) -> QCursor:
        return QCursor(Qt.CursorShape.CrossCursor)
