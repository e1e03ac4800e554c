import pytest

from EviGroundLib.core.windows import get_window
from EviGroundLib.findings import get_finding_types
from EviGroundLib.language import read_sentence
from EviGroundLib.language.captions import compose_caption, join_caption_tokens, parse_caption, tokenize_caption
from EviGroundLib.language.locations import (
    get_common_location,
    get_contralateral_location,
    get_leaf_locations,
    get_location,
    get_location_hierarchy,
    get_locations,
)
from EviGroundLib.language.tables import load_table


def test_leaf_locations_match_location_model_outputs():
    assert len(get_leaf_locations()) == 131


def test_every_location_has_known_window_and_parents():
    for location in get_locations().values():
        assert get_window(location.window).name == location.window
        assert set(location.parents) <= set(get_locations())


def test_finding_types_use_known_locations():
    for finding_type in get_finding_types().values():
        assert {finding_type.default_location, *finding_type.locations} <= {None, *get_locations()}


def test_only_middle_lobe_lacks_contralateral_location():
    one_sided = [name for name, location in get_locations().items() if location.side]
    assert [name for name in one_sided if not get_contralateral_location(name)] == ["right middle lobe"]


def test_paired_location_has_segments_of_both_sides():
    assert get_location("left kidney").segment_ids == ("kidney_left",)
    assert get_location("kidney").segment_ids == ("kidney_right", "kidney_left")


def test_get_common_location_gives_narrowest_container():
    assert get_common_location(["right upper lobe", "right lower lobe"]) == "right lung"
    assert get_common_location(["brain", "left foot"]) is None


def test_every_location_name_reads_back_as_itself():
    misread = [name for name in get_locations() if read_sentence(f"Artifact in the {name}.").location != name]
    assert misread == []


def test_parse_caption_recovers_location_and_finding():
    findings = [name for name in load_table("pet")["findings"] if name != "pleural thickening"]  # It names a location.
    expected = [(name, findings[index % len(findings)]) for index, name in enumerate(get_location_hierarchy())]
    assert [parse_caption(compose_caption(finding, f"in the {name}")) for name, finding in expected] == expected


@pytest.mark.parametrize(
    "caption",
    [
        "A lymph node is noted in the left neck (level Va) region.",
        "A 12 x 8 mm lymph node is noted in the left neck (level Va) region (SUVmax 4.5).",
        "A lymph node is noted in the left neck (level Va) region, measuring 1.2 cm, with SUVmax 4.5.",
        "A lymph node with an SUVmax of 4.5 is noted in the left neck (level Va) region",
    ],
)
def test_tokenize_caption_removes_measurements(caption):
    assert join_caption_tokens(tokenize_caption(caption)) == "A lymph node is noted in the left neck (level Va) region."
