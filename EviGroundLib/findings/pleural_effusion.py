"""Pleural effusion."""

import math

from EviGroundLib.core.candidates import Kind
from EviGroundLib.core.claims import Category
from EviGroundLib.core.finding_types import (
    Code,
    FindingType,
    LocationScale,
    Regions,
    Tolerance,
)
from EviGroundLib.core.windows import SOFT_TISSUE

PLEURAL_EFFUSION = FindingType(
    name=Category.PLEURAL_EFFUSION,
    phrases=("effusion(s)", "hydrothorax", "hemothorax|haemothorax", "hydropneumothorax", "empyema"),
    default_location="pleura",
    strategy=Regions(
        label=Kind.EFFUSION,
        location_scale=LocationScale.SIDE,
        size_tolerance=Tolerance(absolute=5, relative=0.4),
        # Neighboring grades overlap, because readers disagree by one grade. No volume is both small and large.
        extents={
            "small": (0, 400),
            "moderate": (150, 1500),
            "large": (420, math.inf),
            "trace": (0, 160),
            "mild": (0, 400),
            "severe": (420, math.inf),
        },
    ),
    window=SOFT_TISSUE,
    code=Code("60046008", "SCT", "Pleural effusion"),
    is_acute=True,
    is_pertinent_negative=True,
)
