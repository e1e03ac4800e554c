"""The metrics of one grounder on one case, for its reference sentences and for the reports generated for it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from EviGroundLib.core.locations import Side
from EviGroundLib.datasets import Case
from EviGroundLib.evidence.interfaces import SentenceGrounder
from EviGroundLib.imaging import Mask
from EviGroundLib.metrics.findings import extract_categories, extract_positive_findings
from EviGroundLib.metrics.rex import FindingScore, score_finding, split_instances
from EviGroundLib.metrics.support import (
    DEFAULT_CRITERION,
    SUPPORT_CRITERIA,
    Overlap,
    ReferenceMatch,
    SupportCriterion,
    compute_overlap,
    match_predictions,
)
from EviGroundLib.models.eviground_ct.config import PAPER_SHAPE
from EviGroundLib.models.eviground_ct.preprocessing import create_input_grid

_SIDE_PATTERN = re.compile(r"\b(left|right)\b", re.IGNORECASE)


@dataclass(frozen=True)
class SideSwapResult:
    """The prediction for a reference sentence in which left and right are swapped.

    Attributes:
        dice: Its Dice with the original sentence's reference.
        is_empty: Whether the predicted mask is empty.
        has_moved: Whether it moved to the side now named; None if it or the original prediction is empty.
    """

    dice: float
    is_empty: bool
    has_moved: bool | None


@dataclass(frozen=True)
class CaseMetrics:
    """The results on one case.

    Attributes:
        overlaps: For each reference sentence, on the paper's grid.
        rex_scores: For each reference sentence, on the scan's grid.
        side_swaps: For each reference sentence that names one side.
        matches: For each generated finding, by generator and support criterion.
    """

    overlaps: list[Overlap]
    rex_scores: list[FindingScore]
    side_swaps: list[SideSwapResult]
    matches: dict[tuple[str, SupportCriterion], list[ReferenceMatch | None]]


class GroundTruth:
    """A case's scan and references, read once for all grounders."""

    def __init__(self, case: Case) -> None:
        self._scan = case.read_scan()
        self._sentences = case.sentences
        self._paper_grid = create_input_grid(self._scan.grid, PAPER_SHAPE)
        native_masks = [reference.mask for reference in case.read_references(self._scan.grid)]
        self._masks = [mask.resample_to(self._paper_grid) for mask in native_masks]
        if case.instance_reader:
            self._instances = case.instance_reader(case.masks, self._scan.grid)
        else:
            self._instances = [split_instances(mask) for mask in native_masks]

    def evaluate_grounder(self, grounder: SentenceGrounder, reports: Mapping[str, str]) -> CaseMetrics:
        """Ground each distinct sentence once, and compute all metrics. `reports` maps generators to their text."""
        findings_by_generator = {name: extract_positive_findings(report) for name, report in reports.items()}
        swapped_sentences = {sentence: _swap_sides(sentence) for sentence in self._sentences if _get_side(sentence)}
        generated_sentences = [sentence for findings in findings_by_generator.values() for _, sentence in findings]
        queries = list(dict.fromkeys([*self._sentences, *swapped_sentences.values(), *generated_sentences]))
        results = grounder.ground(self._scan, queries)
        native_predictions = {query: mask for query, (mask, _) in zip(queries, results, strict=True)}
        predictions = {query: mask.resample_to(self._paper_grid) for query, mask in native_predictions.items()}

        overlaps = []
        rex_scores = []
        side_swaps = []
        references = []
        for sentence, mask, instances in zip(self._sentences, self._masks, self._instances, strict=True):
            overlaps.append(compute_overlap(predictions[sentence], mask))
            rex_scores.append(score_finding(native_predictions[sentence], instances))
            references.append((frozenset[str](extract_categories(sentence)), mask))
            if sentence in swapped_sentences:
                swapped_prediction = predictions[swapped_sentences[sentence]]
                side_swaps.append(_score_side_swap(sentence, predictions[sentence], swapped_prediction, mask))

        matches = {}
        for name, findings in findings_by_generator.items():
            predicted_findings = [(category, predictions[sentence]) for category, sentence in findings]
            for criterion in SUPPORT_CRITERIA.values():
                matches[name, criterion] = match_predictions(predicted_findings, references, criterion)
        return CaseMetrics(overlaps=overlaps, rex_scores=rex_scores, side_swaps=side_swaps, matches=matches)


def _get_side(sentence: str) -> Side | None:
    """Return the side that a sentence names, or None if it names neither or both."""
    sides = {Side(word.lower()) for word in _SIDE_PATTERN.findall(sentence)}
    return sides.pop() if len(sides) == 1 else None


def _swap_sides(sentence: str) -> str:
    opposite = "left" if _get_side(sentence) is Side.RIGHT else "right"
    return _SIDE_PATTERN.sub(lambda match: opposite.capitalize() if match[0][0].isupper() else opposite, sentence)


def _score_side_swap(sentence: str, prediction: Mask, swapped_prediction: Mask, reference: Mask) -> SideSwapResult:
    has_moved = None
    if prediction.voxel_count and swapped_prediction.voxel_count:
        leftward_shift_mm = float(swapped_prediction.centroid_lps[0] - prediction.centroid_lps[0])
        shift_mm = leftward_shift_mm if _get_side(sentence) is Side.RIGHT else -leftward_shift_mm
        has_moved = shift_mm > DEFAULT_CRITERION.max_distance_mm
    return SideSwapResult(
        dice=compute_overlap(swapped_prediction, reference).dice,
        is_empty=swapped_prediction.voxel_count == 0,
        has_moved=has_moved,
    )
