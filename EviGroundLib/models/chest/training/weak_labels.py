"""Labels derived by thresholding: the lungs, and the voxels where an unlabeled lesion is possible."""

import numpy as np
from scipy import ndimage

from EviGroundLib.imaging import Array
from EviGroundLib.imaging.mask import components
from EviGroundLib.training.cases import LoadedCase

AERATED_HU = -450


def segment_lungs(case: LoadedCase) -> Array:
    """Return the lungs, including their airways, vessels and labeled lesions."""
    if case.lungs is not None:
        return case.lungs
    is_lesion = case.lesions["focal"] + case.lesions["opacity"] > 0.5
    air = (case.hu < AERATED_HU) | is_lesion
    trunk = components(ndimage.binary_opening(case.hu > AERATED_HU), case.grid)[0].within()
    body = np.stack([ndimage.binary_fill_holes(plane) for plane in ndimage.binary_dilation(trunk)])
    air &= ndimage.binary_erosion(body, np.ones((1, 3, 3)), iterations=2)
    # The erosion disconnects bowel gas below the diaphragm; the dilation restores the periphery of the lungs.
    labels = ndimage.label(ndimage.binary_erosion(air))[0]
    voxel_counts = np.bincount(labels.ravel())[1:]
    large_components = np.isin(labels, 1 + np.flatnonzero(voxel_counts > 0.15 * voxel_counts.max()))
    lungs = ndimage.binary_dilation(large_components, iterations=4, mask=air)
    lungs |= ndimage.binary_closing(lungs, iterations=round(5 / case.grid.spacing.min())) | is_lesion
    holes = _select_small_components(~lungs, case, max_volume_ml=5)
    return (lungs | holes) & (case.lesions["effusion"] < 0.5)


def find_known_voxels(case: LoadedCase, lungs: Array) -> dict[str, Array]:
    """Return for each output the voxels whose label is reliable. Normal tissue is background for every group."""
    smoothed = ndimage.gaussian_filter(case.hu, 1.5 / case.grid.spacing)
    is_dense = ndimage.binary_opening(smoothed > np.median(case.hu[lungs]) + 200)
    is_soft_tissue = (smoothed > -60) & (smoothed < 130)
    is_labeled = sum(case.lesions.values()) > 0.1
    uncertain_by_group = {
        "focal": is_dense & (lungs | (is_soft_tissue & _dilate(lungs, 35, case))),
        "opacity": is_dense & (lungs | (is_soft_tissue & _dilate(lungs, 15, case))),
        "effusion": is_soft_tissue & ~lungs & _dilate(lungs, 20, case),
    }
    if case.complete & {"focal", "mass", "opacity"}:
        # Whoever read both lungs left no mass or collapse unlabeled, only small or faint lesions.
        interior = ndimage.binary_erosion(lungs, iterations=2)
        uncertain_by_group["focal"] = _select_small_components(is_dense & interior, case, max_volume_ml=1)
        uncertain_by_group["opacity"] = ndimage.binary_opening(is_dense & interior & (case.hu < -300))
    known = {}
    for group, is_uncertain in uncertain_by_group.items():
        is_near_label = _dilate(case.lesions[group] > 0.5, 10, case)
        is_reliable = ~ndimage.binary_dilation(is_uncertain) | (group in case.complete)
        known[group] = (is_reliable & ~case.ignored) | is_labeled | is_near_label
    known["lung"] = known["focal"] | lungs
    return known


def _select_small_components(region: Array, case: LoadedCase, max_volume_ml: float) -> Array:
    labels = ndimage.label(region)[0]
    volumes_ml = np.bincount(labels.ravel()) * case.grid.voxel_volume_ml
    return region & (volumes_ml < max_volume_ml)[labels]


def _dilate(region: Array, distance_mm: float, case: LoadedCase) -> Array:
    return ndimage.maximum_filter(region, 2 * (distance_mm / case.grid.spacing).astype(int) + 1)
