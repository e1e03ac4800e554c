"""A prior study of the same patient, mapped into the coordinates of the current one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from EviGroundLib.core.candidates import Candidate
from EviGroundLib.core.measurements import Point
from EviGroundLib.study.source import ScanSource


@dataclass(frozen=True, kw_only=True)
class PriorLesion:
    """A candidate of the prior study."""

    lesion: Candidate
    mapped_centroid_lps: Point
    """Its position in the current scan."""
    is_covered: bool
    """Whether the current scan covers that position."""
    is_confident: bool
    """Whether it counted as a lesion by itself. Otherwise it only completes a pair."""
    is_still_visible: bool = False
    """For a CT lesion, whether the current scan has a similar attenuation at that position."""
    current_suv_max: float | None = None
    """For a PET lesion, the highest SUV at that position in the current PET."""


@dataclass(frozen=True, kw_only=True)
class PriorStudy:
    """What is kept of a prior study. The fields with a default are absent from studies of format 1."""

    lesions: tuple[PriorLesion, ...]
    pet_z_range: tuple[float, float] | None
    """The lowest and the highest z of the current scan that the prior PET covers. None without a prior PET."""
    ct_z_range: tuple[float, float] | None = None
    searched_labels: tuple[str, ...] = ()
    """The labels that were searched for in the prior study. Only a lesion with one of them can be called new."""
    previously_visible_ids: tuple[str, ...] = ()
    """The current CT candidates at whose position the prior scan has a similar attenuation."""
    interval_days: int | None = None
    """None unless both scans have a DICOM study date."""
    scan: ScanSource | None = None
    current_to_prior: tuple[tuple[float, ...], ...] = ()
    """The three rows of the affine map of LPS points."""

    def map_to_prior(self, point_lps: ArrayLike) -> Point:
        """Map a point of the current scan to the prior scan."""
        x, y, z = np.array(self.current_to_prior) @ np.append(point_lps, 1)
        return float(x), float(y), float(z)

    def map_to_current(self, point_lps: ArrayLike) -> Point:
        """Map a point of the prior scan to the current scan."""
        matrix = np.array(self.current_to_prior)
        x, y, z = np.linalg.solve(matrix[:, :3], np.asarray(point_lps) - matrix[:, 3])
        return float(x), float(y), float(z)
