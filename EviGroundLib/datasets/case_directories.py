"""Cases that have one directory each: reviewed studies, and labeled cases."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from EviGroundLib.core.claims import Assertion
from EviGroundLib.core.verdicts import Finding, Verdict
from EviGroundLib.datasets.case import Case
from EviGroundLib.datasets.case_file import CASE_FILE_NAME, read_case_file
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.study import Decision, Study, is_study, open_scan, open_study
from EviGroundLib.study.transaction import RECORD_FILE

__all__ = ["CASE_FILE_NAME", "is_case_directory", "read_case_directory"]

_PATIENT_ID_LENGTH = 16


def is_case_directory(directory: Path) -> bool:
    """Return whether `directory` is a study or a labeled case."""
    return is_study(directory) or (directory / CASE_FILE_NAME).is_file()


def read_case_directory(directory: Path) -> Case:
    """Read a study or a labeled case."""
    return _read_study_case(directory) if is_study(directory) else _read_labeled_case(directory)


def _read_labeled_case(directory: Path) -> Case:
    case_file = read_case_file(directory)
    findings = [finding for finding in case_file.findings if finding.sentence]
    return Case(
        name=case_file.name,
        patient=case_file.name,
        split=None,
        ct=case_file.ct,
        sentences=tuple(str(finding.sentence) for finding in findings),
        masks=tuple(finding.mask for finding in findings),
    )


def _read_study_case(directory: Path) -> Case:
    study = open_study(directory)
    sentences = tuple(_get_masks_by_sentence(study))
    return Case(
        name=directory.name,
        patient=study.scan.sha256[:_PATIENT_ID_LENGTH],
        split=None,
        ct=study.scan.path or directory,
        report=study.report if _is_reference_report(study) else "",
        sentences=sentences,
        masks=(directory / RECORD_FILE,) if sentences else (),
        scan_reader=partial(_read_study_scan, directory),
        mask_reader=_read_study_masks,
    )


def _is_reference_report(study: Study) -> bool:
    """Return False if EviGround generated part of the report, or a reviewer disputes one of its sentences."""
    return not any(
        sentence.is_generated or study.get_review(sentence).decision in (Decision.WRONG, Decision.UNSURE)
        for sentence in study.sentences
    )


def _get_masks_by_sentence(study: Study) -> dict[str, Mask]:
    """Return the reference mask of each sentence that affirms a confirmed finding."""
    masks_by_sentence = defaultdict(list)
    for sentence in (*study.sentences, *study.unreported):
        for finding in sentence.findings:
            is_affirmed = finding.claim.assertion is not Assertion.ABSENT
            if finding.reference and is_affirmed and _is_confirmed(study, finding):
                masks_by_sentence[sentence.text].append(study.get_reference_mask(finding))
    return {text: Mask.union(masks) for text, masks in masks_by_sentence.items()}


def _is_confirmed(study: Study, finding: Finding) -> bool:
    """Return whether the finding is true. A reference is also matched to a sentence with the wrong side."""
    decision = study.get_review(finding).decision
    if decision:
        return decision is Decision.CORRECT
    return finding.verdict is Verdict.FOUND or finding.id in study.reference_assignments


def _read_study_scan(directory: Path, ct: Path) -> Volume:
    return open_scan(open_study(directory))


def _read_study_masks(paths: Sequence[Path], grid: Grid) -> list[Mask]:
    study = open_study(paths[0].parent)
    return [mask.resample_to(grid) for mask in _get_masks_by_sentence(study).values()]
