"""The requests that a viewer sends to its worker process."""

import json
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path

from EviGroundLib.core.candidates import LocationPrediction
from EviGroundLib.core.measurements import Point
from EviGroundLib.evidence.interfaces import Detection, ProgressCallback
from EviGroundLib.evidence.outside import Card
from EviGroundLib.figures.rows import FigureRow
from EviGroundLib.figures.style import FigureStyle
from EviGroundLib.imaging import Mask, Volume
from EviGroundLib.pipeline.request import AnalysisRequest, AnalysisResult
from EviGroundLib.pipeline.transfer import load_result, write_request
from EviGroundLib.worker import payloads, protocol
from EviGroundLib.worker.client import WorkerClient


class ModelWorker(WorkerClient):
    """Each method blocks until the worker answers, so call it from a background thread."""

    def load_models(self, model_ids: Sequence[str], progress: ProgressCallback, has_pet: bool = False) -> None:
        with self.open_session() as session:
            session.send_request(protocol.LoadModels(model_ids=tuple(model_ids), has_pet=has_pet), progress)

    def analyze_scan(
        self,
        request: AnalysisRequest,
        model_ids: Sequence[str],
        progress: ProgressCallback,
        on_text: Callable[[str], None],
    ) -> AnalysisResult:
        progress(0.05, "Starting the models")
        with self.open_session() as session:
            request_json = json.dumps(write_request(request, session.directory))
            progress(0.1, "Starting the models")
            message = protocol.AnalyzeScan(model_ids=tuple(model_ids), request_json=request_json)
            return load_result(session.send_request(message, progress, on_text), session.directory)

    def segment_lesion(
        self,
        scan: Volume,
        include_points_lps: Sequence[Point],
        exclude_points_lps: Sequence[Point],
        model_ids: Sequence[str],
        progress: ProgressCallback,
    ) -> Detection:
        message = protocol.SegmentLesion(
            model_ids=tuple(model_ids),
            include_points_lps=_to_float_points(include_points_lps),
            exclude_points_lps=_to_float_points(exclude_points_lps),
        )
        with self.open_session() as session:
            payloads.write_volume(scan, session.directory)
            session.send_request(message, progress)
            return payloads.read_detections(scan.grid, session.directory)[0]

    def locate_lesion(
        self, ct: Volume, mask: Mask, model_ids: Sequence[str], progress: ProgressCallback
    ) -> dict[str, float]:
        with self.open_session() as session:
            payloads.write_volume(ct, session.directory)
            payloads.write_lesion_mask(mask, session.directory)
            return session.send_request(protocol.LocateLesion(tuple(model_ids)), progress)

    def caption_lesion(
        self,
        ct: Volume,
        pet: Volume,
        mask: Mask,
        predictions: Sequence[LocationPrediction],
        model_ids: Sequence[str],
        progress: ProgressCallback,
    ) -> str | None:
        message = protocol.CaptionLesion(model_ids=tuple(model_ids), predictions=tuple(predictions))
        with self.open_session() as session:
            payloads.write_volume(ct, session.directory)
            payloads.write_volume(pet, session.directory, "pet")
            payloads.write_lesion_mask(mask, session.directory)
            return session.send_request(message, progress)

    def install_model(self, card: Card, progress: ProgressCallback) -> None:
        with self.open_session() as session:
            session.send_request(protocol.InstallModel(card), progress)

    def draw_figure(
        self, rows: Sequence[FigureRow], style: FigureStyle, output_path: Path, progress: ProgressCallback
    ) -> None:
        with self.open_session() as session:
            (session.directory / payloads.FIGURE_FILE_NAME).write_bytes(pickle.dumps((rows, style)))
            session.send_request(protocol.DrawFigure(str(output_path)), progress)


def _to_float_points(points: Sequence[Point]) -> tuple[Point, ...]:
    return tuple((float(x), float(y), float(z)) for x, y, z in points)
