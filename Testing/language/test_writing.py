import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from EviGroundLib.core.locations import Lobe, Side
from EviGroundLib.language import Assertion, Category, Claim, read_sentence, write_sentence

MODIFIERS = ["small", "large", "new", "solid", "spiculated", "calcified", "subpleural", "basal", "diffuse", "other"]


@st.composite
def generate_claims(draw):
    category = draw(st.sampled_from(Category))
    lobes = set() if category is Category.PLEURAL_EFFUSION else draw(st.sets(st.sampled_from(Lobe)))
    sides = {lobe.side for lobe in lobes} or {draw(st.sampled_from([None, *Side]))}
    textures = ["ground_glass"] if category in (Category.NODULE, Category.MASS) else []
    return Claim(
        category,
        draw(st.sampled_from(Assertion)),
        Side.BILATERAL if len(sides) > 1 else sides.pop(),
        tuple(lobe for lobe in Lobe if lobe in lobes),
        draw(st.none() | st.integers(10, 1500).map(lambda tenths: tenths / 10)),
        draw(st.booleans()),
        tuple(draw(st.lists(st.sampled_from(MODIFIERS + textures), max_size=3, unique=True))),
    )


def get_main_attributes(claim):
    return claim.category, claim.assertion, claim.side, claim.lobes, claim.size_mm, set(claim.modifiers)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(generate_claims(), st.booleans())
def test_written_sentence_reads_back_as_its_claim(claim, brief):
    assert [get_main_attributes(read) for read in read_sentence(write_sentence(claim, brief)).claims] == [
        get_main_attributes(claim)
    ]


@pytest.mark.parametrize(
    ("claim", "prose", "brief"),
    [
        (
            Claim("nodule", side=Side.RIGHT, lobes=(Lobe.RUL,), size_mm=8, modifiers=("solid",)),
            "An 8 mm solid nodule is present in the right upper lobe.",
            "8 mm solid nodule in the right upper lobe.",
        ),
        (
            Claim("pleural_effusion", side=Side.LEFT, size_mm=12, modifiers=("small",)),
            "A small left pleural effusion is present, measuring 12 mm in thickness.",
            "Small left pleural effusion, measuring 12 mm in thickness.",
        ),
        (
            Claim("ground_glass", side=Side.BILATERAL, lobes=(Lobe.RLL, Lobe.LLL), multiple=True),
            "Ground-glass opacities are present in both lower lobes.",
            "Ground-glass opacities in both lower lobes.",
        ),
        (
            Claim("nodule", Assertion.ABSENT, min_size_mm=4),
            "No nodule larger than 4 mm is seen.",
            "No nodule larger than 4 mm.",
        ),
    ],
)
def test_write_sentence_gives_prose_and_brief_forms(claim, prose, brief):
    assert (write_sentence(claim), write_sentence(claim, brief=True)) == (prose, brief)


@pytest.mark.parametrize(
    "text",
    [
        "An 8 x 6 mm solid nodule is present in the apical segment of the right upper lobe (mean diameter 7 mm).",
        "A 3.2 x 2.4 cm spiculated mass is present in the lingula (series 3, image 64, previously 21 mm).",
        "Three calcified nodules are present in the left lung, measuring up to 5 mm.",
        "Bilateral pleural effusions are present, left greater than right.",
        "A left pleural effusion is present (volume 556 ml).",
        "No acute abnormality is seen in the chest.",
    ],
)
def test_write_sentence_states_every_attribute(text):
    (claim,) = read_sentence(text).claims
    assert write_sentence(claim) == text
