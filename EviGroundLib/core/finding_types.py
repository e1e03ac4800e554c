"""The declaration of a finding type: its phrases, its evidence and how a claim about it is verified."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from EviGroundLib.core.candidates import Candidate
from EviGroundLib.core.claims import AorticRootStructure, Quantity
from EviGroundLib.core.measurements import Measurements
from EviGroundLib.core.windows import SOFT_TISSUE, Window

Range = tuple[float, float]


@dataclass(frozen=True)
class Code:
    """A coded concept, as DICOM and Slicer's terminologies store it."""

    value: str
    scheme: str
    meaning: str


LESION_CODE = Code("52988006", "SCT", "Lesion")


@dataclass(frozen=True)
class Tolerance:
    """The largest difference at which two values agree: `absolute` plus `relative` times their mean."""

    absolute: float
    relative: float = 0

    def get_limit(self, value: float) -> float:
        """Return the largest accepted difference around `value`."""
        return self.absolute + self.relative * abs(value)

    def get_error(self, stated: float, observed: float) -> float:
        """Return the difference in units of the tolerance. Up to 1, the values agree."""
        return abs(stated - observed) / self.get_limit((stated + observed) / 2)


class LocationScale(StrEnum):
    """How precisely the candidates of a finding type are located."""

    LOBE = "lobe"
    SIDE = "side"
    ORGAN = "organ"  # The default location of the type is all that is known.


def accept_all(_value: object) -> bool:
    return True


def reject_all(_value: object) -> bool:
    return False


@dataclass(frozen=True, kw_only=True)
class MaskStrategy:
    """What the strategies that verify a claim against a detector's masks have in common."""

    label: str
    """The label of the candidates. Unless a detector declares it, every claim is `not_checked`."""
    location_scale: LocationScale = LocationScale.ORGAN
    size_tolerance: Tolerance = Tolerance(5, 0.5)
    extents: Mapping[str, Range] = field(default_factory=dict)
    """The range that each word of degree covers: the diameter in mm of an instance, or the ml of a region."""
    is_related: Callable[[Candidate], bool] = reject_all
    """Whether a candidate with another label may be described as this finding."""
    is_typical: Callable[[Measurements], bool] = accept_all
    """Whether a generated report uses this type's name, when several types share the label."""


@dataclass(frozen=True, kw_only=True)
class Instances(MaskStrategy):
    """Verifies countable lesions. Each lesion is assigned to one claim of the Findings."""

    diameter_range_mm: Range = (0, math.inf)
    """The diameters that the type's name covers when a claim states no size."""


@dataclass(frozen=True, kw_only=True)
class Regions(MaskStrategy):
    """Verifies a finding that is not counted. Its evidence is every candidate at the stated location."""

    is_compatible: Callable[[Candidate], bool] = accept_all
    """Whether the candidate's appearance can support an affirmed claim."""
    is_definite: Callable[[Candidate], bool] = accept_all
    """Whether the candidate's appearance is clear enough to contradict a negation."""
    is_specific: bool = True
    """False if the detector cannot tell this finding from others with its label: a claim is then never `found`."""
    is_sensitive: bool = True
    """False if the detector misses mild cases: the absence of a candidate then proves nothing."""
    limitation: str = ""
    """The sentence that explains `is_specific` or `is_sensitive` to the reader."""


@dataclass(frozen=True, kw_only=True)
class UptakeSites(MaskStrategy):
    """Verifies countable PET lesions, which are located anywhere in the body and have SUVs."""

    suv_tolerance: Tolerance


@dataclass(frozen=True, kw_only=True)
class MeasuredValue:
    """One entry of `ScanAnalysis.measurements`, with the limits that classify it.

    A value between `normal_limit` and `abnormal_limit` is in the gray zone, and verifies neither an affirmed nor a
    negated claim. If `abnormal_limit` is the lower of the two, low values are abnormal.
    """

    key: str
    location: str
    phrase: str
    """The subject of a sentence, such as "ascending aorta diameter"."""
    quantity: Quantity
    tolerance: Tolerance
    normal_limit: float
    abnormal_limit: float
    limits_by_modifier: Mapping[str, Range] = field(default_factory=dict)
    """Another normal and abnormal limit for a claim with a modifier such as "aneurysm"."""
    covers_parts: bool = True
    """Whether a normal value excludes the finding in each part of `location`, as no calcium does in each artery."""
    abnormal_sentence: str
    """The sentence of a generated report. `{value}` is replaced by the number with its unit."""
    normal_sentence: str = ""


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """Verifies a claim against measurements of the anatomy."""

    values: tuple[MeasuredValue, ...]
    label: str | None = None
    """The label of candidates to show as the evidence, such as calcium. They do not decide the verdict."""
    limitation: str = "It cannot be measured on this scan."
    """The reason to give when a value is missing."""


@dataclass(frozen=True, kw_only=True)
class ReferenceMeasurement:
    """Verifies the numbers of a claim against measurements on the reference mask of a structure."""

    structure: AorticRootStructure
    tolerances: Mapping[Quantity, Tolerance]


Strategy = Instances | Regions | UptakeSites | Thresholds | ReferenceMeasurement


@dataclass(frozen=True, kw_only=True)
class FindingType:
    """One category of finding. Each module of `EviGroundLib.findings` declares its types at module level.

    Example:
        PLEURAL_PLAQUE = FindingType(
            name="pleural_plaque",
            phrases=("pleural plaque(s)",),
            default_location="pleura",
            strategy=Regions(label="pleural_plaque", location_scale=LocationScale.SIDE),
        )
    """

    name: str
    """The `category` of its claims."""
    strategy: Strategy | None
    """None for a finding that is recognized and located, but never verified."""
    phrases: tuple[str, ...] = ()
    """Its nouns, in the notation of the lexicon."""
    default_location: str | None = None
    generic_findings: tuple[str, ...] = ()
    """Generic findings, such as "enlargement", that are this type when they lie within one of `locations`."""
    locations: tuple[str, ...] = ()
    display_name: str = ""
    """The noun in reasons and generated sentences, if it differs from `name` with spaces."""
    window: Window = SOFT_TISSUE
    code: Code = LESION_CODE
    is_acute: bool = False
    """Whether it contradicts "no acute abnormality"."""
    is_incidental: bool = False
    """Whether it is so common with age that it contradicts no normal statement, and its omission is not listed."""
    is_pertinent_negative: bool = False
    """Whether a generated report states its absence."""

    @property
    def phrase(self) -> str:
        """The noun in reasons and generated sentences."""
        return self.display_name or self.name.replace("_", " ")

    @property
    def label(self) -> str | None:
        """The label of the candidates that are its evidence, if it has any."""
        return self.strategy.label if isinstance(self.strategy, MaskStrategy | Thresholds) else None
