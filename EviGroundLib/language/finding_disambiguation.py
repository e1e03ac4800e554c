"""Resolves the finding words that only describe, explain or label another finding."""

from collections.abc import Callable
from typing import NamedTuple

from EviGroundLib.language.categories import FOCAL_FINDINGS, STATE_FINDINGS
from EviGroundLib.language.locations import is_location_within
from EviGroundLib.language.tokens import (
    Token,
    TokenKind,
    Tokens,
    contains_kind,
    contains_token,
    find_token,
    get_last_token,
    get_token,
    take_after_last,
    take_until,
)

_NONSPECIFIC_FINDINGS = ("sequela", "density", "lesion")
_TUMOR_DIAGNOSES = ("neoplasm", "metastasis")
_DIAGNOSES = (*_TUMOR_DIAGNOSES, "pneumonia", "infection", "lymph_node")
_NON_LESION_FINDINGS = ("", "uptake", *STATE_FINDINGS)
_NOUN_PHRASE_BOUNDARIES: tuple[TokenKind, ...] = (
    "conjunction", "terminator", "verb", "preposition", "cause", "forward_trigger", "relation",
)  # fmt: skip
_MAX_NOUN_DISTANCE = 4  # Tokens between an adjective and its noun.


class _Neighbors(NamedTuple):
    """The surroundings of a finding token."""

    clause: Tokens
    """The tokens before it in its clause."""
    earlier: Token
    """The previous finding in its clause."""
    between: Tokens
    """The tokens since `earlier`."""
    noun: Token
    """The finding that it may be an adjective of."""
    after: Tokens


def resolve_finding(token: Token, before: Tokens, after: Tokens) -> Token | None:
    """Return `token`, or what it is demoted to if it only describes another finding, as in "ground-glass nodule"."""
    if token.value in STATE_FINDINGS:
        return token.retag("finding", "state") if get_last_token(before).kind == "not" else token
    if _is_negated_group_label(token, after):
        return token.retag("organ", "nodal") if token.value == "lymph_node" else None
    if _is_redundant_label(token, after):
        return None
    clause = take_after_last(before, "terminator")
    neighbors = _Neighbors(
        clause=clause,
        earlier=find_token(reversed(clause), "finding"),
        between=take_after_last(clause, "finding"),
        noun=find_token(take_until(after, *_NOUN_PHRASE_BOUNDARIES)[:_MAX_NOUN_DISTANCE], "finding"),
        after=after,
    )
    rule = _RULES.get(token.value)
    resolved = rule(token, neighbors) if rule else token
    return None if resolved is token and _is_redundant(token, neighbors) else resolved


def _is_negated_group_label(token: Token, after: Tokens) -> bool:
    """Return whether a plural only labels a negation or a normal statement: "Lymph nodes: no abnormal uptake"."""
    if not token.is_plural or not get_token(after, 0).matches("conjunction", "colon"):
        return False
    is_negated = get_token(after, 1).matches("forward_trigger", "absent") and contains_token(after, "finding")
    return is_negated or get_token(after, 1).matches("finding", "normal", "normal_size")


def _is_redundant_label(token: Token, after: Tokens) -> bool:
    """Return whether the finding only labels a statement that names it again: "Nodule 1: solid nodule"."""
    label_rest = take_until(after, "conjunction")
    if len(label_rest) > 1 or not get_token(after, len(label_rest)).matches("conjunction", "colon"):
        return False
    named = find_token(take_until(after, "terminator"), "finding").value
    return named == token.value or (named in FOCAL_FINDINGS and token.value in FOCAL_FINDINGS)


def _is_redundant(token: Token, neighbors: _Neighbors) -> bool:
    """Return whether an adjacent finding already names this one: "sequela fibrosis", "the largest nodule"."""
    noun = neighbors.noun.value
    earlier = neighbors.earlier.value
    is_nonspecific = token.value in _NONSPECIFIC_FINDINGS
    is_noun_specific = noun not in (*_NON_LESION_FINDINGS, *_NONSPECIFIC_FINDINGS, "opacity")
    if token.value == noun or (is_noun_specific and (is_nonspecific or token.value in _TUMOR_DIAGNOSES)):
        return True
    if is_nonspecific and not neighbors.between and earlier not in _NON_LESION_FINDINGS:
        return True
    return earlier == token.value and contains_token(neighbors.between[-2:], "anaphor", "largest")


def _resolve_ground_glass(token: Token, neighbors: _Neighbors) -> Token | None:
    following = get_token(neighbors.after, 0)
    if contains_token([*neighbors.clause, *neighbors.after], "finding", "nodule", "mass"):
        if following.matches("word", "halo"):
            return None  # A halo does not change the lesion's own texture.
        if following.matches("word", "component"):
            return token.retag("modifier", "part_solid")
    return token.retag("modifier", "ground_glass") if _is_texture(token, neighbors) else token


def _is_texture(token: Token, neighbors: _Neighbors) -> bool:
    between = neighbors.between
    if neighbors.noun.value in ("nodule", "mass"):
        return True
    if neighbors.earlier.value != "nodule" or token.is_plural or contains_token(between, "modifier", "adjacent"):
        return False
    if contains_kind(between, "forward_trigger", "relation") or contains_token(between, "conjunction", "and", "or"):
        return False
    is_attribute_list = contains_token(between, "verb", "colon")
    return is_attribute_list or not contains_token(between, "conjunction", "comma")


def _resolve_atelectasis(token: Token, neighbors: _Neighbors) -> Token:
    """The collapse of a vertebra is a fracture."""
    clause = [*neighbors.clause, *take_until(neighbors.after, "terminator")]
    locations = [other.location for other in clause if other.kind == "organ" and other.location]
    is_pulmonary = contains_kind(clause, "site", "level", "relation") or contains_token(clause, "modifier", "adjacent")
    is_vertebral = any(is_location_within(location, "spine") for location in locations)
    return token.retag("finding", "fracture") if is_vertebral and not is_pulmonary else token


def _resolve_calcification(token: Token, neighbors: _Neighbors) -> Token:
    """Calcification is a finding of a vessel or a valve, and a texture of a lesion."""
    if _is_followed_by_lesion(neighbors.after):
        return token.retag("word", "attribute")
    own_phrase = [
        *take_after_last(neighbors.between, "conjunction"),
        *take_until(neighbors.after, "conjunction", "terminator"),
    ]
    if neighbors.earlier.value in (*FOCAL_FINDINGS, "lymph_node") and not contains_token(own_phrase, "organ"):
        return token.retag("modifier", "partly_calcified")
    return token


def _resolve_enlargement(token: Token, neighbors: _Neighbors) -> Token | None:
    """Enlargement is a finding of a structure, and an attribute of a node or a lesion."""
    if neighbors.earlier.value == "lymph_node":
        return token.retag("modifier", "enlarged")
    if not _is_followed_by_lesion(neighbors.after):
        return token
    is_negated = get_last_token(neighbors.clause).kind == "forward_trigger"
    return token.retag("word", "attribute") if is_negated else token.retag("modifier", "growing")


def _is_followed_by_lesion(after: Tokens) -> bool:
    """Return whether the text continues as in "within the nodule"."""
    noun = find_token(take_until(after, "conjunction", "terminator"), "finding")
    between = take_until(after, "finding")
    return noun.value in (*FOCAL_FINDINGS, "pleural_effusion") and contains_token(between, "preposition")


def _resolve_low_attenuation(token: Token, neighbors: _Neighbors) -> Token | None:
    """Low attenuation is a finding of an organ only if it does not describe a lesion."""
    is_adjective = bool(neighbors.noun.value) or get_token(neighbors.after, 0).kind == "word"
    return None if is_adjective or neighbors.earlier.value in FOCAL_FINDINGS else token


def _resolve_atherosclerosis(token: Token, neighbors: _Neighbors) -> Token | None:
    return None if neighbors.noun.value == "calcification" else token


def _resolve_density(token: Token, neighbors: _Neighbors) -> Token | None:
    """The density in "a nodule of soft-tissue density" is not a second finding."""
    is_own_item = contains_kind(neighbors.between, "conjunction", "relation")
    return None if neighbors.earlier.value in FOCAL_FINDINGS and not is_own_item else token


def _resolve_diagnosis(token: Token, neighbors: _Neighbors) -> Token:
    """A diagnosis after "suspicious for", ", likely" or a bracket only explains the previous finding."""
    between = neighbors.between
    opening = take_after_last(between, "conjunction")
    is_bracketed = get_token(between, len(between) - len(opening) - 1).matches("conjunction", "bracket")
    is_explanation = (
        contains_token(between, "cause")
        or contains_token(opening, "forward_trigger", "uncertain")
        or (is_bracketed and not contains_kind(opening, "verb", "article", "forward_trigger"))
    )
    if is_explanation and neighbors.earlier.value not in _NON_LESION_FINDINGS:
        return token.retag("word")._replace(location="")
    return token


_RULES: dict[str, Callable[[Token, _Neighbors], Token | None]] = {
    "ground_glass": _resolve_ground_glass,
    "atelectasis": _resolve_atelectasis,
    "calcification": _resolve_calcification,
    "enlargement": _resolve_enlargement,
    "low_attenuation": _resolve_low_attenuation,
    "atherosclerosis": _resolve_atherosclerosis,
    "density": _resolve_density,
    **dict.fromkeys(_DIAGNOSES, _resolve_diagnosis),
}
