"""The foot of the panel: the progress of a job, or else whether the study is saved."""

from html import escape

from EviGroundLib.viewer.session import ViewerSession
from EviGroundLib.viewer.widgets.factory import (
    ERROR_RGB,
    create_banner,
    create_button,
    create_column,
    create_label,
    create_row,
    make_shrinkable,
    show_text,
)
from EviGroundLib.viewer.widgets.toolkit import _, qt


class StatusBar:
    def __init__(self, session: ViewerSession) -> None:
        self._session = session
        self.progress = qt.QProgressBar()
        self.cancel_button = create_button(_("Cancel"), session.jobs.cancel)
        self.footer = make_shrinkable(create_label(style="color: rgb(140, 145, 155)"))
        self.footer.setWordWrap(False)
        self.footer.setMinimumHeight(self.cancel_button.property("sizeHint").height())  # so that a job moves nothing
        self.save_warning = create_banner(ERROR_RGB)
        self._job_row = create_row(self.progress, self.cancel_button, stretch_index=0)
        self.widget = create_column(self.save_warning, self._job_row, self.footer)

    def refresh(self) -> None:
        job = self._session.state.job
        self._job_row.setVisible(job is not None)
        self.footer.setVisible(job is None)
        if job:
            self.progress.setValue(round(100 * job.fraction))
            self.progress.setFormat(job.message.replace("%", "% "))
            self.cancel_button.setEnabled(job.is_cancellable)
        autosave = self._session.autosave
        status = ""
        if autosave.is_busy:
            status = _("Saving…")
        elif autosave.directory and not autosave.has_unsaved_changes:
            status = _("Saved in {}.").format(autosave.directory.name)
        self.footer.setText(f"{_('For research use. Not a medical device.')} {status}")
        self.footer.setToolTip(f"<p>{escape(str(autosave.directory))}</p>" if autosave.directory else "")
        show_text(self.save_warning, autosave.warning)
