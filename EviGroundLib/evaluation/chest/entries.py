"""The models to evaluate, resolved from the arguments of `--models`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from EviGroundLib.errors import InputError
from EviGroundLib.evaluation.chest.baselines import LungPrior, PipelineModel
from EviGroundLib.evaluation.chest.comparisons import PRIOR
from EviGroundLib.evidence.interfaces import ReportGenerator, SentenceGrounder
from EviGroundLib.models.checkpoints import Checkpoint, read_checkpoint
from EviGroundLib.models.eviground_ct.config import MODEL_TYPES, VARIANT_SPECS, EviGroundConfig
from EviGroundLib.models.eviground_ct.generation import load_generator
from EviGroundLib.models.eviground_ct.grounding import load_verifier
from EviGroundLib.models.layout import WEIGHTS_FILE_NAME, ModelType, find_model_directories
from EviGroundLib.models.loading import load_models


@dataclass(frozen=True)
class ModelEntry[Model]:
    """A model's title in the tables, the function that loads it, and the patients that it must not be scored on."""

    title: str
    load: Callable[[], Model]
    training_patients: frozenset[str] = frozenset()


@dataclass(frozen=True)
class ModelEntries:
    """Models by key. A key that is a `Variant` takes that variant's rows; any other key gets rows of its own."""

    generators: dict[str, ModelEntry[ReportGenerator]] = field(default_factory=dict)
    grounders: dict[str, ModelEntry[SentenceGrounder]] = field(default_factory=dict)


def resolve_entries(names: Sequence[str]) -> ModelEntries:
    """Resolve each name: "bundled", "prior", a model directory, or a directory of them."""
    entries = ModelEntries()
    for name in dict.fromkeys(names):
        if name == PRIOR:
            entries.grounders[name] = ModelEntry("Centre/lung prior", LungPrior)
        elif name == ModelType.BUNDLED:
            entries.generators[name] = ModelEntry("Bundled", _load_bundled_pipeline)
            entries.grounders[name] = ModelEntry("Bundled", _load_bundled_pipeline)
        else:
            for checkpoint in _read_checkpoints(Path(name)):
                if checkpoint.model_type is ModelType.GENERATOR:
                    _add_entry(entries.generators, checkpoint, load_generator)
                else:
                    _add_entry(entries.grounders, checkpoint, load_verifier)
    return entries


def _load_bundled_pipeline() -> PipelineModel:
    return PipelineModel(load_models(pet=False))


def _read_checkpoints(directory: Path) -> list[Checkpoint]:
    model_directories = find_model_directories(directory)
    if not model_directories:
        raise InputError(f"--models takes 'bundled', 'prior' or a directory with a trained model, got {directory}.")
    return [read_checkpoint(path / WEIGHTS_FILE_NAME, *MODEL_TYPES) for path in model_directories]


def _add_entry[Model](
    entries: dict[str, ModelEntry[Model]], checkpoint: Checkpoint, load_model: Callable[[Path], Model]
) -> None:
    variant = checkpoint.parse_config(EviGroundConfig).variant
    key = variant.value
    title = VARIANT_SPECS[variant].title
    if key in entries:
        title = f"{title} ({checkpoint.directory})"
        key = title
    entries[key] = ModelEntry(
        title=title,
        load=partial(load_model, checkpoint.directory),
        training_patients=checkpoint.training_patients or frozenset(),
    )
