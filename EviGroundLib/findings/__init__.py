"""The registry of finding types. Every `FindingType` that a module of this package declares is registered."""

import importlib
import pkgutil
from functools import cache

from EviGroundLib.core.finding_types import FindingType


@cache
def get_finding_types() -> dict[str, FindingType]:
    """Return every finding type by name, in the alphabetical order of the modules."""
    finding_types: dict[str, FindingType] = {}
    for module_name in sorted(module.name for module in pkgutil.iter_modules(__path__)):
        module = importlib.import_module(f"{__name__}.{module_name}")
        for value in vars(module).values():
            if isinstance(value, FindingType) and finding_types.setdefault(value.name, value) is not value:
                raise ValueError(f"name must be unique among finding types, but {module_name} repeats {value.name!r}")
    return finding_types


def get_finding_type(category: str) -> FindingType | None:
    """Return the finding type of a claim's category, or None if the category has no type."""
    return get_finding_types().get(category)
