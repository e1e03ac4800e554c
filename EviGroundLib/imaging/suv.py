"""Converts the values of a PET series to body-weight SUV, from its DICOM headers."""

from collections.abc import Sequence

from pydicom import Dataset
from pydicom.tag import Tag

from EviGroundLib.errors import InputError
from EviGroundLib.imaging.pet_tags import UnknownSuvError, format_tag, get_positive, get_private_text, get_required
from EviGroundLib.imaging.pet_timing import SeriesTiming, compute_decay_factor

PHILIPS_SUV_FACTOR_TAG = 0x70531000
PHILIPS_ACTIVITY_FACTOR_TAG = 0x70531009

# For each quantity, the plausible range in each unit that it is entered in, and that unit's conversion factor.
_WEIGHT_RANGES_KG = ((2, 350, 1.0), (2_000, 350_000, 1e-3))
_HEIGHT_RANGES_CM = ((0.4, 2.5, 100.0), (40, 250, 1.0))
_DOSE_RANGES_BQ = ((3e6, 5e9, 1.0), (35, 2_500, 1e6))  # a number below 35 may be MBq or mCi


def compute_suv_factors(headers: Sequence[Dataset], name: str) -> list[float]:
    """Return the SUVbw per rescaled pixel value for each slice of a series.

    Raises:
        InputError: A tag is missing, implausible or contradictory. The message gives `name` and the tag.
    """
    try:
        if "ATTN" not in str(headers[0].get("CorrectedImage") or "ATTN"):
            raise UnknownSuvError(f"{format_tag('CorrectedImage')} shows no attenuation correction")
        timing = SeriesTiming.from_headers(headers)
        return [_compute_suv_factor(header, timing) for header in headers]
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"The SUV of {name} cannot be known: {error}.") from error


def _compute_suv_factor(header: Dataset, timing: SeriesTiming) -> float:
    units = get_required(header, "Units")
    if units == "BQML":
        return _compute_suv_per_bqml(header, timing)
    if units == "GML":
        is_body_weight = (header.get("SUVType") or "BW") == "BW"
        return 1.0 if is_body_weight else _get_weight_kg(header) / _compute_lean_mass_kg(header)
    if units == "CM2ML":
        du_bois_area_cm2 = 71.84 * _get_height_cm(header) ** 0.725 * _get_weight_kg(header) ** 0.425
        return 1000 * _get_weight_kg(header) / du_bois_area_cm2
    if units != "CNTS":
        raise UnknownSuvError(f"{format_tag('Units')} is {units}, which is no activity concentration")
    suv_per_count = float(get_private_text(header, PHILIPS_SUV_FACTOR_TAG) or 0)
    if suv_per_count:
        return suv_per_count
    bqml_per_count = float(get_private_text(header, PHILIPS_ACTIVITY_FACTOR_TAG) or 0)
    if bqml_per_count:
        return bqml_per_count * _compute_suv_per_bqml(header, timing)
    raise UnknownSuvError(
        f"it holds counts, and the scale factors {Tag(PHILIPS_SUV_FACTOR_TAG)} and "
        f"{Tag(PHILIPS_ACTIVITY_FACTOR_TAG)} are missing"
    )


def _compute_suv_per_bqml(header: Dataset, timing: SeriesTiming) -> float:
    weight_kg = _get_weight_kg(header)
    tracer = get_required(header, "RadiopharmaceuticalInformationSequence")[0]
    dose_bq = _convert_by_range(tracer, "RadionuclideTotalDose", _DOSE_RANGES_BQ, "dose in Bq or MBq (it may be mCi)")
    return 1000 * weight_kg / (dose_bq * compute_decay_factor(header, tracer, timing))


def _get_weight_kg(header: Dataset) -> float:
    return _convert_by_range(header, "PatientWeight", _WEIGHT_RANGES_KG, "weight in kilograms or grams")


def _get_height_cm(header: Dataset) -> float:
    return _convert_by_range(header, "PatientSize", _HEIGHT_RANGES_CM, "height in meters or centimeters")


def _convert_by_range(
    header: Dataset, keyword: str, ranges: Sequence[tuple[float, float, float]], description: str
) -> float:
    value = get_positive(header, keyword)
    for minimum, maximum, factor in ranges:
        if minimum <= value <= maximum:
            return value * factor
    raise UnknownSuvError(f"{format_tag(keyword)} is {value:g}, which is no plausible {description}")


def _compute_lean_mass_kg(header: Dataset) -> float:
    """Return the mass that the scanner used for its SUV. For the sex O it is the mean of the two formulas."""
    weight_kg = _get_weight_kg(header)
    height_cm = _get_height_cm(header)
    ratio_squared = (weight_kg / height_cm) ** 2
    bmi = weight_kg / (height_cm / 100) ** 2
    male_and_female_masses = {
        "LBM": (1.10 * weight_kg - 120 * ratio_squared, 1.07 * weight_kg - 148 * ratio_squared),
        "LBMJAMES128": (1.10 * weight_kg - 128 * ratio_squared, 1.07 * weight_kg - 148 * ratio_squared),
        "LBMJANMA": (9270 * weight_kg / (6680 + 216 * bmi), 9270 * weight_kg / (8780 + 244 * bmi)),
        "IBW": (48.0 + 1.06 * (height_cm - 152), 45.5 + 0.91 * (height_cm - 152)),
    }
    if header.SUVType not in male_and_female_masses:
        raise UnknownSuvError(f"{format_tag('SUVType')} is {header.SUVType}, which does not go with g/ml")
    male_kg, female_kg = male_and_female_masses[header.SUVType]
    return {"M": male_kg, "F": female_kg}.get(get_required(header, "PatientSex"), (male_kg + female_kg) / 2)
