"""The model protocols across a process boundary: `SubprocessModel` sends, and `run_external_model` answers."""

import functools
import pkgutil
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from EviGroundLib.evidence.interfaces import Anatomy, Detection
from EviGroundLib.evidence.outside.cards import Card, Role
from EviGroundLib.evidence.progress import tell
from EviGroundLib.imaging import Mask, Volume
from EviGroundLib.models.external.installation import (
    Installation,
    get_weights_directory,
    load_installation,
    require_ready,
)
from EviGroundLib.worker import payloads
from EviGroundLib.worker.client import WorkerClient, WorkerSession
from EviGroundLib.worker.protocol import RunExternalModel


def open_model(card: Card) -> Any:
    """Return the model of `card`. An installed model runs in a process of its own, and any other in this one."""
    require_ready(card)
    installation = load_installation(card)
    if installation:
        return SubprocessModel(card, installation)
    return pkgutil.resolve_name(card.load)(get_weights_directory(card))


class SubprocessModel:
    """Implements every model protocol by calling the model in its own environment."""

    def __init__(self, card: Card, installation: Installation) -> None:
        self._card = card
        self._weights_directory = str(get_weights_directory(card))
        self._worker = WorkerClient(installation.interpreter.with_variables({"HF_HUB_OFFLINE": "1"}))
        self._anatomy_by_scan: weakref.WeakKeyDictionary[Volume, Anatomy] = weakref.WeakKeyDictionary()
        weakref.finalize(self, self._worker.stop)

    def label(self, scan: Volume) -> Anatomy:
        if scan not in self._anatomy_by_scan:
            with self._open_session(scan) as session:
                session.send_request(self._create_request(Role.ANATOMY), tell)
                self._anatomy_by_scan[scan] = payloads.read_anatomy(scan.grid, session.directory)
        return self._anatomy_by_scan[scan]

    def organs(self, scan: Volume) -> dict[str, Mask]:
        with self._open_session(scan) as session:
            location_names = session.send_request(self._create_request(Role.ORGANS), tell)
            return dict(zip(location_names, payloads.read_masks(scan.grid, session.directory), strict=True))

    def detect(self, scan: Volume, anatomy: Anatomy) -> list[Detection]:
        with self._open_session(scan) as session:
            payloads.write_anatomy(anatomy, scan.grid, session.directory)
            session.send_request(self._create_request(Role.LESIONS), tell)
            return payloads.read_detections(scan.grid, session.directory)

    def ground(self, scan: Volume, sentences: Sequence[str]) -> list[tuple[Mask, float]]:
        if not sentences:
            return []
        with self._open_session(scan) as session:
            scores = session.send_request(self._create_request(Role.SENTENCES, sentences), tell)
            return list(zip(payloads.read_masks(scan.grid, session.directory), scores, strict=True))

    def write(self, scan: Volume, on_text: Callable[[str], None]) -> str:
        with self._open_session(scan) as session:
            return session.send_request(self._create_request(Role.REPORT), tell, on_text)

    def _create_request(self, role: Role, sentences: Sequence[str] = ()) -> RunExternalModel:
        return RunExternalModel(
            card=self._card, weights_directory=self._weights_directory, role=role, sentences=tuple(sentences)
        )

    @contextmanager
    def _open_session(self, scan: Volume) -> Iterator[WorkerSession]:
        with self._worker.open_session() as session:
            payloads.write_volume(scan, session.directory)
            yield session


def run_external_model(request: RunExternalModel, directory: Path, on_text: Callable[[str], None]) -> Any:
    """Call the model on the scan in `directory`, write its masks there, and return the rest of its result."""
    model = _load_cached_model(request.card, request.weights_directory)
    scan = payloads.read_volume(directory)
    match request.role:
        case Role.ANATOMY:
            return payloads.write_anatomy(model.label(scan), scan.grid, directory)
        case Role.ORGANS:
            organs = model.organs(scan)
            payloads.write_masks(organs.values(), scan.grid, directory)
            return list(organs)
        case Role.LESIONS:
            detections = list(model.detect(scan, payloads.read_anatomy(scan.grid, directory)))
            return payloads.write_detections(detections, scan.grid, directory)
        case Role.SENTENCES:
            results = list(model.ground(scan, list(request.sentences)))
            payloads.write_masks((mask for mask, _ in results), scan.grid, directory)
            return [score for _, score in results]
        case Role.REPORT:
            return model.write(scan, on_text)


@functools.cache
def _load_cached_model(card: Card, weights_directory: str) -> Any:
    tell(0, f"Loading {card.name}")
    return pkgutil.resolve_name(card.load)(Path(weights_directory))
