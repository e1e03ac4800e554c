"""Derives the location to state, the window and the captioner's input from a location model's probabilities."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from EviGroundLib.core.candidates import LocationPrediction
from EviGroundLib.core.locations import Lobe, Side
from EviGroundLib.core.windows import SOFT_TISSUE, Window, get_window
from EviGroundLib.language.locations import (
    REGIONS,
    get_contralateral_location,
    get_leaf_locations,
    get_location_hierarchy,
)

Confidences = Mapping[str, float]
"""The probability of each leaf location."""

TOP_PREDICTION_COUNT = 5
MIN_CERTAIN_PROBABILITY = 0.95
MIN_LOCATION_PROBABILITY = 0.7
MIN_REGION_PROBABILITY = 0.5
_ADJACENT_LOBE_FRACTION = 0.35
_PLEURAL_LUNG_FRACTION = 0.5  # a lesion that is centered on the pleura lies half within the lung
_PULMONARY_LUNG_FRACTION = 0.85


def get_top_predictions(confidences: Confidences) -> tuple[LocationPrediction, ...]:
    ranked = Counter(confidences).most_common(TOP_PREDICTION_COUNT)
    return tuple(LocationPrediction(location, confidence) for location, confidence in ranked)


def get_caption_guidance(predictions: Sequence[LocationPrediction]) -> tuple[list[str], Window]:
    """Apply the paper's rule: one location and its window if it is certain, otherwise three and soft tissue."""
    best = predictions[0]
    if best.confidence > MIN_CERTAIN_PROBABILITY:
        return [best.location], get_location_window(best.location)
    return [prediction.location for prediction in predictions[:3]], SOFT_TISSUE


def get_display_window(confidences: Confidences) -> Window:
    """Return the window with the highest total probability, so that doubt between two lobes still gives lung."""
    probability_by_window: defaultdict[str, float] = defaultdict(float)
    for location, confidence in confidences.items():
        probability_by_window[get_leaf_locations()[location].window] += confidence
    return get_window(max(probability_by_window, key=probability_by_window.__getitem__))


def get_location_window(location: str) -> Window:
    """Return the window of a location, or soft tissue if its parts differ in their windows, as in the chest."""
    window_names = {get_leaf_locations()[leaf].window for leaf in get_location_hierarchy()[location]}
    return get_window(window_names.pop()) if len(window_names) == 1 else SOFT_TISSUE


def get_likely_location(confidences: Confidences) -> tuple[str | None, float]:
    """Return the most specific likely location, or else a likely body region, with its probability."""
    hierarchy = get_location_hierarchy()
    probabilities = {name: sum(confidences.get(leaf, 0) for leaf in leaves) for name, leaves in hierarchy.items()}
    likely = [name for name, probability in probabilities.items() if probability >= MIN_LOCATION_PROBABILITY]
    likely = likely or [region for region in REGIONS if probabilities[region] > MIN_REGION_PROBABILITY]
    if not likely:
        return None, 0.0
    location = min(likely, key=lambda name: (len(hierarchy[name]), -probabilities[name]))
    return location, min(probabilities[location], 1.0)


def restrict_to_side(confidences: Confidences, side: Side | None) -> Confidences:
    """Move the probability of each location on the other side to its counterpart on `side`.

    A crop does not always show which thigh or arm it is of, but its position in the body does.
    """
    restricted = dict.fromkeys(confidences, 0.0)
    for location, confidence in confidences.items():
        is_contralateral = side is not None and get_leaf_locations()[location].side not in (None, side)
        target = get_contralateral_location(location) if is_contralateral else location
        if target in restricted:
            restricted[target] += confidence
    return restricted


def assign_to_lobe(
    confidences: Confidences, lobe: Lobe, adjacent_lobes: Sequence[Lobe], lung_fraction: float
) -> Confidences:
    """Distribute the probability of the lungs as the masks of the lobes say.

    `lung_fraction` is the fraction of the lesion within those masks. A lesion that lies well within them and merely
    touches the pleura or a hilum takes the probability of those too.
    """
    hierarchy = get_location_hierarchy()
    moved_fraction = (lung_fraction - _PLEURAL_LUNG_FRACTION) / (_PULMONARY_LUNG_FRACTION - _PLEURAL_LUNG_FRACTION)
    moved_fraction = min(max(moved_fraction, 0), 1)
    assigned = dict(confidences)
    lung_probability = sum(confidences.get(location, 0) for location in hierarchy["lung"])
    for location in hierarchy["pleura"] | hierarchy["hilum"]:
        lung_probability += moved_fraction * confidences.get(location, 0)
        assigned[location] = (1 - moved_fraction) * confidences.get(location, 0)

    fractions = {other: _ADJACENT_LOBE_FRACTION / len(adjacent_lobes) for other in adjacent_lobes}
    fractions[lobe] = 1 - sum(fractions.values())
    return assigned | {other.phrase: lung_probability * fractions.get(other, 0) for other in Lobe}
