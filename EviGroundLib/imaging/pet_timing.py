"""The decay of a PET's dose between the injection and the time to which the pixel values refer."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta

from pydicom import Dataset
from pydicom.tag import Tag
from pydicom.valuerep import DT

from EviGroundLib.imaging.pet_tags import UnknownSuvError, format_tag, get_positive, get_private_text, get_required

PRIVATE_SCAN_START_TAGS = {"GE": 0x0009100D, "SIEMENS": 0x00711022}

_MINUTE = 60
_HOUR = 3600
_DAY = 86400
_START_TIME = "RadiopharmaceuticalStartTime"
_START_DATE_TIME = "RadiopharmaceuticalStartDateTime"
_MAX_SHORT_HALF_LIFE = 4 * _HOUR
_MAX_HALF_LIVES = 5
_MAX_DYNAMIC_LEAD = 10 * _MINUTE  # a dynamic scan starts shortly before the injection
_MAX_UPTAKE_AFTER_MIDNIGHT = 2 * _HOUR
_CLOCK_TOLERANCE = 2 * _MINUTE
_MAX_START_TO_FIRST_SLICE = 45 * _MINUTE  # the first bed positions may have been left out


@dataclass(frozen=True)
class SeriesTiming:
    """What all slices of a series say about its start.

    Attributes:
        first_acquisition: The earliest AcquisitionTime, if any slice has one.
        is_reprocessed: Whether SeriesTime is later than that, and so is not the start of the scan.
    """

    first_acquisition: datetime | None
    is_reprocessed: bool

    @classmethod
    def from_headers(cls, headers: Sequence[Dataset]) -> SeriesTiming:
        timed_headers = [header for header in headers if header.get("AcquisitionTime")]
        if not timed_headers:
            return cls(first_acquisition=None, is_reprocessed=False)
        first_acquisition = min(_get_event_time(header, "Acquisition") for header in timed_headers)
        is_reprocessed = False
        if timed_headers[0].get("SeriesTime"):
            is_reprocessed = _get_event_time(timed_headers[0], "Series") - first_acquisition > timedelta(seconds=1)
        return cls(first_acquisition=first_acquisition, is_reprocessed=is_reprocessed)


def compute_decay_factor(header: Dataset, tracer: Dataset, timing: SeriesTiming) -> float:
    """Return the fraction of the dose that is left at the time to which the pixel values of one slice refer.

    Args:
        header: The slice.
        tracer: Its item of RadiopharmaceuticalInformationSequence.
        timing: The timing of its series.
    """
    correction = get_required(header, "DecayCorrection")
    if correction == "ADMIN":
        return 1.0
    half_life = get_positive(tracer, "RadionuclideHalfLife")
    if correction == "START":
        reference_time = _get_scan_start(header, half_life, timing)
    elif correction == "NONE":
        reference_time = _get_mean_count_time(header, half_life)
    else:
        raise UnknownSuvError(f"{format_tag('DecayCorrection')} is {correction}")
    return math.pow(0.5, _get_uptake_seconds(header, tracer, reference_time, half_life) / half_life)


def _get_scan_start(header: Dataset, half_life: float, timing: SeriesTiming) -> datetime:
    if header.get("DecayCorrectionDateTime"):
        return _parse_local_time(header.DecayCorrectionDateTime)
    for manufacturer, tag in PRIVATE_SCAN_START_TAGS.items():
        text = get_private_text(header, tag) if _is_made_by(header, manufacturer) else ""
        if text and not text.startswith("-"):
            return _validate_private_scan_start(_parse_local_time(text), tag, header, timing)
    if not timing.is_reprocessed and not _has_frame_timing(header):
        return _get_event_time(header, "Series")
    frame_offset = timedelta(milliseconds=float(get_required(header, "FrameReferenceTime")))
    if _refers_to_frame_start(header, frame_offset.total_seconds() / half_life):
        return _get_event_time(header, "Acquisition") - frame_offset
    return _get_mean_count_time(header, half_life) - frame_offset


def _validate_private_scan_start(start: datetime, tag: int, header: Dataset, timing: SeriesTiming) -> datetime:
    """Return `start` on the date of the public tags. Anonymizers that shift those leave private tags unchanged."""
    series_time = _get_event_time(header, "Series") if header.get("SeriesTime") else None
    public_time = timing.first_acquisition or series_time
    if public_time is None:
        return start
    lead_seconds = _wrap_to_half_day((public_time - start).total_seconds())
    start = public_time - timedelta(seconds=lead_seconds)
    max_lead_seconds: float = _MAX_START_TO_FIRST_SLICE
    if series_time and abs((series_time - public_time).total_seconds()) <= 1:
        max_lead_seconds = _CLOCK_TOLERANCE + _get_first_frame_offset_seconds(header, public_time)
    if not -_CLOCK_TOLERANCE <= lead_seconds <= max_lead_seconds:
        raise UnknownSuvError(
            f"the private scan time {Tag(tag)} is {start:%H:%M}, but the acquisition began at {public_time:%H:%M}"
        )
    return start


def _get_first_frame_offset_seconds(header: Dataset, first_acquisition: datetime) -> float:
    """Return how long before the first acquisition, at most, FrameReferenceTime puts the start of the scan."""
    if not header.get("FrameReferenceTime") or not header.get("AcquisitionTime"):
        return 0
    seconds_since_first = (_get_event_time(header, "Acquisition") - first_acquisition).total_seconds()
    return max(float(header.FrameReferenceTime) / 1000 - seconds_since_first, 0)


def _is_made_by(header: Dataset, *manufacturers: str) -> bool:
    words = re.findall("[A-Z]+", str(header.get("Manufacturer")).upper())
    return any(word.startswith(manufacturers) for word in words)


def _has_frame_timing(header: Dataset) -> bool:
    """Return whether the frame's times give the start better than SeriesTime, which can precede the injection."""
    if not all(header.get(keyword) for keyword in ("AcquisitionTime", "FrameReferenceTime", "ActualFrameDuration")):
        return False
    if header.FrameReferenceTime <= 0 or not _is_made_by(header, "GE", "SIEMENS", "PHILIPS"):
        return False
    return _get_event_time(header, "Acquisition") - _get_event_time(header, "Series") > timedelta(seconds=1)


def _refers_to_frame_start(header: Dataset, half_life_count: float) -> bool:
    """Return whether FrameReferenceTime ends at the frame's start, as GE's does: DecayFactor then covers more."""
    decay_factor = header.get("DecayFactor")
    return _is_made_by(header, "GE") and (not decay_factor or float(decay_factor) > 1.001 * 2**half_life_count)


def _get_mean_count_time(header: Dataset, half_life: float) -> datetime:
    """Return the time within the frame at which the decaying activity equaled its mean over the frame."""
    decay_rate = math.log(2) / half_life
    frame_decay = decay_rate * get_positive(header, "ActualFrameDuration") / 1000
    seconds = math.log(frame_decay / -math.expm1(-frame_decay)) / decay_rate
    return _get_event_time(header, "Acquisition") + timedelta(seconds=seconds)


def _get_uptake_seconds(header: Dataset, tracer: Dataset, reference_time: datetime, half_life: float) -> float:
    injection_clock, keyword = _get_injection_clock(header, tracer)
    if half_life < _MAX_SHORT_HALF_LIFE:
        # Only the clock is used: it may have passed midnight, and anonymizers shift some dates but not others.
        injection = datetime.combine(reference_time.date(), injection_clock)
        seconds = _wrap_to_half_day((reference_time - injection).total_seconds())
    else:
        stated = _parse_local_time(get_required(tracer, _START_DATE_TIME))
        injection = datetime.combine(stated.date(), injection_clock)
        seconds = (reference_time - injection).total_seconds()

    is_static = "DYNAMIC" not in str(header.get("SeriesType")) and half_life > _HOUR
    min_seconds = _MINUTE if is_static else -_MAX_DYNAMIC_LEAD
    if not min_seconds < seconds < _MAX_HALF_LIVES * half_life:
        raise UnknownSuvError(f"{format_tag(keyword)} puts the scan {seconds / _HOUR:.1f} hours after the injection")
    if injection_clock == time(0) and seconds > _MAX_UPTAKE_AFTER_MIDNIGHT:
        raise UnknownSuvError(f"{format_tag(keyword)} is exactly midnight, which stands for a removed time")
    return seconds


def _get_injection_clock(header: Dataset, tracer: Dataset) -> tuple[time, str]:
    """Return the injection's time of day on the clock of the scanner, and the keyword that gave it."""
    date_time_text = str(tracer.get(_START_DATE_TIME) or "")
    if len(date_time_text) < len("YYYYMMDDHHMM") or date_time_text.startswith("0000"):
        return _parse_local_time(f"20000101{get_required(tracer, _START_TIME)}").time(), _START_TIME
    stated = DT(date_time_text.replace(":", ""))
    scanner_offset = header.get("TimezoneOffsetFromUTC")
    local = (
        stated.astimezone(DT(f"20000101000000{scanner_offset}").tzinfo) if stated.tzinfo and scanner_offset else stated
    )
    if not tracer.get(_START_TIME):
        if stated.utcoffset() == timedelta(0) and not scanner_offset:
            raise UnknownSuvError(
                f"{format_tag(_START_DATE_TIME)} is in UTC, and {format_tag('TimezoneOffsetFromUTC')} is missing"
            )
        return local.time(), _START_DATE_TIME

    clock = _parse_local_time(f"{local:%Y%m%d}{tracer.get(_START_TIME)}")
    difference = _wrap_to_half_day((clock - datetime.combine(local.date(), local.time())).total_seconds())
    if abs(difference) <= _CLOCK_TOLERANCE or clock.time() == time(0):
        return local.time(), _START_DATE_TIME
    is_other_zone = stated.tzinfo is not None and not scanner_offset and difference % (30 * _MINUTE) == 0
    if stated.time() == time(0) or is_other_zone:
        return clock.time(), _START_TIME
    raise UnknownSuvError(
        f"{format_tag(_START_DATE_TIME)} gives {local:%H:%M}, but {format_tag(_START_TIME)} gives {clock:%H:%M}"
    )


def _wrap_to_half_day(seconds: float) -> float:
    return (seconds + _DAY / 2) % _DAY - _DAY / 2


def _get_event_time(header: Dataset, event: str) -> datetime:
    """Return the date and time of `event`, which is "Series" or "Acquisition"."""
    date = header.get(f"{event}Date") or header.get("SeriesDate") or get_required(header, "StudyDate")
    return _parse_local_time(f"{date}{get_required(header, f'{event}Time')}")


def _parse_local_time(text: str) -> datetime:
    """Parse a DICOM date and time without its zone, because the other times in a header have none."""
    parsed = DT(str(text).replace(":", ""))
    return datetime.combine(parsed.date(), parsed.time())
