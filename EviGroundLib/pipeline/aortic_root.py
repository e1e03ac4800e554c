"""Adds the calcium mask of an aortic root, and the prediction of a TAVR model, to an analysis."""

from dataclasses import replace

from EviGroundLib.errors import InputError
from EviGroundLib.evidence.interfaces import Models
from EviGroundLib.evidence.progress import tell
from EviGroundLib.imaging.aortic_root import segment_calcium
from EviGroundLib.pipeline.request import AnalysisRequest
from EviGroundLib.study.analysis import ScanAnalysis
from EviGroundLib.study.aortic_root import CALCIUM_MASK_ID, AorticRootInputs, TavrPrediction


def add_aortic_root(analysis: ScanAnalysis, request: AnalysisRequest, models: Models) -> ScanAnalysis:
    """Return `analysis` unchanged unless the request asks for the aortic root or a TAVR model is loaded."""
    model = models.aortic_root_model
    if model is None and request.aortic_root is None:
        return analysis
    tell(1, "Analyzing the aortic root")
    inputs = request.aortic_root or AorticRootInputs()
    masks = analysis.masks | {CALCIUM_MASK_ID: segment_calcium(request.scan)}
    if model is None:
        if request.report is None or inputs != AorticRootInputs():
            raise InputError("Without a model from 'eviground train tavr', give a report, and no echo clip or table.")
        return replace(analysis, masks=masks, aortic_root=TavrPrediction())
    prediction, attention_masks = model.examine(request.scan, request.report, inputs, request.scan_source.path)
    return replace(analysis, masks=masks | attention_masks, aortic_root=prediction)
