"""The one step of a run that needs the models."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from EviGroundLib.errors import translate_gpu_memory_error
from EviGroundLib.evidence.interfaces import Anatomy, Detection, Models, NoLungsError, ProgressCallback
from EviGroundLib.evidence.progress import ignore_progress, progress_range
from EviGroundLib.imaging import Volume
from EviGroundLib.pipeline.anatomy.analysis import analyze_anatomy
from EviGroundLib.pipeline.aortic_root import add_aortic_root
from EviGroundLib.pipeline.chest import add_detections, create_analysis, crop_to_chest
from EviGroundLib.pipeline.pet.analysis import add_uptake_candidates
from EviGroundLib.pipeline.prompts import detect_prompted, get_prompts
from EviGroundLib.pipeline.report_generation import generate_report
from EviGroundLib.pipeline.request import AnalysisRequest, AnalysisResult
from EviGroundLib.study.analysis import ScanAnalysis


@translate_gpu_memory_error()
def analyze_scan(
    request: AnalysisRequest,
    models: Models,
    progress: ProgressCallback = ignore_progress,
    on_text: Callable[[str], None] = lambda text: None,
) -> AnalysisResult:
    """Segment the anatomy, and find and measure the candidates. Only a sentence model or a TAVR model reads the report.

    Args:
        request: The scans and the report.
        models: The loaded models.
        progress: Receives fractions from 0.1 to 0.9.
        on_text: Receives the text so far while a report model writes.

    Raises:
        NoLungsError: The scan shows no lungs, and there is neither a PET nor an aortic root to analyze.
    """
    progress(0.1, "Segmenting the anatomy")
    with progress_range(progress, 0.1, 0.35):
        chest_scan = crop_to_chest(request.scan)
        anatomy = _segment_anatomy(chest_scan, request, models)
    analysis = create_analysis(request.scan, anatomy, models.versions)
    with progress_range(progress, 0.35, 0.5):
        analysis = add_uptake_candidates(analysis, request, models)
        analysis = add_aortic_root(analysis, request, models)

    report = request.report
    if report is None and analysis.aortic_root:
        report = analysis.aortic_root.report or None
    if report is None and models.generator:
        progress(0.5, "Writing the report")
        with progress_range(progress, 0.5, 0.55):
            report = models.generator.write(chest_scan, on_text)
    if anatomy is None:
        return AnalysisResult(analysis, report)

    progress(0.55, "Measuring the anatomy")
    measured = analyze_anatomy(chest_scan, anatomy)
    analysis = replace(
        analysis,
        measurements=measured.measurements | analysis.measurements,
        calipers=measured.calipers,
        landmarks=measured.landmarks,
    )

    def add_lesions(detections: Iterable[Detection], labels: Sequence[str]) -> ScanAnalysis:
        all_detections = [*detections, *measured.detections]
        return add_detections(analysis, request.scan, anatomy, all_detections, (*labels, *measured.searched_labels))

    progress(0.6, "Detecting lesions")
    with progress_range(progress, 0.6, 0.9):
        if models.verifier is None:
            return AnalysisResult(
                add_lesions(_run_detectors(chest_scan, anatomy, models), models.detector_labels), report
            )
        if report is None:
            report = generate_report(add_lesions(_run_detectors(chest_scan, anatomy, models), models.detector_labels))
        label_by_prompt: dict[str, str] = {}
        for text in (report, *request.additional_reports):
            label_by_prompt.update(get_prompts(text, models.prompt_labels))
        prompted = add_lesions(detect_prompted(models.verifier, chest_scan, label_by_prompt), models.prompt_labels)
    return AnalysisResult(replace(prompted, prompts=tuple(label_by_prompt)), report)


def _segment_anatomy(chest_scan: Volume, request: AnalysisRequest, models: Models) -> Anatomy | None:
    try:
        return models.anatomy_segmenter.label(chest_scan)
    except NoLungsError:
        if request.pet or request.aortic_root or models.aortic_root_model:
            return None
        raise


def _run_detectors(chest_scan: Volume, anatomy: Anatomy, models: Models) -> Iterator[Detection]:
    for entry in models.detectors:
        for detection in entry.detector.detect(chest_scan, anatomy):
            if detection.kind in entry.labels:
                yield detection
