"""Draws the selected target over the images: its masks, its location, its calipers and its ring."""

from __future__ import annotations

from collections.abc import Sequence

from EviGroundLib.core.candidates import UptakeCandidate
from EviGroundLib.core.verdicts import Finding
from EviGroundLib.imaging import Mask
from EviGroundLib.imaging.mask import Color, Segment
from EviGroundLib.study import Study
from EviGroundLib.study.analysis import ScanAnalysis
from EviGroundLib.study.segments import PREDICTION_COLOR, SUPPORT_COLOR, build_overlay_segments, get_support_mask
from EviGroundLib.viewer.mrml.annotations import CaliperAnnotation, Ring, RingAnnotation
from EviGroundLib.viewer.mrml.conversion import Node
from EviGroundLib.viewer.mrml.focus import Focus
from EviGroundLib.viewer.mrml.layouts import AXIAL_VIEW, CT_VIEW, CURRENT_SLICE_VIEWS, PROJECTION_VIEW
from EviGroundLib.viewer.mrml.registry import SELECTION, SUPPORT, NodeRegistry, restrict_to_views

LOCATION = "Sentence location"
PHYSIOLOGICAL_UPTAKE = "Physiological uptake"
LOCATION_COLOR: Color = (0.1, 0.85, 0.95)
PHYSIOLOGICAL_COLOR: Color = (0.35, 0.85, 0.35)
MAX_RINGED_DIAMETER_MM = 15
_FILL_OPACITY = 0.2
_SUPPORT_FILL_OPACITY = 0.06
_LANDMARK_DIAMETER_MM = 16


class Overlays:
    """Evidence is filled in red; a location is only outlined, in cyan, so that it never looks like a finding."""

    def __init__(self, nodes: NodeRegistry) -> None:
        self._nodes = nodes
        self.is_visible = True
        self._focus = Focus()
        self._location_run_id = ""
        self._location_segments: dict[Mask, Segment] = {}
        self._calipers = CaliperAnnotation(nodes, "Caliper", (AXIAL_VIEW, CT_VIEW))
        self._lesion_ring = RingAnnotation(nodes, "Lesion ring", PREDICTION_COLOR, CURRENT_SLICE_VIEWS)
        self._projection_ring = RingAnnotation(nodes, "Projection ring", PREDICTION_COLOR, (PROJECTION_VIEW,))
        self._landmark_ring = RingAnnotation(nodes, "Landmark ring", LOCATION_COLOR, CURRENT_SLICE_VIEWS)

    def show_target(self, study: Study, finding: Finding | None, focus: Focus) -> None:
        self._focus = focus
        segments = []
        if finding:
            prediction = study.analysis.get_display_mask(finding.candidate_ids)
            reference = study.get_reference_mask(finding).resample_to(prediction.grid)
            segments = [
                segment for segment in build_overlay_segments(prediction, reference) if segment.mask.voxel_count
            ]
        node = self._nodes.set_segments(SELECTION, segments)
        has_uptake = finding is not None and finding.uptake is not None  # which a fill would hide
        _style_segmentation(node, 0 if has_uptake else _FILL_OPACITY, 2 if has_uptake else 1)
        self._show_location(study.analysis, focus.location_masks)
        self.set_visible(self.is_visible)

    def clear(self) -> None:
        self._focus = Focus()
        self._location_segments = {}
        self._nodes.remove(LOCATION, PHYSIOLOGICAL_UPTAKE)
        self.set_visible(self.is_visible)

    def show_support_region(self, analysis: ScanAnalysis) -> None:
        mask = get_support_mask(analysis)
        if mask.voxel_count:
            node = self._nodes.set_segments(SUPPORT, [Segment("support", SUPPORT, mask, SUPPORT_COLOR)])
            _style_segmentation(node, _SUPPORT_FILL_OPACITY, 1)
        else:
            self._nodes.remove(SUPPORT)

    def show_physiological_uptake(self, analysis: ScanAnalysis, candidates: Sequence[UptakeCandidate]) -> None:
        masks = analysis.pet.masks if analysis.pet else {}
        segments = [
            Segment(item.id, item.location or item.id, masks[item.id], PHYSIOLOGICAL_COLOR) for item in candidates
        ]
        self._set_outlines(PHYSIOLOGICAL_UPTAKE, segments)

    def set_visible(self, is_visible: bool) -> None:
        """Show or hide everything that is drawn over the images."""
        self.is_visible = is_visible
        for node in filter(None, map(self._nodes.get, (SELECTION, LOCATION, SUPPORT, PHYSIOLOGICAL_UPTAKE))):
            node.GetDisplayNode().SetVisibility(is_visible)
        focus = self._focus if is_visible else Focus()
        self._calipers.show(focus.calipers, shares_label=focus.candidate is not None)
        candidate = focus.candidate
        ring = Ring(candidate.centroid_lps, candidate.measurements.max_diameter_mm) if candidate else None
        self._lesion_ring.show(ring if ring and ring.enclosed_diameter_mm <= MAX_RINGED_DIAMETER_MM else None)
        self._projection_ring.show(ring if isinstance(candidate, UptakeCandidate) else None)
        landmark_lps = focus.point_lps if focus.is_landmark else None
        self._landmark_ring.show(None if landmark_lps is None else Ring(landmark_lps, _LANDMARK_DIAMETER_MM))

    def _show_location(self, analysis: ScanAnalysis, masks: Sequence[Mask]) -> None:
        """Outline `masks`. Those of earlier sentences stay as hidden segments, which are quicker to show again."""
        if analysis.run_id != self._location_run_id:
            self._location_run_id = analysis.run_id
            self._location_segments = {}
        for mask in masks:
            segment = Segment(f"location{len(self._location_segments)}", LOCATION, mask, LOCATION_COLOR)
            self._location_segments.setdefault(mask, segment)
        self._set_outlines(LOCATION, list(self._location_segments.values()))
        node = self._nodes.get(LOCATION)
        if node:
            display = node.GetDisplayNode()
            was_modifying = display.StartModify()
            for mask, segment in self._location_segments.items():
                display.SetSegmentVisibility(segment.id, mask in masks)
            display.EndModify(was_modifying)

    def _set_outlines(self, role: str, segments: Sequence[Segment]) -> None:
        if segments and self._nodes.get(role) is None:
            node = self._nodes.add_transient(role, "vtkMRMLSegmentationNode", "vtkMRMLSegmentationDisplayNode")
            node.GetDisplayNode().SetVisibility(self.is_visible)
            _style_segmentation(node, 0, 1)
        if self._nodes.get(role):
            self._nodes.set_segments(role, segments)


def _style_segmentation(node: Node, fill_opacity: float, outline_pixels: int) -> None:
    display = node.GetDisplayNode()
    display.SetVisibility2DFill(fill_opacity > 0)
    display.SetOpacity2DFill(fill_opacity)
    display.SetSliceIntersectionThickness(outline_pixels)
    restrict_to_views(node, CURRENT_SLICE_VIEWS)
