import sys
import tempfile
from pathlib import Path
from unittest import mock

import ctk
import numpy as np
import qt
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from EviGroundLib.imaging import Grid, Volume
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.resources import SAMPLE_CT
from phantoms import ball
from self_test import base
from self_test.base import EFFUSION_SENTENCE, MASS_CENTER_RAS, MASS_SENTENCE, WRONG_SIDE_SENTENCE


def get_overlay_color(view_name):
    """Return the most frequent hue around the slice position."""
    view = slicer.app.layoutManager().sliceWidget(view_name).sliceView()
    view.forceRender()
    x, y = base.convert_ras_to_xy(view, base.get_slice_position()).round().astype(int)
    pixels = vtk.vtkUnsignedCharArray()
    view.renderWindow().GetPixelData(x - 4, y - 4, x + 4, y + 4, 0, pixels, 0)
    red, green, blue = np.median(vtk_to_numpy(pixels), axis=0)
    if abs(red - blue) < 10:
        return "gray"
    return "blue" if blue > red else "yellow" if green > blue + 20 else "red"


def list_worker_directories():
    return set(Path(tempfile.gettempdir()).glob("eviground-*"))


class MainJobTest(base.SlicerTestCase):
    def test_run_click_edit_save_and_open(self):
        self.load_sample()
        self.press_run()
        verdicts = [self.get_verdict(text) for text in (MASS_SENTENCE, EFFUSION_SENTENCE, WRONG_SIDE_SENTENCE)]
        self.assertEqual(verdicts, ["found", "not_found", "mismatch"])
        self.click_sentence(EFFUSION_SENTENCE)
        self.assertEqual(self.get_window(), (40, 350))
        self.press_key(qt.Qt.Key_Up)
        self.press_key(qt.Qt.Key_Up)
        self.assertIn(MASS_SENTENCE, self.state.sentence.text)
        self.assertEqual(self.get_window(), (-600, 1500))
        self.assert_views_at_mass()
        self.assertEqual([get_overlay_color(name) for name in ("Red", "Green", "Yellow")], ["yellow"] * 3)
        surface_center = slicer.util.getNode("Selected finding in 3D").GetPolyData().GetCenter()
        np.testing.assert_allclose(surface_center, MASS_CENTER_RAS, atol=6)
        self.assertNotIn("torch", sys.modules)

        corrected_sentence = "3 cm mass in the left lower lobe."
        self.click_sentence(WRONG_SIDE_SENTENCE)
        self.press_key(qt.Qt.Key_F2)
        self.panel.results.entry.setText(corrected_sentence)
        self.panel.results.submit_button.click()
        self.assertEqual(self.get_verdict(corrected_sentence), "found")
        self.assertIn(corrected_sentence, self.logic.getParameterNode().GetParameter("Report"))

        self.logic.save(self.directory / "study")
        slicer.mrmlScene.Clear()
        self.assertIsNone(self.state.study)
        with mock.patch.object(self.session.jobs, "get_interpreter", side_effect=AssertionError("models must not run")):
            self.panel.files.open_study(self.directory / "study")
            self.wait_until_idle()
            self.assertIsNone(self.state.error)
            self.press_run()
        self.click_sentence(corrected_sentence)
        self.assert_views_at_mass()
        self.assertEqual(self.get_verdict(corrected_sentence), "found")
        evidence = slicer.util.loadSegmentation(str(self.directory / "study" / "evidence.seg.nrrd"))
        np.testing.assert_allclose(evidence.GetSegmentCenterRAS("F1"), MASS_CENTER_RAS, atol=6)

    def test_results_are_ordinary_nodes_with_terminology(self):
        self.open_sample_study()
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        folder_id = hierarchy.GetItemParent(hierarchy.GetItemByDataNode(self.nodes.get("Evidence")))
        self.assertEqual(hierarchy.GetItemName(folder_id), f"{self.nodes.get('CT').GetName()} evidence")
        self.assertIs(self.selectors["CT"].currentNode(), self.nodes.get("CT"))
        for segmentation in (self.nodes.get(role).GetSegmentation() for role in ("Evidence", "Lobes")):
            for segment_id in segmentation.GetSegmentIDs():
                terminology = segmentation.GetSegment(segment_id).GetTerminology()
                entry = slicer.vtkSlicerTerminologyEntry()
                is_valid = slicer.modules.terminologies.logic().DeserializeTerminologyEntry(terminology, entry)
                self.assertTrue(is_valid, f"{segment_id}: {terminology}")

    def test_worklist_and_figure(self):
        self.open_sample_study()
        for name in "ab":
            self.logic.save(self.directory / "cases" / name)
        self.panel.files.open_worklist(self.directory / "cases")
        self.addCleanup(self.session.worklist.close)
        self.wait_until(lambda: self.state.case and self.state.case.name == "a")
        self.panel.worklist.next_button.click()
        self.wait_until(lambda: self.state.case and self.state.case.name == "b")
        self.assert_views_at_mass()
        self.panel.files.exports.figure_button.click()
        dialog = self.panel.files.exports.figure_dialog
        self.wait_until(lambda: dialog.preview.property("pixmap") or dialog.message.text not in ("", "Drawing…"))
        self.assertGreater(dialog.preview.property("pixmap").width(), 500)
        dialog.widget.close()
        self.assertFalse({"torch", "matplotlib"} & set(sys.modules))

    def test_pet_ct_is_verified_and_restored_from_scene(self):
        grid = Grid.create_axis_aligned(base.read_sample_scan().grid.corners, (4, 4, 4))
        suv = 1 + 7 * ball(np.multiply(MASS_CENTER_RAS, (-1, -1, 1)), 24, grid).within().astype(np.float32)
        write_volume_file(Volume(suv, grid), self.directory / "pet.nrrd")
        for role, path in (("CT", SAMPLE_CT), ("PET", self.directory / "pet.nrrd")):
            self.selectors[role].setCurrentNode(slicer.util.loadVolume(str(path)))
        self.panel.report.setPlainText("FDG uptake in the left lower lobe, SUVmax 8. FDG uptake in the right lung.")
        self.press_run()
        self.assertEqual([self.get_verdict(text) for text in ("left lower", "right lung")], ["found", "not_found"])
        self.click_sentence("left lower")
        self.assert_views_at_mass()
        self.assertIn("SUVmax", self.panel.results.details.text_area.html)
        composite = slicer.util.getNode("vtkMRMLSliceCompositeNodeRed")
        self.assertEqual(composite.GetForegroundVolumeID(), self.nodes.get("PET").GetID())
        self.panel.pet.accept_button.click()
        self.save_and_reload_scene()
        self.assertIn("accepted", [lesion.status for lesion in self.state.study.analysis.uptake_candidates])

    def test_interrupted_run_leaves_no_process_or_scan(self):
        interruptions = {
            "cancel": lambda: self.panel.status_bar.cancel_button.click(),
            "close the scene": slicer.mrmlScene.Clear,
            "delete the CT": lambda: slicer.mrmlScene.RemoveNode(self.nodes.get("CT")),
            "reload": lambda: slicer.util.reloadScriptedModule("EviGround"),
        }
        self.enterContext(mock.patch.object(tempfile, "tempdir", str(self.directory)))
        for name, interrupt in interruptions.items():
            with self.subTest(name):
                workspace = self.workspace
                self.load_sample()
                self.panel.run_button.click()
                self.wait_until(lambda: self.state.job.fraction >= 0.1)
                process = self.session.jobs.model_worker._process
                interrupt()
                self.wait_until(lambda process=process: process.poll() is not None and not list_worker_directories())
                self.assertIsNone(self.state.study)
                self.attach_to_module()
        self.assertEqual(workspace.Observations + workspace.logic.Observations + workspace.logic.nodes.Observations, [])

    def test_deleted_results_return_and_deleted_ct_closes_study(self):
        self.open_sample_study()
        for role in ("Selected finding", "Selected finding in 3D", "Evidence"):
            slicer.mrmlScene.RemoveNode(self.nodes.get(role))
        self.click_sentence(WRONG_SIDE_SENTENCE)
        self.assertEqual(get_overlay_color("Red"), "yellow")
        folder_name = f"{self.nodes.get('CT').GetName()} evidence"
        slicer.mrmlScene.RemoveNode(self.nodes.get("CT"))
        self.wait_until(lambda: self.state.study is None)
        self.assertEqual(slicer.util.getNodesByClass("vtkMRMLSegmentationNode"), [])
        self.assertFalse(slicer.mrmlScene.GetSubjectHierarchyNode().GetItemByName(folder_name))

    def test_reload_and_test_passes(self):
        slicer.util.reloadScriptedModule("EviGround")
        self.attach_to_module()
        slicer.selfTests["EviGround"]()
        self.assertEqual(len(self.state.study.sentences), 2)

    def test_sentence_list_follows_theme(self):
        self.open_sample_study()
        for style, is_dark in (("Dark Slicer", True), ("Light Slicer", False)):
            slicer.app.setStyle(style)
            slicer.app.setPalette(slicer.app.style().standardPalette())
            self.wait_until_idle()
            background = self.panel.results.sentences.viewport().grab().toImage().pixelColor(2, 2)
            self.assertEqual(background.lightness() < 128, is_dark)

    def test_toolbar_is_shown_only_in_module(self):
        toolbar = self.workspace.window_layout.toolbar
        self.assertTrue(toolbar.isVisible())
        slicer.util.selectModule("Data")
        self.assertFalse(toolbar.isVisible())

    def test_panel_fits_narrow_dock(self):
        self.open_sample_study()
        self.panel.input_expander.setChecked(True)
        self.panel.review.expander.setChecked(True)
        self.workspace.widget.findChild(ctk.ctkCollapsibleGroupBox).setProperty("collapsed", False)
        self.assertLess(self.workspace.widget.property("minimumSizeHint").width(), 370)
