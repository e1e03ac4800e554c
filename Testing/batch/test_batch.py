"""Whole batches, in real worker processes."""

import csv
import json
import os
import signal
import socket
from pathlib import Path

import psutil

import plugins
from EviGroundLib import open_study, save_study
from EviGroundLib.cli import main
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.pipeline.editing import set_decision
from EviGroundLib.study import Decision, open_scan
from miniatures import write_ct_rate, write_rex
from petct import SPOTS, pet_of
from plugins import SHORT_REPORT, SWAPPED_REPORT, TRUE_REPORT, get_logged_pids, wait_until, write_scan

COMMAND = ("batch", "in", "--model", "phantom", "-o", "out")


def write_cases(**behaviors):
    for name, behavior in behaviors.items():
        write_scan(Path("in", f"{name}.nrrd"), behavior)
        Path("in", f"{name}.txt").write_text(TRUE_REPORT)


def run_batch_command(*options, command=COMMAND):
    try:
        return main([*command, *(options or ("--workers", "1"))])
    except SystemExit as exit_request:
        return exit_request.code


def read_table(name):
    with Path("out", name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_records():
    return {path.parent.name: path.read_bytes() for path in Path("out").glob("*/study.json")}


def test_batch_ranks_reports_and_isolates_failures(capfd):
    write_cases(a=40, b=40, bug=plugins.RAISES, cut=40, gpu=plugins.FILLS_GPU)
    Path("in/cut.nrrd").write_text("NRRD")
    Path("in/a_report_empty.txt").write_text(" ")
    for name in "ab":
        Path(f"in/{name}_report_=swapped.txt").write_text(SWAPPED_REPORT)
        Path(f"in/{name}_report_short.txt").write_text(SHORT_REPORT)
    assert run_batch_command() == 1
    assert (len(get_logged_pids("load")), len(get_logged_pids("label"))) == (1, 4)
    summary = [(row["report"], row["scans"], float(row["agreement"])) for row in read_table("summary.csv")]
    assert summary == [("report", "2", 1), ("short", "2", 1), ("'=swapped", "2", 0)]
    causes = {row["case"]: row["cause"] for row in read_table("failures.csv")}
    expected = {"a": "empty", "bug": "a bug in the model", "cut": "truncated", "gpu": "GPU ran out of memory"}
    assert causes.keys() == expected.keys() and all(expected[case] in causes[case] for case in causes)
    assert Path("out/summary.png").read_bytes().startswith(b"\x89PNG")
    assert [row["study"] for row in read_table("cases.csv")] == [
        "a@=swapped",
        "b@=swapped",
        "a@short",
        "b@short",
        "a",
        "b",
    ]
    assert open_study("out/b@short").analysis.lobes["RUL"].equals(plugins.CHEST.analysis.lobes["RUL"])
    out, err = capfd.readouterr()
    assert "agreement" in out and "1/5 a, 0:" in err and " left" in err


def test_resumed_batch_redoes_changed_inputs_and_keeps_edits(capfd):
    write_cases(kept=40, reviewed=40, reworded=40, rescanned=40, clashing=40)
    assert run_batch_command() == 0
    for name in ("reviewed", "clashing"):
        study = open_study(f"out/{name}")
        save_study(set_decision(study, study.sentences[0], Decision.WRONG, "Ada"), f"out/{name}")
    before = read_records()
    for name in ("reworded", "clashing", "kept_report_new"):
        Path(f"in/{name}.txt").write_text(SHORT_REPORT)
    write_cases(rescanned=39, reviewed=40)
    os.utime("in/rescanned.nrrd", (0, 0))
    assert run_batch_command() == 1
    assert {name for name, record in read_records().items() if record != before.get(name)} == {
        "reworded",
        "rescanned",
        "kept@new",
    }
    assert len(get_logged_pids("label")) == 5 + 2
    assert [(row["case"], "people's work" in row["cause"]) for row in read_table("failures.csv")] == [
        ("clashing", True)
    ]
    assert (
        run_batch_command(command=("batch", "in", "-o", "out"))
        == run_batch_command(command=("batch", "out", "-o", "in"))
        == 2
    )
    err = capfd.readouterr().err
    assert "other models" in err and "neither empty nor" in err


def test_killed_batch_resumes_and_opens_no_socket(start_module):
    write_cases(a=40, b=plugins.STALLS, c=40)
    process = start_module("EviGroundLib", *COMMAND, "--workers", "1")
    (worker,) = wait_until(lambda: get_logged_pids("stall"))
    processes = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    assert not [c for member in processes for c in member.net_connections("all") if c.status == psutil.CONN_LISTEN]
    process.kill()
    wait_until(lambda: plugins.has_exited(worker))
    before = read_records()
    assert run_batch_command() == 0
    assert (list(before), read_records()["a"], len(read_table("cases.csv"))) == (["a"], before["a"], 3)


def test_worker_death_fails_only_its_case():
    write_cases(a=plugins.DIES, b=40)
    assert run_batch_command() == 1
    assert ([row["case"] for row in read_table("failures.csv")], list(read_records())) == (["a"], ["b"])
    assert "worker died" in read_table("failures.csv")[0]["cause"]


def test_cluster_survives_worker_kill(start_module):
    write_cases(a=40, b=40, c=plugins.STALLS, d=40, e=40, f=40)
    private = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    start_module("dask", "scheduler", *private, "--port", "0", "--scheduler-file", "cluster.json")
    wait_until(lambda: Path("cluster.json").exists() and Path("cluster.json").read_text().endswith("}"))
    address = json.loads(Path("cluster.json").read_text())["address"]
    workers = [start_module("dask", "worker", address, *private, "--nthreads", "1", "--no-nanny") for _ in range(2)]
    process = start_module("EviGroundLib", *COMMAND, "--scheduler", address)
    wait_until(lambda: len(get_logged_pids("load")) == 2 and get_logged_pids("stall"))
    os.kill(get_logged_pids("stall")[0], signal.SIGKILL)
    assert process.wait(200) == 0
    assert (sorted(read_records()), read_table("failures.csv")) == (list("abcdef"), [])
    assert sorted(get_logged_pids("load")) == sorted(worker.pid for worker in workers)
    assert len(get_logged_pids("label")) == 7


def test_unreachable_scheduler_error_names_the_address(capfd, monkeypatch):
    monkeypatch.setattr("EviGroundLib.batch.cluster.CONNECT_TIMEOUT_SECONDS", 0.2)
    write_cases(a=40)
    with socket.socket() as unconnected_socket:
        unconnected_socket.bind(("127.0.0.1", 0))
        assert (
            run_batch_command("--scheduler", address := f"tcp://127.0.0.1:{unconnected_socket.getsockname()[1]}") == 2
        )
    assert f"No Dask scheduler answers at {address}" in capfd.readouterr().err


def test_rex_studies_open_with_their_references():
    write_ct_rate(Path("CT-RATE"), {"train_1_a_1": ["right"], "valid_1_a_1": ["left"]}, version=1)
    write_rex(Path("in"), {"train": {"train_1_a_1": ["right"]}, "val": {"valid_1_a_1": ["left"]}})
    assert run_batch_command("--split", "valid") == 0
    study = open_study("out/valid_1_a_1")
    assert (list(read_records()), study.report) == (["valid_1_a_1"], "Nodule in the left lower lobe")
    assert (study.references[0].mask.get_values(open_scan(study)) == 100).all()


def test_blank_report_ranks_last_with_sentence_model(caplog):
    write_cases(a=40)
    Path("in/a_report_silent.txt").write_text("Heart size is normal.")
    assert run_batch_command(command=("batch", "in", "--model", "combined", "-o", "out")) == 0
    assert [row["report"] for row in read_table("summary.csv")] == ["report", "silent"]
    assert "cannot see what a report leaves out" in caplog.text


def test_batch_verifies_pet_from_manifest():
    write_scan(Path("in/a.nrrd"))
    write_volume_file(pet_of([SPOTS["lung"]]), Path("in/a_suv.nrrd"))
    Path("in/manifest.csv").write_text("ct,pet,report\na.nrrd,a_suv.nrrd,The hottest focus has an SUVmax of 8.")
    assert run_batch_command() == 0
    finding = open_study("out/a").sentences[0].findings[0]
    assert (finding.verdict, finding.uptake.suv_max) == ("found", 8)
