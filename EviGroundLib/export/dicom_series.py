"""The CT images that a DICOM export refers to: the source series, or a copy where that cannot serve."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid
from pydicom.valuerep import DA, TM

from EviGroundLib.imaging import Grid, Volume
from EviGroundLib.imaging.io.dicom_series import read_series_headers
from EviGroundLib.imaging.io.volume_files import is_volume_file

# These must be present, if only empty, and anonymizers often delete them.
_PATIENT_AND_STUDY_ATTRIBUTES = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "AccessionNumber",
    "ReferringPhysicianName",
)
_EMPTY_CT_ATTRIBUTES = (
    "Manufacturer",
    "PatientPosition",
    "PositionReferenceIndicator",
    "Laterality",
    "KVP",
    "AcquisitionNumber",
)
_COPY_SERIES_NUMBER = 899


def prepare_source_images(scan: Volume, scan_path: Path | None, copy_directory: Path) -> list[pydicom.Dataset]:
    """Return a header for each slice. Unless the scan is an even series of DICOM slices, it is first written as one."""
    images = read_series_headers(scan_path) if scan_path and not is_volume_file(scan_path) else []
    defaults = dict.fromkeys(_PATIENT_AND_STUDY_ATTRIBUTES, "")
    defaults.update(FrameOfReferenceUID=generate_uid(), StudyInstanceUID=generate_uid())
    for image in images:
        _clear_invalid_values(image)
        for name, default in defaults.items():
            setattr(image, name, image.get(name) or default)
    if _are_slices_of(scan.grid, images):
        return images
    identity = {name: images[0].get(name) for name in defaults} if images else defaults
    return _write_series(scan, identity, copy_directory)


def get_image_grid(image: pydicom.Dataset) -> Grid:
    cosines = np.reshape(np.array(image.ImageOrientationPatient, float), (2, 3))
    axes = np.column_stack([*(cosines * np.array(image.PixelSpacing, float)[::-1, None]), np.cross(*cosines)])
    return Grid.from_ijk_to_lps((1, image.Rows, image.Columns), axes, np.array(image.ImagePositionPatient, float))


def _clear_invalid_values(image: pydicom.Dataset) -> None:
    """Anonymizers leave values such as a birth date of 00000000, which highdicom refuses."""
    if image.get("PatientSex") not in ("M", "F", "O"):
        image.PatientSex = ""
    for name, parse in (("PatientBirthDate", DA), ("StudyDate", DA), ("StudyTime", TM)):
        try:
            parse(image.get(name))
        except ValueError:
            setattr(image, name, "")


def _are_slices_of(grid: Grid, images: Sequence[pydicom.Dataset]) -> bool:
    """Uneven slices were interpolated on reading, and would lose the part of a mask that lies between them."""
    if len(images) != grid.shape[0]:
        return False
    slice_indices = grid.points_to_array(np.array([image.ImagePositionPatient for image in images], float))[:, 0]
    return np.array_equal(np.sort(slice_indices).round(), np.arange(len(images)))


def _write_series(scan: Volume, identity: dict[str, Any], directory: Path) -> list[pydicom.Dataset]:
    directory.mkdir()
    grid = scan.grid
    cosines = grid.ijk_to_lps[:3, :2].T / grid.spacing[:0:-1, None]
    shared_attributes = {
        **dict.fromkeys(_EMPTY_CT_ATTRIBUTES),
        **identity,
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": CTImageStorage,
        "Modality": "CT",
        "ImageType": ["DERIVED", "SECONDARY", "AXIAL"],
        "SeriesInstanceUID": generate_uid(),
        "SeriesNumber": _COPY_SERIES_NUMBER,
        "RescaleIntercept": 0,
        "RescaleSlope": 1,
        "SliceThickness": f"{grid.spacing[0]:.6f}",
        "PixelSpacing": [f"{spacing:.8f}" for spacing in grid.spacing[1:]],
        "ImageOrientationPatient": [f"{cosine:.8f}" for cosine in cosines.ravel()],
    }
    images = []
    for index, pixels in enumerate(scan.array):
        image = pydicom.Dataset()
        image.set_pixel_data(pixels, "MONOCHROME2", 16)
        image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        for name, value in shared_attributes.items():
            setattr(image, name, value)
        image.InstanceNumber = index + 1
        image.ImagePositionPatient = [f"{coordinate:.6f}" for coordinate in grid.array_to_points([index, 0, 0])]
        image.save_as(directory / f"{index + 1:04}.dcm", enforce_file_format=True)
        del image.PixelData
        images.append(image)
    return images
