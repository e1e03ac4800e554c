"""Atelectasis."""

import math

from EviGroundLib.core.candidates import Kind
from EviGroundLib.core.claims import Category
from EviGroundLib.core.finding_types import (
    Code,
    FindingType,
    LocationScale,
    Regions,
    reject_all,
)
from EviGroundLib.core.windows import LUNG

ATELECTASIS = FindingType(
    name=Category.ATELECTASIS,
    phrases=(
        "atelectasis|atelectases|atelectasia(s)|atelectasies|atx",
        "atelectatic|atelectic|atelectasic [change(s)|band(s)]",
        "collapse(d)",
    ),
    default_location="lung",
    strategy=Regions(
        label=Kind.OPACITY,
        location_scale=LocationScale.LOBE,
        extents={"complete": (20, math.inf), "lobar": (20, math.inf)},
        is_related=lambda candidate: candidate.label == Kind.BAND,
        is_typical=reject_all,
        is_specific=False,
        is_sensitive=False,
        limitation="The model cannot tell atelectasis from other opacities.",
    ),
    window=LUNG,
    code=Code("46621007", "SCT", "Atelectasis"),
)
