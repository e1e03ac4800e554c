"""A synthetic check of atelectasis and fibrosis, which have no real labels: dense bands added to real lungs.

python benchmarks/bands.py CT...
"""

import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from EviGroundLib.core.locations import Lobe
from EviGroundLib.imaging import Mask, Volume
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.metrics.support import compute_overlap
from EviGroundLib.models.loading import load_models
from EviGroundLib.pipeline.analysis import analyze_scan
from EviGroundLib.pipeline.editing import create_study
from EviGroundLib.pipeline.request import AnalysisRequest, create_scan_source


class Band(NamedTuple):
    lobe: Lobe
    sentence: str
    thickness_mm: float


BANDS = (
    Band(Lobe.RLL, "Atelectasis in the right lower lobe.", thickness_mm=15),
    Band(Lobe.LLL, "Atelectasis in the left lower lobe.", thickness_mm=6),
    Band(Lobe.RUL, "Scarring in the right upper lobe.", thickness_mm=2),
)
RADIUS_MM = 30
MIN_HIT_DICE = 0.1


def create_band_mask(lobe: Mask, thickness_mm: float, rng: np.random.Generator) -> Mask:
    """Return a randomly tilted disk through the centroid of `lobe`."""
    offsets = lobe.cropped.grid.array_to_points(np.moveaxis(np.indices(lobe.array.shape), 0, -1)) - lobe.centroid_lps
    normal = rng.normal(size=3)
    is_in_slab = np.abs(offsets @ normal) < np.linalg.norm(normal) * thickness_mm / 2
    is_in_radius = np.linalg.norm(offsets, axis=-1) < RADIUS_MM
    return Mask.from_array(is_in_slab & is_in_radius & lobe.array, lobe.grid, lobe.box)


def main(paths: list[str]) -> None:
    models = load_models(pet=False)
    rng = np.random.default_rng(0)
    dice_by_band = defaultdict(list)
    for path in paths:
        scan = read_ct(Path(path))
        lobes = models.anatomy_segmenter.label(scan).lobes
        masks = [create_band_mask(lobes[band.lobe], band.thickness_mm, rng) for band in BANDS]
        fraction = ndimage.gaussian_filter(Mask.union(masks).within().astype(np.float32), 0.6)
        hu = scan.array * (1 - fraction) + fraction * rng.normal(30, 20, fraction.shape)
        scan = Volume(hu.astype(np.int16), scan.grid)
        scan_source = create_scan_source(scan, None)
        analysis = analyze_scan(AnalysisRequest(scan=scan, scan_source=scan_source), models).analysis
        for band, mask in zip(BANDS, masks, strict=True):
            study = create_study(scan_source, analysis, band.sentence)
            dice_by_band[band].append(compute_overlap(study.mask(next(study.findings())), mask).dice)
    for band, dice_values in dice_by_band.items():
        hit_count = sum(dice >= MIN_HIT_DICE for dice in dice_values)
        print(f"{band.thickness_mm} mm: {hit_count} of {len(dice_values)} found, mean Dice {np.mean(dice_values):.2f}")


if __name__ == "__main__":
    main(sys.argv[1:])
