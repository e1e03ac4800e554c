"""Obstruction of the trachea or a main bronchus.

Only patency is measured: a lumen that cannot be followed may be a segmentation error, and stays `not_checked`.
"""

from EviGroundLib.core.claims import Quantity
from EviGroundLib.core.finding_types import FindingType, MeasuredValue, Thresholds, Tolerance
from EviGroundLib.core.windows import LUNG

AIRWAY_OBSTRUCTION = FindingType(
    name="airway_obstruction",
    default_location="central airways",
    generic_findings=("obstruction",),
    locations=("central airways",),
    strategy=Thresholds(
        values=(
            MeasuredValue(
                key="airway_lumen_mm",
                location="central airways",
                phrase="continuous lumen of the trachea and main bronchi",
                quantity=Quantity.DIAMETER,
                tolerance=Tolerance(absolute=4),
                normal_limit=5,
                abnormal_limit=0,
                abnormal_sentence="The central airways are obstructed.",
                normal_sentence="The trachea and main bronchi are patent.",
            ),
        ),
        limitation="The lumen could not be followed from the trachea into both main bronchi.",
    ),
    window=LUNG,
)
