"""Reading and writing NIfTI, NRRD and MetaImage files."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import SimpleITK as sitk

from EviGroundLib.errors import InputError
from EviGroundLib.imaging.grid import Grid
from EviGroundLib.imaging.io.limits import require_size
from EviGroundLib.imaging.io.nifti import NIFTI_SUFFIXES, NiftiImage, is_nifti, read_nifti, write_nifti
from EviGroundLib.imaging.volume import Volume

VOLUME_FILE_SUFFIXES = (*NIFTI_SUFFIXES, ".nrrd", ".nhdr", ".mha", ".mhd")

_MAX_HEADER_BYTES = 1 << 16
_NRRD_SPACE = re.compile(r"^space: *(left-posterior-superior|(right|left)-anterior-superior|lps|ras|las)", re.I | re.M)
_NRRD_DIRECTIONS = re.compile(r"^space ?directions:", re.I | re.M)
_NRRD_UNIT = re.compile(r'^space ?units: *"(?!mm"|millimet|")([^"]*)"', re.I | re.M)
_METAIMAGE_ORIENTATION = re.compile(r"^\s*(TransformMatrix|Orientation|Rotation)\s*=", re.M)
_METAIMAGE_SPACING = re.compile(r"^\s*Element(Spacing|Size)\s*=", re.M)


class VolumeFile(NamedTuple):
    """The content of a NIfTI, NRRD or MetaImage file.

    Attributes:
        header: The key-value fields of a NRRD or MetaImage header.
        has_orientation: False if the header does not relate the axes to the patient, so that the grid is a default.
    """

    volume: Volume
    header: dict[str, str]
    has_orientation: bool


def is_volume_file(path: Path) -> bool:
    """Return whether `path` has the suffix of a NIfTI, NRRD or MetaImage file."""
    return path.name.lower().endswith(VOLUME_FILE_SUFFIXES)


def read_volume_file(path: Path) -> VolumeFile:
    """Read one 3D volume. Raise `InputError` if the file is missing, damaged, too large or not 3D."""
    if is_nifti(path):
        return convert_nifti_image(read_nifti(path), path)
    image = _read_itk_image(path)
    header = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    if image.GetDimension() == 4 and image.GetSize()[3] == 1:
        image = image[:, :, :, 0]
    _require_three_dimensions(image.GetSize(), path)
    header_text = read_header_text(path)
    unit_match = _NRRD_UNIT.search(header_text)
    if unit_match:
        raise InputError(f"{path} gives its geometry in {unit_match[1]!r}; millimeters are needed.")
    if header_text.startswith("NRRD"):
        required_fields = (_NRRD_SPACE, _NRRD_DIRECTIONS)
    else:
        required_fields = (_METAIMAGE_ORIENTATION, _METAIMAGE_SPACING)
    has_orientation = all(field.search(header_text) for field in required_fields)
    return VolumeFile(volume=Volume.from_itk(image), header=header, has_orientation=has_orientation)


def convert_nifti_image(image: NiftiImage, path: Path) -> VolumeFile:
    """Convert the 3D NIfTI image that was read from `path`."""
    _require_three_dimensions(image.array.shape[::-1], path)
    volume = Volume(image.array, Grid.from_ijk_to_ras(image.array.shape, image.ijk_to_ras))
    return VolumeFile(volume=volume, header={}, has_orientation=image.has_orientation)


def read_header_text(path: Path) -> str:
    """Read the start of a NRRD or MetaImage file, which holds its header."""
    with path.open("rb") as file:
        return file.read(_MAX_HEADER_BYTES).decode("utf-8", errors="replace")


def write_volume_file(
    volume: Volume, path: Path, header: Mapping[str, str] | None = None, compress: bool = True
) -> None:
    """Write `volume` in the format of the suffix of `path`. Raise `OSError` if that fails.

    `header` and `compress` apply to NRRD and MetaImage. NIfTI is compressed if `path` ends in .gz.
    """
    if is_nifti(path):
        write_nifti(NiftiImage(array=volume.array, ijk_to_ras=volume.grid.ijk_to_ras), path)
        return
    image = volume.to_itk()
    for key, value in (header or {}).items():
        image.SetMetaData(key, value)
    try:
        sitk.WriteImage(image, str(path), compress, 1)
    except RuntimeError as error:
        raise OSError(f"{path} could not be written; the disk may be full or read-only") from error


def _read_itk_image(path: Path) -> sitk.Image:
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        require_size((*reader.GetSize(), reader.GetNumberOfComponents()), path)
        return reader.Execute()
    except RuntimeError as error:
        raise InputError(f"{path} is truncated, damaged, or not a NIfTI, NRRD or MetaImage file.") from error


def _require_three_dimensions(size: tuple[int, ...], path: Path) -> None:
    if len(size) != 3:
        raise InputError(f"{path} has the size {size}; a single 3D volume is needed.")
