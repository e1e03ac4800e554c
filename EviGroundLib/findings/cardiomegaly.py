"""Cardiomegaly.

The limit of the cardiothoracic ratio is 0.50 on a radiograph in inspiration. On supine CT the ratio is higher,
especially in shallow inspiration, so the gray zone extends to 0.58.
"""

from EviGroundLib.core.claims import Quantity
from EviGroundLib.core.finding_types import Code, FindingType, MeasuredValue, Thresholds, Tolerance

CARDIOMEGALY = FindingType(
    name="cardiomegaly",
    phrases=("cardiomegaly",),
    default_location="heart",
    generic_findings=("enlargement", "size"),
    locations=("heart",),
    strategy=Thresholds(
        values=(
            MeasuredValue(
                key="cardiothoracic_ratio",
                location="heart",
                phrase="cardiothoracic ratio",
                quantity=Quantity.RATIO,
                tolerance=Tolerance(absolute=0.05),
                covers_parts=False,  # one chamber can be enlarged in a heart of normal width
                normal_limit=0.5,
                abnormal_limit=0.58,
                abnormal_sentence="The heart is enlarged, with a cardiothoracic ratio of {value}.",
                normal_sentence="The heart is normal in size.",
            ),
        ),
        limitation="The heart and both lungs must be in view to measure the cardiothoracic ratio.",
    ),
    code=Code("8186001", "SCT", "Cardiomegaly"),
)
