"""Partitions the tokens of a sentence among its findings."""

from dataclasses import dataclass
from itertools import pairwise

from EviGroundLib.language.categories import is_lung_finding
from EviGroundLib.language.tokens import (
    Token,
    Tokens,
    contains_kind,
    contains_token,
    get_token,
    take_after_last,
    take_until,
)

_BOUNDARY_KINDS = ("conjunction", "terminator", "cause", "relation", "forward_trigger")
_ADJECTIVE_KINDS = ("modifier", "measurement", "side", "level", "site", "organ", "list", "article")


@dataclass(frozen=True, slots=True)
class Phrase:
    """A finding token with the tokens that describe it."""

    opening: Tokens
    """What joins it to the previous finding, or opens the sentence: "and", "In the right lung, there is"."""
    before: Tokens
    head: Token
    after: Tokens
    closing: Tokens
    """Later clauses that name no finding."""

    @property
    def tokens(self) -> Tokens:
        return [*self.before, self.head, *self.after]

    @property
    def starts_clause(self) -> bool:
        return contains_token(self.opening, "terminator")

    @property
    def is_explanation(self) -> bool:
        """Whether it says what the previous finding is, as in "opacity, likely atelectasis"."""
        introduction = [*self.opening, *self.before]
        if contains_token(introduction, "cause"):
            return True
        is_own_statement = self.is_joined_by("and", "with") or contains_token(self.opening, "terminator", "there")
        return contains_token(introduction, "forward_trigger", "uncertain") and not is_own_statement

    @property
    def is_standalone(self) -> bool:
        """Whether it has an article or a size of its own, unlike a further item of a list."""
        return contains_kind(self.before, "article", "measurement")

    def is_joined_by(self, *conjunctions: str) -> bool:
        return contains_token(self.opening, "conjunction", *conjunctions)


def split_phrases(tokens: Tokens) -> list[Phrase]:
    """Return one phrase for each finding token."""
    head_indices = [index for index, token in enumerate(tokens) if token.kind == "finding"]
    boundaries = [left + 1 + _find_boundary(tokens[left + 1 : right + 1]) for left, right in pairwise(head_indices)]
    phrases = []
    for head_index, (start, end) in zip(head_indices, pairwise([0, *boundaries, len(tokens)]), strict=False):
        head = tokens[head_index]
        introduction = tokens[start:head_index]
        rest = tokens[head_index + 1 : end]
        opening_length = _measure_opening(introduction, head)
        after = take_until(rest, "terminator")
        phrases.append(
            Phrase(
                opening=introduction[:opening_length],
                before=introduction[opening_length:],
                head=head,
                after=after,
                closing=rest[len(after) :],
            )
        )
    return phrases


def _find_boundary(tokens_to_next_head: Tokens) -> int:
    """Return the index at which the tokens between two findings stop describing the first."""
    gap = tokens_to_next_head[:-1]
    clause_end = len(take_until(gap, "terminator"))
    has_terminator = clause_end < len(gap)
    if has_terminator and (gap[clause_end].value != "there" or not contains_token(gap[:clause_end], "conjunction")):
        return _include_label(gap, clause_end)
    boundary = _find_last_boundary(gap[:clause_end])
    if boundary is None:
        boundary = len(gap)
        while boundary and gap[boundary - 1].kind in _ADJECTIVE_KINDS and not _has_own_location(tokens_to_next_head):
            boundary -= 1
        return boundary
    fronted_index = _find_fronted_location(gap[:boundary]) if gap[boundary].value == "comma" else None
    if fronted_index is not None:
        boundary = fronted_index
    elif has_terminator and get_token(gap, boundary + 1).kind not in ("preposition", "terminator", "conjunction"):
        return clause_end
    while boundary and gap[boundary - 1].kind in ("conjunction", "anaphor", "cause"):
        boundary -= 1
    return boundary


def _has_own_location(tokens_to_next_head: Tokens) -> bool:
    """Return whether the next finding is uptake, which shares the previous location and takes no adjectives."""
    return tokens_to_next_head[-1].value == "uptake" and not contains_token(tokens_to_next_head, "preposition")


def _include_label(gap: Tokens, terminator_index: int) -> int:
    """Return the start of the label in "nodule, left lung: ...", or `terminator_index` for any other terminator."""
    if gap[terminator_index].value != "label":
        return terminator_index
    return terminator_index - len(take_after_last(gap[:terminator_index], "conjunction"))


def _find_last_boundary(gap: Tokens) -> int | None:
    candidates = [index for index, token in enumerate(gap) if token.kind in _BOUNDARY_KINDS]
    if not candidates:
        return None
    boundary = candidates[-1]
    if gap[boundary].kind != "conjunction":  # "..., possibly" and "and is adjacent to" begin at their conjunction.
        conjunctions = [index for index in candidates if gap[index].kind == "conjunction"]
        if conjunctions and not contains_kind(gap[conjunctions[-1] : boundary], "measurement", "site", "side", "level"):
            return conjunctions[-1]
    elif gap[boundary].value in ("comma", "bracket"):  # "and a 5 mm, spiculated nodule"
        adjectives = take_after_last(gap[:boundary], "article", "preposition", "verb", "site")
        article_index = boundary - len(adjectives) - 1
        follows_conjunction = get_token(gap, article_index - 1).matches("conjunction", "and", "comma")
        if get_token(gap, article_index).kind == "article" and follows_conjunction:
            return article_index - 1
    return boundary


def _find_fronted_location(gap: Tokens) -> int | None:
    """Return the conjunction's index in "is seen, and in the left lung", whose location is the next finding's."""
    index = len(gap) - len(take_after_last(gap, "conjunction")) - 1
    if index > 0 and get_token(gap, index + 1).kind == "preposition" and gap[index - 1].kind in ("verb", "conjunction"):
        return index
    return None


def _measure_opening(introduction: Tokens, head: Token) -> int:
    """Return how many of the tokens before `head` are not its own adjectives."""
    if not is_lung_finding(head.value):  # It may have a list of locations: "mediastinal and hilar nodes".
        length = len(introduction) - len(take_after_last(introduction, "terminator", "cause"))
        clause = introduction[length:]
        last_item = take_after_last(clause, "conjunction")
        if contains_token(clause[: len(clause) - len(last_item)], "verb", "be") and contains_kind(
            last_item, "organ", "site"
        ):
            return len(introduction) - len(last_item)  # "The trachea is midline and the airways are clear."
        while get_token(introduction, length).kind == "conjunction":
            length += 1
        return length
    length = len(introduction) - len(take_after_last(introduction, "terminator", "conjunction", "cause"))
    while length and introduction[length - 1].matches("conjunction", "comma", "bracket", "and", "or"):
        item = take_after_last(introduction[: length - 1], "terminator", "conjunction", "cause")
        if not _is_adjective(item):
            break
        length -= len(item) + 1
    return length


def _is_adjective(item: Tokens) -> bool:
    if contains_kind(item, "preposition", "verb", "organ", "forward_trigger", "backward_trigger"):
        return False
    if not contains_kind(item, "measurement", "modifier", "article", "site", "level"):
        return False
    return not (item[-1].kind == "word" and contains_token(item, "side"))  # "left lung haziness and"
