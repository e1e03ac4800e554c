"""The second stage: segments and classifies the lesion at a point, for a proposal or for a reader's click."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.special import expit

from EviGroundLib.core.candidates import Kind
from EviGroundLib.core.measurements import Point
from EviGroundLib.errors import InputError
from EviGroundLib.evidence.interfaces import Detection
from EviGroundLib.imaging import AIR_HU, Array, Mask, Volume
from EviGroundLib.models.chest.config import REFINER, TEXTURES
from EviGroundLib.models.chest.instances import resample_component
from EviGroundLib.models.chest.refiner_io import (
    CROP_SHAPE,
    create_centered_grid,
    create_point_heatmap,
    get_crop_size_mm,
    get_crop_spacing,
    pool_class_logits,
    resample_crop,
    stack_input_channels,
)
from EviGroundLib.models.chest.weights import find_weights_directory, load_network
from EviGroundLib.models.layers.sliding_window import predict_tile
from EviGroundLib.models.layers.unet import UNet

RELATIVE_MASK_THRESHOLD = 0.35
"""A fraction of the peak probability near the point. At 0.5, masks are smaller than radiologists segment them."""
MIN_PEAK_PROBABILITY = 0.15
MAX_PASS_COUNT = 4
REJECTION_LOGIT = -5
"""A proposal with a lower lesion logit gets no further pass, and a click gives no mask."""
CLICK_DIAMETERS_MM = (18, 55, 110)
"""The lesion sizes that are assumed in turn after a click, until one gives a mask."""
MIN_CORRECTION_RADIUS_MM = 2.5
MAX_AERATED_HU = -600
MIN_CONTRAST_HU = 40
SURROUNDING_VOXELS = 5


@dataclass(frozen=True)
class Refinement:
    mask: Mask
    lesion_logit: float
    texture: str


class LesionRefiner:
    def __init__(self, network: UNet) -> None:
        self._network = network

    def refine(self, scan: Volume, point_lps: Array, diameter_mm: float) -> Refinement | None:
        """Segment the lesion at a point, or return None if there is none.

        The crop starts at the size for `diameter_mm`, and is moved and rescaled until it fits the lesion.
        """
        center_lps = point_lps
        size_mm = get_crop_size_mm(diameter_mm)
        for _ in range(MAX_PASS_COUNT):
            probability, lesion_logit, texture = self._predict_crop(scan, point_lps, center_lps, size_mm)
            component, threshold = _select_component(probability, point_lps)
            if not component.voxel_count:
                return None
            next_center_lps, next_size_mm = _fit_crop(component, size_mm)
            keeps_size = abs(math.log(next_size_mm / size_mm)) < 0.2
            keeps_center = np.abs(next_center_lps - center_lps).max() < 0.1 * size_mm
            if (keeps_size and keeps_center) or lesion_logit < REJECTION_LOGIT:
                break
            center_lps = next_center_lps
            size_mm = next_size_mm
        mask = resample_component(component, probability, threshold, scan.grid)
        return Refinement(mask=mask, lesion_logit=lesion_logit, texture=texture) if mask.voxel_count else None

    def segment_lesion(
        self, scan: Volume, include_points_lps: Sequence[Point], exclude_points_lps: Sequence[Point] = ()
    ) -> Detection:
        """Segment the nodule or mass at the first of `include_points_lps`.

        Args:
            scan: A CT in Hounsfield units.
            include_points_lps: Points in the lesion, in LPS millimeters. Each adds the part of the lesion around it.
            exclude_points_lps: Points outside the lesion. Each removes the part of the mask around it.

        Returns:
            The mask on the grid of `scan`, its texture, and the uncalibrated probability that it is a lesion.

        Raises:
            InputError: If a point is outside the scan, or there is no lesion at the first point.
        """
        if not len(include_points_lps):
            raise InputError("include_points_lps must have at least one point, got none.")
        include_points = [_validate_point(scan, point) for point in include_points_lps]
        exclude_points = [_validate_point(scan, point) for point in exclude_points_lps]
        refinement = self._refine_click(scan, include_points[0])
        if refinement is None:
            raise InputError(f"No nodule or mass was found at the point {_format_point(include_points[0])} (LPS).")
        mask = refinement.mask
        for point in include_points[1:]:
            if not contains_point(mask, point):
                addition = self._refine_click(scan, point)
                mask = Mask.union([mask, addition.mask]) if addition else mask
            if not contains_point(mask, point):
                mask = Mask.union([mask, _create_ball(scan, point, MIN_CORRECTION_RADIUS_MM)])
        for point in exclude_points:
            mask = _exclude_point(scan, mask, point, include_points)
        score = float(expit(refinement.lesion_logit))
        return Detection(kind=Kind.FOCAL, mask=mask, score=score, texture=refinement.texture)

    def _refine_click(self, scan: Volume, point_lps: Array) -> Refinement | None:
        for diameter_mm in CLICK_DIAMETERS_MM:
            refinement = self.refine(scan, point_lps, diameter_mm)
            if (
                refinement
                and refinement.lesion_logit >= REJECTION_LOGIT
                and _is_denser_than_lung(refinement.mask, scan)
            ):
                return refinement
        return None

    def _predict_crop(
        self, scan: Volume, point_lps: Array, center_lps: Array, size_mm: float
    ) -> tuple[Volume, float, str]:
        """Return the mask probability, the lesion logit and the texture."""
        grid = create_centered_grid(center_lps, CROP_SHAPE, np.diag(get_crop_spacing(size_mm)))
        heatmap = create_point_heatmap(grid.points_to_array(point_lps).clip(0, np.array(CROP_SHAPE) - 1))
        hu = resample_crop(scan, grid, AIR_HU)
        logits = predict_tile(self._network, stack_input_channels(hu, heatmap, size_mm))
        lesion_logits, texture_logits = pool_class_logits(logits[None], heatmap[None])
        texture = TEXTURES[int(texture_logits.argmax())]
        return Volume(logits[0].sigmoid().numpy(), grid), float(lesion_logits), texture


def load_click_segmenter(directory: Path | None = None) -> LesionRefiner:
    """Load the refiner in the model directory `directory`, or else the bundled one."""
    return LesionRefiner(load_network(REFINER, find_weights_directory(REFINER, directory)))


def contains_point(mask: Mask, point_lps: Array) -> bool:
    index = mask.grid.points_to_array(point_lps).round().astype(int)
    return bool(mask.within(tuple(slice(position, position + 1) for position in index)).any())


def _is_denser_than_lung(mask: Mask, scan: Volume) -> bool:
    """Return whether a mask is denser than the aerated lung around it. The network also outlines normal lung."""
    lesion_hu = np.median(mask.get_values(scan))
    if lesion_hu > MAX_AERATED_HU:
        return True
    box = mask.get_padded_box(SURROUNDING_VOXELS)
    surrounding_hu = scan.array[box][~mask.within(box)]
    aerated_hu = surrounding_hu[surrounding_hu <= MAX_AERATED_HU]
    return bool(len(aerated_hu) and lesion_hu > np.median(aerated_hu) + MIN_CONTRAST_HU)


def _select_component(probability: Volume, point_lps: Array) -> tuple[Mask, float]:
    """Return the component at a point, with its threshold."""
    index = probability.grid.points_to_array(point_lps).round().clip(0, np.array(CROP_SHAPE) - 1).astype(int)
    box = tuple(slice(max(position - 2, 0), position + 3) for position in index)
    neighborhood = probability.array[box]
    threshold = RELATIVE_MASK_THRESHOLD * float(neighborhood.max())
    if neighborhood.max() < MIN_PEAK_PROBABILITY:
        return Mask.empty(probability.grid), threshold
    labels = ndimage.label(probability.array >= threshold)[0]
    label = labels[tuple(index)] or labels[box].flat[neighborhood.argmax()]
    return Mask.from_array(labels == label, probability.grid), threshold


def _fit_crop(component: Mask, size_mm: float) -> tuple[Array, float]:
    """Return the center and size of the crop for a component, which is larger than it looks if it is truncated."""
    corners = component.cropped.grid.corners
    is_truncated = any(
        span.start == 0 or span.stop == length for span, length in zip(component.box, CROP_SHAPE, strict=True)
    )
    diameter_mm = 1.2 * size_mm if is_truncated else float(np.ptp(corners, axis=0).max())
    return corners.mean(axis=0), get_crop_size_mm(diameter_mm)


def _exclude_point(scan: Volume, mask: Mask, point_lps: Array, include_points_lps: list[Array]) -> Mask:
    """Remove a ball that reaches halfway to the nearest included point, and whatever that disconnects."""
    if not contains_point(mask, point_lps):
        return mask
    distance_mm = float(np.linalg.norm(np.array(include_points_lps) - point_lps, axis=1).min())
    remainder = mask - _create_ball(scan, point_lps, distance_mm / 2)
    if remainder.voxel_count:
        labels = ndimage.label(remainder.array)[0]
        indices = remainder.cropped.grid.points_to_array(include_points_lps).round().astype(int)
        included_labels = labels[tuple(indices.clip(0, np.array(labels.shape) - 1).T)]
        if included_labels.any():
            return Mask.from_array(np.isin(labels, included_labels) & remainder.array, mask.grid, remainder.box)
    raise InputError(f"The excluded point {_format_point(point_lps)} (LPS) is too close to an included point.")


def _create_ball(scan: Volume, center_lps: Array, radius_mm: float) -> Mask:
    """Return the voxels within `radius_mm` of a point, and always the voxel of that point."""
    index = scan.grid.points_to_array(center_lps).round().astype(int)
    radii = (radius_mm / scan.grid.spacing).astype(int)
    box = tuple(map(slice, (index - radii).clip(0), np.minimum(index + radii + 1, scan.grid.shape)))
    z, y, x = (
        (positions - center) * step
        for positions, center, step in zip(np.ogrid[box], index, scan.grid.spacing, strict=True)
    )
    return Mask.from_array(z**2 + y**2 + x**2 <= radius_mm**2, scan.grid, box)


def _validate_point(scan: Volume, point_lps: Point) -> Array:
    point = np.array(point_lps, float)
    if np.isfinite(point).all():
        index = scan.grid.points_to_array(point).round()
        if ((index >= 0) & (index < scan.grid.shape)).all():
            return point
    corners = scan.grid.corners
    raise InputError(
        f"The point {_format_point(point)} is outside the scan, which spans {_format_point(corners.min(axis=0))} "
        f"to {_format_point(corners.max(axis=0))} in LPS millimeters."
    )


def _format_point(point: Array) -> str:
    return "({:.1f}, {:.1f}, {:.1f})".format(*point)
