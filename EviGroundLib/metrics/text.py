"""BLEU-4, ROUGE-L, METEOR and CIDEr, computed with pycocoevalcap.

BLEU and METEOR are corpus-level metrics, so the library's per-report statistics are kept and summed for each resample.
"""

import re
import shutil
from collections.abc import Sequence

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge

from EviGroundLib.imaging import Array
from EviGroundLib.metrics.bootstrap import BootstrapMetric

TEXT_METRIC_NAMES = ("BLEU-4", "ROUGE-L", "METEOR", "CIDEr")
_TOKEN_PATTERN = re.compile(r"\d+(?:[.,:]\d+)+|\w+(?:[-/]\w+)*|[%<>=+]")

# The parameters of METEOR 1.5 for English.
_METEOR_MODULE_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])  # exact, stem, synonym, paraphrase
_METEOR_ALPHA = 0.85
_METEOR_BETA = 0.2
_METEOR_GAMMA = 0.6
_METEOR_DELTA = 0.75
# The layout of its statistics. All but the chunk count are pairs, for the prediction and the reference.
_WORD_COUNTS = slice(0, 2)
_FUNCTION_WORD_COUNTS = slice(2, 4)
_MODULE_MATCH_COUNTS = slice(4, 20)
_CHUNK_COUNT = 20
_MATCH_COUNTS = slice(21, 23)


def tokenize_text(text: str) -> str:
    """Return the lower-case words without punctuation, split as the Penn Treebank tokenizer splits a report."""
    return " ".join(_TOKEN_PATTERN.findall(text.lower()))


def compute_text_metrics(
    predictions: Sequence[str], references: Sequence[str], include_meteor: bool = True
) -> dict[str, BootstrapMetric]:
    """Compute the metrics by name. METEOR is a Java program that takes seconds to start; it is omitted without Java."""
    pairs = list(zip(map(tokenize_text, predictions), map(tokenize_text, references), strict=True))
    predictions_by_index = {index: [prediction] for index, (prediction, _) in enumerate(pairs)}
    references_by_index = {index: [reference] for index, (_, reference) in enumerate(pairs)}
    bleu_counts = np.array([_count_bleu_statistics(*pair) for pair in pairs])
    metrics = {"BLEU-4": BootstrapMetric(bleu_counts, _compute_bleu)}
    for name, scorer in (("ROUGE-L", Rouge()), ("CIDEr", Cider())):
        _, report_scores = scorer.compute_score(references_by_index, predictions_by_index)
        metrics[name] = BootstrapMetric.from_case_values([score] for score in report_scores)
    if include_meteor and shutil.which("java"):
        meteor = Meteor()
        meteor_counts = np.array([_count_meteor_statistics(meteor, *pair) for pair in pairs])
        metrics["METEOR"] = BootstrapMetric(meteor_counts, _compute_meteor)
    return {name: metrics[name] for name in TEXT_METRIC_NAMES if name in metrics}


def _count_bleu_statistics(prediction: str, reference: str) -> list[int]:
    counts = cook_test(prediction, cook_refs([reference]), eff="closest")
    return [*counts["correct"], *counts["guess"], counts["testlen"], counts["reflen"]]


def _compute_bleu(sums: Array) -> Array:
    precisions = (sums[..., :4] + 1e-15) / (sums[..., 4:8] + 1e-9)
    length_ratio = sums[..., 9] / sums[..., 8]
    brevity_penalty = np.exp(np.minimum(1 - length_ratio, 0))
    return precisions.prod(axis=-1) ** 0.25 * brevity_penalty


def _count_meteor_statistics(meteor: Meteor, prediction: str, reference: str) -> Array:
    counts = np.array(meteor._stat(prediction, [reference]).split(), float)
    is_exact_match = counts[_CHUNK_COUNT] == 1 and (counts[_WORD_COUNTS] == counts[_MATCH_COUNTS]).all()
    if is_exact_match:
        counts[_CHUNK_COUNT] = 0  # METEOR gives it no fragmentation penalty
    return counts


def _compute_meteor(sums: Array) -> Array:
    function_words = sums[..., _FUNCTION_WORD_COUNTS]
    content_words = sums[..., _WORD_COUNTS] - function_words
    weighted_lengths = _METEOR_DELTA * content_words + (1 - _METEOR_DELTA) * function_words
    matches = sums[..., _MODULE_MATCH_COUNTS].reshape(*sums.shape[:-1], 4, 2, 2)
    word_class_weights = [_METEOR_DELTA, 1 - _METEOR_DELTA]
    weighted_matches = np.einsum("...mkt,m,k->...t", matches, _METEOR_MODULE_WEIGHTS, word_class_weights)
    precision, recall = np.moveaxis(weighted_matches / weighted_lengths, -1, 0)
    fragmentation = sums[..., _CHUNK_COUNT] / sums[..., _MATCH_COUNTS].mean(axis=-1)
    penalty = _METEOR_GAMMA * fragmentation**_METEOR_BETA
    return np.nan_to_num((1 - penalty) / ((1 - _METEOR_ALPHA) / precision + _METEOR_ALPHA / recall))
