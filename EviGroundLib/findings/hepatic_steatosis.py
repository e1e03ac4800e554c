"""Hepatic steatosis.

On unenhanced CT, a liver below 40 HU indicates moderate or severe steatosis. Mild steatosis cannot be excluded
below about 55 HU, which the gray zone covers.
"""

from EviGroundLib.core.claims import Quantity
from EviGroundLib.core.finding_types import Code, FindingType, MeasuredValue, Thresholds, Tolerance

HEPATIC_STEATOSIS = FindingType(
    name="hepatic_steatosis",
    phrases=("steatosis|hepatosteatosis|steatotic", "fatty liver"),
    default_location="liver",
    generic_findings=("low_attenuation",),
    locations=("liver",),
    strategy=Thresholds(
        values=(
            MeasuredValue(
                key="liver_steatosis_hu",
                location="liver",
                phrase="liver attenuation",
                quantity=Quantity.ATTENUATION,
                tolerance=Tolerance(absolute=10),
                normal_limit=55,
                abnormal_limit=40,
                abnormal_sentence="Hepatic steatosis, with a liver attenuation of {value}.",
            ),
        ),
        limitation="Steatosis can be assessed only with the liver in view and without intravenous contrast.",
    ),
    code=Code("29185008", "SCT", "Fatty degeneration"),
    is_incidental=True,
)
