"""Anatomy and its measurements on labeled cases: Dice against contours, and every measurement as a CSV row.

python benchmarks/anatomy.py CASE... [--weights DIRECTORY]

Each CASE is a directory with a case.json. Dice is meaningful only for patients that the weights were not trained on.
"""

import argparse
import csv
import sys
import time
from pathlib import Path

import numpy as np

from EviGroundLib.core.locations import Lobe
from EviGroundLib.datasets.case_file import CaseFile, read_case_file
from EviGroundLib.evidence.interfaces import Anatomy
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.imaging.io.volume_files import read_volume_file
from EviGroundLib.metrics.support import compute_overlap
from EviGroundLib.models.anatomy.inference import AnatomyModel
from EviGroundLib.pipeline.anatomy import analyze_anatomy

CONTOURED_SEGMENTS = ("heart", "esophagus", "spinal_cord")
LOBE_MAP_FILE_NAME = "lobes.nii.gz"


def read_labels(path: Path, grid: Grid) -> Volume:
    return read_volume_file(path).volume.resample_nearest(grid)


def score_contours(case: CaseFile, anatomy: Anatomy, grid: Grid) -> dict[str, float]:
    """Return the Dice of each contour. The esophagus and the cord count only in the contoured slices."""
    scores = {}
    for finding in case.findings:
        if finding.name in CONTOURED_SEGMENTS:
            reference = read_labels(finding.mask, grid).array > 0
            prediction = anatomy.segments.get(finding.name, Mask.empty(grid)).within()
            if finding.name != "heart":
                prediction &= reference.any(axis=(1, 2), keepdims=True)
            overlap = compute_overlap(Mask.from_array(prediction, grid), Mask.from_array(reference, grid))
            scores[f"dice_{finding.name}"] = round(overlap.dice, 3)
    return scores


def score_lobes(path: Path, anatomy: Anatomy, grid: Grid) -> float:
    """Return the mean Dice of the five lobes."""
    labels = read_labels(path, grid).array
    references = [Mask.from_array(labels == label, grid) for label in range(1, len(Lobe) + 1)]
    scores = [compute_overlap(anatomy.lobes[lobe], mask).dice for lobe, mask in zip(Lobe, references, strict=True)]
    return round(float(np.mean(scores)), 3)


def evaluate_case(case: CaseFile, model: AnatomyModel) -> dict[str, object]:
    scan = read_ct(case.ct)
    start_time = time.perf_counter()
    anatomy = model.label(scan)
    analysis = analyze_anatomy(scan, anatomy)
    row: dict[str, object] = {"case": case.name, "seconds": round(time.perf_counter() - start_time, 1)}
    row |= dict.fromkeys(f"dice_{name}" for name in (*CONTOURED_SEGMENTS, "lobes"))
    row |= score_contours(case, anatomy, scan.grid)
    if (case.directory / LOBE_MAP_FILE_NAME).exists():
        row["dice_lobes"] = score_lobes(case.directory / LOBE_MAP_FILE_NAME, anatomy, scan.grid)
    return row | analysis.measurements


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path, nargs="+", metavar="CASE")
    parser.add_argument("--weights", type=Path, metavar="DIRECTORY")
    arguments = parser.parse_args()
    model = AnatomyModel(arguments.weights)
    writer = csv.writer(sys.stdout)
    for index, directory in enumerate(arguments.cases):
        row = evaluate_case(read_case_file(directory), model)
        writer.writerows([row, row.values()] if index == 0 else [row.values()])


if __name__ == "__main__":
    main()
