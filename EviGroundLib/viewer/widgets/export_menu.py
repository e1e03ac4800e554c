"""The buttons for figures and exports."""

from dataclasses import replace
from pathlib import Path

from EviGroundLib.evidence.interfaces import ProgressCallback
from EviGroundLib.export.formats import ExportFormat, ExportSource, export_studies
from EviGroundLib.viewer.session import ViewerSession
from EviGroundLib.viewer.widgets.dialogs import choose_output_path
from EviGroundLib.viewer.widgets.factory import MenuActions, create_button, create_menu_button
from EviGroundLib.viewer.widgets.figure_dialog import FigureDialog
from EviGroundLib.viewer.widgets.toolkit import _

_MASK_FORMATS = {
    ExportFormat.NIFTI: "NIfTI",
    ExportFormat.DICOM: _("DICOM SEG and report"),
    ExportFormat.REX: "ReXGroundingCT",
}


class ExportMenu:
    def __init__(self, session: ViewerSession) -> None:
        self._session = session
        self.figure_dialog: FigureDialog | None = None
        self.figure_button = create_button(_("Figure…"), session.with_error_handling(self._show_figure_dialog))
        self.menu = create_menu_button(_("Export"), self._list_actions)

    def _list_actions(self) -> MenuActions:
        guard = self._session.with_error_handling
        actions = {
            _("Corrected report as text…"): guard(self._export_study, ExportFormat.TEXT, "report.txt", False),
            _("Web page…"): guard(self._export_study, ExportFormat.HTML, "study.html", False),
            _("Findings and decisions as CSV…"): guard(self._export_study, ExportFormat.CSV, "findings.csv", False),
        }
        for uses_references, masks in ((False, _("Predictions")), (True, _("References"))):
            for export_format, name in _MASK_FORMATS.items():
                action = guard(self._export_study, export_format, export_format, uses_references)
                actions[_("{} as {}…").format(masks, name)] = action
            if self._session.worklist.items:
                actions[_("{} of the worklist as NIfTI…").format(masks)] = guard(self._export_worklist, uses_references)
        return actions

    def _show_figure_dialog(self) -> None:
        session = self._session
        session.state.commit_pending_input()
        if not (session.state.case and session.state.study):
            return
        session.jobs.prepare_figure_worker()
        if self.figure_dialog:
            self.figure_dialog.widget.deleteLater()
        self.figure_dialog = FigureDialog(self.figure_button, session)
        self.figure_dialog.widget.open()

    def _export_study(self, export_format: ExportFormat, suggested_name: str, uses_references: bool) -> None:
        session = self._session
        session.state.commit_pending_input()
        case = session.state.case
        study = session.state.study
        path = choose_output_path(self.menu, _("Export"), Path(suggested_name))
        if not (case and study and path):
            return
        saved_study = session.autosave.saved_study
        study = replace(study, scan=saved_study.scan) if saved_study else study
        source = ExportSource(case.name, study, lambda: case.scan, lambda: case.suv)
        session.jobs.start(
            "Exporting", lambda _: export_studies([source], export_format, path, uses_references), is_cancellable=False
        )

    def _export_worklist(self, uses_references: bool) -> None:
        session = self._session
        session.state.commit_pending_input()
        path = choose_output_path(self.menu, _("Export"), Path("nifti"))
        if path is None:
            return

        def export_all(_: ProgressCallback) -> None:
            sources = (ExportSource.read(directory) for _name, directory in session.worklist.list_saved_studies())
            export_studies(sources, ExportFormat.NIFTI, path, uses_references)

        session.jobs.start("Exporting", export_all, is_cancellable=False)
