"""Reads where a finding is: its side and lobes, or another organ, with their names in the location vocabulary."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from EviGroundLib.core.locations import Lobe, Side
from EviGroundLib.language.location_items import LocationItem, split_location_items
from EviGroundLib.language.locations import get_ancestors, get_location, get_sided_location, is_location_within
from EviGroundLib.language.tokens import Tokens, contains_token

_PULMONARY_MODIFIERS = ("subpleural", "perihilar", "centrilobular", "paraseptal")
_LOBES = {(lobe.side, lobe.level): lobe for lobe in Lobe} | {(Side.LEFT, "lingula"): Lobe.LUL}
_SIDE_BY_LEVEL = {"middle": Side.RIGHT, "lingula": Side.LEFT}


@dataclass(frozen=True, slots=True)
class ParsedLocation:
    """A location as a sentence or a heading states it."""

    side: Side | None = None
    lobes: tuple[Lobe, ...] = ()
    organ: str | None = None
    """The category prefix, if the location is outside the lungs and pleura."""
    names: tuple[str, ...] = ()
    """Its entries in the location vocabulary."""
    tokens: Tokens = ()
    is_landmark: bool = False
    """Whether the finding is only near it, as in "along the minor fissure"."""
    is_listed: bool = False
    """Whether it is one item of a list of regions, as in "neck and chest"."""

    @property
    def is_stated(self) -> bool:
        return bool(self.side or self.organ or contains_token(self.tokens, "level"))

    @property
    def is_in_lungs(self) -> bool:
        """Whether it names a part of the lungs or pleura."""
        return any(token.kind in ("site", "level") and token.value != "lobe" for token in self.tokens)


NO_LOCATION = ParsedLocation()


def parse_locations(
    tokens: Tokens, default_side: Side | None = None, prefers_lungs: bool = True
) -> list[ParsedLocation]:
    """Return the locations that `tokens` state, in order.

    `default_side` applies to a lobe without a side. If `prefers_lungs`, other organs are ignored when a lung is named.
    """
    all_items = split_location_items(tokens)
    items = [
        item for item in all_items if item.relation is None or (item.relation == "extent" and item.get_values("level"))
    ]
    own_count = len(items)
    if not any(item.side or item.levels or item.get_values("organ") for item in items):
        items += _get_landmark_items(all_items, prefers_lungs)
    has_only_landmarks = own_count == 0
    names_lung = any(item.names_lung for item in items) or contains_token(tokens, "modifier", *_PULMONARY_MODIFIERS)
    if prefers_lungs and names_lung:
        items = [item for item in items if not item.is_organ]
    if any(item.is_organ for item in items):
        return _resolve_organs(items, default_side)
    locations = [_resolve_lung_item(items, index, default_side) for index in range(len(items))]
    return [
        _mark_landmark(location, prefers_lungs) if item.relation or has_only_landmarks else location
        for item, location in zip(items, locations, strict=True)
    ]


def _mark_landmark(location: ParsedLocation, prefers_lungs: bool) -> ParsedLocation:
    """Mark `location` as a landmark. A lung finding near the pleura or a hilum is in the lung."""
    is_near_lung = prefers_lungs and bool(location.names) and not location.lobes
    names = (get_sided_location("lung", location.side),) if is_near_lung else location.names
    return replace(location, names=names, is_landmark=True)


def merge_locations(locations: Sequence[ParsedLocation]) -> ParsedLocation:
    """Return the union of `locations`. It has lobes only if each side has some, unlike "both lungs, mainly RUL"."""
    if len(locations) < 2:
        return locations[0] if locations else NO_LOCATION
    side = merge_sides(location.side for location in locations)
    lobes = tuple(lobe for lobe in Lobe if any(lobe in location.lobes for location in locations))
    includes_chest = any("chest" in location.names and location.is_listed for location in locations)
    organs = [location.organ for location in locations if location.organ and not includes_chest]
    return ParsedLocation(
        side=side,
        lobes=lobes if merge_sides(lobe.side for lobe in lobes) == side else (),
        organ=min(organs, key=lambda organ: organ == "extrapulmonary", default=None),
        names=remove_containing_names(name for location in locations for name in location.names),
        tokens=[token for location in locations for token in location.tokens],
    )


def merge_sides(sides: Iterable[Side | None]) -> Side | None:
    """Return the one side among `sides`, `BILATERAL` for several, or None."""
    stated_sides = {side for side in sides if side}
    return Side.BILATERAL if len(stated_sides) > 1 else next(iter(stated_sides), None)


def remove_containing_names(names: Iterable[str]) -> tuple[str, ...]:
    """Return `names` without duplicates and without those that contain another: "liver" beside "right hepatic lobe"."""
    unique_names = dict.fromkeys(names)
    containers = {ancestor for name in unique_names for ancestor in get_ancestors(name)[1:]}
    return tuple(name for name in unique_names if name not in containers)


def _get_landmark_items(items: Sequence[LocationItem], prefers_lungs: bool) -> list[LocationItem]:
    """Return what landmarks imply for a finding without a location: a lung location, or the chest wall's side."""
    landmarks = [item for item in items if item.relation not in (None, "elsewhere", "cause", "aside")]
    if not prefers_lungs:
        return landmarks[:1]
    walls = [
        item for item in landmarks if item.side and contains_token(item.tokens, "organ", "chest_wall", "diaphragm")
    ]
    sides = [LocationItem([token for token in item.tokens if token.kind == "side"]) for item in walls]
    return [item for item in landmarks if not item.get_values("organ")] + sides


def _resolve_organs(items: Sequence[LocationItem], default_side: Side | None) -> list[ParsedLocation]:
    """Return one location per structure, where an item that has only a side takes the nearest structure."""
    named_items = [item for item in items if item.is_organ or item.levels or item.get_values("site")]
    bare_sides = [item for item in items if item.side and item not in named_items]
    locations: list[ParsedLocation] = []
    for index, item in enumerate(items):
        if item in bare_sides:
            neighbors = items[index:] if item.awaits_noun else items[:index][::-1]
            named_item = next((other for other in [*neighbors, *items] if other in named_items), item)
            locations.append(_build_organ_location(named_item, item.side, item.tokens))
        elif item.is_organ:
            shares_side = item.follows_conjunction and bool(locations) and not item.tokens[0].is_definite
            shares_side &= any(
                own.location and get_location(own.location).pair and not own.is_plural for own in item.tokens
            )
            side = item.side or (locations[-1].side if shares_side else None)
            locations.append(_build_organ_location(item, side, item.tokens))
        elif contains_token(item.tokens, "word", "region") and _is_list_item(items, index):
            locations.append(ParsedLocation(names=("chest",), tokens=item.tokens, is_listed=True))
        elif item in named_items:
            locations.append(_resolve_lung_item(items, index, default_side))
    return _remove_containing_locations(locations)


def _is_list_item(items: Sequence[LocationItem], index: int) -> bool:
    return len(items[index].tokens) == 1 and any(item.follows_conjunction for item in items[index : index + 2])


def _build_organ_location(item: LocationItem, side: Side | None, tokens: Tokens) -> ParsedLocation:
    located_tokens = [token for token in item.tokens if token.location and token.value != "region"]
    names = remove_containing_names(token.location for token in located_tokens)
    specific_names = [name for name in names if name not in ("skeleton", "great vessels")] or names
    name = next(iter(specific_names), None)
    organs = [token.value for token in item.tokens if token.kind == "organ"]
    named_organs = [token.value for token in located_tokens if token.kind == "organ" and token.location == name]
    if name:
        name = get_sided_location(get_location(name).pair or name, side)
    return ParsedLocation(
        side=side,
        organ=min(named_organs or organs, key=lambda organ: organ == "extrapulmonary", default=None),
        names=(name,) if name else (),
        tokens=tokens,
    )


def _remove_containing_locations(locations: Sequence[ParsedLocation]) -> list[ParsedLocation]:
    """Merge each location into a narrower one that it contains: "left neck (level II)", "liver segment 6"."""
    remaining = list(locations)
    outer_index = 0
    while outer_index < len(remaining):
        outer = remaining[outer_index]
        inner_index = next((index for index, inner in enumerate(remaining) if _contains(outer, inner)), None)
        if inner_index is None:
            outer_index += 1
            continue
        remaining[inner_index] = _absorb_location(remaining[inner_index], outer)
        del remaining[outer_index]
    return remaining


def _absorb_location(inner: ParsedLocation, outer: ParsedLocation) -> ParsedLocation:
    side = inner.side or outer.side
    return replace(
        inner,
        side=side,
        organ=inner.organ or (None if inner.lobes else outer.organ),
        names=tuple(get_sided_location(name, side) for name in inner.names),
        tokens=[*inner.tokens, *outer.tokens],
    )


def _contains(outer: ParsedLocation, inner: ParsedLocation) -> bool:
    if inner is outer or not inner.names or (outer.side and inner.side and outer.side is not inner.side):
        return False
    if not outer.names:
        return True
    outer_name = get_location(outer.names[0]).pair or outer.names[0]
    return is_location_within(inner.names[0], outer_name)


def _resolve_lung_item(items: Sequence[LocationItem], index: int, default_side: Side | None) -> ParsedLocation:
    item = items[index]
    levels = item.levels
    if item.awaits_noun and not levels:
        levels = next((later.levels for later in items[index + 1 :] if not later.awaits_noun or later.levels), [])
    if not item.get_values("level") and not item.awaits_noun and any(other.get_values("level") for other in items):
        has_own_lobe = any(other.get_values("level") and other.side in (None, item.side) for other in items)
        levels = levels if item.side and not has_own_lobe else []
    side = item.side
    if side is None and levels:
        side = _find_shared_side(items, index) or default_side
    if side is None and _is_paired(items, index):
        side = Side.BILATERAL
    named_lobes = [lobe for level in levels for lobe in _get_lobes(level, side, item)]
    lobes = tuple(lobe for lobe in Lobe if lobe in named_lobes)
    if item.side in (None, Side.BILATERAL):
        side = merge_sides(lobe.side for lobe in lobes) or side
    noun_item = next((later for later in items[index:] if not later.awaits_noun), item)
    return ParsedLocation(side=side, lobes=lobes, names=_get_lung_names(noun_item, side, lobes), tokens=item.tokens)


def _get_lung_names(item: LocationItem, side: Side | None, lobes: tuple[Lobe, ...]) -> tuple[str, ...]:
    if lobes:
        return tuple(lobe.phrase for lobe in lobes)
    names = [token.location for token in item.tokens if token.kind == "site" and token.location]
    if not names and any(level in ("upper", "lower") for level in item.get_values("level")):
        names = [f"{level} lobe" for level in item.get_values("level") if level in ("upper", "lower")]
    if not names and (item.levels or set(item.get_values("site")) - {"lobe", "lobes"}):
        names = ["lung"]
    if not names and contains_token(item.tokens, "word", "region"):
        names = ["chest"]
    return tuple(get_sided_location(name, side) for name in dict.fromkeys(names))


def _get_lobes(level: str, side: Side | None, item: LocationItem) -> list[Lobe]:
    if level == "all":
        return [lobe for lobe in Lobe if side in (None, Side.BILATERAL, lobe.side)]
    if level in _SIDE_BY_LEVEL and item.side in (None, Side.BILATERAL) and item.get_values("level"):
        side = _SIDE_BY_LEVEL[level]
    sides = (Side.RIGHT, Side.LEFT) if side is Side.BILATERAL else (side,)
    return [_LOBES[side, level] for side in sides if side and (side, level) in _LOBES]


def _find_shared_side(items: Sequence[LocationItem], index: int) -> Side | None:
    """Return the side of a lobe that has none: from a later "of the right lung", else from the previous item."""
    item = items[index]
    earlier = next((other for other in reversed(items[:index]) if other.side), None)
    later = next((other for other in items[index + 1 :] if other.side), None)
    continues_list = index > 0 and items[index - 1].awaits_noun
    if earlier and item.awaits_noun and continues_list:
        return earlier.side
    if later and (later.tokens[0].kind != "side" or not later.levels) and (item.awaits_noun or not earlier):
        return later.side
    is_pair = contains_token(item.tokens, "site", "lobes") and not continues_list
    if earlier and not (is_pair and earlier.levels):
        return earlier.side
    if continues_list and items[index - 1].levels == ["middle"]:
        return Side.RIGHT
    return None


def _is_paired(items: Sequence[LocationItem], index: int) -> bool:
    """Return whether a plural means both sides, as in "the lower lobes" or "at the bases"."""
    item = items[index]
    if contains_token(item.tokens, "site", "lobes") and item.levels:
        return not (index and items[index - 1].awaits_noun)
    is_only_location = not any(other.side or other.levels for other in items)
    return is_only_location and item.follows_preposition and contains_token(item.tokens, "site", "paired")
