"""The ConText assertion detector: finds the trigger, if any, whose scope contains each finding.

A trigger's value is "absent", "resolved", "uncertain" or "hypothetical". A forward trigger applies to the findings
after it, up to a terminator or the start of an affirmed item; a backward trigger applies to the subjects before it.
"""

from collections.abc import Sequence

from EviGroundLib.core.claims import DEGREES
from EviGroundLib.language.categories import STATE_FINDINGS
from EviGroundLib.language.phrases import Phrase
from EviGroundLib.language.tokens import (
    NO_TOKEN,
    Token,
    Tokens,
    contains_kind,
    contains_token,
    find_token,
    get_token,
    take_after_last,
    take_until,
)

_AFFIRMING_MODIFIERS = (*DEGREES, "stable", "persistent", "residual", "multiple", "patchy", "diffuse", "adjacent")


def find_triggers(phrases: Sequence[Phrase]) -> list[Token]:
    """Return the trigger of each phrase, which is `NO_TOKEN` for an affirmed finding."""
    triggers = _find_forward_triggers(phrases)
    for index, phrase in enumerate(phrases):
        backward_trigger = _find_backward_trigger(phrase)
        if backward_trigger is NO_TOKEN:
            continue
        for subject_index in _find_subjects(phrases, index):
            if triggers[subject_index].value in ("", "uncertain"):
                triggers[subject_index] = backward_trigger
    for index in range(1, len(phrases)):
        if triggers[index - 1] is triggers[index] is NO_TOKEN and _is_alternative(phrases[index]):
            conjunction = next(token for token in phrases[index].opening if token.value == "or")
            triggers[index - 1] = triggers[index] = conjunction._replace(value="uncertain")
    return triggers


def _is_alternative(phrase: Phrase) -> bool:
    return contains_token(phrase.opening[:2], "conjunction", "or") and phrase.head.value not in STATE_FINDINGS


def _find_forward_triggers(phrases: Sequence[Phrase]) -> list[Token]:
    tokens = [token for phrase in phrases for token in (*phrase.opening, *phrase.tokens, *phrase.closing)]
    triggers = []
    trigger = NO_TOKEN
    trigger_index = 0
    for index, token in enumerate(tokens):
        if token.kind == "finding":
            triggers.append(trigger)
        elif token.kind == "forward_trigger" or token.matches("cause", "maybe"):
            value = "uncertain" if token.kind == "cause" else token.value
            if trigger.value in ("", "uncertain") or (value == "absent" and trigger.value != "hypothetical"):
                trigger = token._replace(value=value)
                trigger_index = index
        elif trigger.value and _ends_scope(trigger, tokens[trigger_index + 1 : index], token, tokens[index + 1 :]):
            trigger = NO_TOKEN
    return triggers


def _ends_scope(trigger: Token, scope: Tokens, token: Token, rest: Tokens) -> bool:
    """Return whether `token` ends the scope of a forward trigger, which so far contains the tokens `scope`."""
    if token.kind == "terminator":
        is_transparent = token.value in ("there", "label") and not contains_token(scope, "conjunction")
        return not (trigger.value == "hypothetical" and is_transparent)
    if token.matches("verb", "show"):
        return bool(scope) and not contains_token(scope, "finding")
    if token.kind in ("preposition", "relation") and trigger.value == "absent":
        return _introduces_presupposed_finding(scope, token, rest)
    if trigger.value == "uncertain" and token.kind in ("relation", "cause"):
        return bool(scope)
    if token.kind != "conjunction" or token.value == "or" or not scope:
        return False
    return _conjunction_ends_scope(trigger, scope, token, take_until(rest, "terminator", "forward_trigger"))


def _conjunction_ends_scope(trigger: Token, scope: Tokens, conjunction: Token, clause: Tokens) -> bool:
    if contains_token(clause[:1], "conjunction", "or"):
        return False
    if contains_token(scope, "verb", "be", "seen"):
        return True
    item = take_until(clause, "finding")
    continues_list = contains_token(take_until(clause, "verb"), "conjunction", "or")
    if conjunction.value == "comma" and continues_list and not contains_token(item, "article"):
        return False
    if trigger.value == "uncertain":
        return conjunction.value != "and" or not contains_token(scope, "finding") or bool(item)
    if trigger.value == "hypothetical":
        has_predicate = contains_token(clause, "verb", "be", "seen", "show")
        is_statement = has_predicate and not contains_token(clause, "backward_trigger", "hypothetical")
        return conjunction.value != "bracket" and (is_statement or contains_token(scope, "backward_trigger"))
    if trigger.value == "resolved" and conjunction.value == "and":
        has_other_change = contains_token(item, "modifier", "new", "stable", "persistent", "residual", "growing")
        return has_other_change or contains_token(item, "article") or contains_token(clause, "verb", "be")
    if conjunction.value == "bracket" or _is_adjective_list(scope, conjunction):
        return False
    return _is_affirmed_item(conjunction, scope, item, clause[len(item) + 1 :])


def _is_adjective_list(scope: Tokens, conjunction: Token) -> bool:
    """Return whether the scope still awaits its noun, as in "no mediastinal and hilar"."""
    awaits_noun = scope[-1].kind in ("organ", "site", "modifier") and not contains_kind(scope, "finding", "preposition")
    return awaits_noun and conjunction.value != "with"


def _introduces_presupposed_finding(scope: Tokens, preposition: Token, rest: Tokens) -> bool:
    """Return whether the next finding only locates what is negated: "no air within the effusion"."""
    adjectives = take_until(rest, "finding")
    if preposition.value == "involving" or contains_kind(adjectives, "conjunction", "cause"):
        return False
    has_object = contains_kind(scope, "word", "finding", "relation") or (
        preposition.kind == "relation" and get_token(rest, 0).is_definite
    )
    if preposition.value == "of" or (
        preposition.kind == "preposition" and contains_token(adjectives, "preposition", "of")
    ):
        is_definite = has_object and get_token(rest, 0).is_definite and not contains_token(adjectives, "time")
        return is_definite or contains_token(scope, "word", "attribute") or contains_token(scope, "finding", "uptake")
    return has_object and not contains_token(scope, "finding", "lesion")


def _is_affirmed_item(conjunction: Token, scope: Tokens, before: Tokens, after: Tokens) -> bool:
    """Return whether the list item after a negation is too specific to be negated as well."""
    before = take_after_last(before, "conjunction")
    after = take_until(after, "conjunction")
    if contains_kind(before, "article", "measurement", "side", "level"):
        return True
    if contains_token(before, "modifier", *_AFFIRMING_MODIFIERS, "new"):
        return True
    if contains_token(after, "measurement") and not contains_token(after, "bound"):
        return True
    if conjunction.value == "with" or not contains_token(scope, "finding"):
        return True
    is_described = (
        contains_token(after, "side", "left", "right")
        or contains_token(after, "level")
        or contains_token(after, "modifier", *_AFFIRMING_MODIFIERS)
    )
    return conjunction.value == "comma" and is_described


def _find_backward_trigger(phrase: Phrase) -> Token:
    """Return the trigger after the finding, unless it has another subject: "nodule, malignancy cannot be excluded"."""
    for index, token in enumerate(phrase.after):
        if token.kind == "backward_trigger" and _applies_to_head(token, phrase.after[:index], phrase):
            return token
    return NO_TOKEN


def _applies_to_head(trigger: Token, preceding: Tokens, phrase: Phrase) -> bool:
    if trigger.value == "uncertain" and trigger.end - trigger.start == 1:  # A question mark applies to the last word.
        return get_token(preceding, len(preceding) - 1).kind != "word"
    if trigger.value == "resolved":
        subject = take_after_last(preceding, "conjunction")
    else:
        subject = take_after_last(preceding, "conjunction", "cause", "forward_trigger")
    is_same_clause = len(subject) == len(preceding)
    if is_same_clause or get_token(subject, 0).kind not in ("word", "modifier", "organ", "article"):
        if trigger.value != "hypothetical":
            return True
        return is_same_clause and not contains_token(preceding, "verb", "seen")
    return trigger.value != "hypothetical" and _is_listed_with_head(preceding[: -len(subject)], phrase)


def _is_listed_with_head(preceding: Tokens, phrase: Phrase) -> bool:
    """Return whether the other subject is listed with the finding: "effusion or thickening is not seen"."""
    if contains_token(preceding, "verb", "be") or contains_token(phrase.opening, "terminator", "there"):
        return False
    if preceding[-1].matches("conjunction", "or", "with"):
        return True
    continues_location = contains_token(preceding, "preposition") and not contains_token(preceding, "verb")
    return not _is_specific(phrase) and (len(preceding) == 1 or continues_location)


def _is_specific(phrase: Phrase) -> bool:
    tokens = phrase.tokens
    is_described = contains_kind(tokens, "measurement", "side", "level")
    return is_described or contains_token(tokens, "modifier", *_AFFIRMING_MODIFIERS)


def _find_subjects(phrases: Sequence[Phrase], last_index: int) -> range:
    """Return the indices of the findings that share a predicate: "effusion and atelectasis have resolved"."""
    first_index = last_index
    while first_index and _shares_predicate(phrases[first_index - 1], phrases[first_index]):
        first_index -= 1
    return range(first_index, last_index + 1)


def _shares_predicate(previous: Phrase, phrase: Phrase) -> bool:
    if contains_token(previous.after, "verb", "be", "colon") or contains_token(previous.after, "backward_trigger"):
        return False
    if phrase.starts_clause or contains_token(previous.opening, "terminator", "there"):
        return False
    if phrase.head.value == "uptake" or previous.head.value in STATE_FINDINGS:
        return False
    is_coordinated = phrase.is_joined_by("and", "or") and not phrase.is_joined_by("comma")
    if _is_specific(previous) and (phrase.is_standalone or not is_coordinated) and phrase.opening:
        return False
    is_doubted = find_token(phrase.after, "backward_trigger").value == "uncertain"
    return not (is_doubted and contains_token(phrase.before, "modifier", "adjacent"))
