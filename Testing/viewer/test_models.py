"""Installing, choosing and comparing models in the real window."""

import tempfile

import pytest
from PySide6.QtWidgets import QCheckBox, QLabel, QListWidget, QPushButton

import plugins
from EviGroundLib import save_study
from EviGroundLib.errors import ModelError
from EviGroundLib.models.external.installation import is_ready
from EviGroundLib.pipeline.request import AnalysisResult
from phantoms import CENTRES, Phantom, nodule


@pytest.fixture(autouse=True)
def registered_plugins(tmp_path, monkeypatch):
    plugins.register_plugins(tmp_path / "plugins", monkeypatch)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.fixture
def installed_model(tmp_path, registered_plugins):
    plugins.mark_installed(plugins.create_venv(tmp_path / "environment"), plugins.isolated)


def start_run(reader, path, model_name):
    reader.open(path)
    reader.panel.report.setPlainText(plugins.TRUE_REPORT)
    reader.choose_menu_item(reader.panel.models.change_menu, model_name)
    reader.press_button(reader.panel.run_button)


def test_model_is_installed_after_consent_and_can_be_removed(reader):
    dialog_states = []

    def press_in_dialog(title):
        def handle(dialog):
            model_list = dialog.findChild(QListWidget)
            names = [model_list.item(index).text().split()[0] for index in range(model_list.count())]
            model_list.setCurrentRow(names.index("isolated"))
            button = next(button for button in dialog.findChildren(QPushButton) if button.text() == title)
            dialog_states.append((button.isEnabled(), "forbids commercial use" in dialog.findChild(QLabel).text()))
            dialog.findChild(QCheckBox).click()
            if title == "Remove":
                reader.answer_next_question(is_yes=True)
            button.click()

        reader.handle_next_dialog(handle)
        reader.choose_menu_item(reader.panel.models.change_menu, "Install or remove")
        reader.wait_for_job()

    press_in_dialog("Install and use")
    assert (reader.state.error, is_ready(plugins.isolated)) == (None, True)
    assert reader.panel.models.names.text() == "Models: isolated"
    press_in_dialog("Remove")
    assert (dialog_states, is_ready(plugins.isolated)) == ([(False, True), (True, True)], False)


def test_full_gpu_offers_cpu(reader, tmp_path):
    start_run(reader, plugins.write_scan(tmp_path / "ct.nrrd", plugins.FILLS_GPU), "phantom")
    reader.wait_for_job()
    box = reader.panel.models
    assert "GPU ran out of memory" in reader.panel.message.text()
    assert (reader.state.study, box.bundled_button.isVisible()) == (None, True)
    reader.press_button(box.cpu_button)
    reader.wait_for_job()
    assert reader.state.study.analysis.model_versions["phantom"] == "1"
    assert (box.names.text(), box.alternatives.isVisible()) == ("Models: phantom, on the CPU", False)


def test_cancel_ends_model_processes_and_removes_scan(reader, installed_model, tmp_path):
    start_run(reader, plugins.write_scan(tmp_path / "ct.nrrd", plugins.FORKS), "isolated")
    reader.wait_until(lambda: reader.panel.status_bar.progress.format() == "Stalling")
    reader.press_button(reader.panel.status_bar.cancel_button)
    pids = plugins.get_logged_pids("stall") + plugins.get_logged_pids("child")
    reader.wait_until(lambda: all(map(plugins.has_exited, pids)) and not [*tmp_path.glob("eviground-*")])
    assert (reader.state.study, reader.state.error) == (None, None)


@pytest.fixture
def phantom_study(reader, tmp_path):
    scan_path = plugins.write_scan(tmp_path / "ct.nrrd")
    save_study(plugins.CHEST.study(plugins.TRUE_REPORT, path=scan_path), tmp_path / "study")
    reader.open(tmp_path / "study")
    return reader.state.study


def test_failed_comparison_is_retried_as_comparison(reader, phantom_study, monkeypatch):
    def analyze_scan(request, model_ids, *_):
        if model_ids:
            raise ModelError("The models stopped.")
        return AnalysisResult(plugins.CHEST.analysis, request.report)

    monkeypatch.setattr(reader.session.jobs.model_worker, "analyze_scan", analyze_scan)
    reader.choose_menu_item(reader.panel.models.compare_menu, "lobes")
    reader.wait_for_job()
    reader.panel.models.bundled_button.click()
    reader.wait_for_job()
    assert reader.state.study is phantom_study
    assert reader.session.model_comparison.model_name == "bundled"


def test_comparison_leaves_study_unchanged(reader, phantom_study, monkeypatch):
    result = AnalysisResult(Phantom(nodule("RUL", 10)).analysis, plugins.TRUE_REPORT)
    monkeypatch.setattr(reader.session.jobs.model_worker, "analyze_scan", lambda *_: result)
    box = reader.panel.model_comparison
    assert reader.panel.models.names.text() == "Models: bundled\nThis study: phantom"
    reader.choose_menu_item(reader.panel.models.change_menu, "phantom")
    reader.choose_menu_item(reader.panel.models.compare_menu, "combined")
    reader.wait_for_job()
    assert "differs on 1 of 2" in box.summary.text()
    assert "two models: 1.00" in box.details.text()
    reader.press_button(box.next_button)
    assert reader.get_position() == pytest.approx(CENTRES["LLL"], abs=7)
    box.masks_checkbox.click()
    assert "red" not in reader.read_colors_near(reader.planes[1], CENTRES["LLL"])
    assert reader.panel.widget.minimumSizeHint().width() < 370
    reader.press_button(box.close_button)
    assert reader.state.study is phantom_study
    assert "red" in reader.read_colors_near(reader.planes[1], CENTRES["LLL"])
