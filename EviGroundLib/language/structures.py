"""Turns statements about the size or state of a structure into findings, and changes of a lesion into modifiers."""

from EviGroundLib.language.categories import FOCAL_FINDINGS, STATE_FINDINGS, find_located_category
from EviGroundLib.language.quantities import SUV_QUANTITIES
from EviGroundLib.language.tokens import (
    Token,
    Tokens,
    build_organ_token,
    contains_kind,
    contains_token,
    find_token,
    get_last_token,
    get_token,
    take_after_last,
    take_until,
)

_STRUCTURE_FINDINGS = (*STATE_FINDINGS, "size", "mention", "enlargement", "calcification")
_INTERVAL_MODIFIERS = {"increase": "growing", "enlarged": "growing", "decrease": "shrinking"}


def resolve_changes(tokens: Tokens) -> list[Token]:
    """Return the tokens with each `change` token resolved, and without the `aspect` tokens that decide it."""
    resolved: list[Token] = []
    for index, token in enumerate(tokens):
        if token.kind == "aspect":
            if token.location:
                resolved.append(build_organ_token(token, token.location))  # "cardiothoracic ratio"
            elif token.value != "size":
                resolved.append(token.retag("word", "aspect"))
        elif token.kind == "change":
            resolved += _resolve_change(token, tokens[:index], tokens[index + 1 :])
        elif token.matches("finding", "normal"):
            resolved.append(_resolve_normal(token, tokens[:index], tokens[index + 1 :]))
        else:
            resolved.append(token)
    return resolved


def _resolve_normal(token: Token, before: Tokens, after: Tokens) -> Token:
    predicate = take_until(after, "terminator", "verb", "forward_trigger", "finding")
    if get_token(after, len(predicate)).matches("finding", "uptake") and not contains_token(predicate, "conjunction"):
        return token.retag("modifier", "physiological")
    subject = take_after_last(before, "terminator", "finding")
    # "normal heart size" and "normal in course and caliber"
    properties = [*take_until(predicate, "conjunction"), *take_until(predicate, "organ", "site")]
    is_about_size = contains_token([*subject, *properties], "aspect", "size")
    return token.retag("finding", "normal_size") if is_about_size else token


def _resolve_change(token: Token, before: Tokens, after: Tokens) -> list[Token]:
    if (
        token.value == "enlarged"
        and get_last_token(before).kind == "measurement"
        and not contains_token(after, "finding")
    ):
        return []  # "40 mm wide"
    clause = take_after_last(before, "terminator")
    rest = _take_noun_phrase(after)
    noun = find_token(rest, "finding")
    earlier = find_token(reversed(clause), "finding")
    since_finding = take_after_last(clause, "finding")
    has_own_subject = contains_token(since_finding, "conjunction", "and") and contains_token(
        take_until(take_after_last(since_finding, "conjunction"), "preposition"), "organ"
    )
    is_adjective = noun.kind == "finding" and not contains_token(rest[: rest.index(noun)], "preposition")
    if is_adjective or (noun.kind == "finding" and not earlier.value):
        subject = noun
    elif earlier.value not in ("", *_STRUCTURE_FINDINGS) and not has_own_subject:
        subject = earlier
    else:
        return _resolve_structure_change(token, [*since_finding, *rest])
    if subject.value == "lymph_node" and token.value == "enlarged":
        return [token.retag("modifier", "enlarged")]
    if is_adjective and subject.value not in (*FOCAL_FINDINGS, "pleural_effusion"):
        return []  # "Increased uptake" and "increased opacity" describe an intensity.
    return [token.retag("modifier", _INTERVAL_MODIFIERS[token.value])]


def _take_noun_phrase(after: Tokens) -> Tokens:
    """Return the tokens up to the next conjunction, other than one within "mediastinal and hilar nodes"."""
    adjectives = take_until(
        after, "finding", "terminator", "verb", "cause", "relation", "preposition", "word", "article"
    )
    if adjectives and adjectives[0].kind != "conjunction" and get_token(after, len(adjectives)).value == "lymph_node":
        return after[: len(adjectives) + 1]
    return take_until(after, "terminator", "conjunction", "verb", "cause", "relation")


def _resolve_structure_change(token: Token, context: Tokens) -> list[Token]:
    if token.value == "enlarged" or (token.value == "increase" and contains_token(context, "aspect", "size")):
        is_located = any(other.location for other in context)
        if is_located or token.value == "enlarged":
            return [token.retag("finding", "enlargement")]
    if not contains_kind(context, "organ", "site"):
        return [token.retag("modifier", _INTERVAL_MODIFIERS[token.value])]
    return [token.retag("word")]


def insert_implicit_findings(tokens: Tokens) -> list[Token]:
    """Return the tokens with a finding after each measured structure, and in each clause that only states uptake."""
    result: list[Token] = []
    for index, token in enumerate(tokens):
        after = tokens[index + 1 :]
        if _implies_uptake(token) and not _has_finding_in_clause(result, after):
            result.append(token.retag("finding", "uptake")._replace(numbers=()))
        if token.value == "label" and get_last_token(result).matches("finding", "size", "mention"):
            token = token.retag("verb", "colon")
        if _is_unknown_lung_lesion(tokens, index):
            token = token.retag("finding", "lesion")
        result.append(token)
        if token.kind == "organ" and token.location:
            finding = _find_structure_finding(token, result[:-1], after)
            if finding:
                result.append(token._replace(kind="finding", value=finding, location="", is_plural=False))
    return result


def _is_unknown_lung_lesion(tokens: Tokens, index: int) -> bool:
    """Return whether the token is the noun of "a 9 mm spot in the left lung", in a sentence without a finding."""
    if tokens[index].kind != "word" or not get_token(tokens, index - 1).matches("measurement", "length"):
        return False
    is_located = get_token(tokens, index + 1).kind == "preposition" and contains_token(tokens, "site")
    return is_located and not contains_kind(tokens, "finding", "organ")


def _implies_uptake(token: Token) -> bool:
    return token.matches("measurement", *SUV_QUANTITIES) or token.matches("modifier", "avid", "non_avid")


def _has_finding_in_clause(before: Tokens, after: Tokens) -> bool:
    clause = [*take_after_last(before, "terminator"), *take_until(after, "terminator")]
    return any(token.kind == "finding" and token.value not in STATE_FINDINGS for token in clause)


def _find_structure_finding(organ: Token, before: Tokens, after: Tokens) -> str | None:
    """Return "size", "lesion" or "mention" if `organ` is the subject of a statement that names no finding."""
    opening = take_after_last(before, "terminator", "conjunction")
    rest = _take_statement(after)
    if contains_kind(opening, "finding", "relation") or get_token(after, 0).kind == "organ":
        return None
    noun_phrase = take_until(rest, "relation")
    if contains_token(noun_phrase, "finding") and not _measures_before_finding(noun_phrase):
        return None
    earlier = find_token(reversed(take_after_last(before, "terminator")), "finding")
    has_verb = get_token(after, 0).kind == "verb"
    if earlier.value not in ("", *_STRUCTURE_FINDINGS) and not has_verb:
        return None
    has_unknown_noun = get_token(after, 0).matches("word", "plain")
    if _contains_size(opening):
        has_unknown_noun |= contains_token(take_after_last(opening, "measurement"), "word", "plain")
        return "lesion" if has_unknown_noun else "size"  # "A 15 mm adrenal adenoma" is not the gland's size.
    if _contains_size(rest):
        if contains_token(take_until(rest, "relation"), "organ") and get_token(after, 0).value == "label":
            return None
        has_unknown_noun |= contains_token(take_until(rest, "measurement"), "article")
        return "lesion" if has_unknown_noun and contains_token(rest, "measurement", "length") else "size"
    continues_location_list = bool(earlier.value) and not has_verb
    if continues_location_list or get_last_token(opening).kind == "preposition":
        return None
    is_whole_clause = not contains_token(take_until(after, "terminator"), "finding")
    return "mention" if is_whole_clause and find_located_category("mention", organ.location) else None


def _contains_size(tokens: Tokens) -> bool:
    return any(token.kind == "measurement" and token.value not in (*SUV_QUANTITIES, "unrelated") for token in tokens)


def _measures_before_finding(tokens: Tokens) -> bool:
    """Return whether a measurement is the predicate, as in "is 24 mm for a valve"."""
    first_part = take_until(tokens, "finding")
    return get_token(tokens, 0).kind == "verb" and contains_token(take_until(first_part, "article"), "measurement")


def _take_statement(after: Tokens) -> Tokens:
    """Return the tokens up to the next finding's or structure's own conjunct."""
    clause = take_until(after, "terminator")
    if contains_token(clause, "finding") or contains_token(take_until(clause, "measurement"), "organ"):
        return take_until(after[1:] if get_token(after, 0).value == "label" else after, "conjunction", "terminator")
    return take_until(after[1:], "terminator") if get_token(after, 0).value == "label" else clause
