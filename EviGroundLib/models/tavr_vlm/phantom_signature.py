"""Marks a phantom by a row of voxel values in its corner, which survives a change of file format."""

import numpy as np

from EviGroundLib.imaging import Volume

_SIGNATURE = -np.frombuffer(b"EviGround phantom", np.uint8).astype(np.int16)
_SIGNATURE_INDEX = np.s_[0, 0, : len(_SIGNATURE)]


def write_phantom_signature(scan: Volume) -> None:
    """Mark `scan` as a phantom, in place."""
    scan.array[_SIGNATURE_INDEX] = _SIGNATURE


def is_phantom(scan: Volume) -> bool:
    """Return whether `scan` has the signature."""
    return np.array_equal(scan.array[_SIGNATURE_INDEX], _SIGNATURE)
