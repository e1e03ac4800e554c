"""Positions, zooms and links the slice views."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from vtkmodules.vtkCommonCore import vtkCollection

from EviGroundLib.imaging import Array
from EviGroundLib.imaging.grid import lps_to_ras, ras_to_lps
from EviGroundLib.viewer.mrml.conversion import Node, vtk_matrix_to_array
from EviGroundLib.viewer.mrml.layouts import (
    AXIAL_VIEW,
    PROJECTION_VIEW,
    THREE_PLANE_LAYOUT,
    Layout,
    ViewContent,
    ViewHost,
    ViewSpec,
)
from EviGroundLib.viewer.mrml.registry import NodeRegistry

MIN_ZOOM_SPAN_MM = 110
_MAX_OFF_CENTER_FRACTION = 0.47  # of a view's size; a point beyond it makes the view pan
_SLAB_MAXIMUM = 1  # VTK_IMAGE_SLAB_MAX


class SliceViews:
    """The views of the current layout. Those of the same orientation scroll, pan and zoom together."""

    def __init__(self, nodes: NodeRegistry, host: ViewHost) -> None:
        self._nodes = nodes
        self.host = host
        self.layout = THREE_PLANE_LAYOUT
        self.zooms_to_target = False
        self.slab_thickness_mm = 0.0
        self._move_listeners: list[Callable[[], None]] = []
        self._is_zoomed = False
        self._is_synchronizing = False
        self._observers: list[tuple[Node, int]] = []

    def list_logics(self) -> list[tuple[ViewSpec, Node]]:
        """List the three planes and the other views of the layout, with their slice logics, if they exist."""
        views = dict.fromkeys([*THREE_PLANE_LAYOUT.views, *self.layout.views])
        pairs = ((view, self.host.get_slice_logic(view)) for view in views)
        return [(view, logic) for view, logic in pairs if logic]

    def set_layout(self, layout: Layout) -> None:
        self.remove_observers()
        if layout is not self.layout:
            self.layout = layout
            self.host.set_layout(layout)
        for view, logic in self.list_logics():
            node = logic.GetSliceNode()
            self._observers.append((node, node.AddObserver("ModifiedEvent", partial(self._on_view_modified, view))))
        self.set_slab_thickness(self.slab_thickness_mm)

    def remove_observers(self) -> None:
        while self._observers:
            node, tag = self._observers.pop()
            node.RemoveObserver(tag)

    def call_on_move(self, listener: Callable[[], None]) -> None:
        """Call `listener` whenever the axial view changes."""
        self._move_listeners.append(listener)

    def move_slices_to(self, point_lps: ArrayLike) -> None:
        """Move each slice through a point, without panning or zooming."""
        for view, logic in self.list_logics():
            if view.content is ViewContent.CURRENT:
                logic.GetSliceNode().JumpSliceByOffsetting(*self._to_world_ras(point_lps))

    def jump_axial_to(self, point_lps: ArrayLike) -> None:
        logic = self.host.get_slice_logic(AXIAL_VIEW)
        if logic:
            logic.GetSliceNode().JumpSliceByOffsetting(*self._to_world_ras(point_lps))

    def get_slice_points(self) -> dict[str, Array]:
        """Return an LPS point on each displayed slice of the current scan, by "axial", "coronal" or "sagittal"."""
        points = {}
        for view, logic in self.list_logics():
            if view.content is ViewContent.CURRENT:
                origin_ras = vtk_matrix_to_array(logic.GetSliceNode().GetSliceToRAS())[:3, 3]
                points[view.orientation.lower()] = self._nodes.from_world(ras_to_lps(origin_ras))
        return points

    def fit(self, keep_slices: bool = True) -> None:
        """Show the whole scan in each view."""
        self._is_zoomed = False
        for view, logic in self.list_logics():
            if view.content in (ViewContent.CURRENT, ViewContent.PROJECTION):
                offset = logic.GetSliceOffset()
                _fit_to_background(logic)
                logic.SnapSliceOffsetToIJK()
                if keep_slices:
                    logic.SetSliceOffset(offset)
                self._on_view_modified(view)

    def jump_to(self, point_lps: ArrayLike, target_size_mm: float | None = None) -> None:
        """Move each slice through a point. With `target_size_mm` and `zooms_to_target`, zoom in on it."""
        zooms = self.zooms_to_target and target_size_mm is not None
        if self._is_zoomed and not zooms:
            self.fit()
        self._is_zoomed = zooms
        point_ras = self._to_world_ras(point_lps)
        for view, logic in self.list_logics():
            if view.content is ViewContent.CURRENT:
                if zooms and target_size_mm is not None:
                    _set_span(logic.GetSliceNode(), max(MIN_ZOOM_SPAN_MM, 2 * target_size_mm))
                _jump(logic.GetSliceNode(), point_ras, centers=zooms)
        self.jump_projection_to(point_lps)

    def jump_projection_to(self, point_lps: ArrayLike) -> None:
        """Move the plane of the projection to a point, so that it cuts a ring around that point."""
        logic = self.host.get_slice_logic(PROJECTION_VIEW)
        if logic:
            logic.GetSliceNode().JumpSliceByOffsetting(*self._to_world_ras(point_lps))

    def set_slab_thickness(self, thickness_mm: float) -> None:
        """Show the maximum intensity within a slab around each slice, or with 0 the slice alone."""
        was_enabled = self.slab_thickness_mm > 0
        self.slab_thickness_mm = thickness_mm
        if not (was_enabled or thickness_mm):
            return
        for view, logic in self.list_logics():
            if view.content is not ViewContent.PROJECTION:
                node = logic.GetSliceNode()
                node.SetSlabReconstructionType(_SLAB_MAXIMUM)
                node.SetSlabReconstructionThickness(thickness_mm or 1)
                node.SetSlabReconstructionEnabled(thickness_mm > 0)

    def _to_world_ras(self, point_lps: ArrayLike) -> tuple[float, float, float]:
        return lps_to_ras(self._nodes.to_world(point_lps))

    def _on_view_modified(self, source_view: ViewSpec, *_event: object) -> None:
        if self._is_synchronizing or source_view.content is ViewContent.PROJECTION:
            return
        source = self.host.get_slice_logic(source_view)
        self._is_synchronizing = True
        try:
            for view, logic in self.list_logics():
                is_linked = view.orientation == source_view.orientation and view.content is not ViewContent.PROJECTION
                if source and is_linked and view is not source_view:
                    _copy_geometry(source.GetSliceNode(), logic.GetSliceNode())
        finally:
            self._is_synchronizing = False
        if source_view.orientation == AXIAL_VIEW.orientation:
            for listener in self._move_listeners:
                listener()


def _fit_to_background(logic: Node) -> None:
    """Fit a view to its background volume. MRML would include the PET over it, whose field is far wider."""
    volumes = vtkCollection()
    background = logic.GetBackgroundLayer().GetVolumeNode()
    if background:
        volumes.AddItem(background)
        logic.FitSliceToVolumes(volumes, *logic.GetSliceNode().GetDimensions()[:2])


def _jump(node: Node, point_ras: tuple[float, float, float], centers: bool) -> None:
    """Move a slice to a point. The view keeps its pan while the point is within it."""
    point_xy = np.linalg.solve(vtk_matrix_to_array(node.GetXYToRAS()), [*point_ras, 1])[:2]
    off_center = np.abs(point_xy / node.GetDimensions()[:2] - 0.5).max()
    if centers or off_center > _MAX_OFF_CENTER_FRACTION:
        node.SetXYZOrigin(0, 0, 0)
        node.JumpSliceByCentering(*point_ras)
    else:
        node.JumpSliceByOffsetting(*point_ras)


def _set_span(node: Node, span_mm: float) -> None:
    """Zoom so that the shorter side of a view covers `span_mm`."""
    width, height, depth = node.GetFieldOfView()
    scale = span_mm / min(width, height)
    node.SetFieldOfView(width * scale, height * scale, depth)


def _copy_geometry(source: Node, destination: Node) -> None:
    was_modifying = destination.StartModify()
    destination.GetSliceToRAS().DeepCopy(source.GetSliceToRAS())
    destination.SetXYZOrigin(*source.GetXYZOrigin())
    width_mm = source.GetFieldOfView()[0]
    column_count, row_count, _ = destination.GetDimensions()
    destination.SetFieldOfView(width_mm, width_mm * row_count / column_count, destination.GetFieldOfView()[2])
    destination.UpdateMatrices()
    destination.EndModify(was_modifying)
