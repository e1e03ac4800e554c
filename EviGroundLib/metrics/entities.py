"""The agreement of the clinical entities of generated aortic root reports with those of reference reports."""

from collections.abc import Sequence

from EviGroundLib.core.claims import Claim, StatedMeasurement
from EviGroundLib.core.finding_types import ReferenceMeasurement, Tolerance
from EviGroundLib.findings import get_finding_type
from EviGroundLib.language.entities import read_entities
from EviGroundLib.metrics.bootstrap import BootstrapMetric
from EviGroundLib.metrics.classification import compute_micro_f1

_WORDING_MODIFIERS = ("measurement_only",)  # they describe the sentence, not the finding


def compute_entity_f1(predictions: Sequence[str], references: Sequence[str]) -> BootstrapMetric:
    """Compute the micro-averaged F1 of entities, which match by category, assertion and grade."""
    predicted_labels = [set(map(_get_label, read_entities(report))) for report in predictions]
    reference_labels = [set(map(_get_label, read_entities(report))) for report in references]
    return compute_micro_f1(predicted_labels, reference_labels)


def compute_hallucination_rate(predictions: Sequence[str], references: Sequence[str]) -> BootstrapMetric:
    """Compute the fraction of predicted entities that the reference lacks, or whose measurements it contradicts."""
    hallucinations = []
    for prediction, reference in zip(predictions, references, strict=True):
        reference_entities = read_entities(reference)
        hallucinations.append([not _is_supported(entity, reference_entities) for entity in read_entities(prediction)])
    return BootstrapMetric.from_case_values(hallucinations)


def _get_label(entity: Claim) -> tuple[str, ...]:
    grades = [modifier for modifier in entity.modifiers if modifier not in _WORDING_MODIFIERS]
    return entity.category, entity.assertion, *grades


def _is_supported(entity: Claim, reference_entities: Sequence[Claim]) -> bool:
    matches = [reference for reference in reference_entities if _get_label(reference) == _get_label(entity)]
    expected_measurements = [measurement for reference in matches for measurement in reference.current_measurements]
    return bool(matches) and all(
        any(_measurements_agree(entity.category, stated, expected) for expected in expected_measurements)
        for stated in entity.current_measurements
    )


def _measurements_agree(category: str, stated: StatedMeasurement, expected: StatedMeasurement) -> bool:
    """Compare within the finding type's tolerance. A number without one, such as a valve size, must be equal."""
    if stated.quantity is not expected.quantity:
        return False
    finding_type = get_finding_type(category)
    strategy = finding_type.strategy if finding_type else None
    tolerances = strategy.tolerances if isinstance(strategy, ReferenceMeasurement) else {}
    tolerance = tolerances.get(stated.quantity, Tolerance(absolute=0))
    return abs(stated.value - expected.value) <= tolerance.get_limit(expected.value)
