"""Ground-glass opacity."""

from EviGroundLib.core.candidates import Candidate, Kind
from EviGroundLib.core.claims import Category
from EviGroundLib.core.finding_types import Code, FindingType, LocationScale, Regions
from EviGroundLib.core.texture import get_solid_fraction
from EviGroundLib.core.windows import LUNG
from EviGroundLib.findings.opacity import OPACITY_EXTENTS_ML


def is_ground_glass_nodule(candidate: Candidate) -> bool:
    """Return whether a nodule is large and faint enough to be called a ground-glass opacity."""
    measurements = candidate.measurements
    return candidate.label == Kind.FOCAL and measurements.long_axis_mm >= 8 and get_solid_fraction(measurements) < 0.2


GROUND_GLASS = FindingType(
    name=Category.GROUND_GLASS,
    display_name="ground-glass opacity",
    phrases=(
        "ground glass [like] [opacity|opacities|opacification(s)|density|densities|attenuation]",
        "ground glass [like] infiltrate(s)|change(s)|area(s)|appearance(s)",
        "groundglass [opacity|opacities|opacification(s)|density|densities|attenuation|infiltrate(s)|change(s)]",
        "ggo(s)",
        "crazy paving",
        "frosted|icy glass",
        "ground glass consolidations",
    ),
    default_location="lung",
    strategy=Regions(
        label=Kind.OPACITY,
        location_scale=LocationScale.LOBE,
        extents=OPACITY_EXTENTS_ML,
        is_related=is_ground_glass_nodule,
        is_compatible=lambda candidate: get_solid_fraction(candidate.measurements) < 0.8,
        is_definite=lambda candidate: get_solid_fraction(candidate.measurements) < 0.6,
        is_typical=lambda measurements: get_solid_fraction(measurements) < 0.2,
    ),
    window=LUNG,
    code=Code("RID28531", "RADLEX", "Ground-glass opacity"),
    is_acute=True,
)
