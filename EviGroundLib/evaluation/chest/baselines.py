"""EviGround's own pipeline and the location prior, as a `SentenceGrounder` and a `ReportGenerator`."""

from collections.abc import Callable, Iterator, Sequence
from weakref import WeakKeyDictionary

import numpy as np
from scipy import ndimage

from EviGroundLib.core.verdicts import Verdict
from EviGroundLib.evidence.interfaces import Models
from EviGroundLib.imaging import AIR_HU, Grid, Mask, Volume
from EviGroundLib.pipeline.analysis import analyze_scan
from EviGroundLib.pipeline.report_generation import generate_report
from EviGroundLib.pipeline.request import AnalysisRequest, AnalysisResult
from EviGroundLib.pipeline.run import build_study
from EviGroundLib.study import ScanSource
from EviGroundLib.study.analysis import ScanAnalysis

_PRIOR_LUNG_FRACTION = 0.5
_PRIOR_SPACING_MM = 4
_PRIOR_SCORE = 0.5
_MAX_LUNG_HU = -400


class PipelineModel:
    """Analyzes each scan once with `models`, and verifies each sentence against that analysis, as `inspect` does."""

    def __init__(self, models: Models) -> None:
        self._models = models
        self._analyses: WeakKeyDictionary[Volume, ScanAnalysis] = WeakKeyDictionary()

    def ground(self, scan: Volume, sentences: Sequence[str]) -> Iterator[tuple[Mask, float]]:
        """Yield the masks of the verdict `found`. A mismatch's mask shows something else, so it is not evidence."""
        for sentence in sentences:
            study = build_study(_create_request(scan, sentence), AnalysisResult(self._analyze(scan), sentence))
            findings = [finding for verified_sentence in study.sentences for finding in verified_sentence.findings]
            found = [finding for finding in findings if finding.verdict is Verdict.FOUND]
            masks = [study.mask(finding) for finding in found] or [Mask.empty(scan.grid)]
            yield Mask.union(masks), max((finding.score for finding in found), default=0)

    def write(self, scan: Volume, on_text: Callable[[str], None]) -> str:
        """Return the report that `inspect` writes when it is given none."""
        report = generate_report(self._analyze(scan))
        on_text(report)
        return report

    def _analyze(self, scan: Volume) -> ScanAnalysis:
        if scan not in self._analyses:
            self._analyses[scan] = analyze_scan(_create_request(scan, None), self._models).analysis
        return self._analyses[scan]


class LungPrior:
    """Predicts, for every sentence, the half of the lungs that is nearest to their centroid."""

    def ground(self, scan: Volume, sentences: Sequence[str]) -> list[tuple[Mask, float]]:
        """Return the same mask for each sentence."""
        hu = scan.resample_linear(Grid.create_axis_aligned(scan.grid.corners, (_PRIOR_SPACING_MM,) * 3), AIR_HU)
        is_tissue = hu.array > _MAX_LUNG_HU
        axial_connectivity = ndimage.generate_binary_structure(2, 1)[None]
        is_lung = ndimage.binary_fill_holes(is_tissue, axial_connectivity) & ~is_tissue
        is_central = is_lung.copy()
        if is_lung.any():
            indices = np.argwhere(is_lung)
            distances = np.linalg.norm(indices - indices.mean(axis=0), axis=1)
            is_central[is_lung] = distances <= np.quantile(distances, _PRIOR_LUNG_FRACTION)
        mask = Mask.from_array(is_central, hu.grid).resample_to(scan.grid)
        return [(mask, _PRIOR_SCORE)] * len(sentences)


def _create_request(scan: Volume, report: str | None) -> AnalysisRequest:
    """The study is never saved, so the scan needs neither a path nor a hash."""
    return AnalysisRequest(scan=scan, scan_source=ScanSource(path=None, sha256=""), report=report)
