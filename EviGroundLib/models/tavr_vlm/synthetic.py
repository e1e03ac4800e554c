"""Aortic root phantoms with known geometry: a contrast CT with its regions, an echo clip, a table and a report."""

from __future__ import annotations

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from pydicom import Dataset
from pydicom.uid import UltrasoundMultiFrameImageStorage, generate_uid
from scipy.spatial.transform import Rotation
from scipy.special import ellipe

from EviGroundLib.core.claims import AorticRootStructure, Quantity
from EviGroundLib.imaging import Array, Grid, Mask, Volume
from EviGroundLib.imaging.io.segments import write_segments
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.models.tavr_vlm.config import RISK_CLASSES
from EviGroundLib.models.tavr_vlm.phantom_signature import write_phantom_signature

COHORT_FILE_NAME = "cohort.csv"
FIELD_SIZE_MM = (66, 66, 72)
MAX_TILT_DEGREES = 20
_SINUS_HEIGHT_MM = 26
_OSTIUM_RADIUS_MM = 2.2
_BLOOD_HU = 400
_WALL_HU = 60
_CALCIUM_HU = 1300
_LUNG_HU = -850
_NOISE_HU = 20
_MISSING_INPUT_PROBABILITY = 0.05


class _LeafletGrade(NamedTuple):
    probability: float
    deposit_count: int
    radius_range_mm: tuple[float, float]


_LEAFLET_GRADES = {
    "no": _LeafletGrade(probability=0.15, deposit_count=0, radius_range_mm=(0, 0)),
    "mild": _LeafletGrade(probability=0.4, deposit_count=2, radius_range_mm=(2.4, 2.9)),
    "severe": _LeafletGrade(probability=0.45, deposit_count=3, radius_range_mm=(3.3, 4.2)),
}


class CalciumDeposit(NamedTuple):
    """A sphere in the root's frame."""

    center: Array
    radius_mm: float


@dataclass(frozen=True, kw_only=True)
class AorticRootPhantom:
    """The parameters of a phantom. The root's frame has the annulus around its origin and the aorta along z."""

    semi_axes_mm: Array
    leaflet_grade: str
    deposits: dict[AorticRootStructure, list[CalciumDeposit]]
    coronary_heights_mm: dict[AorticRootStructure, float]
    rotation: Rotation
    offset_lps: Array
    ejection_fraction: float
    """Visible only in the echo clip."""
    clinical_values: dict[str, float]

    @classmethod
    def sample(cls, rng: Generator, max_tilt_degrees: float = MAX_TILT_DEGREES) -> AorticRootPhantom:
        """Sample a phantom whose axis is tilted by up to `max_tilt_degrees`."""
        semi_axes_mm = rng.uniform(10.5, 14) * rng.uniform(1.03, 1.13) ** np.array([1, -1])
        grade = str(rng.choice(list(_LEAFLET_GRADES), p=[grade.probability for grade in _LEAFLET_GRADES.values()]))
        leaflet_deposits = _sample_leaflet_deposits(rng, semi_axes_mm, _LEAFLET_GRADES[grade])
        lvot_radius_mm = rng.uniform(2.8, 4)
        lvot_angle = rng.uniform(0, 2 * np.pi)
        lvot_center = _get_ellipse_point(lvot_angle, semi_axes_mm - lvot_radius_mm - 0.5, rng.uniform(-12, -8))
        left_height_mm = rng.uniform(6.5, 9) if rng.random() < 0.35 else rng.uniform(13, 18)
        tilt_direction = rng.uniform(0, 2 * np.pi)
        tilt_vector = _get_ellipse_point(tilt_direction, np.full(2, rng.uniform(0, max_tilt_degrees)), 0)
        tilt = Rotation.from_rotvec(tilt_vector, degrees=True)
        sts_score = rng.uniform(8, 14) if rng.random() < 0.4 else rng.uniform(1, 7)
        lvot_deposits = [CalciumDeposit(lvot_center, lvot_radius_mm)] if rng.random() < 0.4 else []
        return cls(
            semi_axes_mm=semi_axes_mm,
            leaflet_grade=grade,
            deposits={
                AorticRootStructure.LEAFLET_CALCIUM: leaflet_deposits,
                AorticRootStructure.LVOT_CALCIUM: lvot_deposits,
            },
            coronary_heights_mm={
                AorticRootStructure.LEFT_CORONARY: left_height_mm,
                AorticRootStructure.RIGHT_CORONARY: rng.uniform(13, 19),
            },
            rotation=tilt * Rotation.from_euler("z", rng.uniform(-15, 15), degrees=True),
            offset_lps=rng.uniform(-3, 3, 3) - tilt.apply([0, 0, 5]),
            ejection_fraction=rng.uniform(0.15, 0.3) if rng.random() < 0.35 else rng.uniform(0.5, 0.7),
            clinical_values={
                "age": rng.normal(74 + sts_score, 5),
                "sts_score": sts_score,
                "femoral_mm": rng.uniform(4, 9),
            },
        )

    @property
    def diameter_mm(self) -> float:
        """The area-derived diameter of the annulus."""
        return 2 * float(np.sqrt(self.semi_axes_mm.prod()))

    @property
    def expected_measurements(self) -> dict[AorticRootStructure, dict[Quantity, float]]:
        """The exact values of the structures that are present."""
        semi_major, semi_minor = self.semi_axes_mm
        measurements = {
            AorticRootStructure.ANNULUS: {
                Quantity.DIAMETER: self.diameter_mm,
                Quantity.LONG_AXIS: 2 * semi_major,
                Quantity.SHORT_AXIS: 2 * semi_minor,
                Quantity.PERIMETER: 4 * semi_major * ellipe(1 - (semi_minor / semi_major) ** 2),
                Quantity.AREA: np.pi * semi_major * semi_minor,
            }
        }
        for structure, deposits in self.deposits.items():
            if deposits:
                volume_mm3 = sum(4 / 3 * np.pi * deposit.radius_mm**3 for deposit in deposits)
                measurements[structure] = {Quantity.VOLUME: volume_mm3}
        for structure, height_mm in self.coronary_heights_mm.items():
            measurements[structure] = {Quantity.HEIGHT: height_mm}
        return measurements

    @property
    def risk(self) -> str:
        """The class of an invented six-point score. The table and the clip each show one point."""
        risk_factors = (
            self.leaflet_grade == "severe",
            self.coronary_heights_mm[AorticRootStructure.LEFT_CORONARY] < 10,
            self.ejection_fraction < 0.4,
            self.clinical_values["sts_score"] >= 8,
        )
        points = 2 * len(self.deposits[AorticRootStructure.LVOT_CALCIUM]) + sum(risk_factors)
        return RISK_CLASSES[min(points // 2, 2)]

    @property
    def plan(self) -> dict[str, str]:
        valve_size_mm = next((size for size in (23, 26) if self.diameter_mm < size), 29)
        access = "transfemoral" if self.clinical_values["femoral_mm"] > 5.5 else "transapical"
        return {"valve": f"{valve_size_mm} mm", "access": access}

    @property
    def report(self) -> str:
        lvot_grade = "Focal" if self.deposits[AorticRootStructure.LVOT_CALCIUM] else "No"
        sentences = [
            f"Annulus diameter {self.diameter_mm:.0f} mm.",
            f"{self.leaflet_grade.capitalize()} leaflet calcification.",
            f"{lvot_grade} LVOT calcification.",
        ]
        for structure, height_mm in self.coronary_heights_mm.items():
            sentences.append(f"{structure.phrase.capitalize()} height {height_mm:.0f} mm.")
        sentences += [f"{self.risk.capitalize()} risk.", f"Suggest {self.plan['valve']} valve."]
        return " ".join(sentences)

    def render_scan(self, rng: Generator, spacing_mm: float = 1.5) -> tuple[Volume, dict[AorticRootStructure, Mask]]:
        """Return the CT, with partial volume at each edge, and the mask of each structure that is present."""
        grid = Grid.create_axis_aligned(np.outer([-0.5, 0.5], FIELD_SIZE_MM), (spacing_mm,) * 3)
        points_lps = grid.array_to_points(np.moveaxis(np.indices(grid.shape), 0, 3))
        root_points = (points_lps - self.offset_lps) @ self.rotation.as_matrix()
        x, y, z = np.moveaxis(root_points, 3, 0).astype(np.float32, order="C")
        hu = np.where(np.abs(points_lps[..., 0]) > 30, _LUNG_HU, _WALL_HU).astype(np.float32)

        def fill_shape(signed_distance_mm: Array, value_hu: float) -> None:
            hu[:] += (value_hu - hu) * np.clip(0.5 - signed_distance_mm / spacing_mm, 0, 1)

        semi_major, semi_minor = self.semi_axes_mm.tolist()
        relative_radius = np.sqrt((x / semi_major) ** 2 + (y / semi_minor) ** 2)
        sinus_bulge = 0.3 * np.sin(np.pi * np.clip(z / _SINUS_HEIGHT_MM, 0, 0.9) ** 0.7)
        wall_distance = self.diameter_mm / 2 * (relative_radius - 1 - sinus_bulge)
        regions = {AorticRootStructure.ANNULUS: (relative_radius < 1) & (np.abs(z) < 1.5)}
        lumen_distance = wall_distance
        artery_axes = {AorticRootStructure.LEFT_CORONARY: (x, y), AorticRootStructure.RIGHT_CORONARY: (-y, x)}
        for structure, (longitudinal, transverse) in artery_axes.items():
            vertical = z - self.coronary_heights_mm[structure] - _OSTIUM_RADIUS_MM
            artery_distance = np.maximum(np.sqrt(transverse**2 + vertical**2) - _OSTIUM_RADIUS_MM, -longitudinal)
            regions[structure] = (artery_distance < 0) & (wall_distance > 0) & (wall_distance < 4)
            lumen_distance = np.minimum(lumen_distance, np.maximum(artery_distance, wall_distance - 10))
        fill_shape(lumen_distance, _BLOOD_HU)
        leaflet_distance = np.abs(z - 2 * relative_radius**4 - 1) - 0.5
        fill_shape(np.maximum(leaflet_distance, wall_distance), _WALL_HU)
        for structure, deposits in self.deposits.items():
            for deposit in deposits:
                center_x, center_y, center_z = deposit.center.tolist()
                distance = np.sqrt((x - center_x) ** 2 + (y - center_y) ** 2 + (z - center_z) ** 2) - deposit.radius_mm
                fill_shape(distance, _CALCIUM_HU)
                regions[structure] = regions.get(structure, False) | (distance < 1)
        noisy_hu = hu + _NOISE_HU * rng.standard_normal(hu.shape, np.float32)
        scan = Volume(noisy_hu.round().astype(np.int16), grid)
        write_phantom_signature(scan)
        return scan, {structure: Mask.from_array(region, grid) for structure, region in regions.items()}

    def render_echo_clip(self, rng: Generator) -> Array:
        """Return one cardiac cycle of the ventricle in short axis, with speckle."""
        y, x = np.mgrid[-1:1:48j, -1:1:48j]
        phase = np.linspace(0, 2 * np.pi, 12, endpoint=False)[:, None, None]
        cavity_radius = rng.uniform(0.45, 0.55) * np.sqrt(1 - self.ejection_fraction * (1 - np.cos(phase)) / 2)
        wall_depth = np.hypot(x - rng.uniform(-0.1, 0.1), y - rng.uniform(-0.1, 0.1)) - cavity_radius
        echogenicity = np.select([wall_depth < 0, wall_depth < 0.25], [10, 150], 45)
        return (echogenicity * rng.rayleigh(0.8, wall_depth.shape)).clip(0, 255).astype(np.uint8)


def write_cohort(output_directory: Path, count: int, seed: int = 1) -> Path:
    """Write `count` phantoms, with 5% of the clips and table values missing, and return the cohort file."""
    rows = [
        _write_phantom(output_directory, f"phantom-{number:04}", np.random.default_rng([seed, number]))
        for number in range(1, count + 1)
    ]
    cohort_path = output_directory / COHORT_FILE_NAME
    with cohort_path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return cohort_path


def write_echo_clip(frames: Array, path: Path) -> None:
    """Write 8-bit `frames` as a multi-frame ultrasound DICOM file."""
    dataset = Dataset()
    dataset.SOPClassUID = UltrasoundMultiFrameImageStorage
    dataset.SOPInstanceUID = generate_uid()
    dataset.Modality = "US"
    dataset.PatientName = "Phantom"
    dataset.set_pixel_data(frames, "MONOCHROME2", 8)
    dataset.save_as(path, enforce_file_format=True)


def _write_phantom(directory: Path, name: str, rng: Generator) -> dict[str, str]:
    """Write one phantom's files, and return its row of the cohort file."""
    phantom = AorticRootPhantom.sample(rng)
    scan, masks = phantom.render_scan(rng)
    row = {"patient": name, "ct": f"{name}/ct.nrrd", "regions": f"{name}/regions.seg.nrrd", "echo": ""}
    (directory / name).mkdir(parents=True)
    write_volume_file(scan, directory / row["ct"], compress=False)
    segments = [Segment(structure, structure.phrase, mask) for structure, mask in masks.items()]
    write_segments(segments, scan.grid, directory / row["regions"])
    if rng.random() > _MISSING_INPUT_PROBABILITY:
        row["echo"] = f"{name}/echo.dcm"
        write_echo_clip(phantom.render_echo_clip(rng), directory / row["echo"])
    row |= {"risk": phantom.risk, **phantom.plan}
    for column, value in phantom.clinical_values.items():
        row[f"clinical_{column}"] = f"{value:.1f}" if rng.random() > _MISSING_INPUT_PROBABILITY else ""
    return row | {"report": phantom.report}


def _sample_leaflet_deposits(rng: Generator, semi_axes_mm: Array, grade: _LeafletGrade) -> list[CalciumDeposit]:
    cusp_angles = rng.uniform(0, 2 * np.pi) + 2 * np.pi / 3 * np.arange(grade.deposit_count)
    deposits = []
    for angle in cusp_angles:
        center = _get_ellipse_point(angle, 0.56 * semi_axes_mm, rng.uniform(6, 9))
        deposits.append(CalciumDeposit(center=center, radius_mm=rng.uniform(*grade.radius_range_mm)))
    return deposits


def _get_ellipse_point(angle: float, semi_axes: Array, z: float) -> Array:
    return np.array([semi_axes[0] * np.cos(angle), semi_axes[1] * np.sin(angle), z])
