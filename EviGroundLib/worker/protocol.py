"""The messages between a client and a worker process.

Each message is one line of JSON on the worker's standard input or output. A request has an ID and a temporary
directory for the images that it needs. The worker answers with any number of `Progress` and `PartialText` messages,
and then one `Result` or `Failure`, all with the ID of the request. Any other output line is a library's log.
"""

import json
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, get_args

from EviGroundLib.core.candidates import LocationPrediction
from EviGroundLib.core.codec import decode, encode
from EviGroundLib.core.measurements import Point
from EviGroundLib.evidence.outside import Card, Role


class Task(StrEnum):
    """What a viewer starts a worker for. This decides which packages the worker's Python needs."""

    ANALYSIS = "analysis"
    FIGURE = "figure"
    INSTALL = "install"


@dataclass(frozen=True)
class LoadModels:
    """Load the models ahead of the request that uses them."""

    model_ids: tuple[str, ...]
    has_pet: bool


@dataclass(frozen=True)
class AnalyzeScan:
    model_ids: tuple[str, ...]
    request_json: str


@dataclass(frozen=True)
class SegmentLesion:
    model_ids: tuple[str, ...]
    include_points_lps: tuple[Point, ...]
    exclude_points_lps: tuple[Point, ...]


@dataclass(frozen=True)
class LocateLesion:
    model_ids: tuple[str, ...]


@dataclass(frozen=True)
class CaptionLesion:
    model_ids: tuple[str, ...]
    predictions: tuple[LocationPrediction, ...]


@dataclass(frozen=True)
class DrawFigure:
    output_path: str


@dataclass(frozen=True)
class InstallModel:
    card: Card


@dataclass(frozen=True)
class DownloadWeights:
    card: Card
    weights_directory: str


@dataclass(frozen=True)
class RunExternalModel:
    """Call the method of an external model that belongs to `role`."""

    card: Card
    weights_directory: str
    role: Role
    sentences: tuple[str, ...] = ()


@dataclass(frozen=True)
class Progress:
    fraction: float
    message: str


@dataclass(frozen=True)
class PartialText:
    """The whole text that a report model has generated so far."""

    text: str


@dataclass(frozen=True)
class Result:
    value_json: str


@dataclass(frozen=True)
class Failure:
    error_type: str
    message: str


Request = (
    LoadModels
    | AnalyzeScan
    | SegmentLesion
    | LocateLesion
    | CaptionLesion
    | DrawFigure
    | InstallModel
    | DownloadWeights
    | RunExternalModel
)
Response = Progress | PartialText | Result | Failure

_MESSAGE_TYPES = {message_type.__name__: message_type for message_type in get_args(Request | Response)}


@dataclass(frozen=True)
class ReceivedRequest:
    request_id: str
    directory: Path
    request: Request


def format_request(request_id: str, directory: Path, request: Request) -> str:
    return json.dumps({"id": request_id, "directory": str(directory), **_encode_message(request)})


def parse_request(line: bytes) -> ReceivedRequest:
    envelope = json.loads(line)
    return ReceivedRequest(
        request_id=envelope["id"], directory=Path(envelope["directory"]), request=_decode_message(envelope)
    )


def format_response(request_id: str, response: Response) -> str:
    return json.dumps({"id": request_id, **_encode_message(response)})


def parse_response(line: bytes, request_id: str) -> Response | None:
    """Return the response in `line`, or None if the line is not a response to the request `request_id`."""
    if not line.startswith(f'{{"id": "{request_id}"'.encode()):
        return None
    return _decode_message(json.loads(line))


def _encode_message(message: Request | Response) -> dict[str, Any]:
    return {"type": type(message).__name__, "fields": encode(message)}


def _decode_message(envelope: dict[str, Any]) -> Any:
    return decode(_MESSAGE_TYPES[envelope["type"]], envelope["fields"])
