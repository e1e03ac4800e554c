"""The worker process, which runs the models and draws a viewer's figures. `protocol.py` describes the messages.

A viewer has one worker, and each installed model has one in its own environment. That environment lacks most of
EviGround's dependencies, so each handler imports what it needs.
"""

import json
import multiprocessing
import os
import pickle
import queue
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from EviGroundLib.errors import EviGroundError, InputError, translate_gpu_memory_error
from EviGroundLib.evidence.interfaces import LesionModel, Models, ProgressCallback
from EviGroundLib.evidence.progress import progress_range, tell
from EviGroundLib.models.external.download import download_weights
from EviGroundLib.models.external.installer import install_model
from EviGroundLib.models.external.subprocess_model import run_external_model
from EviGroundLib.worker import payloads, protocol
from EviGroundLib.worker.client import create_failure


def serve() -> None:
    """Handle requests in order, until standard input closes."""
    requests: queue.SimpleQueue[protocol.ReceivedRequest] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(_detach_standard_input(), requests), daemon=True).start()
    while True:
        _respond(requests.get())


def _detach_standard_input() -> IO[bytes]:
    """Return a duplicate of standard input, and point the original at the null device.

    On Windows, a pending read on the standard input pipe blocks loading a DLL and starting a child process (CPython
    issue bpo-34780). On Linux, a forked child closes `sys.stdin`, and would wait forever for the reader's lock.
    """
    request_pipe = os.fdopen(os.dup(0), "rb")
    null_descriptor = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null_descriptor, 0)
    os.close(null_descriptor)
    return request_pipe


def _read_requests(request_pipe: IO[bytes], requests: queue.SimpleQueue[protocol.ReceivedRequest]) -> None:
    """Queue each request. When the pipe closes, the client has exited or crashed, so exit even during a request."""
    received = None
    try:
        for line in request_pipe:
            received = protocol.parse_request(line)
            requests.put(received)
    except (KeyError, TypeError, ValueError) as error:
        print(f"The worker cannot parse a request: {error!r}", file=sys.__stdout__, flush=True)
        os._exit(1)
    for child in multiprocessing.active_children():
        child.kill()
    if received:
        shutil.rmtree(received.directory, ignore_errors=True)  # a client that crashed has left its scan there
    if sys.platform != "win32" and os.getpgrp() == os.getpid():
        os.killpg(os.getpid(), signal.SIGKILL)  # also ends the descendants that `multiprocessing` does not list
    os._exit(0)


def _respond(received: protocol.ReceivedRequest) -> None:
    def send_response(response: protocol.Response) -> None:
        # Libraries replace `sys.stdout`, and leave lines unterminated.
        print(f"\n{protocol.format_response(received.request_id, response)}", file=sys.__stdout__, flush=True)

    def send_progress(fraction: float, message: str) -> None:
        send_response(protocol.Progress(fraction=float(fraction), message=message))

    def send_text(text: str) -> None:
        send_response(protocol.PartialText(text))

    tempfile.tempdir = str(received.directory)  # so that a library's copies of the scan are deleted with it
    try:
        with progress_range(send_progress), translate_gpu_memory_error():
            value = _handle_request(received.request, received.directory, send_progress, send_text)
        send_response(protocol.Result(json.dumps(value, default=float)))
    except EviGroundError as error:
        send_response(create_failure(error))


def _handle_request(
    request: protocol.Request, directory: Path, progress: ProgressCallback, on_text: Callable[[str], None]
) -> Any:
    match request:
        case protocol.LoadModels():
            _load_models(request.model_ids, request.has_pet)
            return None
        case protocol.AnalyzeScan():
            return _analyze_scan(request, directory, progress, on_text)
        case protocol.SegmentLesion():
            return _segment_lesion(request, directory)
        case protocol.LocateLesion():
            return _locate_lesion(request, directory)
        case protocol.CaptionLesion():
            return _caption_lesion(request, directory)
        case protocol.DrawFigure():
            return _draw_figure(request, directory)
        case protocol.InstallModel():
            return install_model(request.card, progress)
        case protocol.DownloadWeights():
            return download_weights(request.card, Path(request.weights_directory))
        case protocol.RunExternalModel():
            return run_external_model(request, directory, on_text)


def _analyze_scan(
    request: protocol.AnalyzeScan,
    directory: Path,
    progress: ProgressCallback,
    on_text: Callable[[str], None],
) -> Any:
    from EviGroundLib.pipeline.analysis import analyze_scan
    from EviGroundLib.pipeline.transfer import load_request, write_result

    analysis_request = load_request(json.loads(request.request_json), directory)
    models = _load_models(request.model_ids, has_pet=analysis_request.pet is not None)
    return write_result(analyze_scan(analysis_request, models, progress, on_text), directory)


def _segment_lesion(request: protocol.SegmentLesion, directory: Path) -> None:
    segmenter = _load_models(request.model_ids, has_pet=False).click_segmenter
    if segmenter is None:
        raise InputError("The chosen models cannot segment a lesion from a click.")
    scan = payloads.read_volume(directory)
    tell(0.5, "Segmenting the lesion")
    detection = segmenter.segment_lesion(scan, request.include_points_lps, request.exclude_points_lps)
    payloads.write_detections([detection], scan.grid, directory)


def _locate_lesion(request: protocol.LocateLesion, directory: Path) -> dict[str, float]:
    ct = payloads.read_volume(directory)
    mask = payloads.read_lesion_mask(directory)
    return dict(_load_lesion_model(request.model_ids).locate(ct, mask))


def _caption_lesion(request: protocol.CaptionLesion, directory: Path) -> str | None:
    ct = payloads.read_volume(directory)
    pet = payloads.read_volume(directory, "pet")
    mask = payloads.read_lesion_mask(directory)
    return _load_lesion_model(request.model_ids).caption(ct, pet, mask, request.predictions)


def _draw_figure(request: protocol.DrawFigure, directory: Path) -> None:
    from EviGroundLib.figures.drawing import draw_figure

    # The client has just written this file, into a directory that only its user can access.
    rows, style = pickle.loads((directory / payloads.FIGURE_FILE_NAME).read_bytes())
    draw_figure(rows, style, Path(request.output_path))


def _load_lesion_model(model_ids: tuple[str, ...]) -> LesionModel:
    model = _load_models(model_ids, has_pet=True).lesion_model
    assert model
    return model


def _load_models(model_ids: tuple[str, ...], has_pet: bool) -> Models:
    from EviGroundLib.models.loading import load_cached_models

    return load_cached_models(*model_ids, pet=has_pet)


if __name__ == "__main__":
    serve()
