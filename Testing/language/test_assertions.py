import pytest

from EviGroundLib.language import Assertion, read_sentence

FINDINGS = {
    "nodule": "right upper lobe nodule",
    "uptake": "right hilar uptake",
    "leaflet_calcium": "leaflet calcification",
    "pleural_effusion": "left pleural effusion",
    "coronary_calcification": "coronary calcification",
}
WORDINGS = {
    "There is {}.": Assertion.PRESENT,
    "No change in the {}.": Assertion.PRESENT,
    "No significant interval change in the {}.": Assertion.PRESENT,
    "No worsening of the {}.": Assertion.PRESENT,
    "No appreciable response of the {} to therapy.": Assertion.PRESENT,
    "The {} is unchanged.": Assertion.PRESENT,
    "The {} has not resolved.": Assertion.PRESENT,
    "The {} has partly resolved.": Assertion.PRESENT,
    "The {} was not seen on the prior study.": Assertion.PRESENT,
    "No pneumothorax, but there is {}.": Assertion.PRESENT,
    "The pneumothorax has resolved and the {} remains.": Assertion.PRESENT,
    "No {}.": Assertion.ABSENT,
    "No evidence of {}.": Assertion.ABSENT,
    "Negative for {}.": Assertion.ABSENT,
    "There isn't any {}.": Assertion.ABSENT,
    "We cannot identify {}.": Assertion.ABSENT,
    "The {} is not seen.": Assertion.ABSENT,
    "The {} is no longer seen.": Assertion.ABSENT,
    "The {} has resolved.": Assertion.ABSENT,
    "Resolution of the {}.": Assertion.ABSENT,
    "{}: none.": Assertion.ABSENT,
    "Possible {}.": Assertion.UNCERTAIN,
    "Questionable {}.": Assertion.UNCERTAIN,
    "Cannot exclude {}.": Assertion.UNCERTAIN,
    "The {} is equivocal.": Assertion.UNCERTAIN,
    "{} cannot be excluded.": Assertion.UNCERTAIN,
    "Evaluate for {}.": None,
    "History of {}.": None,
}


@pytest.mark.parametrize("category", FINDINGS)
@pytest.mark.parametrize("wording", WORDINGS)
def test_wording_gives_same_assertion_for_every_finding_type(wording, category):
    claims = read_sentence(wording.format(FINDINGS[category])).claims
    assertions = [claim.assertion for claim in claims if claim.category == category]
    assert assertions == ([WORDINGS[wording]] if WORDINGS[wording] else [])
