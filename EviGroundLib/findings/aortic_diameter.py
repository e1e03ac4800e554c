"""Dilation of the thoracic aorta.

The 2022 ACC/AHA aortic disease guideline calls an ascending aorta dilated from 40 mm, and an aneurysm from 45 mm.
The gray zones span the measurement error around each limit.
"""

from EviGroundLib.core.claims import Quantity
from EviGroundLib.core.finding_types import Code, FindingType, MeasuredValue, Thresholds, Tolerance

TOLERANCE = Tolerance(absolute=3, relative=0.05)

AORTIC_DIAMETER = FindingType(
    name="aortic_diameter",
    display_name="aortic dilation",
    default_location="aorta",
    generic_findings=("enlargement", "size"),
    locations=("aorta", "ascending aorta", "aortic arch", "descending aorta"),
    strategy=Thresholds(
        values=(
            MeasuredValue(
                key="ascending_aorta_mm",
                location="ascending aorta",
                phrase="ascending aorta diameter",
                quantity=Quantity.DIAMETER,
                tolerance=TOLERANCE,
                normal_limit=37.5,
                abnormal_limit=42,
                limits_by_modifier={"aneurysm": (38, 45)},
                abnormal_sentence="The ascending aorta is dilated, measuring {value}.",
                normal_sentence="The ascending aorta is normal in caliber, measuring {value}.",
            ),
            MeasuredValue(
                key="aortic_arch_mm",
                location="aortic arch",
                phrase="aortic arch diameter",
                quantity=Quantity.DIAMETER,
                tolerance=Tolerance(absolute=5, relative=0.1),  # the arch tapers, and reports measure it at any point
                normal_limit=37.5,
                abnormal_limit=42,
                abnormal_sentence="The aortic arch is dilated, measuring {value}.",
            ),
            MeasuredValue(
                key="descending_aorta_mm",
                location="descending aorta",
                phrase="descending aorta diameter",
                quantity=Quantity.DIAMETER,
                tolerance=TOLERANCE,
                normal_limit=30,
                abnormal_limit=35,
                limits_by_modifier={"aneurysm": (32, 40)},
                abnormal_sentence="The descending aorta is dilated, measuring {value}.",
            ),
        ),
        limitation="The aorta is not in view, or its outline is too irregular to measure.",
    ),
    code=Code("25322007", "SCT", "Dilatation"),
)
