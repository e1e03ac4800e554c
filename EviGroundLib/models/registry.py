"""The types of trained model directory: how each is recognized, its roles, and the function that loads it."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from EviGroundLib.errors import InputError
from EviGroundLib.evidence.outside import Role
from EviGroundLib.models.layout import CONFIG_FILE_NAME, ModelType, read_config_record


class TrainedRole(StrEnum):
    """The roles that only a trained directory can have, in addition to those of `Role`."""

    BUNDLED = "bundled networks"
    PET_LESIONS = "PET lesions"
    AORTIC_ROOT = "aortic root"


@dataclass(frozen=True)
class ModelSpec:
    """A type of trained model that can analyze a scan.

    Attributes:
        role: The work that it does.
        loader: "module:function", which takes the directory and returns the model. It is imported only when needed.
        marker_file: The file that identifies the directory, if it has no `config.json`.
    """

    role: Role | TrainedRole
    loader: str
    marker_file: str | None = None


MODEL_SPECS = {
    ModelType.BUNDLED: ModelSpec(
        role=TrainedRole.BUNDLED,
        loader="EviGroundLib.models.chest.inference:load_chest_models",
        marker_file="chest.safetensors",
    ),
    ModelType.PET: ModelSpec(
        role=TrainedRole.PET_LESIONS,
        loader="EviGroundLib.models.pet_captioning.inference:PetCaptioningModel",
        marker_file="locator.safetensors",
    ),
    ModelType.VERIFIER: ModelSpec(
        role=Role.SENTENCES, loader="EviGroundLib.models.eviground_ct.grounding:load_verifier"
    ),
    ModelType.GENERATOR: ModelSpec(
        role=Role.REPORT, loader="EviGroundLib.models.eviground_ct.generation:load_generator"
    ),
    ModelType.TAVR: ModelSpec(role=TrainedRole.AORTIC_ROOT, loader="EviGroundLib.models.tavr_vlm.adapter:TavrAdapter"),
}


def detect_model_type(directory: Path) -> ModelType:
    """Return the type of the model in `directory`, without loading it."""
    for model_type, spec in MODEL_SPECS.items():
        if spec.marker_file and (directory / spec.marker_file).exists():
            return model_type
    if not (directory / CONFIG_FILE_NAME).exists():
        raise InputError(f"{directory} holds no model from 'eviground train'.")
    return ModelType(read_config_record(directory / CONFIG_FILE_NAME)["model"])


def get_model_spec(directory: Path) -> ModelSpec:
    """Return the spec of the model in `directory`. Raises `InputError` for a model that only `evaluate` can run."""
    model_type = detect_model_type(directory)
    if model_type not in MODEL_SPECS:
        raise InputError(f"{directory} holds a {model_type} model, which only 'eviground evaluate' can run.")
    return MODEL_SPECS[model_type]
