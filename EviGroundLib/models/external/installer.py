"""Creates a model's environment and downloads its weights. This is the only time that a model uses the network."""

import os
import sys
from pathlib import Path

from EviGroundLib.environments import EnvironmentSpec, create_environment
from EviGroundLib.errors import EviGroundError, InstallError
from EviGroundLib.evidence.interfaces import ProgressCallback
from EviGroundLib.evidence.outside.cards import Card
from EviGroundLib.evidence.progress import progress_range, tell
from EviGroundLib.models.external.installation import (
    INSTALLATION_FILE_NAME,
    Installation,
    get_model_directory,
    get_weights_directory,
    is_ready,
)
from EviGroundLib.worker.client import WorkerClient
from EviGroundLib.worker.protocol import DownloadWeights

WORKER_REQUIREMENTS = ("numpy", "scipy", "SimpleITK")
_ENVIRONMENT_FRACTION = 0.3
_LAUNCHER_VARIABLES = ("PYTHONHOME", "LD_LIBRARY_PATH")  # Slicer's Python cannot start without them


def install_model(card: Card, progress: ProgressCallback, python: Path | None = None) -> None:
    """Install a model. The caller must have the user's consent to `card.license_summary`.

    Args:
        card: The model.
        progress: Receives the progress.
        python: A Python that already has the model's packages, which is left unchanged. By default, the model gets
            an environment of its own.
    """
    try:
        get_weights_directory(card).mkdir(parents=True, exist_ok=True)
        if not is_ready(card):  # a failure must not remove a model that works
            (get_model_directory(card) / INSTALLATION_FILE_NAME).unlink(missing_ok=True)
        with progress_range(progress, 0, _ENVIRONMENT_FRACTION):
            installation = _prepare_python(card, python)
        with progress_range(progress, _ENVIRONMENT_FRACTION, 1):
            _download_in_worker(card, installation)
        installation.save(card)
    except (EviGroundError, OSError) as error:
        advice = "Installing again keeps the downloaded files, and the bundled models need no download."
        raise InstallError(f"{card.name} was not installed. {str(error).rstrip('.')}. {advice}") from error


def _prepare_python(card: Card, python: Path | None) -> Installation:
    if python:
        executable = python.absolute()
        variables = _get_variables(*_LAUNCHER_VARIABLES)
    elif card.requirements:
        hub_requirements = ("huggingface_hub",) if card.repositories else ()
        requirements = (*card.requirements, *WORKER_REQUIREMENTS, *hub_requirements)
        spec = EnvironmentSpec(python_version=card.python_version, requirements=requirements)
        executable = create_environment(get_model_directory(card) / "environment", spec)
        variables = {"PYTHONNOUSERSITE": "1"}
    else:
        executable = Path(sys.executable)
        variables = _get_variables(*_LAUNCHER_VARIABLES, "PYTHONPATH")
    return Installation(
        version=card.pinned_version, python=str(executable), variables=variables, consented=card.cautions
    )


def _get_variables(*names: str) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def _download_in_worker(card: Card, installation: Installation) -> None:
    worker = WorkerClient(installation.interpreter)
    try:
        with worker.open_session() as session:
            session.send_request(DownloadWeights(card=card, weights_directory=str(get_weights_directory(card))), tell)
    finally:
        worker.stop()
