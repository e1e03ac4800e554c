"""The dark theme of the standalone window, which suits a reading room."""

from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication

_Role = QPalette.ColorRole
_COLORS = {
    _Role.Base: "#191b1f",
    _Role.AlternateBase: "#202328",
    _Role.Text: "#e4e6ea",
    _Role.WindowText: "#e4e6ea",
    _Role.ButtonText: "#e4e6ea",
    _Role.PlaceholderText: "#8c919b",
    _Role.Highlight: "#3c82f0",
    _Role.HighlightedText: "#ffffff",
    _Role.Link: "#78b4ff",
}
_STYLE = """
QToolBar { border: 0; padding: 4px; spacing: 12px; }
QToolBar QToolButton { padding: 3px 9px; }
QToolButton:checked, QPushButton:checked { background: #2f5fae; }
QCheckBox::indicator:unchecked { border: 1px solid #8c919b; background: #191b1f; }
"""


def apply_theme(application: QApplication) -> None:
    application.setStyle("Fusion")
    palette = QPalette(QColor("#363a42"), QColor("#25282e"))
    for role, color in _COLORS.items():
        palette.setColor(role, QColor(color))
    for role in (_Role.Text, _Role.WindowText, _Role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, role, QColor("#747983"))
    application.setPalette(palette)
    application.setStyleSheet(_STYLE)
