"""The panel that both hosts show."""

from html import escape
from typing import Protocol

from EviGroundLib.language.files import REPORT_SUFFIXES
from EviGroundLib.viewer.controllers.clicks import ClickTool
from EviGroundLib.viewer.job import POLL_INTERVAL_MS, POLL_TIMEOUT_SECONDS
from EviGroundLib.viewer.session import ViewerSession
from EviGroundLib.viewer.state import ViewerState
from EviGroundLib.viewer.widgets.aortic_root_box import AorticRootBox
from EviGroundLib.viewer.widgets.dialogs import choose_file, format_error
from EviGroundLib.viewer.widgets.factory import (
    ERROR_RGB,
    PROMPT_RGB,
    Widget,
    create_banner,
    create_button,
    create_column,
    create_expander,
    create_label,
    create_row,
    make_flexible,
    show_text,
)
from EviGroundLib.viewer.widgets.file_bar import FileBar
from EviGroundLib.viewer.widgets.follow_up import FollowUpBox
from EviGroundLib.viewer.widgets.keys import KeyBindings
from EviGroundLib.viewer.widgets.model_box import ModelBox
from EviGroundLib.viewer.widgets.model_comparison_box import ModelComparisonBox
from EviGroundLib.viewer.widgets.pet_box import PetBox
from EviGroundLib.viewer.widgets.reading_tools import ReadingTools
from EviGroundLib.viewer.widgets.results import ResultsBox
from EviGroundLib.viewer.widgets.review_box import MaskEditor, ReviewBox
from EviGroundLib.viewer.widgets.rich_text import join_facts
from EviGroundLib.viewer.widgets.status_bar import StatusBar
from EviGroundLib.viewer.widgets.toolkit import _, qt
from EviGroundLib.viewer.widgets.worklist_box import WorklistBox

_REFINEMENT_PROMPT = _("Click again to include more; Ctrl+click to exclude.")
_HOTSPOT_PROMPT = _("Click a hot spot, in a slice or in the MIP.")
_CLICK_PROMPTS = {
    ClickTool.LESION: f"{_('Click a lesion to add it.')} {_REFINEMENT_PROMPT}",
    ClickTool.REFERENCE: f"{_('Click the lesion to outline its reference.')} {_REFINEMENT_PROMPT}",
    ClickTool.RELATIVE_HOTSPOT: _HOTSPOT_PROMPT,
    ClickTool.FIXED_HOTSPOT: _HOTSPOT_PROMPT,
}


class InputSelector(Protocol):
    """The host's way of choosing the CT, the PET and the masks."""

    widget: Widget

    def run(self) -> None:
        """Call `AnalysisController.run` on what is chosen."""


class Panel:
    def __init__(self, session: ViewerSession, inputs: InputSelector, editor: MaskEditor) -> None:
        self._session = session
        self._state = session.state
        self._inputs = inputs
        self._was_busy = False
        self._had_worklist = False
        self.widget = create_column()
        self._keys = KeyBindings(self.widget)
        self._keys.bind("Esc", session.with_error_handling(self._cancel_tool), lambda: self._state.case is not None)
        self.files = FileBar(session)
        self.worklist = WorklistBox(session, self._keys, self.files.confirm_discard)
        self.models = ModelBox(session, self._retry_run)
        self.aortic_root = AorticRootBox(session)
        self.tools = ReadingTools(session, self._keys)
        self.results = ResultsBox(session)
        self.model_comparison = ModelComparisonBox(session)
        self.pet = PetBox(session)
        self.follow_up = FollowUpBox(session)
        self.review = ReviewBox(session, editor, self.results, self._keys)
        self.status_bar = StatusBar(session)
        self._create_input_section()
        self.case_title = create_label(is_rich=True)
        self.case_title.setAlignment(qt.Qt.AlignRight | qt.Qt.AlignVCenter)
        self.message = create_banner(ERROR_RGB)
        self.click_prompt = create_banner(PROMPT_RGB)
        done_button = create_button(_("Done"), session.clicks.stop, "(Esc)")
        self._prompt_row = create_row(self.click_prompt, done_button, stretch_index=0)
        self._arrange_widgets()
        self._timer = qt.QTimer(self.widget)
        self._timer.timeout.connect(self._poll)
        self._state.listeners.append(self.refresh)
        self.refresh()

    def refresh(self) -> None:
        state = self._state
        self._refresh_report()
        self.input_section.setEnabled(state.job is None)
        self.case_title.setText(_format_case_title(state))
        show_text(self.message, format_error(state.error))
        tool = self._session.clicks.tool
        self.click_prompt.setText(_CLICK_PROMPTS[tool] if tool else "")
        self._prompt_row.setVisible(tool is not None)
        boxes = (self.files, self.worklist, self.models, self.aortic_root, self.tools, self.results)
        for box in (*boxes, self.model_comparison, self.pet, self.follow_up, self.review, self.status_bar):
            box.refresh()
        self._keys.refresh(has_active_tool=self._session.drawing.is_active or tool is not None)
        self._refresh_expanders()
        for section in (self.input_section, self.results.widget):
            # Qt ignores the minimum heights within a widget that has wrapping text, unless that has one itself.
            section.setMinimumHeight(section.property("minimumSizeHint").height())
        if self._session.jobs.is_busy and not self._timer.isActive():
            self._timer.start(POLL_INTERVAL_MS)

    def _create_input_section(self) -> None:
        self.report = make_flexible(qt.QPlainTextEdit(), minimum_height=70)
        self.report.setPlaceholderText(_("Paste the report here, or leave this empty to have one written."))
        self.report.setAccessibleName(_("Report"))
        self.report.setTabChangesFocus(True)
        self.report.textChanged.connect(lambda: self._state.set_report(self.report.toPlainText(), is_typed=True))
        run = self._session.with_error_handling(self._inputs.run)
        self.run_button = create_button(_("Run"), run, _("Check the report against the scan"))
        self.run_button.setStyleSheet("font-weight: 600")
        self.input_section = create_column(
            self.files.open_row,
            self._inputs.widget,
            self.models.widget,
            self.aortic_root.inputs,
            self.report,
            create_row(create_button(_("Load report…"), self._choose_report), self.run_button, stretch_index=1),
            stretch_index=4,
        )
        self.input_expander = create_expander(_("Scan and report"), self.input_section, is_expanded=True)

    def _arrange_widgets(self) -> None:
        stretch_factors = {id(self.input_section): 1, id(self.results.widget): 3}
        for widget in (
            self.files.save_row,
            self.worklist.widget,
            create_row(self.input_expander, self.case_title, stretch_index=1),
            self.input_section,
            self.message,
            self.models.alternatives,
            self.files.locate_button,
            self.tools.widget,
            self._prompt_row,
            self.aortic_root.widget,
            self.results.widget,
            self.model_comparison.widget,
            self.pet.widget,
            self.follow_up.widget,
            self.review.widget,
            self.status_bar.widget,
        ):
            self.widget.layout().addWidget(widget, stretch_factors.get(id(widget), 0))

    def _refresh_report(self) -> None:
        state = self._state
        text = state.draft_report if state.job and state.draft_report else state.report
        if self.report.toPlainText() != text:
            self.report.blockSignals(True)  # the box normalizes some characters, which is no edit
            self.report.setPlainText(text)
            self.report.blockSignals(False)

    def _refresh_expanders(self) -> None:
        state = self._state
        has_worklist = bool(self._session.worklist.items)
        has_finished_job = self._was_busy and state.job is None
        is_new_worklist = has_worklist and not self._had_worklist
        self._was_busy = state.job is not None
        self._had_worklist = has_worklist
        if has_finished_job and state.study and not state.error:
            self.input_expander.setChecked(False)
            self.results.focus_sentences()
        if not state.study and not has_worklist:
            self.input_expander.setChecked(True)
        if is_new_worklist:
            self.review.expander.setChecked(True)

    def _poll(self) -> None:
        jobs = self._session.jobs
        jobs.poll(POLL_TIMEOUT_SECONDS)
        if not jobs.is_busy:
            self._timer.stop()
            self._state.notify()
        self._refresh_report()
        self.status_bar.refresh()

    def _cancel_tool(self) -> None:
        if self.results.entry.hasFocus():
            self.results.stop_editing()
            return
        self._session.scene.rulers.cancel_ruler()
        self._session.clicks.stop()
        self._session.drawing.stop()

    def _retry_run(self) -> None:
        worklist = self._session.worklist
        if worklist.index is not None and not self._state.case:
            worklist.open_item(worklist.index)
        else:
            self._inputs.run()

    def _choose_report(self) -> None:
        path = choose_file(self.widget, _("Open a report"), " ".join(f"*{suffix}" for suffix in REPORT_SUFFIXES))
        if path and self.files.confirm_discard():
            self._session.inputs.open_report(path)


def _format_case_title(state: ViewerState) -> str:
    """Name the scan that the verdicts belong to."""
    case = state.case
    if case is None:
        return ""
    grid = case.scan.grid
    series = state.study.analysis.series if state.study else None
    facts = ["PET/CT"] if case.pet else []
    if series and series.number is not None:
        facts.append(_("series {}").format(series.number))
    facts.append(_("{} slices").format(grid.shape[grid.axial_axis]))
    return f"<b>{escape(case.name)}</b> &nbsp;{join_facts(facts)}"
