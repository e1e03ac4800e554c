from EviGroundLib import with_sentence
from phantoms import Phantom, nodule


def test_generated_report_is_confirmed_and_complete(chest):
    study = chest.study(None)
    assert {finding.verdict for finding in study.findings() if finding.claim.in_scope} == {"found"}
    assert all(sentence.is_generated for sentence in study.sentences)
    assert not study.unreported


def test_generated_sentence_states_texture_position_and_mean_diameter():
    report = Phantom(nodule("LLL", 24, hu=-600), nodule("RUL", 10, hu=900)).study(None).report
    assert "There is a ground-glass nodule in the " in report
    assert "left lower lobe, measuring 24 x 24 mm (mean diameter 24 mm)." in report
    assert "Calcified nodule in the right upper lobe, " in report


def test_many_nodules_are_summarized():
    shifts = [(x, y, 0) for x in (-25, 0, 25) for y in (-25, 25)]
    study = Phantom(*(nodule(lobe, 8, shift=shift) for lobe in ("RUL", "LLL") for shift in shifts)).study(None)
    assert study.report.count("There is a solid nodule") == 8
    assert {finding.verdict for finding in study.findings() if finding.claim.in_scope} == {"found"}
    assert not study.unreported


def test_negations_are_generated_only_for_covered_lungs():
    assert "No pleural effusion is seen." in Phantom().study(None).report
    assert "is seen" not in Phantom(without=("RUL", "LUL")).study(None).report


def test_edited_sentence_is_no_longer_generated(chest):
    study = with_sentence(chest.study(None), "Right lung mass.", 0)
    assert [sentence.is_generated for sentence in study.sentences[:2]] == [False, True]
    assert study.sentences[0].findings[0].verdict == "mismatch"
