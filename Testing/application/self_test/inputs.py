import numpy as np
import SampleData
import slicer

from EviGround import EviGroundLogic
from EviGroundLib.resources import SAMPLE_CT, SAMPLE_REFERENCE
from phantoms import write_dicom
from self_test import base
from self_test.base import MASS_CENTER_RAS, MASS_SENTENCE

TRANSLATION = (30, -20, 50)


def get_segment_center(node):
    """Return the world position of the largest segment of `node`."""
    segment_ids = node.GetSegmentation().GetSegmentIDs()
    largest_id = max(segment_ids, key=lambda key: slicer.util.arrayFromSegmentInternalBinaryLabelmap(node, key).sum())
    return node.GetSegmentCenterRAS(largest_id)


class InputsTest(base.SlicerTestCase):
    def test_choosing_another_ct_drops_previous_patient(self):
        self.open_sample_study()
        pet = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
        self.selectors["PET"].setCurrentNode(pet)
        self.selectors["Lesions"].setCurrentNode(slicer.util.loadSegmentation(str(SAMPLE_REFERENCE)))
        self.assertIsNotNone(self.selectors["References"].currentNode())
        other_ct = slicer.util.loadVolume(str(SAMPLE_CT), {"name": "Other patient"})
        self.wait_until_idle()
        self.assertIn("Sample", self.panel.case_title.text)

        self.selectors["CT"].setCurrentNode(other_ct)
        self.wait_until_idle()
        self.assertIs(self.selectors["CT"].currentNode(), other_ct)
        self.assertEqual([self.selectors[role].currentNode() for role in ("PET", "Lesions", "References")], [None] * 3)
        self.assertIsNone(self.state.study)
        self.assertEqual(self.panel.report.toPlainText(), "")
        self.assertEqual(self.panel.results.sentences.count, 0)
        self.assertEqual(base.count_nodes("Evidence*"), 0)

    def test_report_entered_before_choosing_another_ct_is_kept(self):
        self.open_sample_study()
        self.panel.report.setPlainText("No pleural effusion.")
        self.selectors["CT"].setCurrentNode(slicer.util.loadVolume(str(SAMPLE_CT)))
        self.wait_until_idle()
        self.assertIsNone(self.state.study)
        self.assertEqual(self.panel.report.toPlainText(), "No pleural effusion.")

    def test_mask_of_another_patient_is_refused(self):
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        nodes = {"CT": slicer.util.loadVolume(str(SAMPLE_CT))}
        nodes["References"] = slicer.util.loadSegmentation(str(SAMPLE_REFERENCE))
        for role, node in nodes.items():
            patient_item_id = hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), role)
            hierarchy.SetItemAttribute(patient_item_id, "DICOM.PatientID", f"Patient of {role}")
            hierarchy.SetItemParent(hierarchy.GetItemByDataNode(node), patient_item_id)
            self.selectors[role].setCurrentNode(node)
        self.panel.run_button.click()
        self.assertIn("another patient", str(self.state.error))

    def test_results_follow_ct_that_is_transformed_after_run(self):
        self.open_sample_study()
        run_id = self.state.study.analysis.run_id
        self.nodes.get("CT").SetAndObserveTransformNodeID(base.add_translation(TRANSLATION).GetID())
        steps = {
            "transformed": lambda: None,
            "run again": self.press_run,
            "reloaded": self.save_and_reload_scene,
            "hardened": lambda: self.nodes.get("CT").HardenTransform(),
            "hardened and reloaded": self.save_and_reload_scene,
        }
        for name, step in steps.items():
            with self.subTest(name):
                step()
                self.wait_until_idle()
                self.click_sentence(MASS_SENTENCE)
                self.assert_views_at_mass(TRANSLATION)
                center = get_segment_center(self.nodes.get("Selected finding"))
                np.testing.assert_allclose(center, np.add(MASS_CENTER_RAS, TRANSLATION), atol=8)
                self.assertEqual(self.state.study.analysis.run_id, run_id)
                self.assertGreater(self.state.finding.reference.dice, 0.7)

    def test_console_logic_reads_nodes_under_transform(self):
        ct = SampleData.downloadSample("EviGroundChestCT")
        reference = slicer.util.loadSegmentation(str(SAMPLE_REFERENCE))
        transform = base.add_translation(TRANSLATION)
        for node in (ct, reference):
            node.SetAndObserveTransformNodeID(transform.GetID())
        logic = EviGroundLogic()
        self.addCleanup(logic.close)
        finding = next(logic.inspect(ct, "Left lower lobe mass.", reference).findings())
        self.assertGreater(finding.reference.dice, 0.7)
        self.assert_views_at_mass(TRANSLATION)
        self.assertEqual(logic.save(self.directory / "study").scan.path.name, "scan.nrrd")
        self.assertEqual(next(logic.open(self.directory / "study").findings()).verdict, "found")
        self.assertTrue(slicer.mrmlScene.IsNodePresent(ct))

    def test_dicom_series_with_missing_slices(self):
        from DICOMLib import DICOMUtils

        # Missing slices make the DICOM module put the volume under a non-linear transform.
        scan = base.read_sample_scan()
        slice_indices = [index for index in range(scan.grid.shape[0]) if index not in (30, 31, 40)]
        write_dicom(scan, self.directory / "dicom", slice_indices, PatientID="1", SeriesNumber=7)
        with DICOMUtils.TemporaryDICOMDatabase(str(self.directory / "database")) as database:
            DICOMUtils.importDicom(str(self.directory / "dicom"), database)
            ct = slicer.mrmlScene.GetNodeByID(DICOMUtils.loadPatientByUID(database.patients()[0])[0])
            self.errors.clear()  # the DICOM module's own messages about the gaps
            self.assertIsNotNone(ct.GetParentTransformNode())
            self.selectors["CT"].setCurrentNode(ct)
            self.panel.report.setPlainText(f"A {MASS_SENTENCE}.")
            self.press_run()
        metadata = self.state.case.scan.metadata
        self.assertEqual((metadata.patient_id, metadata.series_number), ("1", 7))
        self.assert_views_at_mass()
        self.save_and_reload_scene()
        self.assertEqual(self.get_verdict(MASS_SENTENCE), "found")
