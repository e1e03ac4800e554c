"""Draws rings and calipers, as models and markups."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkFiltersSources import vtkSphereSource

from EviGroundLib.core.measurements import Caliper, Point
from EviGroundLib.imaging.grid import lps_to_ras
from EviGroundLib.imaging.mask import Color
from EviGroundLib.viewer.mrml.conversion import Node
from EviGroundLib.viewer.mrml.layouts import ViewSpec
from EviGroundLib.viewer.mrml.registry import NodeRegistry, restrict_to_views

CALIPER_COLOR: Color = (0.0, 0.85, 0.25)
MAX_CALIPER_COUNT = 4
_RING_MARGIN_MM = 7
_SPHERE_RESOLUTION = 40
_DECIMAL_BELOW_MM = 10


@dataclass(frozen=True)
class Ring:
    """A circle around a lesion. It is the section of a sphere, so each view shows it."""

    center_lps: ArrayLike
    enclosed_diameter_mm: float


class RingAnnotation:
    def __init__(self, nodes: NodeRegistry, role: str, color: Color, views: Sequence[ViewSpec]) -> None:
        self._nodes = nodes
        self._role = role
        self._color = color
        self._views = views

    def show(self, ring: Ring | None) -> None:
        node = self._nodes.get(self._role)
        if ring:
            node = node or self._add_node()
            node.SetAndObservePolyData(_create_sphere(ring))
        if node:
            node.GetDisplayNode().SetVisibility(ring is not None)

    def _add_node(self) -> Node:
        node = self._nodes.add_transient(self._role, "vtkMRMLModelNode", "vtkMRMLModelDisplayNode")
        display = node.GetDisplayNode()
        display.SetColor(self._color)
        display.SetVisibility2D(True)
        display.SetVisibility3D(False)
        display.SetSliceIntersectionThickness(2)
        restrict_to_views(node, self._views)
        return node


class CaliperAnnotation:
    """Lines with their length at one end. The markups nodes are reused, since adding one is slow."""

    def __init__(self, nodes: NodeRegistry, role: str, views: Sequence[ViewSpec]) -> None:
        self._nodes = nodes
        self._roles = [f"{role} {number}" for number in range(1, MAX_CALIPER_COUNT + 1)]
        self._views = views

    def show(self, calipers: Sequence[Caliper], shares_label: bool = True, offset_lps: ArrayLike = (0, 0, 0)) -> None:
        """Draw `calipers`. With `shares_label`, they are the axes of one lesion, labeled as "12 x 9 mm"."""
        # A label stands to the right of its point, so it goes on the end that is furthest right on screen.
        lines = [sorted((caliper.start_lps, caliper.end_lps)) for caliper in calipers]
        lengths_mm = [math.dist(*line) for line in lines]
        labels = [format_lengths(length_mm) for length_mm in lengths_mm]
        if shares_label and lines:
            rightmost_line = max(lines, key=lambda line: line[1])
            labels = [format_lengths(*lengths_mm) if line is rightmost_line else "" for line in lines]
        for role, line, label in zip(self._roles, map(_project_to_axial_plane, lines), labels, strict=False):
            node = self._nodes.get(role) or self._add_node(role)
            was_modifying = node.StartModify()
            for index, end in enumerate(line):
                node.SetNthControlPointPosition(index, *lps_to_ras(np.add(end, offset_lps)))
            node.SetNthControlPointLabel(1, label)
            node.EndModify(was_modifying)
            node.GetDisplayNode().SetPointLabelsVisibility(bool(label))
            node.GetDisplayNode().SetVisibility(True)
        for role in self._roles[len(calipers) :]:
            unused_node = self._nodes.get(role)
            if unused_node:
                unused_node.GetDisplayNode().SetVisibility(False)

    def _add_node(self, role: str) -> Node:
        node = self._nodes.add_transient(role, "vtkMRMLMarkupsLineNode", "vtkMRMLMarkupsDisplayNode")
        for index in range(2):
            node.AddControlPoint(index, 0, 0)
            node.SetNthControlPointLabel(index, "")
        node.SetLocked(True)
        style_line(node, CALIPER_COLOR)
        node.GetDisplayNode().SetPropertiesLabelVisibility(False)
        restrict_to_views(node, self._views)
        return node


def style_line(node: Node, color: Color) -> None:
    """Make a markups line thin, so that it hides little of the lesion."""
    display = node.GetDisplayNode()
    display.SetSelectedColor(color)
    display.SetGlyphType(display.Cross2D)
    display.SetGlyphScale(1.2)
    display.SetLineThickness(0.25)
    display.SetTextScale(2.6)
    display.GetTextProperty().SetBackgroundColor(0, 0, 0)
    display.GetTextProperty().SetBackgroundOpacity(0.6)
    display.GetTextProperty().SetShadow(False)


def format_lengths(*lengths_mm: float) -> str:
    """Return text such as "12 x 9 mm", with one decimal for a lesion under 10 mm."""
    decimal_count = int(max(lengths_mm) < _DECIMAL_BELOW_MM)
    return " x ".join(f"{length_mm:.{decimal_count}f}" for length_mm in lengths_mm) + " mm"


def _project_to_axial_plane(line: Sequence[Point]) -> list[Point]:
    """Move both ends of an oblique line to the level of its midpoint, so that an axial view shows all of it."""
    level_mm = (line[0][2] + line[1][2]) / 2
    return [(x, y, level_mm) for x, y, _z in line]


def _create_sphere(ring: Ring) -> vtkPolyData:
    sphere = vtkSphereSource()
    sphere.SetCenter(lps_to_ras(ring.center_lps))
    sphere.SetRadius(ring.enclosed_diameter_mm / 2 + _RING_MARGIN_MM)
    sphere.SetThetaResolution(_SPHERE_RESOLUTION)
    sphere.SetPhiResolution(_SPHERE_RESOLUTION)
    sphere.Update()
    return sphere.GetOutput()
