"""Applies the column titles of a table to the numbers in its rows."""

import re

from EviGroundLib.language.numbers import parse_size
from EviGroundLib.language.tokens import Token, Tokens, contains_token, detach_tokens, find_token, tokenize

_UNIT = re.compile(r"\b(?:mm|cm|ml|cc)[23²³]?(?!\w)")
_IMAGE_TITLE = re.compile(r"\b(?:image|slice|img)\b(?! thickness)")
_INDEX_TITLE = re.compile(r"\W*(?:no|number|id|series|nodule|lesion|finding)?\W*")


def apply_column_titles(row: str, tokens: Tokens, column_titles: tuple[str, ...]) -> list[Token]:
    """Return the tokens of a table row, with the unit, quantity and time that each number's column states."""
    result: list[Token] = []
    previous_column = None
    for token in tokens:
        column = row.count("|", 0, token.start) - row.startswith("|")
        if token.kind in ("number", "measurement") and 0 <= column < len(column_titles):
            title = column_titles[column].lower()
            if column != previous_column:
                result += [own for own in detach_tokens(tokenize(title)) if own.kind in ("quantity", "time")]
            previous_column = column
            token = _apply_title(token, title) if token.kind == "number" else token
            if token.kind == "measurement" and _is_dimension_pair(row, result):
                result.pop()  # The "x" of "8 x 6", which the tokenizer does not join without a unit.
                first = result.pop()
                token = first._replace(end=token.end, numbers=first.numbers + token.numbers)
        result.append(token)
    title_finding = find_token(detach_tokens(tokenize(" ".join(column_titles))), "finding")
    if title_finding.value and not contains_token(result, "finding"):
        return [title_finding._replace(is_plural=False), Token("conjunction", "colon"), *result]
    return result


def _is_dimension_pair(row: str, before: Tokens) -> bool:
    return (
        len(before) > 1
        and before[-2].kind == "measurement"
        and row[before[-1].start : before[-1].end] in ("x", "\u00d7")
    )


def _apply_title(number: Token, title: str) -> Token:
    unit_match = _UNIT.search(title)
    if unit_match:
        dimension, values = parse_size(f"{number.numbers[0]:g}", unit_match[0])
        return number._replace(kind="measurement", value=dimension, numbers=values)
    if _IMAGE_TITLE.search(title):
        return number.retag("image", "reference")
    return number.retag("word") if _INDEX_TITLE.fullmatch(title) else number
