"""File dialogs, questions and error messages."""

from pathlib import Path

from EviGroundLib.errors import EviGroundError
from EviGroundLib.viewer.widgets.factory import Widget
from EviGroundLib.viewer.widgets.toolkit import _, qt


def choose_directory(parent: Widget, title: str) -> Path | None:
    return next(iter(_choose_paths(_create_dialog(parent, title, qt.QFileDialog.Directory))), None)


def choose_file(parent: Widget, title: str, patterns: str = "") -> Path | None:
    return next(iter(_choose_paths(_create_dialog(parent, title, qt.QFileDialog.ExistingFile, patterns))), None)


def choose_files(parent: Widget, title: str, patterns: str = "") -> list[Path]:
    return _choose_paths(_create_dialog(parent, title, qt.QFileDialog.ExistingFiles, patterns))


def choose_output_path(parent: Widget, title: str, suggestion: Path, patterns: str = "") -> Path | None:
    """Ask where to write a file or, if `suggestion` has no suffix, a directory."""
    dialog = _create_dialog(parent, title, qt.QFileDialog.AnyFile, patterns)
    dialog.setAcceptMode(qt.QFileDialog.AcceptSave)
    dialog.setOption(qt.QFileDialog.DontConfirmOverwrite, not suggestion.suffix)
    dialog.setDefaultSuffix(suggestion.suffix[1:])
    dialog.selectFile(str(suggestion))
    return next(iter(_choose_paths(dialog)), None)


def ask_confirmation(parent: Widget, question: str) -> bool:
    """Ask a question in plain text, with No as the default answer."""
    box = qt.QMessageBox(parent)
    box.setWindowTitle("EviGround")
    box.setIcon(qt.QMessageBox.Question)
    box.setTextFormat(qt.Qt.PlainText)
    box.setText(question)
    box.setStandardButtons(qt.QMessageBox.Yes | qt.QMessageBox.No)
    box.setDefaultButton(qt.QMessageBox.No)
    answer = box.exec()
    box.deleteLater()
    return bool(answer == qt.QMessageBox.Yes)


def format_error(error: Exception | None) -> str:
    if error is None:
        return ""
    if isinstance(error, EviGroundError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename or _('A file')}: {error.strerror}."
    return _("Something went wrong inside EviGround: {!r}").format(error)


def _create_dialog(parent: Widget, title: str, file_mode: object, patterns: str = "") -> Widget:
    dialog = qt.QFileDialog(parent, title)
    dialog.setFileMode(file_mode)
    if patterns:
        dialog.setNameFilters([f"({patterns})", "(*)"])
    return dialog


def _choose_paths(dialog: Widget) -> list[Path]:
    paths = [Path(name) for name in dialog.selectedFiles()] if dialog.exec() else []
    dialog.deleteLater()
    return paths
