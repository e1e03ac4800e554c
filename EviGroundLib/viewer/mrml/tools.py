"""The ruler and the crosshair, which are Slicer's own markups line and crosshair."""

from collections.abc import Callable

import slicer
from numpy.typing import ArrayLike

from EviGroundLib.imaging.grid import lps_to_ras
from EviGroundLib.imaging.mask import Color
from EviGroundLib.viewer.mrml.annotations import style_line
from EviGroundLib.viewer.mrml.conversion import Node
from EviGroundLib.viewer.mrml.registry import NodeRegistry

RULER_COLOR: Color = (1.0, 0.75, 0.1)
_LINE_CLASS = "vtkMRMLMarkupsLineNode"


class Rulers:
    """The lines that the user measures with. They are removed when another scan is opened."""

    def __init__(self, nodes: NodeRegistry) -> None:
        self._nodes = nodes
        self._roles: list[str] = []
        self._interaction = nodes.mrml.GetSingletonNode("Singleton", "vtkMRMLInteractionNode")
        self._observer_tags: list[int] = []

    @property
    def is_placing(self) -> bool:
        """Whether the views are waiting for the points of the last line."""
        is_place_mode = self._interaction.GetCurrentInteractionMode() == self._interaction.Place
        return is_place_mode and self._has_incomplete_line()

    def call_on_change(self, listener: Callable[[], None]) -> None:
        """Call `listener` whenever `is_placing` may have changed."""
        event = self._interaction.InteractionModeChangedEvent
        self._observer_tags.append(self._interaction.AddObserver(event, lambda *_: listener()))

    @property
    def nodes(self) -> list[Node]:
        return list(filter(None, map(self._nodes.get, self._roles)))

    def start_ruler(self) -> None:
        """Put the views into place mode for a new line, which the next two points define."""
        self.cancel_ruler()
        mrml = self._nodes.mrml
        role = f"D{len(self._roles) + 1}"
        self._roles.append(role)
        node = self._nodes.add(role, mrml.AddNewNodeByClass(_LINE_CLASS, role))
        node.CreateDefaultDisplayNodes()
        node.GetMeasurement("length").SetEnabled(True)
        style_line(node, RULER_COLOR)
        selection = mrml.GetSingletonNode("Singleton", "vtkMRMLSelectionNode")
        selection.SetReferenceActivePlaceNodeClassName(_LINE_CLASS)
        selection.SetActivePlaceNodeID(node.GetID())
        self._interaction.SetPlaceModePersistence(False)
        self._interaction.SetCurrentInteractionMode(self._interaction.Place)

    def finish_ruler(self) -> None:
        self._interaction.SwitchToViewTransformMode()

    def cancel_ruler(self) -> None:
        """Leave place mode, and remove a line that lacks a point."""
        if self._has_incomplete_line():
            self.finish_ruler()
            self._nodes.remove(self._roles.pop())

    def clear(self) -> None:
        self.cancel_ruler()
        self._nodes.remove(*self._roles)
        self._roles.clear()

    def close(self) -> None:
        while self._observer_tags:
            self._interaction.RemoveObserver(self._observer_tags.pop())
        self.cancel_ruler()

    def _has_incomplete_line(self) -> bool:
        line = self._nodes.get(self._roles[-1]) if self._roles else None
        return line is not None and line.GetNumberOfDefinedControlPoints() < line.GetMaximumNumberOfControlPoints()


class Crosshair:
    """One point that every view shows. Moving the pointer with Shift held moves it, and the slices with it."""

    def __init__(self, mrml: Node) -> None:
        self._mrml = mrml

    @property
    def node(self) -> Node:
        return self._mrml.GetFirstNodeByClass("vtkMRMLCrosshairNode")

    @property
    def is_visible(self) -> bool:
        return bool(self.node.GetCrosshairMode() != slicer.vtkMRMLCrosshairNode.NoCrosshair)

    def set_visible(self, is_visible: bool) -> None:
        self.node.SetCrosshairMode(self.node.ShowBasic if is_visible else self.node.NoCrosshair)

    def move_to(self, point_lps: ArrayLike) -> None:
        self.node.SetCrosshairRAS(lps_to_ras(point_lps))
