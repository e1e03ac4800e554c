"""Stores the open study in a saved Slicer scene, so that the scene is complete wherever it is opened."""

import base64
import io
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import slicer
from slicer.i18n import tr as _
from slicer.util import VTKObservationMixin

from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Grid, Volume
from EviGroundLib.imaging.io.scans import hash_voxels, validate_ct, validate_pet
from EviGroundLib.imaging.metadata import ScanMetadata
from EviGroundLib.pipeline.pet.segmentations import PetScan
from EviGroundLib.study import ScanSource, Study, open_study, save_study
from EviGroundLib.study.history import extends_history
from EviGroundLib.viewer.case import Case, PetCase
from EviGroundLib.viewer.mrml.conversion import Node, read_volume
from EviGroundLib.viewer.mrml.registry import CT, PET, PET_COLORS, REFERENCES, RESULT_ROLES
from EviGroundSlicer.display import LUNGS_3D, SELECTION_3D
from EviGroundSlicer.logic import EviGroundLogic
from EviGroundSlicer.registry import STUDY_TRANSFORM, create_hidden_node

# The names of parameters and node references in saved scenes.
STUDY_PARAMETER = "Study"
DIRECTORY_PARAMETER = "StudyFolder"
_SAVE_HOOK_REFERENCE = "SaveHook"
_REBUILT_ROLES = (*RESULT_ROLES, PET_COLORS, LUNGS_3D, SELECTION_3D)


class SceneStorage(VTKObservationMixin):
    """Writes the study into the parameter node when the scene is saved, and restores it when one is loaded.

    Slicer has no event for the start of a save. But it writes the hidden storable nodes just before it serializes the
    parameter nodes, so the storage node of a hidden text node serves as that event.
    """

    def __init__(self, logic: EviGroundLogic) -> None:
        VTKObservationMixin.__init__(self)
        self._logic = logic
        self._stored_study: Study | None = None
        self._stored_text = ""

    def update(self) -> None:
        """Follow a change of the open study."""
        parameters = self._logic.getParameterNode()
        study = self._logic.state.study
        stored_run_id = self._stored_study.analysis.run_id if self._stored_study else None
        if stored_run_id and not (study and study.analysis.run_id == stored_run_id):
            self._set_stored_study(None, "")
        if study:
            self._observe_save_hook(parameters)

    def store(self, *_event: object) -> None:
        """Write the open study, with any pending stroke or comment, into the parameter node."""
        if slicer.mrmlScene.IsImporting() or slicer.mrmlScene.IsClosing():
            return
        self._logic.state.commit_pending_input()
        study = self._logic.state.study
        if study is None:
            return
        parameters = self._logic.getParameterNode()
        with slicer.util.NodeModify(parameters):
            if study is not self._stored_study:
                self._set_stored_study(study, serialize_study(study))
            parameters.SetParameter(DIRECTORY_PARAMETER, str(self._logic.session.autosave.directory or ""))
            for role in (CT, PET, STUDY_TRANSFORM, *_REBUILT_ROLES):
                node = self._logic.nodes.get(role)
                parameters.SetNodeReferenceID(f"{STUDY_PARAMETER} {role}", node.GetID() if node else None)

    def restore(self) -> None:
        """Open the study of a scene that has been loaded, if it has one."""
        parameters = self._logic.getParameterNode()
        text = parameters.GetParameter(STUDY_PARAMETER)
        if text in ("", self._stored_text):
            return
        # Closing the open study changes the parameter node, so all is read from it first.
        nodes = {role: _get_study_node(parameters, role) for role in (CT, PET, STUDY_TRANSFORM, *_REBUILT_ROLES)}
        stored_study = deserialize_study(text)
        case = _restore_case(stored_study, nodes[CT], nodes[PET], parameters.GetNodeReference(REFERENCES))
        study, directory = _find_latest_state(stored_study, parameters.GetParameter(DIRECTORY_PARAMETER))
        case = replace(case, path=study.scan.path, references=study.original_references)
        if case.pet and study.pet:
            case = replace(case, pet=replace(case.pet, path=study.pet.path))

        registry = self._logic.nodes
        self._logic.session.studies.close_case()
        for role in _REBUILT_ROLES:
            if nodes[role]:
                registry.add(role, nodes[role])
        registry.remove(*_REBUILT_ROLES)
        if case.ct_node and nodes[STUDY_TRANSFORM]:
            registry.borrow(CT, case.ct_node)
            registry.add(STUDY_TRANSFORM, nodes[STUDY_TRANSFORM])
        self._logic.session.studies.open_case(case, study, directory)
        self._set_stored_study(stored_study, text)

    def _set_stored_study(self, study: Study | None, text: str) -> None:
        self._stored_study = study
        self._stored_text = text
        self._logic.getParameterNode().SetParameter(STUDY_PARAMETER, text)

    def _observe_save_hook(self, parameters: Node) -> None:
        node = parameters.GetNodeReference(_SAVE_HOOK_REFERENCE)
        if node is None:
            node = create_hidden_node("vtkMRMLTextNode")
            node.SetName("EviGround")
            node.SetText("This scene holds an EviGround study.")
            node.SetForceCreateStorageNode(node.CreateStorageNodeAlways)
            slicer.mrmlScene.AddNode(node)
            parameters.SetNodeReferenceID(_SAVE_HOOK_REFERENCE, node.GetID())
        node.AddDefaultStorageNode()
        if not self.hasObserver(node.GetStorageNode(), "ModifiedEvent", self.store):
            self.removeObservers()
            self.addObserver(node.GetStorageNode(), "ModifiedEvent", self.store)


def serialize_study(study: Study) -> str:
    """Return the files of `study` as a Base64 ZIP archive, without its scans, which the scene holds."""
    buffer = io.BytesIO()
    with tempfile.TemporaryDirectory(prefix="eviground-") as directory, zipfile.ZipFile(buffer, "w") as archive:
        save_study(_replace_scan_paths(study, Path(directory, "in the scene")), directory)
        for path in filter(Path.is_file, Path(directory).iterdir()):
            archive.write(path, path.name, zipfile.ZIP_DEFLATED)
    return base64.b64encode(buffer.getvalue()).decode()


def deserialize_study(text: str) -> Study:
    with tempfile.TemporaryDirectory(prefix="eviground-") as directory:
        zipfile.ZipFile(io.BytesIO(base64.b64decode(text))).extractall(directory)
        return _replace_scan_paths(open_study(directory), None)


def _get_study_node(parameters: Node, role: str) -> Node | None:
    return parameters.GetNodeReference(f"{STUDY_PARAMETER} {role}")


def _find_latest_state(study: Study, directory_name: str) -> tuple[Study, Path | None]:
    """Return the study in its directory, which may have later edits, or else `study` without a directory."""
    if directory_name:
        with suppress(InputError):
            saved_study = open_study(directory_name)
            if extends_history(saved_study.history, study.history):
                return saved_study, Path(directory_name)
    return study, None


def _restore_case(study: Study, ct_node: Node, pet_node: Node, reference_node: Node) -> Case:
    scan, ct_node_with_scan = _restore_volume(ct_node, study.analysis.grid, study.scan, validate_ct, "CT")
    case = Case(name=ct_node.GetName(), scan=scan, path=None, ct_node=ct_node_with_scan, reference_node=reference_node)
    if study.pet is None or study.analysis.pet is None:
        return case
    suv, pet_node_with_scan = _restore_volume(pet_node, study.analysis.pet.grid, study.pet, validate_pet, "PET")
    return replace(case, pet=PetCase(scan=PetScan(suv), path=None, node=pet_node_with_scan))


def _restore_volume(
    node: Node, grid: Grid, source: ScanSource, validate: Callable[[Volume, str], Volume], modality: str
) -> tuple[Volume, Node | None]:
    """Return the analyzed volume on the study's `grid`, and `node` if that holds the same voxels.

    The voxels are identified by their hash, so the node may have been transformed since the analysis.
    """
    if node is None or node.GetImageData() is None:
        raise InputError(_("The scene holds a study, but not its {}.").format(modality))
    metadata = ScanMetadata(modality=modality)

    def is_analyzed_volume(volume: Volume) -> bool:
        with suppress(InputError):
            return hash_voxels(validate(volume, node.GetName())) == source.sha256
        return False

    array = slicer.util.arrayFromVolume(node)
    # Slicer reverses the slice order of a left-handed volume when it loads one.
    for candidate_array in (array, array[::-1]) if array.shape == grid.shape else ():
        volume = Volume(candidate_array.copy(), grid, metadata)
        if is_analyzed_volume(volume):
            return volume, node
    # A node under a non-linear transform was resampled for the analysis.
    volume = replace(read_volume(node).resample_nearest(grid), metadata=metadata)
    if is_analyzed_volume(volume):
        return volume, None
    raise InputError(_("The scene holds a study, but its {} has been changed since the analysis.").format(modality))


def _replace_scan_paths(study: Study, path: Path | None) -> Study:
    pet = replace(study.pet, path=path) if study.pet else None
    return replace(study, scan=replace(study.scan, path=path), pet=pet)
