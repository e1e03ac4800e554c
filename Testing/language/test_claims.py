import pytest

from EviGroundLib.core.claims import MARGINS, TEXTURES
from EviGroundLib.language import Assertion, Category, Lobe, Side, read_sentence


def read_claims(text):
    return read_sentence(text).claims


def test_spans_mark_cue_size_finding_and_location():
    sentence = read_sentence("Possible 6\u00a0mm nodule in the right upper lobe.")
    marked = [(sentence.text[span.start : span.end], span.role) for span in sentence.claims[0].spans]
    assert marked == [
        ("Possible", "cue"),
        ("6\u00a0mm", "size"),
        ("nodule", "finding"),
        ("right upper lobe", "location"),
    ]


def test_get_modifiers_selects_one_group():
    (claim,) = read_claims("A new spiculated ground\u2011glass nodule.")
    assert claim.get_modifiers(TEXTURES) == ("ground_glass",)
    assert claim.get_modifiers(MARGINS) == ("spiculated",)


@pytest.mark.parametrize("text", ["No nodule larger than 6 mm.", "No nodules >6 mm.", "No nodule of 0.6 cm or more."])
def test_lower_bound_sets_min_size_instead_of_size(text):
    (claim,) = read_claims(text)
    assert (claim.assertion, claim.size_mm, claim.min_size_mm) == (Assertion.ABSENT, None, 6)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A nodule.", False),
        ("Nodules.", True),
        ("A mass.", False),
        ("Atelectasis.", False),
        ("Diffuse emphysema.", True),
    ],
)
def test_multiple_is_set_for_plural_and_diffuse_findings(text, expected):
    assert read_claims(text)[0].multiple is expected


def test_read_sentence_does_not_split_text():
    assert read_sentence("  Small effusion. Mild emphysema. ").text == "Small effusion. Mild emphysema."


def test_read_sentence_gives_no_claims_in_history():
    assert read_sentence("Left effusion.", section="history").claims == ()


def test_read_sentence_gives_image_reference_without_a_claim():
    reference = read_sentence("Old rib deformity (series 3, image 64).").image_reference
    assert (reference.series_number, reference.image_number) == (3, 64)


def test_lobes_and_categories_have_display_names():
    assert (Lobe.RML.side, Lobe.LUL.phrase) == (Side.RIGHT, "left upper lobe")
    assert Category.GROUND_GLASS.phrase == "ground-glass opacity"
