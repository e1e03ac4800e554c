"""Drives the real standalone window with mouse and key events, and reads its pixels."""

import time

import numpy as np
from PySide6.QtCore import QPoint, QPointF, Qt, QTimer
from PySide6.QtGui import QMouseEvent, QTextDocument, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLineEdit, QMessageBox
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkUnsignedCharArray

from EviGroundLib import open_study
from EviGroundLib.imaging.grid import lps_to_ras
from EviGroundLib.viewer.mrml.conversion import vtk_matrix_to_array
from EviGroundLib.viewer.mrml.layouts import THREE_PLANE_LAYOUT
from EviGroundLib.viewer.standalone.window import MainWindow

LEFT_BUTTON = Qt.MouseButton.LeftButton
NO_BUTTON = Qt.MouseButton.NoButton
NO_MODIFIER = Qt.KeyboardModifier.NoModifier
CONTROL = Qt.KeyboardModifier.ControlModifier
TIMEOUT_SECONDS = 200


def to_plain_text(html):
    document = QTextDocument()
    document.setHtml(html)
    return document.toPlainText()


class Reader:
    def __init__(self):
        self.window = MainWindow()
        self.window.show()
        self.window.activateWindow()
        QTest.qWaitForWindowActive(self.window)
        self.session = self.window.session
        self.state = self.session.state
        self.scene = self.session.scene
        self.panel = self.window.panel
        self.results = self.panel.results
        self.views = self.window.view_grid.views
        self.planes = [self.views[view] for view in THREE_PLANE_LAYOUT.views]
        self.axial = self.planes[0]

    def close(self):
        self.state.has_typed_report = False
        self.session.autosave.reset()
        self.window.close()

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert time.monotonic() < deadline
            QApplication.processEvents()
            time.sleep(0.002)
        QApplication.processEvents()

    def wait_for_job(self):
        self.wait_until(lambda: self.state.job is None)

    def wait_until_idle(self):
        self.wait_until(lambda: not self.session.jobs.is_busy)

    def load_saved_study(self):
        self.wait_until_idle()
        return open_study(self.session.autosave.directory)

    def open(self, *paths):
        self.window.open_paths(paths)
        self.wait_for_job()

    def press_button(self, button):
        QTest.mouseClick(button, LEFT_BUTTON)

    def run(self):
        self.press_button(self.panel.run_button)
        self.wait_for_job()

    def choose_menu_item(self, button, title_start):
        button.menu().aboutToShow.emit()
        next(action for action in button.menu().actions() if action.text().startswith(title_start)).trigger()

    def press_key(self, key, modifiers=NO_MODIFIER):
        QTest.keyClick(QApplication.focusWidget() or self.results.sentences, key, modifiers)

    def type_text(self, text):
        for character in text:
            self.press_key(Qt.Key.Key_Return if character == "\n" else character)

    def enter_sentence(self, text):
        self.results.entry.selectAll()
        QTest.keyClicks(self.results.entry, text)
        QTest.keyClick(self.results.entry, Qt.Key.Key_Return)

    def handle_next_dialog(self, handler):
        def poll():
            dialog = QApplication.activeModalWidget()
            if dialog is None:
                self.handle_next_dialog(handler)
                return
            QTimer.singleShot(5000, dialog, dialog.reject)  # so that a wrong handler fails instead of hanging
            handler(dialog)

        QTimer.singleShot(20, self.window, poll)

    def answer_next_question(self, is_yes):
        button = QMessageBox.StandardButton.Yes if is_yes else QMessageBox.StandardButton.No
        self.handle_next_dialog(lambda box: box.button(button).click())

    def restore_focus(self):
        """Activate the window after a dialog, as a window manager would."""
        self.window.activateWindow()
        QTest.qWaitForWindowActive(self.window)

    def choose_next_path(self, path):
        def enter_path(dialog):
            dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
            dialog.accept()

        self.handle_next_dialog(enter_path)

    def get_listed_items(self):
        sentences = self.results.sentences
        items = (sentences.item(index) for index in range(sentences.count()))
        return {item.data(Qt.ItemDataRole.AccessibleTextRole): item for item in items if item.flags()}

    def click_sentence(self, text):
        sentences = self.results.sentences
        item = self.get_listed_items()[text]
        sentences.scrollToItem(item)
        QTest.mouseClick(sentences.viewport(), LEFT_BUTTON, pos=sentences.visualItemRect(item).center())
        QApplication.processEvents()

    def click_text(self, browser, text):
        QApplication.processEvents()
        cursor = browser.document().find(text)
        cursor.setPosition(cursor.selectionStart() + 1)
        browser.setTextCursor(cursor)
        QTest.mouseClick(browser.viewport(), LEFT_BUTTON, pos=browser.cursorRect(cursor).center() + QPoint(2, 0))
        QApplication.processEvents()

    def get_details(self):
        return self.results.details.text_area.widget.toPlainText()

    def get_position(self):
        """Return the LPS point where the three slices cross."""
        origins = [vtk_matrix_to_array(view.node.GetSliceToRAS())[:3, 3] for view in self.planes]
        return np.array([-origins[2][0], -origins[1][1], origins[0][2]])

    def get_level_and_width(self):
        display = self.scene.nodes.get("CT").GetDisplayNode()
        return display.GetLevel(), display.GetWindow()

    def map_to_view(self, view, point_lps):
        point_xy = np.linalg.solve(vtk_matrix_to_array(view.node.GetXYToRAS()), [*lps_to_ras(point_lps), 1])
        x, y = point_xy[:2].round().astype(int)
        return QPoint(x, view.height() - 1 - y)

    def click_point(self, view, point_lps, modifiers=NO_MODIFIER):
        QTest.mouseClick(view, LEFT_BUTTON, modifiers, self.map_to_view(view, point_lps))
        self.wait_for_job()

    def drag(self, view, start_lps, end_lps):
        QTest.mousePress(view, LEFT_BUTTON, pos=self.map_to_view(view, start_lps))
        QTest.mouseMove(view, self.map_to_view(view, end_lps))
        QTest.mouseRelease(view, LEFT_BUTTON, pos=self.map_to_view(view, end_lps))

    def hover(self, view, point_lps, modifiers=NO_MODIFIER):
        position = QPointF(self.map_to_view(view, point_lps))
        event = QMouseEvent(QMouseEvent.Type.MouseMove, position, position, NO_BUTTON, NO_BUTTON, modifiers)
        QApplication.sendEvent(view, event)

    def turn_wheel(self, view, notch_count, position=None, modifiers=NO_MODIFIER):
        position = QPointF(position or view.rect().center())
        angle = QPoint(0, 120 * notch_count)
        phase = Qt.ScrollPhase.NoScrollPhase
        QApplication.sendEvent(
            view, QWheelEvent(position, position, QPoint(), angle, NO_BUTTON, modifiers, phase, False)
        )

    def read_corner_text(self, view, name):
        view.repaint()
        return view.corner_text.actors[name].GetInput()

    def read_pixels(self, view, point_lps, radius_pixels=0):
        """Return the RGB values of the square around a point, one row for each pixel."""
        view.repaint()
        point = self.map_to_view(view, point_lps)
        x = point.x()
        y = view.height() - 1 - point.y()
        pixels = vtkUnsignedCharArray()
        corners = x - radius_pixels, y - radius_pixels, x + radius_pixels, y + radius_pixels
        view.GetRenderWindow().GetPixelData(*corners, 1, pixels, 0)
        return vtk_to_numpy(pixels).astype(int)

    def read_color(self, view, point_lps):
        return _name_color(*self.read_pixels(view, point_lps)[0])

    def read_colors_near(self, view, point_lps, radius_pixels=3):
        return {_name_color(*pixel) for pixel in self.read_pixels(view, point_lps, radius_pixels)}


def _name_color(red, green, blue):
    spread = max(red, green, blue) - min(red, green, blue)
    if spread < 10:
        return "gray"
    high_channels = tuple(value > min(red, green, blue) + spread * 0.6 for value in (red, green, blue))
    names = {(1, 0, 0): "red", (0, 1, 0): "green", (0, 0, 1): "blue", (1, 1, 0): "yellow", (0, 1, 1): "cyan"}
    return names.get(high_channels, "magenta")
