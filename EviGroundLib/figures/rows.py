"""What a figure shows of each finding: small pictures and text, and nothing that identifies the scan."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from EviGroundLib.core.claims import Claim
from EviGroundLib.core.verdicts import VERDICT_LABELS, Finding
from EviGroundLib.core.windows import Window
from EviGroundLib.errors import InputError
from EviGroundLib.figures.selection import (
    find_counterpart,
    get_body_corners,
    get_key_lesion_mask,
    is_reader_outline,
    select_findings,
    validate_row_count,
)
from EviGroundLib.figures.slices import PLANES, Plane, SliceFrame
from EviGroundLib.figures.style import FigureStyle
from EviGroundLib.imaging import Array, Mask, Volume
from EviGroundLib.imaging.fusion import Projection, blend_pet_over_ct, get_suv_scale_max
from EviGroundLib.language.reading import parse_report
from EviGroundLib.metrics.support import compute_overlap
from EviGroundLib.study import Study, open_pet, open_scan, open_study
from EviGroundLib.study.aortic_root_text import list_disclaimers
from EviGroundLib.study.redaction import redact_header
from EviGroundLib.study.segments import get_support_mask

TextRuns = tuple[tuple[str, str], ...]
"""Consecutive pieces of a text, each with the role of its span or an empty string."""


@dataclass(frozen=True, kw_only=True)
class ModelResult:
    """One study's finding in a row."""

    section: Array
    sentence: TextRuns
    verdict_label: str = ""
    dice: float | None = None
    is_unreported: bool = False
    is_reader_outline: bool = False


@dataclass(frozen=True, kw_only=True)
class PetPictures:
    fused_slice: Array
    projection: Array
    suv_scale_max: float


@dataclass(frozen=True, kw_only=True)
class RiskPanel:
    probabilities: dict[str, float]
    support_section: Array
    disclaimer: str


@dataclass(frozen=True, kw_only=True)
class FigureRow:
    picture: Array
    field_mm: float
    window: Window
    reference_section: Array | None
    reference_sentence: TextRuns
    results: tuple[ModelResult, ...]
    pet: PetPictures | None = None
    risk: RiskPanel | None = None


def split_text_runs(text: str, claims: Iterable[Claim]) -> TextRuns:
    """Split `text` at the borders of the claims' spans."""
    roles = [""] * len(text)
    for claim in claims:
        for span in claim.spans:
            roles[span.start : span.end] = [span.role] * len(roles[span.start : span.end])
    runs = groupby(zip(text, roles, strict=True), key=lambda pair: pair[1])
    return tuple(("".join(character for character, _ in run), role) for role, run in runs)


def get_finding_suv_scale_max(finding: Finding) -> float:
    return get_suv_scale_max(finding.uptake.suv_max if finding.uptake else 0)


def frame_finding(
    study: Study,
    finding: Finding,
    masks: Sequence[Mask],
    plane: Plane,
    zoom: float | None = None,
    slice_point_lps: ArrayLike | None = None,
) -> SliceFrame:
    """Frame `masks`, or only the lesion that the sentence describes if the finding has several."""
    key_mask = get_key_lesion_mask(study, finding)
    framed_masks = [key_mask] if key_mask else [mask for mask in masks if mask.voxel_count]
    return SliceFrame.from_masks(framed_masks, get_body_corners(study, framed_masks[0]), plane, zoom, slice_point_lps)


def build_row(
    scan: Volume,
    study: Study,
    finding: Finding,
    style: FigureStyle,
    other_study: Study | None = None,
    pet: Volume | None = None,
    slice_point_lps: ArrayLike | None = None,
) -> FigureRow:
    """Cut the pictures of one finding.

    Args:
        scan: The CT of `study`.
        study: The study of `finding`.
        finding: A finding that has a mask or a reference.
        style: Gives the plane and the zoom.
        other_study: Another model's study of the same scan, to show beside it.
        pet: The PET of `study`.
        slice_point_lps: A point on the slice to show. By default the slice shows the most of the masks.
    """
    study = redact_header(study)
    compared: list[tuple[Study, Finding | None]] = [(study, finding)]
    if other_study:
        other_study = redact_header(other_study)
        compared.append((other_study, find_counterpart(study, finding, other_study)))
    evidence = study.analysis.get_display_mask(finding.candidate_ids)
    masks = [
        own_study.analysis.get_display_mask(own_finding.candidate_ids if own_finding else ()).resample_to(evidence.grid)
        for own_study, own_finding in compared
    ]
    reference = study.get_reference(finding)
    reference_mask = study.get_reference_mask(finding).resample_to(evidence.grid)
    frame = frame_finding(study, finding, [*masks, reference_mask], PLANES[style.plane], style.zoom, slice_point_lps)
    picture = frame.render_ct(scan, finding.window)

    results = []
    for (own_study, own_finding), mask in zip(compared, masks, strict=True):
        dice = None if study.get_dice(finding) is None else compute_overlap(mask, reference_mask).dice
        results.append(_build_result(own_study, own_finding, frame.sample_mask(mask), dice))
    return FigureRow(
        picture=picture,
        field_mm=frame.field_mm,
        window=finding.window,
        reference_section=frame.sample_mask(reference_mask) if reference else None,
        reference_sentence=_get_reference_sentence(reference.name) if reference else (),
        results=tuple(results),
        pet=_build_pet_pictures(pet, picture, frame, evidence, get_finding_suv_scale_max(finding)) if pet else None,
        risk=_build_risk_panel(study, frame),
    )


def load_rows(
    directories: Sequence[Path],
    style: FigureStyle,
    finding_ids: Sequence[str] | None = None,
    other_directories: Sequence[Path] | None = None,
    slice_numbers: Sequence[int] | None = None,
) -> list[FigureRow]:
    """Build the rows of a figure from saved studies, with one scan in memory at a time."""
    if other_directories and len(other_directories) != len(directories):
        raise InputError(
            f"--compare needs a study for each of the {len(directories)} studies; {len(other_directories)} were given."
        )
    studies = [redact_header(open_study(directory)) for directory in directories]
    selected = select_findings(studies, finding_ids)
    validate_row_count(len(selected))
    if slice_numbers and len(slice_numbers) != len(selected):
        raise InputError(
            f"--slice needs a number for each of the {len(selected)} rows; {len(slice_numbers)} were given."
        )
    rows_by_index = {}
    for study_index in dict.fromkeys(index for index, _ in selected):
        study = studies[study_index]
        scan = open_scan(study)
        pet = open_pet(study)
        other_study = open_study(other_directories[study_index]) if other_directories else None
        for row_index, (index, finding) in enumerate(selected):
            if index == study_index:
                point = _locate_slice(study, PLANES[style.plane], slice_numbers[row_index]) if slice_numbers else None
                rows_by_index[row_index] = build_row(scan, study, finding, style, other_study, pet, point)
    return [rows_by_index[row_index] for row_index in range(len(selected))]


def _locate_slice(study: Study, plane: Plane, slice_number: int) -> ArrayLike:
    """The number is the DICOM image number where the scan has them in that plane, and otherwise counts from 1."""
    analysis = study.analysis
    axis = plane.get_array_axis(analysis.grid)
    numbers = (
        analysis.series.image_numbers if analysis.series and axis == 0 else range(1, analysis.grid.shape[axis] + 1)
    )
    if slice_number not in numbers:
        raise InputError(f"--slice must be an image from {min(numbers)} to {max(numbers)}, not {slice_number}.")
    index = (np.array(analysis.grid.shape) - 1) / 2
    index[axis] = numbers.index(slice_number)
    return analysis.grid.array_to_points(index)


def _build_result(study: Study, finding: Finding | None, section: Array, dice: float | None) -> ModelResult:
    if finding is None:
        return ModelResult(section=section, sentence=(("No such sentence.", ""),), dice=dice)
    sentence = study.get_sentence(finding)
    is_unreported = sentence in study.unreported
    return ModelResult(
        section=section,
        sentence=split_text_runs(sentence.text, [item.claim for item in sentence.findings if item.id == finding.id]),
        verdict_label="" if is_unreported else VERDICT_LABELS[finding.verdict].lower(),
        dice=dice,
        is_unreported=is_unreported,
        is_reader_outline=is_reader_outline(study, finding),
    )


def _get_reference_sentence(name: str) -> TextRuns:
    """A reference often has the name of its file, which may name the patient, so only a sentence is shown."""
    if name.count(" ") < 2 or not name.endswith("."):
        return ()
    sentences = [sentence for sentence, _ in parse_report(name) if sentence.claims]
    return split_text_runs(sentences[0].text, sentences[0].claims) if sentences else ()


def _build_pet_pictures(
    pet: Volume, picture: Array, frame: SliceFrame, evidence: Mask, scale_max: float
) -> PetPictures:
    return PetPictures(
        fused_slice=blend_pet_over_ct(picture, frame.sample_volume(pet, 0), scale_max),
        projection=Projection.from_pet(pet).render_image(scale_max, evidence),
        suv_scale_max=scale_max,
    )


def _build_risk_panel(study: Study, frame: SliceFrame) -> RiskPanel | None:
    prediction = study.analysis.aortic_root
    if prediction is None or not prediction.risk:
        return None
    return RiskPanel(
        probabilities=prediction.risk,
        support_section=frame.sample_mask(get_support_mask(study.analysis)),
        disclaimer=" ".join(list_disclaimers(prediction)),
    )
