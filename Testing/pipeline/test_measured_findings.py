from dataclasses import replace

import pytest

from EviGroundLib.core.measurements import Caliper
from EviGroundLib.pipeline.report_generation import generate_report
from EviGroundLib.pipeline.verification.report import verify_report
from EviGroundLib.study.prior import PriorLesion, PriorStudy
from phantoms import Phantom, nodule

CALIPER = Caliper((0, 0, 0), (30, 0, 0))


@pytest.fixture(scope="module")
def normal_analysis():
    return Phantom().analysis


@pytest.fixture(scope="module")
def follow_up_analysis():
    """The RUL nodule has grown from 8 to 16 mm, the LUL one is stable and the LLL one is new."""
    prior = Phantom(nodule("RUL", 8), nodule("LUL", 10)).analysis
    current = Phantom(nodule("RUL", 16), nodule("LUL", 10), nodule("LLL", 8)).analysis
    lesions = [
        PriorLesion(lesion=own, mapped_centroid_lps=own.centroid_lps, is_covered=True, is_confident=True)
        for own in prior.candidates
    ]
    prior_study = PriorStudy(
        lesions=tuple(lesions), pet_z_range=None, ct_z_range=(-100, 100), searched_labels=prior.searched_labels
    )
    return replace(current, prior=prior_study)


def verify_sentence(sentence, analysis):
    return verify_report(sentence, analysis).sentences[0].findings[0]


def set_aorta_diameter(analysis, diameter_mm):
    measurements = {"ascending_aorta_mm": diameter_mm}
    return replace(analysis, measurements=measurements, calipers={"ascending_aorta_mm": CALIPER})


@pytest.mark.parametrize(
    ("diameter_mm", "sentence", "verdict"),
    [
        (32, "The ascending aorta is normal in caliber.", "found"),
        (32, "The ascending aorta measures 33 mm.", "found"),
        (32, "The ascending aorta measures 45 mm.", "mismatch"),
        (32, "The ascending aorta is dilated.", "mismatch"),
        (40, "The ascending aorta is dilated.", "not_checked"),
        (40, "The ascending aorta is normal in caliber.", "not_checked"),
        (54, "A 5.4 cm aneurysm of the ascending aorta.", "found"),
        (54, "No aortic aneurysm.", "mismatch"),
        (54, "Normal CT of the chest.", "mismatch"),
        (54, "The descending aorta is normal in caliber.", "not_checked"),
        (None, "The ascending aorta is normal in caliber.", "not_checked"),
    ],
)
def test_measurement_verdict_has_gray_zone(normal_analysis, diameter_mm, sentence, verdict):
    assert verify_sentence(sentence, set_aorta_diameter(normal_analysis, diameter_mm)).verdict == verdict


def test_normal_statement_disregards_described_measurement(normal_analysis):
    report = "Ascending aortic aneurysm. Otherwise normal CT of the chest."
    sentences = verify_report(report, set_aorta_diameter(normal_analysis, 54)).sentences
    assert [sentence.findings[0].verdict for sentence in sentences] == ["found", "found"]


def test_abnormal_measurement_is_generated_and_listed_if_omitted(normal_analysis):
    analysis = set_aorta_diameter(normal_analysis, 54)
    assert "The ascending aorta is dilated, measuring 54 mm." in generate_report(analysis)
    (omission,) = verify_report("No effusion.", analysis).unreported
    assert omission.findings[0].calipers == (CALIPER,)
    assert not verify_report("Ascending aortic aneurysm.", analysis).unreported


@pytest.mark.parametrize(
    ("sentence", "verdict"),
    [
        ("The right upper lobe nodule has enlarged.", "found"),
        ("Right upper lobe nodule, 16 mm, previously 8 mm.", "found"),
        ("Stable left upper lobe nodule.", "found"),
        ("New left lower lobe nodule.", "found"),
        ("No new nodule in the right lung.", "found"),
        ("The right upper lobe nodule is stable.", "mismatch"),
        ("Right upper lobe nodule, 16 mm, previously 15 mm.", "mismatch"),
        ("New 10 mm left upper lobe nodule.", "mismatch"),
        ("Left lower lobe nodule, 8 mm, previously 5 mm.", "mismatch"),
        ("No new nodules.", "mismatch"),
        ("The right upper lobe nodule has resolved.", "mismatch"),
        ("The right lower lobe nodule has resolved.", "not_found"),
    ],
)
def test_interval_change_is_checked_against_prior(follow_up_analysis, sentence, verdict):
    assert verify_sentence(sentence, follow_up_analysis).verdict == verdict


def test_generated_report_states_interval_change(follow_up_analysis):
    report = generate_report(follow_up_analysis)
    assert all(phrase in report for phrase in ("an enlarging solid", ", previously ", "a stable solid", "a new solid"))
    findings = [
        finding for sentence in verify_report(report, follow_up_analysis).sentences for finding in sentence.findings
    ]
    assert not any(finding.verdict.is_flagged for finding in findings)


@pytest.mark.parametrize(
    ("report", "verdict"),
    [
        ("Lung-RADS 4A.", "found"),
        ("Lung-RADS 2.", "mismatch"),
        ("Lung-RADS 0.", "not_checked"),
        ("Stable right upper lobe nodule. Lung-RADS 2.", "not_checked"),
        ("Follow-up CT in 3 months is recommended.", "found"),
        ("Follow-up CT in 24 months is recommended.", "not_checked"),
    ],
)
def test_guideline_claim_is_checked_against_nodules(report, verdict):
    verified = verify_report(report, Phantom(nodule("RUL", 12)).analysis)
    assert verified.sentences[-1].findings[0].verdict == verdict
