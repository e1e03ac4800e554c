import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import plugins
from EviGroundLib.errors import InputError, ModelError
from EviGroundLib.evidence.interfaces import Anatomy, Detection
from EviGroundLib.evidence.outside import Role
from EviGroundLib.evidence.progress import ignore_progress
from EviGroundLib.worker import payloads, protocol
from EviGroundLib.worker.client import Interpreter, WorkerClient
from phantoms import CENTRES, GRID, ball


def send_request(interpreter, request):
    client = WorkerClient(interpreter)
    try:
        with client.open_session() as session:
            payloads.write_volume(plugins.CHEST.scan, session.directory)
            return session.send_request(request, ignore_progress)
    finally:
        client.stop()


def test_request_round_trips(tmp_path):
    request = protocol.RunExternalModel(plugins.prompted, "weights", Role.SENTENCES, ("Nodule,\n5 mm ± 1.",))
    line = protocol.format_request("1a", tmp_path, request)
    assert "\n" not in line
    assert protocol.parse_request(line.encode()) == protocol.ReceivedRequest("1a", tmp_path, request)


def test_parse_response_ignores_other_requests_and_log_lines():
    line = protocol.format_response("1a", protocol.Progress(0.5, "Half")).encode()
    assert protocol.parse_response(line, "1a") == protocol.Progress(0.5, "Half")
    assert protocol.parse_response(line, "1") is None
    assert protocol.parse_response(b'{"id": 3, "loss": 0.1}', "1a") is None


def test_anatomy_and_detections_round_trip(tmp_path):
    mask = ball(CENTRES["RUL"], 10)
    phantom_anatomy = plugins.CHEST.label(plugins.CHEST.scan)
    anatomy = Anatomy(
        phantom_anatomy.lobes, phantom_anatomy.territory, {"heart": mask}, {"left": 4.0}, {"stomach": mask}
    )
    detection = Detection(kind="cyst", mask=mask, score=0.75, texture="solid")
    payloads.write_anatomy(anatomy, GRID, tmp_path)
    payloads.write_detections([detection], GRID, tmp_path)
    loaded_anatomy = payloads.read_anatomy(GRID, tmp_path)
    (loaded_detection,) = payloads.read_detections(GRID, tmp_path)
    assert loaded_anatomy.segments["heart"].equals(mask)
    assert loaded_anatomy.auxiliary_masks["stomach"].equals(mask)
    assert loaded_anatomy.fissure_uncertainty_mm == {"left": 4.0}
    assert loaded_detection.mask.equals(mask)
    assert replace(loaded_detection, mask=mask) == detection


def test_worker_points_standard_input_at_null_device():
    card = replace(plugins.generator, load="stdin_model:StdinModel")
    interpreter = Interpreter().with_variables({"PYTHONPATH": str(Path(__file__).parent)})
    assert send_request(interpreter, protocol.RunExternalModel(card, "weights", Role.REPORT)) is True


def test_worker_exits_and_deletes_scan_when_client_dies(tmp_path):
    directory = tmp_path / "session"
    directory.mkdir()
    payloads.write_volume(plugins.CHEST.scan, directory)
    line = protocol.format_request("1a", directory, protocol.LoadModels(model_ids=(), has_pet=False))
    subprocess.run([sys.executable, "-m", "EviGroundLib.worker.server"], input=line, text=True, timeout=120)
    assert not directory.exists()


def test_missing_python_is_named():
    with pytest.raises(InputError, match="no-such-python cannot be started"):
        send_request(Interpreter("no-such-python"), protocol.LocateLesion(()))


def test_worker_output_in_other_encoding_is_reported(tmp_path):
    python = tmp_path / "Pythön 胸"
    python.write_bytes(b"#!/bin/sh\necho 'Zugriff verweigert f\xfcr torch'; exit 3\n")
    python.chmod(0o755)
    with pytest.raises(ModelError, match="status 3: Zugriff verweigert"):
        send_request(Interpreter(str(python)), protocol.LocateLesion(()))
