"""Registers a prior study to the current scan, and maps its lesions into the current coordinates."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from EviGroundLib.core.candidates import Candidate, CandidateStatus, Kind, UptakeCandidate
from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Array, Grid, Mask, Volume
from EviGroundLib.imaging.crops import CropSpec
from EviGroundLib.imaging.metadata import require_same_patient
from EviGroundLib.imaging.registration import Alignment, align_scans
from EviGroundLib.pipeline.analysis_editing import apply_analysis_edit
from EviGroundLib.pipeline.prior.changes import PAIRING_TOLERANCE_MM, get_confident_ids
from EviGroundLib.study import Study, open_scan
from EviGroundLib.study.analysis import ScanAnalysis
from EviGroundLib.study.history import SOFTWARE_AUTHOR, Action, Change
from EviGroundLib.study.prior import PriorLesion, PriorStudy

MIN_VISIBLE_CONTRAST_FRACTION = 0.6
"""A lesion is visible in the other scan if that has this fraction of its contrast to normal lung."""
_LUNG_HU = -850
_SUV_NEIGHBORHOOD = CropSpec(spacing_mm=3, shape=(7, 7, 7))
_SEARCH_RADIUS_VOXELS = 2


def add_prior_study(
    study: Study, scan: Volume, pet: Volume | None, prior_study: Study, author: str = SOFTWARE_AUTHOR
) -> Study:
    """Compare a study with a prior one, and verify its report again. `scan` and `pet` are its own images."""
    prior = compare_with_prior(study.analysis, scan, pet, prior_study)
    change = Change(author, Action.PRIOR, after=prior_study.scan.sha256)
    return apply_analysis_edit(study, replace(study.analysis, prior=prior), change)


def compare_with_prior(analysis: ScanAnalysis, scan: Volume, pet: Volume | None, prior_study: Study) -> PriorStudy:
    """Align the two CTs, and record where each prior lesion lies now and what the other scan shows at each lesion.

    Raises:
        InputError: The prior is of another patient, by its header or its anatomy, or is dated after the scan.
    """
    prior_scan = open_scan(prior_study)
    require_same_patient(scan.metadata, prior_scan.metadata, "The prior study")
    interval_days = _get_interval_days(scan, prior_scan)
    alignment = align_scans(scan, prior_scan, Mask.union(list(analysis.lobes.values())))

    prior_analysis = prior_study.analysis
    confident_ids = get_confident_ids(prior_analysis)
    prior_lesions = []
    for lesion in _get_comparable_lesions(prior_analysis):
        point = alignment.map_to_fixed(np.array([lesion.centroid_lps]))[0]
        is_uptake = isinstance(lesion, UptakeCandidate)
        suv_max = _measure_suv_max(pet, point) if pet and is_uptake else None
        prior_lesions.append(
            PriorLesion(
                lesion=lesion,
                mapped_centroid_lps=tuple(point.tolist()),
                is_covered=suv_max is not None if is_uptake else _contains_point(scan.grid, point),
                is_confident=lesion.id in confident_ids,
                is_still_visible=not is_uptake and _is_visible(lesion, prior_scan, scan, point),
                current_suv_max=suv_max,
            )
        )
    previously_visible_ids = [
        lesion.id
        for lesion in _get_comparable_lesions(analysis)
        if not isinstance(lesion, UptakeCandidate)
        and _is_visible(lesion, scan, prior_scan, alignment.map_to_moving(np.array([lesion.centroid_lps]))[0])
    ]
    return PriorStudy(
        lesions=tuple(prior_lesions),
        pet_z_range=_map_z_range(prior_analysis.pet.grid, alignment) if prior_analysis.pet else None,
        ct_z_range=_map_z_range(prior_scan.grid, alignment),
        searched_labels=prior_analysis.searched_labels,
        previously_visible_ids=tuple(previously_visible_ids),
        interval_days=interval_days,
        scan=prior_study.scan,
        current_to_prior=tuple(tuple(row) for row in alignment.matrix[:3].tolist()),
    )


def _get_interval_days(scan: Volume, prior_scan: Volume) -> int | None:
    if scan.metadata.study_date is None or prior_scan.metadata.study_date is None:
        return None
    interval_days = (scan.metadata.study_date - prior_scan.metadata.study_date).days
    if interval_days < 0:
        raise InputError(f"The prior study is dated {-interval_days} days after this scan; exchange the two.")
    return interval_days


def _get_comparable_lesions(analysis: ScanAnalysis) -> list[Candidate]:
    return [
        candidate
        for candidate in analysis.candidates
        if candidate.label in PAIRING_TOLERANCE_MM and candidate.status is not CandidateStatus.REJECTED
    ]


def _contains_point(grid: Grid, point: Array) -> bool:
    index = grid.points_to_array(point)
    return bool(np.all((index > 0) & (index < np.array(grid.shape) - 1)))


def _map_z_range(prior_grid: Grid, alignment: Alignment) -> tuple[float, float]:
    axis_ends = np.tile(prior_grid.corners.mean(axis=0), (2, 1))
    axis_ends[:, 2] = prior_grid.corners[:, 2].min(), prior_grid.corners[:, 2].max()
    lowest_z, highest_z = alignment.map_to_fixed(axis_ends)[:, 2]
    return float(lowest_z), float(highest_z)


def _measure_suv_max(pet: Volume, point: Array) -> float | None:
    if not _contains_point(pet.grid, point):
        return None
    return float(_SUV_NEIGHBORHOOD.crop_volume(pet, point).max())


def _is_visible(lesion: Candidate, own_scan: Volume, other_scan: Volume, other_point: Array) -> bool:
    """Compare the lesion's central cube with the densest such cube near `other_point`.

    A detector can miss a lesion in one of the scans. This keeps it from being called new or resolved.
    """
    if lesion.label != Kind.FOCAL:
        return False
    spacing_mm = max(lesion.measurements.long_axis_mm / 6, 1.2)
    own_hu = CropSpec(spacing_mm, (3, 3, 3)).crop_volume(own_scan, np.array(lesion.centroid_lps), _LUNG_HU).mean()
    search_shape = (3 + 2 * _SEARCH_RADIUS_VOXELS,) * 3
    neighborhood = CropSpec(spacing_mm, search_shape).crop_volume(other_scan, other_point, _LUNG_HU)
    other_hu = ndimage.uniform_filter(neighborhood, 3)[1:-1, 1:-1, 1:-1].max()
    return bool(other_hu - _LUNG_HU > MIN_VISIBLE_CONTRAST_FRACTION * (own_hu - _LUNG_HU))
