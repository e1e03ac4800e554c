"""Small synthetic scans and models, whose correct results are known by construction."""

import numpy as np
import pydicom
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from EviGroundLib.core.candidates import Kind
from EviGroundLib.core.locations import Lobe
from EviGroundLib.evidence.interfaces import Anatomy, Detection, LabeledDetector, Models
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.pipeline.analysis import analyze_scan
from EviGroundLib.pipeline.editing import create_study
from EviGroundLib.pipeline.request import AnalysisRequest, create_scan_source

GRID = Grid.from_ijk_to_lps((100, 70, 120), np.diag([2.0, 2.0, 2.0]), (-119, -69, -99))
# LPS millimeters: x toward the patient's left, z toward the head.
CENTRES = {"RUL": (-60, 0, 55), "RML": (-60, 0, 0), "RLL": (-60, 0, -55), "LUL": (60, 0, 45), "LLL": (60, 0, -45)}
_LOBE_Z_RANGES = {"RUL": (25, 85), "RML": (-25, 25), "RLL": (-85, -25), "LUL": (0, 85), "LLL": (-85, 0)}


def points(grid=GRID):
    return np.moveaxis(grid.array_to_points(np.moveaxis(np.indices(grid.shape), 0, -1)), -1, 0)


X, Y, Z = points()


def ball(center, diameter, grid=GRID):
    offsets = (np.stack([X, Y, Z]) if grid is GRID else points(grid)) - np.reshape(center, (3, 1, 1, 1))
    return Mask.from_array((offsets**2).sum(axis=0) <= (diameter / 2) ** 2, grid)


def nodule(lobe, diameter, score=0.9, shift=(0, 0, 0), hu=30):
    return Detection(Kind.FOCAL, ball(np.add(CENTRES[lobe], shift), diameter), score), hu


def opacity(lobe, diameter=40, hu=-550):
    return Detection(Kind.OPACITY, ball(CENTRES[lobe], diameter), 0.9), hu


def effusion(side, thickness=12):
    layer = (abs(X - (60 if side == "left" else -60)) < 40) & (abs(Z) < 60) & (Y > 50) & (50 + thickness > Y)
    return Detection(Kind.EFFUSION, Mask.from_array(layer, GRID), 0.9), 10


class Phantom:
    """A chest with box-shaped lobes. It also implements the anatomy and detector protocols for its own lesions."""

    def __init__(self, *lesions, without=()):
        self.labels = np.zeros(GRID.shape, np.uint8)
        for label, (name, (low_z, high_z)) in enumerate(_LOBE_Z_RANGES.items(), start=1):
            if name not in without:
                self.labels[(abs(X - CENTRES[name][0]) < 44) & (abs(Y) < 50) & (low_z <= Z) & (high_z > Z)] = label
        hu = np.where(self.labels, -850, 40).astype(np.int16)
        for detection, lesion_hu in lesions:
            hu[detection.mask.within()] = lesion_hu
        self.scan = Volume(hu, GRID)
        self.detections = [detection for detection, _ in lesions]
        self.models = Models(self, (LabeledDetector(self),), {"phantom": "1"})
        self.request = AnalysisRequest(scan=self.scan, scan_source=create_scan_source(self.scan, None))
        self.analysis = analyze_scan(self.request, self.models).analysis

    def label(self, scan):
        lobes = {lobe: Mask.from_array(self.labels == label, GRID) for label, lobe in enumerate(Lobe, start=1)}
        return Anatomy(lobes, Volume(self.labels, GRID))

    def detect(self, scan, anatomy):
        return self.detections

    def study(self, report, references=(), path=None):
        return create_study(create_scan_source(self.scan, path), self.analysis, report, references)

    def finding(self, sentence):
        return self.study(sentence).sentences[0].findings[0]


def write_dicom(volume, directory, slices=None, **tags):
    """One file without a suffix for each slice, named out of order."""
    directory.mkdir(parents=True, exist_ok=True)
    steps, series = volume.grid.ijk_to_lps[:3, :2].T, generate_uid()
    for k in range(volume.grid.shape[0]) if slices is None else slices:
        image = pydicom.Dataset()
        image.set_pixel_data((volume.array[k].clip(-1024) + 1024).astype(np.uint16), "MONOCHROME2", 16)
        image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        image.update(
            {
                "SOPClassUID": CTImageStorage,
                "Modality": "CT",
                "PatientName": "Phantom^Chest",
                "StudyInstanceUID": "1.2.3",
                "SeriesInstanceUID": series,
                "RescaleIntercept": -1024,
                "RescaleSlope": 1,
                "PixelSpacing": volume.grid.spacing[1:].round(6).tolist(),
                "ImageOrientationPatient": (steps / volume.grid.spacing[:0:-1, None]).ravel().round(6).tolist(),
                "ImagePositionPatient": volume.grid.array_to_points([k, 0, 0]).round(4).tolist(),
            }
            | tags
        )
        image.save_as(directory / f"{k * 7919 % 10007}-{series[-6:]}", enforce_file_format=True)
    return directory
