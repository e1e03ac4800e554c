"""Creates the plain widgets of the panel."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from EviGroundLib.viewer.widgets.toolkit import qt

Widget = Any
Action = Callable[[], object]
MenuActions = Mapping[str, Action]
ERROR_RGB = "220, 70, 70"
WARNING_RGB = "230, 160, 0"
PROMPT_RGB = "60, 130, 240"
_ICON_BUTTON_WIDTH = 30


def create_button(text: str, action: Action, tooltip: str = "") -> Widget:
    button = qt.QPushButton(text)
    button.setToolTip(tooltip)
    button.clicked.connect(lambda: action())
    return button


def create_icon_button(symbol: str, action: Action, tooltip: str) -> Widget:
    button = create_button(symbol, action, tooltip)
    button.setAccessibleName(tooltip)
    button.setFixedWidth(_ICON_BUTTON_WIDTH)
    return button


def create_toggle(text: str, on_toggled: Callable[[bool], object], tooltip: str) -> Widget:
    """Create a checkable button that leaves the keyboard focus where it is."""
    button = qt.QToolButton()
    button.setText(text)
    button.setToolTip(tooltip)
    button.setCheckable(True)
    button.setFocusPolicy(qt.Qt.TabFocus)
    button.clicked.connect(lambda: on_toggled(button.isChecked()))
    return button


def create_menu_button(text: str, actions: MenuActions | Callable[[], MenuActions]) -> Widget:
    """Create a button with a menu. If `actions` is a function, it is called each time that the menu opens."""
    button = qt.QPushButton(text)
    menu = qt.QMenu(button)

    def add_action(title: str, action: Action) -> None:
        menu.addAction(title).triggered.connect(lambda: action())

    def fill_menu() -> None:
        menu.clear()
        for title, action in (actions() if callable(actions) else actions).items():
            add_action(title, action)

    if callable(actions):
        menu.aboutToShow.connect(fill_menu)
    else:
        fill_menu()
    button.setMenu(menu)
    return button


def create_combo_box(items: Iterable[str], accessible_name: str) -> Widget:
    box = qt.QComboBox()
    box.addItems(list(items))
    box.setAccessibleName(accessible_name)
    return box


def set_items(box: Widget, items: list[str]) -> None:
    """Replace the items of a combo box, unless it has these already."""
    if items != [box.itemText(index) for index in range(box.property("count"))]:
        box.clear()
        box.addItems(items)


def create_expander(title: str, body: Widget, is_expanded: bool) -> Widget:
    """Create a heading that shows and hides `body`."""
    button = qt.QToolButton()

    def set_expanded(is_checked: bool) -> None:
        button.setArrowType(qt.Qt.DownArrow if is_checked else qt.Qt.RightArrow)
        body.setHidden(not is_checked)

    button.setText(title)
    button.setToolButtonStyle(qt.Qt.ToolButtonTextBesideIcon)
    button.setStyleSheet("QToolButton { border: 0; background: transparent; font-weight: 600 }")
    button.setCheckable(True)
    button.setChecked(is_expanded)
    button.setArrowType(qt.Qt.DownArrow if is_expanded else qt.Qt.RightArrow)
    if not is_expanded:
        body.hide()
    button.toggled.connect(set_expanded)
    return button


def make_shrinkable(widget: Widget) -> Widget:
    """Keep a long text in `widget` from widening the panel."""
    widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
    return widget


def make_flexible(widget: Widget, minimum_height: int) -> Widget:
    """Let `widget` take the height that is left. Slicer's dock would otherwise scroll to give it its preferred one."""
    widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Ignored)
    widget.setMinimumHeight(minimum_height)
    return widget


def create_label(text: str = "", is_rich: bool = False, style: str = "") -> Widget:
    """Create a label that wraps and never widens the panel. Unless `is_rich`, markup in its text is shown as text."""
    label = qt.QLabel()
    label.setTextFormat(qt.Qt.RichText if is_rich else qt.Qt.PlainText)
    label.setWordWrap(True)
    label.setMinimumWidth(1)
    label.setStyleSheet(style)
    label.setText(text)
    return label


def create_banner(rgb: str) -> Widget:
    """Create a tinted label that is legible on any theme. `rgb` is "red, green, blue"."""
    banner = create_label(style=f"background: rgba({rgb}, 40); border-left: 3px solid rgb({rgb}); padding: 5px")
    banner.setTextInteractionFlags(qt.Qt.TextSelectableByMouse)
    return banner


def show_text(label: Widget, text: str) -> None:
    """Set the text of `label`, and hide it if that is empty."""
    label.setText(text)
    label.setVisible(bool(text))


class RichTextArea:
    """Rich text that scrolls if it is longer than `line_count` lines. Its links are `#target`."""

    def __init__(self, accessible_name: str, line_count: int, on_link: Callable[[str], object]) -> None:
        self.html = ""
        self.widget = qt.QTextBrowser()
        self.widget.setAccessibleName(accessible_name)
        self.widget.setOpenLinks(False)
        self.widget.setFocusPolicy(qt.Qt.TabFocus)
        self.widget.setFixedHeight(line_count * self.widget.fontMetrics().lineSpacing() + 14)
        self.widget.anchorClicked.connect(lambda url: on_link(url.fragment()))

    def allow_growth(self) -> None:
        """Let it grow to twice its height where there is room."""
        height = self.widget.property("minimumHeight")
        make_flexible(self.widget, height).setMaximumHeight(2 * height)

    def set_html(self, html: str, keep_position: bool = False) -> None:
        if html == self.html:
            return
        self.html = html
        scroll_bar = self.widget.verticalScrollBar()
        position = scroll_bar.property("value")
        self.widget.setHtml(html)
        scroll_bar.setValue(position if keep_position else 0)


def create_row(*widgets: Widget, stretch_index: int | None = None) -> Widget:
    return _create_box(qt.QHBoxLayout, widgets, stretch_index)


def create_column(*widgets: Widget, stretch_index: int | None = None) -> Widget:
    return _create_box(qt.QVBoxLayout, widgets, stretch_index)


def _create_box(layout_class: Any, widgets: tuple[Widget, ...], stretch_index: int | None) -> Widget:
    box = qt.QWidget()
    layout = layout_class(box)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(5)
    for index, widget in enumerate(widgets):
        layout.addWidget(widget, int(index == stretch_index))
    return box
