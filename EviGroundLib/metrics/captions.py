"""Metrics of PET/CT lesion captions, with the patient as the unit of resampling."""

from collections.abc import Sequence

import numpy as np

from EviGroundLib.language.captions import parse_caption
from EviGroundLib.metrics.bootstrap import BootstrapMetric, Estimate
from EviGroundLib.metrics.text import compute_text_metrics

ALL_MANUFACTURERS = "all"
_CAPTION_FIELDS = ("location", "finding")


def compute_caption_metrics(
    predictions: Sequence[str], references: Sequence[str], include_meteor: bool = True
) -> dict[str, BootstrapMetric]:
    """Compute the exact-match accuracy of each field that the reference states, and the text metrics, per lesion."""
    predicted_fields = [parse_caption(caption) for caption in predictions]
    reference_fields = [parse_caption(caption) for caption in references]
    metrics = {}
    for index, name in enumerate(_CAPTION_FIELDS):
        matches = [
            [predicted[index] == reference[index]] if reference[index] else []
            for predicted, reference in zip(predicted_fields, reference_fields, strict=True)
        ]
        metrics[name] = BootstrapMetric.from_case_values(matches)
    return metrics | compute_text_metrics(predictions, references, include_meteor)


def estimate_by_manufacturer(
    metrics: dict[str, BootstrapMetric], patients: Sequence[str], manufacturers: Sequence[str]
) -> dict[str, dict[str, Estimate]]:
    """Estimate per-lesion `metrics` over all lesions and for each scanner manufacturer, by resampling patients."""
    patient_ids = np.array(patients)
    selections = {ALL_MANUFACTURERS: np.ones(len(manufacturers), bool)}
    for manufacturer in sorted(set(manufacturers)):
        selections[manufacturer] = np.array(manufacturers) == manufacturer
    estimates = {}
    for group, is_selected in selections.items():
        selected_patients = np.unique(patient_ids[is_selected])
        lesions_by_patient = (selected_patients[:, None] == patient_ids) & is_selected
        estimates[group] = {
            name: BootstrapMetric(lesions_by_patient @ metric.counts, metric.formula).estimate()
            for name, metric in metrics.items()
        }
    return estimates
