"""The shared scene, with what only the application has: a 3D view, and result nodes for its other modules."""

import slicer

from EviGroundLib.imaging.mask import Color, Mask
from EviGroundLib.study import Study
from EviGroundLib.study.segments import PREDICTION_COLOR
from EviGroundLib.viewer.case import Case
from EviGroundLib.viewer.mrml.conversion import Node
from EviGroundLib.viewer.mrml.scene import StudyScene
from EviGroundLib.viewer.state import NavigationTarget
from EviGroundSlicer.registry import SlicerNodeRegistry
from EviGroundSlicer.surfaces import create_surface
from EviGroundSlicer.view_host import SlicerViewHost

LUNGS_3D = "Lungs in 3D"
SELECTION_3D = "Selected finding in 3D"
_LUNG_COLOR: Color = (0.9, 0.9, 0.92)
_LUNG_OPACITY = 0.15
_ANTERIOR_VIEW_AXIS = 3


class SlicerScene(StudyScene):
    nodes: SlicerNodeRegistry

    def __init__(self, nodes: SlicerNodeRegistry) -> None:
        self._host = SlicerViewHost()
        super().__init__(nodes, self._host)
        self._lungs_run_id = ""
        self._selected_masks: list[Mask] = []

    def show_case(self, case: Case | None) -> None:
        self.nodes.release_edited_nodes()
        self.nodes.scan = case.scan if case else None
        super().show_case(case)

    def show_study(self, study: Study | None) -> None:
        self.nodes.release_edited_nodes()
        super().show_study(study)
        if study is None:
            self.nodes.remove(LUNGS_3D, SELECTION_3D)
            return
        self.results.show_study(study)
        if study.analysis.run_id != self._lungs_run_id or not self.nodes.get(LUNGS_3D):
            self._lungs_run_id = study.analysis.run_id
            surface = create_surface(list(study.analysis.lobes.values()))
            self._ensure_model(LUNGS_3D, _LUNG_COLOR, _LUNG_OPACITY).SetAndObservePolyData(surface)
            _reset_3d_view()

    def show_target(self, study: Study, target: NavigationTarget | None) -> None:
        super().show_target(study, target)
        candidate_ids = target.finding.candidate_ids if target and target.finding else ()
        masks = [study.analysis.get_display_mask((candidate_id,)) for candidate_id in candidate_ids]
        if masks != self._selected_masks or not self.nodes.get(SELECTION_3D):
            self._selected_masks = masks
            self._ensure_model(SELECTION_3D, PREDICTION_COLOR, opacity=1).SetAndObservePolyData(create_surface(masks))

    def close(self) -> None:
        super().close()
        self._host.remove_observers()
        self.nodes.removeObservers()

    def _ensure_model(self, role: str, color: Color, opacity: float) -> Node:
        node = self.nodes.get(role)
        if node is None:
            node = self.nodes.add(role, self.nodes.mrml.AddNewNodeByClass("vtkMRMLModelNode", role))
            node.CreateDefaultDisplayNodes()
            node.GetDisplayNode().SetColor(color)
            node.GetDisplayNode().SetOpacity(opacity)
        return node


def _reset_3d_view() -> None:
    layout_manager = slicer.app.layoutManager()
    widget = layout_manager.threeDWidget(0) if layout_manager else None
    if widget:
        view = widget.threeDView()
        view.rotateToViewAxis(_ANTERIOR_VIEW_AXIS)
        view.resetFocalPoint()
        view.resetCamera(False, True, True)
