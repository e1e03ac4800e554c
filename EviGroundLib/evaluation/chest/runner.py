"""Runs generators and grounders over the cases."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm

from EviGroundLib.datasets import Case
from EviGroundLib.errors import InputError
from EviGroundLib.evaluation.chest.case_metrics import CaseMetrics, GroundTruth
from EviGroundLib.evaluation.chest.comparisons import Comparisons, select_comparisons
from EviGroundLib.evaluation.chest.entries import ModelEntries, ModelEntry
from EviGroundLib.evidence.interfaces import ReportGenerator


@dataclass(frozen=True)
class EvaluationResults:
    """The outputs of all models.

    Attributes:
        entries: The models.
        comparisons: The rows of the tables.
        report_cases: The cases of Table I.
        mask_cases: The cases of the other tables.
        excluded_count: The number of cases omitted because a model was trained on their patients.
        reports: The generated reports, by generator.
        case_metrics: The metrics on each of `mask_cases`, by grounder.
    """

    entries: ModelEntries
    comparisons: Comparisons
    report_cases: Sequence[Case]
    mask_cases: Sequence[Case]
    excluded_count: int
    reports: dict[str, dict[Case, str]]
    case_metrics: dict[str, list[CaseMetrics]]


def evaluate_models(
    entries: ModelEntries, report_cases: Sequence[Case], mask_cases: Sequence[Case]
) -> EvaluationResults:
    """Run any `ReportGenerator`s and `SentenceGrounder`s. Generators are loaded one at a time.

    Args:
        entries: The models.
        report_cases: Cases with a reference report.
        mask_cases: Cases with reference sentences and masks.
    """
    comparisons = select_comparisons(entries.generators, entries.grounders)
    total_count = len({*report_cases, *mask_cases})
    report_cases = _exclude_training_patients(report_cases, [entries.generators[key] for key in comparisons.generators])
    mask_cases = _exclude_training_patients(mask_cases, [*entries.generators.values(), *entries.grounders.values()])
    can_ground = bool(mask_cases and entries.grounders)
    if not (report_cases and comparisons.generators) and not can_ground:
        raise InputError(
            "There is nothing to evaluate: a generator needs cases with reports, a verifier needs cases with masks, "
            "and neither is evaluated on its training patients."
        )
    reports = {}
    for key, entry in entries.generators.items():
        cases = list(report_cases) if key in comparisons.generators else []
        if any(pair.generator == key for pair in comparisons.all_pairs):
            cases += mask_cases
        reports[key] = _generate_reports(entry, dict.fromkeys(cases))
    return EvaluationResults(
        entries=entries,
        comparisons=comparisons,
        report_cases=report_cases,
        mask_cases=mask_cases,
        excluded_count=total_count - len({*report_cases, *mask_cases}),
        reports=reports,
        case_metrics=_evaluate_grounders(entries, comparisons, mask_cases, reports) if can_ground else {},
    )


def _exclude_training_patients(cases: Sequence[Case], entries: Sequence[ModelEntry[Any]]) -> list[Case]:
    return [case for case in cases if not any(case.patient in entry.training_patients for entry in entries)]


def _generate_reports(entry: ModelEntry[ReportGenerator], cases: Iterable[Case]) -> dict[Case, str]:
    generator = entry.load()
    reports = {}
    for case in tqdm(cases, entry.title, mininterval=2):
        with _add_case_name_to_errors(case):
            reports[case] = generator.write(case.read_scan(), lambda text: None)
    return reports


def _evaluate_grounders(
    entries: ModelEntries, comparisons: Comparisons, cases: Sequence[Case], reports: Mapping[str, Mapping[Case, str]]
) -> dict[str, list[CaseMetrics]]:
    grounders = {key: entry.load() for key, entry in entries.grounders.items()}
    case_metrics: dict[str, list[CaseMetrics]] = {key: [] for key in grounders}
    for case in tqdm(cases, "Grounding", mininterval=2):
        with _add_case_name_to_errors(case):
            ground_truth = GroundTruth(case)
            for key, grounder in grounders.items():
                generators = [pair.generator for pair in comparisons.all_pairs if pair.grounder == key]
                case_reports = {generator: reports[generator][case] for generator in generators}
                case_metrics[key].append(ground_truth.evaluate_grounder(grounder, case_reports))
    return case_metrics


@contextmanager
def _add_case_name_to_errors(case: Case) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Case {case.name}: {error}") from error
