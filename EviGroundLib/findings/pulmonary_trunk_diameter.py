"""Dilation of the main pulmonary artery.

The usual limit is 29 to 30 mm. The gray zone spans the measurement error around it.
"""

from EviGroundLib.core.claims import Quantity
from EviGroundLib.core.finding_types import Code, FindingType, MeasuredValue, Thresholds, Tolerance

PULMONARY_TRUNK_DIAMETER = FindingType(
    name="pulmonary_trunk_diameter",
    display_name="dilation of the main pulmonary artery",
    default_location="pulmonary trunk",
    generic_findings=("enlargement", "size"),
    locations=("pulmonary trunk",),
    strategy=Thresholds(
        values=(
            MeasuredValue(
                key="pulmonary_trunk_mm",
                location="pulmonary trunk",
                phrase="main pulmonary artery diameter",
                quantity=Quantity.DIAMETER,
                tolerance=Tolerance(absolute=4, relative=0.05),
                normal_limit=28,
                abnormal_limit=35,
                abnormal_sentence="The main pulmonary artery is dilated, measuring {value}.",
                normal_sentence="The main pulmonary artery is normal in caliber, measuring {value}.",
            ),
        ),
        limitation="The main pulmonary artery is not in view, or its outline is too irregular to measure.",
    ),
    code=Code("25322007", "SCT", "Dilatation"),
)
