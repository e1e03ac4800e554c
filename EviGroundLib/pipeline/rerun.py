"""A new run into a study that has been edited. All the edits are kept."""

from dataclasses import replace
from pathlib import Path

from EviGroundLib.errors import InputError
from EviGroundLib.pipeline.editing import hash_report
from EviGroundLib.pipeline.pet.segmentations import PetScan, merge_lesion_segmentations
from EviGroundLib.pipeline.request import AnalysisRequest
from EviGroundLib.study import Study, is_study, open_study
from EviGroundLib.study.history import Action, has_user_edits


def load_edited_study(directory: Path, request: AnalysisRequest) -> Study | None:
    """Return the study in `directory` if it has edits that a new run must keep, and otherwise None.

    Raises:
        InputError: The edits belong to another scan or another report than those of `request`.
    """
    if not is_study(directory):
        return None
    study = open_study(directory)
    if not has_user_edits(study.history):
        return None
    if not is_same_scan(request, study):
        raise InputError(f"{directory} holds people's work on another scan; choose another directory.")
    known_reports = {
        hash_report(study.report),
        *(change.after for change in study.history if change.action is Action.RUN),
    }
    if request.report is not None and hash_report(request.report) not in known_reports:
        raise InputError(f"{directory} holds people's work on another report; choose another directory.")
    return study


def is_same_scan(request: AnalysisRequest, study: Study) -> bool:
    """Return whether `study` was made from the CT and the PET of `request`."""
    requested_pet_hash = request.pet_source.sha256 if request.pet_source else None
    stored_pet_hash = study.pet.sha256 if study.pet else None
    return (
        request.scan_source.sha256 == study.scan.sha256
        and requested_pet_hash == stored_pet_hash
        and study.analysis.grid.matches(request.scan.grid)
    )


def prepare_rerun(request: AnalysisRequest, previous_study: Study) -> AnalysisRequest:
    """Add the references and the reviewed PET lesions of `previous_study` to a request for the same scan."""
    if not is_same_scan(request, previous_study):
        raise InputError("The previous study was made from another scan.")
    pet = request.pet
    if pet:
        pet = PetScan(pet.volume, merge_lesion_segmentations(pet.lesions, previous_study))
    return replace(request, pet=pet, references=request.references or previous_study.original_references)
