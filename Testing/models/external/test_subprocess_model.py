"""Models in environments of their own."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import plugins
from EviGroundLib import inspect, open_study
from EviGroundLib.errors import ModelError
from EviGroundLib.imaging import Mask, Volume
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.models.loading import load_models
from phantoms import CENTRES, ball
from plugins import CHEST, get_logged_pids, has_exited, wait_until, write_scan


def test_worker_imports_only_numpy_scipy_and_simpleitk():
    code = """
import sys
class Blocker:
    def find_spec(self, name, path=None, target=None):
        if path is None and name not in {*sys.stdlib_module_names, "EviGroundLib", "numpy", "scipy", "SimpleITK"}:
            if not name.startswith("_"):
                raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Blocker())
import EviGroundLib.worker.server, EviGroundLib.models.external.totalsegmentator_classes
import EviGroundLib.models.chest.instances
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_three_models_run_in_separate_processes(python, tmp_path):
    plugins.mark_installed(python, plugins.isolated, plugins.prompted, plugins.generator)
    messages = []
    study = inspect(
        write_scan(tmp_path / "ct.nrrd"),
        models=["isolated", "prompted", "generator"],
        progress=lambda fraction, message: messages.append(message),
    )
    assert study.report == plugins.SWAPPED_REPORT
    assert study.sentences[0].findings[0].verdict == "mismatch"
    assert all(study.analysis.lobes[lobe].equals(mask) for lobe, mask in CHEST.label(CHEST.scan).lobes.items())
    assert len(set(get_logged_pids("load")) - {os.getpid()}) == 3
    assert len(get_logged_pids("label")) == 1
    assert "Tile 1 of 2" in messages
    wait_until(lambda: all(map(has_exited, get_logged_pids("load"))))


def test_sentence_model_masks_are_verified(python, tmp_path):
    expected = {
        "A 10 mm nodule in the right upper lobe.": ("found", True),
        "A 10 mm nodule in the left upper lobe.": ("mismatch", True),
        "A 6 cm mass in the left lung.": ("mismatch", True),
        "Left lower lobe atelectasis.": ("mismatch", True),
        "Left pneumothorax.": ("mismatch", True),
        "Right pneumothorax.": ("not_checked", True),
        "A hiatal hernia is seen.": ("not_found", False),
        "No rib fracture.": ("not_checked", False),
    }
    plugins.mark_installed(python, plugins.prompted)
    inspect(write_scan(tmp_path / "ct.nrrd"), text="\n".join(expected), output="study", models=["phantom", "prompted"])
    actual = {
        sentence.text: (finding.verdict, bool(finding.candidate_ids))
        for sentence in open_study("study").sentences
        for finding in sentence.findings
    }
    assert actual == expected
    assert len(get_logged_pids("ground")) == 1


@pytest.mark.parametrize(
    ("sentence", "center", "diameter_mm", "expected_verdict"),
    [
        ("Consolidation in the right lower lobe.", (-60, 0, -22), 12, "mismatch"),
        ("Consolidation in the right lower lobe.", CENTRES["RLL"], 30, "found"),
        ("A 6 mm nodule in the right lower lobe.", CENTRES["RLL"], 6, "found"),
    ],
)
def test_small_component_of_sentence_mask_confirms_nothing(
    tmp_path, monkeypatch, sentence, center, diameter_mm, expected_verdict
):
    mask = Mask.union([ball(CENTRES["RUL"], 40), ball(center, diameter_mm)])
    monkeypatch.setattr(plugins.PhantomModel, "ground", lambda self, scan, sentences: [(mask, 0.9)])
    write_volume_file(Volume(np.where(mask.within(), np.int16(30), CHEST.scan.array), mask.grid), tmp_path / "ct.nrrd")
    assert next(inspect("ct.nrrd", text=sentence, models="combined").findings()).verdict == expected_verdict


def test_gpu_memory_error_suggests_cpu_and_bundled_models(run_command, python, tmp_path):
    plugins.mark_installed(python, plugins.isolated)
    command = ("inspect", write_scan(tmp_path / "ct.nrrd", plugins.FILLS_GPU), "--model", "isolated", "-o", "study")
    result = run_command(*command)
    assert (result.status, result.stderr.count("\n"), Path("study").exists()) == (2, 1, False)
    assert all(text in result.stderr for text in ("GPU ran out of memory", "--cpu", "bundled"))
    assert run_command(*command, "--cpu").status == 0
    assert open_study("study").analysis.model_versions["isolated"] == "1"


def test_killed_model_raises_model_error_and_restarts(python, tmp_path):
    plugins.mark_installed(python, plugins.isolated)
    scan_path = write_scan(tmp_path / "ct.nrrd", plugins.FORKS)
    models = load_models("isolated")
    threading.Thread(target=lambda: os.kill(wait_until(lambda: get_logged_pids("stall"))[0], signal.SIGKILL)).start()
    with pytest.raises(ModelError, match="stopped with status -9"):
        inspect(scan_path, models=models)
    wait_until(lambda: has_exited(get_logged_pids("child")[0]))
    assert inspect(scan_path, models=models).analysis.candidates


@pytest.mark.parametrize(
    ("model_ids", "cause"), [(["phantom", "lobes"], "choose one"), (["voxtel"], "totalsegmentator, voxtell")]
)
def test_invalid_model_selection_names_cause(run_command, tmp_path, model_ids, cause):
    assert (
        cause in run_command("inspect", write_scan(tmp_path / "ct.nrrd"), "--model", *model_ids, "-o", "study").stderr
    )
