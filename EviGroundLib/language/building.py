"""Builds the claim of one mention of a finding."""

from dataclasses import dataclass
from functools import cached_property

from EviGroundLib.core.claims import (
    ABNORMALITY,
    DEGREES,
    IN_SCOPE,
    ZONES,
    Assertion,
    Claim,
    Comparator,
    Span,
    SpanRole,
    StatedMeasurement,
)
from EviGroundLib.core.locations import Side
from EviGroundLib.language.attributes import (
    find_uninterpreted_text,
    get_count,
    get_image_reference,
    get_largest_lobe,
    get_location_modifiers,
    get_segments,
)
from EviGroundLib.language.categories import STATE_FINDINGS, get_default_location
from EviGroundLib.language.classification import get_claim_location
from EviGroundLib.language.location_parsing import ParsedLocation, merge_locations
from EviGroundLib.language.measurements import (
    SIZE_WORD_LIMITS_MM,
    Measurement,
    combine_diameters,
    convert_measurements,
    convert_size_word,
    find_first_suv,
    find_largest_size,
)
from EviGroundLib.language.phrases import Phrase
from EviGroundLib.language.tokens import Token, Tokens, contains_token, get_last_token

_ASSERTIONS = {"absent": Assertion.ABSENT, "resolved": Assertion.ABSENT, "uncertain": Assertion.UNCERTAIN}
_LARGER_SIDES = {"left_larger": Side.LEFT, "right_larger": Side.RIGHT}
_PLURAL_MODIFIERS = ("multiple", "diffuse", "patchy")
_CONVERTED_MODIFIERS = frozenset(
    {*SIZE_WORD_LIMITS_MM, *_LARGER_SIDES, "single", "numerous", "innumerable", "collapse"}
)
_NORMAL_STATEMENT_MODIFIERS = frozenset({"other", "acute", "significant", "focal", "new", "suspicious", *ZONES})
_COUNTABLE_FINDINGS = ("nodule", "mass", "lesion", "neoplasm", "metastasis", "lymph_node", "cyst", "bulla", "uptake")
_COLLAPSE_CATEGORIES = ("atelectasis", "consolidation", "opacity")
_MAX_SPAN_GAP = 2  # Characters between two words of one span.


@dataclass(frozen=True)
class Mention:
    """A finding in a sentence, with everything that the sentence says about it."""

    phrase: Phrase
    tokens: Tokens
    """The phrase's tokens, after those of a nonspecific finding that it names."""
    trigger: Token
    locations: list[ParsedLocation]
    measurements: list[Measurement]
    modifiers: list[str]
    sentence_findings: list[str]
    subject: str | None
    """The affirmed finding that this one is a predicate of, as the nodule is in "nodule without uptake"."""
    is_part: bool = False
    """Whether it is one of several mentions that a plural finding was split into."""

    @property
    def assertion(self) -> Assertion:
        return _ASSERTIONS.get(self.trigger.value, Assertion.PRESENT)

    @cached_property
    def location(self) -> ParsedLocation:
        return merge_locations(self.locations)


def build_claim(text: str, category: str, mention: Mention) -> Claim:
    """Return the claim of `mention`, a finding of `category` in the sentence `text`."""
    phrase = mention.phrase
    location = mention.location
    is_affirmed = mention.assertion is not Assertion.ABSENT
    is_plural = phrase.head.is_plural or any(modifier in _PLURAL_MODIFIERS for modifier in mention.modifiers)
    is_plural &= not (
        mention.is_part and mention.measurements and mention.measurements[0].comparator is Comparator.EQUAL
    )
    stated = _get_stated_measurements(category, mention, is_plural)
    size = find_largest_size(stated)
    is_lower_bound = size is not None and size.comparator is Comparator.GREATER_THAN
    is_counted = is_affirmed and phrase.head.value in _COUNTABLE_FINDINGS and not mention.is_part
    is_pleural = get_default_location(category) == "pleura"
    larger_side = next((_LARGER_SIDES[name] for name in mention.modifiers if name in _LARGER_SIDES), None)
    return Claim(
        category=category,
        assertion=mention.assertion,
        side=location.side,
        lobes=() if is_pleural else location.lobes,
        size_mm=size.value if size and not is_lower_bound else None,
        multiple=is_plural,
        modifiers=_get_claim_modifiers(category, mention, size),
        spans=_build_spans(mention),
        min_size_mm=size.value if size and is_lower_bound else None,
        location=get_claim_location(category, phrase, location),
        suv=find_first_suv(stated),
        stated_measurements=tuple(stated),
        count=get_count(phrase, mention.tokens, mention.modifiers) if is_counted else None,
        segments=() if is_pleural else get_segments(location),
        larger_side=larger_side if location.side is Side.BILATERAL else None,
        largest_lobe=get_largest_lobe(mention.tokens) if is_plural and not location.organ else None,
        image_reference=None if mention.is_part else get_image_reference(mention.tokens),
        uninterpreted=find_uninterpreted_text(text, phrase, location),
    )


def _get_stated_measurements(category: str, mention: Mention, is_plural: bool) -> list[StatedMeasurement]:
    measurements = mention.measurements
    if mention.trigger.value == "resolved":
        measurements = [measurement._replace(is_prior=True) for measurement in measurements]
    stated = combine_diameters(convert_measurements(measurements, category, is_plural), is_plural)
    if mention.phrase.head.value in _COUNTABLE_FINDINGS and not find_largest_size(stated):
        stated += convert_size_word(mention.modifiers)
    return stated


def _get_claim_modifiers(category: str, mention: Mention, size: StatedMeasurement | None) -> tuple[str, ...]:
    finding = mention.phrase.head.value
    modifiers = [modifier for modifier in mention.modifiers if modifier not in _CONVERTED_MODIFIERS]
    if category not in _COLLAPSE_CATEGORIES:
        modifiers = [modifier for modifier in modifiers if modifier not in ("partial", "complete")]
    if category == ABNORMALITY or finding in STATE_FINDINGS:
        modifiers = [modifier for modifier in modifiers if modifier in _NORMAL_STATEMENT_MODIFIERS]
    if category in IN_SCOPE:
        own_locations = [location for location in mention.locations if not location.is_landmark]
        modifiers += get_location_modifiers(category, merge_locations(own_locations))
        if "basal" in modifiers and "pleural" in modifiers:
            modifiers.remove("pleural")  # The costophrenic angle is a zone of the lung.
        modifiers += ["basal"] if contains_token(mention.tokens, "organ", "diaphragm") else []
        modifiers += ["lobar"] if _is_lobar_collapse(mention) else []
        modifiers += ["any_size"] if finding in ("lesion", "neoplasm", "metastasis") else []
        modifiers += ["suspicious"] if finding in ("neoplasm", "metastasis") else []
    if finding in ("size", "mention"):
        modifiers.append("measurement_only")
    if category == "valve_size":
        modifiers = [f"{size.value:g}"] if size else []
    if mention.trigger.value == "resolved":
        modifiers.append("resolved")
    if size and size.comparator is Comparator.LESS_THAN:
        modifiers.append("size_bound")
    return tuple(dict.fromkeys(modifiers))


def _is_lobar_collapse(mention: Mention) -> bool:
    is_limited = any(
        name in mention.modifiers for name in ("partial", "complete", "segmental", "subsegmental", *DEGREES, *ZONES)
    )
    has_segment = contains_token(mention.tokens, "segment") or contains_token(
        mention.tokens, "preposition", "in", "within"
    )
    return "collapse" in mention.modifiers and bool(mention.location.lobes) and not is_limited and not has_segment


def _build_spans(mention: Mention) -> tuple[Span, ...]:
    """Return the spans in order, with neighboring words of one role joined. Tokens from headings have none."""
    phrase = mention.phrase
    roles: list[tuple[Token, SpanRole]] = [(phrase.head, "finding"), (mention.trigger, "cue")]
    for token in mention.location.tokens:
        is_in_name = token.matches("site", "pleura") and token == get_last_token(phrase.before)
        roles.append((token, "finding" if is_in_name else "location"))
    roles += [(own.token, "size") for own in mention.measurements if not own.is_prior and not own.is_distance]
    spans: list[Span] = []
    for start, end, role in sorted((token.start, token.end, role) for token, role in roles if token.end):
        if spans and spans[-1].role == role and start - spans[-1].end <= _MAX_SPAN_GAP:
            spans[-1] = Span(spans[-1].start, max(end, spans[-1].end), role)
        elif not spans or start >= spans[-1].end:
            spans.append(Span(start, end, role))
    return tuple(spans)
