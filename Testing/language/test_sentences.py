from pathlib import Path

import pytest

from EviGroundLib.language import Assertion, read_report

ASSERTION_PREFIXES = {Assertion.PRESENT: "", Assertion.UNCERTAIN: "maybe:", Assertion.ABSENT: "no:"}
COMPARATOR_SYMBOLS = {"equal": "=", "less_than": "<", "greater_than": ">", "up_to": "<="}


def load_cases(file_name):
    lines = Path(__file__).with_name(file_name).read_text(encoding="utf-8").splitlines()
    rows = [line.split("=>") for line in lines if line and not line.startswith("#")]
    return [
        pytest.param(text.strip().replace("\\n", "\n"), expected.strip(), id=text.strip()) for text, expected in rows
    ]


def read_claims(text):
    return [claim for sentence in read_report(text) for claim in sentence.claims]


def format_summary(claim):
    size = claim.size_mm and f"{claim.size_mm:g}"
    return " ".join(
        filter(None, [ASSERTION_PREFIXES[claim.assertion] + claim.category, claim.side, *claim.lobes, size])
    )


def format_measurement(measurement):
    time = "prior:" if measurement.is_prior else ""
    range_start = f"{measurement.range_start:g}.." if measurement.range_start else ""
    return f"{time}{measurement.quantity}{COMPARATOR_SYMBOLS[measurement.comparator]}{range_start}{measurement.value:g}"


def format_attributes(claim):
    parts = [ASSERTION_PREFIXES[claim.assertion] + claim.category, f"@{claim.location}", *claim.segments]
    parts += [f"+{modifier}" for modifier in claim.modifiers]
    parts += map(format_measurement, claim.stated_measurements)
    if claim.count:
        parts.append(f"count={claim.count.minimum}..{claim.count.maximum or ''}")
    if claim.larger_side:
        parts.append(f"larger={claim.larger_side}")
    if claim.largest_lobe:
        parts.append(f"largest={claim.largest_lobe}")
    if claim.image_reference:
        parts.append(f"image={claim.image_reference.series_number}/{claim.image_reference.image_number}")
    parts += [f"unknown_{item.attribute}({item.text})" for item in claim.uninterpreted]
    return " ".join(parts)


@pytest.mark.parametrize(("text", "expected"), load_cases("sentences.txt"))
def test_read_report_gives_labelled_lung_findings(text, expected):
    assert "; ".join(format_summary(claim) for claim in read_claims(text) if claim.in_scope) == expected


@pytest.mark.parametrize(("text", "expected"), load_cases("attributes.txt"))
def test_read_report_gives_labelled_attributes(text, expected):
    assert "; ".join(map(format_attributes, read_claims(text))) == expected


@pytest.mark.parametrize(("text", "expected"), load_cases("locations.txt"))
def test_read_report_gives_labelled_sentence_location(text, expected):
    assert (read_report(text)[-1].location or "") == expected
