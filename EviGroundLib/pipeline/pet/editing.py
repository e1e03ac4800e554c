"""A reader's edits to the PET lesions of a study. The generated sentences follow each edit."""

from dataclasses import replace

from EviGroundLib.core.candidates import UptakeCandidate
from EviGroundLib.errors import InputError
from EviGroundLib.language.location_confidence import get_location_window
from EviGroundLib.language.locations import get_location_hierarchy
from EviGroundLib.pipeline.analysis_editing import apply_analysis_edit
from EviGroundLib.pipeline.lesion_editing import is_same_lesion, replace_candidate
from EviGroundLib.pipeline.pet.segmentations import LesionSegmentation
from EviGroundLib.study import Study
from EviGroundLib.study.history import Action, Change


def set_lesion_location(study: Study, lesion_id: str, location: str, author: str) -> Study:
    """Override the location of a lesion. Its caption is dropped, since that names the previous location."""
    if location not in get_location_hierarchy():
        raise InputError(f"{location!r} is not a location; 'eviground pet locations' lists them.")
    lesion = _get_lesion(study, lesion_id)
    relocated = replace(
        lesion,
        location=location,
        score=1.0,
        window=get_location_window(location),
        lobe=None,
        adjacent_lobes=(),
        caption=None,
        has_reader_location=True,
        is_physiological=False,
    )
    change = Change(author, Action.LOCATION, lesion_id, before=lesion.location or "", after=location)
    return replace_candidate(study, relocated, change)


def add_uptake_lesion(study: Study, segmentation: LesionSegmentation, lesion: UptakeCandidate, author: str) -> Study:
    """Add a lesion in place of those that are mostly within it or around it."""
    analysis = study.analysis
    if analysis.pet is None:
        raise InputError("The study has no PET.")
    replaced_ids = {key for key, mask in analysis.pet.masks.items() if is_same_lesion(segmentation.pet_mask, mask)}
    pet_masks = {key: mask for key, mask in analysis.pet.masks.items() if key not in replaced_ids}
    ct_masks = {key: mask for key, mask in analysis.masks.items() if key not in replaced_ids}
    edited = replace(
        analysis,
        candidates=(*(other for other in analysis.candidates if other.id not in replaced_ids), lesion),
        masks=ct_masks | {lesion.id: segmentation.ct_mask},
        pet=replace(analysis.pet, masks=pet_masks | {lesion.id: segmentation.pet_mask}),
    )
    change = Change(author, Action.OUTLINE, lesion.id, after=f"{segmentation.pet_mask.voxel_count} voxels")
    return apply_analysis_edit(study, edited, change)


def _get_lesion(study: Study, lesion_id: str) -> UptakeCandidate:
    lesion = study.analysis.get_uptake_candidate(lesion_id)
    if lesion is None:
        raise InputError(f"The study has no lesion {lesion_id}.")
    return lesion
