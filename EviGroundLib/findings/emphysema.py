"""Emphysema, from the fraction of a lobe below -950 HU."""

import math

from EviGroundLib.core.candidates import Kind
from EviGroundLib.core.claims import Category
from EviGroundLib.core.finding_types import (
    Code,
    FindingType,
    LocationScale,
    Regions,
)
from EviGroundLib.core.windows import LUNG

EMPHYSEMA = FindingType(
    name=Category.EMPHYSEMA,
    phrases=("emphysema", "emphysematous [change(s)]"),
    default_location="lung",
    strategy=Regions(
        label=Kind.EMPHYSEMA,
        location_scale=LocationScale.LOBE,
        extents={"severe": (60, math.inf)},
        is_definite=lambda candidate: candidate.score >= 0.7,  # 14% of the lobe
        is_sensitive=False,
        limitation="Densitometry misses mild emphysema and counts trapped air.",
    ),
    window=LUNG,
    code=Code("87433001", "SCT", "Pulmonary emphysema"),
    is_incidental=True,
)
