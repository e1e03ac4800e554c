"""Inputs for the benchmarks, made from the sample so that they need no download."""

import itertools
import sys
from pathlib import Path

import numpy as np

from EviGroundLib.core.locations import Lobe
from EviGroundLib.imaging import AIR_HU, Grid, Volume
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.resources import SAMPLE_CT

sys.path.append(str(Path(__file__).parents[1] / "Testing"))
from phantoms import write_dicom

REPORT = """FINDINGS:
A 3 cm mass in the left lower lobe. A 6 mm nodule in the right upper lobe. No other nodules.
Ground glass in the lingula. No consolidation. Mild emphysema in both upper lobes.
Small right effusion. No left effusion. No pneumothorax.
IMPRESSION:
Left lower lobe mass.
"""


def write_dicom_series(directory: Path, shape: tuple[int, int, int] = (300, 512, 512)) -> Path:
    return write_dicom(create_noisy_scan(shape), directory)


def create_noisy_scan(shape: tuple[int, int, int]) -> Volume:
    """The sample over a 360 mm field, with a thin slice's noise, so that it compresses no better than a real scan."""
    sample = read_ct(SAMPLE_CT)
    size_mm = np.array([360, 360, 312])
    step = size_mm / shape[::-1]
    grid = Grid.from_ijk_to_lps(shape, np.diag(step), sample.grid.corners.mean(axis=0) - (size_mm - step) / 2)
    hu = sample.resample_linear(grid, AIR_HU).array
    hu += 20 * np.random.default_rng(0).standard_normal(shape, np.float32)
    return Volume(hu.round().astype(np.int16), grid)


def create_long_report(count: int) -> str:
    kinds = ("A 3 cm mass", "A nodule", "Ground glass", "No consolidation", "Atelectasis")
    return "\n".join(itertools.islice(itertools.cycle(f"{k} in the {n.phrase}." for k in kinds for n in Lobe), count))
