"""The buttons that open and save studies and worklists."""

from itertools import count
from pathlib import Path

from EviGroundLib.study.reading import MissingScanError
from EviGroundLib.study.transaction import RECORD_FILE, is_study
from EviGroundLib.viewer.session import ViewerSession
from EviGroundLib.viewer.widgets.dialogs import ask_confirmation, choose_directory, choose_file, choose_output_path
from EviGroundLib.viewer.widgets.export_menu import ExportMenu
from EviGroundLib.viewer.widgets.factory import create_button, create_row
from EviGroundLib.viewer.widgets.toolkit import _


class FileBar:
    def __init__(self, session: ViewerSession) -> None:
        self._session = session
        self._opened_directory: Path | None = None
        self._moved_scan_paths: list[Path] = []
        self.sample_button = create_button(
            _("Load sample"), self.open_sample, _("A public chest CT with a report and a reference")
        )
        self.open_button = create_button(_("Open…"), self._choose_study, _("Open a saved study"))
        self.worklist_button = create_button(
            _("Worklist…"), self._choose_worklist, _("A folder of studies or scans, or a dataset")
        )
        self.save_button = create_button(
            _("Save"), self._save, _("Save the study. From then on, each change is saved at once")
        )
        self.save_as_button = create_button(_("Save as…"), self._save_as, _("Save the study in another folder"))
        self.locate_button = create_button(_("Locate the scan…"), self._locate_scan)
        self.exports = ExportMenu(session)
        self.open_row = create_row(self.sample_button, self.open_button, self.worklist_button)
        self.save_row = create_row(self.save_button, self.save_as_button, self.exports.figure_button, self.exports.menu)

    def refresh(self) -> None:
        state = self._session.state
        self.save_row.setEnabled(state.job is None)
        self.save_row.setVisible(state.study is not None)
        self.locate_button.setVisible(isinstance(state.error, MissingScanError) and self._opened_directory is not None)

    def confirm_discard(self) -> bool:
        """Return whether the open study may be closed: nothing entered would be lost, or the user accepts that."""
        self._session.state.commit_pending_input()
        self._session.autosave.wait(None)
        if not self._session.studies.has_unsaved_input:
            return True
        return ask_confirmation(self.open_row, _("What you entered is not saved. Discard it?"))

    def open_sample(self) -> None:
        if self.confirm_discard():
            self._session.inputs.open_sample()

    def open_study(self, directory: Path) -> None:
        if self.confirm_discard():
            self._opened_directory = directory
            self._moved_scan_paths = []
            self._session.inputs.open_study(directory)

    def open_worklist(self, path: Path) -> None:
        if self.confirm_discard():
            self._opened_directory = None
            self._session.worklist.open(path)

    def _choose_study(self) -> None:
        directory = choose_directory(self.open_row, _("Open a study's folder"))
        if directory:
            self.open_study(directory)

    def _choose_worklist(self) -> None:
        directory = choose_directory(self.open_row, _("A folder of studies or scans, or a dataset"))
        if directory:
            self.open_worklist(directory)

    def _save(self) -> None:
        if self._session.autosave.directory:
            self._session.studies.save(self._session.autosave.directory)
        else:
            self._save_as()

    def _save_as(self) -> None:
        own_directory = self._session.autosave.directory
        parent = own_directory.parent if own_directory else Path.home()
        suggestions = (parent / f"study-{number}" for number in count(1))
        path = choose_output_path(
            self.open_row, _("Save the study as a folder"), next(s for s in suggestions if not s.exists())
        )
        if path is None:
            return
        directory = path.parent if path.name == RECORD_FILE else path
        holds_other_study = is_study(directory) and directory.resolve() != own_directory
        if not holds_other_study or ask_confirmation(self.open_row, _("That folder holds another study. Replace it?")):
            self._session.studies.save(directory)

    def _locate_scan(self) -> None:
        path = choose_file(self.open_row, _("The scan, or any file of its DICOM series"))
        if path and self._opened_directory:
            self._moved_scan_paths.append(path)
            self._session.inputs.open_study(self._opened_directory, self._moved_scan_paths)
