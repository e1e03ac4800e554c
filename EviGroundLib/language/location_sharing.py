"""Gives a finding without a location that of its neighbor or heading, where the grammar shares it."""

from collections.abc import Sequence
from dataclasses import replace

from EviGroundLib.core.claims import DEGREES
from EviGroundLib.core.locations import Lobe, Side
from EviGroundLib.language.categories import FOCAL_FINDINGS, STATE_FINDINGS, is_lung_finding
from EviGroundLib.language.disambiguation import LOCATION_KINDS
from EviGroundLib.language.location_parsing import ParsedLocation, merge_locations, parse_locations
from EviGroundLib.language.locations import get_sided_location
from EviGroundLib.language.phrases import Phrase
from EviGroundLib.language.tokens import (
    Token,
    Tokens,
    build_organ_token,
    contains_kind,
    contains_token,
    get_token,
    take_until,
)

Locations = list[ParsedLocation]

_STRUCTURE_PROPERTIES = (
    "size",
    "mention",
    "enlargement",
    "calcification",
    "obstruction",
    "stenosis",
    "low_attenuation",
)


def assign_locations(phrases: Sequence[Phrase], triggers: Sequence[Token], heading: ParsedLocation) -> list[Locations]:
    """Return the locations of each phrase, given its trigger and the location of the sentence's heading."""
    locations: list[Locations] = []
    contexts: list[ParsedLocation] = []
    for index, phrase in enumerate(phrases):
        continues_clause = index > 0 and not contains_token(phrase.opening, "terminator", "contrast")
        context = contexts[-1] if continues_clause else heading
        fronted_tokens = _get_fronted_location(phrase)
        if fronted_tokens:
            context = merge_locations(_apply_context(parse_locations(fronted_tokens, context.side), context))
        contexts.append(context)
        default_side = context.side or _get_previous_lung_side(phrase, locations)
        locations.append(_parse_own_locations(phrase, default_side))
    _pair_respectively(phrases, locations)
    for index in reversed(range(len(phrases) - 1)):
        if not _is_stated(locations[index], phrases[index]) and _shares_next(phrases[index], phrases[index + 1]):
            locations[index] = _borrow_locations(
                locations[index], locations[index + 1], phrases[index], phrases[index + 1]
            )
    for index, phrase in enumerate(phrases):
        if index:
            locations[index] = _share_from_previous(
                phrases[index - 1 : index + 1], triggers[index - 1 : index + 1], locations[index - 1 : index + 1]
            )
        if is_lung_finding(phrase.head.value) or not any(location.names for location in locations[index]):
            locations[index] = _apply_context(locations[index], contexts[index])
    return locations


def _parse_own_locations(phrase: Phrase, default_side: Side | None) -> Locations:
    """Return the locations that the phrase states, or that its finding implies, as "cholelithiasis" does."""
    head = phrase.head
    locations = parse_locations(phrase.tokens, default_side, is_lung_finding(head.value))
    if head.location and not is_lung_finding(head.value) and not any(location.names for location in locations):
        return parse_locations([*phrase.before, build_organ_token(head, head.location), *phrase.after], None, False)
    if get_token(phrase.closing, 0).matches("terminator", "exception") and head.value not in STATE_FINDINGS:
        excluded_lobes = merge_locations(parse_locations(phrase.closing[1:])).lobes  # "all lobes except the RML"
        return [_remove_lobes(location, excluded_lobes) for location in locations]
    return locations


def _remove_lobes(location: ParsedLocation, excluded_lobes: Sequence[Lobe]) -> ParsedLocation:
    lobes = tuple(lobe for lobe in location.lobes if lobe not in excluded_lobes)
    return replace(location, lobes=lobes, names=tuple(lobe.phrase for lobe in lobes)) if lobes else location


def _share_from_previous(
    phrases: Sequence[Phrase], triggers: Sequence[Token], locations: Sequence[Locations]
) -> Locations:
    """Return the locations of the second of two consecutive phrases."""
    previous_phrase, phrase = phrases
    previous_locations, own_locations = locations
    previous_location = merge_locations(previous_locations)
    if _is_stated(own_locations, phrase):
        is_contained = phrase.is_joined_by("with") or contains_token(phrase.before[:1], "verb")
        if phrase.head.value in FOCAL_FINDINGS and is_contained and previous_location.organ:
            return _apply_context(own_locations, previous_location)
        return own_locations
    if contains_token(phrase.before, "modifier", "contralateral"):
        is_one_sided = previous_location.side in (Side.LEFT, Side.RIGHT)
        return [
            ParsedLocation(side=previous_location.side.opposite if previous_location.side and is_one_sided else None)
        ]
    if _shares_previous(previous_phrase, phrase, *triggers):
        return _borrow_locations(own_locations, previous_locations, phrase, previous_phrase)
    return own_locations


def _is_stated(locations: Sequence[ParsedLocation], phrase: Phrase | None = None) -> bool:
    if phrase and not is_lung_finding(phrase.head.value):
        return any(location.names or location.is_stated for location in locations)
    return any(location.is_stated for location in locations)


def _borrow_locations(own: Locations, other: Locations, phrase: Phrase, other_phrase: Phrase) -> Locations:
    is_from_effusion = other_phrase.head.value == "pleural_effusion" and not any(location.organ for location in other)
    if is_from_effusion and phrase.head.value != "uptake":
        other = [_remove_pleura(location) for location in other]  # "No pleural effusion or mass" is about any mass.
    if not any(location.organ for location in other):
        return [*other, *own]
    return own if any(location.is_in_lungs for location in own) else other


def _remove_pleura(location: ParsedLocation) -> ParsedLocation:
    tokens = [token for token in location.tokens if not token.matches("site", "pleura")]
    names = tuple(name for name in location.names if not name.endswith("pleura"))
    return replace(location, names=names, tokens=tokens)


def _get_fronted_location(phrase: Phrase) -> Tokens:
    """Return the location in "In the right lung, there is" or "Thyroid:", or the subject of "The liver has"."""
    opening = phrase.opening
    indices = [index for index, token in enumerate(opening) if token.kind in LOCATION_KINDS or token.location]
    if not indices:
        return ()
    clause_starts = [index for index in range(indices[-1]) if opening[index].matches("terminator", "contrast")]
    start = max(clause_starts, default=0)
    while opening[start].kind in ("conjunction", "terminator"):
        start += 1
    is_subject = opening[-1].value in ("with", "or") or contains_token(phrase.before[:1], "verb")
    if opening[start].kind == "preposition" or contains_token(opening, "terminator", "label") or is_subject:
        return opening[start:]
    return (
        () if contains_kind(opening, "verb", "forward_trigger", "word") else take_until(opening[start:], "terminator")
    )


def _apply_context(locations: Locations, context: ParsedLocation) -> Locations:
    """Complete `locations` from the heading or the fronted location."""
    own = merge_locations(locations)
    if own.organ and context.lobes:
        return [context]
    if own.organ not in (None, "extrapulmonary") or own.lobes:
        return locations
    if context.organ and own.is_in_lungs:
        return locations
    if context.organ or (context.names and own.side and not own.names and not context.side):
        own_sides = [location for location in locations if location.side] or [own]
        return [_restrict_to_side(context, location) for location in own_sides]
    if context.is_in_lungs and own.organ:
        return [context]
    return locations if own.is_stated else [context, *locations]


def _restrict_to_side(context: ParsedLocation, own: ParsedLocation) -> ParsedLocation:
    side = own.side or context.side
    names = tuple(get_sided_location(name, side) for name in context.names)
    return replace(context, side=side, names=names, tokens=[*context.tokens, *own.tokens])


def _get_previous_lung_side(phrase: Phrase, locations: Sequence[Locations]) -> Side | None:
    """After "in the left lung", a lobe without a side lies in that lung."""
    previous = locations[-1][-1] if locations and locations[-1] else ParsedLocation()
    is_linked = (
        contains_token(previous.tokens, "site", "lung")
        or phrase.is_joined_by("with")
        or contains_token(phrase.tokens, "modifier", "adjacent")
    )
    return previous.side if is_linked and previous.side is not Side.BILATERAL else None


def _pair_respectively(phrases: Sequence[Phrase], locations: list[Locations]) -> None:
    for index, phrase in enumerate(phrases):
        first_index = index + 1 - len(locations[index])
        if not contains_token(phrase.after, "word", "respectively") or first_index < 0:
            continue
        if not any(map(_is_stated, locations[first_index:index])):
            locations[first_index : index + 1] = [[location] for location in locations[index]]


def _shares_next(phrase: Phrase, following: Phrase) -> bool:
    """Return whether `phrase` shares the next location, as in "atelectasis and scarring in the lingula"."""
    has_predicate = contains_token(phrase.after, "verb", "be", "colon") or contains_token(
        phrase.after, "backward_trigger"
    )
    if following.starts_clause or following.head.value in STATE_FINDINGS or phrase.head.value in STATE_FINDINGS:
        return False
    if phrase.head.value == "uptake" and contains_kind([*phrase.after, *following.before], "preposition"):
        return not contains_token(following.opening, "conjunction")  # "uptake in a right hilar node"
    if has_predicate:
        return False
    if following.is_explanation or contains_token(following.before, "modifier", "adjacent"):
        return True
    if contains_token(following.before, "forward_trigger", "absent"):
        return False
    if contains_kind(following.before, "side", "level", "organ") or following.head.location:
        return False
    if phrase.head.value == "emphysema" and following.head.value in FOCAL_FINDINGS:
        return False
    return not following.is_standalone or (phrase.is_standalone and phrase.head.value != "pleural_effusion")


def _shares_previous(previous: Phrase, phrase: Phrase, previous_trigger: Token, trigger: Token) -> bool:
    """Return whether `phrase` shares the previous location, as in "right lower lobe atelectasis and scarring"."""
    finding = phrase.head.value
    if finding == "uptake":
        return not contains_token(phrase.tokens, "modifier", "other")
    if finding in _STRUCTURE_PROPERTIES:
        return previous.head.value in (*_STRUCTURE_PROPERTIES, *STATE_FINDINGS, "atherosclerosis")
    if finding in STATE_FINDINGS:
        is_predicate = previous.head.value in (*_STRUCTURE_PROPERTIES, *STATE_FINDINGS)
        return is_predicate and not contains_token(phrase.before, "word", "plain")
    if previous.head.value in (*STATE_FINDINGS, "size", "mention", "enlargement"):
        is_contained = (
            phrase.is_joined_by("with")
            or contains_token(phrase.opening, "terminator", "exception")
            or contains_token(phrase.before, "verb")
        )
        return is_contained or (contains_token(phrase.before, "forward_trigger", "absent") and not phrase.starts_clause)
    if contains_token(phrase.tokens, "modifier", "adjacent", "satellite") or contains_token(phrase.opening, "cause"):
        return True
    if (contains_token(previous.tokens, "organ") or previous.head.location) and finding not in FOCAL_FINDINGS:
        return not is_lung_finding(finding) and not phrase.starts_clause and not phrase.is_standalone
    if phrase.starts_clause or (finding == "emphysema" and previous.head.value in FOCAL_FINDINGS):
        return False
    if phrase.is_explanation:
        return finding != "pleural_effusion"
    if trigger.value == "absent" and trigger is not previous_trigger:
        return finding != "pleural_effusion" and not phrase.is_joined_by("comma", "and")
    if contains_token(phrase.before, "relation") or phrase.is_joined_by("with"):
        return not (finding == "pleural_effusion" and phrase.is_standalone)
    has_own_extent = contains_token(phrase.before, "modifier", *DEGREES, "diffuse")
    if phrase.is_standalone or has_own_extent or contains_token(previous.after, "verb", "be"):
        return False
    return phrase.is_joined_by("or") or not contains_token(previous.after, "preposition")
