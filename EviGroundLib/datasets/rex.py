"""ReXGroundingCT: sentences and masks for scans of CT-RATE."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from EviGroundLib.datasets.case import Case, Split
from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Grid, Mask
from EviGroundLib.imaging.io.rex_masks import read_rex_instances, read_rex_masks

REX_INDEX_FILE_NAME = "dataset.json"
_SPLITS = {"train": Split.TRAIN, "val": Split.VALID, "test": Split.TEST}


def read_rex(directory: Path, ct_rate_cases: Sequence[Case]) -> list[Case]:
    """List the cases whose scan is among `ct_rate_cases`. Those of the private test split have no masks."""
    scans = {case.ct.name: case for case in ct_rate_cases}
    index_path = directory / REX_INDEX_FILE_NAME
    try:
        index = json.loads(index_path.read_bytes())
        return [
            _parse_entry(entry, scans[entry["name"]], split, directory)
            for key, split in _SPLITS.items()
            for entry in index[key]
            if entry["name"] in scans
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{index_path} does not have the layout of ReXGroundingCT ({error!r:.80}).") from error


def _parse_entry(entry: dict[str, Any], scan: Case, split: Split, directory: Path) -> Case:
    finding_keys = sorted(entry["findings"], key=int)
    case = replace(
        scan,
        split=split,
        sentences=tuple(str(entry["findings"][key]) for key in finding_keys),
        category_codes=tuple(str(entry.get("categories", {}).get(key, "")) for key in finding_keys),
    )
    if split is Split.TEST:
        return case
    voxel_counts = [int(entry["pixels"][key]) for key in finding_keys]
    return replace(
        case,
        masks=(directory / "segmentations" / entry["name"],),
        mask_reader=partial(_read_masks, tuple(entry["shape"]), voxel_counts),
        instance_reader=_read_instances,
    )


def _read_masks(
    expected_shape: tuple[int, ...], expected_counts: list[int], paths: Sequence[Path], grid: Grid
) -> list[Mask]:
    path = paths[0]
    if grid.shape[::-1] != expected_shape:
        raise InputError(
            f"The scan {path.name} has the shape {grid.shape[::-1]}, but {REX_INDEX_FILE_NAME} gives {expected_shape}."
        )
    masks = [segment.mask for segment in read_rex_masks(path, grid)]
    voxel_counts = [mask.voxel_count for mask in masks]
    if voxel_counts != expected_counts:
        raise InputError(
            f"The findings in {path} have {voxel_counts} voxels, but {REX_INDEX_FILE_NAME} gives {expected_counts}."
        )
    return masks


def _read_instances(paths: Sequence[Path], grid: Grid) -> list[list[Mask]]:
    return read_rex_instances(paths[0], grid)
