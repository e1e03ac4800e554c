"""Installs and removes public models, with their size, license and risks in view."""

from EviGroundLib.evidence.outside import Card
from EviGroundLib.models.external.installation import get_model_directory, is_ready, remove_model
from EviGroundLib.models.external.registry import list_cards
from EviGroundLib.models.selection import select_model
from EviGroundLib.viewer.session import ViewerSession
from EviGroundLib.viewer.widgets.dialogs import ask_confirmation
from EviGroundLib.viewer.widgets.factory import Widget, create_button, create_column, create_label, create_row
from EviGroundLib.viewer.widgets.toolkit import _, qt


class ModelDialog:
    def __init__(self, parent: Widget, session: ViewerSession) -> None:
        self._session = session
        self._cards = list_cards()
        self.dialog = qt.QDialog(parent)
        self.dialog.setWindowTitle(_("Public models"))
        self.model_list = qt.QListWidget()
        self.model_list.setAccessibleName(_("Models"))
        self.model_list.setMaximumHeight(110)
        for card in self._cards:
            status = _("ready") if is_ready(card) else _("not installed")
            self.model_list.addItem(f"{card.name} · {card.formatted_size} · {status}")
        self.terms = create_label()
        self.terms.setAlignment(qt.Qt.AlignTop)
        self.terms.setTextInteractionFlags(qt.Qt.TextSelectableByMouse)
        self.consent = qt.QCheckBox(_("I accept these terms"))
        self.install_button = create_button(_("Install and use"), session.with_error_handling(self._install))
        self.remove_button = create_button(_("Remove"), self._remove)
        close_button = create_button(_("Close"), self.dialog.reject)
        buttons = create_row(self.consent, self.install_button, self.remove_button, close_button, stretch_index=0)
        qt.QVBoxLayout(self.dialog).addWidget(create_column(self.model_list, self.terms, buttons, stretch_index=1))
        self.dialog.resize(580, 400)
        self.consent.toggled.connect(self.install_button.setEnabled)
        self.model_list.currentRowChanged.connect(lambda index: self._show_card())
        self.model_list.setCurrentRow(0)

    def run(self) -> None:
        self.dialog.exec()
        self.dialog.deleteLater()

    def _get_card(self) -> Card:
        return self._cards[self.model_list.property("currentRow")]

    def _show_card(self) -> None:
        card = self._get_card()
        self.terms.setText("\n".join([*card.license_summary, _("Into: {}").format(get_model_directory(card))]))
        self.consent.setChecked(False)
        self.consent.setEnabled(not is_ready(card))
        self.install_button.setEnabled(False)
        self.remove_button.setEnabled(get_model_directory(card).exists())

    def _install(self) -> None:
        session = self._session
        card = self._get_card()
        self.dialog.accept()
        session.jobs.prepare_model_worker()
        session.jobs.start(
            f"Installing {card.name}",
            lambda report_progress: session.jobs.model_worker.install_model(card, report_progress),
            lambda _result: session.analysis.select_models(select_model(session.state.model_ids, card.name)),
        )

    def _remove(self) -> None:
        """Remove the model but leave it selected, so that the next run reports that instead of using another."""
        jobs = self._session.jobs
        card = self._get_card()
        if ask_confirmation(self.dialog, _("Delete the weights and the environment of {}?").format(card.name)):
            self.dialog.accept()
            jobs.cancel_prefetch()
            jobs.model_worker.stop()
            jobs.start(f"Removing {card.name}", lambda _progress: remove_model(card), is_cancellable=False)
