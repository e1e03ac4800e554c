"""The changes to Slicer's main window while the module is open."""

import qt
import slicer

from EviGroundLib.viewer.widgets.reading_tools import ReadingTools


class MainWindowLayout:
    """Makes room for the sentences: the reading tools move to a toolbar, and the Data Probe is collapsed."""

    def __init__(self, tools: ReadingTools) -> None:
        self._window = slicer.util.mainWindow()
        self._was_probe_collapsed: bool | None = None
        if self._window is None:
            return
        self._data_probe = slicer.util.findChild(self._window, "DataProbeCollapsibleWidget")
        self.toolbar = qt.QToolBar("EviGround")
        self.toolbar.setObjectName("EviGroundToolBar")
        tools.toggle_row.setSizePolicy(qt.QSizePolicy.Preferred, qt.QSizePolicy.Fixed)
        self.toolbar.addWidget(tools.toggle_row)
        self.toolbar.addWidget(tools.menu_row)
        self._window.addToolBarBreak()
        self._window.addToolBar(self.toolbar)
        self.toolbar.hide()

    def apply(self) -> None:
        if self._window and self._was_probe_collapsed is None:
            self._was_probe_collapsed = self._data_probe.property("collapsed")
            self._data_probe.setProperty("collapsed", True)
            self.toolbar.show()

    def restore(self) -> None:
        if self._window and self._was_probe_collapsed is not None:
            self._data_probe.setProperty("collapsed", self._was_probe_collapsed)
            self._was_probe_collapsed = None
            self.toolbar.hide()

    def close(self) -> None:
        self.restore()
        if self._window:
            self._window.removeToolBar(self.toolbar)
            self.toolbar.deleteLater()
