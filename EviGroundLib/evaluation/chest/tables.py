"""The paper's five tables, the ReXGroundingCT metrics, and the control experiments."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from EviGroundLib.datasets import Case
from EviGroundLib.evaluation.chest.case_metrics import CaseMetrics
from EviGroundLib.evaluation.chest.comparisons import CATEGORY_MODEL, FULL_MODEL, ModelPair
from EviGroundLib.evaluation.chest.runner import EvaluationResults
from EviGroundLib.metrics.bootstrap import RESAMPLE_COUNT, SEED, BootstrapMetric
from EviGroundLib.metrics.findings import compute_finding_f1, extract_categories
from EviGroundLib.metrics.rex import compute_rex_metrics, matches_category_code
from EviGroundLib.metrics.support import DEFAULT_CRITERION, SUPPORT_CRITERIA, ReferenceMatch, SupportCriterion
from EviGroundLib.metrics.tables import Cell, Table
from EviGroundLib.metrics.text import TEXT_METRIC_NAMES, compute_text_metrics
from EviGroundLib.models.eviground_ct.config import Variant

type ValueGetter = Callable[[CaseMetrics], Iterable[float | None]]
type Rows = list[list[Cell]]

_ORACLE_COLUMNS: dict[str, ValueGetter] = {
    "Dice": lambda metrics: (overlap.dice for overlap in metrics.overlaps),
    "IoU": lambda metrics: (overlap.iou for overlap in metrics.overlaps),
    "Loc. acc.": lambda metrics: map(DEFAULT_CRITERION.passes, metrics.overlaps),
    "Dist. (mm)": lambda metrics: (overlap.center_distance_mm for overlap in metrics.overlaps),
}
_SIDE_SWAP_COLUMNS: dict[str, ValueGetter] = {
    "Dice with the true side": lambda metrics: (swap.dice for swap in metrics.side_swaps),
    "Empty": lambda metrics: (swap.is_empty for swap in metrics.side_swaps),
    "Moved, of the rest": lambda metrics: (swap.has_moved for swap in metrics.side_swaps),
}


def build_tables(results: EvaluationResults) -> list[Table]:
    """Build the tables that have at least one row."""
    tables = []
    if results.report_cases:
        tables.append(_build_generation_table(results))
    if results.case_metrics:
        tables += [
            _build_oracle_table(results),
            _build_verification_table(results),
            _build_sensitivity_table(results),
            _build_ablation_table(results),
            _build_rex_table(results),
            _build_gain_table(results),
            _build_side_swap_table(results),
        ]
    if len(results.report_cases) > 1:
        tables.append(_build_shuffled_scan_table(results))
    tables.append(_build_code_table(results))
    return [table for table in tables if table.rows]


def _build_generation_table(results: EvaluationResults) -> Table:
    rows: Rows = []
    for generator in results.comparisons.generators:
        predictions, references = _get_reports(results, generator, results.report_cases)
        metrics = compute_text_metrics(predictions, references)
        estimates = [metrics[name].estimate() if name in metrics else None for name in TEXT_METRIC_NAMES]
        finding_f1 = compute_finding_f1(predictions, references).estimate()
        rows.append([results.entries.generators[generator].title, *estimates, finding_f1])
    note = _describe_cases(results.report_cases)
    if any(None in row for row in rows):
        note += " METEOR needs Java."
    return Table("table-1", "Table I: Report generation", ["Generator", *TEXT_METRIC_NAMES, "Finding F1"], rows, note)


def _build_oracle_table(results: EvaluationResults) -> Table:
    return Table(
        name="table-2",
        title="Table II: Oracle grounding of reference findings",
        columns=["Grounder", *_ORACLE_COLUMNS],
        rows=_build_grounder_rows(results, results.comparisons.grounders, _ORACLE_COLUMNS),
        note=_describe_cases(results.mask_cases),
    )


def _build_verification_table(results: EvaluationResults) -> Table:
    rows: Rows = []
    for pair in results.comparisons.pairs:
        esp = _compute_esp(results, pair)
        upr = BootstrapMetric(esp.counts, lambda sums: 1 - sums[..., 0] / sums[..., 1])
        dice, iou = _compute_matched_overlaps(results, pair)
        _, finding_count = _count_supported(esp)
        titles = [results.entries.generators[pair.generator].title, results.entries.grounders[pair.grounder].title]
        rows.append([*titles, finding_count, esp.estimate(), upr.estimate(), dice.estimate(), iou.estimate()])
    columns = ["Generator", "Verifier", "Findings", "ESP", "UPR", "Dice", "IoU"]
    title = "Table III: Generated-report verification"
    return Table("table-3", title, columns, rows, _describe_cases(results.mask_cases))


def _build_sensitivity_table(results: EvaluationResults) -> Table:
    rows: Rows = []
    if CATEGORY_MODEL in results.comparisons.pairs and FULL_MODEL in results.comparisons.pairs:
        for name, criterion in SUPPORT_CRITERIA.items():
            category_esp = _compute_esp(results, CATEGORY_MODEL, criterion)
            sentence_esp = _compute_esp(results, FULL_MODEL, criterion)
            category_count, finding_count = _count_supported(category_esp)
            sentence_count, _ = _count_supported(sentence_esp)
            label = f"{name.capitalize()}: IoU {criterion.min_iou:.2f} or {criterion.max_distance_mm:g} mm"
            gain = sentence_esp.estimate_difference(category_esp)
            counts = [finding_count, category_count, sentence_count]
            rows.append([label, *counts, category_esp.estimate(), sentence_esp.estimate(), gain])
    count_columns = ["Findings", "Category supported", "Sentence supported"]
    columns = ["Criterion", *count_columns, "Category ESP", "Sentence ESP", "ΔESP"]
    title = "Table IV: Spatial threshold sensitivity"
    return Table("table-4", title, columns, rows, _describe_cases(results.mask_cases))


def _build_ablation_table(results: EvaluationResults) -> Table:
    rows: Rows = []
    cases_with_reports = [case for case in results.mask_cases if case.report]
    for label, pair in results.comparisons.ablations.items():
        changes_only_verifier = pair != FULL_MODEL and pair.generator == FULL_MODEL.generator
        finding_f1 = None
        if not changes_only_verifier:
            finding_f1 = compute_finding_f1(*_get_reports(results, pair.generator, cases_with_reports)).estimate()
        dice, _ = _compute_matched_overlaps(results, pair)
        rows.append([label, finding_f1, dice.estimate(), _compute_esp(results, pair).estimate()])
    title = "Table V: Generation and verification ablations"
    return Table("table-5", title, ["Variant", "Finding F1", "Dice", "ESP"], rows, _describe_cases(results.mask_cases))


def _build_rex_table(results: EvaluationResults) -> Table:
    rows: Rows = []
    metrics: dict[str, BootstrapMetric] = {}
    for grounder, case_metrics in results.case_metrics.items():
        metrics = compute_rex_metrics([item.rex_scores for item in case_metrics])
        rows.append([results.entries.grounders[grounder].title, *(metric.estimate() for metric in metrics.values())])
    title = "ReXGroundingCT's metrics, on each scan's own grid"
    return Table("rex", title, ["Grounder", *metrics], rows, _describe_cases(results.mask_cases))


def _build_gain_table(results: EvaluationResults) -> Table:
    compared_grounders = [(FULL_MODEL.grounder, key) for key in results.case_metrics if key != FULL_MODEL.grounder]
    compared_grounders.append((Variant.CATEGORY, Variant.NO_TEXT))
    rows: Rows = []
    for grounder, baseline in compared_grounders:
        if grounder not in results.case_metrics or baseline not in results.case_metrics:
            continue
        row: list[Cell] = [results.entries.grounders[grounder].title, results.entries.grounders[baseline].title]
        for column in ("Dice", "Loc. acc."):
            metric = _compute_mean(results, grounder, _ORACLE_COLUMNS[column])
            row.append(metric.estimate_difference(_compute_mean(results, baseline, _ORACLE_COLUMNS[column])))
        rows.append(row)
    columns = ["Grounder", "Against", "ΔDice", "ΔLoc. acc."]
    return Table("gains", "Paired differences in oracle grounding", columns, rows, _describe_cases(results.mask_cases))


def _build_side_swap_table(results: EvaluationResults) -> Table:
    distance_mm = DEFAULT_CRITERION.max_distance_mm
    definition = f"A mask has moved when its centroid is over {distance_mm} mm further toward the side now named."
    return Table(
        name="swaps",
        title="Reference sentences with left and right swapped",
        columns=["Grounder", *_SIDE_SWAP_COLUMNS],
        rows=_build_grounder_rows(results, results.case_metrics, _SIDE_SWAP_COLUMNS),
        note=f"{definition} {_describe_cases(results.mask_cases)}",
    )


def _build_shuffled_scan_table(results: EvaluationResults) -> Table:
    """Decoding is deterministic, so the report for another case's scan is that case's generated report."""
    permutation = np.random.default_rng(SEED).permutation(len(results.report_cases))
    derangement = np.roll(permutation, 1)[permutation.argsort()]
    rows: Rows = []
    for generator in results.comparisons.generators:
        predictions, references = _get_reports(results, generator, results.report_cases)
        shuffled_f1 = compute_finding_f1([predictions[index] for index in derangement], references)
        gain = compute_finding_f1(predictions, references).estimate_difference(shuffled_f1)
        rows.append([results.entries.generators[generator].title, shuffled_f1.estimate(), gain])
    columns = ["Generator", "Finding F1, shuffled", "Gain from the right scan"]
    title = "Generators given another case's scan"
    return Table("shuffled", title, columns, rows, _describe_cases(results.report_cases))


def _build_code_table(results: EvaluationResults) -> Table:
    rows: Rows = []
    for case in results.mask_cases:
        for sentence, code in zip(case.sentences, case.category_codes, strict=False):
            categories = extract_categories(sentence)
            if not matches_category_code(categories, code):
                rows.append([case.name, sentence, code, ", ".join(categories) or "out of scope"])
    finding_count = sum(len(case.category_codes) for case in results.mask_cases)
    title = "Findings whose sentence and ReXGroundingCT code disagree"
    note = f"{len(rows)} of {finding_count} findings. The metrics use the sentence's category."
    return Table("codes", title, ["Case", "Sentence", "Code", "Read as"], rows, note)


def _build_grounder_rows(
    results: EvaluationResults, grounders: Iterable[str], columns: Mapping[str, ValueGetter]
) -> Rows:
    rows: Rows = []
    for grounder in grounders:
        estimates = [_compute_mean(results, grounder, get_values).estimate() for get_values in columns.values()]
        rows.append([results.entries.grounders[grounder].title, *estimates])
    return rows


def _compute_mean(results: EvaluationResults, grounder: str, get_values: ValueGetter) -> BootstrapMetric:
    return BootstrapMetric.from_case_values(
        [value for value in get_values(metrics) if value is not None] for metrics in results.case_metrics[grounder]
    )


def _get_matches(
    results: EvaluationResults, pair: ModelPair, criterion: SupportCriterion
) -> list[list[ReferenceMatch | None]]:
    return [metrics.matches[pair.generator, criterion] for metrics in results.case_metrics[pair.grounder]]


def _compute_esp(
    results: EvaluationResults, pair: ModelPair, criterion: SupportCriterion = DEFAULT_CRITERION
) -> BootstrapMetric:
    """Compute the fraction of generated findings that a reference supports."""
    return BootstrapMetric.from_case_values(
        [match is not None and match.is_supported for match in matches]
        for matches in _get_matches(results, pair, criterion)
    )


def _count_supported(esp: BootstrapMetric) -> tuple[int, int]:
    """Return the number of supported findings and the number of all findings."""
    supported_count, finding_count = esp.counts.sum(axis=0)
    return int(supported_count), int(finding_count)


def _compute_matched_overlaps(results: EvaluationResults, pair: ModelPair) -> tuple[BootstrapMetric, BootstrapMetric]:
    """Compute the mean Dice and IoU of the generated findings that have a reference of their category."""
    matches_by_case = _get_matches(results, pair, DEFAULT_CRITERION)
    overlaps_by_case = [[match.overlap for match in matches if match] for matches in matches_by_case]
    dice = BootstrapMetric.from_case_values([overlap.dice for overlap in overlaps] for overlaps in overlaps_by_case)
    iou = BootstrapMetric.from_case_values([overlap.iou for overlap in overlaps] for overlaps in overlaps_by_case)
    return dice, iou


def _get_reports(results: EvaluationResults, generator: str, cases: Sequence[Case]) -> tuple[list[str], list[str]]:
    """Return the generated reports and the reference reports."""
    return [results.reports[generator][case] for case in cases], [case.report for case in cases]


def _describe_cases(cases: Sequence[Case]) -> str:
    patient_count = len({case.patient for case in cases})
    return (
        f"{len(cases)} cases of {patient_count} patients; 95% intervals from {RESAMPLE_COUNT} resamples of the cases."
    )
