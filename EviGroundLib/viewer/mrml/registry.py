"""Tracks the MRML nodes that display the open study, by their role."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from EviGroundLib.imaging import Array
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.viewer.mrml.conversion import Node, write_segments
from EviGroundLib.viewer.mrml.layouts import ViewSpec

# These roles are the names of node references in saved Slicer scenes.
CT = "CT"
PET = "PET"
PET_COLORS = "PET colours"
REFERENCES = "References"
LOBES = "Lobes"
EVIDENCE = "Evidence"
CORRECTED_REFERENCES = "Corrected references"
SUPPORT = "Support region"
SELECTION = "Selected finding"
DRAWING = "Reference being drawn"
RESULT_ROLES = (LOBES, EVIDENCE, CORRECTED_REFERENCES, SUPPORT, SELECTION, DRAWING)


class NodeRegistry:
    """Removes only the nodes that it owns, never those of the user."""

    def __init__(self, mrml: Node) -> None:
        self.mrml = mrml
        self._nodes: dict[str, Node] = {}
        self._owned_roles: set[str] = set()
        self._transient_roles: set[str] = set()
        self._segments: dict[str, list[Segment]] = {}

    def get(self, role: str) -> Node | None:
        """Return the node of `role`, or None if there is none or the user has deleted it."""
        node = self._nodes.get(role)
        return node if node and self.mrml.IsNodePresent(node) else None

    def add(self, role: str, node: Node) -> Node:
        """Take ownership of a node that is in the scene."""
        self._nodes[role] = node
        self._owned_roles.add(role)
        return node

    def borrow(self, role: str, node: Node | None) -> None:
        """Use one of the user's nodes for `role`, in place of the current one."""
        if self.get(role) is not node:
            self.remove(role)
            self._nodes[role] = node

    def release(self, role: str) -> None:
        """Forget the node of `role`, and leave it in the scene."""
        self._owned_roles.discard(role)
        self.remove(role)

    def to_world(self, point_lps: ArrayLike) -> Array:
        """Map a point of the study to where it is displayed. A host in which the CT can be moved overrides this."""
        return np.asarray(point_lps, float)

    def from_world(self, point_lps: ArrayLike) -> Array:
        """Invert `to_world`."""
        return np.asarray(point_lps, float)

    def remove(self, *roles: str) -> None:
        for role in roles:
            node = self._nodes.pop(role, None)
            self._segments.pop(role, None)
            if node is None or role not in self._owned_roles:
                continue
            self._owned_roles.remove(role)
            display = node.GetDisplayNode() if node.IsA("vtkMRMLDisplayableNode") else None
            for part in (node, display):
                if part and self.mrml.IsNodePresent(part):
                    self.mrml.RemoveNode(part)

    def add_transient(self, role: str, class_name: str, display_class_name: str | None = None) -> Node:
        """Create a node that only serves the display: the user's node lists hide it, and scenes do not save it."""
        node = self._create_hidden_node(class_name, role)
        if display_class_name:
            node.SetAndObserveDisplayNodeID(self._create_hidden_node(display_class_name, role).GetID())
        self._transient_roles.add(role)
        return self.add(role, node)

    def remove_transient(self) -> None:
        self.remove(*self._transient_roles)
        self._transient_roles.clear()

    def add_segmentation(self, role: str, is_visible: bool) -> Node:
        node = self.mrml.AddNewNodeByClass("vtkMRMLSegmentationNode", self.mrml.GenerateUniqueName(role))
        node.CreateDefaultDisplayNodes()
        node.SetReferenceImageGeometryParameterFromVolumeNode(self.get(CT))
        node.GetDisplayNode().SetVisibility(is_visible)
        self._segments.pop(role, None)
        return self.add(role, node)

    def set_segments(self, role: str, segments: Iterable[Segment], is_visible: bool = True) -> Node:
        """Fill the segmentation of `role`. `is_visible` applies if its node has to be created."""
        node = self.get(role) or self.add_segmentation(role, is_visible)
        segment_list = list(segments)
        if segment_list != self._segments.get(role) or node.GetSegmentation().GetNumberOfSegments() != len(
            segment_list
        ):
            write_segments(node, segment_list, self._segments.get(role, ()))
        self._segments[role] = segment_list
        return node

    def record_edited_segment(self, role: str, edited: Segment) -> None:
        """Note that an editor has changed a segment to `edited`, so that `set_segments` leaves it in its editor."""
        self._segments[role] = [edited if segment.id == edited.id else segment for segment in self._segments[role]]

    def _create_hidden_node(self, class_name: str, name: str) -> Node:
        node = self.mrml.CreateNodeByClass(class_name)
        node.UnRegister(None)  # the factory's reference; Python holds its own
        node.SetName(name)
        node.SetHideFromEditors(True)
        node.SetSaveWithScene(False)
        self._segments.pop(name, None)
        return self.mrml.AddNode(node)


def restrict_to_views(node: Node, views: Sequence[ViewSpec]) -> None:
    """Display `node` in `views` only."""
    display = node.GetDisplayNode()
    view_ids = [view.node_id for view in views]
    if view_ids != [display.GetNthViewNodeID(index) for index in range(display.GetNumberOfViewNodeIDs())]:
        display.SetViewNodeIDs(view_ids)
