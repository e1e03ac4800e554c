"""Drives the module's panel and the slice views as a user would."""

import os
import sys
import tempfile
import time
import unittest
from dataclasses import replace
from pathlib import Path
from unittest import mock

import ctk
import numpy as np
import qt
import slicer

from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.resources import SAMPLE_CT
from EviGroundSlicer import installer

MASS_CENTER_RAS = (-56, -85, -117.5)  # of the radiologists' segmentation
MASS_SENTENCE = "mass lies in the left lower lobe"
EFFUSION_SENTENCE = "effusion layers in the right"
WRONG_SIDE_SENTENCE = "mass in the right lower lobe"
TIMEOUT_SECONDS = 900


class SlicerTestCase(unittest.TestCase):
    """Fails on any uncaught exception, and on any error in the application's log."""

    sample_result = None

    def setUp(self):
        self.errors = []
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(mock.patch.dict(os.environ, EVIGROUND_STUDIES=str(self.directory / "home")))
        self.enterContext(mock.patch.object(installer, "get_worker_python", lambda: os.getenv("EVIGROUND_PYTHON", "")))
        self.enterContext(mock.patch.object(sys, "excepthook", lambda *info: self.errors.append(info[1])))
        slicer.mrmlScene.Clear()
        slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
        slicer.util.selectModule("EviGround")
        self.attach_to_module()
        self.panel.review.expander.setChecked(False)
        self.wait_until_idle()  # under CTest, the result of the previous test is logged as an error
        self.log = slicer.app.errorLogModel()
        self.log.entryAdded.connect(self.on_log_entry)

    def tearDown(self):
        slicer.mrmlScene.Clear()
        self.wait_until_idle()
        self.log.entryAdded.disconnect(self.on_log_entry)
        self.assertEqual(self.errors, [])

    def on_log_entry(self, level):
        if level in (ctk.ctkErrorLogLevel.Error, ctk.ctkErrorLogLevel.Critical):
            self.errors.append(self.log.logEntryDescription(self.log.logEntryCount() - 1))

    def attach_to_module(self):
        self.workspace = slicer.modules.EviGroundWidget.workspace
        self.panel = self.workspace.panel
        self.selectors = self.workspace.inputs.selectors
        self.logic = self.workspace.logic
        self.session = self.logic.session
        self.state = self.logic.state
        self.nodes = self.logic.nodes

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        slicer.app.processEvents()
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            slicer.app.processEvents()
            time.sleep(0.02)
        slicer.app.processEvents()

    def wait_until_idle(self):
        self.wait_until(lambda: not self.session.jobs.is_busy)

    def press_run(self):
        self.panel.run_button.click()
        self.wait_until_idle()
        self.assertIsNone(self.state.error)

    def load_sample(self):
        self.panel.files.sample_button.click()
        self.wait_until_idle()

    def open_sample_study(self):
        """Show the sample's study. The models run once for all tests that only need their result."""
        if SlicerTestCase.sample_result is None:
            self.load_sample()
            self.press_run()
            SlicerTestCase.sample_result = self.state.case, self.state.study
            slicer.mrmlScene.Clear()
        case, study = SlicerTestCase.sample_result
        self.session.studies.open_case(replace(case, ct_node=None, reference_node=None), study)
        self.wait_until_idle()

    def find_sentence(self, text):
        return next(sentence for sentence in self.state.sentences if text in sentence.text)

    def get_verdict(self, text):
        return self.find_sentence(text).findings[0].verdict

    def click_sentence(self, text):
        sentence_list = self.panel.results.sentences
        row_sentences = [row.sentence for row in sentence_list._rows]
        item = sentence_list.item(row_sentences.index(self.find_sentence(text)))
        sentence_list.scrollToItem(item)
        position = qt.QPointF(sentence_list.visualItemRect(item).center())
        for event_type in (qt.QEvent.MouseButtonPress, qt.QEvent.MouseButtonRelease):
            event = qt.QMouseEvent(event_type, position, qt.Qt.LeftButton, qt.Qt.LeftButton, qt.Qt.NoModifier)
            slicer.app.sendEvent(sentence_list.viewport(), event)
        slicer.app.processEvents()
        self.assertIn(text, self.state.sentence.text)

    def press_key(self, key):
        slicer.app.sendEvent(self.panel.results.sentences, qt.QKeyEvent(qt.QEvent.KeyPress, key, qt.Qt.NoModifier))

    def drag_in_axial_view(self, start_offset_mm, end_offset_mm):
        """Drag with the left button between two offsets from the slice position. No timer has run on return."""
        self.wait_until_idle()
        view = slicer.app.layoutManager().sliceWidget("Red").sliceView()
        start = convert_ras_to_xy(view, get_slice_position() + start_offset_mm)
        end = convert_ras_to_xy(view, get_slice_position() + end_offset_mm)
        for event_type, (x, y), button, buttons in (
            (qt.QEvent.MouseMove, start, qt.Qt.NoButton, qt.Qt.NoButton),
            (qt.QEvent.MouseButtonPress, start, qt.Qt.LeftButton, qt.Qt.LeftButton),
            (qt.QEvent.MouseMove, end, qt.Qt.NoButton, qt.Qt.LeftButton),
            (qt.QEvent.MouseButtonRelease, end, qt.Qt.LeftButton, qt.Qt.NoButton),
        ):
            event = qt.QMouseEvent(event_type, qt.QPointF(x, view.height - 1 - y), button, buttons, qt.Qt.NoModifier)
            slicer.app.sendEvent(view.VTKWidget(), event)

    def get_window(self):
        display = self.nodes.get("CT").GetDisplayNode()
        return display.GetLevel(), display.GetWindow()

    def assert_views_at_mass(self, translation=(0, 0, 0)):
        np.testing.assert_allclose(get_slice_position(), np.add(MASS_CENTER_RAS, translation), atol=8)

    def save_and_reload_scene(self, file_name="scene.mrb"):
        self.assertTrue(slicer.util.saveScene(str(self.directory / file_name)))
        self.reload_scene(file_name)

    def reload_scene(self, file_name="scene.mrb"):
        slicer.mrmlScene.Clear()
        slicer.util.loadScene(str(self.directory / file_name))
        self.wait_until_idle()
        self.assertIsNone(self.state.error)


def read_sample_scan():
    return read_ct(SAMPLE_CT)


def get_slice_position():
    """Return the RAS point at which the three slices meet."""
    slice_nodes = [slicer.util.getNode(f"vtkMRMLSliceNode{name}") for name in ("Yellow", "Green", "Red")]
    return np.array([node.GetSliceToRAS().GetElement(axis, 3) for axis, node in enumerate(slice_nodes)])


def convert_ras_to_xy(view, point_ras):
    return np.linalg.solve(slicer.util.arrayFromVTKMatrix(view.mrmlSliceNode().GetXYToRAS()), [*point_ras, 1])[:2]


def add_translation(translation):
    matrix = np.eye(4)
    matrix[:3, 3] = translation
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(node, matrix)
    return node


def count_nodes(name_pattern):
    return sum(map(len, slicer.util.getNodes(name_pattern, useLists=True).values()))
