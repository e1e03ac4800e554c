import io
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import plugins
from EviGroundLib import inspect
from EviGroundLib.evidence.outside import Repository
from EviGroundLib.models.external import installer
from EviGroundLib.models.external.installation import get_model_directory, get_weights_directory, is_ready
from EviGroundLib.models.external.registry import export_plugin_cards

EXAMPLE_DIRECTORY = Path(__file__).parents[3] / "docs" / "example_model"
REVISION = "ab" * 20


def get_table_row(name, table):
    return " ".join(next(line for line in table.splitlines() if line.startswith(name)).split())


def patch_card(monkeypatch, **changes):
    card = replace(plugins.isolated, **changes)
    monkeypatch.setattr(plugins, "isolated", card)
    return card


def test_list_shows_size_and_license_without_importing_torch():
    code = "import sys; from EviGroundLib.cli import main; main(['models']); sys.exit('torch' in sys.modules)"
    table = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert get_table_row("voxtell", table).startswith("voxtell not installed 9.2 GB CC BY-NC-SA 4.0")
    assert get_table_row("bundled", table).startswith("bundled ready")


@pytest.mark.parametrize(
    ("name", "notice"), [("totalsegmentator", "pickles"), ("voxtell", "commercial"), ("nv-reason-ct", "Python code")]
)
def test_install_downloads_nothing_without_consent(run_command, hub, plugin_directory, name, notice):
    result = run_command("models", "install", name)
    assert result.status == 2
    assert hub.requests == []
    assert not (plugin_directory / "models").exists()
    assert all(text in result.stdout for text in (notice, "Licence:", " GB"))
    assert "--accept" in result.stderr


@pytest.mark.parametrize(("answer", "expected_status"), [("yes", 0), ("", 2)])
def test_install_asks_on_terminal(run_command, python, monkeypatch, answer, expected_status):
    terminal = io.StringIO(answer + "\n")
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", terminal)
    assert run_command("models", "install", "isolated", "--python", python).status == expected_status
    assert is_ready(plugins.isolated) == (expected_status == 0)


def test_install_treats_closed_stdin_as_refusal(run_command, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    assert "--accept" in run_command("models", "install", "isolated").stderr


def test_failed_reinstall_keeps_model_ready(run_command, python):
    plugins.mark_installed(python, plugins.isolated)
    assert run_command("models", "install", "isolated", "--accept", "--python", "mistyped").status == 2
    assert is_ready(plugins.isolated)


def test_install_reports_failed_download_and_retries_pinned_revision(run_command, python, hub, monkeypatch):
    card = patch_card(monkeypatch, repositories=(Repository("a/b", REVISION),))
    result = run_command("models", "install", "isolated", "--accept", "--python", python)
    assert (result.status, result.stderr.count("\n"), is_ready(card)) == (2, 1, False)
    assert "download failed" in result.stderr and "bundled models" in result.stderr

    (hub.root / "b").mkdir(parents=True)
    (hub.root / "b" / "weights.bin").write_text("123")
    plugins.install_models(python, "isolated")
    assert (get_weights_directory(card) / "b" / "weights.bin").read_text() == "123"
    assert f"/a/b/resolve/{REVISION}/weights.bin" in hub.requests
    assert is_ready(card)
    assert not is_ready(replace(card, repositories=(Repository("a/b", "cd" * 20),)))


def test_install_creates_environment_and_remove_deletes_it(run_command, tmp_path, monkeypatch):
    card = patch_card(monkeypatch, requirements=("pytest",), python_version="3.13")
    specs = []

    def create_environment(directory, spec):
        specs.append(spec)
        return plugins.create_venv(directory)

    monkeypatch.setattr(installer, "create_environment", create_environment)
    assert run_command("models", "install", "isolated", "--accept").status == 0
    assert [(spec.python_version, spec.requirements[0]) for spec in specs] == [("3.13", "pytest")]
    study = inspect(plugins.write_scan(tmp_path / "ct.nrrd"), text=plugins.SHORT_REPORT, models="isolated")
    assert study.sentences[0].findings[0].verdict == "found"

    assert run_command("models", "remove", "isolated").status == 0
    assert not get_model_directory(card).exists()
    assert "isolated is not installed" in run_command("inspect", "ct.nrrd", "--model", "isolated", "-o", "study").stderr


@pytest.mark.parametrize(
    ("requirement", "cause"), [("numpy==0.1", "where 0.1 is needed"), ("absent==1", "lacks a package")]
)
def test_install_requires_pinned_packages_in_given_python(run_command, python, monkeypatch, requirement, cause):
    patch_card(monkeypatch, requirements=(requirement,))
    assert cause in run_command("models", "install", "isolated", "--accept", "--python", python).stderr
    assert run_command("models", "remove", "isolated").status == 0
    assert python.exists()


def test_install_fails_if_required_module_raises_on_import(run_command, python, tmp_path, monkeypatch):
    site_packages = next((tmp_path / "environment").glob("lib/*/site-packages"))
    (site_packages / "outdated.py").write_text("import os; os.removed_function")
    card = patch_card(monkeypatch, required_modules=("outdated",))
    result = run_command("models", "install", "isolated", "--accept", "--python", python)
    assert "cannot import outdated (AttributeError" in result.stderr
    assert not is_ready(card)


def test_broken_plugin_does_not_hide_other_models(run_command, plugin_directory, monkeypatch):
    plugins.register_plugins(plugin_directory, monkeypatch, broken="no_such_module:CARD")
    assert "phantom" in run_command("models").stdout
    assert "no_such_module" in run_command("models", "install", "broken").stderr
    assert "no model called '..'" in run_command("models", "remove", "..").stderr


def test_exported_plugin_cards_are_listed_by_another_python():
    variables = export_plugin_cards() | {"PYTHONPATH": str(EXAMPLE_DIRECTORY.parents[1])}
    code = "from EviGroundLib.models.external.registry import get_card; print(get_card('prompted').roles[0])"
    assert subprocess.check_output([sys.executable, "-c", code], env=variables, text=True) == "sentences\n"


def test_documented_example_adds_model(run_command, tmp_path, monkeypatch):
    build_command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build_command, cwd=EXAMPLE_DIRECTORY, check=True)
    monkeypatch.syspath_prepend(next(tmp_path.glob("dense_spots-*.whl")))
    assert get_table_row("dense-spots", run_command("models").stdout).startswith("dense-spots ready")
    scan_path = plugins.write_scan(tmp_path / "ct.nrrd")
    study = inspect(scan_path, text=plugins.SWAPPED_REPORT, models=["lobes", "dense-spots"])
    assert [finding.verdict for finding in study.findings()][:2] == ["mismatch", "mismatch"]
    assert study.analysis.model_versions["dense-spots"] == "1.0"
