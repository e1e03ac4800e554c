"""A manifest: a table with one row for each scan, or for each of its findings."""

import re
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

from EviGroundLib.datasets.case import Case, PendingCase, Split
from EviGroundLib.datasets.report_columns import PRIMARY_LABEL, get_report_sources, load_report_source
from EviGroundLib.datasets.sheets import Row, read_sheet, resolve_cell_path, resolve_existing_path
from EviGroundLib.errors import InputError

__all__ = ["MANIFEST_FILE_NAME", "find_manifest", "list_manifest_cases", "resolve_cell_path"]

MANIFEST_FILE_NAME = "manifest.csv"
_MANIFEST_FILE_NAMES = (MANIFEST_FILE_NAME, "manifest.tsv", "manifest.xlsx")
_SPLITS = {
    "": None,
    "train": Split.TRAIN,
    "training": Split.TRAIN,
    "val": Split.VALID,
    "valid": Split.VALID,
    "validation": Split.VALID,
    "test": Split.TEST,
}
_SCAN_SUFFIX = re.compile(r"\.(nii(\.gz)?|nrrd|nhdr|mh[ad]|zip)$", re.I)


def find_manifest(directory: Path) -> Path | None:
    """Return the `manifest.csv`, `.tsv` or `.xlsx` in `directory`, if there is one."""
    return next((directory / name for name in _MANIFEST_FILE_NAMES if (directory / name).is_file()), None)


def list_manifest_cases(path: Path) -> list[PendingCase]:
    """List the cases of the manifest at `path`. Rows with the same `ct` form one case."""
    rows_by_scan: dict[Path, dict[int, Row]] = defaultdict(dict)
    for number, row in read_sheet(path, ["ct"]).items():
        row["split"] = row.get("split", "").lower()
        rows_by_scan[resolve_cell_path(row["ct"], path.parent)][number] = row
    names = [_get_case_name(rows) for rows in rows_by_scan.values()]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{path} gives the name {name!r} to more than one scan.")
    return [
        (name, partial(_read_case, name, ct, rows, path))
        for name, (ct, rows) in zip(names, rows_by_scan.items(), strict=True)
    ]


def _get_case_name(rows_by_number: dict[int, Row]) -> str:
    for row in rows_by_number.values():
        if row.get("name"):
            return row["name"]
    number, first_row = next(iter(rows_by_number.items()))
    return re.sub(r"[\\/:]+", "_", _SCAN_SUFFIX.sub("", first_row["ct"])) or f"row {number}"


def _read_case(name: str, ct: Path, rows_by_number: dict[int, Row], path: Path) -> Case:
    reports = []
    for number, row in rows_by_number.items():
        try:
            _validate_row(row, path.parent)
            reports.append(load_report_source(get_report_sources(row, path.parent).get(PRIMARY_LABEL, "")))
        except InputError as error:
            raise InputError(f"{path}, row {number}: {error}") from error
    rows = list(rows_by_number.values())

    def get_shared_value(column: str, values: list[str] | None = None) -> str:
        """Return a value that applies to the whole scan, and so needs to be in only one of its rows."""
        distinct_values = set(values or (row.get(column, "") for row in rows)) - {""}
        if len(distinct_values) > 1:
            raise InputError(f"{path} gives more than one {column} for {rows[0]['ct']}.")
        return next(iter(distinct_values), "")

    finding_rows = [row for row in rows if row.get("sentence")]
    masks = tuple(resolve_cell_path(row["mask"], path.parent) for row in finding_rows if row.get("mask"))
    if masks and len(masks) < len(finding_rows):
        raise InputError(f"{path} gives a mask for only some of the sentences of {rows[0]['ct']}.")
    return Case(
        name=get_shared_value("name") or name,
        patient=get_shared_value("patient") or name,
        split=_SPLITS[get_shared_value("split")],
        ct=ct,
        report=get_shared_value("report", reports),
        sentences=tuple(row["sentence"] for row in finding_rows),
        masks=masks,
    )


def _validate_row(row: Row, directory: Path) -> None:
    if not row["ct"]:
        raise InputError("it names no ct.")
    if row.get("mask") and not row.get("sentence"):
        raise InputError("its mask has no sentence.")
    if row["split"] not in _SPLITS:
        raise InputError(f"the split {row['split']!r} is not train, valid or test.")
    for column in ("ct", "mask"):
        resolve_existing_path(row.get(column, ""), directory)
