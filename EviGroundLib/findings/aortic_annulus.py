"""The size of the aortic annulus."""

from EviGroundLib.core.claims import AorticRootStructure, Quantity
from EviGroundLib.core.finding_types import FindingType, ReferenceMeasurement, Tolerance
from EviGroundLib.core.windows import CONTRAST

DIAMETER_TOLERANCE = Tolerance(absolute=1.5)

AORTIC_ANNULUS = FindingType(
    name=AorticRootStructure.ANNULUS,
    generic_findings=("size", "mention"),
    locations=("aortic annulus",),
    default_location="aortic annulus",
    strategy=ReferenceMeasurement(
        structure=AorticRootStructure.ANNULUS,
        tolerances={
            Quantity.DIAMETER: DIAMETER_TOLERANCE,
            Quantity.MEAN_DIAMETER: DIAMETER_TOLERANCE,
            Quantity.LONG_AXIS: DIAMETER_TOLERANCE,
            Quantity.SHORT_AXIS: DIAMETER_TOLERANCE,
            Quantity.PERIMETER: Tolerance(absolute=0, relative=0.05),
            Quantity.AREA: Tolerance(absolute=0, relative=0.1),
        },
    ),
    window=CONTRAST,
)
