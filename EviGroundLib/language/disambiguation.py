"""Resolves the tokens whose meaning depends on their neighbors."""

from collections.abc import Callable

from EviGroundLib.language.categories import FOCAL_FINDINGS, STATE_FINDINGS
from EviGroundLib.language.finding_disambiguation import resolve_finding
from EviGroundLib.language.quantities import SUV_QUANTITIES, bind_quantities
from EviGroundLib.language.structures import insert_implicit_findings, resolve_changes
from EviGroundLib.language.tokens import (
    Token,
    TokenKind,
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

LOCATION_KINDS: tuple[TokenKind, ...] = ("side", "level", "segment", "site", "organ")

_LEVELS = ("upper", "middle", "lower")
_SINUSES = "sinuses of Valsalva"
_HEPATIC_LOBES = ("left hepatic lobe", "right hepatic lobe")


def disambiguate_tokens(tokens: Tokens, context_organ: str | None = None) -> list[Token]:
    """Return the tokens with each ambiguous one resolved and the redundant ones removed.

    `context_organ` is the organ that the sentence's heading names.
    """
    tokens = resolve_changes(bind_quantities(_resolve_cervical(tokens, context_organ)))
    tokens = _resolve_levels(_resolve_segment_numbers(_resolve_sinus_names(tokens)))
    resolved: list[Token] = []
    for index, token in enumerate(tokens):
        rule = _RULES.get(token.kind)
        replacement = rule(token, resolved, tokens[index + 1 :]) if rule else token
        if replacement:
            resolved.append(replacement)
    return insert_implicit_findings(resolved)


def _resolve_cervical(tokens: Tokens, context_organ: str | None) -> Tokens:
    """Read an unsided "cervical mass" as uterine, and "cervical" otherwise as the neck."""
    if not contains_token(tokens, "organ", "cervical"):
        return tokens
    is_neck = (
        context_organ in ("neck", "head")
        or contains_token(tokens, "side")
        or contains_token(tokens, "organ", "neck", "head", "bone", "esophageal", "tracheal")
        or contains_token(tokens, "finding", "lymph_node", "lymphadenopathy")
    )
    is_uterine = not is_neck and contains_token(tokens, "finding", "mass", "neoplasm", "lesion")
    location = "uterus" if is_uterine else "neck"
    return [build_organ_token(token, location) if token.matches("organ", "cervical") else token for token in tokens]


def _resolve_sinus_names(tokens: Tokens) -> Tokens:
    """Read "left coronary" as a sinus under the label "Sinus of Valsalva:"."""
    is_sinus_list = get_token(tokens, 0).location == _SINUSES and get_token(tokens, 1).value == "colon"
    if not is_sinus_list or contains_token(tokens, "measurement", "height"):
        return tokens
    return [token._replace(location=_SINUSES) if token.location == "coronary arteries" else token for token in tokens]


def _resolve_segment_numbers(tokens: Tokens) -> Tokens:
    """Read "segment 6" as hepatic and "S1" as sacral, unless the sentence is about the lungs."""
    if not any(token.kind == "segment" and token.location for token in tokens):
        return tokens
    names_organ = any(token.location in ("liver", *_HEPATIC_LOBES) and token.kind == "organ" for token in tokens)
    has_other_organ = contains_token(tokens, "organ")
    is_pulmonary = contains_kind(tokens, "site", "level") or (contains_token(tokens, "side") and not has_other_organ)
    if is_pulmonary and not names_organ:
        return [token._replace(location="") if token.kind == "segment" else token for token in tokens]
    return [
        build_organ_token(token, token.location) if token.kind == "segment" and token.location else token
        for token in tokens
    ]


def _resolve_levels(tokens: Tokens) -> Tokens:
    """Resolve "upper" by the noun that ends its list: a lobe, a zone or neither. Likewise "anterior" and segments."""
    resolved: list[Token] = []
    noun = ""
    for token in reversed(tokens):
        if token.matches("level", *_LEVELS):
            if noun in ("zone", "zones", "lung", "paired"):
                token = token.retag("modifier", f"{token.value}_zone")
            elif noun not in ("lobe", "lobes"):
                token = token.retag("word")
        elif token.kind == "direction" or token.matches("modifier", "apical"):
            is_segment = noun == "segment" and get_last_token(resolved).kind == "conjunction"
            if is_segment:
                token = token.retag("segment", token.value)
            elif token.value in ("anterior", "posterior") and noun in ("lung", "paired"):
                token = token.retag("modifier", token.value)
            elif token.kind == "direction":
                token = token.retag("word")
            noun = noun if is_segment else ""
        elif token.matches("site", "lung"):
            noun = noun if noun in ("lobe", "lobes", "zone", "zones") else "lung"
        elif token.kind not in ("side", "conjunction"):
            noun = token.value if token.kind == "site" else token.kind
        resolved.append(token)
    return resolved[::-1]


def _resolve_side(token: Token, before: Tokens, after: Tokens) -> Token | None:
    following = get_token(after, 0)
    precedes_location = following.kind in LOCATION_KINDS or following.matches(
        "modifier", "basal", "apical", "perihilar", "upper_zone", "middle_zone", "lower_zone"
    )
    if token.value == "both":
        precedes_location |= following.kind in ("word", "modifier") and get_token(after, 1).kind == "site"
        return token.retag("side", "bilateral") if precedes_location else None
    if token.value.startswith("initial_"):
        precedes_location |= following.kind == "word" and get_token(after, 1).kind == "organ"
        is_side = precedes_location or following.kind == "finding"
        return token.retag("side", token.value.removeprefix("initial_")) if is_side else None
    return token


def _resolve_site(token: Token, before: Tokens, after: Tokens) -> Token | None:
    """In "pleural or pericardial effusion", the first word stands for an effusion of its own."""
    if token.value in ("zone", "zones"):
        if not (get_last_token(before).value.endswith("_zone") or contains_token(before[-1:], "site", "lung")):
            return token.retag("word")
        return token.retag("site", "paired" if token.value == "zones" else "lung")
    follows_lesion = contains_token(take_after_last(before, "terminator"), "finding", *FOCAL_FINDINGS)
    is_adjective = get_token(after, 0).matches("word", "plain") and get_last_token(before).kind != "preposition"
    if (
        token.value in ("pleura", "fissure", "hilum")
        and follows_lesion
        and is_adjective
        and not contains_token(before[-1:], "side")
    ):
        return None  # "A nodule with pleural retraction" is not a pleural nodule.
    if token.value in ("pleura", "pericardial") and get_token(after, 0).matches("conjunction", "and", "or", "comma"):
        between = take_until(after[1:], "finding")
        shares_noun = get_token(after, 1 + len(between)).matches("finding", "pleural_effusion", "fluid")
        is_coordinated = not contains_token(take_after_last(before, "conjunction", "terminator"), "preposition")
        names_other_space = contains_token(between, "site", "pleura") or contains_token(between, "organ", "pericardial")
        if shares_noun and is_coordinated and names_other_space and not contains_token(between, "conjunction", "colon"):
            category = "pleural_effusion" if token.value == "pleura" else "pericardial_effusion"
            return token.retag("finding", category)
    return token


def _resolve_conjunction(token: Token, before: Tokens, after: Tokens) -> Token | None:
    """A conjunction in "right and left lower lobes" or "small, solid nodule" does not separate two findings."""
    if token.value == "colon":
        follows_label = not contains_token(take_after_last(before, "terminator"), "finding")
        return token.retag("terminator", "label") if follows_label else token.retag("verb", "colon")
    if token.value in ("with", "bracket"):
        return token
    previous = get_last_token(before)
    following = get_token(after, 0)
    opener = get_token(before, len(before) - 2)
    if token.value == "or" and following.kind == "modifier" and contains_token(before[-2:], "not"):
        return token.retag("not", "not")  # "not calcified or cavitary"
    awaits_noun = previous.matches("level", *_LEVELS) or (previous.kind == "side" and opener.value != "on")
    next_content = next((other for other in after if other.kind not in ("modifier", "conjunction")), token)
    if awaits_noun and next_content.kind == "side":
        return token if previous.value == "bilateral" else token.retag("list")
    if awaits_noun and following.kind == "level":
        return token.retag("list")
    if previous.kind == following.kind == "segment":
        return None
    if previous.kind != "modifier" or following.kind != "modifier" or opener.kind in ("verb", "site", "side"):
        return token
    separates_items = opener.matches("conjunction", "comma") and contains_token(before, "finding")
    return token if separates_items else None


def _resolve_terminator(token: Token, before: Tokens, after: Tokens) -> Token:
    """A clause without a subject of its own continues the preceding finding."""
    if token.value == "otherwise":
        is_adverb = get_last_token(before).kind in ("verb", "site", "organ", "terminator", "none")
        return token.retag("modifier", "other") if is_adverb else token.retag("terminator", "exception")
    first = get_token(after, 0)
    continues = first.kind in ("anaphor", "verb", "measurement", "backward_trigger", "time") and first.value != "one"
    if continues and token.value == "contrast" and not contains_token(take_until(after, "terminator"), "finding"):
        return token.retag("conjunction", "comma")
    return token


def _resolve_forward_trigger(token: Token, before: Tokens, after: Tokens) -> Token:
    """A trigger that answers a label, as in "Effusion: none", applies to the preceding text."""
    if token.value == "patient":
        is_circumstance = contains_token(before, "verb")  # "Aeration is better in this patient with an effusion."
        return token.retag("conjunction", "with") if is_circumstance else token.retag("forward_trigger", "hypothetical")
    previous = get_last_token(before)
    is_answer = previous.matches("verb", "colon") or (previous.kind == "finding" and not after)
    has_object = get_token(after, 0).kind in ("word", "finding", "modifier")
    if is_answer and token.value != "hypothetical" and not has_object:
        return token.retag("backward_trigger", token.value)
    return token


def _resolve_backward_trigger(token: Token, before: Tokens, after: Tokens) -> Token:
    """Read "resolved effusion" as a forward trigger, and "not seen on the prior study" as new."""
    rest = take_until(after, "conjunction", "terminator", "verb")
    is_dated = contains_token(rest[:3], "time", "prior") and not contains_token(rest, "time", "current")
    if token.value == "absent" and is_dated:
        is_comparison = get_token(rest, 0).kind == get_token(rest, 1).kind == "time"  # "compared to prior"
        return token if is_comparison else token.retag("modifier", "new")
    if token.value == "absent" and not before and not after:
        return token.retag("finding", "normal")  # "Negative."
    opens_phrase = not contains_token(take_after_last(before, "conjunction", "terminator"), "finding")
    if opens_phrase and contains_token(take_until(rest, "preposition"), "finding"):
        return token.retag("forward_trigger", token.value)
    if (
        token.value == "absent"
        and not contains_token(before, "finding")
        and get_token(after, 0).value in ("pet", "exam", "region")
    ):
        return token.retag("finding", "normal")  # "Negative PET/CT"
    return token


def _resolve_anaphor(token: Token, before: Tokens, after: Tokens) -> Token | None:
    """In "a nodule in the lingula and a smaller one in the middle lobe", "one" is a second nodule."""
    if token.value != "one":
        return token
    earlier = find_token((other for other in reversed(before) if other.value not in STATE_FINDINGS), "finding")
    if get_last_token(before).kind == "conjunction" and get_token(after, 0).kind == "finding":
        return token.retag("article", "a")  # "and one nodule"
    item = take_after_last(before, "conjunction", "terminator")
    rest = take_until(after, "conjunction", "terminator")
    if contains_token([*item, *rest], "finding"):
        return None
    if not earlier.value:
        is_focus = contains_token([*before, *after], "measurement", *SUV_QUANTITIES) or contains_token(
            item, "modifier", "avid"
        )
        if is_focus and item:
            return token.retag("finding", "uptake")
        return token.retag("word") if get_last_token(before).kind == "measurement" else None
    is_introduced = (
        contains_token(item, "article")
        or contains_token(item, "modifier", "other")
        or get_last_token(before).kind == "terminator"
    )
    is_described = contains_kind(rest, "side", "level", "measurement") or contains_token(item, "organ")
    return token.retag("finding", earlier.value) if is_introduced and is_described else None


def _resolve_cause(token: Token, before: Tokens, after: Tokens) -> Token:
    """A differential diagnosis in a sentence of its own lists possibilities, not findings."""
    if token.value != "differential":
        return token
    return (
        token.retag("cause", "maybe")
        if contains_token(before, "finding")
        else token.retag("forward_trigger", "hypothetical")
    )


def _resolve_measurement(token: Token, before: Tokens, after: Tokens) -> Token:
    """The size in "mass with 5 mm spicules" is that of a part."""
    remark = take_after_last(before, "finding")
    if token.value != "length" or len(remark) == len(before):
        return token
    noun_phrase = take_until(after, "conjunction", "terminator", "verb", "relation")
    introducer = get_last_token([other for other in remark if other.kind not in ("article", "modifier")])
    has_article = contains_token(remark[-2:], "article")
    is_introduced = introducer.matches("conjunction", "with") or (introducer.kind == "verb" and has_article)
    has_noun = get_token(after, 0).kind in ("word", "site", "modifier", "finding") and not get_token(after, 0).matches(
        "word", "range"
    )
    names_finding = any(other.kind == "finding" and other.value != "calcification" for other in noun_phrase)
    is_extent = get_token(after, 0).value == "of" and get_token(after, 1).kind in ("site", "organ")
    return (
        token.retag("measurement", "unrelated")
        if (is_introduced and has_noun and not names_finding) or is_extent
        else token
    )


def _resolve_not(token: Token, before: Tokens, after: Tokens) -> Token:
    following = get_token(after, 0)
    if following.kind in ("finding", "article", "preposition") and following.value not in STATE_FINDINGS:
        return token.retag("forward_trigger", "absent")
    return token


def _resolve_modifier(token: Token, before: Tokens, after: Tokens) -> Token | None:
    noun = find_token(take_until(after, "verb", "preposition", "terminator", "cause", "relation"), "finding")
    earlier = find_token(reversed(take_after_last(before, "terminator")), "finding")
    if token.value == "only":
        is_unilateral = not after or (after[0].kind == "preposition" and get_token(after, 1).kind == "side")
        return token.retag("modifier", "unilateral") if is_unilateral else None
    if token.value == "avid" and not noun.value and earlier.value:
        return token.retag("finding", "uptake")  # A predicate, which can have a trigger of its own.
    describes_no_finding = not noun.value and earlier.value in ("", "calcification", *STATE_FINDINGS)
    if token.value == "calcified" and describes_no_finding and contains_token([*before, *after], "organ"):
        return token.retag("finding", "calcification")
    if get_last_token(before).kind == "not":
        return token.retag("modifier", "noncalcified") if token.value == "calcified" else None
    return token


_RULES: dict[TokenKind, Callable[[Token, Tokens, Tokens], Token | None]] = {
    "side": _resolve_side,
    "site": _resolve_site,
    "organ": _resolve_site,
    "conjunction": _resolve_conjunction,
    "terminator": _resolve_terminator,
    "forward_trigger": _resolve_forward_trigger,
    "backward_trigger": _resolve_backward_trigger,
    "anaphor": _resolve_anaphor,
    "not": _resolve_not,
    "cause": _resolve_cause,
    "measurement": _resolve_measurement,
    "modifier": _resolve_modifier,
    "finding": resolve_finding,
}
