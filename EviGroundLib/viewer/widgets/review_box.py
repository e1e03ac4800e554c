"""The reviewer's part of the panel. Its keys work only while it is open, so that no reader edits by accident."""

from functools import partial
from typing import Protocol

from EviGroundLib.imaging import Mask
from EviGroundLib.imaging.measure import measure_long_axis_mm
from EviGroundLib.study import Decision, Review
from EviGroundLib.study.history import SOFTWARE_AUTHOR
from EviGroundLib.viewer.controllers.clicks import ClickTool
from EviGroundLib.viewer.controllers.drawing import InitialMask
from EviGroundLib.viewer.mrml.annotations import format_lengths
from EviGroundLib.viewer.session import ViewerSession
from EviGroundLib.viewer.widgets.dialogs import ask_confirmation
from EviGroundLib.viewer.widgets.factory import (
    Action,
    Widget,
    create_button,
    create_column,
    create_expander,
    create_icon_button,
    create_label,
    create_menu_button,
    create_row,
    make_shrinkable,
    set_items,
)
from EviGroundLib.viewer.widgets.keys import KeyBindings
from EviGroundLib.viewer.widgets.results import ResultsBox
from EviGroundLib.viewer.widgets.rich_text import DECISION_LABELS
from EviGroundLib.viewer.widgets.toolkit import _, qt

REVIEWER_SETTING = "EviGround/Reviewer"
_DECISION_KEYS = {Decision.CORRECT: "C", Decision.WRONG: "W", Decision.UNSURE: "U"}
_BRUSH_STEP = 1.25


class MaskEditor(Protocol):
    """The host's tools for the scene's canvas. They call `ViewerSession.commit_stroke` after each stroke."""

    widget: Widget

    def set_active(self, is_active: bool) -> None: ...
    def select_brush(self, erases: bool) -> None: ...
    def resize_brush(self, factor: float) -> None: ...


class ReviewBox:
    def __init__(self, session: ViewerSession, editor: MaskEditor, results: ResultsBox, keys: KeyBindings) -> None:
        self._session = session
        self._state = session.state
        self._editor = editor
        self._results = results
        self._shown_review: Review | None = None  # whose comment is in the entry
        self._measured_mask: Mask | None = None
        self._is_editor_active = False
        guard = session.with_error_handling

        self.decision_buttons = {}
        for decision, key in _DECISION_KEYS.items():
            toggle = guard(session.review.toggle_decision, decision)
            self.decision_buttons[decision] = create_button(" ".join(DECISION_LABELS[decision]), toggle, f"({key})")
            self.decision_buttons[decision].setCheckable(True)
        self.undo_button = create_icon_button("↶", guard(session.studies.undo), _("Undo (Ctrl+Z)"))
        self.redo_button = create_icon_button("↷", guard(session.studies.redo), _("Redo (Ctrl+Y)"))

        self.comment = qt.QLineEdit()
        self.comment.setPlaceholderText(_("Comment (M)"))
        self.comment.editingFinished.connect(self._commit_comment)
        self.comment.returnPressed.connect(results.focus_sentences)
        self.reviewer = qt.QLineEdit(str(qt.QSettings("EviGround").value(REVIEWER_SETTING) or self._state.reviewer))
        self.reviewer.setToolTip(_("Your name, as the study records it"))
        self.reviewer.setMaximumWidth(100)
        self.reviewer.editingFinished.connect(self._set_reviewer)
        self._state.reviewer = self.reviewer.property("text")

        self.reference_box = make_shrinkable(qt.QComboBox())
        self.reference_box.setToolTip(_("The reference of this finding (L)"))
        self.reference_box.activated.connect(self._assign_reference)
        self._drawing_actions = {
            "P": (_("From the prediction"), guard(self._start_drawing, InitialMask.PREDICTION)),
            "R": (_("From the reference"), guard(session.drawing.start, InitialMask.REFERENCE)),
            "Q": (_("From a click"), guard(self._start_clicking)),
            "N": (_("From nothing"), guard(self._start_drawing, InitialMask.EMPTY)),
        }
        menu_actions = {f"{title}\t{key}": action for key, (title, action) in self._drawing_actions.items()}
        self.draw_menu = create_menu_button(_("Draw"), menu_actions)
        self.done_button = create_button(_("Done"), guard(session.drawing.stop), _("Stop drawing (Esc)"))
        self.missed_button = create_button(
            _("Add missed"), self._add_missed, _("Describe a missed finding, then draw it (A)")
        )
        self.mask_size = create_label()
        editor.widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)  # it must not widen the panel

        self.body = create_column(
            create_row(*self.decision_buttons.values(), self.undo_button, self.redo_button),
            create_row(self.comment, self.reviewer, stretch_index=0),
            create_row(self.reference_box, self.draw_menu, self.done_button, self.missed_button, stretch_index=0),
            editor.widget,
        )
        self.expander = create_expander(_("Review"), self.body, is_expanded=False)
        self.expander.toggled.connect(lambda is_expanded: session.drawing.stop())
        self.widget = create_column(create_row(self.expander, self.mask_size, stretch_index=1), self.body)
        self._state.input_committers.append(self._commit_comment)
        self._bind_keys(keys)

    def refresh(self) -> None:
        state = self._state
        self.widget.setVisible(state.study is not None)
        self.body.setEnabled(state.job is None)
        review = state.study.get_review(state.sentence) if state.study and state.sentence else None
        for decision, button in self.decision_buttons.items():
            button.setChecked(review is not None and review.decision is decision)
        if review != self._shown_review:
            self._shown_review = review
            self.comment.setText(review.comment if review else "")
        self.undo_button.setEnabled(bool(self._session.studies.undo_stack))
        self.redo_button.setEnabled(bool(self._session.studies.redo_stack))
        self._refresh_reference()
        self._refresh_editor()

    def _refresh_reference(self) -> None:
        study = self._state.study
        finding = self._state.finding
        references = study.references if study else ()
        set_items(self.reference_box, [_("No reference"), *(f"{item.id} {item.name}" for item in references)])
        assigned_id = finding.reference.id if finding and finding.reference else None
        self.reference_box.setCurrentIndex(self._list_reference_ids().index(assigned_id))
        self.reference_box.setEnabled(finding is not None)
        self.draw_menu.setEnabled(finding is not None)
        mask = study.get_reference_mask(finding) if study and finding and self.expander.isChecked() else None
        if mask is not self._measured_mask:
            self._measured_mask = mask
            self.mask_size.setText(_format_mask_size(mask) if mask and mask.voxel_count else "")

    def _refresh_editor(self) -> None:
        is_drawing = self._session.drawing.is_active
        self.done_button.setVisible(is_drawing)
        self.missed_button.setVisible(not is_drawing)
        self._editor.widget.setVisible(is_drawing)
        if is_drawing != self._is_editor_active:
            self._is_editor_active = is_drawing
            self._editor.set_active(is_drawing)

    def _bind_keys(self, keys: KeyBindings) -> None:
        guard = self._session.with_error_handling
        actions: dict[str, Action] = {
            **{key: self.decision_buttons[decision].click for decision, key in _DECISION_KEYS.items()},
            **{key: action for key, (_title, action) in self._drawing_actions.items()},
            "M": self.comment.setFocus,
            "L": self._assign_next_reference,
            "A": self._add_missed,
            "B": guard(self._select_brush, False),
            "E": guard(self._select_brush, True),
        }
        for key, action in actions.items():
            keys.bind(key, action, self._accepts_keys)
        for key, factor in (("[", 1 / _BRUSH_STEP), ("]", _BRUSH_STEP)):
            keys.bind(key, partial(self._editor.resize_brush, factor), lambda: self._session.drawing.is_active)
        for key, button in (
            ("Ctrl+Z", self.undo_button),
            ("Ctrl+Y", self.redo_button),
            ("Ctrl+Shift+Z", self.redo_button),
        ):
            keys.bind(key, button.click, lambda: self._state.study is not None)

    def _accepts_keys(self) -> bool:
        return self.expander.isChecked() and self._state.study is not None and self._state.job is None

    def _commit_comment(self) -> None:
        review = self._shown_review
        text = self.comment.property("text").strip()
        is_selected = (
            review is not None and self._state.sentence is not None and self._state.sentence.id == review.sentence_id
        )
        if review and is_selected and text != review.comment:
            self._shown_review = None  # the edit commits pending input itself, and must not find this again
            self._session.review.set_comment(text)

    def _confirm_replacement(self) -> bool:
        reference = self._session.drawing.find_replaced_reference()
        if reference is None:
            return True
        question = _(
            "This finding has the reference “{}”. Replace its mask?\n\nTo correct it instead, answer No and press R."
        )
        return ask_confirmation(self.widget, question.format(reference.name))

    def _start_drawing(self, initial_mask: InitialMask) -> None:
        if self._confirm_replacement():
            self._session.drawing.start(initial_mask)

    def _start_clicking(self) -> None:
        if self._confirm_replacement():
            self._session.clicks.start(ClickTool.REFERENCE)

    def _select_brush(self, erases: bool) -> None:
        drawing = self._session.drawing
        if not drawing.is_active:
            drawing.start(InitialMask.REFERENCE)
        if drawing.is_active:
            self._editor.select_brush(erases)

    def _list_reference_ids(self) -> list[str | None]:
        return [None, *(reference.id for reference in (self._state.study.references if self._state.study else ()))]

    def _assign_reference(self, index: int) -> None:
        self._session.with_error_handling(self._session.review.assign_reference, self._list_reference_ids()[index])()

    def _assign_next_reference(self) -> None:
        self._assign_reference((self.reference_box.property("currentIndex") + 1) % len(self._list_reference_ids()))

    def _add_missed(self) -> None:
        self._results.ask_for_sentence(
            _("Describe the missed finding"), partial(self._start_drawing, InitialMask.EMPTY)
        )

    def _set_reviewer(self) -> None:
        name = self.reviewer.property("text").strip()
        if name and name != SOFTWARE_AUTHOR:
            self._state.reviewer = name
            qt.QSettings("EviGround").setValue(REVIEWER_SETTING, name)
        self.reviewer.setText(self._state.reviewer)


def _format_mask_size(mask: Mask) -> str:
    return _("Reference: {}, {:.3g} ml").format(format_lengths(measure_long_axis_mm(mask)), mask.volume_ml)
