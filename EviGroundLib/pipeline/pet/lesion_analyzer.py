"""Measures and locates the lesions of a PET/CT, whether a reader supplied them or they were proposed."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from EviGroundLib.core.candidates import CandidateSource, CandidateStatus, UptakeCandidate
from EviGroundLib.core.locations import Lobe, Side
from EviGroundLib.core.measurements import Measurements
from EviGroundLib.core.thresholds import SOLID_HU
from EviGroundLib.core.windows import SOFT_TISSUE
from EviGroundLib.evidence.interfaces import LesionModel
from EviGroundLib.imaging import Array, Grid, Mask, Volume
from EviGroundLib.imaging.uptake import measure_uptake
from EviGroundLib.language.captions import parse_caption
from EviGroundLib.language.location_confidence import (
    Confidences,
    assign_to_lobe,
    get_display_window,
    get_likely_location,
    get_top_predictions,
    restrict_to_side,
)
from EviGroundLib.language.locations import REGIONS, get_leaf_locations, get_location_hierarchy, get_location_side
from EviGroundLib.pipeline.lobe_location import LobeDistanceMap
from EviGroundLib.pipeline.pet.appearance import measure_density
from EviGroundLib.pipeline.pet.organ_guidance import assign_to_organ, restrict_to_level
from EviGroundLib.pipeline.pet.physiological import is_physiological

MIN_MIDLINE_DISTANCE_MM = 30
"""Farther from the midline, the position decides the side, whatever the location model says."""
_BODY_HU = -500
_BODY_SUV = 0.2
_BODY_SPACING_MM = 8
_MIDLINE_SLAB_MM = 50
_PROBE_STEP_MM = 22.5
_MIN_PROBE_PROBABILITY = 0.75
_MIN_PROBE_COUNT = 2


class LesionAnalyzer:
    def __init__(
        self,
        ct: Volume,
        pet: Volume,
        model: LesionModel,
        lobes: Mapping[Lobe, Mask],
        organs: Mapping[str, Mask] | None = None,
    ) -> None:
        """`lobes` are empty where no lungs are in view. `organs` are masks on the grid of `ct`, keyed by location."""
        self._ct = ct
        self._pet = pet
        self._model = model
        self._lobes = lobes
        self._organs = organs or {}
        self._distance_map = LobeDistanceMap.from_lobes(lobes)
        self._body_grid = Grid.create_axis_aligned(
            np.vstack([ct.grid.corners, pet.grid.corners]), (_BODY_SPACING_MM,) * 3
        )
        hu = ct.resample_linear(self._body_grid, np.nan).array
        self._ct_body_points = self._body_grid.array_to_points(np.argwhere(hu > _BODY_HU))
        # A CT can be cropped to one limb; the PET then shows the rest of the body.
        is_body_outside_ct = np.isnan(hu) & (pet.resample_linear(self._body_grid).array > _BODY_SUV)
        pet_body_points = self._body_grid.array_to_points(np.argwhere(is_body_outside_ct))
        self._body_points = np.vstack([self._ct_body_points, pet_body_points])

    def describe(self, lesion_id: str, pet_mask: Mask, status: CandidateStatus) -> UptakeCandidate:
        """Measure and locate a lesion. One that is accepted from the start is the reader's."""
        lesion = self._measure(lesion_id, pet_mask)
        if status is CandidateStatus.ACCEPTED:
            lesion = replace(lesion, status=status, source=CandidateSource.READER)
        if lesion.density is None:
            return lesion
        confidences = restrict_to_side(self._predict_locations(pet_mask), lesion.side)
        predictions = get_top_predictions(confidences)
        location, probability = get_likely_location(confidences)
        lesion = replace(
            lesion,
            location=location,
            location_predictions=predictions,
            score=probability,
            window=get_display_window(confidences),
        )
        if self._distance_map and location and get_location_hierarchy()[location] <= get_location_hierarchy()["lung"]:
            lobe, adjacent_lobes = self._distance_map.locate(pet_mask)
            lesion = replace(lesion, lobe=lobe, adjacent_lobes=adjacent_lobes)
        # A captioner always names some location, so it is not asked when even the region is uncertain.
        caption = self._model.caption(self._ct, self._pet, pet_mask, predictions) if location else None
        return replace(
            lesion,
            caption=caption if caption and _is_consistent(caption, lesion) else None,
            is_physiological=status is CandidateStatus.PROPOSED and is_physiological(lesion),
        )

    def find_covered_regions(self) -> tuple[str, ...]:
        """Return the body regions to which the location model assigns some sampled points of both scans."""
        pet_z = self._pet.grid.corners[:, 2]
        body_z = self._ct_body_points[:, 2]
        points = self._ct_body_points[(body_z > pet_z.min()) & (body_z < pet_z.max())]
        probe_count = round(np.ptp(points[:, 2]) / _PROBE_STEP_MM) if len(points) else 0
        votes: Counter[str] = Counter()
        for point in np.random.default_rng(0).permutation(points)[:probe_count]:
            box = self._body_grid.get_box_around(np.array([point - 1, point + _BODY_SPACING_MM + 1]))
            probe = Mask.from_array(np.ones((2, 2, 2), bool), self._body_grid, box)
            confidences = restrict_to_level(self._model.locate(self._ct, probe), point[2], self._lobes)
            for region in REGIONS:
                probability = sum(confidences.get(name, 0) for name in get_location_hierarchy()[region])
                votes[region] += probability > _MIN_PROBE_PROBABILITY
        return tuple(region for region in REGIONS if votes[region] >= _MIN_PROBE_COUNT)

    def _measure(self, lesion_id: str, pet_mask: Mask) -> UptakeCandidate:
        uptake = measure_uptake(self._pet, pet_mask)
        density = measure_density(self._ct, pet_mask)
        hu_values = pet_mask.resample_to(self._ct.grid).get_values(self._ct)
        measurements = Measurements(
            volume_ml=uptake.volume_ml,
            long_axis_mm=uptake.long_axis_mm,
            max_diameter_mm=uptake.long_axis_mm,
            mean_hu=float(hu_values.mean()) if density else None,
            solid_volume_ml=np.count_nonzero(hu_values > SOLID_HU) * self._ct.grid.voxel_volume_ml,
            thickness_mm=None,
        )
        return UptakeCandidate(
            id=lesion_id,
            score=0.0,
            measurements=measurements,
            window=SOFT_TISSUE,
            centroid_lps=tuple(pet_mask.centroid_lps.tolist()),
            side=self._get_side(pet_mask.centroid_lps),
            uptake=uptake,
            density=density,
        )

    def _predict_locations(self, pet_mask: Mask) -> Confidences:
        ct_mask = pet_mask.resample_to(self._ct.grid)
        confidences = restrict_to_level(self._model.locate(self._ct, pet_mask), pet_mask.centroid_lps[2], self._lobes)
        confidences = assign_to_organ(confidences, ct_mask, self._organs)
        if self._distance_map is None:
            return confidences
        lung_voxel_count = sum(ct_mask.count_overlap(lobe.resample_to(ct_mask.grid)) for lobe in self._lobes.values())
        lobe, adjacent_lobes = self._distance_map.locate(pet_mask)
        return assign_to_lobe(confidences, lobe, adjacent_lobes, lung_voxel_count / ct_mask.voxel_count)

    def _get_side(self, point_lps: Array) -> Side | None:
        slab_x = self._body_points[abs(self._body_points[:, 2] - point_lps[2]) < _MIDLINE_SLAB_MM, 0]
        if not len(slab_x):
            return None
        offset_mm = point_lps[0] - np.percentile(slab_x, [10, 90]).mean()
        if abs(offset_mm) < MIN_MIDLINE_DISTANCE_MM:
            return None
        return Side.LEFT if offset_mm > 0 else Side.RIGHT


def _is_consistent(caption: str, lesion: UptakeCandidate) -> bool:
    """Return whether a caption names a location, and not one on the other side."""
    stated_location, _ = parse_caption(caption)
    if stated_location is None:
        return False
    lesion_side = lesion.side or get_leaf_locations()[lesion.location_predictions[0].location].side
    return {get_location_side(stated_location), lesion_side} != {Side.LEFT, Side.RIGHT}
