"""EviGround for the module's panel and for the Python console."""

from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic
from slicer.util import VTKObservationMixin

from EviGroundLib.errors import InputError
from EviGroundLib.study import Study
from EviGroundLib.viewer.job import Job
from EviGroundLib.viewer.mrml.conversion import Node
from EviGroundLib.viewer.mrml.registry import DRAWING, SELECTION
from EviGroundLib.viewer.session import ViewerSession
from EviGroundSlicer import installer
from EviGroundSlicer.cases import InputNodes, read_case
from EviGroundSlicer.display import LUNGS_3D, SELECTION_3D, SlicerScene
from EviGroundSlicer.registry import SlicerNodeRegistry


class EviGroundLogic(ScriptedLoadableModuleLogic, VTKObservationMixin):
    """`start` returns at once. The other methods wait, and raise `InputError` for input that cannot be used."""

    def __init__(self) -> None:
        ScriptedLoadableModuleLogic.__init__(self)
        VTKObservationMixin.__init__(self)
        # The scene must not be changed during one of its own events, so the reaction waits for the event loop.
        self._scene_timer = qt.QTimer()
        self._scene_timer.setSingleShot(True)
        self._scene_timer.timeout.connect(self._apply_scene_changes)
        self.nodes = SlicerNodeRegistry(self._on_scene_changed)
        self.session = ViewerSession(SlicerScene(self.nodes), installer.get_interpreter, installer.load_report_file)
        self.state = self.session.state
        self._analysis_job: Job | None = None
        self._analyzed_ct: Node = None
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self._on_scene_closing)
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.NodeRemovedEvent, self._on_scene_changed)

    def start(self, ct: Node, references: Node = None, pet: Node = None, lesions: Node = None) -> None:
        """Start to verify `state.report`. The arguments are those of `inspect`."""
        self.state.commit_pending_input()
        inputs = InputNodes(ct=ct, references=references, pet=pet, lesions=lesions)
        self.session.analysis.run(read_case(inputs, self.state.case, self.nodes))
        self._analysis_job = self.state.job
        self._analyzed_ct = ct

    def inspect(
        self, ct: Node, report: str = "", references: Node = None, pet: Node = None, lesions: Node = None
    ) -> Study:
        """Verify a report against a scan, and display the result.

        Args:
            ct: A volume node in Hounsfield units.
            report: The text of the report. If it is empty, a report is generated.
            references: A segmentation or label map node to compare the evidence with.
            pet: A volume node in SUV, or a PET from the DICOM database.
            lesions: A segmentation or label map node with the lesions of the PET.
        """
        self.session.jobs.poll(None)
        self.state.error = None
        self.state.set_report(report, is_typed=False)
        self.start(ct, references, pet, lesions)
        return self._wait_for_study()

    def open(self, folder: str | Path) -> Study:
        """Open and display the study in the directory `folder`."""
        self.session.jobs.poll(None)
        self.session.inputs.open_study(Path(folder))
        return self._wait_for_study()

    def save(self, folder: str | Path) -> Study:
        """Save the open study in the directory `folder`, and return it as it is stored."""
        self.session.jobs.poll(None)
        self.session.studies.save(Path(folder))
        self._wait_for_study()
        assert self.session.autosave.saved_study
        return self.session.autosave.saved_study

    def show(self, sentence: int) -> None:
        """Move the views to the evidence of the sentence with this zero-based index."""
        self.session.navigation.select_sentence(sentence)

    def close(self) -> None:
        """End the worker process, stop observing the scene, and leave the results in it as ordinary nodes."""
        self.removeObservers()
        self.nodes.release_edited_nodes()
        self.session.close()
        self.nodes.remove(SELECTION, DRAWING, LUNGS_3D, SELECTION_3D)
        self._scene_timer.stop()
        self._scene_timer.timeout.disconnect(self._apply_scene_changes)

    def _wait_for_study(self) -> Study:
        self.session.jobs.poll(None)
        if self.state.error:
            raise self.state.error
        if self.state.study is None:
            raise InputError(_("No study is open."))
        return self.state.study

    def _on_scene_closing(self, *_event: object) -> None:
        self.state.commit_pending_input()
        self.state.set_report("", is_typed=False)
        self.session.jobs.cancel_prefetch()
        self.session.studies.close_case()
        self._analysis_job = None
        self._analyzed_ct = None

    def _on_scene_changed(self, *_event: object) -> None:
        self._scene_timer.start(0)

    def _apply_scene_changes(self) -> None:
        """Store another module's strokes, and close a study whose CT was deleted or resampled."""
        is_analyzing = self.state.job is not None and self.state.job is self._analysis_job
        if is_analyzing and not slicer.mrmlScene.IsNodePresent(self._analyzed_ct):
            self.session.jobs.cancel()
        self.session.drawing.commit_stroke()
        self.nodes.release_edited_nodes()
        if self.state.case and not self.nodes.has_scan():
            self.session.studies.close_case()
