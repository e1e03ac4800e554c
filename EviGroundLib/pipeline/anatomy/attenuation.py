"""The attenuation of the liver, the spleen and the blood, and the contrast phase that follows from it."""

from dataclasses import dataclass

import numpy as np

from EviGroundLib.pipeline.anatomy.body import SPACING_MM, Body

MAX_UNENHANCED_BLOOD_HU = 70
STEATOSIS_HU = 40
MIN_SAMPLE_ML = 2


@dataclass(frozen=True)
class Attenuations:
    """Median attenuations in HU, or None for a structure that is not in view."""

    liver_hu: float | None
    spleen_hu: float | None
    aorta_hu: float | None
    pulmonary_trunk_hu: float | None

    @property
    def blood_hu(self) -> float | None:
        """The attenuation of the denser blood pool."""
        return None if self.aorta_hu is None else max(self.aorta_hu, self.pulmonary_trunk_hu or 0)

    @property
    def is_unenhanced(self) -> bool:
        return self.blood_hu is not None and self.blood_hu <= MAX_UNENHANCED_BLOOD_HU

    @property
    def liver_steatosis_hu(self) -> float | None:
        """The liver's attenuation if it can decide on steatosis. Contrast can hide fat, but cannot imitate it."""
        if self.liver_hu is None:
            return None
        return self.liver_hu if self.is_unenhanced or self.liver_hu < STEATOSIS_HU else None


def measure_attenuations(body: Body) -> Attenuations:
    return Attenuations(
        liver_hu=_measure_median_hu(body, "liver", margin_voxels=3),
        spleen_hu=_measure_median_hu(body, "spleen", margin_voxels=2),
        aorta_hu=_measure_median_hu(body, "descending_aorta", margin_voxels=1),
        pulmonary_trunk_hu=_measure_median_hu(body, "pulmonary_trunk", margin_voxels=1),
    )


def _measure_median_hu(body: Body, segment_id: str, margin_voxels: int) -> float | None:
    values = body.get_interior_hu(segment_id, margin_voxels)
    return float(np.median(values)) if len(values) * SPACING_MM**3 / 1000 >= MIN_SAMPLE_ML else None
