"""The selectors for the input nodes. The choices are kept in the module's parameter node."""

from collections.abc import Callable
from functools import partial

import qt
import slicer
from slicer.i18n import tr as _

from EviGroundLib.viewer.mrml.conversion import Node
from EviGroundLib.viewer.mrml.registry import CT, PET, REFERENCES
from EviGroundLib.viewer.widgets.factory import make_shrinkable
from EviGroundSlicer.logic import EviGroundLogic

LESIONS = "Lesions"
_VOLUME_CLASSES = ["vtkMRMLScalarVolumeNode"]
_MASK_CLASSES = ["vtkMRMLSegmentationNode", "vtkMRMLLabelMapVolumeNode"]


class NodeSelectors:
    """The `InputSelector` of the panel. Choosing another CT drops all that belongs to the previous one."""

    def __init__(self, logic: EviGroundLogic) -> None:
        self._logic = logic
        self.confirm_discard: Callable[[], bool] = lambda: True
        self.widget = qt.QWidget()
        self._form = qt.QFormLayout(self.widget)
        self._form.setContentsMargins(0, 0, 0, 0)
        self._is_updating = False
        self._ct_id = ""
        self.selectors: dict[str, Node] = {}
        self._add_selector(CT, _("CT:"), _VOLUME_CLASSES, _("A CT in Hounsfield units"))
        self._add_selector(PET, _("PET:"), _VOLUME_CLASSES, _("Optional: a PET from the DICOM database, or one in SUV"))
        self._add_selector(
            LESIONS, _("Lesions:"), _MASK_CLASSES, _("Optional: PET lesions; otherwise some are proposed")
        )
        self._add_selector(
            REFERENCES, _("References:"), _MASK_CLASSES, _("Optional: masks to compare the evidence with")
        )
        self._ct_id = self.selectors[CT].property("currentNodeID")
        # The CT selector also changes when a node is removed, which may be in the middle of opening another case.
        self._ct_timer = qt.QTimer(self.widget)
        self._ct_timer.setSingleShot(True)
        self._ct_timer.timeout.connect(self._close_case_of_other_ct)

    def run(self) -> None:
        if self._ct_timer.isActive():
            self._close_case_of_other_ct()
        nodes = {role: selector.currentNode() for role, selector in self.selectors.items()}
        self._logic.start(ct=nodes[CT], references=nodes[REFERENCES], pet=nodes[PET], lesions=nodes[LESIONS])

    def show_parameters(self, parameters: Node) -> None:
        """Select the nodes that the parameter node refers to."""
        if self._is_updating:
            return
        self._is_updating = True
        try:
            for role, selector in self.selectors.items():
                node = parameters.GetNodeReference(role)
                if node or role != CT:
                    selector.setCurrentNode(node)
        finally:
            self._is_updating = False
        self._ct_id = self.selectors[CT].property("currentNodeID")

    def close(self) -> None:
        self._ct_timer.stop()
        for selector in self.selectors.values():
            selector.blockSignals(True)
            selector.setMRMLScene(None)

    def _add_selector(self, role: str, title: str, class_names: list[str], tooltip: str) -> None:
        selector = make_shrinkable(slicer.qMRMLNodeComboBox())
        selector.setProperty("nodeTypes", class_names)
        selector.setProperty("noneEnabled", role != CT)
        for name in ("showChildNodeTypes", "addEnabled", "removeEnabled"):
            selector.setProperty(name, False)
        selector.setToolTip(tooltip)
        selector.setMRMLScene(slicer.mrmlScene)
        selector.currentNodeIDChanged.connect(partial(self._on_node_selected, role))
        self._form.addRow(title, selector)
        self.selectors[role] = selector

    def _on_node_selected(self, role: str, node_id: str) -> None:
        if self._is_updating or slicer.mrmlScene.IsBatchProcessing():
            return
        parameters = self._logic.getParameterNode()
        with slicer.util.NodeModify(parameters):
            parameters.SetNodeReferenceID(role, node_id or None)
            if role == CT and self._ct_id not in ("", node_id):
                for dependent_role in (PET, LESIONS, REFERENCES):
                    parameters.SetNodeReferenceID(dependent_role, None)
                self._ct_timer.start(0)
        self.show_parameters(parameters)

    def _close_case_of_other_ct(self) -> None:
        self._ct_timer.stop()
        state = self._logic.state
        open_ct = self._logic.nodes.get(CT)
        if state.case is None or self.selectors[CT].currentNode() is open_ct:
            return
        # A report that differs from the verified one has already been entered for the new CT.
        is_previous_report = state.study is None or state.report == state.study.report
        if is_previous_report and open_ct and not self.confirm_discard():
            self.select_open_case()
            return
        if is_previous_report:
            state.set_report("", is_typed=False)
        self._logic.session.studies.close_case()

    def select_open_case(self) -> None:
        """Select the nodes of the open case."""
        parameters = self._logic.getParameterNode()
        with slicer.util.NodeModify(parameters):
            for role in (CT, PET, REFERENCES):
                node = self._logic.nodes.get(role)
                parameters.SetNodeReferenceID(role, node.GetID() if node else None)
        self.show_parameters(parameters)
