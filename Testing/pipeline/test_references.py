import pytest

from EviGroundLib.imaging.mask import Segment
from phantoms import CENTRES, Phantom, ball, effusion, nodule


def test_reference_supports_true_sentence_and_its_repeat(chest):
    references = [
        Segment("a", "tumour_1", ball(CENTRES["LLL"], 40)),
        Segment("b", "effusion", ball(CENTRES["RUL"], 10)),
    ]
    report = "Left lung mass. RUL nodule. No left effusion.\nIMPRESSION: Left lung mass."
    mass, unmatched, negation, repeat, *_ = chest.study(report, references).findings()
    assert [own.supported for own in (mass, unmatched, negation, repeat)] == [True, False, None, True]
    assert mass.reference.dice == pytest.approx(2 * 40**3 / (40**3 + 44**3), abs=0.02)
    assert unmatched.reference is None


def test_mismatch_explains_why_overlap_is_no_support(chest):
    study = chest.study("Right lung mass.", [Segment("a", "mass", ball(CENTRES["LLL"], 44))])
    finding = study.sentences[0].findings[0]
    assert (finding.reference.dice, finding.supported) == (pytest.approx(1), False)
    assert "Mismatch" in finding.support_reason


def test_reference_name_may_be_in_any_language(chest):
    name = "Raumforderung im linken Unterlappen der Lunge und nicht mehr."
    study = chest.study("Left lung mass.", [Segment("a", name, ball(CENTRES["LLL"], 44))])
    assert study.sentences[0].findings[0].supported


def test_bilateral_finding_is_compared_with_union():
    phantom = Phantom(effusion("left"), effusion("right"))
    references = [Segment(str(index), "effusion", own.mask) for index, own in enumerate(phantom.detections)]
    finding = phantom.study("Bilateral effusions.", references).sentences[0].findings[0]
    assert (finding.reference.dice, len(finding.reference.additional_ids)) == (pytest.approx(1), 1)


def test_neighboring_reference_is_not_borrowed():
    phantom = Phantom(nodule("RUL", 10), nodule("RUL", 20, shift=(22, 0, 0)))
    study = phantom.study("10 mm RUL nodule. 20 mm RUL nodule.", [Segment("x", "nodule", phantom.detections[1].mask)])
    assert [(own.reference and own.reference.id, own.supported) for own in study.findings()] == [
        (None, False),
        ("R1", True),
    ]
