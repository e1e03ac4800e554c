"""Accuracy on labeled cases, with 95% intervals from bootstrap resampling of the patients.

python benchmarks/accuracy.py CASES NAME... [--weights DIRECTORY] [--plot RELIABILITY.png]

Name only patients that the weights were not trained on. `docs/training.md` describes a case.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage

from EviGroundLib import InputError, Study, inspect, with_report
from EviGroundLib.core.candidates import Kind
from EviGroundLib.datasets.case_file import CaseFile, LabeledFinding, read_case_file
from EviGroundLib.evidence.interfaces import ClickSegmenter, Detection
from EviGroundLib.imaging import Mask, Volume
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.imaging.io.segments import read_segments
from EviGroundLib.imaging.measure import measure_long_axis_mm
from EviGroundLib.metrics.bootstrap import BootstrapMetric
from EviGroundLib.metrics.support import compute_overlap
from EviGroundLib.models.chest.training.calibrate import classify_detection
from EviGroundLib.models.loading import load_models
from EviGroundLib.training.cases import GROUPS

MIN_HIT_DICE = 0.1
LARGE_MASS_MM = 50
SCORE_BIN_EDGES = (0, 0.2, 0.5, 0.8, 1)
References = dict[LabeledFinding, Mask]
Metrics = Iterator[tuple[str, float]]


def score_given_report(study: Study, case: CaseFile, references: References) -> Metrics:
    """Verify the true and the false sentences of a case."""
    finding_by_sentence = {finding.sentence: finding for finding in case.findings if finding.sentence}
    study = with_report(study, "\n".join(sorted([*finding_by_sentence, *case.false_sentences])))
    for sentence in study.sentences:
        verdicts = {finding.verdict for finding in sentence.findings}
        labeled_finding = finding_by_sentence.get(sentence.text)
        if labeled_finding is None:
            yield "False sentences flagged", "found" not in verdicts and bool(verdicts - {"not_checked"})
            continue
        mask = merge_masks(study, [study.mask(finding) for finding in sentence.findings])
        dice = compute_overlap(mask, references[labeled_finding]).dice
        yield "Sentence Dice", dice
        yield f"Sentence Dice, {labeled_finding.group}", dice
        yield "True sentences confirmed", dice >= MIN_HIT_DICE and "found" in verdicts


def score_detection(study: Study, case: CaseFile, references: References) -> Metrics:
    """Compare the nodules and masses of the generated report with the reference masks."""
    candidate_ids = {
        candidate_id
        for sentence in study.sentences
        for finding in sentence.findings
        if finding.claim.category in ("nodule", "mass") and finding.claim.assertion != "absent"
        for candidate_id in finding.candidate_ids
    }
    masks = [study.analysis.masks[candidate_id] for candidate_id in candidate_ids]
    lesions = {finding: mask for finding, mask in references.items() if finding.group == Kind.FOCAL}
    if Kind.FOCAL in case.complete_groups:
        all_lesions = merge_masks(study, list(lesions.values()))
        yield "False positives per scan", sum(not mask.count_overlap(all_lesions) for mask in masks)
    for finding, reference in lesions.items():
        if not finding.sentence:
            continue
        mask = merge_masks(study, [mask for mask in masks if mask.count_overlap(reference)])
        dice = compute_overlap(mask, reference).dice
        yield "Detection sensitivity", dice >= MIN_HIT_DICE
        yield "Detection Dice", dice
        if "ground-glass" in finding.sentence:
            yield "Detection sensitivity, ground glass", dice >= MIN_HIT_DICE
        if measure_long_axis_mm(reference) > LARGE_MASS_MM:
            yield "Detection Dice, masses over 5 cm", dice
        if dice >= MIN_HIT_DICE:
            yield "Long axis error, mm", measure_long_axis_mm(mask) - measure_long_axis_mm(reference)


def score_clicks(scan: Volume, segmenter: ClickSegmenter, references: References) -> Metrics:
    """Click on a seeded random voxel in the inner half of the depth of each lesion."""
    for finding, reference in references.items():
        if finding.group != Kind.FOCAL or not finding.sentence:
            continue
        depth_mm = ndimage.distance_transform_edt(np.pad(reference.array, 1), reference.grid.spacing)
        index = np.random.default_rng(0).choice(np.argwhere(depth_mm >= depth_mm.max() / 2)) - 1
        try:
            mask = segmenter.segment_lesion(scan, [tuple(reference.cropped.grid.array_to_points(index))]).mask
        except InputError:
            mask = Mask.empty(scan.grid)
        yield "Click Dice", compute_overlap(mask, reference).dice


def classify_focal_candidates(study: Study, case: CaseFile, references: References) -> Iterator[tuple[float, bool]]:
    """Yield the score of each nodule or mass, and whether it is a true positive, where the labels can tell."""
    masks_by_group = {
        group: [mask for finding, mask in references.items() if finding.group == group] for group in GROUPS
    }
    for candidate in study.analysis.candidates:
        if candidate.label == Kind.FOCAL:
            detection = Detection(kind=Kind.FOCAL, mask=study.analysis.masks[candidate.id], score=candidate.score)
            is_true = classify_detection(detection, masks_by_group, case.complete_groups)
            if is_true is not None:
                yield candidate.score, is_true


def merge_masks(study: Study, masks: list[Mask]) -> Mask:
    return Mask.union([Mask.empty(study.analysis.grid), *masks])


def plot_reliability(outcomes: list[tuple[float, bool]], path: Path) -> None:
    scores, is_true = np.array(outcomes).T
    bin_indices = np.digitize(scores, SCORE_BIN_EDGES[1:-1])
    figure = Figure(figsize=(4, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="gray", linestyle="--")
    for bin_index in np.unique(bin_indices):
        is_in_bin = bin_indices == bin_index
        point = (scores[is_in_bin].mean(), is_true[is_in_bin].mean())
        axes.plot(*point, "o", color="tab:blue")
        label = f"{is_true[is_in_bin].sum():.0f} of {is_in_bin.sum()}"
        axes.annotate(label, point, xytext=(0, 6), textcoords="offset points", ha="center")
    axes.set(xlabel="Mean score", ylabel="Fraction of true positives", xlim=(-0.05, 1.1), ylim=(-0.05, 1.1))
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--weights", type=Path, nargs="+", default=[])
    parser.add_argument("--plot", type=Path, help="write a reliability plot of the scores of nodules and masses")
    arguments = parser.parse_args()
    models = load_models(*arguments.weights, pet=False)
    assert models.click_segmenter
    values_by_metric: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    outcomes: list[tuple[float, bool]] = []
    for name in arguments.names:
        case = read_case_file(arguments.cases / name)
        study = inspect(case.ct, models=models)
        references = {
            finding: merge_masks(study, [segment.mask for segment in read_segments(finding.mask, study.analysis.grid)])
            for finding in case.findings
        }
        outcomes.extend(classify_focal_candidates(study, case, references))
        for metric, value in (
            *score_given_report(study, case, references),
            *score_detection(study, case, references),
            *score_clicks(read_ct(case.ct), models.click_segmenter, references),
        ):
            values_by_metric[metric][name].append(float(value))
    for metric, values_by_case in sorted(values_by_metric.items()):
        estimate = BootstrapMetric.from_case_values(values_by_case.values()).estimate()
        counts = f"{sum(map(len, values_by_case.values()))} in {len(values_by_case)}"
        print(f"| {metric} | {estimate.value:.2f} | {estimate.low:.2f} to {estimate.high:.2f} | {counts} |")
    if arguments.plot:
        plot_reliability(outcomes, arguments.plot)


if __name__ == "__main__":
    main()
