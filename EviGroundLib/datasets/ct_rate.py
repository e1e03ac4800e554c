"""CT-RATE, in both of its versions."""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from EviGroundLib.datasets.case import Case, Split
from EviGroundLib.datasets.sheets import Row, read_sheet
from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Grid, Volume
from EviGroundLib.imaging.io.scans import read_ct, validate_ct
from EviGroundLib.imaging.io.volume_files import read_volume_file

_SCAN_NAME = re.compile(r"((?:train|valid)_\d+)_[a-z]+_\d+\.nii\.gz")
_TABLE_PREFIXES = {Split.TRAIN: "train", Split.VALID: "validation"}
_GEOMETRY_COLUMNS = ("RescaleSlope", "RescaleIntercept", "XYSpacing", "ZSpacing")
_SECTION_COLUMNS = {"FINDINGS": "Findings_EN", "IMPRESSION": "Impressions_EN"}


def find_ct_rate_root(directory: Path) -> Path | None:
    """Return the directory with CT-RATE's scans and tables, or None if `directory` is not CT-RATE."""
    candidates = (directory, directory / "dataset")
    return next((root for root in candidates if (root / "radiology_text_reports").is_dir()), None)


def get_patient_id(file_name: str) -> str:
    """Return the patient of a scan, such as "valid_53" for "valid_53_a_1.nii.gz"."""
    match = _SCAN_NAME.fullmatch(file_name)
    if not match:
        raise InputError(f"{file_name!r} is not the name of a CT-RATE scan, such as valid_53_a_1.nii.gz.")
    return match[1]


def read_ct_rate(root: Path) -> list[Case]:
    """List the chest scans that have been downloaded. A scan that is present in both versions is read from v2."""
    return [case for split in _TABLE_PREFIXES for case in _read_split(root, split)]


def _read_split(root: Path, split: Split) -> Iterator[Case]:
    v1_scans = _find_scans(root / split)
    v2_scans = _find_scans(root / f"{split}_fixed")
    scans = v1_scans | v2_scans
    if not scans:
        return
    prefix = _TABLE_PREFIXES[split]
    reports = _read_table(root / "radiology_text_reports" / f"{prefix}_reports.csv", *_SECTION_COLUMNS.values())
    geometries = {}
    if v1_scans.keys() - v2_scans:
        geometries = _read_table(root / "metadata" / f"{prefix}_metadata.csv", *_GEOMETRY_COLUMNS)
    labels_path = root / "multi_abnormality_labels" / f"{split}_predicted_labels.csv"
    labels = _read_table(labels_path) if labels_path.exists() else {}
    brain_scans = _read_brain_scan_names(root / "metadata" / f"no_chest_{split}.txt")
    for file_name in sorted(scans.keys() - brain_scans):
        yield Case(
            name=file_name.removesuffix(".nii.gz"),
            patient=get_patient_id(file_name),
            split=split,
            ct=scans[file_name],
            report=_format_report(reports.get(file_name, {})),
            labels=tuple(label for label, value in labels.get(file_name, {}).items() if value == "1"),
            # The metadata still lists an intercept for v2, whose voxels have had it applied.
            scan_reader=read_ct if file_name in v2_scans else partial(_read_v1_scan, geometries.get(file_name, {})),
        )


def _find_scans(directory: Path) -> dict[str, Path]:
    return {path.name: path for path in directory.glob("*/*/*.nii.gz") if not path.name.startswith(".")}


def _read_table(path: Path, *columns: str) -> dict[str, Row]:
    return {row["volumename"]: row for row in read_sheet(path, ("VolumeName", *columns)).values()}


def _read_brain_scan_names(path: Path) -> set[str]:
    if not path.is_file():
        raise InputError(f"{path} is missing; it lists the brain scans to leave out.")
    return {match[0] for match in _SCAN_NAME.finditer(path.read_text(encoding="utf-8", errors="replace"))}


def _format_report(row: Row) -> str:
    texts = {title: " ".join(row.get(column.lower(), "").split()) for title, column in _SECTION_COLUMNS.items()}
    return "\n".join(f"{title}: {text}" for title, text in texts.items() if text not in ("", "Not given."))


def _read_v1_scan(geometry: Row, path: Path) -> Volume:
    """Read stored values whose axes run right to left, front to back and feet to head, whatever the header says."""
    try:
        slope, intercept, pixel_spacing, slice_spacing = (
            json.loads(geometry[column.lower()]) for column in _GEOMETRY_COLUMNS
        )
        axes = np.diag(np.array([*pixel_spacing, slice_spacing], float).reshape(3))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"CT-RATE's metadata has no usable {', '.join(_GEOMETRY_COLUMNS)} for {path.name}.") from error
    stored = read_volume_file(path).volume
    if not np.allclose(stored.grid.spacing, 1):
        raise InputError(f"{path} lacks the 1 mm header of CT-RATE v1; v2 belongs in train_fixed and valid_fixed.")
    hu = stored.array.astype(np.float32) * slope + intercept
    return validate_ct(Volume(hu, Grid.from_ijk_to_lps(hu.shape, axes, (0, 0, 0))), str(path))
