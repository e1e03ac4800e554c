import pytest

from EviGroundLib.metrics.captions import compute_caption_metrics, estimate_by_manufacturer

NODE_CAPTION = "A lymph node is noted in the left neck (level Va) region."
NODULE_CAPTION = "A nodule is noted in the right upper lobe."


def score_caption(prediction, reference):
    metrics = compute_caption_metrics([prediction], [reference], include_meteor=False)
    return {name: metric.estimate().value for name, metric in metrics.items()}


def test_wrong_nodal_level_keeps_bleu_but_fails_location():
    scores = score_caption(NODE_CAPTION.replace("Va", "IV"), NODE_CAPTION)
    assert round(100 * scores["BLEU-4"], 1) == 82.7
    assert (scores["location"], scores["finding"]) == (0, 1)


def test_synonyms_match_both_fields():
    scores = score_caption("RUL nodules.", NODULE_CAPTION)
    assert (scores["location"], scores["finding"]) == (1, 1)


def test_estimate_by_manufacturer_resamples_patients():
    predictions = [NODE_CAPTION] * 40 + [NODULE_CAPTION] * 10
    metrics = compute_caption_metrics(predictions, [NODE_CAPTION] * 50, include_meteor=False)
    estimates = estimate_by_manufacturer(metrics, ["one"] * 40 + ["two"] * 10, ["A"] * 40 + ["B"] * 10)
    assert [estimates[group]["location"].value for group in ("all", "A", "B")] == pytest.approx([0.8, 1, 0])
    assert (estimates["all"]["location"].low, estimates["all"]["location"].high) == (0, 1)
