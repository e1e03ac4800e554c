import pytest

from EviGroundLib.core.claims import AorticRootStructure
from EviGroundLib.language.entities import get_structure, parse_structure_name, read_entities


def test_read_entities_gives_offsets_into_whole_report():
    report = "The lungs are clear.\nThe aortic annulus measures 24 mm. Severe leaflet calcification. Low risk."
    entities = read_entities(report)
    names = [report[entity.spans[0].start : entity.spans[0].end] for entity in entities]
    assert names == ["aortic annulus", "leaflet calcification", "Low risk"]
    assert [get_structure(entity) for entity in entities] == ["annulus", "leaflet_calcium", None]


@pytest.mark.parametrize("text", ["", "\n", "der die das"])
def test_read_entities_accepts_any_model_output(text):
    assert read_entities(text) == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((structure.value, structure) for structure in AorticRootStructure),
        ("annulus_proper", AorticRootStructure.ANNULUS),
        ("RCA", AorticRootStructure.RIGHT_CORONARY),
        ("aorta", None),
    ],
)
def test_parse_structure_name_recognizes_mask_names(name, expected):
    assert parse_structure_name(name) is expected
