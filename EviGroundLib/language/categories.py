"""Maps a finding word and its location to a claim category, using the registry of finding types."""

from EviGroundLib.core.claims import IN_SCOPE
from EviGroundLib.findings import get_finding_type, get_finding_types
from EviGroundLib.language.locations import get_ancestors
from EviGroundLib.language.tables import load_table

FOCAL_FINDINGS = ("nodule", "mass", "lesion", "neoplasm", "metastasis")
STATE_FINDINGS = ("normal", "normal_size", "patent", "state")
"""The finding words that describe the state of a structure."""

_GENERIC_LUNG_FINDINGS = frozenset({*FOCAL_FINDINGS, *IN_SCOPE, "fluid", "density", "sequela", "cyst"})


def get_default_location(category: str) -> str | None:
    """Return the location of a finding of `category` whose sentence states none."""
    finding_type = get_finding_type(category)
    if finding_type:
        return finding_type.default_location
    return load_table("reports")["default_locations"].get(category)


def is_lung_finding(finding: str) -> bool:
    """Return whether the finding word is read as pulmonary or pleural when a lung and another organ are both named."""
    return finding in _GENERIC_LUNG_FINDINGS or get_default_location(finding) in ("lung", "pleura")


def find_located_category(generic_finding: str, location: str) -> str | None:
    """Return the finding type that claims `generic_finding` at `location`; the narrowest declared location wins."""
    finding_types = [own for own in get_finding_types().values() if generic_finding in own.generic_findings]
    for ancestor in get_ancestors(location):
        if ancestor == "heart" != location and generic_finding in ("size", "enlargement"):
            return None  # The size of a chamber or a valve is not the size of the heart.
        for finding_type in finding_types:
            if ancestor in finding_type.locations:
                return finding_type.name
    return None
