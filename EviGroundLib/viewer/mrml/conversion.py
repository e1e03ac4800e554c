"""Converts volumes and masks to and from MRML nodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform

from EviGroundLib.imaging import Array, Grid, Mask, Volume
from EviGroundLib.imaging.mask import Segment

Node = Any
_LABELMAP = "Binary labelmap"


def array_to_vtk_matrix(array: Array) -> vtkMatrix4x4:
    matrix = vtkMatrix4x4()
    matrix.DeepCopy(array.ravel().tolist())
    return matrix


def vtk_matrix_to_array(matrix: vtkMatrix4x4) -> Array:
    return np.array([[matrix.GetElement(row, column) for column in range(4)] for row in range(4)])


def volume_to_image(volume: Volume, shares_voxels: bool = False) -> Any:
    """Convert `volume` to a `vtkOrientedImageData`, which has a copy of the voxels unless `shares_voxels`."""
    image = slicer.vtkOrientedImageData()
    image.SetDimensions(volume.grid.shape[::-1])
    image.SetImageToWorldMatrix(array_to_vtk_matrix(volume.grid.ijk_to_ras))
    array = volume.array.view(np.uint8) if volume.array.dtype == bool else volume.array
    image.GetPointData().SetScalars(numpy_to_vtk(array.ravel(), deep=not shares_voxels))
    return image


def image_to_volume(image: Any, ijk_to_ras: vtkMatrix4x4) -> Volume:
    """Copy the voxels of `image`, so that the volume outlives the node."""
    extent = image.GetExtent()
    box = tuple(slice(extent[index], extent[index + 1] + 1) for index in (4, 2, 0))
    grid = Grid.from_ijk_to_ras((), vtk_matrix_to_array(ijk_to_ras)).crop(box)
    array = vtk_to_numpy(image.GetPointData().GetScalars())
    return Volume(array.reshape(*grid.shape, *array.shape[1:]).copy(), grid)


def mask_to_labelmap(mask: Mask) -> Any:
    image = volume_to_image(mask.cropped)
    image.SetImageToWorldMatrix(array_to_vtk_matrix(mask.grid.ijk_to_ras))
    image.SetExtent(*(end for span in reversed(mask.box) for end in (span.start, span.stop - 1)))
    return image


def add_volume_node(scene: Node, volume: Volume, name: str, shares_voxels: bool = False) -> Node:
    node = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", scene.GenerateUniqueName(name))
    display = scene.AddNewNodeByClass("vtkMRMLScalarVolumeDisplayNode")
    display.SetAutoWindowLevel(False)
    display.SetDefaultColorMap()
    node.SetAndObserveDisplayNodeID(display.GetID())
    write_volume(node, volume, shares_voxels)
    return node


def write_volume(node: Node, volume: Volume, shares_voxels: bool = False) -> None:
    image = volume_to_image(volume, shares_voxels)
    slicer.vtkSlicerSegmentationsModuleLogic.CopyOrientedImageDataToVolumeNode(image, node, True)


def read_volume(node: Node) -> Volume:
    """Read a volume where it is displayed. A linear parent transform moves the grid; any other resamples it."""
    copy = slicer.vtkMRMLScalarVolumeNode()
    copy.CopyOrientation(node)
    copy.SetAndObserveImageData(node.GetImageData())
    matrix = vtkMatrix4x4()
    parent = node.GetParentTransformNode()
    if parent and parent.IsTransformToWorldLinear():
        parent.GetMatrixTransformToWorld(matrix)
        copy.ApplyTransformMatrix(matrix)
    elif parent:
        transform = vtkGeneralTransform()
        parent.GetTransformToWorld(transform)
        copy.ApplyTransform(transform)
    copy.GetIJKToRASMatrix(matrix)
    return image_to_volume(copy.GetImageData(), matrix)


def set_editing_grid(node: Node, grid: Grid) -> None:
    """Set the grid on which a segmentation node is edited."""
    extent = [end for size in reversed(grid.shape) for end in (0, size - 1)]
    converter = slicer.vtkSegmentationConverter
    geometry = converter.SerializeImageGeometry(array_to_vtk_matrix(grid.ijk_to_ras), extent)
    node.GetSegmentation().SetConversionParameter(converter.GetReferenceImageGeometryParameterName(), geometry)


def write_segments(node: Node, segments: Sequence[Segment], previous_segments: Sequence[Segment] = ()) -> None:
    """Make `segments` the content of a node that holds `previous_segments`, leaving the unchanged ones alone.

    Each segment has a labelmap of its own, cropped to its bounding box, so that segments can overlap.
    """
    segmentation = node.GetSegmentation()
    was_modifying = node.StartModify()
    unchanged_ids = {segment.id for segment in segments if segment in previous_segments}
    for segment_id in set(segmentation.GetSegmentIDs()) - unchanged_ids:
        segmentation.RemoveSegment(segment_id)
    for segment in segments:
        if not segmentation.GetSegment(segment.id):
            segmentation.AddSegment(_create_vtk_segment(segment), segment.id)
    node.EndModify(was_modifying)


def _create_vtk_segment(segment: Segment) -> Any:
    vtk_segment = slicer.vtkSegment()
    vtk_segment.SetName(segment.name)
    vtk_segment.SetColor(segment.color)
    if segment.terminology:
        vtk_segment.SetTag(vtk_segment.GetTerminologyEntryTagName(), segment.terminology)
    vtk_segment.AddRepresentation(_LABELMAP, mask_to_labelmap(segment.mask))
    return vtk_segment


def get_labelmap(node: Node | None, segment_id: str) -> Any:
    """Return the labelmap of a segment, or None if the user has deleted the segment or its node."""
    segment = node.GetSegmentation().GetSegment(segment_id) if node else None
    return segment.GetRepresentation(_LABELMAP) if segment else None


def read_segments(node: Node) -> list[Segment]:
    """Read the non-empty segments of a segmentation node."""
    node.CreateBinaryLabelmapRepresentation()
    segmentation = node.GetSegmentation()
    segments = (
        Segment(
            segment_id,
            segmentation.GetSegment(segment_id).GetName(),
            read_mask(node, segment_id, applies_transform=True),
        )
        for segment_id in segmentation.GetSegmentIDs()
    )
    return [segment for segment in segments if segment.mask.voxel_count]


def read_mask(node: Node, segment_id: str, applies_transform: bool = False) -> Mask:
    """Read a segment in the coordinates of its node or, with `applies_transform`, where it is displayed."""
    image = slicer.vtkOrientedImageData()
    slicer.vtkSlicerSegmentationsModuleLogic.GetSegmentBinaryLabelmapRepresentation(
        node, segment_id, image, applies_transform
    )
    matrix = vtkMatrix4x4()
    image.GetImageToWorldMatrix(matrix)
    if image.IsEmpty():
        return Mask.empty(Grid.from_ijk_to_ras((0, 0, 0), vtk_matrix_to_array(matrix)))
    volume = image_to_volume(image, matrix)
    return Mask.from_array(volume.array > 0, volume.grid)
