"""Converts masks to surfaces for the 3D view."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import vtk
from scipy import ndimage

from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.viewer.mrml.conversion import array_to_vtk_matrix, volume_to_image

_MAX_SIDE_VOXELS = 80  # a larger mask is subsampled, so that selecting it stays fast
_PADDING_VOXELS = 2
_SMOOTHING_SIGMA_VOXELS = 0.7
_CONTOUR_LEVEL = 0.4


def create_surface(masks: Sequence[Mask]) -> Any:
    """Return the smoothed surfaces of `masks` as one `vtkPolyData` in RAS."""
    append_filter = vtk.vtkAppendPolyData()
    append_filter.AddInputData(vtk.vtkPolyData())
    for mask in masks:
        if mask.voxel_count:
            append_filter.AddInputData(_contour_mask(mask))
    append_filter.Update()
    return append_filter.GetOutput()


def _contour_mask(mask: Mask) -> Any:
    strides = np.ceil(np.array(mask.array.shape) / _MAX_SIDE_VOXELS).astype(int)
    subsampled = mask.array[:: strides[0], :: strides[1], :: strides[2]]
    padded = np.pad(subsampled, _PADDING_VOXELS).astype(np.float32)
    padded_box = tuple(slice(-_PADDING_VOXELS, size + _PADDING_VOXELS) for size in subsampled.shape)
    grid = Grid((), mask.cropped.grid.array_to_lps @ np.diag([*strides, 1])).crop(padded_box)
    image = volume_to_image(Volume(ndimage.gaussian_filter(padded, _SMOOTHING_SIGMA_VOXELS), grid))
    image.SetImageToWorldMatrix(vtk.vtkMatrix4x4())
    contour_filter = vtk.vtkFlyingEdges3D()
    contour_filter.SetInputData(image)
    contour_filter.SetValue(0, _CONTOUR_LEVEL)
    contour_filter.ComputeScalarsOff()
    ijk_to_ras = vtk.vtkTransform()
    ijk_to_ras.SetMatrix(array_to_vtk_matrix(grid.ijk_to_ras))
    transform_filter = vtk.vtkTransformPolyDataFilter()
    transform_filter.SetTransform(ijk_to_ras)
    transform_filter.SetInputConnection(contour_filter.GetOutputPort())
    transform_filter.Update()
    return transform_filter.GetOutput()
