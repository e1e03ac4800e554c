"""The sizes, attenuations and uptake values of a lesion."""

from dataclasses import dataclass

Point = tuple[float, float, float]


@dataclass(frozen=True)
class Caliper:
    """The line along which a length was measured."""

    start_lps: Point
    end_lps: Point


@dataclass(frozen=True)
class Measurements:
    """What is measured on a mask. The fields with a default are absent from studies of format 1."""

    volume_ml: float
    long_axis_mm: float
    """The longest diameter in an axial slice."""
    max_diameter_mm: float
    """The longest diameter in an axial, coronal or sagittal slice."""
    mean_hu: float | None
    """None for a PET lesion outside the field of the CT."""
    solid_volume_ml: float
    """The part that is nearly as dense as soft tissue."""
    thickness_mm: float | None
    """The depth of an effusion."""
    short_axis_mm: float | None = None
    """The width perpendicular to the long axis, in the same slice."""
    calcified_volume_ml: float | None = None
    cavity_volume_ml: float | None = None
    """The air that the solid part encloses."""
    hu_percentiles: tuple[float, float, float] | None = None
    """The 10th, 50th and 90th percentile, without the rim that partial volume darkens."""
    calipers: tuple[Caliper, ...] = ()
    """The long axis and the short axis."""

    def __post_init__(self) -> None:
        if self.volume_ml <= 0:
            raise ValueError(f"volume_ml must be positive, not {self.volume_ml}")


@dataclass(frozen=True)
class Uptake:
    """The SUV indices of a PET lesion."""

    suv_max: float
    suv_mean: float
    suv_peak: float
    """The highest mean of a 1 ml sphere that is centered in the lesion."""
    volume_ml: float
    long_axis_mm: float
    tlg: float
    """Total lesion glycolysis in grams: `suv_mean` times `volume_ml`."""

    def __post_init__(self) -> None:
        if self.volume_ml <= 0:
            raise ValueError(f"volume_ml must be positive, not {self.volume_ml}")


@dataclass(frozen=True)
class Density:
    """The attenuation of a PET lesion. Its mask is wider than what CT shows, so percentiles say more than the mean."""

    median_hu: float
    percentile_90_hu: float
    background_hu: float
    """The median of a shell around the lesion."""
