"""Displays a PET over the CT, in inverted gray, and as a maximum-intensity projection."""

import numpy as np

from EviGroundLib.imaging import Array, Grid, Volume
from EviGroundLib.imaging.fusion import (
    DEFAULT_SUV_SCALE_MAX,
    MIN_VISIBLE_FRACTION,
    PET_OPACITY,
    Projection,
    apply_heat_colormap,
)
from EviGroundLib.viewer.mrml.conversion import Node, write_volume
from EviGroundLib.viewer.mrml.registry import PET, PET_COLORS, NodeRegistry

GRAY_PET = "PET in gray"
PROJECTION = "PET projection"
_INVERTED_GRAY_ID = "vtkMRMLColorTableNodeInvertedGrey"
_COLOR_COUNT = 256
_NO_UPPER_THRESHOLD = 1e6
_PROJECTION_THICKNESS_MM = 2000  # one voxel that holds every slice position, so that the view is never empty
_CLICK_REACH_PIXELS = 2


class PetDisplay:
    def __init__(self, nodes: NodeRegistry) -> None:
        self._nodes = nodes
        self.suv_scale_max = DEFAULT_SUV_SCALE_MAX
        self.opacity = PET_OPACITY
        self.projection: Projection | None = None
        self._is_scale_fixed = False

    def reset(self) -> None:
        """Forget the previous PET's projection and scale."""
        self.projection = None
        self._is_scale_fixed = False
        self._nodes.remove(GRAY_PET, PROJECTION)
        self.suggest_scale(DEFAULT_SUV_SCALE_MAX)

    def set_scale(self, suv_scale_max: float) -> None:
        """Set the SUV at the top of the scale, which then no longer follows the selected lesion."""
        self._is_scale_fixed = True
        self.suv_scale_max = suv_scale_max
        self._update_nodes()

    def suggest_scale(self, suv_scale_max: float) -> None:
        if not self._is_scale_fixed:
            self.suv_scale_max = suv_scale_max
        self._update_nodes()

    def set_projection(self, projection: Projection) -> None:
        self.projection = projection
        write_volume(self._nodes.get(PROJECTION) or self._add_gray_node(PROJECTION), _to_volume(projection))
        self._update_nodes()

    def find_hottest_point(self, point_lps: Array) -> Array:
        """Return the hottest LPS point on the ray through a point of the projection."""
        projection = self.projection
        if projection is None:
            return point_lps
        index = np.delete(projection.grid.points_to_array(point_lps), projection.axis).round().astype(int)
        row = len(projection.suv) - 1 - int(index[0])
        return projection.find_hottest_point(row, int(index[1]), radius=_CLICK_REACH_PIXELS)

    def _update_nodes(self) -> None:
        pet = self._nodes.get(PET)
        if pet is None:
            return
        pet.CreateDefaultDisplayNodes()
        display = pet.GetDisplayNode()
        display.SetAndObserveColorNodeID((self._nodes.get(PET_COLORS) or self._add_color_table()).GetID())
        display.SetThreshold(MIN_VISIBLE_FRACTION * self.suv_scale_max, _NO_UPPER_THRESHOLD)
        display.SetApplyThreshold(True)
        if self._nodes.get(GRAY_PET) is None:
            gray_pet = self._add_gray_node(GRAY_PET)
            gray_pet.CopyOrientation(pet)
            gray_pet.SetAndObserveImageData(pet.GetImageData())
            gray_pet.SetAndObserveTransformNodeID(pet.GetTransformNodeID())
        for node in filter(None, (pet, self._nodes.get(GRAY_PET), self._nodes.get(PROJECTION))):
            node.GetDisplayNode().SetAutoWindowLevel(False)
            node.GetDisplayNode().SetWindowLevelMinMax(0, self.suv_scale_max)

    def _add_gray_node(self, role: str) -> Node:
        node = self._nodes.add_transient(role, "vtkMRMLScalarVolumeNode", "vtkMRMLScalarVolumeDisplayNode")
        node.GetDisplayNode().SetAutoWindowLevel(False)
        node.GetDisplayNode().SetAndObserveColorNodeID(_INVERTED_GRAY_ID)
        return node

    def _add_color_table(self) -> Node:
        node = self._nodes.mrml.AddNewNodeByClass("vtkMRMLColorTableNode", "EviGround PET")
        node.SetTypeToUser()
        node.SetNumberOfColors(_COLOR_COUNT)
        node.GetLookupTable().SetTableRange(0, _COLOR_COUNT - 1)
        for index, color in enumerate(apply_heat_colormap(np.linspace(0, 1, _COLOR_COUNT)) / 255):
            node.SetColor(index, str(index), *color.tolist(), 1)
        return self._nodes.add(PET_COLORS, node)


def _to_volume(projection: Projection) -> Volume:
    """Place a projection in patient space, as a volume that is one thick voxel deep along its rays."""
    grid = projection.grid
    array = np.expand_dims(projection.suv[::-1], projection.axis)
    center_index = np.zeros(3)
    center_index[projection.axis] = (grid.shape[projection.axis] - 1) / 2
    matrix = grid.array_to_lps.copy()
    matrix[:3, 3] = grid.array_to_points(center_index)
    matrix[:3, projection.axis] *= _PROJECTION_THICKNESS_MM / grid.spacing[projection.axis]
    return Volume(np.ascontiguousarray(array), Grid(array.shape, matrix))
