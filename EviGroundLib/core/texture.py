"""The texture of a lesion, from its attenuation.

Each texture has a limit from which it is confirmed and one from which it is refuted. Between them it is undecided.
The refuting limits lie outside about 97% of the LIDC-IDRI nodules that radiologists gave that texture.
"""

from collections.abc import Callable

from EviGroundLib.core.candidates import Candidate
from EviGroundLib.core.measurements import Measurements

MIN_RESOLVED_DIAMETER_MM = 10
"""A smaller lesion has too few voxels for a cavity, and its mean HU is dominated by partial volume."""
_DESCRIBED_TEXTURES = ("calcified", "solid", "ground_glass", "part_solid")


def get_solid_fraction(measurements: Measurements) -> float:
    """Return the fraction of the volume that is nearly as dense as soft tissue."""
    return measurements.solid_volume_ml / measurements.volume_ml


def has_texture(candidate: Candidate, texture: str) -> bool | None:
    """Return whether a lesion has `texture`, or None if its attenuation and the detector's class leave it open."""
    if texture == "subsolid":
        results = {has_texture(candidate, "ground_glass"), has_texture(candidate, "part_solid")}
        return True if True in results else False if results == {False} else None
    if texture == "noncalcified":
        is_calcified = has_texture(candidate, "calcified")
        return None if is_calcified is None else not is_calcified
    classify = _CLASSIFIERS.get(texture)
    result = classify(candidate.measurements) if classify else None
    if candidate.texture == texture and not result:
        return True if result is None else None
    return result


def classify_texture(candidate: Candidate) -> str | None:
    """Return the texture that a generated report states, or None if none is confirmed."""
    confirmed = [texture for texture in _DESCRIBED_TEXTURES if has_texture(candidate, texture)]
    if candidate.texture in confirmed and "calcified" not in confirmed:
        return candidate.texture
    return next(iter(confirmed), None)


def describe_texture(candidate: Candidate) -> str | None:
    """Return the observed texture for a check, such as "solid, median 35 HU"."""
    median_hu = _get_median_hu(candidate.measurements)
    texture = classify_texture(candidate)
    parts = [texture.replace("_", " ")] if texture else []
    parts += ["cavitary"] if has_texture(candidate, "cavitary") else []
    parts += [f"{median_hu:.0f} HU"] if median_hu is not None else []
    return ", ".join(parts) or None


def _decide(is_confirmed: bool, is_refuted: bool) -> bool | None:
    return False if is_refuted else is_confirmed or None


def _get_median_hu(measurements: Measurements) -> float | None:
    """A study of format 1 has only the mean."""
    if measurements.hu_percentiles:
        return measurements.hu_percentiles[1]
    return measurements.mean_hu if measurements.long_axis_mm >= 2 * MIN_RESOLVED_DIAMETER_MM else None


def _is_solid(measurements: Measurements) -> bool | None:
    median_hu = _get_median_hu(measurements)
    if median_hu is None:
        return None
    is_small = measurements.long_axis_mm < MIN_RESOLVED_DIAMETER_MM
    return _decide(
        is_confirmed=median_hu > (-300 if is_small else -150), is_refuted=median_hu < (-500 if is_small else -420)
    )


def _is_ground_glass(measurements: Measurements) -> bool | None:
    median_hu = _get_median_hu(measurements)
    return None if median_hu is None else _decide(is_confirmed=median_hu < -450, is_refuted=median_hu > -260)


def _is_part_solid(measurements: Measurements) -> bool | None:
    if measurements.hu_percentiles is None:
        return None
    low_hu, median_hu, high_hu = measurements.hu_percentiles
    is_uniform = low_hu > -260 or median_hu > -60 or high_hu < -450
    return _decide(is_confirmed=low_hu < -400 and high_hu > -260, is_refuted=is_uniform)


def _is_calcified(measurements: Measurements) -> bool | None:
    if measurements.hu_percentiles is None or measurements.calcified_volume_ml is None:
        median_hu = _get_median_hu(measurements)
        return None if median_hu is None else _decide(is_confirmed=median_hu > 300, is_refuted=median_hu < 0)
    high_hu = measurements.hu_percentiles[2]
    fraction = measurements.calcified_volume_ml / measurements.volume_ml
    return _decide(is_confirmed=high_hu > 400 and fraction > 0.15, is_refuted=high_hu < 200 and fraction < 0.04)


def _has_calcium(measurements: Measurements) -> bool | None:
    if measurements.calcified_volume_ml is None or measurements.long_axis_mm < MIN_RESOLVED_DIAMETER_MM:
        return _is_calcified(measurements) or None
    return _decide(is_confirmed=bool(_is_calcified(measurements)), is_refuted=not measurements.calcified_volume_ml)


def _contains_fat(measurements: Measurements) -> bool | None:
    """Partial volume with air mimics fat, so fat is refuted but never confirmed."""
    percentiles = measurements.hu_percentiles
    return False if percentiles and percentiles[0] > 0 else None


def _is_cavitary(measurements: Measurements) -> bool | None:
    if measurements.cavity_volume_ml is None or measurements.long_axis_mm < MIN_RESOLVED_DIAMETER_MM:
        return None
    fraction = measurements.cavity_volume_ml / measurements.volume_ml
    return _decide(is_confirmed=fraction > 0.03, is_refuted=fraction < 0.003)


_CLASSIFIERS: dict[str, Callable[[Measurements], bool | None]] = {
    "solid": _is_solid,
    "ground_glass": _is_ground_glass,
    "part_solid": _is_part_solid,
    "calcified": _is_calcified,
    "partly_calcified": _has_calcium,
    "fatty": _contains_fat,
    "cavitary": _is_cavitary,
}
