"""A study with any value in its record either opens and can be edited, or is refused as damaged."""

import json
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import getitem
from random import Random

import pytest

from EviGroundLib import InputError, open_study, save_study, with_sentence
from EviGroundLib.study import ScanSource
from petct import pet_study

VALUES = [None, True, 0, -1, 10**400, 1e308, float("nan"), "", "L1", "\0", [], [0], ["x"], {}, {"x": 1}]
IMPOSSIBLE_VALUES = [
    (("grid", "ijk_to_ras", 0, 0), 1e308),
    (("candidates", 0, "sizes", "volume_ml"), 0),
    (("pet", "lesions", 0, "uptake", "volume_ml"), 0),
    (("pet", "lesions", 0, "place"), "L1"),
    (("pet", "lesions", 0, "centre"), [0]),
    (("pet", "lesions", 0, "guesses", 0, "confidence"), 10**400),
    (("sentences", 0, "text"), "zzz"),
]


def list_key_paths(value, path=()):
    for key in value if isinstance(value, dict) else range(len(value[:1])) if isinstance(value, list) else ():
        yield (*path, key)
        yield from list_key_paths(value[key], (*path, key))


@pytest.fixture
def open_with_value(chest, tmp_path):
    source = ScanSource(tmp_path / "scan", "")
    save_study(replace(pet_study(chest), scan=source, pet=source), directory := tmp_path / "study")
    text = (directory / "study.json").read_text(encoding="utf-8")

    def open_with_value(path, value):
        reduce(getitem, path[:-1], record := json.loads(text))[path[-1]] = value
        (directory / "study.json").write_text(json.dumps(record))
        with_sentence(open_study(directory), "Left lung mass.", 0)

    open_with_value.key_paths = list(list_key_paths(json.loads(text)))
    return open_with_value


def test_impossible_values_are_refused(open_with_value, subtests):
    for path, value in IMPOSSIBLE_VALUES:
        with subtests.test(str(path)), pytest.raises(InputError, match="damaged"):
            open_with_value(path, value)


def test_arbitrary_values_raise_only_input_error(open_with_value):
    random, opened_count = Random(0), 0
    for path in open_with_value.key_paths:
        with suppress(InputError):
            open_with_value(path, random.choice(VALUES))
            opened_count += 1
    assert 0 < opened_count < len(open_with_value.key_paths) / 2
