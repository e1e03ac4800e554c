"""Saving under process kills, concurrent writers and full disks."""

import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

from EviGroundLib import open_study, save_study, with_sentence
from EviGroundLib.errors import StorageError
from EviGroundLib.imaging import Mask
from EviGroundLib.pipeline.editing import set_comment, set_reference_mask
from EviGroundLib.study.transaction import RECORD_FILE, ConcurrentEditError, DirectorySnapshot, begin_transaction
from phantoms import CENTRES, GRID, ball

# Each child edits and saves in a loop, and prints the history length after each save. Forking avoids the imports.
SAVER_SCRIPT = """
import os, sys, time
import numpy as np
import SimpleITK as sitk
from EviGroundLib import open_study, save_study
from EviGroundLib.pipeline.editing import set_reference_mask
from EviGroundLib.imaging import Mask
sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
rename = os.replace
os.replace = lambda *paths: (rename(*paths), time.sleep(0.008))  # so that kills also fall between the moves
for line in sys.stdin:
    if child := os.fork():
        os.waitpid(child, 0)
        print("dead", flush=True)
        continue
    study = open_study(sys.argv[1])
    print(os.getpid(), flush=True)
    while True:
        voxels = np.arange(8000).reshape(20, 20, 20) < len(study.history)
        study = set_reference_mask(study, next(study.findings()), Mask.from_array(voxels, study.analysis.grid), "a")
        save_study(study, sys.argv[1])
        os.write(1, b"%d\\n" % len(study.history))  # in one piece, which no kill can cut
"""


@pytest.fixture
def directory(chest, chest_file):
    save_study(chest.study("Left lung mass.", path=chest_file), chest_file.parent / "study")
    return chest_file.parent / "study"


def add_comment(study, text):
    return set_comment(study, study.sentences[0], text, text)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_killed_saves_leave_a_consistent_study(directory):
    rng, interrupted_commit_count = random.Random(0), 0
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", SAVER_SCRIPT, directory], **pipes) as saver:
        for _ in range(100):
            print(file=saver.stdin)
            child, start = int(saver.stdout.readline()), time.monotonic()
            saved = int(saver.stdout.readline())
            time.sleep(rng.uniform(0, time.monotonic() - start))  # anywhere in the next save, however slow the disk
            os.kill(child, 9)
            saved = max([saved, *map(int, iter(saver.stdout.readline, "dead\n"))])
            interrupted_commit_count += any(
                path.parent.name.count("-") == 1 for path in directory.glob(".after-*/study.json")
            )
            study = open_study(directory)
            assert saved <= len(study.history) <= saved + 1
            assert study.references[0].mask.voxel_count == len(study.history) - 1
    assert interrupted_commit_count > 5
    save_study(add_comment(study, "last"), directory)
    assert len(list(directory.glob(".*"))) == 1


def test_save_study_detects_concurrent_reviewer(directory):
    own_study, other_study = open_study(directory), open_study(directory)
    save_study(add_comment(other_study, "theirs"), directory)
    with pytest.raises(ConcurrentEditError):
        save_study(add_comment(own_study, "mine"), directory)
    assert open_study(directory).reviews[0].comment == "theirs"


def test_save_study_detects_concurrent_script_or_run(chest, chest_file, directory):
    own_study = open_study(directory)
    for other_study in (with_sentence(own_study, "No effusion."), chest.study("Normal.", path=chest_file)):
        save_study(other_study, directory)
        with pytest.raises(ConcurrentEditError):
            save_study(add_comment(own_study, "mine"), directory)


def test_concurrent_writers_keep_all_changes(directory):
    def write(name):
        done = 0
        while done < 8:
            try:
                save_study(add_comment(open_study(directory), f"{name} {done}"), directory)
                done += 1
            except ConcurrentEditError:
                pass

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, "abc"))
    assert sorted(c.author for c in open_study(directory).history[1:]) == [f"{a} {n}" for a in "abc" for n in range(8)]


@pytest.mark.parametrize("seed", range(12))
def test_transaction_survives_delay_at_any_step(tmp_path, monkeypatch, seed):
    def add_random_delay(call):
        return lambda *args, **kwargs: (rng.random() < 0.03 and time.sleep(0.005)) or call(*args, **kwargs)

    def write(name):
        while (snapshot := DirectorySnapshot.read(tmp_path)).record.count(name) < 8:
            with suppress(ConcurrentEditError):
                with begin_transaction(snapshot, []) as staging_directory:
                    (staging_directory / RECORD_FILE).write_bytes(snapshot.record + name)
                saves.append(name)

    rng, saves = random.Random(seed), []
    (tmp_path / RECORD_FILE).write_bytes(b"-")
    for name in ("stat", "rename", "replace", "scandir", "rmdir", "unlink", "mkdir"):
        monkeypatch.setattr(os, name, add_random_delay(getattr(os, name)))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, (b"a", b"b", b"c")))
    assert sorted(b"".join(saves)) == sorted(DirectorySnapshot.read(tmp_path).record[1:]) == sorted(b"abc" * 8)


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if sys.platform != "linux" or subprocess.call(["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", disk]):
        pytest.skip("needs the right to mount a tmpfs")
    yield disk
    subprocess.check_call(["umount", disk])


def test_full_disk_leaves_a_consistent_study(directory, small_disk):
    study = save_study(open_study(directory), small_disk / "study")
    noise = Mask.from_array(
        ball(CENTRES["LLL"], 70).within() & (np.random.default_rng(0).random(GRID.shape) > 0.5), GRID
    )
    drawn, outcomes = set_reference_mask(study, next(study.findings()), noise, "a"), []
    available_bytes = os.statvfs(small_disk).f_bavail * 4096
    for free in range(0, 20 * 4096, 4096):
        (small_disk / "filler").write_bytes(bytes(available_bytes - free))
        try:
            save_study(drawn, small_disk / "study")
        except StorageError as error:
            outcomes.append(str(error))
            assert open_study(small_disk / "study").history == study.history
        else:
            break
    assert open_study(small_disk / "study").references[0].mask.equals(noise)
    assert len(outcomes) > 3 and all("space" in text or "full" in text for text in outcomes)


def test_read_only_disk_allows_open_and_refuses_save(directory, small_disk):
    save_study(open_study(directory), small_disk / "study")
    subprocess.check_call(["mount", "-o", "remount,ro", small_disk])
    with pytest.raises(StorageError, match="Read-only"):
        save_study(add_comment(open_study(small_disk / "study"), "a"), small_disk / "study")
