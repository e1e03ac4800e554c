"""Calcium of the aortic valve leaflets and of the left ventricular outflow tract."""

from EviGroundLib.core.claims import AorticRootStructure, Quantity
from EviGroundLib.core.finding_types import FindingType, ReferenceMeasurement, Tolerance
from EviGroundLib.core.windows import CALCIUM_WINDOW

VOLUME_TOLERANCES = {Quantity.VOLUME: Tolerance(absolute=10, relative=0.2)}

LEAFLET_CALCIUM = FindingType(
    name=AorticRootStructure.LEAFLET_CALCIUM,
    generic_findings=("calcification",),
    locations=("aortic valve",),
    default_location="aortic valve",
    strategy=ReferenceMeasurement(structure=AorticRootStructure.LEAFLET_CALCIUM, tolerances=VOLUME_TOLERANCES),
    window=CALCIUM_WINDOW,
)

LVOT_CALCIUM = FindingType(
    name=AorticRootStructure.LVOT_CALCIUM,
    display_name="LVOT calcium",
    generic_findings=("calcification",),
    locations=("left ventricular outflow tract",),
    default_location="left ventricular outflow tract",
    strategy=ReferenceMeasurement(structure=AorticRootStructure.LVOT_CALCIUM, tolerances=VOLUME_TOLERANCES),
    window=CALCIUM_WINDOW,
)
