"""Calcification of the coronary arteries and of the thoracic aorta.

Calcium is denser than Agatston's threshold of 130 HU. Faint or tiny deposits can be artifacts, and settle nothing.
"""

from EviGroundLib.core.claims import Quantity
from EviGroundLib.core.finding_types import Code, FindingType, MeasuredValue, Thresholds, Tolerance

TOLERANCE = Tolerance(absolute=50, relative=0.6)

CORONARY_CALCIFICATION = FindingType(
    name="coronary_calcification",
    default_location="coronary arteries",
    generic_findings=("calcification",),
    locations=("coronary arteries",),
    strategy=Thresholds(
        values=(
            MeasuredValue(
                key="coronary_calcium_mm3",
                location="coronary arteries",
                phrase="coronary calcium volume",
                quantity=Quantity.VOLUME,
                tolerance=TOLERANCE,
                normal_limit=1,
                abnormal_limit=50,
                abnormal_sentence="Coronary artery calcification is present.",
            ),
        ),
        label="coronary_calcium",
        limitation="No definite coronary calcium is seen, but contrast, artifacts or the field prevent excluding it.",
    ),
    code=Code("445512009", "SCT", "Calcification of coronary artery"),
    is_incidental=True,
)

ARTERIAL_CALCIFICATION = FindingType(
    name="arterial_calcification",
    default_location="aorta",
    generic_findings=("calcification",),
    locations=("aorta", "great vessels"),
    strategy=Thresholds(
        values=(
            MeasuredValue(
                key="aortic_calcium_mm3",
                location="aorta",
                phrase="aortic calcium volume",
                quantity=Quantity.VOLUME,
                tolerance=TOLERANCE,
                normal_limit=1,
                abnormal_limit=50,
                abnormal_sentence="Aortic calcification is present.",
            ),
        ),
        label="aortic_calcium",
        limitation="No definite aortic calcium is seen, but contrast, artifacts or the field prevent excluding it.",
    ),
    code=Code("237897009", "SCT", "Vascular calcification"),
    is_incidental=True,
)
