"""The application's slice views, as the `ViewHost` of the shared scene."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import qt
import slicer

from EviGroundLib.imaging.grid import ras_to_lps
from EviGroundLib.viewer.mrml.conversion import Node
from EviGroundLib.viewer.mrml.layouts import (
    PET_LAYOUT,
    PRIOR_LAYOUT,
    THREE_PLANE_LAYOUT,
    Click,
    Layout,
    ViewContent,
    ViewSpec,
)

_LAYOUT_IDS = {PET_LAYOUT: 7341, PRIOR_LAYOUT: 7342}  # arbitrary, above the IDs of Slicer's own layouts
_MAX_CLICK_TRAVEL_PIXELS = 4
_OBSERVER_PRIORITY = 1  # before the view's own handlers, which may consume the event


class SlicerViewHost:
    """For the three planes it restores the layout that the user had."""

    def __init__(self) -> None:
        self._on_click: Callable[[Click], None] | None = None
        self._observers: dict[ViewSpec, tuple[Any, list[int]]] = {}
        self._press_position = (0, 0)
        self._user_layout_id = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView

    def set_layout(self, layout: Layout) -> None:
        manager = slicer.app.layoutManager()
        if manager is None:
            return
        layout_node = manager.layoutLogic().GetLayoutNode()
        is_own_layout = layout_node.GetViewArrangement() in _LAYOUT_IDS.values()
        if not is_own_layout:
            self._user_layout_id = layout_node.GetViewArrangement()
        if layout in _LAYOUT_IDS and not layout_node.IsLayoutDescription(_LAYOUT_IDS[layout]):
            layout_node.AddLayoutDescription(_LAYOUT_IDS[layout], _describe_layout(layout))
        manager.setLayout(_LAYOUT_IDS.get(layout, self._user_layout_id))
        slicer.app.sendPostedEvents()  # so that the views have their final size
        self._observe_views(layout)

    def get_slice_logic(self, view: ViewSpec) -> Node | None:
        return slicer.app.applicationLogic().GetSliceLogicByLayoutName(view.name)

    def observe_clicks(self, on_click: Callable[[Click], None]) -> None:
        self._on_click = on_click
        self._observe_views(THREE_PLANE_LAYOUT)

    def set_picking(self, is_picking: bool) -> None:
        for view in self._observers:
            slice_view = slicer.app.layoutManager().sliceWidget(view.name).sliceView()
            if is_picking:
                slice_view.setViewCursor(qt.QCursor(qt.Qt.CrossCursor))
            else:
                slice_view.unsetViewCursor()

    def remove_observers(self) -> None:
        while self._observers:
            interactor, tags = self._observers.popitem()[1]
            for tag in tags:
                interactor.RemoveObserver(tag)

    def _observe_views(self, layout: Layout) -> None:
        manager = slicer.app.layoutManager()
        for view in layout.views:
            widget = manager.sliceWidget(view.name) if manager else None
            if widget and view not in self._observers:
                interactor = widget.sliceView().interactor()
                handlers = {
                    "LeftButtonPressEvent": self._on_press,
                    "LeftButtonReleaseEvent": partial(self._on_release, view),
                }
                tags = [
                    interactor.AddObserver(event, handler, _OBSERVER_PRIORITY) for event, handler in handlers.items()
                ]
                self._observers[view] = interactor, tags

    def _on_press(self, interactor: Any, _event: str) -> None:
        self._press_position = interactor.GetEventPosition()

    def _on_release(self, view: ViewSpec, interactor: Any, _event: str) -> None:
        position = interactor.GetEventPosition()
        logic = self.get_slice_logic(view)
        if (
            self._on_click
            and logic
            and np.abs(np.subtract(position, self._press_position)).sum() <= _MAX_CLICK_TRAVEL_PIXELS
        ):
            point_ras = logic.GetSliceNode().GetXYToRAS().MultiplyPoint([*position, 0, 1])[:3]
            click = Click(view, np.array(ras_to_lps(point_ras)), is_exclusion=bool(interactor.GetControlKey()))
            qt.QTimer.singleShot(0, partial(self._on_click, click))  # after the view has had the event


def _describe_layout(layout: Layout) -> str:
    columns = "".join(
        f'<item><layout type="vertical">{"".join(map(_describe_view, column))}</layout></item>'
        for column in layout.columns
    )
    return f'<layout type="horizontal">{columns}</layout>'


def _describe_view(view: ViewSpec) -> str:
    properties = {"orientation": view.orientation}
    if view.content is not ViewContent.CURRENT:
        properties |= {"viewlabel": view.content.value, "viewcolor": "#9aa5b5"}
    items = "".join(
        f'<property name="{name}" action="default">{value}</property>' for name, value in properties.items()
    )
    return f'<item><view class="vtkMRMLSliceNode" singletontag="{view.name}">{items}</view></item>'
