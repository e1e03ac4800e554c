import pytest

from EviGroundLib.metrics.entities import compute_entity_f1, compute_hallucination_rate
from EviGroundLib.metrics.findings import compute_finding_f1, extract_positive_findings


def test_extract_positive_findings_keeps_paper_categories_in_report_order():
    report = (
        "Possible left effusion. No mass. Thyroid nodule. Cardiomegaly. Nodules in the right upper lobe and lingula."
    )
    assert [category for category, _ in extract_positive_findings(report)] == ["pleural_effusion", "nodule"]


def test_finding_f1_counts_categories():
    predictions = ["Left lung nodule. Right lung nodule. Emphysema.", "", "No effusion."]
    references = ["Nodule in the lingula.", "Pleural effusion.", "The lungs are clear."]
    assert compute_finding_f1(predictions, references).estimate().value == 0.5


def test_wrong_measurement_is_hallucination_but_matches_entity():
    references = ["Annulus 24 mm. No LVOT calcium. Mild leaflet calcium. Left coronary height 14 mm. Low risk."]
    predictions = ["Annulus 25 mm. LVOT calcium. Mild leaflet calcium. Left coronary height 9 mm."]
    assert compute_hallucination_rate(predictions, references).estimate().value == 2 / 4
    assert compute_entity_f1(predictions, references).estimate().value == pytest.approx(2 * 3 / 9)


@pytest.mark.parametrize("prediction", ["High risk.", "Suggest 29 mm valve.", "Severe leaflet calcium."])
def test_wrong_grade_or_valve_size_is_hallucination(prediction):
    references = ["Mild leaflet calcium. Low risk. Suggest 26 mm valve."]
    assert compute_hallucination_rate([prediction], references).estimate().value == 1
    assert compute_hallucination_rate(references, references).estimate().value == 0
