"""The worklist's part of the panel."""

from collections.abc import Callable
from pathlib import Path

from EviGroundLib.study.summary import ReviewStatus
from EviGroundLib.viewer.controllers.worklist import ItemFilter
from EviGroundLib.viewer.session import ViewerSession
from EviGroundLib.viewer.widgets.dialogs import choose_output_path
from EviGroundLib.viewer.widgets.factory import (
    create_button,
    create_column,
    create_combo_box,
    create_icon_button,
    create_label,
    create_row,
    make_shrinkable,
    set_items,
)
from EviGroundLib.viewer.widgets.keys import KeyBindings
from EviGroundLib.viewer.widgets.rich_text import BADGES
from EviGroundLib.viewer.widgets.toolkit import _

_STATUS_LABELS = {
    ReviewStatus.NEW: _("not run"),
    ReviewStatus.READY: _("to review"),
    ReviewStatus.STARTED: _("started"),
    ReviewStatus.DONE: _("done ✓"),
    ReviewStatus.DAMAGED: _("damaged"),
}


def _create_verdict_filter(badge: str) -> ItemFilter:
    """Pass the cases with `badge`, and those that have not been run, which may have any."""
    return lambda item: badge in item.verdicts or item.status is ReviewStatus.NEW


_FILTERS: dict[str, ItemFilter] = {
    _("All cases"): lambda item: True,
    _("Not done"): lambda item: item.status is not ReviewStatus.DONE,
    **{word: _create_verdict_filter(badge) for badge, (_symbol, word, _color) in BADGES.items()},
}


class WorklistBox:
    def __init__(self, session: ViewerSession, keys: KeyBindings, confirm_discard: Callable[[], bool]) -> None:
        self._session = session
        self._worklist = session.worklist
        self._confirm_discard = confirm_discard
        self._listed_indices: list[int] = []
        self.cases = make_shrinkable(create_combo_box((), _("Case")))
        self.cases.activated.connect(lambda index: self._open_item(self._listed_indices[index]))
        self.previous_button = create_icon_button("◀", lambda: self._step(-1), _("Previous case (Page Up)"))
        self.next_button = create_icon_button("▶", lambda: self._step(1), _("Next case (Page Down)"))
        close_button = create_icon_button("✕", self._worklist.close, _("Close the worklist"))
        self.filter = create_combo_box(_FILTERS, _("Cases to show"))
        self.filter.currentIndexChanged.connect(lambda index: self._worklist.set_filter([*_FILTERS.values()][index]))
        self.done_count = create_label()
        self.csv_button = create_button(_("CSV…"), self._write_csv, _("Save the decisions on all cases"))
        self.widget = create_column(
            create_row(self.previous_button, self.cases, self.next_button, close_button, stretch_index=1),
            create_row(self.done_count, self.filter, self.csv_button, stretch_index=0),
        )
        keys.bind("PgUp", self.previous_button.click, lambda: bool(self._worklist.items))
        keys.bind("PgDown", self.next_button.click, lambda: bool(self._worklist.items))

    def refresh(self) -> None:
        worklist = self._worklist
        items = worklist.items
        self.widget.setVisible(bool(items))
        self.widget.setEnabled(self._session.state.job is None)
        indices = [index for index, item in enumerate(items) if worklist.item_filter(item) or index == worklist.index]
        self._listed_indices = indices
        set_items(self.cases, [f"{items[index].name} · {_STATUS_LABELS[items[index].status]}" for index in indices])
        self.cases.setCurrentIndex(-1 if worklist.index is None else indices.index(worklist.index))
        self.previous_button.setEnabled(worklist.find_neighbor(-1) is not None)
        self.next_button.setEnabled(worklist.find_neighbor(1) is not None)
        done_count = sum(item.status is ReviewStatus.DONE for item in items)
        self.done_count.setText(_("{} of {} done").format(done_count, len(items)))

    def _step(self, direction: int) -> None:
        self._open_item(self._worklist.find_neighbor(direction))

    def _open_item(self, index: int | None) -> None:
        if index is not None and self._confirm_discard():
            self._session.with_error_handling(self._worklist.open_item, index)()
        self.refresh()

    def _write_csv(self) -> None:
        path = choose_output_path(self.widget, _("Save the decisions"), Path("decisions.csv"), "*.csv")
        if path:
            self._worklist.write_csv(path)
