import random

import pytest

from EviGroundLib.core.report_score import get_discrepancy_score
from EviGroundLib.pipeline.verification.report import verify_report
from phantoms import Phantom, effusion, nodule, opacity

VERDICT_RANKS = {"found": 2, "not_checked": 1, "mismatch": 0, "not_found": 0}
SENTENCES = [
    "10 mm nodule in the right upper lobe.",
    "11 mm nodule in the right upper lobe.",
    "12 mm nodule in the right upper lobe.",
    "A nodule in the right lung.",
    "Another nodule in the right upper lobe.",
    "10 mm nodule in the left upper lobe.",
    "Multiple right lung nodules.",
    "A 44 mm mass in the left lower lobe.",
    "A 44 mm mass in the right lower lobe.",
    "A 4 mm nodule in the left lower lobe.",
    "Ground-glass opacity in the right lower lobe.",
    "Ground-glass opacity in the left lung.",
    "Small right pleural effusion.",
    "Left pleural effusion.",
    "No other nodules.",
    "No consolidation.",
    "The lungs are otherwise clear.",
]
# For each slot of a sentence about the 44 mm solid mass in the left lower lobe: true values, then false ones.
MASS_ATTRIBUTES = {
    "count": (["A"], ["Two", "Multiple"]),
    "size": (["", "44 mm", "4.5 cm"], ["15 mm", "9 cm", "4.4 mm", "subcentimeter"]),
    "texture": (["", "solid", "noncalcified"], ["ground-glass", "calcified", "cavitary"]),
    "location": (
        ["", "in the left lung", "in the left lower lobe"],
        ["in the right lung", "in the left upper lobe", "at the left apex", "in the right lower lobe"],
    ),
}


@pytest.fixture(scope="module")
def analysis():
    lesions = [nodule("RUL", 10, shift=(20, 0, 0)), nodule("RUL", 12, shift=(-20, 0, 0)), nodule("LLL", 44)]
    return Phantom(*lesions, nodule("LUL", 8, score=0.4), opacity("RLL"), effusion("right")).analysis


@pytest.fixture(scope="module")
def mass_analysis():
    """The mass is the only focal lesion, so that a false attribute is not true of another one."""
    return Phantom(nodule("LLL", 44), effusion("right")).analysis


def get_results(sentences, analysis):
    verified = verify_report("FINDINGS:\n" + "\n".join(sentences), analysis)
    return {own.text: [(f.verdict, f.candidate_ids) for f in own.findings] for own in verified.sentences}


def get_mass_rank(values, analysis):
    noun = "mass" if values["count"] == "A" else "masses"
    sentence = "{count} {size} {texture} {noun} {location}.".format(noun=noun, **values)
    findings = verify_report(" ".join(sentence.split()), analysis).sentences[0].findings
    return min(VERDICT_RANKS[finding.verdict] for finding in findings)


@pytest.mark.parametrize("seed", range(30))
def test_sentence_order_does_not_change_verdicts(analysis, seed):
    rng = random.Random(seed)
    sentences = rng.sample(SENTENCES, 8)
    assert get_results(rng.sample(sentences, len(sentences)), analysis) == get_results(sentences, analysis)


@pytest.mark.parametrize("seed", range(60))
def test_false_attribute_never_improves_verdict(mass_analysis, seed):
    rng = random.Random(seed)
    values = {slot: rng.choice(true_values) for slot, (true_values, _) in MASS_ATTRIBUTES.items()}
    ranks = [get_mass_rank(values, mass_analysis)]
    for slot in rng.sample(sorted(MASS_ATTRIBUTES), 3):
        values[slot] = rng.choice(MASS_ATTRIBUTES[slot][1])
        ranks.append(get_mass_rank(values, mass_analysis))
    assert ranks[0] == VERDICT_RANKS["found"]
    assert ranks == sorted(ranks, reverse=True)
    assert ranks[-1] < VERDICT_RANKS["found"]


def test_discrepancy_score_ranks_true_then_false_then_blank(chest):
    thorough = "44 mm left lower lobe mass. 10 mm RUL nodule. RLL ground glass. Small right effusion. No consolidation."
    reports = [
        thorough,
        thorough.replace("10 mm RUL nodule. ", ""),
        thorough + " A 6 mm nodule in the lingula.",
        "The lungs are clear. No effusion.",
        "Thank you for the referral.",
    ]
    scores = [get_discrepancy_score(study.sentences, study.unreported) for study in map(chest.study, reports)]
    assert scores == sorted(set(scores))
    assert (scores[0], scores[-1]) == (0, 1)


def test_blank_report_loses_on_normal_scan():
    phantom = Phantom()
    blank, false = (
        phantom.study(report) for report in ("Thank you.", "Left lung mass. Right effusion. RLL consolidation.")
    )
    assert get_discrepancy_score(blank.sentences, ()) > get_discrepancy_score(false.sentences, ())
