"""Pulmonary opacity of any attenuation."""

import math

from EviGroundLib.core.candidates import Candidate, Kind
from EviGroundLib.core.claims import Category
from EviGroundLib.core.finding_types import (
    FindingType,
    LocationScale,
    Regions,
)
from EviGroundLib.core.texture import get_solid_fraction
from EviGroundLib.core.windows import LUNG

OPACITY_EXTENTS_ML = {
    "trace": (0, 80),
    "small": (0, 100),
    "large": (25, math.inf),
    "severe": (40, math.inf),
    "diffuse": (40, math.inf),
    "lobar": (40, math.inf),
    "complete": (100, math.inf),
}


def is_focal_opacity(candidate: Candidate) -> bool:
    """Return whether a nodule or band is large enough to be called an opacity."""
    return candidate.label in (Kind.FOCAL, Kind.BAND) and candidate.measurements.long_axis_mm >= 10


OPACITY = FindingType(
    name=Category.OPACITY,
    phrases=(
        "opacity|opacities|opacification(s)|opacified",
        "infiltrate(s)|infiltration(s)",
        "infiltrative lesion(s)",
        "shadow(s)|shadowing",
        "airspace disease",
        "air space disease",
    ),
    default_location="lung",
    strategy=Regions(
        label=Kind.OPACITY,
        location_scale=LocationScale.LOBE,
        extents=OPACITY_EXTENTS_ML,
        is_related=is_focal_opacity,
        is_typical=lambda measurements: 0.2 <= get_solid_fraction(measurements) <= 0.6,
    ),
    window=LUNG,
    is_acute=True,
)
