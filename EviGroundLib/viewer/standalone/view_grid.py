"""The slice views of the standalone window, arranged in a layout."""

from collections.abc import Callable
from typing import Protocol

from PySide6.QtCore import Qt
from PySide6.QtGui import QCursor
from PySide6.QtWidgets import QGridLayout, QWidget

from EviGroundLib.imaging import Array
from EviGroundLib.viewer.mrml.conversion import Node
from EviGroundLib.viewer.mrml.layouts import THREE_PLANE_LAYOUT, Click, Layout, ViewSpec
from EviGroundLib.viewer.standalone.environment import MrmlEnvironment
from EviGroundLib.viewer.standalone.slice_view import SliceView

_ROW_COUNT = 2


class DragTool(Protocol):
    """What takes the left button in place of window and level."""

    @property
    def is_active(self) -> bool: ...
    def drag(self, view: SliceView, start_ras: Array, end_ras: Array) -> None: ...
    def release(self) -> None: ...
    def get_cursor(self, view: SliceView) -> QCursor: ...


class ViewGrid(QWidget):
    """The `ViewHost` of the standalone window, and the `ViewDelegate` of its views."""

    def __init__(self, environment: MrmlEnvironment) -> None:
        super().__init__()
        self._environment = environment
        self.views: dict[ViewSpec, SliceView] = {}
        self.tools: list[DragTool] = []
        self.move_crosshair: Callable[[SliceView, Array], None] = lambda view, point_lps: None
        self.get_image_number: Callable[[SliceView], int | None] = lambda view: None
        self.handle_click: Callable[[Click], None] = lambda click: None
        self._dragged_tool: DragTool | None = None
        self._is_picking = False
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(2)
        self.set_layout(THREE_PLANE_LAYOUT)

    def set_layout(self, layout: Layout) -> None:
        for spec, view in self.views.items():
            self._grid.removeWidget(view)
            view.setVisible(spec in layout.views)
        for column_index in range(self._grid.columnCount()):
            self._grid.setColumnStretch(column_index, 0)
        for column_index, (column, weight) in enumerate(zip(layout.columns, layout.column_weights, strict=True)):
            self._grid.setColumnStretch(column_index, weight)
            row_span = _ROW_COUNT // len(column)
            for row_index, spec in enumerate(column):
                if spec not in self.views:
                    self.views[spec] = SliceView(self._environment, spec, self, self)
                self._grid.addWidget(self.views[spec], row_index, column_index, row_span, 1)
                self.views[spec].show()
        self._grid.activate()

    def get_slice_logic(self, view: ViewSpec) -> Node | None:
        return self.views[view].logic if view in self.views else None

    def observe_clicks(self, on_click: Callable[[Click], None]) -> None:
        self.handle_click = on_click

    def set_picking(self, is_picking: bool) -> None:
        self._is_picking = is_picking
        self.update_cursors()

    def drag_tool(self, view: SliceView, start_ras: Array, end_ras: Array) -> bool:
        self._dragged_tool = self._dragged_tool or self._find_active_tool()
        if self._dragged_tool:
            self._dragged_tool.drag(view, start_ras, end_ras)
        return self._dragged_tool is not None

    def release_tool(self) -> bool:
        tool = self._dragged_tool
        self._dragged_tool = None
        if tool:
            tool.release()
        return tool is not None

    def update_cursor(self, view: SliceView) -> None:
        tool = self._find_active_tool()
        shape = Qt.CursorShape.CrossCursor if self._is_picking else Qt.CursorShape.ArrowCursor
        view.setCursor(tool.get_cursor(view) if tool else shape)

    def update_cursors(self) -> None:
        for view in self.views.values():
            self.update_cursor(view)

    def _find_active_tool(self) -> DragTool | None:
        return next((tool for tool in self.tools if tool.is_active), None)
