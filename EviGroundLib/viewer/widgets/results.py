"""The sentences with their filter, the details of the selected one, and the line to type a sentence in."""

from collections.abc import Callable

from EviGroundLib.core.verdicts import Verdict
from EviGroundLib.study import Study
from EviGroundLib.study.summary import UNREPORTED
from EviGroundLib.viewer.session import ViewerSession
from EviGroundLib.viewer.widgets.details import DetailsBox
from EviGroundLib.viewer.widgets.factory import (
    WARNING_RGB,
    create_banner,
    create_button,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    show_text,
)
from EviGroundLib.viewer.widgets.rich_text import BADGES, format_badge_counts
from EviGroundLib.viewer.widgets.sentence_list import SentenceList
from EviGroundLib.viewer.widgets.toolkit import _, qt

_GENERATED_NOTICE = _("Written by EviGround from its own detections, so the verdicts are not an independent check.")
_PLACEHOLDER = _("Type a sentence to check")
_FILTERS: dict[str, tuple[str, ...] | None] = {
    _("All sentences"): None,
    _("Needs attention"): (Verdict.MISMATCH, Verdict.NOT_FOUND, UNREPORTED),
    **{word: (badge,) for badge, (_symbol, word, _color) in BADGES.items()},
}


class ResultsBox:
    def __init__(self, session: ViewerSession) -> None:
        self._session = session
        self._state = session.state
        self._listed_study: Study | None = None
        self._edited_index: int | None = None  # of the sentence that the entry replaces
        self._on_added: Callable[[], None] | None = None
        self.notice = create_banner(WARNING_RGB)
        self.counts = create_label(is_rich=True)
        self.filter = create_combo_box(_FILTERS, _("Filter"))
        self.filter.currentIndexChanged.connect(lambda index: self._list_sentences())
        self.sentences = SentenceList(session.navigation, self._start_editing)
        self.details = DetailsBox(session)

        submit = session.with_error_handling(self._submit)
        self.entry = qt.QLineEdit()
        self.entry.setPlaceholderText(_PLACEHOLDER)
        self.entry.returnPressed.connect(submit)
        self.submit_button = create_button(_("Add"), submit)
        edit_tooltip = _("Edit the selected sentence (F2); empty it to remove it")
        self.edit_button = create_button(_("Edit"), self._start_editing, edit_tooltip)
        self.widget = create_column(
            self.notice,
            create_row(self.counts, self.filter, stretch_index=0),
            self.sentences,
            self.details.widget,
            create_row(self.entry, self.submit_button, self.edit_button, stretch_index=0),
        )
        self.widget.layout().setStretchFactor(self.sentences, 5)
        self.widget.layout().setStretchFactor(self.details.widget, 2)

    def refresh(self) -> None:
        state = self._state
        self.widget.setVisible(state.study is not None)
        if state.study is not self._listed_study:
            if self._edited_index is not None:
                self.stop_editing()
            self._listed_study = state.study
            self._list_sentences()
        self.sentences.select_sentence(state.sentence_index)
        self.details.refresh()
        self.edit_button.setEnabled(state.sentence is not None and not state.job)
        self.submit_button.setEnabled(not state.job)

    def focus_sentences(self) -> None:
        self.sentences.setFocus()

    def ask_for_sentence(self, placeholder: str, on_added: Callable[[], None]) -> None:
        """Let the user type a sentence, and then call `on_added`. The views stay where they are."""
        self.stop_editing()
        self._on_added = on_added
        self.entry.setPlaceholderText(placeholder)
        self.entry.setFocus()

    def stop_editing(self) -> None:
        self._edited_index = None
        self._on_added = None
        self.entry.clear()
        self.entry.setPlaceholderText(_PLACEHOLDER)
        self.submit_button.setText(_("Add"))
        self.focus_sentences()

    def _list_sentences(self) -> None:
        study = self._listed_study
        self.sentences.show_study(study, _FILTERS[self.filter.property("currentText")])
        self.sentences.select_sentence(self._state.sentence_index)
        self.sentences.reveal_selection()
        self.counts.setText(format_badge_counts(study) if study else "")
        is_generated = study is not None and any(sentence.is_generated for sentence in study.sentences)
        show_text(self.notice, _GENERATED_NOTICE if is_generated else "")

    def _start_editing(self) -> None:
        """Copy the selected sentence into the entry. That of an unreported finding is added to the report."""
        state = self._state
        if not (state.study and state.sentence):
            return
        self._edited_index = None if state.sentence in state.study.unreported else state.sentence_index
        self.entry.setText(" ".join(state.sentence.text.split()))
        self.submit_button.setText(_("Add") if self._edited_index is None else _("Replace"))
        self.entry.setFocus()

    def _submit(self) -> None:
        text = self.entry.property("text").strip()
        on_added = self._on_added
        if not text and self._edited_index is None:
            return
        if self._session.analysis.edit_sentence(text, self._edited_index, jump=on_added is None):
            self.entry.clear()
            if on_added:
                self.stop_editing()
                on_added()
