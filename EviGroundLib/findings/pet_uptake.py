"""Tracer uptake on PET."""

from EviGroundLib.core.candidates import UPTAKE_LABEL
from EviGroundLib.core.claims import UPTAKE
from EviGroundLib.core.finding_types import FindingType, Tolerance, UptakeSites

PET_UPTAKE = FindingType(
    name=UPTAKE,
    phrases=(
        "[fdg|psma|tracer|radiotracer] uptake|avidity|hypermetabolism",
        "fdg|psma|tracer|radiotracer|metabolic activity|accumulation|expression",
        "increased|focal|abnormal|intense activity",
        "hot spot(s)",
    ),
    strategy=UptakeSites(
        label=UPTAKE_LABEL,
        size_tolerance=Tolerance(absolute=8, relative=0.4),  # A PET mask is wider than the lesion on CT.
        suv_tolerance=Tolerance(absolute=0.2, relative=0.1),
    ),
)
