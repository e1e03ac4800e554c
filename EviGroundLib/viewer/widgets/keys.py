"""The keyboard shortcuts of the panel."""

from collections.abc import Callable

from EviGroundLib.viewer.widgets.factory import Action, Widget
from EviGroundLib.viewer.widgets.toolkit import qt

# Slicer's slice views use these themselves: previous slice, reset the view, previous and next volume, cancel.
SLICE_VIEW_KEYS = ("B", "R", "[", "]", "Esc")


class KeyBindings:
    """Shortcuts that work anywhere in the window while the panel is visible, without taking a slice view's keys."""

    def __init__(self, panel: Widget) -> None:
        self._panel = panel
        self._shortcuts: dict[str, tuple[Widget, Callable[[], bool]]] = {}

    def bind(self, key: str, action: Action, is_enabled: Callable[[], bool]) -> None:
        shortcut = qt.QShortcut(qt.QKeySequence(key), self._panel)
        shortcut.activated.connect(lambda: action())
        self._shortcuts[key] = shortcut, is_enabled

    def refresh(self, has_active_tool: bool) -> None:
        """Update the shortcuts. Those of `SLICE_VIEW_KEYS` need the focus in the panel, unless a tool is active."""
        for key, (shortcut, is_enabled) in self._shortcuts.items():
            shortcut.setEnabled(is_enabled())
            if key in SLICE_VIEW_KEYS:
                shortcut.setContext(qt.Qt.WindowShortcut if has_active_tool else qt.Qt.WidgetWithChildrenShortcut)
