"""Reads a report into sentences, each with its section, location and claims."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise

from EviGroundLib.core.claims import FOLLOW_UP, HEADER_SECTION, LUNG_RADS, Assertion, Claim, Sentence
from EviGroundLib.errors import InputError
from EviGroundLib.language.attributes import get_image_reference
from EviGroundLib.language.categories import FOCAL_FINDINGS, STATE_FINDINGS, get_default_location
from EviGroundLib.language.context import ReportContext
from EviGroundLib.language.continuation import (
    Antecedent,
    apply_continuation,
    find_antecedent,
    get_continuation_tokens,
    resolve_contralateral,
    resolve_texture,
    restore_elided_finding,
)
from EviGroundLib.language.disambiguation import disambiguate_tokens
from EviGroundLib.language.extraction import extract_claims
from EviGroundLib.language.guidelines import extract_guideline_claims
from EviGroundLib.language.header import is_header_text
from EviGroundLib.language.headings import NON_FINDING_SECTIONS, split_section_title
from EviGroundLib.language.limits import check_text
from EviGroundLib.language.location_parsing import ParsedLocation, parse_locations
from EviGroundLib.language.locations import get_common_location
from EviGroundLib.language.sections import TextUnit, split_report
from EviGroundLib.language.tokens import SENTENCE_CACHE_SIZE, Token, Tokens, contains_kind, contains_token, tokenize

MAX_TOKENS = 200
"""A sentence is parsed in chunks of this many tokens, which keeps the time linear in its length."""


def read_report(text: str) -> tuple[Sentence, ...]:
    """Split a report into sentences and read the claims of each.

    Args:
        text: The whole report, in English.

    Raises:
        InputError: If `text` is empty, too long or not in English.
    """
    check_text(text)
    sentences = tuple(sentence for sentence, _ in parse_report(text))
    if not sentences:
        raise InputError("The report is empty but for headings. Give a report with at least one sentence.")
    return sentences


def read_sentence(text: str, section: str | None = None) -> Sentence:
    """Read one typed or edited sentence without splitting it.

    Args:
        text: The sentence.
        section: Its section, such as "impression". A title at the start of `text` takes precedence.

    Raises:
        InputError: If `text` is empty, too long or not in English.
    """
    check_text(text)
    text = text.strip()
    title, _ = split_section_title(text)
    section = title.removeprefix("other_") if title else section
    if is_header_text(text):
        section = HEADER_SECTION
    sentence, _ = _parse_sentence(text, tokenize(text), section, ParsedLocation())
    return sentence


def parse_report(text: str) -> list[tuple[Sentence, int]]:
    """Return each sentence of `text` with its start offset. Unlike `read_report`, it accepts empty or foreign text."""
    parser = _ReportParser()
    starts = [unit.start for unit in split_report(text) if parser.add_unit(unit)]
    return list(zip(parser.sentences, starts, strict=True))


def remove_header(text: str) -> str:
    """Return the report `text` without its letterhead, patient identifiers and signatures."""
    units = split_report(text)
    boundaries = [*(unit.outer_start for unit in units), len(text)]
    ranges = zip(units, pairwise(boundaries), strict=True)
    return "".join(text[start:end] for unit, (start, end) in ranges if unit.section != HEADER_SECTION).strip()


def is_plain_statement(text: str) -> bool:
    """Return whether a sentence has no negation, doubt, advice or statement of normality."""
    tokens = tokenize(text)
    is_qualified = contains_kind(tokens, "forward_trigger", "backward_trigger", "not")
    return not is_qualified and not contains_token(tokens, "finding", *STATE_FINDINGS)


@dataclass(slots=True)
class _ReportParser:
    """Parses the units of one report in order."""

    sentences: list[Sentence] = field(default_factory=list)
    context: ReportContext = field(default_factory=ReportContext)
    antecedent: Antecedent | None = None
    previous_location: str | None = None

    def add_unit(self, unit: TextUnit) -> bool:
        """Parse `unit` and return whether it is a sentence."""
        self.context.begin_unit(unit)
        if unit.title or unit.is_heading or (unit.starts_paragraph and unit.paragraph.follows_blank_line):
            self.antecedent = None
        if unit.title or unit.starts_paragraph:
            self.previous_location = None
        if not unit.text or (unit.is_heading and unit.section != HEADER_SECTION):
            return False
        if unit.section in NON_FINDING_SECTIONS:
            self.sentences.append(_parse_sentence(unit.text, unit.tokens, unit.section, ParsedLocation())[0])
            return True
        if not self._add_continuation(unit):
            self._add_statement(unit)
        self.previous_location = self.sentences[-1].location or self.previous_location
        self.context.end_sentence(unit)
        return True

    def _add_continuation(self, unit: TextUnit) -> bool:
        antecedent = self.antecedent
        is_list_item = self.context.heading_finding is not None and unit.starts_paragraph and not unit.paragraph.indent
        if antecedent is None or is_list_item or len(unit.tokens) > MAX_TOKENS:
            return False
        unit = replace(unit, tokens=resolve_texture(unit.tokens, antecedent))
        description = get_continuation_tokens(unit, antecedent)
        if description is None:
            return False
        earlier = self.sentences[antecedent.sentence_index]
        claims = list(earlier.claims)
        claim = apply_continuation(claims[antecedent.claim_index], antecedent, unit.text, description)
        claims[antecedent.claim_index] = claim
        location = _get_claims_location(claims) or earlier.location
        self.sentences[antecedent.sentence_index] = replace(earlier, claims=tuple(claims), location=location)
        sentence, _ = _parse_sentence(unit.text, unit.tokens, unit.section, antecedent.location)
        own_claims = tuple(
            own
            for own in sentence.claims
            if own.category not in (claim.category, *FOCAL_FINDINGS) or own.assertion is Assertion.ABSENT
        )
        self.sentences.append(replace(sentence, claims=own_claims, location=claim.location or sentence.location))
        return True

    def _add_statement(self, unit: TextUnit) -> None:
        location = self.context.get_location(unit.tokens)
        tokens = _complete_list_item(unit.tokens, self.context.heading_finding, location)
        if self.antecedent:
            tokens = restore_elided_finding(tokens, self.antecedent)
        sentence, resolved_tokens = _parse_sentence(unit.text, tokens, unit.section, location)
        if sentence.location is None and _is_description(resolved_tokens):
            sentence = replace(sentence, location=self.previous_location)
        if self.antecedent:
            sentence = replace(
                sentence, claims=tuple(resolve_contralateral(own, self.antecedent) for own in sentence.claims)
            )
        self.antecedent = find_antecedent(sentence, len(self.sentences), resolved_tokens[-MAX_TOKENS:])
        self.sentences.append(sentence)


def _complete_list_item(tokens: Tokens, heading_finding: Token | None, heading: ParsedLocation) -> Tokens:
    """Prepend the finding that a line such as "RML: 4 mm" or "Area: 450 mm²" leaves to its heading."""
    is_texture = contains_token(tokens, "finding", "ground_glass") and not contains_token(tokens, "preposition")
    if contains_token(tokens, "finding") and not (heading_finding and is_texture):
        return tokens
    if heading_finding and contains_kind(tokens, "measurement", "side", "level", "forward_trigger", "backward_trigger"):
        return [heading_finding, Token("conjunction", "colon"), *tokens]
    if heading.organ and contains_token(tokens, "measurement") and not contains_token(tokens, "organ"):
        return [Token("finding", "size"), Token("conjunction", "colon"), *tokens]
    return tokens


def _parse_sentence(text: str, tokens: Tokens, section: str | None, heading: ParsedLocation) -> tuple[Sentence, Tokens]:
    """Return the sentence with its disambiguated tokens."""
    return _parse_cached_sentence(text, tuple(tokens), section, replace(heading, tokens=tuple(heading.tokens)))


@lru_cache(maxsize=SENTENCE_CACHE_SIZE)
def _parse_cached_sentence(
    text: str, tokens: Tokens, section: str | None, heading: ParsedLocation
) -> tuple[Sentence, Tokens]:
    section_key = (section or "").lower()
    if section_key in NON_FINDING_SECTIONS:
        advice = extract_guideline_claims(text, tokens) if section_key == "recommendation" else []
        return Sentence(text=text, section=section, claims=tuple(advice)), ()
    claims: list[Claim] = []
    resolved_tokens: list[Token] = []
    for start in range(0, len(tokens), MAX_TOKENS):
        chunk = disambiguate_tokens(tokens[start : start + MAX_TOKENS], heading.organ)
        claims += extract_claims(text, chunk, heading)
        resolved_tokens += chunk
    sentence = Sentence(
        text=text,
        section=section,
        claims=(*claims, *extract_guideline_claims(text, tokens)),
        location=_get_claims_location(claims) or _get_named_location(resolved_tokens[:MAX_TOKENS], heading),
        image_reference=get_image_reference(resolved_tokens[:MAX_TOKENS]),
    )
    return sentence, tuple(resolved_tokens)


def _get_claims_location(claims: list[Claim]) -> str | None:
    """Return the location of the first affirmed claim that has one, else of the first negated one."""
    located = [claim for claim in claims if claim.location and claim.category not in (LUNG_RADS, FOLLOW_UP)]
    affirmed = [claim for claim in located if claim.assertion is not Assertion.ABSENT]
    return (affirmed or located)[0].location if located else None


def _get_named_location(tokens: Tokens, heading: ParsedLocation) -> str | None:
    """Return the first location that a sentence without a located claim names, else that of its heading."""
    stated = [name for location in parse_locations(tokens, prefers_lungs=False) for name in location.names]
    implied = [
        token.location or get_default_location(token.value)
        for token in tokens
        if token.location or token.kind == "finding"
    ]
    specific = [name for name in (*stated, *implied) if name and name != "chest"]
    if specific:
        return specific[0]
    return get_common_location(heading.names[:1] or stated)


def _is_description(tokens: Tokens) -> bool:
    """Return whether a sentence describes something, so that it continues the location of the previous one."""
    is_advice = any(token.value == "hypothetical" for token in tokens)
    has_description = contains_kind(tokens, "finding", "modifier", "anaphor", "measurement", "side")
    return not is_advice and (has_description or contains_token(tokens, "word", "aspect"))
