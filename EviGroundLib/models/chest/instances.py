"""Separates the probability maps of opacities and effusions into scored detections."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from EviGroundLib.core.candidates import Kind
from EviGroundLib.evidence.interfaces import Detection
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.imaging.mask import components

MIN_NODULE_ML = 0.008  # a sphere of 2.5 mm
REGION_THRESHOLD = 0.3
REGION_ML = {Kind.OPACITY: (0.3, 3), Kind.EFFUSION: (3, 18)}
"""The smallest volume that is kept, and the volume at which a certain region scores 0.5."""


def size_weight(kind: Kind, volume_ml: float) -> float:
    """Return the fraction of its probability that a component of this volume keeps as its score."""
    half_score_ml = 2 * MIN_NODULE_ML if kind is Kind.FOCAL else REGION_ML.get(kind, REGION_ML[Kind.OPACITY])[1]
    return volume_ml / (volume_ml + half_score_ml)


def detect_regions(kind: Kind, probability: Volume, grid: Grid) -> Iterator[Detection]:
    """Yield a detection on `grid`, with an uncalibrated score, for each component of `probability`."""
    min_volume_ml = REGION_ML[kind][0]
    for component in components(probability.array > REGION_THRESHOLD, probability.grid):
        if component.volume_ml >= min_volume_ml:
            peak_probability = float(np.percentile(component.get_values(probability), 90))
            mask = resample_component(component, probability, REGION_THRESHOLD, grid)
            yield Detection(kind=kind, mask=mask, score=peak_probability * size_weight(kind, component.volume_ml))


def resample_component(component: Mask, probability: Volume, threshold: float, grid: Grid) -> Mask:
    """Interpolate the probability around `component` to `grid`, and threshold it there."""
    box = component.get_padded_box(2)
    values = probability.array[box] * ndimage.binary_dilation(component.within(box))
    return Mask.from_threshold(threshold, Volume(values, probability.grid.crop(box)), grid)
