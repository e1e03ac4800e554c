"""Binds each number of a sentence to the quantity that it measures: a size, an SUV, a count or nothing."""

from EviGroundLib.language.tokens import (
    Token,
    Tokens,
    contains_token,
    get_last_token,
    get_token,
    take_until,
)

SUV_QUANTITIES = ("suv_max", "suv_mean", "suv_peak")

_LENGTH_QUANTITIES = (
    "diameter", "mean_diameter", "long_axis", "short_axis", "solid_component", "thickness", "height", "perimeter",
    "unrelated",
)  # fmt: skip
_UNITLESS_QUANTITIES = (*SUV_QUANTITIES, "ratio", "unrelated")
_LIST_LABELS = range(1, 10)  # As in "Nodule 2".
_YEARS = range(1900, 2100)
_MAX_COUNT_DISTANCE = 8  # Tokens between a count and its noun.


def bind_quantities(tokens: Tokens) -> list[Token]:
    """Return the tokens with each measurement's value set to its quantity, and without the quantity cues.

    A length without a cue keeps the value "length". A number that is neither a measurement, a count nor a label
    becomes a word with the value "number".
    """
    bound_tokens: list[Token] = []
    cues: list[str] = []  # The quantities of the next numbers, in order.
    suv_cue = ""  # It holds for the rest of the sentence: "SUVmax 5.1, previously 8.3".
    trailing_cue_index = None
    is_reference = False
    for index, token in enumerate(tokens):
        if token.kind == "quantity":
            suv_cue = token.value if token.value in SUV_QUANTITIES else suv_cue
            cues = cues if index == trailing_cue_index else _add_cue(cues, token.value, get_token(tokens, index - 1))
            continue
        if token.kind in ("measurement", "number"):
            trailing_cue_index = None if cues and token.kind == "number" else _find_trailing_cue(tokens, index)
            quantity = tokens[trailing_cue_index].value if trailing_cue_index else next(iter(cues), suv_cue)
            token = _bind_number(token, quantity, bound_tokens, tokens[index + 1 :])
            if is_reference and token.value in SUV_QUANTITIES:
                token = token.retag("measurement", "unrelated")
            cues = (cues[1:] or cues) if _continues_list(tokens, index) else []
        elif token.kind in ("finding", "terminator") or token.matches("conjunction", "comma"):
            cues = []
        if token.value == "and" and get_token(bound_tokens, len(bound_tokens) - 2).matches("word", "between"):
            token = token.retag("word", "range") if bound_tokens[-1].kind == "measurement" else token
        is_reference = _is_reference_scope(token, bound_tokens, is_reference)
        bound_tokens.append(token)
    return _remove_empty_brackets(bound_tokens)


def _add_cue(cues: list[str], quantity: str, previous: Token) -> list[str]:
    if cues and quantity == "diameter":
        return cues
    return [*cues, quantity] if previous.matches("conjunction", "and") else [quantity]


def _remove_empty_brackets(tokens: Tokens) -> list[Token]:
    """Remove the brackets that held only a cue, as in "7 mm (mean diameter) nodule"."""
    result: list[Token] = []
    for token in tokens:
        follows_measurement = get_token(result, len(result) - 2).kind == "measurement"
        if follows_measurement and token.value == result[-1].value == "bracket":
            result.pop()
        else:
            result.append(token)
    return result


def _is_reference_scope(token: Token, before: Tokens, was_reference: bool) -> bool:
    """Return whether an SUV after `token` is that of a reference region, as in "(liver SUVmax 2.9)"."""
    if token.matches("word", "reference"):
        return True
    if token.location == "liver" and not before:
        return True
    if token.location == "liver" and get_last_token(before).matches("conjunction", "bracket"):
        return contains_token(before, "measurement", *SUV_QUANTITIES)
    return was_reference and (
        token.kind in ("verb", "preposition")
        or token.value == "bracket"
        or (token.value == "colon" and get_last_token(before).kind == "word")
    )


def _continues_list(tokens: Tokens, index: int) -> bool:
    """Return whether another number follows directly, as in "short axis 8 and 10 mm"."""
    is_joined = get_token(tokens, index + 1).value in ("and", "range")
    return get_token(tokens, index + 1 + is_joined).kind == "measurement"


def _find_trailing_cue(tokens: Tokens, index: int) -> int | None:
    """Return the index of the cue in "27 mm in long axis", unless that cue introduces the next number."""
    cue_index = index + 1
    if get_token(tokens, cue_index).value == "and" and get_token(tokens, index + 2).kind == "measurement":
        shared_index = _find_trailing_cue(tokens, index + 2)  # "15 mm and 12 mm in short axis"
        return shared_index if shared_index and tokens[shared_index].value == "short_axis" else None
    is_linked = get_token(tokens, cue_index).value in ("in", "on", "of")
    while get_token(tokens, cue_index).value in ("in", "on", "of", "bracket", "it", "size"):
        cue_index += 1
    if get_token(tokens, cue_index).kind != "quantity":
        return None
    if tokens[cue_index].value == "unrelated" and cue_index == index + 1:
        return cue_index  # "an 8 mm cavity"
    if tokens[cue_index].value == "long_axis" and get_token(tokens, cue_index + 1).kind == "quantity":
        cue_index += 1  # "in maximum thickness"
    next_index = cue_index + 1
    while get_token(tokens, next_index).kind in ("verb", "bound", "aspect", "quantity") or get_token(
        tokens, next_index
    ).value in ("colon", "of"):
        next_index += 1
    introduces_number = get_token(tokens, next_index).kind in ("measurement", "number")
    return None if introduces_number and not is_linked else cue_index


def _bind_number(token: Token, quantity: str, before: Tokens, after: Tokens) -> Token:
    if token.kind == "measurement":
        if token.value == "length":
            return token.retag("measurement", quantity) if quantity in _LENGTH_QUANTITIES else token
        return token.retag("measurement", "unrelated") if quantity == "unrelated" else token
    previous = get_last_token(before)
    value = token.numbers[0]
    if previous.matches("word", "label") or get_token(after, 0).matches("word", "duration") or value in _YEARS:
        return token.retag("word")
    if token.value == "percent":
        if quantity == "ratio":
            return token._replace(kind="measurement", value="ratio", numbers=(value / 100,))
        return token.retag("word", "plain" if quantity in _UNITLESS_QUANTITIES else "number")
    is_total = not quantity and contains_token([*before, *after[:1]], "word", "total")  # "four in total"
    if value.is_integer() and (is_total or _is_count(value, after, quantity)):
        return token.retag("modifier", "multiple" if value > 1 else "single")
    if quantity in _UNITLESS_QUANTITIES:
        return token.retag("measurement", quantity)
    is_list_label = previous.kind == "finding" and not previous.is_plural and value in _LIST_LABELS
    is_list_label &= get_token(after, 0).kind != "word"
    return token.retag("word", "plain" if is_list_label else "number")


def _is_count(value: float, after: Tokens, quantity: str) -> bool:
    """Return whether the noun that the number counts follows it: "two", "two or three 5 mm nodules"."""
    if get_token(after, 0).value in ("or", "range") and get_token(after, 1).kind == "number":
        after = after[2:]
    for token in take_until(after[:_MAX_COUNT_DISTANCE], "verb", "preposition", "terminator", "relation", "number"):
        if token.kind == "finding" or token.matches("anaphor", "one"):
            return token.is_plural == (value > 1)
        if token.kind == "conjunction" and (quantity or token.value != "comma"):
            return False
    return False
