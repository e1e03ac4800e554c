import shutil

import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from EviGroundLib.metrics.text import compute_text_metrics

PAIRS = [
    ("A 4.5 mm nodule is in the right upper lobe.", "There is a 5 mm nodule in the right upper lobe, unchanged."),
    ("No pleural effusion.", "No pleural effusion."),
    ("FINDINGS: Ground-glass opacities in both lungs.", "FINDINGS: Patchy ground-glass opacity in the left lung."),
    ("The heart is big; the vessels look normal.", "The heart is large. The vessels appear to be normal."),
    ("Emphysema", "A 12x8 mm mass and/or scar at T4, in 50% of the lobe."),
    ("", "Mild atelectasis at the bases."),
]
PREDICTIONS, REFERENCES = zip(*PAIRS, strict=True)


@pytest.mark.skipif(not shutil.which("java"), reason="METEOR and the reference tokenizer need Java")
def test_text_metrics_agree_with_pycocoevalcap(monkeypatch):
    meteor = Meteor()
    monkeypatch.setattr("EviGroundLib.metrics.text.Meteor", lambda: meteor)  # it takes seconds to start
    captions = {index: [{"caption": text} for text in pair] for index, pair in enumerate(PAIRS)}
    tokenized_pairs = PTBTokenizer().tokenize(captions)
    predictions = {index: [prediction] for index, (prediction, _) in tokenized_pairs.items()}
    references = {index: [reference] for index, (_, reference) in tokenized_pairs.items()}
    expected = {
        "BLEU-4": Bleu().compute_score(references, predictions, verbose=0)[0][3],
        "ROUGE-L": Rouge().compute_score(references, predictions)[0],
        "METEOR": meteor.compute_score(references, predictions)[0],
        "CIDEr": Cider().compute_score(references, predictions)[0],
    }
    actual = {name: metric.estimate().value for name, metric in compute_text_metrics(PREDICTIONS, REFERENCES).items()}
    assert min(expected.values()) > 0.1
    assert actual == pytest.approx(expected, abs=1e-6)


def test_text_metrics_omit_meteor_without_java(monkeypatch):
    monkeypatch.setenv("PATH", "")
    metrics = compute_text_metrics(REFERENCES, REFERENCES)
    assert list(metrics) == ["BLEU-4", "ROUGE-L", "CIDEr"]
    assert metrics["BLEU-4"].estimate().value == pytest.approx(1)
