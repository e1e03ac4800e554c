"""The main job, from files to a study."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from EviGroundLib.evidence.interfaces import Models, ProgressCallback
from EviGroundLib.evidence.progress import ignore_progress
from EviGroundLib.imaging import Volume
from EviGroundLib.language import load_report
from EviGroundLib.models.loading import load_models
from EviGroundLib.pipeline.analysis import analyze_scan
from EviGroundLib.pipeline.editing import create_study
from EviGroundLib.pipeline.lesion_editing import restore_reader_lesions
from EviGroundLib.pipeline.pet.segmentations import restore_lesion_reviews
from EviGroundLib.pipeline.prior.comparison import compare_with_prior
from EviGroundLib.pipeline.request import AnalysisRequest, AnalysisResult, read_request
from EviGroundLib.pipeline.rerun import load_edited_study, prepare_rerun
from EviGroundLib.study import Study, save_study
from EviGroundLib.study.analysis import ImageSeries
from EviGroundLib.study.transaction import require_writable

PathLike = str | os.PathLike[str]


def inspect(
    ct: PathLike,
    report: PathLike | None = None,
    references: Iterable[PathLike] = (),
    output: PathLike | None = None,
    *,
    text: str | None = None,
    pet: PathLike | None = None,
    lesions: PathLike | None = None,
    prior: PathLike | None = None,
    aortic_root: bool = False,
    echo: PathLike | None = None,
    table: PathLike | None = None,
    models: Models | PathLike | Iterable[PathLike] = (),
    embed_scan: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> Study:
    """Verify a report against a CT or a PET/CT, or generate one.

    Args:
        ct: An image file, a DICOM directory, or one file of a DICOM series.
        report: A report file. With neither `report` nor `text`, a report is generated.
        references: Mask files to compare the evidence with.
        output: The directory in which to save the study. Edits in a study that is already there are kept.
        text: The report as a string, in place of `report`.
        pet: A PET series, or an image file in SUV.
        lesions: A mask of the PET's lesions.
        prior: An earlier study of the same patient, to compare with.
        aortic_root: Whether to verify statements on the aortic root against `references`.
        echo: An echo clip for a TAVR model.
        table: A clinical table for a TAVR model.
        models: Names from `eviground models`, directories from `eviground train`, or loaded models.
        embed_scan: Whether to keep a copy of the scans in the study.
        progress: Receives the completed fraction and a description of each step.

    Raises:
        InputError: An input cannot be used. That is detected before the models load.
    """
    if report is not None and text is not None:
        raise TypeError("give either `report` or `text`, not both")
    output_directory = _to_path(output)
    if output_directory:
        require_writable(output_directory)
    progress(0, "Reading the scan")
    request = read_request(
        Path(ct),
        report=text if report is None else load_report(report),
        references=[Path(reference) for reference in references],
        pet=_to_path(pet),
        lesions=_to_path(lesions),
        prior=_to_path(prior),
        aortic_root=aortic_root,
        echo=_to_path(echo),
        table=_to_path(table),
    )
    previous_study = load_edited_study(output_directory, request) if output_directory else None
    if previous_study:
        request = replace(prepare_rerun(request, previous_study), report=previous_study.report)
    if not isinstance(models, Models):
        model_ids = [models] if isinstance(models, str | os.PathLike) else models
        models = load_models(*model_ids, pet=request.pet is not None)

    result = analyze_scan(request, models, progress)
    progress(0.9, "Verifying the report")
    study = build_study(request, result, previous_study)
    if output_directory is None:
        return study
    progress(0.95, "Saving")
    if embed_scan:
        return save_study(study, output_directory, request.scan, request.pet.volume if request.pet else None)
    return save_study(study, output_directory)


def build_study(request: AnalysisRequest, result: AnalysisResult, previous_study: Study | None = None) -> Study:
    """Verify the report against the analysis, without any model. The edits in `previous_study` are kept."""
    analysis = replace(result.analysis, series=_get_image_series(request.scan))
    if previous_study:
        analysis = restore_lesion_reviews(analysis, previous_study.analysis)
        analysis = restore_reader_lesions(analysis, previous_study.analysis)
        analysis = replace(analysis, prior=previous_study.analysis.prior)
    if request.prior:
        pet = request.pet.volume if request.pet else None
        analysis = replace(analysis, prior=compare_with_prior(analysis, request.scan, pet, request.prior))
    return create_study(
        request.scan_source, analysis, result.report, request.references, previous_study, request.pet_source
    )


def _get_image_series(scan: Volume) -> ImageSeries | None:
    if not scan.metadata.image_numbers:
        return None
    return ImageSeries(number=scan.metadata.series_number, image_numbers=tuple(scan.metadata.image_numbers))


def _to_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)
