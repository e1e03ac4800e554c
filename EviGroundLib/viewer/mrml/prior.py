"""Displays a prior CT in the coordinates of the current one."""

from functools import partial

import numpy as np

from EviGroundLib.core.candidates import Candidate
from EviGroundLib.imaging import Array, Volume
from EviGroundLib.imaging.grid import lps_to_ras
from EviGroundLib.pipeline.prior.changes import match_prior_lesions
from EviGroundLib.study.analysis import ScanAnalysis
from EviGroundLib.study.segments import PREDICTION_COLOR
from EviGroundLib.viewer.mrml.annotations import CaliperAnnotation, Ring, RingAnnotation
from EviGroundLib.viewer.mrml.conversion import Node, array_to_vtk_matrix, write_volume
from EviGroundLib.viewer.mrml.focus import get_midpoint
from EviGroundLib.viewer.mrml.layouts import PRIOR_AXIAL_VIEW, PRIOR_VIEWS
from EviGroundLib.viewer.mrml.registry import CT, NodeRegistry

PRIOR_CT = "Prior CT"
_PRIOR_OFFSET = "Prior CT offset"


class PriorDisplay:
    """Translates the prior so that it matches the current scan at one point.

    A translation, unlike the full registration, leaves the prior's slices and sizes as they were acquired.
    """

    def __init__(self, nodes: NodeRegistry) -> None:
        self._nodes = nodes
        self._calipers = CaliperAnnotation(nodes, "Prior caliper", (PRIOR_AXIAL_VIEW,))
        self._ring = RingAnnotation(nodes, "Prior ring", PREDICTION_COLOR, PRIOR_VIEWS)
        self._lesion: Candidate | None = None
        self._offset_lps: Array = np.zeros(3)
        self._is_annotation_visible = True
        self._window_observers: list[tuple[Node, int]] = []

    @property
    def is_shown(self) -> bool:
        return self._nodes.get(PRIOR_CT) is not None

    def show_scan(self, scan: Volume) -> None:
        self.remove()
        node = self._nodes.add_transient(PRIOR_CT, "vtkMRMLScalarVolumeNode", "vtkMRMLScalarVolumeDisplayNode")
        node.GetDisplayNode().SetAutoWindowLevel(False)
        node.GetDisplayNode().SetDefaultColorMap()
        write_volume(node, scan, shares_voxels=True)
        self._link_windows(node.GetDisplayNode())
        node.SetAndObserveTransformNodeID(
            self._nodes.add_transient(_PRIOR_OFFSET, "vtkMRMLLinearTransformNode").GetID()
        )

    def remove(self) -> None:
        while self._window_observers:
            display, tag = self._window_observers.pop()
            display.RemoveObserver(tag)
        self._nodes.remove(PRIOR_CT, _PRIOR_OFFSET)
        self._lesion = None
        self.set_annotations_visible(self._is_annotation_visible)

    def align(self, analysis: ScanAnalysis, point_lps: Array, lesion: Candidate | None) -> None:
        """Put the prior's `lesion`, or else the registered position of `point_lps`, at `point_lps`."""
        transform = self._nodes.get(_PRIOR_OFFSET)
        if not (transform and analysis.prior):
            return
        self._lesion = lesion
        prior_point_lps = _get_lesion_point(lesion) if lesion else analysis.prior.map_to_prior(point_lps)
        self._offset_lps = point_lps - np.array(prior_point_lps)
        matrix = np.eye(4)
        matrix[:3, 3] = lps_to_ras(self._offset_lps)
        transform.SetMatrixTransformToParent(array_to_vtk_matrix(matrix))
        self.set_annotations_visible(self._is_annotation_visible)

    def set_annotations_visible(self, is_visible: bool) -> None:
        self._is_annotation_visible = is_visible
        lesion = self._lesion if is_visible else None
        self._calipers.show(lesion.measurements.calipers if lesion else (), offset_lps=self._offset_lps)
        if lesion is None:
            self._ring.show(None)
        else:
            self._ring.show(Ring(_get_lesion_point(lesion) + self._offset_lps, lesion.measurements.max_diameter_mm))

    def _link_windows(self, prior_display: Node) -> None:
        """Keep the windows of the two scans equal, whichever the user changes."""
        ct = self._nodes.get(CT)
        current_display = ct.GetDisplayNode() if ct else None
        if current_display is None:
            return
        _copy_window(prior_display, current_display)
        for source, destination in ((current_display, prior_display), (prior_display, current_display)):
            tag = source.AddObserver("ModifiedEvent", partial(_copy_window, destination))
            self._window_observers.append((source, tag))


def _copy_window(destination: Node, source: Node, *_event: object) -> None:
    if (source.GetWindow(), source.GetLevel()) != (destination.GetWindow(), destination.GetLevel()):
        destination.SetWindowLevel(source.GetWindow(), source.GetLevel())


def find_prior_lesion(analysis: ScanAnalysis, candidate: Candidate | None) -> Candidate | None:
    """Return the lesion of the prior study that is paired with `candidate`."""
    if not (analysis.prior and candidate):
        return None
    for change in match_prior_lesions(analysis):
        if change.current and change.current.id == candidate.id and change.previous:
            return change.previous
    return None


def _get_lesion_point(lesion: Candidate) -> Array:
    calipers = lesion.measurements.calipers
    return get_midpoint(calipers[0]) if calipers else np.array(lesion.centroid_lps)
