"""Converts a scan to NIfTI, which the public models read."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import nibabel

from EviGroundLib.imaging import Volume


def to_nifti(scan: Volume) -> nibabel.Nifti1Image:
    return nibabel.Nifti1Image(scan.array.T, scan.grid.ijk_to_ras)


@contextmanager
def write_temporary_nifti(scan: Volume) -> Iterator[str]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        path = Path(directory, "scan.nii")
        to_nifti(scan).to_filename(path)
        yield str(path)
