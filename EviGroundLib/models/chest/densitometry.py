"""Detects emphysema as the fraction of a lobe below -950 HU."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from EviGroundLib.core.candidates import Kind
from EviGroundLib.core.locations import Lobe
from EviGroundLib.evidence.interfaces import Anatomy, Detection
from EviGroundLib.imaging import Mask, Volume
from EviGroundLib.imaging.mask import split_labels

LOW_ATTENUATION_HU = -950
HALF_SCORE_FRACTION = 0.06
MIN_FRACTION = 0.03


def detect_emphysema(hu: Volume, anatomy: Anatomy) -> Iterator[Detection]:
    """Yield a detection for each lobe with low attenuation. `hu` has voxels of 1 to 2 mm.

    It is smoothed first, because the noise of a sharp kernel would count as emphysema.
    """
    smoothed_hu = Volume(ndimage.uniform_filter(hu.array, 3), hu.grid)
    territory_by_label = dict(split_labels(anatomy.territory.resample_nearest(hu.grid)))
    for label, lobe in enumerate(Lobe, start=1):
        territory = territory_by_label.get(label)
        if territory is None:
            continue
        is_low = territory.apply_to(smoothed_hu).array < LOW_ATTENUATION_HU
        fraction = float(np.count_nonzero(is_low) / territory.voxel_count)
        if fraction >= MIN_FRACTION:
            lobe_mask = anatomy.lobes[lobe]
            mask = Mask.from_array(is_low, hu.grid, territory.box).resample_to(lobe_mask.grid) & lobe_mask
            yield Detection(kind=Kind.EMPHYSEMA, mask=mask, score=fraction / (fraction + HALF_SCORE_FRACTION))
