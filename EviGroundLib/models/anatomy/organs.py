"""Inference with the organ network."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import ndimage

from EviGroundLib.imaging import AIR_HU, Array, Grid, Mask, Volume
from EviGroundLib.imaging.grid import Box
from EviGroundLib.models.anatomy.components import find_heart, keep_large_components, remove_stray_components
from EviGroundLib.models.anatomy.spec import HEART_CHANNEL, ORGAN_SPACING_MM, Structure, normalize_organ_input
from EviGroundLib.models.layers.sliding_window import predict_tile
from EviGroundLib.models.layers.unet import UNet

BODY_HU = -400
MAX_BODY_WIDTH_MM = 400  # the arms and shoulders beyond it are not segmented
MAX_MARGIN = 4.0  # logits are clipped to this magnitude before they are interpolated
_BODY_STRIDE = 2


@dataclass(frozen=True)
class OrganMap:
    """The organ network's prediction, on its own grid."""

    hu: Volume
    labels: Array
    """Values of `Structure`."""
    margins: Array
    """The difference between the two largest logits. Its zero crossing locates a border within a voxel."""
    heart_logits: Array

    @cached_property
    def _boxes(self) -> list[Box | None]:
        return list(ndimage.find_objects(self.labels, len(Structure)))

    def get_mask(self, structure: Structure) -> Mask:
        box = self._boxes[structure - 1]
        return Mask(self.labels[box] == structure, box, self.hu.grid) if box else Mask.empty(self.hu.grid)

    def get_signed_margins(self, mask: Mask) -> Volume:
        """Return a map around the non-empty `mask` that is positive inside it and negative outside."""
        box = mask.get_padded_box(1)
        return Volume(np.where(mask.within(box), self.margins[box], -self.margins[box]), mask.grid.crop(box))

    def resample_mask(self, mask: Mask, grid: Grid) -> Mask:
        """Return a mask of this map on `grid`, with a smooth border."""
        return Mask.from_threshold(1e-3, self.get_signed_margins(mask), grid) if mask.voxel_count else Mask.empty(grid)

    def resample_heart(self, grid: Grid) -> Mask:
        """Return the heart with its pericardium on `grid`."""
        heart = Mask.from_array(find_heart(self.labels, self.heart_logits), self.hu.grid)
        if not heart.voxel_count:
            return Mask.empty(grid)
        box = heart.get_padded_box(1)
        margins = np.abs(self.heart_logits[box]).clip(max=MAX_MARGIN)
        return Mask.from_threshold(
            1e-3, Volume(np.where(heart.within(box), margins, -margins), heart.grid.crop(box)), grid
        )


def resample_body(scan: Volume) -> Volume:
    """Return the CT on the organ network's grid, cropped to the trunk."""
    hu = scan.resample_linear(Grid.create_axis_aligned(scan.grid.corners, (ORGAN_SPACING_MM,) * 3), AIR_HU)
    tissue = hu.array[::_BODY_STRIDE, ::_BODY_STRIDE, ::_BODY_STRIDE] > BODY_HU
    # The erosion detaches the table.
    _, rows, columns = np.nonzero(keep_large_components(ndimage.minimum_filter(tissue, (1, 3, 3)), 0.2))
    if not len(rows):
        return hu
    center = round(_BODY_STRIDE * columns.mean())
    half_width = round(MAX_BODY_WIDTH_MM / ORGAN_SPACING_MM / 2)
    depth, height, width = hu.grid.shape
    margin = 2 * _BODY_STRIDE
    front = max(_BODY_STRIDE * int(rows.min()) - margin, 0)
    back = min(_BODY_STRIDE * int(rows.max()) + margin, height)
    return hu.crop(
        (slice(0, depth), slice(front, back), slice(max(center - half_width, 0), min(center + half_width, width)))
    )


def predict_organs(network: UNet, scan: Volume) -> OrganMap:
    """Segment the trunk of `scan` in one pass."""
    hu = resample_body(scan)
    logits = predict_tile(network, normalize_organ_input(torch.from_numpy(hu.array))).movedim(0, -1)
    labels = torch.empty(hu.grid.shape, dtype=torch.uint8)
    margins = torch.empty(hu.grid.shape)
    for index, axial_logits in enumerate(logits[..., :HEART_CHANNEL]):  # one slice fits in the processor's cache
        axial_logits = axial_logits.contiguous()
        best = torch.from_numpy(axial_logits.numpy().argmax(-1, keepdims=True))
        labels[index] = best[..., 0]
        margins[index] = axial_logits.gather(-1, best)[..., 0] - axial_logits.scatter_(-1, best, -torch.inf).amax(-1)
    return OrganMap(
        hu=hu,
        labels=remove_stray_components(labels.numpy()),
        margins=margins.clamp_(max=MAX_MARGIN).numpy(),
        heart_logits=logits[..., HEART_CHANNEL].contiguous().numpy(),
    )
