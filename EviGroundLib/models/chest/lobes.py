"""Segments the lungs with the chest network, and divides them into lobes by their shape."""

import numpy as np
import torch
from scipy import ndimage

from EviGroundLib.core.locations import Lobe
from EviGroundLib.evidence.interfaces import Anatomy, NoLungsError
from EviGroundLib.imaging import AIR_HU, Array, Grid, Mask, Volume
from EviGroundLib.imaging.mask import split_labels
from EviGroundLib.models.chest.config import CHEST, LOBES
from EviGroundLib.models.chest.proposals import predict_chest
from EviGroundLib.models.layers.sliding_window import predict_sliding_window
from EviGroundLib.models.layers.unet import UNet

MIN_LUNG_ML = 150
MIN_MEDIAN_LUNG_HU = -970  # even emphysematous lungs are denser than the air between two thighs
MIN_COMPONENT_FRACTION = 0.03


class ShapeLobeSegmenter:
    def __init__(self, chest_network: UNet, lobe_network: UNet) -> None:
        self._chest_network = chest_network
        self._lobe_network = lobe_network

    def label(self, scan: Volume) -> Anatomy:
        grid = Grid.create_axis_aligned(scan.grid.corners, CHEST.spacing)
        hu = scan.resample_linear(grid, AIR_HU)
        probabilities = predict_chest(self._chest_network, hu)
        lung = probabilities["lung"]
        _require_lungs(lung.array > 0.5, hu)
        pleural_cavity = Volume(np.minimum(lung.array + probabilities["effusion"].array, 1), grid)
        labels = self._label_lobes(pleural_cavity)
        _require_lungs((labels > 0) & (lung.array > 0.5), hu)
        # The interpolated lung mask is divided into lobes, so that their surface is finer than the labels.
        labeled_lung = Mask.from_array((labels > 0) & (lung.array > 0.1), grid).apply_to(lung)
        lungs = Mask.from_threshold(0.5, labeled_lung, scan.grid).cropped
        fine_labels = Volume(labels, grid).resample_nearest(lungs.grid).array * lungs.array
        mask_by_label = dict(split_labels(Volume(fine_labels, lungs.grid)))
        lobes = {
            lobe: mask_by_label.get(label, Mask.empty(grid)).resample_to(scan.grid)
            for label, lobe in enumerate(Lobe, start=1)
        }
        return Anatomy(lobes=lobes, territory=Volume(labels * (pleural_cavity.array > 0.5), grid))

    def _label_lobes(self, pleural_cavity: Volume) -> Array:
        """Return lobe labels on the grid of `pleural_cavity`. They extend two voxels beyond it."""
        component_labels = ndimage.label(pleural_cavity.array > 0.5)[0]
        voxel_counts = np.bincount(component_labels.ravel())[1:]
        large_labels = 1 + np.flatnonzero(voxel_counts > MIN_COMPONENT_FRACTION * voxel_counts.max())
        lungs = Mask.from_array(np.isin(component_labels, large_labels), pleural_cavity.grid)
        grid = Grid.create_axis_aligned(lungs.cropped.grid.corners, LOBES.spacing, margin_mm=20)
        fraction = pleural_cavity.resample_linear(grid, fill=-1).array
        is_outside_scan = fraction < -0.5
        channels = torch.from_numpy(np.stack([fraction.clip(0), is_outside_scan]))
        logits = predict_sliding_window(self._lobe_network, channels).numpy()
        box = lungs.get_padded_box(2)
        box_grid = pleural_cavity.grid.crop(box)
        best_labels = np.argmax([Volume(channel, grid).resample_linear(box_grid).array for channel in logits], axis=0)
        labels = np.zeros(pleural_cavity.grid.shape, np.uint8)
        labels[box] = best_labels * ndimage.binary_dilation(lungs.within(box), iterations=2)
        return labels


def _require_lungs(lungs: Array, hu: Volume) -> None:
    volume_ml = np.count_nonzero(lungs) * hu.grid.voxel_volume_ml
    if volume_ml < MIN_LUNG_ML or np.median(hu.array[lungs]) < MIN_MEDIAN_LUNG_HU:
        raise NoLungsError
