"""The names of the files in a study directory."""

from pathlib import Path

from EviGroundLib.study.transaction import RECORD_FILE, is_study

ANATOMY_FILE = "anatomy.seg.nrrd"
CANDIDATES_FILE = "candidates.seg.nrrd"
LESIONS_FILE = "lesions.seg.nrrd"
EVIDENCE_FILE = "evidence.seg.nrrd"
REFERENCE_FILE = "reference.seg.nrrd"
ORIGINAL_FILE = "original.seg.nrrd"
EMBEDDED_SCAN_FILE = "scan.nrrd"
EMBEDDED_PET_FILE = "pet.nrrd"

MASK_FILES = (ANATOMY_FILE, CANDIDATES_FILE, LESIONS_FILE, EVIDENCE_FILE, REFERENCE_FILE, ORIGINAL_FILE)
EMBEDDED_FILES = (EMBEDDED_SCAN_FILE, EMBEDDED_PET_FILE)


def is_study_file(path: Path) -> bool:
    """Return whether `path` is, or could become, one of the files of a study, which only `save_study` may write."""
    path = path.resolve()
    return path.name.lower() in (RECORD_FILE, *MASK_FILES, *EMBEDDED_FILES) and is_study(path.parent)
