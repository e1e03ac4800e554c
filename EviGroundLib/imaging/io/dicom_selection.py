"""Groups DICOM slices into stacks, and selects the stack to read."""

import itertools
import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from EviGroundLib.errors import InputError
from EviGroundLib.imaging.io.dicom_slices import DicomSlice, get_text
from EviGroundLib.imaging.suv import compute_suv_factors

Stack = list[DicomSlice]
"""The parallel slices of one acquisition in one series."""

POSITION_TOLERANCE_MM = 0.02

_SERIES_KEYWORDS = ("PatientID", "SeriesInstanceUID", "SOPClassUID", "Modality", "Rows", "Columns")
_ACQUISITION_KEYWORDS = ("AcquisitionNumber", "TemporalPositionIdentifier", "ConvolutionKernel")
_MAX_ACQUISITION_TIMES = 4  # more times than this belong to single slices, not to whole acquisitions
_AXIS_TOLERANCE = 0.002  # as a fraction of a pixel
_MIN_SLICE_COUNT_RATIO = 1.5
_MAX_LISTED_STACKS = 6
_UNCORRECTED_DESCRIPTION = re.compile(r"(?<![a-z])(nac|no[n ._-]*ac|uncorr[a-z]*|non[ _-]?corr[a-z]*)(?![a-z])", re.I)

log = logging.getLogger(__name__)


def group_into_stacks(slices: Iterable[DicomSlice]) -> list[Stack]:
    """Group slices by series, by orientation and pixel size, and by acquisition where acquisitions overlap."""
    stacks_by_series: dict[tuple[str | None, ...], list[Stack]] = defaultdict(list)
    for dicom_slice in slices:
        stacks = stacks_by_series[tuple(get_text(dicom_slice.header, keyword) for keyword in _SERIES_KEYWORDS)]
        tolerance = _AXIS_TOLERANCE * np.abs(dicom_slice.axes).max()
        for stack in stacks:
            if np.abs(stack[0].axes - dicom_slice.axes).max() <= tolerance:
                stack.append(dicom_slice)
                break
        else:
            stacks.append([dicom_slice])
    return [
        acquisition
        for stacks in stacks_by_series.values()
        for stack in stacks
        for acquisition in _split_overlapping_acquisitions(stack)
    ]


def select_stack(stacks: list[Stack], directory: Path, modalities: Collection[str]) -> Stack:
    """Select the only stack of one of `modalities`, or within one study the axial stack with clearly the most slices.

    Raises:
        InputError: There is no such stack. The message lists the candidates.
    """
    if not stacks:
        raise InputError(f"{directory} holds no DICOM images.")
    candidates = sorted((stack for stack in stacks if stack[0].modality in modalities), key=len, reverse=True)
    if not candidates:
        found_modalities = ", ".join(sorted({stack[0].modality for stack in stacks}))
        raise InputError(f"{directory} holds no {' or '.join(modalities)}, only {found_modalities}.")
    modality = candidates[0][0].modality
    if any(stack[0].modality != modality for stack in candidates):
        raise InputError(f"{directory} holds both CT and PET; give any one file of the series to use.")
    is_one_study = len({_get_identity(stack, "StudyInstanceUID") for stack in candidates}) == 1
    if modality == "PET" and is_one_study:
        candidates = _prefer_quantitative_pet(candidates)
    if len(candidates) == 1:
        return candidates[0]

    longest, *others = [stack for stack in candidates if np.abs(stack[0].normal).argmax() == 2] or candidates
    is_clearly_longest = not others or len(longest) >= _MIN_SLICE_COUNT_RATIO * len(others[0])
    series_identity = _get_identity(longest, "SeriesInstanceUID")
    is_part_of_series = any(
        len(stack) > 1 and _get_identity(stack, "SeriesInstanceUID") == series_identity for stack in others
    )
    if not is_one_study or not is_clearly_longest or is_part_of_series:
        descriptions = "; ".join(_describe_stack(stack, directory) for stack in candidates[:_MAX_LISTED_STACKS])
        raise InputError(
            f"{directory} holds {len(candidates)} {modality} series or acquisitions; "
            f"give any one file of the one to use: {descriptions}."
        )
    log.warning("Of %d %s series, using %s.", len(candidates), modality, _describe_stack(longest, directory))
    return longest


def _split_overlapping_acquisitions(stack: Stack) -> list[Stack]:
    """Split a stack whose acquisitions cover the same range. Acquisitions that adjoin form one volume."""
    keywords = [*_ACQUISITION_KEYWORDS, "AcquisitionTime"] if stack[0].modality == "CT" else _ACQUISITION_KEYWORDS
    for keyword in keywords:
        acquisitions = defaultdict(list)
        for dicom_slice in stack:
            acquisitions[get_text(dicom_slice.header, keyword)].append(dicom_slice)
        if keyword == "AcquisitionTime" and len(acquisitions) > _MAX_ACQUISITION_TIMES:
            continue
        levels = ([item.position @ stack[0].normal for item in slices] for slices in acquisitions.values())
        ranges = sorted((min(values), max(values)) for values in levels if len(values) > 1)
        if any(upper[0] < lower[1] - POSITION_TOLERANCE_MM for lower, upper in itertools.pairwise(ranges)):
            return list(acquisitions.values())
    return [stack]


def _prefer_quantitative_pet(stacks: list[Stack]) -> list[Stack]:
    """Drop the uncorrected series that accompanies most PETs, whether or not its CorrectedImage says so."""
    for is_preferred in (_has_suv, _is_described_as_corrected, _states_attenuation_correction):
        if len(stacks) > 1:
            stacks = list(filter(is_preferred, stacks)) or stacks
    return stacks


def _has_suv(stack: Stack) -> bool:
    try:
        compute_suv_factors([dicom_slice.header for dicom_slice in stack], "")
    except InputError:
        return False
    return True


def _is_described_as_corrected(stack: Stack) -> bool:
    return not _UNCORRECTED_DESCRIPTION.search(get_text(stack[0].header, "SeriesDescription") or "")


def _states_attenuation_correction(stack: Stack) -> bool:
    return "ATTN" in (get_text(stack[0].header, "CorrectedImage") or "")


def _get_identity(stack: Stack, uid_keyword: str) -> tuple[str | None, str | None]:
    return get_text(stack[0].header, "PatientID"), get_text(stack[0].header, uid_keyword)


def _describe_stack(stack: Stack, directory: Path) -> str:
    series_number = get_text(stack[0].header, "SeriesNumber") or "?"
    return f"series {series_number} ({len(stack)} slices, such as {stack[0].path.relative_to(directory)})"
