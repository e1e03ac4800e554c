"""The follow-up part of the panel: the prior scan, the interval changes, and what the guidelines imply."""

from collections import Counter
from collections.abc import Callable
from html import escape
from pathlib import Path

from EviGroundLib.core.candidates import Candidate, UptakeCandidate
from EviGroundLib.pipeline.guidelines import get_fleischner_recommendation, get_lung_rads_category
from EviGroundLib.pipeline.prior.changes import LesionChange, match_prior_lesions
from EviGroundLib.study.analysis import ScanAnalysis
from EviGroundLib.viewer.mrml.annotations import format_lengths
from EviGroundLib.viewer.session import ViewerSession
from EviGroundLib.viewer.widgets.dialogs import choose_directory, choose_file
from EviGroundLib.viewer.widgets.factory import (
    RichTextArea,
    Widget,
    create_column,
    create_expander,
    create_label,
    create_menu_button,
    create_row,
)
from EviGroundLib.viewer.widgets.rich_text import format_link, join_facts, join_paragraphs
from EviGroundLib.viewer.widgets.toolkit import _

_LINE_COUNT = 7


class FollowUpBox:
    def __init__(self, session: ViewerSession) -> None:
        self._session = session
        self._analysis: ScanAnalysis | None = None
        self._changes: list[LesionChange] = []
        self.summary = create_label()
        self.text_area = RichTextArea(_("Interval changes and guidelines"), _LINE_COUNT, self._show_change)
        actions = {
            _("A saved study or a DICOM folder…"): session.with_error_handling(self._choose_prior, choose_directory),
            _("A CT file…"): session.with_error_handling(self._choose_prior, choose_file),
        }
        self.prior_menu = create_menu_button(_("Prior"), actions)
        self.prior_menu.setToolTip(_("Compare with an earlier scan of the same patient"))
        self.expander = create_expander(_("Follow-up"), self.text_area.widget, is_expanded=False)
        heading = create_row(self.expander, self.summary, self.prior_menu, stretch_index=1)
        self.widget = create_column(heading, self.text_area.widget)

    def refresh(self) -> None:
        state = self._session.state
        analysis = state.study.analysis if state.study else None
        self.widget.setVisible(analysis is not None)
        self.prior_menu.setEnabled(state.job is None)
        if analysis is self._analysis:
            return
        self._analysis = analysis
        if analysis:
            self._changes = match_prior_lesions(analysis)
            self.summary.setText(_summarize(analysis, self._changes))
            lines = [_format_listed_change(index, change) for index, change in enumerate(self._changes)]
            self.text_area.set_html(join_paragraphs([*lines, *_format_guidelines(analysis)]), keep_position=True)

    def _choose_prior(self, choose: Callable[[Widget, str], Path | None]) -> None:
        path = choose(self.widget, _("Open the prior scan"))
        if path:
            self._session.prior.compare_with(path)

    def _show_change(self, index_text: str) -> None:
        self._session.prior.show_change(self._changes[int(index_text)])


def format_interval_change(analysis: ScanAnalysis, candidate_id: str | None) -> str:
    """Return a paragraph on the change of a lesion since the prior study, or nothing."""
    for change in match_prior_lesions(analysis) if candidate_id else ():
        if change.current and change.current.id == candidate_id:
            return f"<b>{escape(_('Since the prior: {}.').format(change.change))}</b> {_format_figures(change)}"
    return ""


def _summarize(analysis: ScanAnalysis, changes: list[LesionChange]) -> str:
    if analysis.prior is None:
        return ""
    counts = Counter(change.change for change in changes)
    return ", ".join(f"{count} {change}" for change, count in counts.items()) or _("No lesion in either scan")


def _format_listed_change(index: int, change: LesionChange) -> str:
    lesion = change.current or change.previous
    assert lesion
    location = lesion.location or (lesion.lobe.phrase if lesion.lobe else _("unlocated"))
    return f"{format_link(str(index), f'{change.change.capitalize()}, {location}')}: {_format_figures(change)}"


def _format_figures(change: LesionChange) -> str:
    lesions = [lesion for lesion in (change.previous, change.current) if lesion]
    facts = [" → ".join(map(_format_size, lesions))]
    uptakes = [f"{lesion.uptake.suv_max:.1f}" for lesion in lesions if isinstance(lesion, UptakeCandidate)]
    if uptakes:
        facts.append(f"SUVmax {' → '.join(uptakes)}")
    if change.volume_change_percent is not None:
        facts.append(_("volume {:+.0f}%").format(change.volume_change_percent))
    if change.interval_days:
        facts.append(_("in {} days").format(change.interval_days))
    if change.doubling_time_days:
        facts.append(_("doubling time {:.0f} days").format(change.doubling_time_days))
    return join_facts(facts)


def _format_size(lesion: Candidate) -> str:
    return format_lengths(lesion.measurements.long_axis_mm)


def _format_guidelines(analysis: ScanAnalysis) -> list[str]:
    fleischner = get_fleischner_recommendation(analysis)
    lung_rads = get_lung_rads_category(analysis)
    entries = []
    if fleischner:
        entries.append(("Fleischner 2017", fleischner.follow_up, fleischner.assumptions))
    if lung_rads:
        entries.append((f"Lung-RADS {lung_rads.category}", lung_rads.management, lung_rads.assumptions))
    if not entries:
        return [escape(_("No guideline is applied: that needs both lungs whole, on slices of 5 mm or less."))]
    return [
        f"<b>{title}:</b> {escape(advice)}. <i>{escape(_('Assumes {}.').format(assumptions))}</i>"
        for title, advice, assumptions in entries
    ]
