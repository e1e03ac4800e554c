"""The study: the analysis of a scan, a report, the verdicts and the reviewers' work, with their storage."""

from EviGroundLib.core.candidates import Kind
from EviGroundLib.study.history import Decision, Review
from EviGroundLib.study.reading import open_pet, open_prior_scan, open_scan, open_study
from EviGroundLib.study.record import Study
from EviGroundLib.study.saving import save_study
from EviGroundLib.study.source import ScanSource
from EviGroundLib.study.transaction import is_study

__all__ = [
    "Decision",
    "Kind",
    "Review",
    "ScanSource",
    "Study",
    "is_study",
    "open_pet",
    "open_prior_scan",
    "open_scan",
    "open_study",
    "save_study",
]
