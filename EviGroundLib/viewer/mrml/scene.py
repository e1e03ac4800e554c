"""Displays a case and its study in an MRML scene."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from EviGroundLib.core.candidates import Candidate, UptakeCandidate
from EviGroundLib.core.windows import LUNG, SOFT_TISSUE, Window
from EviGroundLib.imaging import Array, Mask, Volume
from EviGroundLib.imaging.fusion import Projection, get_suv_scale_max
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.study import Study
from EviGroundLib.study.analysis import ScanAnalysis
from EviGroundLib.study.segments import REFERENCE_COLOR
from EviGroundLib.viewer.case import Case
from EviGroundLib.viewer.mrml.conversion import add_volume_node
from EviGroundLib.viewer.mrml.editable import Canvas, ResultNodes
from EviGroundLib.viewer.mrml.focus import Focus, find_focus, get_extent_mm
from EviGroundLib.viewer.mrml.layouts import (
    PET_LAYOUT,
    PRIOR_LAYOUT,
    PROJECTION_VIEW,
    THREE_PLANE_LAYOUT,
    Layout,
    ViewContent,
    ViewHost,
)
from EviGroundLib.viewer.mrml.overlays import Overlays
from EviGroundLib.viewer.mrml.pet import GRAY_PET, PROJECTION, PetDisplay
from EviGroundLib.viewer.mrml.prior import PRIOR_CT, PriorDisplay, find_prior_lesion
from EviGroundLib.viewer.mrml.registry import CT, PET, REFERENCES, RESULT_ROLES, NodeRegistry
from EviGroundLib.viewer.mrml.tools import Crosshair, Rulers
from EviGroundLib.viewer.mrml.views import SliceViews

if TYPE_CHECKING:
    from EviGroundLib.viewer.state import NavigationTarget

_BACKGROUND_ROLES = {
    ViewContent.CURRENT: CT,
    ViewContent.CT: CT,
    ViewContent.PET: GRAY_PET,
    ViewContent.PROJECTION: PROJECTION,
    ViewContent.PRIOR: PRIOR_CT,
}
_PROJECTION_ORIENTATIONS = {1: "Coronal", 2: "Sagittal"}  # by the array axis of its rays


class StudyScene:
    """What the controllers call to change the views. A host with other modules also calls `results.show_study`.

    Args:
        nodes: Tracks the nodes that are created.
        host: Owns the slice views.
        shares_voxels: Whether volume nodes may use the case's arrays instead of copies, because nothing edits them.
    """

    def __init__(self, nodes: NodeRegistry, host: ViewHost, shares_voxels: bool = False) -> None:
        self._shares_voxels = shares_voxels
        self.nodes = nodes
        self.views = SliceViews(nodes, host)
        self.overlays = Overlays(nodes)
        self.pet = PetDisplay(nodes)
        self.prior = PriorDisplay(nodes)
        self.canvas = Canvas(nodes)
        self.results = ResultNodes(nodes)
        self.rulers = Rulers(nodes)
        self.crosshair = Crosshair(nodes.mrml)
        self._case: Case | None = None
        self._analysis: ScanAnalysis | None = None
        self._point_lps: Array | None = None  # where the views were last sent

    def list_layouts(self) -> list[Layout]:
        """List the layouts for which the scene has the images, the most specific one last."""
        layouts = [THREE_PLANE_LAYOUT]
        if self.nodes.get(PET):
            layouts.append(PET_LAYOUT)
        if self.prior.is_shown:
            layouts.append(PRIOR_LAYOUT)
        return layouts

    def show_case(self, case: Case | None) -> None:
        previous_ct = self.nodes.get(CT)
        previous_pet = self.nodes.get(PET)
        self._replace_input_nodes(case)
        self._case = case
        is_new_ct = self.nodes.get(CT) is not previous_ct or case is None
        is_new_pet = self.nodes.get(PET) is not previous_pet
        if is_new_ct:
            self.show_study(None)
            self.remove_prior()
            self.rulers.clear()
            self._point_lps = None
        if is_new_pet:
            self.pet.reset()
        if is_new_ct or is_new_pet:
            self.set_layout(self.list_layouts()[-1])
        if case and is_new_ct:
            self.set_window(SOFT_TISSUE if case.pet else LUNG)
            self.views.fit(keep_slices=False)

    def show_study(self, study: Study | None) -> None:
        self._analysis = study.analysis if study else None
        if study is None:
            self.overlays.clear()
            self.nodes.remove(*RESULT_ROLES)
            return
        self.overlays.show_support_region(study.analysis)
        references = self.nodes.get(REFERENCES)
        if references and references.GetDisplayNode():
            references.GetDisplayNode().SetVisibility(False)

    def show_target(self, study: Study, target: NavigationTarget | None) -> None:
        """Draw the masks, calipers and ring of `target`, without moving the views."""
        focus = find_focus(study, target) if target else Focus()
        self.overlays.show_target(study, target.finding if target else None, focus)

    def jump_to_target(self, study: Study, target: NavigationTarget) -> None:
        focus = find_focus(study, target)
        if focus.window:
            self.set_window(focus.window)
        if isinstance(focus.candidate, UptakeCandidate):
            self.pet.suggest_scale(get_suv_scale_max(focus.candidate.uptake.suv_max))
        if focus.point_lps is not None:
            self.jump_to_point(focus.point_lps, focus.size_mm, find_prior_lesion(study.analysis, focus.candidate))

    def jump_to_mask(self, mask: Mask) -> None:
        self.jump_to_point(mask.focus_point_lps, get_extent_mm(mask))

    def jump_to_point(
        self, point_lps: ArrayLike, size_mm: float | None = None, prior_lesion: Candidate | None = None
    ) -> None:
        """Move all views to a point. `size_mm` is the extent to zoom to, and the prior's views show `prior_lesion`."""
        self._point_lps = np.array(point_lps)
        if self._analysis:
            self.prior.align(self._analysis, self._point_lps, prior_lesion)
        self.views.jump_to(point_lps, size_mm)
        self.crosshair.move_to(self.nodes.to_world(point_lps))

    def show_projection(self, projection: Projection) -> None:
        self.pet.set_projection(projection)
        self._assign_volumes()
        self._fit_projection()

    def show_prior(self, scan: Volume, study: Study, target: NavigationTarget | None) -> None:
        """Show `scan` beside the current one."""
        self.prior.show_scan(scan)
        self.set_layout(PRIOR_LAYOUT)
        self.prior.align(study.analysis, study.analysis.grid.corners.mean(axis=0), None)
        if target:
            self.jump_to_target(study, target)

    def remove_prior(self) -> None:
        self.prior.remove()
        if self.views.layout is PRIOR_LAYOUT:
            self.set_layout(self.list_layouts()[-1])

    def set_layout(self, layout: Layout) -> None:
        self.views.set_layout(layout)
        self._assign_volumes()
        self.views.fit()
        self._fit_projection()
        if self._point_lps is not None:
            self.views.jump_to(self._point_lps)

    def set_window(self, window: Window) -> None:
        ct = self.nodes.get(CT)
        if ct is None:
            return
        ct.CreateDefaultDisplayNodes()
        display = ct.GetDisplayNode()
        display.SetAutoWindowLevel(False)
        display.SetWindowLevel(window.width, window.level)
        self._assign_volumes()

    def set_pet_opacity(self, opacity: float) -> None:
        self.pet.opacity = opacity
        self._assign_volumes()

    def set_overlays_visible(self, is_visible: bool) -> None:
        self.overlays.set_visible(is_visible)
        self.prior.set_annotations_visible(is_visible)

    def close(self) -> None:
        """Stop observing the scene, and remove the nodes that only serve the display."""
        self.views.set_slab_thickness(0)
        self.views.set_layout(THREE_PLANE_LAYOUT)
        self.views.remove_observers()
        self.prior.remove()
        self.rulers.close()
        self.nodes.remove_transient()

    def _replace_input_nodes(self, case: Case | None) -> None:
        """Keep the nodes of images that have not changed, borrow the user's nodes, and create the missing ones."""
        previous = self._case
        ct_node = case.ct_node if case else None
        pet_node = case.pet.node if case and case.pet else None
        if case and previous and case.scan is previous.scan:
            ct_node = ct_node or self.nodes.get(CT)
        if case and previous and case.pet and case.pet is previous.pet:
            pet_node = pet_node or self.nodes.get(PET)
        self.nodes.borrow(CT, ct_node)
        self.nodes.borrow(PET, pet_node)
        self.nodes.borrow(REFERENCES, case.reference_node if case else None)
        if case is None:
            return
        if not self.nodes.get(CT):
            self.nodes.add(CT, add_volume_node(self.nodes.mrml, case.scan, case.name, self._shares_voxels))
        if case.suv and not self.nodes.get(PET):
            self.nodes.add(PET, add_volume_node(self.nodes.mrml, case.suv, f"{case.name} SUV", self._shares_voxels))
        if case.references and not self.nodes.get(REFERENCES):
            numbered = enumerate(case.references, start=1)
            segments = [Segment(f"R{number}", item.name, item.mask, REFERENCE_COLOR) for number, item in numbered]
            self.nodes.set_segments(REFERENCES, segments)

    def _assign_volumes(self) -> None:
        if self.nodes.get(CT) is None:
            return
        pet = self.nodes.get(PET)
        for view, logic in self.views.list_logics():
            composite = logic.GetSliceCompositeNode()
            background = self.nodes.get(_BACKGROUND_ROLES[view.content])
            composite.SetBackgroundVolumeID(background.GetID() if background else None)
            is_fused = pet is not None and view.content is ViewContent.CURRENT
            composite.SetForegroundVolumeID(pet.GetID() if pet and is_fused else None)
            if is_fused:
                composite.SetForegroundOpacity(self.pet.opacity)
                composite.SetClipToBackgroundVolume(False)  # the PET may reach beyond the CT

    def _fit_projection(self) -> None:
        logic = self.views.host.get_slice_logic(PROJECTION_VIEW)
        if logic and self.pet.projection:
            logic.GetSliceNode().SetOrientation(_PROJECTION_ORIENTATIONS[self.pet.projection.axis])
            logic.FitSliceToBackground()
            if self._point_lps is not None:
                self.views.jump_projection_to(self._point_lps)
