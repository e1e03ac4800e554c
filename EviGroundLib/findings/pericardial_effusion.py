"""Pericardial effusion. The bundled model misses most of the fluid, so only a plug-in detector can verify it."""

from EviGroundLib.core.finding_types import Code, FindingType, Regions

PERICARDIAL_EFFUSION = FindingType(
    name="pericardial_effusion",
    phrases=("hemopericardium|haemopericardium",),
    default_location="pericardium",
    generic_findings=("fluid",),
    locations=("heart",),
    strategy=Regions(label="pericardial_effusion"),
    code=Code("373945007", "SCT", "Pericardial effusion"),
    is_acute=True,
)
