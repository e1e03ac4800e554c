"""Pneumonia, which is verified as the opacity that it causes."""

from EviGroundLib.core.candidates import Kind
from EviGroundLib.core.finding_types import Code, FindingType, LocationScale, Regions, reject_all
from EviGroundLib.core.windows import LUNG
from EviGroundLib.findings.opacity import OPACITY_EXTENTS_ML

PNEUMONIA = FindingType(
    name="pneumonia",
    phrases=("pneumonia(s)|bronchopneumonia|pneumonitis", "pneumonic|bronchopneumonic|active infiltration(s)"),
    default_location="lung",
    strategy=Regions(
        label=Kind.OPACITY,
        location_scale=LocationScale.LOBE,
        extents=OPACITY_EXTENTS_ML,
        is_definite=lambda candidate: candidate.measurements.volume_ml >= 10,
        is_typical=reject_all,
        limitation="The cause of an opacity is not checked.",
    ),
    window=LUNG,
    code=Code("233604007", "SCT", "Pneumonia"),
    is_acute=True,
)
