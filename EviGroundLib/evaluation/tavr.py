"""The metrics of TAVR-VLM's tables, for trained models on the cases of a cohort."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from EviGroundLib.core.claims import AorticRootStructure, Assertion
from EviGroundLib.datasets.tavr_cohort import PLAN_COLUMNS, TavrCase
from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Array
from EviGroundLib.language.entities import get_structure
from EviGroundLib.metrics.bootstrap import RESAMPLE_COUNT, BootstrapMetric
from EviGroundLib.metrics.classification import compute_macro_auroc, compute_macro_f1
from EviGroundLib.metrics.entities import compute_entity_f1, compute_hallucination_rate
from EviGroundLib.metrics.tables import Table
from EviGroundLib.metrics.text import compute_text_metrics
from EviGroundLib.models.tavr_vlm.config import RISK_CLASSES, TavrConfig
from EviGroundLib.models.tavr_vlm.inference import TavrOutput, TavrPredictor, read_tavr_checkpoint
from EviGroundLib.models.tavr_vlm.preprocessing import (
    STRUCTURES,
    TavrInputs,
    compute_reference_masks,
    get_preprocessing_parameters,
    preprocess_case,
    threshold_at_half_maximum,
)

type Metrics = dict[str, BootstrapMetric]

_INFERENCE_BATCH_FACTOR = 4  # times the training batch size, since inference stores no activations
_SHUFFLED_IOU = "mIoU, another patient's map"
_MAIN_COLUMNS = ("AUROC", "Macro-F1", "ROUGE-L", "CIDEr", "Entity F1", "Hallucination rate", "mIoU")
_REGION_COLUMNS = (*(structure.phrase for structure in STRUCTURES), _SHUFFLED_IOU)
_TABLE_LAYOUTS = (
    ("tavr", "Risk, report and grounding", _MAIN_COLUMNS),
    ("tavr-regions", "IoU of the entities' maps, by region", _REGION_COLUMNS),
    ("tavr-plans", "Accuracy of the recommendations", PLAN_COLUMNS),
)


@dataclass(frozen=True)
class TavrResults:
    """The results by model name. `reports` maps each case's name to its generated report."""

    case_count: int
    is_synthetic: bool
    reports: dict[str, dict[str, str]]
    metrics: dict[str, Metrics]


def evaluate_models(directories: Mapping[str, Path], cases: Sequence[TavrCase]) -> TavrResults:
    """Evaluate all models on the same cases: those of the patients that none of them was trained on."""
    checkpoints = {name: read_tavr_checkpoint(directory) for name, directory in directories.items()}
    training_patients = {patient for item in checkpoints.values() for patient in item.training_patients or ()}
    cases = [case for case in cases if case.patient not in training_patients]
    if not cases:
        raise InputError("No patient is left to evaluate on; the models were trained on all of this split.")
    available_columns = {column for case in cases for column in case.clinical}
    inputs_by_parameters: dict[object, list[TavrInputs]] = {}
    reports = {}
    metrics = {}
    for name, checkpoint in checkpoints.items():
        config = checkpoint.parse_config(TavrConfig)
        missing_columns = sorted(set(config.clinical_columns) - available_columns)
        if missing_columns:
            raise InputError(f"{checkpoint.directory} needs {', '.join(missing_columns)}, which no patient has.")
        parameters = get_preprocessing_parameters(config)
        if parameters not in inputs_by_parameters:
            inputs_by_parameters[parameters] = [preprocess_case(case, config) for case in cases]
        inputs = inputs_by_parameters[parameters]
        outputs = _predict_cases(TavrPredictor(checkpoint), inputs, cases)
        metrics[name] = _compute_risk_metrics(outputs, cases) | _compute_plan_metrics(outputs, cases)
        if config.generates_reports:
            references = [compute_reference_masks(arrays["regions"], config) for arrays in inputs]
            metrics[name] |= _compute_report_metrics(outputs, cases) | _compute_grounding_metrics(outputs, references)
            reports[name] = {case.name: output.report for case, output in zip(cases, outputs, strict=True)}
    is_synthetic = any(arrays["is_phantom"] for inputs in inputs_by_parameters.values() for arrays in inputs)
    return TavrResults(case_count=len(cases), is_synthetic=is_synthetic, reports=reports, metrics=metrics)


def build_tables(results: TavrResults) -> list[Table]:
    """Build the tables that have at least one row."""
    case_type = "synthetic phantoms" if results.is_synthetic else "scans"
    note = f"{results.case_count} {case_type}; 95% intervals from {RESAMPLE_COUNT} resamples of them."
    title_suffix = " (synthetic)" if results.is_synthetic else ""
    tables = []
    for table_name, title, columns in _TABLE_LAYOUTS:
        rows = [
            [model_name, *(metrics[column].estimate() if column in metrics else None for column in columns)]
            for model_name, metrics in results.metrics.items()
            if metrics.keys() & columns
        ]
        if rows:
            tables.append(Table(table_name, title + title_suffix, ["Model", *columns], rows, note))
    return tables


def _predict_cases(
    predictor: TavrPredictor, inputs: Sequence[TavrInputs], cases: Sequence[TavrCase]
) -> list[TavrOutput]:
    batch_size = _INFERENCE_BATCH_FACTOR * predictor.config.batch_size
    outputs = []
    for start in range(0, len(cases), batch_size):
        batch = slice(start, start + batch_size)
        outputs += predictor.predict_batch(inputs[batch], [case.clinical for case in cases[batch]])
    return outputs


def _compute_risk_metrics(outputs: Sequence[TavrOutput], cases: Sequence[TavrCase]) -> Metrics:
    probabilities = np.array([list(output.risk.values()) for output in outputs])
    labels = np.array([RISK_CLASSES.index(case.risk) for case in cases])
    return {"AUROC": compute_macro_auroc(probabilities, labels), "Macro-F1": compute_macro_f1(probabilities, labels)}


def _compute_plan_metrics(outputs: Sequence[TavrOutput], cases: Sequence[TavrCase]) -> Metrics:
    metrics = {}
    for name in outputs[0].plan:
        matches = [
            [max(output.plan[name], key=output.plan[name].__getitem__) == case.plan[name]]
            for output, case in zip(outputs, cases, strict=True)
            if name in case.plan
        ]
        metrics[name] = BootstrapMetric.from_case_values(matches)
    return metrics


def _compute_report_metrics(outputs: Sequence[TavrOutput], cases: Sequence[TavrCase]) -> Metrics:
    predictions = [output.report for output, case in zip(outputs, cases, strict=True) if case.report]
    references = [case.report for case in cases if case.report]
    if not references:
        return {}
    return {
        **compute_text_metrics(predictions, references, include_meteor=False),
        "Entity F1": compute_entity_f1(predictions, references),
        "Hallucination rate": compute_hallucination_rate(predictions, references),
    }


def _compute_grounding_metrics(outputs: Sequence[TavrOutput], references: list[Array]) -> Metrics:
    """Compute the IoUs. That against another patient's regions shows how much a location prior would achieve."""

    def compute_mean_iou(masks: Sequence[Array], structures: Sequence[AorticRootStructure]) -> BootstrapMetric:
        pairs = zip(outputs, masks, strict=True)
        return BootstrapMetric.from_case_values(list(_compute_ious(output, mask, structures)) for output, mask in pairs)

    metrics = {structure.phrase: compute_mean_iou(references, [structure]) for structure in STRUCTURES}
    metrics["mIoU"] = compute_mean_iou(references, STRUCTURES)
    metrics[_SHUFFLED_IOU] = compute_mean_iou([*references[1:], references[0]], STRUCTURES)
    return metrics


def _compute_ious(
    output: TavrOutput, reference_masks: Array, structures: Sequence[AorticRootStructure]
) -> Iterator[float]:
    """Yield the IoU of each generated entity of `structures` that is not negated and has a reference region."""
    for entity, attention in output.entity_maps:
        structure = get_structure(entity)
        if structure is None or structure not in structures or entity.assertion is Assertion.ABSENT:
            continue
        prediction = threshold_at_half_maximum(attention)
        reference = reference_masks[STRUCTURES.index(structure)]
        if reference.any():
            yield (prediction & reference).sum() / (prediction | reference).sum()
