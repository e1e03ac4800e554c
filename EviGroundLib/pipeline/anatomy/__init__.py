"""Measurements and landmarks, derived from the segments of any anatomy model."""

from EviGroundLib.pipeline.anatomy.analysis import AnatomyAnalysis, analyze_anatomy
from EviGroundLib.pipeline.anatomy.bronchopulmonary import locate_segment

__all__ = ["AnatomyAnalysis", "analyze_anatomy", "locate_segment"]
