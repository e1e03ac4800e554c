"""The sentences of a report and the claims that each one makes."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from EviGroundLib.core.locations import Lobe, Side


class Category(StrEnum):
    """The nine categories of lung and pleural findings."""

    NODULE = "nodule"
    MASS = "mass"
    GROUND_GLASS = "ground_glass"
    CONSOLIDATION = "consolidation"
    ATELECTASIS = "atelectasis"
    PLEURAL_EFFUSION = "pleural_effusion"
    EMPHYSEMA = "emphysema"
    FIBROSIS = "fibrosis"
    OPACITY = "opacity"

    @property
    def phrase(self) -> str:
        """The display name, such as "ground-glass opacity"."""
        return "ground-glass opacity" if self is Category.GROUND_GLASS else self.value.replace("_", " ")


IN_SCOPE = frozenset(category.value for category in Category)
UPTAKE = "uptake"
"""The category of a claim about tracer uptake."""
ABNORMALITY = "abnormality"
"""The category of a normal statement: "The lungs are clear" negates any abnormality at the location "lung"."""
LUNG_RADS = "lung_rads"
"""The category of a stated Lung-RADS category, which is the claim's first modifier, such as "4A"."""
FOLLOW_UP = "follow_up"
"""The category of a follow-up recommendation. Its modifiers name the procedures; `Quantity.INTERVAL` is the delay."""

HEADER_SECTION = "header"
"""The section of letterhead, patient identifiers and signatures, which no export may contain."""


class Assertion(StrEnum):
    """Whether a sentence affirms, doubts or negates a finding."""

    PRESENT = "present"
    UNCERTAIN = "uncertain"
    ABSENT = "absent"


class AorticRootStructure(StrEnum):
    """The structures of an aortic root that have a region on the CT. Each value is also a claim category."""

    ANNULUS = "annulus"
    LEAFLET_CALCIUM = "leaflet_calcium"
    LVOT_CALCIUM = "lvot_calcium"
    LEFT_CORONARY = "left_coronary"
    RIGHT_CORONARY = "right_coronary"

    @property
    def phrase(self) -> str:
        """The display name, such as "LVOT calcium"."""
        return self.value.replace("_", " ").replace("lvot", "LVOT")

    @property
    def is_calcium(self) -> bool:
        return self.value.endswith("calcium")


class Quantity(StrEnum):
    """What a stated number measures."""

    DIAMETER = "diameter"  # The axis is not stated.
    LONG_AXIS = "long_axis"
    SHORT_AXIS = "short_axis"
    MEAN_DIAMETER = "mean_diameter"
    SOLID_COMPONENT = "solid_component"
    THICKNESS = "thickness"
    HEIGHT = "height"  # Of a coronary ostium above the annulus.
    PERIMETER = "perimeter"
    AREA = "area"
    VOLUME = "volume"
    ATTENUATION = "attenuation"
    RATIO = "ratio"
    SUV_MAX = "suv_max"
    SUV_MEAN = "suv_mean"
    SUV_PEAK = "suv_peak"
    INTERVAL = "interval"

    @property
    def phrase(self) -> str:
        """The display name, such as "short axis" or "SUVmax"."""
        return self.value.replace("suv_", "SUV").replace("_", " ")

    @property
    def unit(self) -> str:
        """The unit of `StatedMeasurement.value`; empty for a dimensionless quantity."""
        return _UNITS.get(self, "mm")


_UNITS = {
    Quantity.AREA: "mm²",
    Quantity.VOLUME: "mm³",
    Quantity.ATTENUATION: "HU",
    Quantity.RATIO: "",
    Quantity.SUV_MAX: "",
    Quantity.SUV_MEAN: "",
    Quantity.SUV_PEAK: "",
    Quantity.INTERVAL: "months",
}


class Comparator(StrEnum):
    """How the true value relates to a stated value."""

    EQUAL = "equal"
    LESS_THAN = "less_than"  # Includes "or less" and size words such as "subcentimeter".
    GREATER_THAN = "greater_than"  # Includes "at least".
    UP_TO = "up_to"  # The largest of several lesions has the value: "up to 6 mm", "the largest 6 mm".


@dataclass(frozen=True)
class StatedMeasurement:
    """A number that a sentence states for a finding, in `quantity.unit`."""

    quantity: Quantity
    value: float
    comparator: Comparator = Comparator.EQUAL
    range_start: float | None = None
    """The lower end of a range such as "20 to 26 mm", whose upper end is `value`."""
    is_prior: bool = False
    """Whether the value belongs to an earlier study, as in "previously 9 mm"."""
    size_word: str | None = None
    """The word that implies the value, such as "subcentimeter"; None for an explicit number."""


@dataclass(frozen=True)
class StatedCount:
    """The number of lesions that a sentence states: "two" is 2 to 2, a plural or "multiple" is 2 to None."""

    minimum: int
    maximum: int | None = None


@dataclass(frozen=True)
class ImageReference:
    """A reference to a DICOM image, such as "series 3, image 64" or "3/64"."""

    image_number: int
    series_number: int | None = None


@dataclass(frozen=True)
class UninterpretedText:
    """Text in a claim that the parser recognized as a number, location or negation but could not interpret."""

    attribute: Literal["number", "location", "negation"]
    text: str


SpanRole = Literal["finding", "location", "size", "cue"]


@dataclass(frozen=True)
class Span:
    """Characters to highlight, as offsets into the sentence's text."""

    start: int
    end: int
    role: SpanRole


TEXTURES = (
    "solid",
    "part_solid",
    "subsolid",
    "ground_glass",
    "calcified",
    "noncalcified",
    "cavitary",
    "partly_calcified",
    "fatty",
)
MARGINS = ("spiculated", "lobulated", "smooth", "irregular", "well_defined", "ill_defined")
DEGREES = ("trace", "small", "mild", "moderate", "large", "severe")
DISTRIBUTIONS = ("diffuse", "patchy", "focal", "linear", "subsegmental", "segmental", "lobar", "partial", "complete")
ZONES = (
    "apical", "basal", "upper_zone", "middle_zone", "lower_zone", "subpleural", "peripheral", "central", "perihilar",
    "perifissural", "endobronchial", "pleural", "anterior", "posterior", "upper_lobe", "lower_lobe",
)  # fmt: skip
INTERVAL_CHANGES = ("new", "stable", "growing", "shrinking", "resolved", "not_growing", "persistent")
"""`not_growing` ("no increase") and `persistent` ("not resolved") each allow more than one change."""
SUBTYPES = (
    "centrilobular", "paraseptal", "miliary", "tree_in_bud", "satellite", "honeycombing", "crazy_paving", "loculated",
    "empyema", "hemothorax", "hydropneumothorax",
)  # fmt: skip


@dataclass(frozen=True)
class Claim:
    """One finding that a sentence affirms, doubts or negates, with every attribute that the sentence states."""

    category: str
    """The name of a finding type, or another name such as "thyroid_nodule" for a finding that has no type."""
    assertion: Assertion = Assertion.PRESENT
    side: Side | None = None
    lobes: tuple[Lobe, ...] = ()
    size_mm: float | None = None
    """The largest current dimension among `stated_measurements`; for an effusion, its thickness."""
    multiple: bool = False
    """Whether the finding is plural or diffuse."""
    modifiers: tuple[str, ...] = ()
    """The canonical descriptors. `get_modifiers` selects one group of them, such as `TEXTURES`."""
    spans: tuple[Span, ...] = ()
    min_size_mm: float | None = None
    """The lower bound of "larger than 6 mm", which then is not `size_mm`."""
    location: str | None = None
    """The most specific name in the location vocabulary that contains the whole finding."""
    suv: float | None = None
    """The first current SUV among `stated_measurements`."""
    stated_measurements: tuple[StatedMeasurement, ...] = ()
    count: StatedCount | None = None
    segments: tuple[str, ...] = ()
    """The bronchopulmonary segments within `lobes`, such as "superior" or "posterior_basal"."""
    larger_side: Side | None = None
    """The side with the greater extent, as in "left greater than right"."""
    largest_lobe: Lobe | None = None
    """The lobe of the largest of several lesions. If it is all of `lobes`, the other lesions may lie anywhere."""
    image_reference: ImageReference | None = None
    uninterpreted: tuple[UninterpretedText, ...] = ()

    @property
    def in_scope(self) -> bool:
        """Whether the category is one of the nine lung and pleural categories."""
        return self.category in IN_SCOPE

    @property
    def is_checked(self) -> bool:
        """Whether the category is a lung or pleural finding, uptake or an aortic root structure."""
        return self.in_scope or self.category in (UPTAKE, *AorticRootStructure)

    @property
    def current_measurements(self) -> tuple[StatedMeasurement, ...]:
        return tuple(measurement for measurement in self.stated_measurements if not measurement.is_prior)

    @property
    def prior_measurements(self) -> tuple[StatedMeasurement, ...]:
        return tuple(measurement for measurement in self.stated_measurements if measurement.is_prior)

    def get_modifiers(self, group: tuple[str, ...]) -> tuple[str, ...]:
        """Return the modifiers that belong to `group`, such as `TEXTURES`, in the order of the sentence."""
        return tuple(modifier for modifier in self.modifiers if modifier in group)


@dataclass(frozen=True)
class Sentence:
    """A sentence exactly as it stands in the report, with its claims."""

    text: str
    section: str | None = None
    claims: tuple[Claim, ...] = ()
    location: str | None = None
    """The most specific name in the location vocabulary that the sentence is about."""
    image_reference: ImageReference | None = None
