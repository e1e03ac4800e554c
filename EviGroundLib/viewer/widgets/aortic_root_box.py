"""The aortic root's part of the panel: the model's other inputs, its risk, and the report word by word."""

from dataclasses import replace
from html import escape
from pathlib import Path

from EviGroundLib.core.verdicts import VerifiedSentence
from EviGroundLib.study.aortic_root_text import list_disclaimers
from EviGroundLib.study.segments import SUPPORT_COLOR
from EviGroundLib.viewer.session import ViewerSession
from EviGroundLib.viewer.widgets.dialogs import choose_file
from EviGroundLib.viewer.widgets.factory import (
    RichTextArea,
    Widget,
    create_column,
    create_label,
    create_menu_button,
    create_row,
)
from EviGroundLib.viewer.widgets.rich_text import format_swatch
from EviGroundLib.viewer.widgets.toolkit import _, qt

_INPUT_TITLES = {"echo": _("Echo clip: {}"), "table": _("Clinical table: {}")}
_SELECTED_STYLE = "background-color:rgba(255,190,0,45%); font-weight:600"
_RISK_CLASS_COUNT = 3


class AorticRootBox:
    def __init__(self, session: ViewerSession) -> None:
        self._session = session
        self._state = session.state
        self.input_labels = {name: create_label() for name in _INPUT_TITLES}
        self.inputs = create_column(*map(self._create_input_row, _INPUT_TITLES))
        self.risk_bars = [qt.QProgressBar() for _index in range(_RISK_CLASS_COUNT)]
        for bar in self.risk_bars:
            bar.setMinimumWidth(60)
        self.disclaimers = create_label()
        self.report = RichTextArea(_("The report, word by word"), 5, session.navigation.select_by_id)
        legend = create_label(
            format_swatch(SUPPORT_COLOR, _("Support region. Click a word for its map.")), is_rich=True
        )
        risk_row = create_row(create_label(_("Risk")), *self.risk_bars)
        self.widget = create_column(risk_row, self.disclaimers, self.report.widget, legend)

    def refresh(self) -> None:
        state = self._state
        self.inputs.setVisible(self._session.analysis.uses_aortic_root_inputs)
        for name, title in _INPUT_TITLES.items():
            self.input_labels[name].setText(
                title.format(Path(getattr(state.aortic_root_inputs, name)).name or _("none"))
            )
        prediction = state.study.analysis.aortic_root if state.study else None
        self.widget.setVisible(bool(prediction and prediction.risk))
        if not (state.study and prediction and prediction.risk):
            return
        for bar, (name, probability) in zip(self.risk_bars, prediction.risk.items(), strict=True):
            bar.setValue(round(100 * probability))
            bar.setFormat(f"{name} %p%")
        self.disclaimers.setText(" ".join(list_disclaimers(prediction)))
        selected_id = state.finding.id if state.finding else ""
        html = " ".join(_format_linked_sentence(sentence, selected_id) for sentence in state.study.sentences)
        self.report.set_html(html, keep_position=True)

    def set_input(self, name: str, path: Path | None) -> None:
        value = str(path.resolve()) if path else ""
        self._state.aortic_root_inputs = replace(self._state.aortic_root_inputs, **{name: value})
        self._state.notify()

    def _create_input_row(self, name: str) -> Widget:
        def choose() -> None:
            path = choose_file(self.inputs, _INPUT_TITLES[name].format(_("choose a file")))
            if path:
                self.set_input(name, path)

        menu = create_menu_button(_("Change"), {_("A file…"): choose, _("None"): lambda: self.set_input(name, None)})
        return create_row(self.input_labels[name], menu, stretch_index=0)


def _format_linked_sentence(sentence: VerifiedSentence, selected_id: str) -> str:
    """Make the first word of each finding that has a mask a link to that finding."""
    findings = [finding for finding in sentence.findings if finding.candidate_ids and finding.claim.spans]
    parts = []
    end = 0
    for finding in sorted(findings, key=lambda finding: finding.claim.spans[0].start):
        span = finding.claim.spans[0]
        if span.start < end:
            continue
        style = _SELECTED_STYLE if finding.id == selected_id else ""
        parts.append(escape(sentence.text[end : span.start]))
        parts.append(
            f'<a href="#{escape(finding.id)}" style="{style}">{escape(sentence.text[span.start : span.end])}</a>'
        )
        end = span.end
    return "".join([*parts, escape(sentence.text[end:])])
