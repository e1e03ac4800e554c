"""The user's selection of models, before any is loaded.

A model ID is a name in the catalogue, or the absolute path of a trained directory. The bundled models have no ID:
they fill each role and each candidate label that no selected model does.
"""

import os
from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import Path

from EviGroundLib.core.candidates import CHEST_LABELS
from EviGroundLib.errors import InputError
from EviGroundLib.evidence.outside import Card, Role
from EviGroundLib.models.external.installation import require_ready
from EviGroundLib.models.external.registry import get_card, list_model_names
from EviGroundLib.models.layout import ModelType, hash_weights
from EviGroundLib.models.registry import TrainedRole, detect_model_type, get_model_spec
from EviGroundLib.study.analysis import ScanAnalysis

BUNDLED = ModelType.BUNDLED
PET = ModelType.PET
TAVR = ModelType.TAVR
AORTIC_ROOT_ROLE = TrainedRole.AORTIC_ROOT


def resolve_model_ids(names: Iterable[str | os.PathLike[str]]) -> tuple[str, ...]:
    """Convert the names and paths that a user gives to distinct model IDs."""
    return tuple(dict.fromkeys(_resolve_model_id(name) for name in names if name != ModelType.BUNDLED))


def get_model_card(model_id: str) -> Card | None:
    """Return the card of a catalogue model, or None for a trained directory."""
    return None if Path(model_id).is_absolute() else get_card(model_id)


def format_model_names(model_ids: Iterable[str]) -> str:
    """Return the short names of the models, for display."""
    return ", ".join(Path(model_id).name for model_id in model_ids) or ModelType.BUNDLED.value


def get_model_roles(model_id: str) -> tuple[str, ...]:
    """Return the `Role` and `TrainedRole` values of a model."""
    card = get_model_card(model_id)
    return card.roles if card else (get_model_spec(Path(model_id)).role,)


def get_model_labels(model_id: str) -> tuple[str, ...]:
    """Return the candidate labels that a model's masks can have."""
    card = get_model_card(model_id)
    return card.kinds if card else CHEST_LABELS


def get_model_key(model_id: str) -> str:
    """Return the key of a model in `ScanAnalysis.model_versions`."""
    return model_id if get_model_card(model_id) else detect_model_type(Path(model_id)).value


def get_model_version(model_id: str) -> str:
    """Return the pinned version of a catalogue model, or the hash of a trained directory's weights."""
    card = get_model_card(model_id)
    return card.pinned_version if card else hash_weights(Path(model_id))


def get_source_model_keys(analysis: ScanAnalysis) -> set[str]:
    """Return the keys of the selected models that produced `analysis`, except retrained bundled networks."""
    selectable_keys = {*list_model_names(), ModelType.VERIFIER, ModelType.GENERATOR, ModelType.TAVR}
    return {key for key in analysis.model_versions if key in selectable_keys}


def assign_roles(model_ids: Sequence[str]) -> dict[str, str]:
    """Return the model ID for each role. Several detectors share `Role.LESIONS`, which maps to the last of them.

    Raises:
        InputError: A model is not installed, or two models have the same role or detect the same label.
    """
    for model_id in model_ids:
        card = get_model_card(model_id)
        if card:
            require_ready(card)
    for first_id, second_id in combinations(model_ids, 2):
        conflicts = _find_conflicts(first_id, second_id)
        if conflicts:
            raise InputError(f"Both {first_id} and {second_id} are a model for the {min(conflicts)}; choose one.")
    return {role: model_id for model_id in model_ids for role in get_model_roles(model_id)}


def select_model(model_ids: Sequence[str], new_id: str) -> tuple[str, ...]:
    """Add `new_id` to a selection, and remove the models that conflict with it."""
    kept_ids = [model_id for model_id in model_ids if not _find_conflicts(model_id, new_id)]
    return (*kept_ids, new_id)


def _resolve_model_id(name: str | os.PathLike[str]) -> str:
    catalogue_names = list_model_names()
    if isinstance(name, str) and name in catalogue_names:
        return name
    if not Path(name).is_dir():
        raise InputError(
            f"{name} is neither a directory from 'eviground train' nor one of {', '.join(catalogue_names)}."
        )
    return str(Path(name).resolve())


def _find_conflicts(first_id: str, second_id: str) -> set[str]:
    """Return the roles that both models have. Two detectors conflict only in the labels that both declare."""
    conflicts = set(get_model_roles(first_id)) & set(get_model_roles(second_id))
    if Role.LESIONS in conflicts:
        conflicts.remove(Role.LESIONS)
        shared_labels = set(get_model_labels(first_id)) & set(get_model_labels(second_id))
        conflicts |= {f"{label} lesions" for label in shared_labels}
    return conflicts
