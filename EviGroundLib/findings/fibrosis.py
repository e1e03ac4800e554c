"""Pulmonary fibrosis and scarring."""

import math

from EviGroundLib.core.candidates import Kind
from EviGroundLib.core.claims import Category
from EviGroundLib.core.finding_types import Code, FindingType, LocationScale, Regions, reject_all
from EviGroundLib.core.windows import LUNG

FIBROSIS = FindingType(
    name=Category.FIBROSIS,
    phrases=(
        "fibrosis|scarring|scar(s)|scarred|honeycombing|honeycomb|cicatricial",
        "fibrotic|fibroatelectatic|fibroatelectasis|fibroatelectasic|fibronodular|fibrocalcific [change(s)|band(s)]",
        "fibro atelectatic|atelectasis [change(s)]",
        "fibrous band(s)|change(s)|strand(s)",
        "parenchymal band(s)",
        "pleuroparenchymal|subpleural band(s)",
        "pleuroparenchymal recession(s)|retraction(s)|density|densities",
        "pleural parenchymal band(s)|density|densities",
    ),
    default_location="lung",
    strategy=Regions(
        label=Kind.OPACITY,
        location_scale=LocationScale.LOBE,
        extents={"diffuse": (10, math.inf), "severe": (10, math.inf)},
        is_related=lambda candidate: candidate.label == Kind.BAND,
        is_typical=reject_all,
        is_specific=False,
        is_sensitive=False,
        limitation="The model cannot tell fibrosis from other opacities.",
    ),
    window=LUNG,
    code=Code("51615001", "SCT", "Fibrosis of lung"),
)
