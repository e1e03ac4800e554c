"""The appearance of synthetic lesions in each type of tissue."""

from dataclasses import dataclass

from numpy.random import Generator

from EviGroundLib.imaging import Array
from EviGroundLib.training.augment import sample_log_uniform


@dataclass(frozen=True)
class LesionAppearance:
    """A finding's name in captions, and its ranges. A lesion without `hu_range` is visible only on PET."""

    finding: str
    hu_range: tuple[float, float] | None
    radius_range_mm: tuple[float, float] = (6, 12)

    def sample_radii(self, rng: Generator) -> Array:
        """Sample the three radii of an ellipsoid, in millimeters."""
        return sample_log_uniform(rng, *self.radius_range_mm) * rng.uniform(0.85, 1.15, 3)


_FOCUS = LesionAppearance("focus of uptake", hu_range=None)
_MASS = LesionAppearance("mass", hu_range=(20, 60), radius_range_mm=(17, 24))
_LYMPH_NODE = LesionAppearance("lymph node", hu_range=(25, 70))
# Each entry of a tissue is equally likely.
APPEARANCES_BY_TISSUE = {
    "lung": (
        LesionAppearance("nodule", hu_range=(0, 60), radius_range_mm=(5, 11)),
        _MASS,
        LesionAppearance("ground-glass opacity", hu_range=(-600, -400), radius_range_mm=(8, 16)),
        _FOCUS,
    ),
    "bone": (
        LesionAppearance("lytic lesion", hu_range=(10, 60)),
        LesionAppearance("sclerotic lesion", hu_range=(750, 1200)),
        _FOCUS,
    ),
    "node": (
        _LYMPH_NODE,
        _LYMPH_NODE,
        _LYMPH_NODE,
        LesionAppearance("calcified lesion", hu_range=(350, 700), radius_range_mm=(6, 9)),
    ),
    "organ": (LesionAppearance("hypodense lesion", hu_range=(-15, 15), radius_range_mm=(7, 14)), _FOCUS),
    "soft": (LesionAppearance("soft-tissue lesion", hu_range=(20, 70)), _MASS),
    "pleura": (LesionAppearance("pleural thickening", hu_range=(30, 70)),),
    "wall": (LesionAppearance("wall thickening", hu_range=(40, 80)),),
    "normal": (_FOCUS,),
}


def sample_appearance(rng: Generator, tissue: str) -> LesionAppearance:
    """Sample one of the appearances that a lesion in `tissue` can have."""
    appearances = APPEARANCES_BY_TISSUE[tissue]
    return appearances[rng.integers(len(appearances))]
