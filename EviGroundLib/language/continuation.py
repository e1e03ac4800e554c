"""Carries the details of a sentence such as "It measures 6 mm." back to the finding that it describes."""

from dataclasses import dataclass, replace

from EviGroundLib.core.claims import UPTAKE, Assertion, Claim, Sentence
from EviGroundLib.core.locations import Side
from EviGroundLib.language.categories import FOCAL_FINDINGS, STATE_FINDINGS
from EviGroundLib.language.disambiguation import disambiguate_tokens
from EviGroundLib.language.extraction import extract_claims
from EviGroundLib.language.location_parsing import ParsedLocation
from EviGroundLib.language.locations import SIDES, get_location, get_sided_location
from EviGroundLib.language.merging import add_details
from EviGroundLib.language.sections import TextUnit
from EviGroundLib.language.tokens import Token, Tokens, contains_kind, contains_token, get_token, take_until
from EviGroundLib.language.vocabulary import get_organ_name

_DETAIL_KINDS = ("measurement", "quantity", "aspect", "image", "verb", "time", "change")
_MAX_LABEL_TOKENS = 3


@dataclass(frozen=True, slots=True)
class Antecedent:
    """The claim that a later sentence can refer to."""

    sentence_index: int
    claim_index: int
    head: Token
    location: ParsedLocation


def find_antecedent(sentence: Sentence, sentence_index: int, tokens: Tokens) -> Antecedent | None:
    """Return the sentence's last affirmed lesion, else its last affirmed claim. `tokens` are disambiguated."""
    heads = [token for token in tokens if token.kind == "finding" and token.value not in STATE_FINDINGS]
    candidates = []
    for claim_index, claim in enumerate(sentence.claims):
        head = _find_head(claim, heads)
        if head and claim.assertion is not Assertion.ABSENT and (claim.category != UPTAKE or head.value == UPTAKE):
            candidates.append(
                Antecedent(sentence_index, claim_index, head._replace(start=0, end=0), _get_location(claim))
            )
    lesions = [candidate for candidate in candidates if candidate.head.value in FOCAL_FINDINGS]
    return (lesions or candidates)[-1] if candidates else None


def _find_head(claim: Claim, heads: Tokens) -> Token | None:
    for head in heads:
        if any(span.role == "finding" and span.start <= head.start < span.end for span in claim.spans):
            return head
    return heads[0] if len(heads) == 1 else None


def _get_location(claim: Claim) -> ParsedLocation:
    names = (claim.location,) if claim.location else ()
    organs = [get_organ_name(name) for name in names if get_location(name).tissue not in ("lung", "pleura")]
    return ParsedLocation(
        side=claim.side, lobes=claim.lobes, organ=organs[0] if organs and not claim.in_scope else None, names=names
    )


def resolve_texture(tokens: Tokens, antecedent: Antecedent) -> Tokens:
    """Return the tokens with the "ground-glass" of "It is ground-glass" or "Density: ground-glass" as a modifier."""
    index = len(take_until(tokens, "finding"))
    finding = get_token(tokens, index)
    is_predicate = get_token(tokens, index - 1).value in ("be", "colon") and not contains_kind(tokens, "site", "level")
    if (
        antecedent.head.value in FOCAL_FINDINGS
        and finding.value == "ground_glass"
        and is_predicate
        and not finding.is_plural
    ):
        return [*tokens[:index], finding.retag("modifier", "ground_glass"), *tokens[index + 1 :]]
    return tokens


def get_continuation_tokens(unit: TextUnit, antecedent: Antecedent) -> Tokens | None:
    """Return the tokens of `unit` that describe the antecedent, or None if the sentence has a subject of its own."""
    tokens = unit.tokens
    first = get_token(tokens, 0)
    is_anaphor = first.matches("anaphor", "it", "largest")
    noun_index = int(is_anaphor)
    if _names_antecedent(get_token(tokens, noun_index), antecedent):
        has_own_location = contains_kind(tokens, "side", "level", "organ") and antecedent.location.is_stated
        if not (first.is_definite or is_anaphor) or (has_own_location and first.value != "largest"):
            return None
        return take_until([*tokens[:noun_index], *tokens[noun_index + 1 :]], "finding")
    description = take_until(tokens, "finding", "terminator")
    if is_anaphor:
        return None if get_token(tokens, 1).kind in ("finding", "organ") else description
    names_other_finding = any(token.kind == "finding" and token.value != UPTAKE for token in tokens)
    if names_other_finding or contains_token(tokens, "organ"):
        return None
    starts_with_location = bool(first.location) or first.kind in ("side", "level", "site")
    has_label = contains_token(tokens[:_MAX_LABEL_TOKENS], "conjunction", "colon") and not starts_with_location
    is_sub_item = unit.paragraph.is_bullet and unit.paragraph.indent > 0 and not contains_token(tokens, "verb")
    starts_with_detail = first.kind in _DETAIL_KINDS or first.matches("word", "aspect")
    return description if starts_with_detail or has_label or is_sub_item else None


def _names_antecedent(token: Token, antecedent: Antecedent) -> bool:
    synonyms = ("lesion",) if antecedent.head.value in FOCAL_FINDINGS else ()
    return token.matches("finding", antecedent.head.value, *synonyms)


def restore_elided_finding(tokens: Tokens, antecedent: Antecedent) -> Tokens:
    """Return the tokens with the antecedent's finding put back into "Another measures 8 mm" or "The first is"."""
    subject = take_until(tokens, "verb", "preposition", "conjunction")
    is_described = contains_kind(tokens, "measurement", "side", "level")
    if antecedent.head.value not in FOCAL_FINDINGS or contains_kind(tokens, "finding", "organ") or not is_described:
        return tokens
    has_ordinal = contains_token(subject, "word", "first") or contains_token(subject, "modifier", "other")
    if not has_ordinal and not contains_token(subject, "anaphor", "one"):
        return tokens
    is_group_member = antecedent.head.is_plural and get_token(subject, 0).is_definite
    adjectives = [
        token for token in subject if token.kind != "anaphor" and not (is_group_member and token.value == "other")
    ]
    return [*adjectives, antecedent.head._replace(is_plural=False), *tokens[len(subject) :]]


def resolve_contralateral(claim: Claim, antecedent: Antecedent) -> Claim:
    """Return `claim` on the side opposite the antecedent's, if it is "contralateral" and states no side."""
    if "contralateral" not in claim.modifiers or claim.side or antecedent.location.side not in SIDES:
        return claim
    side = Side(antecedent.location.side).opposite
    return replace(claim, side=side, location=claim.location and get_sided_location(claim.location, side))


def apply_continuation(claim: Claim, antecedent: Antecedent, text: str, tokens: Tokens) -> Claim:
    """Return `claim` with the details that `tokens`, from the sentence `text`, add to it."""
    restated_tokens = disambiguate_tokens([antecedent.head, Token("verb", "be"), *tokens])
    restated_claims = extract_claims(text, restated_tokens, antecedent.location)
    if not restated_claims or restated_claims[0].category != claim.category:
        return claim
    details = restated_claims[0]
    if "resolved" in details.modifiers:
        return replace(claim, assertion=Assertion.ABSENT, modifiers=(*claim.modifiers, "resolved"))
    if details.assertion is Assertion.ABSENT:
        return claim
    if contains_token(tokens, "anaphor", "largest"):
        details = replace(details, modifiers=())  # They describe only the largest lesion.
        if claim.side:
            return add_details(claim, details)
    located = replace(claim, side=details.side, lobes=details.lobes, location=details.location)
    return add_details(located if not claim.lobes else claim, details)
