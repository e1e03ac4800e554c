"""The second model's part of the panel."""

from html import escape
from pathlib import Path

from EviGroundLib.errors import InputError
from EviGroundLib.study import is_study
from EviGroundLib.viewer.session import ViewerSession
from EviGroundLib.viewer.widgets.dialogs import choose_output_path
from EviGroundLib.viewer.widgets.factory import (
    create_button,
    create_column,
    create_icon_button,
    create_label,
    create_row,
)
from EviGroundLib.viewer.widgets.rich_text import format_badge
from EviGroundLib.viewer.widgets.toolkit import _, qt


class ModelComparisonBox:
    def __init__(self, session: ViewerSession) -> None:
        self._session = session
        self._comparison = session.model_comparison
        self.summary = create_label(is_rich=True)
        self.details = create_label(is_rich=True)
        self.details.setAlignment(qt.Qt.AlignTop)
        self.details.setMinimumHeight(3 * self.details.fontMetrics().lineSpacing())
        self.close_button = create_icon_button("✕", self._comparison.stop, _("End the comparison"))
        self.masks_checkbox = qt.QCheckBox(_("Show its masks"))
        self.masks_checkbox.clicked.connect(lambda: self._comparison.set_masks_shown(self.masks_checkbox.isChecked()))
        self.next_button = create_button(_("Next difference"), self._comparison.select_next_difference)
        save = session.with_error_handling(self._save)
        self.save_button = create_button(_("Save…"), save, _("Save its result as a study of its own"))
        self.widget = create_column(
            create_row(self.summary, self.close_button, stretch_index=0),
            self.details,
            create_row(self.masks_checkbox, self.next_button, self.save_button, stretch_index=0),
        )

    def refresh(self) -> None:
        comparison = self._comparison
        study = comparison.second_study
        self.widget.setVisible(study is not None)
        self.masks_checkbox.setChecked(comparison.shows_masks)
        if study is None:
            return
        self.widget.setEnabled(self._session.state.job is None)
        difference_count = len(comparison.list_differences())
        self.next_button.setEnabled(difference_count > 0)
        template = _("<b>{}</b> differs on {} of {} sentences.")
        summary = [template.format(escape(comparison.model_name), difference_count, len(study.sentences))]
        if study.unreported:
            summary.append(_("It sees {} unreported.").format(len(study.unreported)))
        self.summary.setText(" ".join(summary))
        findings = comparison.second_sentence.findings if comparison.second_sentence else ()
        details = [f"{format_badge(finding.verdict)} {escape(finding.reason)}" for finding in findings]
        dice = comparison.compute_dice()
        if dice is not None:
            details.append(_("Dice between the two models: {:.2f}.").format(dice))
        self.details.setText(" ".join(details))

    def _save(self) -> None:
        own_directory = self._session.autosave.directory
        suggestion = (own_directory.parent if own_directory else Path.home()) / "second-model"
        directory = choose_output_path(self.widget, _("Save its study as a folder"), suggestion)
        if directory and is_study(directory):
            raise InputError(f"{directory} holds a study already; choose a new folder.")
        if directory:
            self._comparison.save(directory)
