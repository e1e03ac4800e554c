"""Accuracy of the comparison with a prior CT, on synthetic follow-ups of real scans.

    python benchmarks/prior.py CASES [--only NAME...] [--seed N]          pairing and interval change
    python benchmarks/prior.py CASES --other-patients                    every pair of different patients

Each follow-up is the real scan, moved, deformed as by another breath-hold, resampled and with new noise. Nodules are
painted into both scans, and are stable, grown, shrunk, added or removed. The bundled models then run on each scan.
"""

import argparse
import itertools
import tempfile
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from EviGroundLib import InputError, inspect
from EviGroundLib.imaging import AIR_HU, Grid, Mask, Volume
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.imaging.registration import align_scans
from EviGroundLib.models.loading import load_models
from EviGroundLib.pipeline.prior.changes import IntervalChange, match_prior_lesions

# The diameter in the prior and in the current scan, as multiples of a random one.
DIAMETER_FACTORS = {
    IntervalChange.STABLE: (1, 1),
    IntervalChange.LARGER: (1, 1.45),
    IntervalChange.SMALLER: (1.45, 1),
    IntervalChange.NEW: (0, 1),
    IntervalChange.RESOLVED: (1, 0),
}
MIN_SEPARATION_MM = 30


@dataclass(frozen=True)
class Deformation:
    """Maps points of the current scan to the prior: a rotation, a breathing stretch, smooth waves and a shift."""

    center: np.ndarray
    matrix: np.ndarray
    wave_vectors: np.ndarray
    phases: np.ndarray
    shift: np.ndarray

    @classmethod
    def sample(cls, rng, center):
        angle = np.radians(rng.uniform(-5, 5))
        rotation = np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
        stretch = np.diag(1 + rng.uniform(-1, 1) * np.array([0.02, 0.05, 0.1]))
        wave_vectors = rng.normal(size=(3, 3))
        wave_vectors *= 2 * np.pi / 250 / np.linalg.norm(wave_vectors, axis=0)
        return cls(
            center,
            rotation @ stretch,
            wave_vectors,
            rng.uniform(0, 2 * np.pi, 3),
            rng.uniform(-1, 1, 3) * (20, 20, 300),
        )

    def map_to_prior(self, points):
        offsets = points - self.shift - self.center
        return self.center + offsets @ self.matrix.T + np.sin(offsets @ self.wave_vectors + self.phases) * (4, 5, 8)

    def map_to_current(self, point):
        estimate = point + self.shift
        for _ in range(20):
            estimate = estimate + point - self.map_to_prior(estimate)
        return estimate


def deform_scan(scan, deformation, rng):
    grid = Grid.create_axis_aligned(scan.grid.corners + deformation.shift, (rng.choice([1.25, 2, 2.5]), 1, 1))
    plane_indices = np.moveaxis(np.indices((1, *grid.shape[1:])), 0, -1)[0]
    hu = np.empty(grid.shape, np.float32)
    for index in range(grid.shape[0]):
        points = deformation.map_to_prior(grid.array_to_points(plane_indices + np.array([index, 0, 0])))
        coordinates = np.moveaxis(scan.grid.points_to_array(points), -1, 0)
        hu[index] = ndimage.map_coordinates(scan.array, coordinates, np.float32, order=1, cval=AIR_HU)
    return Volume((hu + 15 * rng.standard_normal(hu.shape, np.float32)).astype(np.int16), grid)


def paint_nodule(scan, center, diameter_mm):
    box = scan.grid.get_box_around(center + np.array([[-1], [1]]) * diameter_mm)
    grid = scan.grid.crop(box)
    distances = np.linalg.norm(grid.array_to_points(np.moveaxis(np.indices(grid.shape), 0, -1)) - center, axis=-1)
    opacity = np.clip((diameter_mm / 2 - distances) / 1.5 + 0.5, 0, 1)
    scan.array[box] = np.maximum(scan.array[box], scan.array[box] * (1 - opacity) + 30 * opacity)


def sample_lung_points(scan, lungs, count, rng):
    grid = Grid.create_axis_aligned(lungs.cropped.grid.corners, (3, 3, 3))
    is_aerated = ndimage.uniform_filter(scan.resample_linear(grid, AIR_HU).array, 5) < -700
    candidates = grid.array_to_points(
        np.argwhere(ndimage.minimum_filter(lungs.resample_to(grid).within(), 5) & is_aerated)
    )
    points = []
    for point in rng.permutation(candidates):
        if all(np.linalg.norm(point - other) > MIN_SEPARATION_MM for other in points):
            points.append(point)
        if len(points) == count:
            break
    return points


def segment_lungs(scan, models):
    return Mask.union(list(models.anatomy_segmenter.label(scan).lobes.values()))


def score_follow_up(scan, models, rng, directory):
    deformation = Deformation.sample(rng, scan.grid.corners.mean(axis=0))
    prior_scan = Volume(scan.array.copy(), scan.grid)
    current_scan = deform_scan(scan, deformation, rng)
    expected_changes = [*DIAMETER_FACTORS, *DIAMETER_FACTORS]
    prior_points = sample_lung_points(scan, segment_lungs(scan, models), len(expected_changes), rng)
    truths = []
    for expected, prior_point in zip(expected_changes, prior_points, strict=False):
        current_point = deformation.map_to_current(prior_point)
        prior_diameter, current_diameter = rng.uniform(6, 12) * np.array(DIAMETER_FACTORS[expected])
        for target, point, diameter in (
            (prior_scan, prior_point, prior_diameter),
            (current_scan, current_point, current_diameter),
        ):
            if diameter:
                paint_nodule(target, point, diameter)
        truths.append((expected, prior_point if prior_diameter else None, current_point if current_diameter else None))

    write_volume_file(prior_scan, directory / "prior.nrrd")
    write_volume_file(current_scan, directory / "current.nrrd")
    inspect(directory / "prior.nrrd", output=directory / "study", models=models)
    study = inspect(directory / "current.nrrd", prior=directory / "study", models=models)
    changes = match_prior_lesions(study.analysis)
    for expected, prior_point, current_point in truths:
        paired = [c for c in changes if is_at(c.previous, prior_point) and is_at(c.current, current_point)]
        yield expected, paired[0].change if paired else "not paired"


def is_at(candidate, point):
    if candidate is None or point is None:
        return candidate is None and point is None
    return np.linalg.norm(candidate.centroid_lps - point) < 6


def count_accepted_other_patients(scans, models):
    coarse_scans = {}
    for name, scan in scans:
        grid = Grid.create_axis_aligned(scan.grid.corners, (2.5, 2.5, 2.5))
        coarse_scans[name] = scan.resample_linear(grid, AIR_HU), segment_lungs(scan, models).resample_to(grid)
    pairs = list(itertools.combinations(coarse_scans, 2))
    accepted_count = 0
    for name, other_name in pairs:
        scan, lungs = coarse_scans[name]
        with suppress(InputError):
            align_scans(scan, coarse_scans[other_name][0], lungs)
            accepted_count += 1
            print("accepted:", name, other_name, flush=True)
    print(f"{accepted_count} of {len(pairs)} pairs of different patients accepted")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path, help="a directory with NAME/ct.nii.gz or NAME/ct/")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--other-patients", action="store_true")
    arguments = parser.parse_args()
    paths = [
        path
        for path in sorted(arguments.cases.glob("*/ct*"))
        if path.parent.name in (arguments.only or [path.parent.name])
    ]
    scans = ((path.parent.name, read_ct(path)) for path in paths)
    models = load_models(pet=False)
    if arguments.other_patients:
        count_accepted_other_patients(scans, models)
        return
    rng = np.random.default_rng(arguments.seed)
    counts = Counter()
    for name, scan in scans:
        with tempfile.TemporaryDirectory() as directory:
            for expected, observed in score_follow_up(scan, models, rng, Path(directory)):
                counts.update(total=1, paired=observed != "not paired", correct=observed == expected)
                if observed != expected:
                    print(f"{name}: expected {expected}, got {observed}", flush=True)
    print(f"{counts['paired']} of {counts['total']} lesions paired, {counts['correct']} with the correct change")


if __name__ == "__main__":
    main()
