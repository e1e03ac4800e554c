"""ReXGroundingCT's masks: one 4D NIfTI file whose first axis is the finding, and whose other axes are the CT's."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from EviGroundLib.errors import InputError
from EviGroundLib.imaging.grid import Array, Grid
from EviGroundLib.imaging.io.nifti import NiftiImage, read_nifti, write_nifti
from EviGroundLib.imaging.mask import Mask, Segment, split_labels
from EviGroundLib.imaging.volume import Volume

_MAX_INSTANCE_NUMBER = 255


def read_rex_masks(path: Path, grid: Grid, names: Sequence[str] | None = None) -> list[Segment]:
    """Read one segment per finding.

    Args:
        path: The 4D NIfTI file.
        grid: The grid of the CT in the axis order of its file, because the mask has no geometry of its own.
        names: The name of each finding; by default "finding 0" and so on.
    """
    return split_rex_findings(read_nifti(path).array, path, grid, names)


def read_rex_instances(path: Path, grid: Grid) -> list[list[Mask]]:
    """Read the numbered instances of each finding. The arguments are those of `read_rex_masks`."""
    label_maps = _get_label_maps(read_nifti(path).array, path, grid)
    return [[mask for _, mask in split_labels(Volume(labels.astype(np.uint16), grid))] for labels in label_maps]


def split_rex_findings(array: Array, path: Path, grid: Grid, names: Sequence[str] | None = None) -> list[Segment]:
    """Split the `array` that was read from `path`, as `read_rex_masks` does."""
    label_maps = _get_label_maps(array, path, grid)
    names = names or [f"finding {index}" for index in range(len(label_maps))]
    if len(names) != len(label_maps):
        raise InputError(f"{path} holds {len(label_maps)} findings, but {len(names)} are listed for it.")
    return [
        Segment(id=str(index), name=name, mask=Mask.from_array(label_maps[index] != 0, grid))
        for index, name in enumerate(names)
    ]


def write_rex_masks(findings: Sequence[Sequence[Mask]], grid: Grid, path: Path) -> None:
    """Write `findings`, each given as its instances, which are numbered from 1."""
    array = np.zeros((*grid.shape, len(findings)), np.uint8)
    for finding_index, instances in enumerate(findings):
        for number, mask in enumerate(instances, start=1):
            array[..., finding_index][mask.box][mask.array] = min(number, _MAX_INSTANCE_NUMBER)
    write_nifti(NiftiImage(array=array, ijk_to_ras=np.eye(4)), path)


def _get_label_maps(array: Array, path: Path, grid: Grid) -> Array:
    if array.shape[:-1] != grid.shape:
        expected_size = ", ".join(map(str, grid.shape[::-1]))
        raise InputError(
            f"{path} has the size {array.shape[::-1]}; a 4D mask of this scan has (findings, {expected_size})."
        )
    return np.moveaxis(array, -1, 0)
