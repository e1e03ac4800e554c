"""The location vocabulary: anatomical names, their hierarchy, CT windows and anatomy segments."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from EviGroundLib.core.locations import Side
from EviGroundLib.language.tables import load_table

SIDES = (Side.RIGHT, Side.LEFT)
REGIONS = ("head and neck", "chest", "abdomen", "pelvis", "back", "upper limb", "lower limb")

_SIDE_PLACEHOLDER = "{side}"


@dataclass(frozen=True)
class Location:
    """One entry of the location vocabulary."""

    name: str
    side: Side | None
    window: str
    tissue: str
    segment_ids: tuple[str, ...]
    """The anatomy segments or lobes that outline the location; empty if it has only a landmark."""
    parents: tuple[str, ...]
    """The locations that directly contain this one, the narrowest first."""
    organ: str | None
    """The prefix of the categories of findings here, if this entry sets one."""
    pair: str | None
    """The name that covers both sides, such as "kidney" for "left kidney"."""
    group: str
    """The table of `locations.toml` that defines it: "broad", "locations" or "structures"."""


@cache
def get_locations() -> dict[str, Location]:
    """Return every location by name, including the unsided name of each pair."""
    locations: dict[str, Location] = {}
    for group, entries in load_table("locations").items():
        for template, entry in entries.items():
            for location in _build_locations(template, entry, group):
                locations.setdefault(location.name, location)
    return locations


def get_location(name: str) -> Location:
    """Return the vocabulary entry of `name`; raises KeyError for an unknown name."""
    return get_locations()[name]


@cache
def get_leaf_locations() -> dict[str, Location]:
    """Return the classes of the PET location model, in the order of its outputs."""
    return {
        name: location
        for name, location in get_locations().items()
        if location.group == "locations" and name != location.pair
    }


@cache
def get_location_hierarchy() -> dict[str, frozenset[str]]:
    """Return each location that a PET lesion can have, with the leaf locations that it covers."""
    covered_leaves = defaultdict(set)
    for leaf in get_leaf_locations():
        for name in get_ancestors(leaf):
            if get_location(name).group != "structures":
                covered_leaves[name].add(leaf)
    return {name: frozenset(leaves) for name, leaves in covered_leaves.items()}


@cache
def get_ancestors(name: str) -> tuple[str, ...]:
    """Return `name` followed by every location that contains it, in breadth-first order."""
    ancestors = [name]
    for ancestor in ancestors:
        location = get_location(ancestor)
        containers = [*location.parents, location.pair or ancestor]
        ancestors += [container for container in dict.fromkeys(containers) if container not in ancestors]
    return tuple(ancestors)


def get_lesion_location(name: str) -> str | None:
    """Return the narrowest location that contains `name` and that a PET lesion can have."""
    return next((ancestor for ancestor in get_ancestors(name) if ancestor in get_location_hierarchy()), None)


def is_location_within(inner: str, outer: str) -> bool:
    """Return whether `inner` is `outer` or lies inside it."""
    return outer in get_ancestors(inner)


def get_common_location(names: Iterable[str]) -> str | None:
    """Return the narrowest location that contains all of `names`, or None if there is none."""
    ancestor_sets = [get_ancestors(name) for name in names]
    if not ancestor_sets:
        return None
    shared = [name for name in ancestor_sets[0] if all(name in ancestors for ancestors in ancestor_sets)]
    return max(shared, key=lambda name: len(get_ancestors(name)), default=None)


def get_sided_location(name: str, side: Side | None) -> str:
    """Return the member of the pair `name` on `side`, or `name` if it is not a pair or the side is not one-sided."""
    return _get_pair_members().get((name, side), name)


def get_location_side(name: str) -> Side | None:
    """Return the side of a one-sided location, else None."""
    return get_location(name).side


def get_contralateral_location(name: str) -> str | None:
    """Return the same location on the other side, or None if there is none."""
    location = get_location(name)
    if location.side is None or location.pair is None:
        return None
    return get_sided_location(location.pair, location.side.opposite)


def get_location_tissue(name: str) -> str | None:
    """Return the tissue that all leaf locations within `name` share, or None if they differ."""
    leaves = get_location_hierarchy().get(name, (name,))
    tissues = {get_location(leaf).tissue for leaf in leaves}
    return tissues.pop() if len(tissues) == 1 else None


def get_location_patterns() -> Iterator[tuple[str, str]]:
    """Yield (pattern, location name) for every phrase that names a location."""
    for entries in load_table("locations").values():
        for template, entry in entries.items():
            name = _get_unsided_name(template, entry)
            if entry.get("is_compositional"):
                continue
            own_name = name.translate(str.maketrans("-()", "   ")).lower()
            for pattern in (own_name, own_name.removesuffix(" region"), *entry.get("words", ())):
                if "{s}" not in pattern:
                    yield pattern, name
            for side in SIDES:
                sided_patterns = [pattern for pattern in entry.get("words", ()) if "{s}" in pattern]
                for pattern in (*sided_patterns, *entry.get(f"{side}_words", ())):
                    yield pattern.format(s=side[0]), template.format(side=side)


@cache
def _get_pair_members() -> dict[tuple[str | None, Side | None], str]:
    return {(location.pair, location.side): name for name, location in get_locations().items() if location.side}


def _get_unsided_name(template: str, entry: dict[str, Any]) -> str:
    return entry.get("pair") or template.format(side="").strip()


def _build_locations(template: str, entry: dict[str, Any], group: str) -> Iterator[Location]:
    is_paired = _SIDE_PLACEHOLDER in template
    pair = _get_unsided_name(template, entry) if is_paired else None
    fixed_side = Side(entry["side"]) if "side" in entry else None
    for side in (*SIDES, None) if is_paired else (fixed_side,):
        name = pair if pair and side is None else template.format(side=side)
        yield Location(
            name=name,
            side=side,
            window=entry.get("window", "soft tissue"),
            tissue=entry.get("tissue", "soft"),
            segment_ids=_get_segment_ids(entry, side),
            parents=tuple(parent.format(side=side or "").strip() for parent in entry.get("in", ())),
            organ=entry.get("organ"),
            pair=pair,
            group=group,
        )


def _get_segment_ids(entry: dict[str, Any], side: Side | None) -> tuple[str, ...]:
    segment_ids = list(entry.get("segments", ()))
    for own_side in (side,) if side else SIDES:
        segment_ids += entry.get(f"{own_side}_segments", ())
    return tuple(segment_ids)
