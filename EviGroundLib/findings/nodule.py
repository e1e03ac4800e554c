"""Pulmonary nodule."""

import math

from EviGroundLib.core.candidates import Kind
from EviGroundLib.core.claims import Category
from EviGroundLib.core.finding_types import (
    Code,
    FindingType,
    Instances,
    LocationScale,
    Tolerance,
)
from EviGroundLib.core.texture import get_solid_fraction
from EviGroundLib.core.thresholds import MIN_MASS_DIAMETER_MM
from EviGroundLib.core.windows import LUNG

LESION_SIZE_TOLERANCE = Tolerance(absolute=1, relative=0.3)
"""The limits of agreement between LIDC-IDRI's radiologists, from `benchmarks/reader_agreement.py`."""

NODULE = FindingType(
    name=Category.NODULE,
    phrases=(
        "nodule(s)",
        "micronodule(s)",
        "micro nodule(s)",
        "nodularity",
        "micronodularity",
        "spn",
        "ggn(s)",
        "granuloma(s)",
        "nodular|micronodular lesion(s)|opacity|opacities|focus|foci|formation(s)",
        "nodular density|densities|structure(s)",
        "coin lesion(s)",
        "ground glass and|or [part|semi] solid nodule(s)",
    ),
    default_location="lung",
    strategy=Instances(
        label=Kind.FOCAL,
        location_scale=LocationScale.LOBE,
        size_tolerance=LESION_SIZE_TOLERANCE,
        diameter_range_mm=(0, 40),
        extents={"small": (0, 18), "large": (10, math.inf)},
        is_related=lambda candidate: (
            candidate.label == Kind.OPACITY and get_solid_fraction(candidate.measurements) < 0.5
        ),
        is_typical=lambda measurements: round(measurements.long_axis_mm) <= MIN_MASS_DIAMETER_MM,
    ),
    window=LUNG,
    code=Code("27925004", "SCT", "Nodule"),
    is_pertinent_negative=True,
)
