"""The protocols that models implement, and the records that they return."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from EviGroundLib.core.candidates import CHEST_LABELS, LocationPrediction
from EviGroundLib.core.locations import Lobe, Side
from EviGroundLib.core.measurements import Point
from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Mask, Volume
from EviGroundLib.study.aortic_root import AorticRootInputs, TavrPrediction

MIN_LOBE_ML = 30
"""A smaller lobe counts as missing."""

ProgressCallback = Callable[[float, str], None]
"""Receives the completed fraction of the work, and a description of the next step."""


@dataclass(frozen=True)
class Anatomy:
    lobes: dict[Lobe, Mask]
    territory: Volume
    """A coarse label map of the lobes, 1 to 5 in the order of `Lobe`, that also covers the pleural space."""
    segments: Mapping[str, Mask] = field(default_factory=dict)
    """Organs and bones on the grid of the scan, by their segment ID in `anatomy.seg.nrrd`."""
    fissure_uncertainty_mm: Mapping[Side, float] = field(default_factory=dict)
    """How far the borders between the lobes of each lung may be from the fissures."""
    auxiliary_masks: Mapping[str, Mask] = field(default_factory=dict)
    """Structures that serve only landmarks and measurements, on any grid. They are not stored."""


@dataclass(frozen=True)
class Detection:
    kind: str
    """The candidate label: a `Kind`, or another label that the detector declares."""
    mask: Mask
    score: float
    prompt: str | None = None
    texture: str | None = None
    """One of "solid", "part_solid" and "ground_glass", if the detector classifies texture."""


class NoLungsError(InputError):
    def __init__(self) -> None:
        super().__init__("No lungs are in view in this scan; a chest CT is needed.")


class AnatomySegmenter(Protocol):
    def label(self, scan: Volume) -> Anatomy:
        """Segment the lobes, and any organs. Raises `NoLungsError` if the scan shows no lungs."""


class OrganModel(Protocol):
    def organs(self, scan: Volume) -> Mapping[str, Mask]:
        """Segment the organs and bones in view, by their name in the location vocabulary."""


class Detector(Protocol):
    def detect(self, scan: Volume, anatomy: Anatomy) -> Iterable[Detection]:
        """Find lesions, with masks on the grid of the scan."""


class ClickSegmenter(Protocol):
    def segment_lesion(
        self, scan: Volume, include_points_lps: Sequence[Point], exclude_points_lps: Sequence[Point] = ()
    ) -> Detection:
        """Segment the lesion that contains `include_points_lps` and not `exclude_points_lps`."""


class SentenceGrounder(Protocol):
    def ground(self, scan: Volume, sentences: Sequence[str]) -> Iterable[tuple[Mask, float]]:
        """Return for each sentence a mask on the grid of the scan, which may be empty, and a confidence."""


class ReportGenerator(Protocol):
    def write(self, scan: Volume, on_text: Callable[[str], None]) -> str:
        """Generate a report. `on_text` receives the whole text so far, each time it grows."""


class LesionModel(Protocol):
    def locate(self, ct: Volume, mask: Mask) -> Mapping[str, float]:
        """Return the probability of each location of the vocabulary for a PET lesion."""

    def caption(self, ct: Volume, pet: Volume, mask: Mask, guesses: Sequence[LocationPrediction]) -> str | None:
        """Return a sentence without numbers, or None to have one composed from a template."""


class AorticRootModel(Protocol):
    version: str

    def examine(
        self, scan: Volume, report: str | None, inputs: AorticRootInputs, ct: Path | None
    ) -> tuple[TavrPrediction, dict[str, Mask]]:
        """Return the prediction for an aortic root, and its masks by ID. Without a report, it generates one."""


@dataclass(frozen=True)
class LabeledDetector:
    """A detector with the labels that it is responsible for. Its detections of any other label are dropped."""

    detector: Detector
    labels: tuple[str, ...] = CHEST_LABELS


@dataclass(frozen=True)
class Models:
    """The loaded models of a run."""

    anatomy_segmenter: AnatomySegmenter
    detectors: tuple[LabeledDetector, ...]
    versions: dict[str, str]
    verifier: SentenceGrounder | None = None
    """Segments each sentence, in place of `detectors`."""
    generator: ReportGenerator | None = None
    lesion_model: LesionModel | None = None
    """Required for a PET."""
    organ_model: OrganModel | None = None
    prompt_labels: tuple[str, ...] = CHEST_LABELS
    """The labels that `verifier` can segment."""
    aortic_root_model: AorticRootModel | None = None
    click_segmenter: ClickSegmenter | None = None

    @property
    def detector_labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(label for entry in self.detectors for label in entry.labels))
