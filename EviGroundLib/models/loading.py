"""Loading of the models for a run: the selected models, and the bundled ones for the remaining roles and labels."""

import functools
import os
import pkgutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from EviGroundLib.core.candidates import CHEST_LABELS
from EviGroundLib.errors import translate_gpu_memory_error
from EviGroundLib.evidence.interfaces import LabeledDetector, Models
from EviGroundLib.evidence.outside import Role
from EviGroundLib.models.external.subprocess_model import open_model
from EviGroundLib.models.layout import ModelType
from EviGroundLib.models.registry import MODEL_SPECS, TrainedRole, get_model_spec
from EviGroundLib.models.selection import (
    assign_roles,
    get_model_card,
    get_model_key,
    get_model_labels,
    get_model_roles,
    get_model_version,
    resolve_model_ids,
)


@translate_gpu_memory_error()
def load_models(*names: str | os.PathLike[str], pet: bool = True) -> Models:
    """Load the models for a run.

    Args:
        names: Names from `eviground models`, or directories from `eviground train`.
        pet: Whether to load the PET lesion model, which a CT alone does not need.
    """
    model_ids = resolve_model_ids(names)
    model_id_by_role = assign_roles(model_ids)
    bundled_id = model_id_by_role.pop(TrainedRole.BUNDLED, None)
    pet_id = model_id_by_role.pop(TrainedRole.PET_LESIONS, None)
    selected_models = {
        model_id: _load_selected_model(model_id) for model_id in model_ids if model_id not in (bundled_id, pet_id)
    }
    model_by_role = {role: selected_models[model_id] for role, model_id in model_id_by_role.items()}
    selected_detectors = [
        LabeledDetector(detector=model, labels=get_model_labels(model_id))
        for model_id, model in selected_models.items()
        if Role.LESIONS in get_model_roles(model_id)
    ]

    bundled_models: Models = _load_default_model(ModelType.BUNDLED, bundled_id)
    versions = {get_model_key(model_id): get_model_version(model_id) for model_id in selected_models}
    versions = bundled_models.versions | versions
    lesion_model = None
    if pet:
        lesion_model = _load_default_model(ModelType.PET, pet_id)
        versions |= lesion_model.versions

    verifier_id = model_id_by_role.get(Role.SENTENCES)
    return replace(
        bundled_models,
        anatomy_segmenter=model_by_role.get(Role.ANATOMY, bundled_models.anatomy_segmenter),
        detectors=combine_detectors(selected_detectors, bundled_models.detectors),
        versions=versions,
        verifier=model_by_role.get(Role.SENTENCES),
        generator=model_by_role.get(Role.REPORT),
        lesion_model=lesion_model,
        organ_model=model_by_role.get(Role.ORGANS),
        prompt_labels=get_model_labels(verifier_id) if verifier_id else CHEST_LABELS,
        aortic_root_model=model_by_role.get(TrainedRole.AORTIC_ROOT),
    )


load_cached_models = functools.lru_cache(maxsize=1)(load_models)


def combine_detectors(
    selected_detectors: Sequence[LabeledDetector], default_detectors: Sequence[LabeledDetector]
) -> tuple[LabeledDetector, ...]:
    """Return the selected detectors, followed by the default ones for the labels that no selected one declares."""
    selected_labels = {label for detector in selected_detectors for label in detector.labels}
    detectors = list(selected_detectors)
    for detector in default_detectors:
        remaining_labels = tuple(label for label in detector.labels if label not in selected_labels)
        if remaining_labels:
            detectors.append(replace(detector, labels=remaining_labels))
    return tuple(detectors)


def _load_selected_model(model_id: str) -> Any:
    card = get_model_card(model_id)
    if card:
        return open_model(card)
    directory = Path(model_id)
    return pkgutil.resolve_name(get_model_spec(directory).loader)(directory)


def _load_default_model(model_type: ModelType, retrained_directory: str | None) -> Any:
    load_model = pkgutil.resolve_name(MODEL_SPECS[model_type].loader)
    return load_model(Path(retrained_directory) if retrained_directory else None)
