"""The list of sentences, with their badges and highlights."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from html import escape
from typing import Any

from EviGroundLib.core.verdicts import VerifiedSentence
from EviGroundLib.study import Review, Study
from EviGroundLib.study.summary import UNREPORTED
from EviGroundLib.viewer.controllers.navigation import NavigationController
from EviGroundLib.viewer.widgets.factory import Widget, create_label, make_flexible
from EviGroundLib.viewer.widgets.rich_text import format_sentence, list_badges
from EviGroundLib.viewer.widgets.toolkit import _, qt

_STYLE = """
QListWidget { outline: 0; }
QListWidget::item { border-bottom: 1px solid rgba(128, 128, 128, 50); }
QListWidget::item:selected { background: rgba(60, 130, 240, 55); border: 1px solid rgb(60, 130, 240); }
"""
_HEADING_STYLE = "color: rgb(140, 145, 155); font-weight: 600"
_LABEL_MARGIN = 5
_MINIMUM_HEIGHT = 110
_ESTIMATED_ROW_HEIGHT = 42
_BORDER_PIXELS = 2


@dataclass(frozen=True)
class _Row:
    """A sentence, or without `sentence` the heading of a section."""

    text: str
    sentence_index: int | None = None
    sentence: VerifiedSentence | None = None
    badges: tuple[str, ...] = ()
    review: Review | None = None


class SentenceList(qt.QListWidget):
    """Up and down move between sentences, left and right between the targets of one.

    Rich text is slow to lay out, so a row gets its label and its exact height only when it comes into view.
    """

    def __init__(self, navigation: NavigationController, on_edit: Callable[[], None]) -> None:
        qt.QListWidget.__init__(self)
        self._navigation = navigation
        self._on_edit = on_edit
        self._rows: list[_Row] = []
        self._labels: dict[int, Widget] = {}
        self._current_rows: set[int] = set()  # whose label and height are up to date
        self._is_updating = False
        self.setStyleSheet(_STYLE)
        self.setAccessibleName(_("Sentences"))
        self.setHorizontalScrollBarPolicy(qt.Qt.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(qt.Qt.ScrollBarAlwaysOn)  # or its appearance would lay out every row again
        self.setVerticalScrollMode(qt.QAbstractItemView.ScrollPerPixel)
        make_flexible(self, _MINIMUM_HEIGHT)
        self.currentRowChanged.connect(self._on_current_row_changed)
        self.itemDoubleClicked.connect(lambda item: on_edit())
        self.verticalScrollBar().valueChanged.connect(lambda value: self._update_visible_rows())

    def show_study(self, study: Study | None, shown_badges: Collection[str] | None) -> None:
        """List the sentences that have one of `shown_badges`, or with None all of them."""
        rows = _build_rows(study, shown_badges) if study else []
        old_rows = self._rows
        self._is_updating = True
        self._rows = rows
        self._labels = {index: label for index, label in self._labels.items() if index < len(rows)}
        self._current_rows = {index for index in self._current_rows if rows[index : index + 1] == [old_rows[index]]}
        self.model().removeRows(len(rows), max(len(old_rows) - len(rows), 0))
        for index, row in enumerate(rows):
            if index >= len(old_rows):
                self.addItem(_create_item(row))
            elif (row.text, row.sentence is None) != (old_rows[index].text, old_rows[index].sentence is None):
                _describe_item(self.item(index), row)
        self._is_updating = False
        self._update_visible_rows()

    def select_sentence(self, sentence_index: int | None) -> None:
        """Highlight a sentence, and if that is a change scroll so that all of it is visible."""
        indices = [row.sentence_index for row in self._rows]
        row_index = indices.index(sentence_index) if sentence_index is not None and sentence_index in indices else -1
        if row_index == self.property("currentRow"):
            return
        self._is_updating = True
        self.setCurrentRow(row_index)
        self._is_updating = False
        self.reveal_selection()

    def reveal_selection(self) -> None:
        row_index = self.property("currentRow")
        if row_index < 0:
            self._update_visible_rows()
            return
        self._update_row(row_index)
        self.setMinimumHeight(max(_MINIMUM_HEIGHT, self.item(row_index).sizeHint().height() + 2 * _BORDER_PIXELS))
        has_changed = True
        while has_changed:  # rows that come into view change their height, which moves the selection
            self._is_updating = True
            self.doItemsLayout()
            self.scrollToItem(self.item(row_index))
            self._is_updating = False
            has_changed = self._update_visible_rows()

    def keyPressEvent(self, event: Any) -> None:
        if event.key() in (qt.Qt.Key_Left, qt.Qt.Key_Right):
            self._navigation.step_target(1 if event.key() == qt.Qt.Key_Right else -1)
        elif event.key() in (qt.Qt.Key_F2, qt.Qt.Key_Return):
            self._on_edit()
        else:
            qt.QListWidget.keyPressEvent(self, event)

    def mousePressEvent(self, event: Any) -> None:
        """Return to the target on a click on the selected sentence, after the reader has scrolled away."""
        previous_row = self.property("currentRow")
        qt.QListWidget.mousePressEvent(self, event)
        if self.property("currentRow") == previous_row:
            self._navigation.return_to_target()

    def resizeEvent(self, event: Any) -> None:
        if event.size().width() != event.oldSize().width():
            self._current_rows.clear()
        if not self._is_updating:
            self.reveal_selection()

    def showEvent(self, event: Any) -> None:
        self.reveal_selection()

    def _on_current_row_changed(self, row_index: int) -> None:
        if not self._is_updating and row_index >= 0:
            self._navigation.select_sentence(self._rows[row_index].sentence_index)
            self.reveal_selection()

    def _update_visible_rows(self) -> bool:
        """Bring the rows in view up to date, and return whether any was not."""
        if self._is_updating or not self._rows or not self.isVisible():
            return False
        self._is_updating = True
        has_changed = False
        top = -self.verticalScrollBar().property("value")
        viewport_height = self.viewport().property("height")
        for row_index in range(len(self._rows)):
            if top > viewport_height:
                break
            if top + self.item(row_index).sizeHint().height() > 0:
                has_changed |= self._update_row(row_index)
            top += self.item(row_index).sizeHint().height()
        if has_changed:
            self.doItemsLayout()
        self._is_updating = False
        return has_changed

    def _update_row(self, row_index: int) -> bool:
        if row_index in self._current_rows:
            return False
        self._current_rows.add(row_index)
        row = self._rows[row_index]
        if row_index not in self._labels:
            self._labels[row_index] = create_label(is_rich=True)
            self._labels[row_index].setMargin(_LABEL_MARGIN)
            self._labels[row_index].setAttribute(qt.Qt.WA_TransparentForMouseEvents)
            self.setItemWidget(self.item(row_index), self._labels[row_index])
        label = self._labels[row_index]
        label.setText(_format_row(row))
        height = label.heightForWidth(self.viewport().property("width") - _BORDER_PIXELS) + _BORDER_PIXELS
        self.item(row_index).setSizeHint(qt.QSize(1, height))
        return True


def _build_rows(study: Study, shown_badges: Collection[str] | None) -> list[_Row]:
    rows = []
    previous_section = None
    for index, sentence in enumerate(study.all_sentences):
        badges = tuple(list_badges(study, index))
        if shown_badges is not None and set(badges).isdisjoint(shown_badges):
            continue
        section = _("Not in the report") if UNREPORTED in badges else sentence.section
        if section and section != previous_section:
            rows.append(_Row(section.upper()))
        previous_section = section
        rows.append(_Row(sentence.text, index, sentence, badges, study.get_review(sentence)))
    return rows


def _format_row(row: _Row) -> str:
    if row.sentence and row.review:
        return format_sentence(row.sentence, row.badges, row.review)
    return f'<span style="{_HEADING_STYLE}">{escape(row.text)}</span>'


def _create_item(row: _Row) -> Any:
    item = qt.QListWidgetItem()
    item.setSizeHint(qt.QSize(1, _ESTIMATED_ROW_HEIGHT))
    _describe_item(item, row)
    return item


def _describe_item(item: Any, row: _Row) -> None:
    item.setData(qt.Qt.AccessibleTextRole, row.text)
    item.setFlags(qt.Qt.ItemIsSelectable | qt.Qt.ItemIsEnabled if row.sentence else qt.Qt.NoItemFlags)
