import re
import time
import timeit
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from EviGroundLib.errors import InputError
from EviGroundLib.language import Side, read_report
from EviGroundLib.language.locations import get_locations

LINES = [
    line
    for file_name in ("sentences.txt", "attributes.txt")
    for line in Path(__file__).with_name(file_name).read_text(encoding="utf-8").splitlines()
]
SENTENCES = [line.partition("=>")[0] for line in LINES if line and not line.startswith("#")]
TEXT_FRAGMENTS = [
    *sorted({word for text in SENTENCES for word in text.split()}),
    *'\n\n\n:;,|"()?İ',
    "\n- ",
    "\n## ",
    "\n|-|\n",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(TEXT_FRAGMENTS), max_size=40).map(" ".join) | st.text())
def test_read_report_refuses_text_or_gives_consistent_claims(report):
    with suppress(InputError):
        for sentence in read_report(report):
            assert sentence.text in report
            assert sentence.text == sentence.text.strip()
            assert sentence.location in (None, *get_locations())
            for claim in sentence.claims:
                assert claim.location in (None, *get_locations())
                assert all(0 <= span.start < span.end <= len(sentence.text) for span in claim.spans)
                assert all(claim.side in (lobe.side, Side.BILATERAL) for lobe in claim.lobes)


def test_swapping_left_and_right_swaps_every_side():
    def read_sides(text):
        return [claim.side for sentence in read_report(text) for claim in sentence.claims]

    opposite = {"left": "right", "right": "left"}
    for text in map(str.lower, SENTENCES):
        if not re.search(r"middle|lingul|minor|ventric|coronary|rca|segment|[lr]s\d|\b([rl][uml]l|[rl]t?)\b", text):
            mirrored = re.sub(r"\b(left|right)\b", lambda match: opposite[match[0]], text)
            assert read_sides(mirrored) == [opposite.get(side, side) for side in read_sides(text)], text


@pytest.mark.parametrize(
    "unit",
    [
        "nodule ",
        "no ",
        "1 x ",
        "5, ",
        " ",
        "(",
        "a\n",
        "right and ",
        "left mass, 5 mm and ",
        "SUV 3, ",
        "liver and ",
        "The ",
    ],
)
def test_read_report_time_is_linear_in_length(unit):
    def measure_seconds(character_count):
        text = f"The nodule is {unit * (character_count // len(unit))} seen"
        return timeit.timeit(lambda: read_report(text), timer=time.process_time, number=1)

    read_report("No mass.")  # Builds the vocabulary.
    assert measure_seconds(8_000) < 20 * measure_seconds(1_000) + 0.2
