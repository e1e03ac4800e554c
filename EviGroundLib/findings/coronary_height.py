"""The height of each coronary ostium above the aortic annulus."""

from EviGroundLib.core.claims import AorticRootStructure, Quantity
from EviGroundLib.core.finding_types import FindingType, ReferenceMeasurement, Tolerance
from EviGroundLib.core.windows import CONTRAST

HEIGHT_TOLERANCES = {Quantity.HEIGHT: Tolerance(absolute=2)}

LEFT_CORONARY = FindingType(
    name=AorticRootStructure.LEFT_CORONARY,
    generic_findings=("size", "mention"),
    locations=("left coronary artery",),
    default_location="left coronary artery",
    strategy=ReferenceMeasurement(structure=AorticRootStructure.LEFT_CORONARY, tolerances=HEIGHT_TOLERANCES),
    window=CONTRAST,
)

RIGHT_CORONARY = FindingType(
    name=AorticRootStructure.RIGHT_CORONARY,
    generic_findings=("size", "mention"),
    locations=("right coronary artery",),
    default_location="right coronary artery",
    strategy=ReferenceMeasurement(structure=AorticRootStructure.RIGHT_CORONARY, tolerances=HEIGHT_TOLERANCES),
    window=CONTRAST,
)
