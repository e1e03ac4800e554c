"""The PET lesions that a reader supplies, on the grids of both scans."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from EviGroundLib.core.candidates import Candidate, CandidateStatus
from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.imaging.io.scans import read_pet
from EviGroundLib.imaging.io.segments import read_segments
from EviGroundLib.imaging.mask import Segment, split_labels
from EviGroundLib.imaging.metadata import require_same_examination
from EviGroundLib.study import Study
from EviGroundLib.study.analysis import ScanAnalysis

MAX_LESION_COUNT = 500
_CT_MASK_THRESHOLD = 0.45


@dataclass(frozen=True)
class LesionSegmentation:
    id: str
    pet_mask: Mask
    """The mask that is measured."""
    ct_mask: Mask
    """The mask that is displayed. It is empty outside the field of the CT."""
    name: str = ""

    @classmethod
    def from_pet_mask(cls, lesion_id: str, pet_mask: Mask, ct_grid: Grid) -> LesionSegmentation:
        """Derive the CT mask by interpolation, which rounds off the steps of the PET's coarse voxels."""
        padded_grid = pet_mask.grid.crop(tuple(slice(span.start - 1, span.stop + 1) for span in pet_mask.box))
        padded = Volume(np.pad(pet_mask.array, 1).astype(np.float32), padded_grid)
        return cls(lesion_id, pet_mask, Mask.from_threshold(_CT_MASK_THRESHOLD, padded, ct_grid))


@dataclass(frozen=True)
class PetScan:
    volume: Volume
    lesions: tuple[LesionSegmentation, ...] = ()


def read_pet_scan(path: Path, lesions_path: Path | None, ct: Volume) -> PetScan:
    """Read a PET and its lesions. Raises `InputError` unless it belongs to the same examination as `ct`."""
    pet = read_pet(path)
    require_matching_pet(pet, ct)
    return PetScan(pet, read_lesion_segmentations(lesions_path, pet, ct) if lesions_path else ())


def require_matching_pet(pet: Volume, ct: Volume) -> None:
    """Raise `InputError` unless the two scans are of one patient and examination."""
    require_same_examination(ct.metadata, pet.metadata, "The PET")
    if not all(pet.grid.crop(pet.grid.get_box_around(ct.grid.corners)).shape):
        raise InputError("The PET and the CT do not overlap, so they are not of one examination.")


def read_lesion_segmentations(path: Path, pet: Volume, ct: Volume) -> tuple[LesionSegmentation, ...]:
    pet_segments = read_segments(path, pet)
    try:
        ct_segments = read_segments(path, ct)
    except InputError:  # the file was read above, so its segments lie outside the CT
        ct_segments = []
    return build_lesion_segmentations(pet_segments, ct_segments, ct.grid)


def build_lesion_segmentations(
    pet_segments: Sequence[Segment], ct_segments: Sequence[Segment], ct_grid: Grid
) -> tuple[LesionSegmentation, ...]:
    """Make a lesion of each segment or, if there is only one segment, of each of its connected components."""
    ct_masks = {segment.id: segment.mask for segment in ct_segments}
    lesions = []
    for segment in pet_segments:
        ct_mask = ct_masks.get(segment.id, Mask.empty(ct_grid))
        pet_mask = segment.mask if segment.mask.voxel_count else _select_nearest_voxel(ct_mask, segment.mask.grid)
        if pet_mask.voxel_count:
            lesions.append(LesionSegmentation("", pet_mask, ct_mask, segment.name))
    if len(lesions) == 1:
        lesions = _split_components(lesions[0])
    if len(lesions) > MAX_LESION_COUNT:
        raise InputError(f"The mask has {len(lesions)} lesions; the limit is {MAX_LESION_COUNT}.")
    numbered = []
    for number, lesion in enumerate(lesions, start=1):
        ct_mask = lesion.ct_mask
        if not ct_mask.voxel_count:
            ct_mask = LesionSegmentation.from_pet_mask("", lesion.pet_mask, ct_grid).ct_mask
        numbered.append(replace(lesion, id=f"L{number}", ct_mask=ct_mask))
    return tuple(numbered)


def merge_lesion_segmentations(
    supplied: Sequence[LesionSegmentation], previous_study: Study
) -> tuple[LesionSegmentation, ...]:
    """Return the lesions for a new run of an edited study.

    They are the supplied ones and those that the reader added or reviewed. If none is supplied, those that were
    supplied before stay too. A lesion keeps its ID as long as its mask is the same.
    """
    analysis = previous_study.analysis
    assert analysis.pet
    edited_ids = {change.target for change in previous_study.history}
    merged = []
    new_lesions = list(supplied)
    for candidate in analysis.uptake_candidates:
        pet_mask = analysis.pet.masks[candidate.id]
        is_edited = candidate.id in edited_ids
        if candidate.status is CandidateStatus.PROPOSED and not is_edited:
            continue
        identical = [lesion for lesion in new_lesions if lesion.pet_mask.equals(pet_mask)][:1]
        new_lesions = [lesion for lesion in new_lesions if lesion not in identical]
        if identical or is_edited or not supplied:
            merged.append(LesionSegmentation(candidate.id, pet_mask, analysis.masks[candidate.id], candidate.name))
    first_number = get_next_lesion_number(candidate.id for candidate in analysis.uptake_candidates)
    merged += [replace(lesion, id=f"L{number}") for number, lesion in enumerate(new_lesions, start=first_number)]
    return tuple(merged)


def restore_lesion_reviews(analysis: ScanAnalysis, previous: ScanAnalysis) -> ScanAnalysis:
    """Copy the reader's decisions to the lesions of a new run, which was given `merge_lesion_segmentations`."""
    if analysis.pet is None or previous.pet is None:
        return analysis
    candidates: list[Candidate] = []
    has_new_supplied_lesion = False
    for candidate in analysis.candidates:
        reviewed = previous.get_uptake_candidate(candidate.id)
        if reviewed is None or not analysis.pet.masks[candidate.id].equals(previous.pet.masks[candidate.id]):
            candidates.append(candidate)
            has_new_supplied_lesion |= candidate.status is CandidateStatus.ACCEPTED
        elif reviewed.has_reader_location:
            candidates.append(reviewed)
        elif reviewed.status is CandidateStatus.PROPOSED:
            candidates.append(candidate)
        else:
            candidates.append(replace(candidate, status=reviewed.status, source=reviewed.source))
    pet = replace(analysis.pet, reports_proposals=previous.pet.reports_proposals and not has_new_supplied_lesion)
    return replace(analysis, candidates=tuple(candidates), pet=pet)


def get_next_lesion_number(lesion_ids: Iterable[str]) -> int:
    return max((int(lesion_id[1:]) for lesion_id in lesion_ids), default=0) + 1


def _select_nearest_voxel(ct_mask: Mask, pet_grid: Grid) -> Mask:
    """A small lesion that was drawn on the CT can fall between the centers of the PET's voxels."""
    if not ct_mask.voxel_count:
        return Mask.empty(pet_grid)
    index = pet_grid.points_to_array(ct_mask.centroid_lps).round()
    box = pet_grid.get_box_around(pet_grid.array_to_points([index]))
    return Mask.from_array(np.ones(pet_grid.crop(box).shape, bool), pet_grid, box)


def _split_components(lesion: LesionSegmentation) -> list[LesionSegmentation]:
    pet_mask = lesion.pet_mask
    labels, component_count = ndimage.label(pet_mask.array, np.ones((3, 3, 3)))
    if component_count == 1:
        return [lesion]
    parts = []
    for _, component in split_labels(Volume(labels, pet_mask.cropped.grid)):
        part = component.resample_to(pet_mask.grid)
        box = part.get_padded_box(1)
        dilated = Mask(ndimage.maximum_filter(part.within(box), 3), box, part.grid)
        parts.append(replace(lesion, pet_mask=part, ct_mask=lesion.ct_mask & dilated.resample_to(lesion.ct_mask.grid)))
    return parts
