"""Loads the TOML tables of this package and expands their phrase patterns."""

import tomllib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import product
from typing import Any


@cache
def load_table(name: str) -> dict[str, Any]:
    """Return the parsed content of `<name>.toml`."""
    return tomllib.loads(files(__package__).joinpath(f"{name}.toml").read_text(encoding="utf-8"))


def expand_pattern(pattern: str) -> Iterator[tuple[str, ...]]:
    """Yield the words of every phrase that a pattern such as "[lymph] node(s)" matches."""
    for words in product(*map(_expand_slot, pattern.split())):
        yield tuple(filter(None, words))


def _expand_slot(slot: str) -> list[str]:
    words = [""] if slot.startswith("[") else []
    for word in slot.strip("[]").split("|"):
        stem, _, ending = word.partition("(")
        words += [stem, stem + ending.rstrip(")")] if stem and ending else [word]
    return words
