"""Pulmonary consolidation."""

from EviGroundLib.core.candidates import Kind
from EviGroundLib.core.claims import Category
from EviGroundLib.core.finding_types import Code, FindingType, LocationScale, Regions
from EviGroundLib.core.texture import get_solid_fraction
from EviGroundLib.core.windows import LUNG
from EviGroundLib.findings.opacity import OPACITY_EXTENTS_ML

CONSOLIDATION = FindingType(
    name=Category.CONSOLIDATION,
    phrases=("consolidation(s)", "consolidative|consolidated|consolidating [opacity|opacities|change(s)|area(s)]"),
    default_location="lung",
    strategy=Regions(
        label=Kind.OPACITY,
        location_scale=LocationScale.LOBE,
        extents=OPACITY_EXTENTS_ML,
        is_compatible=lambda candidate: get_solid_fraction(candidate.measurements) > 0.1,
        is_definite=lambda candidate: get_solid_fraction(candidate.measurements) > 0.25,
        is_typical=lambda measurements: get_solid_fraction(measurements) > 0.6,
    ),
    window=LUNG,
    code=Code("95436008", "SCT", "Lung consolidation"),
    is_acute=True,
    is_pertinent_negative=True,
)
