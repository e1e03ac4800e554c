"""Voxels with their geometry."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import SimpleITK as sitk

from EviGroundLib.imaging import resampling
from EviGroundLib.imaging.grid import Array, Box, Grid
from EviGroundLib.imaging.metadata import ScanMetadata

AIR_HU = -1000


@dataclass(frozen=True, eq=False)
class Volume:
    """An image or a label map.

    Attributes:
        array: The voxel values, indexed (k, j, i). An optional fourth axis holds the components of each voxel.
        grid: The position of the voxels in the patient.
        metadata: The DICOM attributes of a scan as it was read. Cropped and resampled volumes have none.
    """

    array: Array
    grid: Grid
    metadata: ScanMetadata = field(default_factory=ScanMetadata, repr=False)

    def __post_init__(self) -> None:
        if self.array.shape[:3] != self.grid.shape:
            raise ValueError(f"array must have the grid's shape {self.grid.shape}, got {self.array.shape}")

    @classmethod
    def from_itk(cls, image: sitk.Image) -> Volume:
        """Copy a 3D SimpleITK image."""
        axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
        grid = Grid.from_ijk_to_lps(image.GetSize()[::-1], axes, image.GetOrigin())
        return cls(sitk.GetArrayFromImage(image), grid)

    def to_itk(self) -> sitk.Image:
        """Copy the volume into a SimpleITK image."""
        return resampling.create_itk_image(self.array, self.grid)

    def crop(self, box: Box) -> Volume:
        """Return a view of the voxels in `box`."""
        return Volume(self.array[box], self.grid.crop(box))

    def resample_linear(self, grid: Grid, fill: float = 0) -> Volume:
        """Resample intensities to float32 on `grid`, with antialiasing. Voxels outside the volume are `fill`."""
        return Volume(resampling.resample_linear(self.array, self.grid, grid, fill), grid)

    def resample_nearest(self, grid: Grid) -> Volume:
        """Resample labels to `grid`. Voxels outside the volume are 0."""
        return Volume(resampling.resample_nearest(self.array, self.grid, grid), grid)
