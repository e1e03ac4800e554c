"""Reads the attributes of a finding other than its location and measurements."""

from collections.abc import Sequence

from EviGroundLib.core.claims import DEGREES, ImageReference, StatedCount, UninterpretedText
from EviGroundLib.core.locations import Lobe
from EviGroundLib.language.location_parsing import ParsedLocation, merge_locations, parse_locations
from EviGroundLib.language.phrases import Phrase
from EviGroundLib.language.tokens import (
    Token,
    Tokens,
    contains_kind,
    contains_token,
    get_last_token,
    get_token,
    take_after_last,
    take_until,
)

_MINIMUM_COUNTS = {"innumerable": 10, "numerous": 10}
_ZONE_BY_SITE = {"hilum": "perihilar", "fissure": "perifissural", "bronchus": "endobronchial"}
_BASAL_SEGMENTS = ("basal", "medial_basal", "anterior_basal", "lateral_basal", "posterior_basal")
_SEGMENTS_BY_LOBE = {
    Lobe.RUL: {
        "apical": "apical",
        "posterior": "posterior",
        "anterior": "anterior",
        "apicoposterior": "apicoposterior",
    },
    Lobe.RML: {"lateral": "lateral", "medial": "medial", "fourth": "lateral", "fifth": "medial"},
    Lobe.LUL: {
        "apical": "apicoposterior",
        "posterior": "apicoposterior",
        "apicoposterior": "apicoposterior",
        "anterior": "anterior",
        "superior_lingular": "superior_lingular",
        "inferior_lingular": "inferior_lingular",
        "fourth": "superior_lingular",
        "fifth": "inferior_lingular",
        "inferior": "inferior_lingular",
    },
}
_LOWER_LOBE_SEGMENTS = {
    "superior": "superior",
    "apical": "superior",
    **{name: name for name in _BASAL_SEGMENTS},
    **{name.removesuffix("_basal"): name for name in _BASAL_SEGMENTS},
}


def get_modifiers(phrase: Phrase, tokens: Tokens) -> list[str]:
    """Return the modifiers of a finding, without those of a later remark such as "with mild distortion"."""
    modifiers = []
    for index, token in enumerate(tokens):
        if token.kind != "modifier":
            continue
        is_own_word = token.start == phrase.head.start
        remark = take_after_last(tokens[:index], "finding") if token.start > phrase.head.start else ()
        is_negated = contains_token(take_after_last(remark, "conjunction", "preposition"), "forward_trigger", "absent")
        is_negated |= get_last_token(remark).value == "or" and contains_token(remark, "forward_trigger", "absent")
        if token.value == "cavitation":  # Before the finding, it is what "no cavitation of the mass" negates.
            modifiers += ["cavitary"] if remark and not is_negated else []
        elif is_negated:
            modifiers += ["noncalcified"] if token.value in ("calcified", "partly_calcified") else []
        elif is_own_word or not _describes_other_noun(token, remark, tokens[index + 1 :]):
            modifiers.append(token.value)
    return modifiers


def _describes_other_noun(token: Token, remark: Tokens, after: Tokens) -> bool:
    if token.value in DEGREES and [own.kind for own in remark[-2:]] == ["preposition", "article"]:
        return True  # "in a small area"
    if token.value in (*DEGREES, "solid", "tiny", "punctate", "multiple", "focal", "linear", "central"):
        return (
            contains_token(remark, "conjunction", "with")
            or (token.value in DEGREES and contains_token(remark, "verb", "show"))
            or (bool(remark) and get_token(after, 0).kind == "organ")
        )
    return False


def get_location_modifiers(category: str, location: ParsedLocation) -> list[str]:
    """Return the zones that the location implies, such as "perihilar" for "hilar mass"."""
    if location.organ:
        return []
    sites = [token.value for token in location.tokens if token.kind == "site"]
    modifiers = [_ZONE_BY_SITE[site] for site in sites if site in _ZONE_BY_SITE]
    if category in ("nodule", "mass") and set(sites) == {"pleura"} and not location.lobes:
        modifiers.append("pleural")
    if not location.lobes:
        modifiers += [name.replace(" ", "_") for name in location.names if name in ("upper lobe", "lower lobe")]
    return modifiers


def get_count(phrase: Phrase, tokens: Tokens, modifiers: Sequence[str]) -> StatedCount | None:
    """Return the number of lesions that an affirmed finding states, or None for a plain singular."""
    has_total = contains_token([*phrase.opening, *tokens], "word", "total")
    before_head = tokens if has_total else take_until(tokens, "finding")  # Not "nodules, two of them calcified".
    count_tokens = [token for token in before_head if token.kind == "modifier" and token.numbers]
    if count_tokens:
        counts = [int(token.numbers[0]) for token in count_tokens]
        bound = get_token(tokens, tokens.index(count_tokens[0]) - 1)
        if bound.matches("bound", "above"):
            return StatedCount(minimum=min(counts))
        if bound.kind == "bound":
            return StatedCount(minimum=2, maximum=max(counts))
        return StatedCount(minimum=min(counts), maximum=max(counts))
    if "single" in modifiers:
        return StatedCount(minimum=1, maximum=1)
    if phrase.head.is_plural or "multiple" in modifiers:
        return StatedCount(minimum=max((_MINIMUM_COUNTS.get(modifier, 2) for modifier in modifiers), default=2))
    return None


def get_segments(location: ParsedLocation) -> tuple[str, ...]:
    """Return the stated segments, unless they belong to lobes whose segments have different names."""
    stated = [token.value for token in location.tokens if token.kind == "segment"]
    if not location.lobes:
        return tuple(dict.fromkeys(name for name in stated if name not in ("fourth", "fifth", "inferior")))
    if len(location.lobes) > 1 and location.lobes != (Lobe.RLL, Lobe.LLL):
        return ()
    names = _SEGMENTS_BY_LOBE.get(location.lobes[0], _LOWER_LOBE_SEGMENTS)
    if contains_token(location.tokens, "level", "lingula"):
        stated = [f"{name}_lingular" if name == "superior" else name for name in stated]
        segments = [names[name] for name in stated if name in names]
        has_lingular_segment = any(name.endswith("_lingular") for name in segments)
        return tuple(dict.fromkeys(segments if has_lingular_segment else [*segments, "lingula"]))
    return tuple(dict.fromkeys(names[name] for name in stated if name in names))


def get_largest_lobe(tokens: Tokens) -> Lobe | None:
    """Return the lobe in "the largest in the lingula" or "for example in the lingula"."""
    for index, token in enumerate(tokens):
        if token.matches("anaphor", "largest", "example"):
            lobes = merge_locations(parse_locations(tokens[index + 1 :])).lobes
            return lobes[0] if len(lobes) == 1 else None
    return None


def get_image_reference(tokens: Tokens) -> ImageReference | None:
    """Return the first image reference of the current study among `tokens`."""
    for index, token in enumerate(tokens):
        if token.kind == "image" and token.numbers and not _refers_to_prior(tokens, index):
            series_number = int(token.numbers[1]) if len(token.numbers) > 1 else None
            return ImageReference(image_number=int(token.numbers[0]), series_number=series_number)
    return None


def _refers_to_prior(tokens: Tokens, index: int) -> bool:
    preceding = take_after_last(tokens[:index], "finding", "verb")
    following = take_until(tokens[index + 1 :], "conjunction", "measurement")
    return contains_token([*preceding, *following], "time", "prior") and not contains_token(
        preceding, "time", "current"
    )


def find_uninterpreted_text(text: str, phrase: Phrase, location: ParsedLocation) -> tuple[UninterpretedText, ...]:
    """Return the numbers, locations and negations of a phrase that did not reach its claim."""
    tokens = phrase.tokens
    found = []
    for index, token in enumerate(tokens):
        if not token.end:
            continue
        if token.matches("word", "number") or (token.kind == "image" and not token.numbers):
            found.append(UninterpretedText("number", text[token.start : token.end]))
        elif token.kind == "not" and token.start > phrase.head.start and _negates_unknown_predicate(tokens, index):
            found.append(UninterpretedText("negation", text[token.start : tokens[index + 1].end]))
        elif token.kind == "preposition" and token.start > phrase.head.start and not location.names:
            unknown = _find_unknown_location(token, tokens[index + 1 :])
            found += [UninterpretedText("location", text[unknown[0].start : unknown[-1].end])] if unknown else []
    impossible = _find_impossible_location(location)
    if impossible:
        found.append(UninterpretedText("location", text[impossible[0].start : impossible[-1].end]))
    return tuple(found)


def _negates_unknown_predicate(tokens: Tokens, index: int) -> bool:
    is_own_predicate = not contains_kind(take_after_last(tokens[:index], "finding"), "conjunction", "anaphor")
    return (
        is_own_predicate
        and tokens[index - 1].matches("verb", "be", "was")
        and get_token(tokens, index + 1).matches("word", "plain")
    )


def _find_unknown_location(preposition: Token, rest: Tokens) -> Tokens:
    """Return the object of "in the ..." if the vocabulary does not know its noun."""
    noun_phrase = take_until(rest, "preposition", "conjunction", "verb", "relation", "cause", "measurement", "image")
    if preposition.value not in ("in", "within", "involving") or not get_token(noun_phrase, 0).is_definite:
        return ()
    has_known_noun = contains_kind(noun_phrase, "time", "site", "organ") or contains_token(
        noun_phrase, "word", "exam", "generic"
    )
    return noun_phrase if get_last_token(noun_phrase).matches("word", "plain") and not has_known_noun else ()


def _find_impossible_location(location: ParsedLocation) -> Tokens:
    """Return the tokens of a location that does not exist, such as "left middle lobe"."""
    tokens = sorted((token for token in location.tokens if token.end), key=lambda token: token.start)
    if location.organ or len(location.lobes) > 1 or location.side == "bilateral":
        return ()
    lacks_lobe = (
        location.side is not None and not location.lobes and contains_token(tokens, "level", "middle", "lingula")
    )
    lacks_segment = bool(location.lobes) and contains_token(tokens, "segment") and not get_segments(location)
    return tokens if lacks_lobe or lacks_segment else ()
