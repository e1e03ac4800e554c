"""Candidates: the lesions that a model detected or a reader added, before any report is read."""

from dataclasses import dataclass
from enum import StrEnum

from EviGroundLib.core.locations import Lobe, Side
from EviGroundLib.core.measurements import Density, Measurements, Point, Uptake
from EviGroundLib.core.windows import Window


class Kind(StrEnum):
    """The candidate labels of the bundled detectors. Another detector may declare any other string."""

    FOCAL = "focal"
    OPACITY = "opacity"
    EFFUSION = "effusion"
    EMPHYSEMA = "emphysema"
    BAND = "band"  # common in healthy lungs, so it supports a sentence but is never reported by itself
    OTHER = "other"  # segmented by a sentence model for a sentence of no registered finding type


CHEST_LABELS = (Kind.FOCAL, Kind.OPACITY, Kind.EFFUSION, Kind.EMPHYSEMA, Kind.BAND)
UPTAKE_LABEL = "uptake"


class CandidateStatus(StrEnum):
    """The reader's decision on a candidate."""

    PROPOSED = "proposed"
    ACCEPTED = "accepted"  # also a lesion that the reader supplied or clicked
    REJECTED = "rejected"


class CandidateSource(StrEnum):
    """Who segmented a candidate."""

    MODEL = "model"
    READER = "reader"


@dataclass(frozen=True)
class LocationPrediction:
    """A location of the vocabulary with its probability."""

    location: str
    confidence: float


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A located and measured lesion. Its mask is `ScanAnalysis.masks[id]`."""

    id: str
    label: str
    score: float
    measurements: Measurements
    window: Window
    centroid_lps: Point
    side: Side | None = None
    """None near the midline."""
    lobe: Lobe | None = None
    """The lobe that holds most of the lesion or is nearest to it. None outside the chest."""
    adjacent_lobes: tuple[Lobe, ...] = ()
    """Other lobes that may hold the lesion, because it lies within the uncertainty of a fissure."""
    segment: str | None = None
    """The approximate bronchopulmonary segment."""
    location: str | None = None
    """The most specific location of the vocabulary that is likely, or the reader's choice."""
    location_predictions: tuple[LocationPrediction, ...] = ()
    texture: str | None = None
    """The detector's class, if it gives one: "solid", "part_solid" or "ground_glass"."""
    status: CandidateStatus = CandidateStatus.PROPOSED
    source: CandidateSource = CandidateSource.MODEL
    prompt: str | None = None
    """The sentence that a sentence model segmented it for. It is evidence for no other sentence."""


@dataclass(frozen=True, kw_only=True)
class UptakeCandidate(Candidate):
    """A PET lesion. Its `score` is the probability of its `location`."""

    label: str = UPTAKE_LABEL
    uptake: Uptake
    density: Density | None
    """None outside the field of the CT."""
    caption: str | None = None
    """The sentence of a trained captioner."""
    name: str = ""
    """The name of the segment that it was supplied as."""
    has_reader_location: bool = False
    is_physiological: bool = False
    """Whether it is normal uptake or excretion, which is neither reported nor held against a negation."""
