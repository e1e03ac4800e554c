from dataclasses import replace

import pytest

from EviGroundLib import with_report
from EviGroundLib.core.candidates import CandidateSource, CandidateStatus
from EviGroundLib.core.verdicts import summarize_checks
from EviGroundLib.imaging import Grid
from EviGroundLib.pipeline.verification.report import verify_report
from EviGroundLib.study.analysis import ImageSeries
from phantoms import CENTRES, GRID, Phantom, effusion, nodule, opacity

SENTENCES_BY_VERDICT = {
    "found": [
        "10 mm nodule in the right upper lobe.",
        "Right lung nodule, 8 mm.",
        "Possible nodule on the right.",
        "A 5 cm mass fills part of the left lower lobe.",
        "A left lung mass of more than 3 cm.",
        "A left lung mass with a volume of 45 ml.",
        "A solid left lower lobe mass, 44 mm in short axis.",
        "Ground glass in the right lower lobe.",
        "Right lower lobe opacity.",
        "Right lower lobe pneumonia.",
        "Small right effusion, 12 mm thick.",
        "Right effusion of about 100 ml.",
        "Right apical nodule.",
        "Upper lobe nodule.",
        "No left effusion.",
        "No large effusion.",
        "No nodule in the left upper lobe.",
        "No consolidation.",
        "No calcified nodule.",
        "No nodule larger than 15 mm.",
        "The left upper lobe is clear.",
        "The left pleural space is clear.",
    ],
    "mismatch": [
        "10 mm nodule in the left upper lobe.",
        "10 mm nodule in the right lower lobe.",
        "22 mm nodule in the right upper lobe.",
        "A punctate nodule in the right upper lobe.",
        "Right basal nodule.",
        "A 9 cm mass fills the left lower lobe.",
        "A left lung mass of more than 10 cm.",
        "A left lung mass with a volume of 5 ml.",
        "A ground-glass mass in the left lower lobe.",
        "A calcified left lower lobe mass.",
        "A cavitary left lower lobe mass.",
        "Two masses in the left lower lobe.",
        "Multiple right lung nodules.",
        "Right lung mass.",
        "Left apical mass.",
        "Nodules in both lungs.",
        "All nodules measure 3 mm or less.",
        "Ground glass in the left lung.",
        "Ground glass in both lower lobes.",
        "Consolidation in the right lower lobe.",
        "Complete opacification of the right lung.",
        "Left effusion.",
        "Bilateral effusions.",
        "Large right effusion.",
        "Right effusion, 60 mm thick.",
        "Right effusion of 900 ml.",
        "No effusion.",
        "The right effusion has resolved.",
        "No pulmonary nodules.",
        "No nodule of 6 mm or more.",
        "No suspicious mass.",
        "No pneumonia.",
        "The lungs are clear.",
        "Pleura: normal.",
        "Normal CT of the chest.",
        "No acute abnormality.",
    ],
    "not_found": ["4 mm nodule in the left upper lobe.", "Consolidation in the lingula."],
    "not_checked": [
        "Thyroid nodule.",
        "No new nodule.",
        "Scarring in the lingula.",
        "Honeycombing in the right lower lobe.",
        "Right empyema.",
        "Mild emphysema.",
        "No atelectasis.",
        "A 2 mm nodule in the left upper lobe.",
        "The liver is unremarkable.",
    ],
}


def get_findings(phantom, report):
    return [finding for sentence in phantom.study(report).sentences for finding in sentence.findings]


def get_verdicts(phantom, report):
    return [finding.verdict for finding in get_findings(phantom, report)]


def get_statuses(finding):
    return {check.attribute: check.status for check in finding.checks}


@pytest.mark.parametrize(
    ("verdict", "sentence"),
    [(verdict, sentence) for verdict, sentences in SENTENCES_BY_VERDICT.items() for sentence in sentences],
)
def test_single_sentence_verdict(chest, verdict, sentence):
    assert chest.finding(sentence).verdict == verdict


def test_checks_list_every_stated_attribute(chest):
    finding = chest.finding("A stable spiculated 44 mm mass in the left lower lobe.")
    assert summarize_checks(finding.checks) == "Agrees on side, lobe and size; margin and interval change not checked"


def test_mismatch_reason_names_both_values(chest):
    study = chest.study("44 mm mass in the right lower lobe.")
    (finding,) = study.sentences[0].findings
    assert finding.reason.endswith("Lobe: right lower lobe in the report, left lower lobe on the scan.")
    assert study.mask(finding).centroid_lps == pytest.approx(CENTRES["LLL"], abs=1)


def test_uninterpreted_number_prevents_found(chest):
    finding = chest.finding("A left lower lobe mass measuring 44.")
    assert (finding.verdict, get_statuses(finding)["number"]) == ("not_checked", "not_checked")


def test_tenfold_error_is_size_mismatch_on_that_lesion():
    phantom = Phantom(nodule("LLL", 60), nodule("RUL", 6), nodule("LUL", 6))
    finding = phantom.finding("A 6 mm mass in the left lung.")
    assert (finding.verdict, get_statuses(finding)["size"]) == ("mismatch", "mismatch")
    assert finding.measurements.long_axis_mm == pytest.approx(60, abs=2)
    assert "mm and cm" in finding.reason


def test_measurements_and_window_come_from_mask(chest):
    mass = chest.finding("Left lung mass.")
    fluid = chest.finding("Right effusion.")
    assert (mass.window.name, fluid.window.name) == ("lung", "soft tissue")
    assert (mass.measurements.volume_ml, mass.measurements.mean_hu) == pytest.approx((44.6, 30), rel=0.02)
    assert fluid.measurements.thickness_mm == pytest.approx(12, abs=1.5)
    assert chest.finding("Left rib fracture.").window.name == "bone"


def test_nonspecific_finding_shows_mask_without_confirming(chest):
    finding = chest.finding("Right lower lobe atelectasis.")
    assert (finding.verdict, bool(finding.candidate_ids)) == ("not_checked", True)
    assert "cannot tell atelectasis" in finding.reason


def test_complete_collapse_of_aerated_lobe_is_mismatch():
    assert Phantom().finding("Complete collapse of the left lower lobe.").verdict == "mismatch"
    assert Phantom(without=("LLL",)).finding("Complete collapse of the left lower lobe.").verdict == "not_checked"


def test_assignment_is_optimal_not_greedy():
    phantom = Phantom(nodule("LUL", 8, score=0.95, shift=(0, 0, 30)), nodule("LUL", 10, shift=(0, 0, -30)))
    vague, apical = get_findings(phantom, "An 8 mm nodule in the left upper lobe. An 8 mm left apical nodule.")
    assert (vague.verdict, apical.verdict) == ("found", "found")
    assert phantom.analysis.get_candidate(apical.candidate_ids[0]).centroid_lps[2] > 70
    assert vague.candidate_ids != apical.candidate_ids


def test_impression_repeats_lesion_of_findings():
    phantom = Phantom(nodule("RUL", 10, shift=(20, 0, 0)), nodule("RUL", 12, shift=(-20, 0, 0)))
    report = "FINDINGS:\n10 mm RUL nodule.\n12 mm RUL nodule.\nIMPRESSION:\n10 mm RUL nodule."
    first, second, repeat = (finding.candidate_ids for finding in get_findings(phantom, report))
    assert first == repeat != second


@pytest.mark.parametrize(
    ("second_sentence", "verdict"),
    [
        ("A second 44 mm mass in the left lower lobe.", "not_found"),
        ("A 40 mm mass in the left lower lobe.", "not_found"),
        ("A 44 mm mass in the right lower lobe.", "not_found"),
        ("Chest wall: The left lower lobe mass does not invade the ribs.", "found"),
    ],
)
def test_lesion_serves_one_claim_and_its_repeats(second_sentence, verdict):
    findings = get_findings(Phantom(nodule("LLL", 44)), f"A 44 mm mass in the left lower lobe.\n{second_sentence}")
    masses = [finding for finding in findings if finding.claim.category == "mass"]
    assert sorted(finding.verdict for finding in masses) == sorted(["found", verdict])
    assert all(not finding.candidate_ids for finding in masses if finding.verdict != "found")


def test_mismatch_never_shows_region_of_another_sentence(chest):
    _, wrong = get_findings(chest, "Right effusion. Left effusion.")
    assert (wrong.verdict, wrong.candidate_ids) == ("not_found", ())


@pytest.mark.parametrize(
    ("sentence", "verdict"),
    [
        ("Nodules in both lungs, up to 10 mm.", "found"),
        ("Three pulmonary nodules.", "found"),
        ("Several nodules, the largest in the right lower lobe.", "found"),
        ("Five pulmonary nodules.", "mismatch"),
        ("Two pulmonary nodules.", "mismatch"),
        ("A solitary pulmonary nodule.", "mismatch"),
        ("Innumerable nodules.", "mismatch"),
        ("Nodules in both lungs, up to 20 mm.", "mismatch"),
        ("Multiple nodules, all under 6 mm.", "mismatch"),
    ],
)
def test_plural_claim_checks_count_and_largest_size(sentence, verdict):
    finding = Phantom(nodule("RUL", 8), nodule("RLL", 10), nodule("LUL", 8)).finding(sentence)
    assert finding.verdict == verdict
    assert verdict != "found" or len(finding.candidate_ids) == 3


@pytest.mark.parametrize(
    ("report", "verdicts"),
    [
        ("Bilateral effusions, left greater than right.", ["found"]),
        ("Bilateral effusions, right greater than left.", ["mismatch"]),
        ("Small right and moderate left pleural effusions.", ["found", "found"]),
        ("Large right and moderate left pleural effusions.", ["mismatch", "found"]),
        ("Moderate bilateral effusions.", ["mismatch"]),
        ("Symmetric bilateral effusions.", ["mismatch"]),
    ],
)
def test_effusion_extent_is_checked_on_each_side(report, verdicts):
    assert get_verdicts(Phantom(effusion("left", 19), effusion("right", 5)), report) == verdicts


@pytest.mark.parametrize(
    ("score", "sentence", "verdict"),
    [
        (0.4, "10 mm nodule in the left upper lobe.", "found"),
        (0.4, "Nodule in the left upper lobe.", "not_checked"),
        (0.4, "There is a lung nodule.", "not_found"),
        (0.4, "No nodule.", "found"),
        (0.25, "10 mm nodule in the left upper lobe.", "not_checked"),
        (0.25, "20 mm nodule in the left upper lobe.", "not_found"),
        (0.1, "10 mm nodule in the left upper lobe.", "not_found"),
    ],
)
def test_low_score_candidate_needs_specific_sentence(score, sentence, verdict):
    finding = Phantom(nodule("LUL", 10, score=score)).finding(sentence)
    assert finding.verdict == verdict
    assert verdict != "not_checked" or finding.candidate_ids


def test_certain_micronodule_leaves_only_explicit_negation_undecided():
    phantom = Phantom(nodule("LUL", 4, score=0.95))
    assert phantom.finding("No nodules.").verdict == "not_checked"
    assert phantom.finding("The lungs are clear.").verdict == "found"


def test_opacity_at_stated_mass_is_shown_as_uncertain():
    finding = Phantom(opacity("RLL", hu=0)).finding("A mass in the right lower lobe.")
    assert (finding.verdict, bool(finding.candidate_ids)) == ("not_checked", True)


def test_reader_lesion_supports_sentence_and_rejected_one_does_not():
    phantom = Phantom(nodule("LUL", 10))
    (candidate,) = phantom.analysis.candidates
    phantom.analysis = replace(phantom.analysis, candidates=(replace(candidate, source=CandidateSource.READER),))
    assert "segmented by the reader" in phantom.finding("Left upper lobe nodule.").reason
    phantom.analysis = replace(phantom.analysis, candidates=(replace(candidate, status=CandidateStatus.REJECTED),))
    assert phantom.finding("Left upper lobe nodule.").verdict == "not_found"


def test_lesion_at_fissure_accepts_either_lobe_with_explanation():
    phantom = Phantom(nodule("RUL", 8, shift=(0, 0, -25)))
    finding = phantom.finding("8 mm middle lobe nodule.")
    assert finding.verdict == "found"
    assert "fissure" in finding.reason
    assert phantom.finding("8 mm right lower lobe nodule.").verdict == "mismatch"


def test_subpleural_zone_is_measured_from_lung_surface():
    assert Phantom(nodule("LLL", 8, shift=(36, 0, 0))).finding("Subpleural left lung nodule.").verdict == "found"
    assert Phantom(nodule("LLL", 8)).finding("Subpleural left lung nodule.").verdict == "mismatch"


def test_lobe_claim_gets_only_that_part_of_opacity():
    phantom = Phantom(opacity("RML", diameter=84))
    part = phantom.finding("Ground glass in the right middle lobe.")
    whole = phantom.finding("Ground glass in the right lung.")
    assert part.measurements.volume_ml < 0.85 * whole.measurements.volume_ml


def test_uncovered_lobe_is_not_checked():
    phantom = Phantom(effusion("left"), without=("RUL", "LUL"))
    assert phantom.finding("5 mm nodule in the right upper lobe.").verdict == "not_checked"
    assert phantom.finding("No nodule.").verdict == "not_checked"
    assert phantom.finding("The lungs are clear.").verdict == "not_checked"
    assert phantom.finding("5 mm nodule in the right lower lobe.").verdict == "not_found"
    assert phantom.finding("Left effusion.").verdict == "found"


@pytest.mark.parametrize(("score", "verdict"), [(0.4, "not_checked"), (0.9, "found")])
def test_uncovered_lobe_needs_confident_candidate(score, verdict):
    phantom = Phantom(nodule("LUL", 10, score))
    phantom.analysis = replace(phantom.analysis, uncovered_lobes=(phantom.analysis.candidates[0].lobe,))
    assert phantom.finding("10 mm nodule in the left upper lobe.").verdict == verdict


def test_resected_middle_lobe_is_covered():
    assert Phantom(without=("RML",)).finding("Right lung nodule.").verdict == "not_found"


@pytest.mark.parametrize(
    ("sentence", "verdict"),
    [
        ("8 mm nodule in the right upper lobe.", "not_checked"),
        ("No nodules.", "not_checked"),
        ("The lungs are clear.", "not_checked"),
        ("No lung mass.", "found"),
        ("A 4 cm mass in the right upper lobe.", "not_found"),
    ],
)
def test_thick_slices_verify_only_large_lesions(sentence, verdict):
    thick_grid = Grid(GRID.shape, GRID.array_to_lps * [5, 1, 1, 1])
    verified = verify_report(sentence, replace(Phantom().analysis, grid=thick_grid))
    assert verified.sentences[0].findings[0].verdict == verdict


@pytest.mark.parametrize(
    "negation",
    ["No other nodules.", "No satellite nodules.", "No mass.", "No pleural nodules.", "The lungs are otherwise clear."],
)
def test_negation_disregards_described_lesion(negation):
    assert get_verdicts(Phantom(nodule("RUL", 24)), f"24 mm RUL nodule. {negation}") == ["found", "found"]


def test_otherwise_clear_is_contradicted_by_omitted_lesion(chest):
    *_, statement = get_findings(chest, "10 mm RUL nodule. RLL ground glass. The lungs are otherwise clear.")
    assert (statement.verdict, statement.measurements.long_axis_mm) == ("mismatch", pytest.approx(44, abs=1))


def test_normal_statement_lists_what_was_searched():
    statuses = get_statuses(Phantom().finding("The lungs are clear."))
    assert (statuses["nodule"], statuses["other_abnormalities"]) == ("match", "not_checked")


def test_undescribed_detections_are_listed_as_unreported(chest):
    study = chest.study("Left lung mass. Right effusion.")
    lesion, region = (sentence.findings[0].claim for sentence in study.unreported)
    assert (lesion.category, lesion.lobes, lesion.size_mm) == ("nodule", ("RUL",), pytest.approx(10, abs=1))
    assert (region.category, region.lobes) == ("ground_glass", ("RLL",))


@pytest.fixture
def numbered_study(chest):
    """The RUL nodule lies on slice 77 from the feet, which is image 23."""
    series = ImageSeries(number=3, image_numbers=tuple(range(GRID.shape[0], 0, -1)))
    study = chest.study("No effusion.")
    return replace(study, analysis=replace(study.analysis, series=series))


@pytest.mark.parametrize(
    ("citation", "status"),
    [("series 3, image 23", "match"), ("3/60", "mismatch"), ("series 4, image 60", "not_checked")],
)
def test_image_number_is_checked_against_lesion(numbered_study, citation, status):
    (finding,) = with_report(numbered_study, f"10 mm RUL nodule ({citation}).").sentences[0].findings
    assert get_statuses(finding)["image_number"] == status


def test_sentence_location_lies_on_cited_image(numbered_study):
    location = with_report(numbered_study, "Left rib fracture (series 3, image 60).").sentences[0].location
    assert numbered_study.analysis.get_image_number(location.point_lps) == 60
    assert location.window.name == "bone"


def test_pleural_sentence_is_located_on_its_side_in_window_of_finding(chest):
    location = chest.study("Left pneumothorax.").sentences[0].location
    assert (location.point_lps[0] > 0, location.window.name) == (True, "lung")


def test_sentence_location_falls_back_from_lesion_to_structure(chest):
    report = "Left lower lobe mass. No nodule in the left upper lobe. The prostate is enlarged. Thank you."
    lesion, lobe, outside, unlocated = (sentence.location for sentence in chest.study(report).sentences)
    assert lesion.point_lps == pytest.approx(CENTRES["LLL"], abs=3)
    assert (lobe.name, lobe.segment_ids, lobe.window.name) == ("left upper lobe", ("LUL",), "lung")
    assert lobe.point_lps == pytest.approx(CENTRES["LUL"], abs=10)
    assert (outside.point_lps, unlocated) == (None, None)
