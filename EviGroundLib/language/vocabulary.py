"""Builds one trie from the phrases of `vocabulary.toml`, the finding types and the locations."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from EviGroundLib.findings import get_finding_types
from EviGroundLib.language.locations import get_ancestors, get_location, get_location_patterns
from EviGroundLib.language.tables import expand_pattern, load_table


@dataclass(slots=True, eq=False)
class TrieNode:
    """A phrase prefix, with its meanings if it is a whole phrase."""

    meanings: list[tuple[Any, str]] = field(default_factory=list)
    """The (kind, value) of each token that the phrase yields."""
    location: str = ""
    children: dict[str, "TrieNode"] = field(default_factory=dict)


def get_phrase_trie() -> TrieNode:
    """Return the root of the trie, which is rebuilt only when the registered finding phrases change."""
    finding_phrases = tuple((finding_type.name, finding_type.phrases) for finding_type in get_finding_types().values())
    return _build_trie(finding_phrases)


@cache
def _build_trie(finding_phrases: tuple[tuple[str, tuple[str, ...]], ...]) -> TrieNode:
    root = TrieNode()
    rows = [("finding", str(name), patterns) for name, patterns in finding_phrases]
    for kind, patterns_by_value in load_table("vocabulary").items():
        rows += [(kind, value, patterns) for value, patterns in patterns_by_value.items()]
    for kind, value, patterns in rows:
        for pattern in patterns:
            for node in _insert_pattern(root, pattern):
                if not any(kind == "finding" == other or (kind, value) == (other, own) for other, own in node.meanings):
                    node.meanings.append((kind, value))
    for pattern, location in get_location_patterns():
        for node in _insert_pattern(root, pattern):
            node.location = node.location or location
            node.meanings = node.meanings or [("organ", get_organ_name(location))]
    return root


def _insert_pattern(root: TrieNode, pattern: str) -> Iterator[TrieNode]:
    for phrase in expand_pattern(pattern):
        node = root
        for word in phrase:
            node = node.children.get(word) or node.children.setdefault(word, TrieNode())
        yield node


@cache
def get_organ_name(location: str) -> str:
    """Return the category prefix of findings at `location`, such as "thyroid" for "thyroid_nodule"."""
    if get_location(location).tissue == "bone":
        return "bone"
    organs = (get_location(name).organ for name in get_ancestors(location))
    return next(filter(None, organs), "extrapulmonary")
