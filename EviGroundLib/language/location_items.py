"""Splits the location words of a phrase into the items of a list."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from EviGroundLib.core.locations import Side
from EviGroundLib.language.disambiguation import LOCATION_KINDS
from EviGroundLib.language.locations import get_location
from EviGroundLib.language.tokens import Token, Tokens, contains_kind, contains_token, get_token, take_until

_UPPER_SEGMENTS = ("apical", "posterior", "anterior", "apicoposterior")
_MIDDLE_SEGMENTS = ("lateral", "medial", "fourth", "fifth")
_LINGULAR_SEGMENTS = ("fourth", "fifth", "inferior", "superior_lingular", "inferior_lingular")


@dataclass(slots=True)
class LocationItem:
    """One item of a list of locations, which may leave its side, lobe or organ to its neighbors."""

    tokens: list[Token] = field(default_factory=list)
    relation: str | None = None
    follows_preposition: bool = False
    awaits_noun: bool = False
    """Whether it is an adjective of the next item's noun, as in "right and"."""
    follows_conjunction: bool = False

    def get_values(self, kind: str) -> list[str]:
        return [token.value for token in self.tokens if token.kind == kind]

    @property
    def side(self) -> Side | None:
        stated_sides = [Side(value) for value in self.get_values("side")]
        implied_sides = [get_location(token.location).side for token in self.tokens if token.location]
        return next(filter(None, [*stated_sides, *implied_sides]), None)

    @property
    def levels(self) -> list[str]:
        return self.get_values("level") or [_get_segment_level(name, self.side) for name in self.get_values("segment")]

    @property
    def is_organ(self) -> bool:
        return contains_token(self.tokens, "organ") and not self.names_lung

    @property
    def names_lung(self) -> bool:
        """Whether it names the lungs or pleura. A hilum does not count: it is also listed with mediastinal sites."""
        if contains_token(self.tokens, "level"):
            return True
        if contains_token(self.tokens, "organ") and self.get_values("organ") != ["extrapulmonary"]:
            return contains_token(self.tokens, "site", "lung", "paired") and self.tokens[-1].kind != "organ"
        return contains_token(self.tokens, "site", "lung", "paired", "pleura", "fissure", "bronchus")


def split_location_items(tokens: Tokens) -> list[LocationItem]:
    """Return the items that have a location word, each marked with its relation to the finding."""
    items = [LocationItem()]
    follows_finding = False
    for index, token in enumerate(tokens):
        item = items[-1]
        if token.kind in LOCATION_KINDS or token.matches("word", "region"):
            if token.kind == "side" and item.get_values("side"):
                items.append(LocationItem(relation=item.relation))
            items[-1].tokens.append(token)
        elif token.kind == "finding":
            follows_finding = True
            if item.tokens and item.tokens[-1] is get_token(tokens, index - 1):
                item.relation = None  # "adjacent to the left effusion" says where the effusion is.
        elif token.kind == "preposition":
            leaves_landmark = item.relation != "aside" and (item.relation != "elsewhere" or bool(item.tokens))
            if token.value != "of" and leaves_landmark and (item.get_values("organ") or item.relation):
                items.append(LocationItem())
            items[-1].follows_preposition = True
        else:
            next_item = _start_item(token, tokens[index + 1 :], items, follows_finding)
            if next_item:
                items.append(next_item)
    return [item for item in items if item.tokens]


def _start_item(
    token: Token, rest: Tokens, items: Sequence[LocationItem], follows_finding: bool
) -> LocationItem | None:
    """Return the list item that `token` starts, if it starts one."""
    item = items[-1]
    following = get_token(rest, 0)
    if token.kind == "list":
        item.awaits_noun = True
        return LocationItem(relation=item.relation, follows_preposition=item.follows_preposition)
    if token.kind == "relation":
        return LocationItem(relation=token.value, follows_preposition=True)
    if token.kind == "cause":
        return LocationItem(relation="cause")
    if token.matches("forward_trigger", "absent"):
        is_excluded = follows_finding and following.kind in ("preposition", "side", "organ")
        return LocationItem(relation="elsewhere" if is_excluded else None)
    if token.kind in ("conjunction", "terminator"):
        if follows_finding and _is_aside(token, rest, items):
            return LocationItem(relation="aside")
        continues_list = token.value in ("and", "or") and following.kind in LOCATION_KINDS
        continues_list &= get_token(rest, 1).kind != "measurement"  # "12 mm above the annulus and the right 16 mm"
        is_listed = token.value in ("and", "or", "comma") and (
            following.kind in LOCATION_KINDS or following.value == "region"
        )
        return LocationItem(relation=item.relation if continues_list else None, follows_conjunction=is_listed)
    if token.kind == "article" and not follows_finding and item.relation:
        return LocationItem()
    if token.kind == "verb" and item.relation == "aside" and all(other.relation for other in items if other.tokens):
        return LocationItem()  # The verb's location is the only one that the finding has.
    return None


def _is_aside(conjunction: Token, rest: Tokens, items: Sequence[LocationItem]) -> bool:
    """Return whether a conjunction introduces something else with a location of its own: "and left hilar fullness"."""
    noun_phrase = take_until(rest, "conjunction", "preposition", "verb", "relation", "cause")
    subject = [token for token in noun_phrase if token.kind != "modifier"]
    has_organ = any(item.get_values("organ") for item in items)
    if conjunction.value in ("and", "with") and contains_token(subject, "organ") and not has_organ:
        is_location_list = conjunction.value == "and" and subject[-1].kind == "organ" and items[-1].follows_preposition
        return not is_location_list and (bool(items[-1].tokens) or not items[-1].follows_preposition)
    if conjunction.value not in ("and", "with", "comma") or not any(item.side for item in items):
        return False
    ends_in_noun = bool(subject) and subject[-1].matches("word", "plain", "attribute")
    if not ends_in_noun or contains_kind(subject, "measurement", "anaphor"):
        return False
    if contains_token(subject, "side"):
        return not contains_token(subject, "level")
    return conjunction.value != "comma" and not contains_token(subject, "site")


def _get_segment_level(segment: str, side: Side | None) -> str:
    if segment in _UPPER_SEGMENTS:
        return "upper"
    if segment in _LINGULAR_SEGMENTS and (side is Side.LEFT or segment not in _MIDDLE_SEGMENTS):
        return "lingula"
    return "middle" if segment in _MIDDLE_SEGMENTS else "lower"
