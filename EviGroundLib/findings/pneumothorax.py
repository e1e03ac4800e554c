"""Pneumothorax."""

from EviGroundLib.core.finding_types import Code, FindingType, LocationScale, Regions
from EviGroundLib.core.windows import LUNG

PNEUMOTHORAX = FindingType(
    name="pneumothorax",
    phrases=("pneumothorax|pneumothoraces|ptx",),
    default_location="pleura",
    strategy=Regions(label="pneumothorax", location_scale=LocationScale.SIDE),
    window=LUNG,
    code=Code("36118008", "SCT", "Pneumothorax"),
    is_acute=True,
)
