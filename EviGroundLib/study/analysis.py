"""The analysis of a scan, against which any report can be verified without the models."""

import uuid
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from EviGroundLib.core.candidates import CHEST_LABELS, Candidate, CandidateStatus, UptakeCandidate
from EviGroundLib.core.locations import Lobe
from EviGroundLib.core.measurements import Caliper, Point, Uptake
from EviGroundLib.imaging import Grid, Mask
from EviGroundLib.imaging.uptake import aggregate_uptake
from EviGroundLib.study.aortic_root import TavrPrediction
from EviGroundLib.study.prior import PriorStudy


@dataclass(frozen=True)
class ImageSeries:
    """The DICOM numbering of a scan, by which a report refers to its images."""

    number: int | None
    image_numbers: tuple[int, ...]
    """The instance number of each slice, by the first array index."""


@dataclass(frozen=True)
class PetAnalysis:
    """What a PET adds to its uptake candidates."""

    grid: Grid
    masks: dict[str, Mask]
    """The mask of each uptake candidate on the grid of the PET, where it is measured."""
    covered_regions: tuple[str, ...]
    """The body regions that both scans cover."""
    reports_proposals: bool = False
    """Whether a generated report includes proposals, as it does when the reader supplied no lesions."""


@dataclass(frozen=True, kw_only=True)
class ScanAnalysis:
    """Everything that the models found in one scan."""

    grid: Grid
    lobes: dict[Lobe, Mask]
    uncovered_lobes: tuple[Lobe, ...]
    """The lobes that are missing, or cut off by the scanned field."""
    candidates: tuple[Candidate, ...]
    masks: dict[str, Mask]
    """By ID, on `grid`: the mask of each candidate, and the maps of the aortic root."""
    model_versions: dict[str, str]
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    searched_labels: tuple[str, ...] = CHEST_LABELS
    prompts: tuple[str, ...] | None = None
    """The sentences that a sentence model was given. None if the detectors saw no sentence."""
    anatomy_segments: dict[str, Mask] = field(default_factory=dict)
    """The organs and bones, by segment ID."""
    landmarks: dict[str, Point] = field(default_factory=dict)
    """An LPS point for locations that have no mask, by location name."""
    measurements: dict[str, float | None] = field(default_factory=dict)
    """The measurements of the anatomy, such as `ascending_aorta_mm`. None where one is not measurable."""
    calipers: dict[str, Caliper] = field(default_factory=dict)
    series: ImageSeries | None = None
    pet: PetAnalysis | None = None
    aortic_root: TavrPrediction | None = None
    prior: PriorStudy | None = None
    _union_cache: dict[tuple[str, ...], Mask] = field(default_factory=dict, init=False, repr=False, compare=False)

    def get_candidate(self, candidate_id: str | None) -> Candidate | None:
        return self._candidates_by_id.get(candidate_id or "")

    def get_uptake_candidate(self, candidate_id: str | None) -> UptakeCandidate | None:
        candidate = self.get_candidate(candidate_id)
        return candidate if isinstance(candidate, UptakeCandidate) else None

    def get_mask(self, mask_ids: tuple[str, ...]) -> Mask:
        """Return the union of the masks. It is cached, so that its centroid and volume are computed once."""
        if mask_ids not in self._union_cache:
            masks = [self.masks[mask_id] for mask_id in mask_ids]
            self._union_cache[mask_ids] = Mask.union(masks or [Mask.empty(self.grid)])
        return self._union_cache[mask_ids]

    def get_display_mask(self, mask_ids: tuple[str, ...]) -> Mask:
        """Return `get_mask(mask_ids)`, or the union on the grid of the PET if a lesion lies outside the CT."""
        is_outside_ct = any(lesion.id in mask_ids and not lesion.density for lesion in self.uptake_candidates)
        if self.pet and is_outside_ct:
            return Mask.union([self.pet.masks[mask_id] for mask_id in mask_ids if mask_id in self.pet.masks])
        return self.get_mask(mask_ids)

    def get_image_number(self, point_lps: ArrayLike) -> int | None:
        """Return the DICOM image number at a point. None outside the scan, and for a scan without numbers."""
        slice_index = round(float(self.grid.points_to_array(point_lps)[0]))
        if self.series is None or not 0 <= slice_index < len(self.series.image_numbers):
            return None
        return self.series.image_numbers[slice_index]

    def get_image_center(self, image_number: int) -> Point | None:
        """Return the LPS center of a DICOM image, or None if the scan has no image of that number."""
        if self.series is None or image_number not in self.series.image_numbers:
            return None
        index = (np.array(self.grid.shape) - 1) / 2
        index[0] = self.series.image_numbers.index(image_number)
        x, y, z = self.grid.array_to_points(index)
        return float(x), float(y), float(z)

    @property
    def slice_spacing_mm(self) -> float:
        """The distance between the acquired slices, which is the longest side of a voxel."""
        return float(self.grid.spacing.max())

    @cached_property
    def uptake_candidates(self) -> tuple[UptakeCandidate, ...]:
        return tuple(candidate for candidate in self.candidates if isinstance(candidate, UptakeCandidate))

    @cached_property
    def reported_uptake_candidates(self) -> tuple[UptakeCandidate, ...]:
        """The PET lesions of a generated report: the accepted ones, and abnormal proposals that the CT covers."""
        reports_proposals = self.pet is not None and self.pet.reports_proposals
        reported = []
        for lesion in self.uptake_candidates:
            is_abnormal_proposal = lesion.status is CandidateStatus.PROPOSED and not lesion.is_physiological
            if lesion.status is CandidateStatus.ACCEPTED or (
                reports_proposals and is_abnormal_proposal and lesion.density
            ):
                reported.append(lesion)
        return tuple(reported)

    @cached_property
    def total_uptake(self) -> Uptake | None:
        """The sum over the reported PET lesions. One that lies mostly within a larger one is not added again."""
        if self.pet is None:
            return None
        uptake_by_mask: dict[Mask, Uptake] = {}
        for lesion in sorted(self.reported_uptake_candidates, key=lambda lesion: -lesion.uptake.volume_ml):
            mask = self.pet.masks[lesion.id]
            if all(mask.count_overlap(larger_mask) <= mask.voxel_count / 2 for larger_mask in uptake_by_mask):
                uptake_by_mask[mask] = lesion.uptake
        return aggregate_uptake(list(uptake_by_mask.values())) if uptake_by_mask else None

    @cached_property
    def _candidates_by_id(self) -> dict[str, Candidate]:
        return {candidate.id: candidate for candidate in self.candidates}
