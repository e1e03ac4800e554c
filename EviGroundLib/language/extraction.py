"""Turns the tokens of one sentence into claims."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from EviGroundLib.core.claims import ABNORMALITY, DEGREES, IN_SCOPE, UPTAKE, Assertion, Claim, Comparator
from EviGroundLib.core.locations import Side
from EviGroundLib.language.assertions import find_triggers
from EviGroundLib.language.attributes import get_modifiers
from EviGroundLib.language.building import Mention, build_claim
from EviGroundLib.language.categories import FOCAL_FINDINGS, STATE_FINDINGS, is_lung_finding
from EviGroundLib.language.classification import NEGATED_FINDINGS, classify_finding
from EviGroundLib.language.location_parsing import ParsedLocation, merge_locations
from EviGroundLib.language.location_sharing import assign_locations
from EviGroundLib.language.locations import get_location_side
from EviGroundLib.language.measurements import Measurement, find_measurements
from EviGroundLib.language.merging import merge_repeated_claims
from EviGroundLib.language.phrases import Phrase, split_phrases
from EviGroundLib.language.tokens import (
    NO_TOKEN,
    Token,
    Tokens,
    contains_kind,
    contains_token,
    get_last_token,
    take_after_last,
)
from EviGroundLib.language.uptake import build_uptake_claim, states_uptake

_NONSPECIFIC_FINDINGS = ("opacity", "density", "lesion")
_SPECIFIC_FINDINGS = (IN_SCOPE | {"fluid", "sequela"}) - {"opacity"}
_SHARED_QUALIFIERS = ("new", "other", "growing", "suspicious", "significant", "acute", "avid", "enlarged")


def extract_claims(text: str, tokens: Tokens, heading: ParsedLocation) -> list[Claim]:
    """Return the claims of the sentence `text`, given its disambiguated tokens and its heading's location."""
    if not contains_token(tokens, "finding"):
        return []
    claims = [
        claim for mention in _find_mentions(split_phrases(tokens), heading) for claim in _build_claims(text, mention)
    ]
    if any(claim.assertion is not Assertion.ABSENT and claim.in_scope for claim in claims):
        claims = [_add_other_qualifier(claim) if claim.category == ABNORMALITY else claim for claim in claims]
    return merge_repeated_claims(claims)


def _add_other_qualifier(claim: Claim) -> Claim:
    """Limit a normal statement to what the same sentence does not report."""
    return replace(claim, modifiers=tuple(dict.fromkeys((*claim.modifiers, "other"))))


def _find_mentions(phrases: Sequence[Phrase], heading: ParsedLocation) -> Iterator[Mention]:
    triggers = find_triggers(phrases)
    locations = assign_locations(phrases, triggers, heading)
    inherited_tokens: Tokens = ()
    for index, (phrase, trigger) in enumerate(zip(phrases, triggers, strict=True)):
        tokens = [*inherited_tokens, *phrase.tokens]
        inherited_tokens = ()
        if _is_named_by_next(phrases, triggers, index):
            inherited_tokens = [token for token in tokens if not token.matches("modifier", "airspace")]
            if not merge_locations(locations[index + 1]).is_stated:
                locations[index + 1] = locations[index]
            continue
        if trigger.value == "hypothetical" and (_is_procedure_plan(phrase) or _is_presupposed(phrase, trigger)):
            trigger = NO_TOKEN
        if trigger.value == "hypothetical" or phrase.head.value == "state" or _restates_previous(phrases, index):
            continue
        if phrase.head.value in STATE_FINDINGS:
            trigger = phrase.head._replace(value="absent", start=0, end=0)
        modifiers = get_modifiers(phrase, tokens)
        if trigger.value == "absent":
            modifiers += _get_shared_qualifiers(phrases, triggers, index)
        yield Mention(
            phrase=phrase,
            tokens=tokens,
            trigger=trigger,
            locations=locations[index],
            measurements=find_measurements(tokens) or _find_fronted_measurements(phrase, index),
            modifiers=modifiers,
            subject=_get_subject(phrases, triggers, index),
            sentence_findings=[other.head.value for other in phrases],
        )


def _get_subject(phrases: Sequence[Phrase], triggers: Sequence[Token], index: int) -> str | None:
    if (
        index == 0
        or triggers[index - 1].value not in ("", "uncertain")
        or phrases[index - 1].head.value in STATE_FINDINGS
    ):
        return None
    has_own_scope = contains_kind(phrases[index].tokens, "organ", "site", "level") or phrases[index].starts_clause
    return None if has_own_scope else phrases[index - 1].head.value


def _is_presupposed(phrase: Phrase, trigger: Token) -> bool:
    """Return whether advice or history takes the finding for granted: "Recommend biopsy of the 8 mm nodule"."""
    has_size = any(own.comparator is Comparator.EQUAL for own in find_measurements(phrase.tokens))
    has_lobe = contains_token(phrase.tokens, "level")
    noun_phrase = [*take_after_last(phrase.before, "preposition", "forward_trigger"), phrase.head]
    if any(token.is_definite for token in noun_phrase):
        return has_size or has_lobe
    if trigger.kind == "backward_trigger":
        return has_size and has_lobe
    return has_size and contains_token(phrase.after, "time", "current")


def _is_procedure_plan(phrase: Phrase) -> bool:
    """Return whether the phrase states a valve size or an access route, which a recommendation also claims."""
    is_valve_size = phrase.head.value == "size" and get_last_token(phrase.before).location == "aortic valve"
    return is_valve_size or phrase.head.value in ("valve_size", "access")


def _find_fronted_measurements(phrase: Phrase, index: int) -> list[Measurement]:
    """Return the size in "Measuring 6 mm, the nodule ..."."""
    is_own = index == 0 and not contains_token(phrase.opening, "organ") and phrase.head.value in FOCAL_FINDINGS
    return find_measurements(phrase.opening) if is_own else []


def _get_shared_qualifiers(phrases: Sequence[Phrase], triggers: Sequence[Token], index: int) -> list[str]:
    """Return what limits a negation from outside its phrase: an exception, or "new" in "no new nodule or mass"."""
    first = phrases[triggers.index(triggers[index])] if triggers[index] is not NO_TOKEN else phrases[index]
    qualifiers = [token.value for token in first.before if token.matches("modifier", *_SHARED_QUALIFIERS)]
    is_other = contains_token(phrases[index].opening, "modifier", "other")
    has_exception = any(contains_token([*own.opening, *own.closing], "terminator", "exception") for own in phrases)
    return [*qualifiers, "other"] if has_exception or is_other else qualifiers


def _is_named_by_next(phrases: Sequence[Phrase], triggers: Sequence[Token], index: int) -> bool:
    """Return whether the next finding names this nonspecific one: "opacity consistent with atelectasis"."""
    if phrases[index].head.value not in _NONSPECIFIC_FINDINGS or index + 1 == len(phrases):
        return False
    following = phrases[index + 1]
    trigger = triggers[index + 1]
    if following.head.value not in _SPECIFIC_FINDINGS or trigger.value not in ("", "uncertain"):
        return False
    is_apposition = not (
        following.opening
        or contains_token(following.before, "relation")
        or contains_token(phrases[index].after, "verb")
    )
    is_guess = trigger is not NO_TOKEN and following.is_joined_by("comma", "bracket")
    return following.is_explanation or is_apposition or is_guess


def _restates_previous(phrases: Sequence[Phrase], index: int) -> bool:
    """Return whether a nonspecific finding restates the previous one: "consolidation in favor of infiltration"."""
    phrase = phrases[index]
    previous = phrases[index - 1]
    if (
        index == 0
        or phrase.head.value not in (*_NONSPECIFIC_FINDINGS, "sequela")
        or previous.head.value not in IN_SCOPE
    ):
        return False
    is_adjacent = not (phrase.opening or phrase.before or previous.after or phrase.head.value == "opacity")
    return phrase.is_explanation or is_adjacent


def _build_claims(text: str, mention: Mention) -> Iterator[Claim]:
    finding = mention.phrase.head.value
    has_uptake = states_uptake(mention)
    # "No FDG-avid nodules" negates the uptake only.
    is_only_uptake = finding == UPTAKE or ("avid" in mention.modifiers and mention.assertion is Assertion.ABSENT)
    if not is_only_uptake:
        ct_mention = replace(mention, measurements=[own for own in mention.measurements if not own.is_suv])
        for instance in _split_mention(ct_mention):
            sizes_mm = [max(own.token.numbers) for own in instance.measurements if own.token.value != "volume"]
            category = classify_finding(instance.phrase, instance.location, max(sizes_mm, default=None))
            if category and (category != ABNORMALITY or instance.assertion is Assertion.ABSENT):
                yield build_claim(text, category, instance)
    if has_uptake:
        for instance in _split_uptake_mention(mention):
            yield build_uptake_claim(text, instance)


def _split_mention(mention: Mention) -> list[Mention]:
    """Return one mention per organ, or per side if each has its own size or degree, else `mention` itself."""
    location = mention.location
    finding = mention.phrase.head.value
    if location.organ or not is_lung_finding(NEGATED_FINDINGS.get(finding, finding)):
        return _distribute_measurements(mention, _split_by_name(mention.locations), mention.measurements)
    sizes = [own for own in mention.measurements if not own.is_prior and not own.is_distance]
    one_sided = [own for own in mention.locations if own.side in (Side.LEFT, Side.RIGHT)]
    if len(one_sided) > len(sizes):
        one_sided = [own for own in one_sided if own.lobes] or one_sided
    quantities = {own.token.value for own in sizes} - {"length"}
    if len(one_sided) == len(sizes) > 1 and len(quantities) <= 1:
        return _distribute_measurements(mention, _share_lobes(one_sided, mention.locations), mention.measurements)
    degrees = [modifier for modifier in mention.modifiers if modifier in DEGREES]
    sides = [own.side for own in one_sided]
    if len(degrees) == 2 and sides in ([Side.LEFT, Side.RIGHT], [Side.RIGHT, Side.LEFT]) and finding != "nodule":
        shared = [modifier for modifier in mention.modifiers if modifier not in DEGREES]
        return [
            replace(mention, locations=[own], measurements=[], modifiers=[degree, *shared], is_part=True)
            for own, degree in zip(one_sided, degrees, strict=True)
        ]
    return [mention]


def _share_lobes(one_sided: Sequence[ParsedLocation], locations: Sequence[ParsedLocation]) -> list[ParsedLocation]:
    """Give each side its lobe of "both lower lobes, 8 mm on the left and 5 mm on the right"."""
    shared_lobes = [lobe for location in locations if location.side is Side.BILATERAL for lobe in location.lobes]
    completed = []
    for location in one_sided:
        lobes = location.lobes or tuple(lobe for lobe in shared_lobes if lobe.side is location.side)
        completed.append(replace(location, lobes=lobes, names=tuple(lobe.phrase for lobe in lobes) or location.names))
    return completed


def _split_uptake_mention(mention: Mention) -> list[Mention]:
    locations = _split_by_name(mention.locations)
    if len(locations) > 1 and mention.assertion is not Assertion.ABSENT:
        is_from_heading = not any(token in mention.tokens for location in locations for token in location.tokens)
        locations = [ParsedLocation()] if is_from_heading else locations  # "Abdomen and pelvis:" means either.
    suv_count = sum(own.is_suv and not own.is_prior and own.token.value == "suv_max" for own in mention.measurements)
    if len(locations) == 1 < suv_count:
        locations *= suv_count
    return _distribute_measurements(mention, locations, mention.measurements)


def _split_by_name(locations: Sequence[ParsedLocation]) -> list[ParsedLocation]:
    merged = merge_locations(locations)
    parts = []
    for name in merged.names:
        source = next(location for location in locations if name in location.names)
        lobes = tuple(lobe for lobe in source.lobes if lobe.phrase == name)
        parts.append(replace(source, side=get_location_side(name) or source.side, lobes=lobes, names=(name,)))
    if len(parts) == 1:
        return [replace(parts[0], side=parts[0].side or merged.side, tokens=merged.tokens)]
    return parts or [merged]


def _distribute_measurements(
    mention: Mention, locations: Sequence[ParsedLocation], measurements: Sequence[Measurement]
) -> list[Mention]:
    """Return a mention per location. Measurements pair with the locations in order if they are equally many."""
    if len(locations) == 1:
        return [replace(mention, locations=list(locations))]
    shares: list[list[Measurement]] = [[] for _ in locations]
    for is_suv in (False, True):
        own_measurements = [own for own in measurements if own.is_suv == is_suv]
        is_paired = sum(not own.is_prior for own in own_measurements) == len(locations)
        index = -1
        for measurement in own_measurements:
            index += not measurement.is_prior
            if is_paired:
                shares[max(index, 0)].append(measurement)
            else:  # The sentence does not say which location has which value.
                for share in shares:
                    share.append(measurement.to_upper_bound(own_measurements))
    return [
        replace(mention, locations=[location], measurements=list(dict.fromkeys(share)), is_part=True)
        for location, share in zip(locations, shares, strict=True)
    ]
