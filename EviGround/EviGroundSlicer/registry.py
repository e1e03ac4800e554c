"""Keeps the study's nodes beside the CT: in the subject hierarchy, and in space when the CT is transformed."""

from collections.abc import Callable, Iterable

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike
from slicer.i18n import tr as _
from slicer.util import VTKObservationMixin

from EviGroundLib.imaging import Array, Volume
from EviGroundLib.imaging.grid import lps_to_ras, ras_to_lps
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.viewer.mrml.conversion import Node, array_to_vtk_matrix, vtk_matrix_to_array
from EviGroundLib.viewer.mrml.registry import CORRECTED_REFERENCES, CT, DRAWING, NodeRegistry

STUDY_TRANSFORM = "Study to CT"
_CT_EVENTS = (
    vtk.vtkCommand.ModifiedEvent,
    slicer.vtkMRMLTransformableNode.TransformModifiedEvent,
    slicer.vtkMRMLVolumeNode.ImageDataModifiedEvent,
)
_EDIT_EVENTS = (slicer.vtkSegmentation.SourceRepresentationModified, slicer.vtkSegmentation.SegmentAdded)


class SlicerNodeRegistry(NodeRegistry, VTKObservationMixin):
    """Puts its own nodes under one transform, which maps the study's coordinates to where the CT is now.

    Args:
        on_external_change: Called during the VTK event when the CT changes, or another module edits a segmentation.
    """

    def __init__(self, on_external_change: Callable[[], None]) -> None:
        NodeRegistry.__init__(self, slicer.mrmlScene)
        VTKObservationMixin.__init__(self)
        self.scan: Volume | None = None  # the voxels of the CT node, in the study's coordinates
        self._on_external_change = on_external_change
        self._hierarchy_folder_id = 0
        self._edited_roles: set[str] = set()
        self._is_writing_segments = False

    def add(self, role: str, node: Node) -> Node:
        super().add(role, node)
        if role == CT:
            self.observe_ct()
        elif role != STUDY_TRANSFORM:
            self._put_under_transform(node)
            self._put_in_hierarchy_folder(node)
        if node.IsA("vtkMRMLSegmentationNode") and role != DRAWING and not node.GetHideFromEditors():
            for event in _EDIT_EVENTS:
                self.addObserver(node, event, self._on_segmentation_edited)
        return node

    def borrow(self, role: str, node: Node | None) -> None:
        super().borrow(role, node)
        if role == CT:
            self.observe_ct()

    def remove(self, *roles: str) -> None:
        for role in roles:
            self._edited_roles.discard(role)
            node = self._nodes.get(role)
            for event in _EDIT_EVENTS if node else ():
                if self.hasObserver(node, event, self._on_segmentation_edited):
                    self.removeObserver(node, event, self._on_segmentation_edited)
        super().remove(*roles)
        if CT in roles:
            super().remove(STUDY_TRANSFORM)
        self._remove_empty_hierarchy_folder()

    def set_segments(self, role: str, segments: Iterable[Segment], is_visible: bool = True) -> Node:
        self.release_edited_nodes()
        self._is_writing_segments = True
        try:
            return super().set_segments(role, segments, is_visible)
        finally:
            self._is_writing_segments = False

    def release_edited_nodes(self) -> None:
        """Hand over to the user each node with edits that the study cannot store, so that nothing overwrites them."""
        for role in list(self._edited_roles):
            node = self.get(role)
            self.release(role)
            if node:
                node.SetName(self.mrml.GenerateUniqueName(_("{} (edited)").format(node.GetName())))

    def list_owned_nodes(self) -> dict[str, Node]:
        return {role: self.get(role) for role in self._owned_roles if self.get(role)}

    def to_world(self, point_lps: ArrayLike) -> Array:
        return _transform_point(self._get_transform_to_world(), point_lps)

    def from_world(self, point_lps: ArrayLike) -> Array:
        return _transform_point(self._get_transform_to_world().GetInverse(), point_lps)

    def get_world_to_study_matrix(self) -> Array | None:
        """Return the RAS matrix from world to study coordinates, or None if the CT's transform is not linear."""
        node = self.get(STUDY_TRANSFORM)
        matrix = vtk.vtkMatrix4x4()
        if node and not node.IsTransformToWorldLinear():
            return None
        if node:
            node.GetMatrixTransformFromWorld(matrix)
        return vtk_matrix_to_array(matrix)

    def has_scan(self) -> bool:
        """Return whether the CT node is still in the scene, and still holds the voxels of `scan`."""
        return self._get_ct_ijk_to_study() is not None

    def observe_ct(self) -> None:
        """Start to follow the node of the role `CT`."""
        self.removeObservers(self._on_ct_modified)
        ct = self.get(CT)
        for event in _CT_EVENTS if ct else ():
            self.addObserver(ct, event, self._on_ct_modified)
        self._update_transform()

    def _create_hidden_node(self, class_name: str, name: str) -> Node:
        node = super()._create_hidden_node(class_name, name)
        if node.IsA("vtkMRMLSegmentationNode"):
            # Slicer gives a hidden node no hierarchy item, and then logs an error for each change of its segments.
            hierarchy = self.mrml.GetSubjectHierarchyNode()
            hierarchy.CreateItem(hierarchy.GetSceneItemID(), node)
        return node

    def _on_ct_modified(self, *_event: object) -> None:
        self._update_transform()
        self._on_external_change()

    def _on_segmentation_edited(self, node: Node, _event: str) -> None:
        if self._is_writing_segments:
            return
        role = next(role for role, registered_node in self._nodes.items() if registered_node is node)
        known_ids = {segment.id for segment in self._segments.get(role, ())}
        is_storable = role == CORRECTED_REFERENCES and set(node.GetSegmentation().GetSegmentIDs()) <= known_ids
        if not is_storable:
            self._edited_roles.add(role)
        self._on_external_change()

    def _get_ct_ijk_to_study(self) -> Array | None:
        ct = self.get(CT)
        if ct is None or ct.GetImageData() is None or self.scan is None:
            return None
        array = slicer.util.arrayFromVolume(ct)
        if array.shape != self.scan.array.shape:
            return None
        index = len(array) // 4
        if np.array_equal(array[index], self.scan.array[index], equal_nan=True):
            return self.scan.grid.ijk_to_ras
        # Slicer reverses the slice order of a left-handed volume when it loads one.
        if np.array_equal(array[-1 - index], self.scan.array[index], equal_nan=True):
            reverse_slices = np.diag([1.0, 1.0, -1.0, 1.0])
            reverse_slices[2, 3] = len(array) - 1
            return self.scan.grid.ijk_to_ras @ reverse_slices
        return None

    def _update_transform(self) -> None:
        ct = self.get(CT)
        ijk_to_study = self._get_ct_ijk_to_study()
        if ct is None or ijk_to_study is None:
            return
        ijk_to_ras = vtk.vtkMatrix4x4()
        ct.GetIJKToRASMatrix(ijk_to_ras)
        study_to_ct = vtk_matrix_to_array(ijk_to_ras) @ np.linalg.inv(ijk_to_study)
        is_identity = np.allclose(study_to_ct, np.eye(4), atol=1e-4)
        node = self.get(STUDY_TRANSFORM)
        if node is None and is_identity and ct.GetParentTransformNode() is None:
            return
        node = node or self._add_transform()
        node.SetMatrixTransformToParent(array_to_vtk_matrix(np.eye(4) if is_identity else study_to_ct))
        node.SetAndObserveTransformNodeID(ct.GetTransformNodeID())

    def _add_transform(self) -> Node:
        transform = self.add(STUDY_TRANSFORM, self.mrml.AddNode(create_hidden_node("vtkMRMLLinearTransformNode")))
        transform.SetName(STUDY_TRANSFORM)
        for role, node in self.list_owned_nodes().items():
            if role not in (CT, STUDY_TRANSFORM):
                self._put_under_transform(node)
        return transform

    def _put_under_transform(self, node: Node) -> None:
        transform = self.get(STUDY_TRANSFORM)
        if transform and node.IsA("vtkMRMLTransformableNode") and node.GetParentTransformNode() is None:
            node.SetAndObserveTransformNodeID(transform.GetID())

    def _get_transform_to_world(self) -> vtk.vtkGeneralTransform:
        transform = vtk.vtkGeneralTransform()
        node = self.get(STUDY_TRANSFORM)
        if node:
            node.GetTransformToWorld(transform)
        return transform

    def _put_in_hierarchy_folder(self, node: Node) -> None:
        """Move `node` into a folder beside the CT, which for a DICOM series is within its study."""
        ct = self.get(CT)
        if ct is None or node.GetHideFromEditors() or not node.IsA("vtkMRMLDisplayableNode"):
            return
        hierarchy = self.mrml.GetSubjectHierarchyNode()
        parent_id = hierarchy.GetItemParent(hierarchy.GetItemByDataNode(ct))
        name = f"{ct.GetName()} evidence"
        folder_id = hierarchy.GetItemChildWithName(parent_id, name) or hierarchy.CreateFolderItem(parent_id, name)
        hierarchy.SetItemParent(hierarchy.GetItemByDataNode(node), folder_id)
        self._hierarchy_folder_id = folder_id

    def _remove_empty_hierarchy_folder(self) -> None:
        if not self._hierarchy_folder_id:
            return
        hierarchy = self.mrml.GetSubjectHierarchyNode()
        item_ids = vtk.vtkIdList()
        hierarchy.GetItemChildren(hierarchy.GetSceneItemID(), item_ids, True)
        folder_exists = item_ids.IsId(self._hierarchy_folder_id) >= 0
        if folder_exists and not hierarchy.GetNumberOfItemChildren(self._hierarchy_folder_id):
            hierarchy.RemoveItem(self._hierarchy_folder_id)


def create_hidden_node(class_name: str) -> Node:
    """Create a node that the user's node lists hide, and that scenes save. It is not in the scene yet."""
    node = getattr(slicer, class_name)()
    node.SetHideFromEditors(True)
    return node


def _transform_point(transform: vtk.vtkAbstractTransform, point_lps: ArrayLike) -> Array:
    return np.array(ras_to_lps(transform.TransformPoint(lps_to_ras(point_lps))))
