"""Pulmonary mass."""

import math

from EviGroundLib.core.candidates import Kind
from EviGroundLib.core.claims import Category
from EviGroundLib.core.finding_types import (
    Code,
    FindingType,
    Instances,
    LocationScale,
)
from EviGroundLib.core.texture import get_solid_fraction
from EviGroundLib.core.thresholds import MIN_MASS_DIAMETER_MM
from EviGroundLib.core.windows import LUNG
from EviGroundLib.findings.nodule import LESION_SIZE_TOLERANCE

MASS = FindingType(
    name=Category.MASS,
    phrases=("mass(es) [lesion(s)]", "tumor(s)|tumour(s)", "masslike lesion(s)", "mass like lesion(s)"),
    default_location="lung",
    strategy=Instances(
        label=Kind.FOCAL,
        location_scale=LocationScale.LOBE,
        size_tolerance=LESION_SIZE_TOLERANCE,
        diameter_range_mm=(22, math.inf),  # the smallest diameter that agrees with 30 mm
        extents={"small": (0, 50), "large": (35, math.inf)},
        is_related=lambda candidate: (
            candidate.label == Kind.OPACITY and get_solid_fraction(candidate.measurements) > 0.65
        ),
        is_typical=lambda measurements: round(measurements.long_axis_mm) > MIN_MASS_DIAMETER_MM,
    ),
    window=LUNG,
    code=Code("4147007", "SCT", "Mass"),
)
