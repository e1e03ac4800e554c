import shutil
from pathlib import Path

import numpy as np
import slicer

from EviGroundLib import open_study
from EviGroundLib.viewer.controllers.drawing import InitialMask
from EviGroundLib.viewer.mrml.conversion import add_volume_node, read_mask
from phantoms import Phantom, effusion, nodule, opacity
from self_test import base
from self_test.base import MASS_SENTENCE

RELEASED_SCENE_STUDY = Path(__file__).parents[2] / "study" / "released" / "format-1-scene.txt"
STROKE_OFFSETS_MM = np.array([[0, 15, 0], [0, 40, 0]])


class ScenesTest(base.SlicerTestCase):
    def start_drawing(self):
        self.open_sample_study()
        self.panel.review.expander.setChecked(True)
        self.click_sentence(MASS_SENTENCE)
        self.session.drawing.start(InitialMask.PREDICTION)
        self.assertEqual(self.get_dice(), 1)

    def get_dice(self):
        return self.find_sentence(MASS_SENTENCE).findings[0].reference.dice

    def paint_in_segment_editor_module(self, node, segment_id):
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setSegmentationNode(node)
        editor.setSourceVolumeNode(self.nodes.get("CT"))
        editor.setCurrentSegmentID(segment_id)
        node.GetDisplayNode().SetVisibility(True)
        editor.setActiveEffectByName("Paint")
        self.drag_in_axial_view(*STROKE_OFFSETS_MM)
        self.wait_until_idle()
        editor.setActiveEffect(None)
        editor.setSegmentationNode(None)
        slicer.util.selectModule("EviGround")

    def test_strokes_are_undone_and_saved(self):
        self.start_drawing()
        brush = self.workspace.editor.widget.activeEffect()
        self.assertEqual(brush.doubleParameter("BrushAbsoluteDiameter"), 6)
        original_mask = self.state.study.original_references[0].mask
        self.drag_in_axial_view(*STROKE_OFFSETS_MM)
        self.wait_until_idle()
        painted_dice = self.get_dice()
        self.assertTrue(0.7 < painted_dice < 0.999, painted_dice)
        self.panel.review.undo_button.click()
        self.assertEqual(self.get_dice(), 1)
        self.panel.review.redo_button.click()
        self.workspace.editor.select_brush(erases=True)
        self.workspace.editor.resize_brush(1.25)
        self.drag_in_axial_view(np.zeros(3), np.array([5, 0, 0]))
        self.wait_until_idle()
        self.assertLess(self.get_dice(), painted_dice)
        saved_study = open_study(self.session.autosave.directory)
        self.assertTrue(saved_study.references[-1].mask.equals(self.state.study.references[-1].mask))
        self.assertTrue(saved_study.original_references[0].mask.equals(original_mask))

    def test_scene_saved_directly_after_stroke_has_it(self):
        self.start_drawing()
        for index, file_name in enumerate(("scene.mrb", "scene.mrb", "scene.mrml")):
            with self.subTest(file_name):
                previous_dice = self.get_dice()
                self.click_sentence(MASS_SENTENCE)
                self.session.drawing.start(InitialMask.REFERENCE)
                self.drag_in_axial_view(*STROKE_OFFSETS_MM + np.array([15 * index, 0, 0]))
                if file_name.endswith(".mrb"):
                    slicer.app.processEvents()  # one turn, as before a click on Save; the last save has none
                self.assertTrue(slicer.util.saveScene(str(self.directory / file_name)))
                self.wait_until_idle()
                dice = self.get_dice()
                self.assertLess(dice, previous_dice)
                shutil.rmtree(self.session.autosave.directory)
                if file_name.endswith(".mrb"):
                    self.reload_scene(file_name)
                    self.assertAlmostEqual(self.get_dice(), dice, places=3)
                else:  # such a file refers to data files that only the Save dialog writes
                    text = self.logic.getParameterNode().GetParameter("Study")
                    self.assertIn(text, (self.directory / file_name).read_text())
                    self.assertIs(self.workspace._storage._stored_study, self.state.study)

    def test_scene_prefers_later_edits_in_study_directory(self):
        self.open_sample_study()
        self.click_sentence(MASS_SENTENCE)
        self.panel.review.decision_buttons["correct"].click()
        self.wait_until_idle()
        self.assertTrue(slicer.util.saveScene(str(self.directory / "scene.mrb")))
        self.panel.review.decision_buttons["unsure"].click()
        self.wait_until_idle()
        for expected_decision in ("unsure", "correct"):  # with the study's directory, and then without it
            self.reload_scene()
            self.assertEqual(self.state.study.get_review(self.find_sentence(MASS_SENTENCE)).decision, expected_decision)
            self.click_sentence(MASS_SENTENCE)
            self.assert_views_at_mass()
            for name_pattern in ("Evidence*", "Lungs in 3D*", "Selected finding in 3D*"):
                self.assertEqual(base.count_nodes(name_pattern), 1)
            shutil.rmtree(self.directory / "home", ignore_errors=True)

    def test_opening_scene_writes_nothing_to_home_directory(self):
        self.start_drawing()
        self.session.drawing.stop()
        self.wait_until_idle()
        self.assertTrue(slicer.util.saveScene(str(self.directory / "scene.mrb")))
        shutil.rmtree(self.directory / "home")
        self.reload_scene()
        self.click_sentence(MASS_SENTENCE)
        slicer.mrmlScene.Clear()
        self.wait_until_idle()
        self.assertFalse((self.directory / "home").exists())

    def test_stroke_in_segment_editor_module_is_saved(self):
        self.start_drawing()
        node = self.nodes.get("Corrected references")
        self.paint_in_segment_editor_module(node, node.GetSegmentation().GetNthSegmentID(0))
        dice = self.get_dice()
        self.assertLess(dice, 1)
        directory = self.session.autosave.directory
        slicer.mrmlScene.Clear()
        self.logic.open(directory)
        self.assertAlmostEqual(self.get_dice(), dice, places=3)

    def test_edited_evidence_node_is_handed_to_user(self):
        self.open_sample_study()
        node = self.nodes.get("Evidence")
        self.paint_in_segment_editor_module(node, "F1")
        voxel_count = read_mask(node, "F1").voxel_count
        self.panel.review.decision_buttons["correct"].click()
        self.assertIsNot(self.nodes.get("Evidence"), node)
        self.assertEqual(self.errors, [])
        self.save_and_reload_scene()
        edited_node = slicer.util.getNode("Evidence* (edited)")
        self.assertEqual(read_mask(edited_node, "F1").voxel_count, voxel_count)
        slicer.mrmlScene.RemoveNode(edited_node)

    def test_study_in_scene_of_first_release_opens(self):
        scan = Phantom(nodule("RUL", 10), nodule("LLL", 44), opacity("RLL"), effusion("right")).scan
        parameters = self.logic.getParameterNode()
        parameters.SetNodeReferenceID("Study CT", add_volume_node(slicer.mrmlScene, scan, "CT").GetID())
        parameters.SetParameter("Study", RELEASED_SCENE_STUDY.read_text().strip())
        self.save_and_reload_scene()
        self.assertIn("found", [finding.verdict for finding in self.state.study.findings()])
