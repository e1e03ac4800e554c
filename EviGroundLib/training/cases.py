"""Chest CT cases with lesion masks, for training. `docs/training.md` describes the files."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from EviGroundLib.datasets.case_file import find_case_directories, read_case_file
from EviGroundLib.errors import InputError
from EviGroundLib.imaging import AIR_HU, Array, Grid, Mask, Volume
from EviGroundLib.imaging.grid import Triple
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.imaging.io.volume_files import read_volume_file

GROUPS = ("focal", "opacity", "effusion")
ANATOMY_GROUP = "anatomy"


@dataclass(frozen=True)
class LoadedCase:
    """A case on an axis-aligned grid, with its scan and masks at their original resolution."""

    hu: Array
    lesions: dict[str, Array]
    """The fraction of each voxel that each group fills."""
    lungs: Array | None
    ignored: Array
    complete: frozenset[str]
    grid: Grid
    scan: Volume
    masks: dict[str, list[Mask]]


@dataclass(frozen=True)
class Case:
    """The files of a case. A group that is not in `complete` may be present without a mask."""

    name: str
    ct: Path
    masks: dict[str, list[Path]]
    complete: frozenset[str]
    lungs: Path | None
    ignored: Path | None

    def read_masks(self) -> dict[str, list[Mask]]:
        return {group: [_read_mask(path) for path in paths] for group, paths in self.masks.items()}

    def load(self, spacing: Triple) -> LoadedCase:
        scan = read_ct(self.ct)
        grid = Grid.create_axis_aligned(scan.grid.corners, spacing)
        masks = self.read_masks()
        return LoadedCase(
            hu=scan.resample_linear(grid, AIR_HU).array.clip(AIR_HU),
            lesions={group: compute_coverage(masks[group], grid) for group in GROUPS},
            lungs=compute_coverage([_read_mask(self.lungs)], grid) > 0.5 if self.lungs else None,
            ignored=compute_coverage([_read_mask(self.ignored)] if self.ignored else [], grid) > 0.5,
            complete=self.complete,
            grid=grid,
            scan=scan,
            masks=masks,
        )


def find_cases(directories: Sequence[Path], held_out: Collection[str], for_training: bool = True) -> list[Case]:
    """Return the cases that are not in `held_out` or, if `for_training` is false, those that are."""
    paths = [path for directory in directories for path in find_case_directories(directory)]
    unknown_names = set(held_out) - {path.name for path in paths}
    if unknown_names:
        raise InputError(f"--hold-out names {', '.join(sorted(unknown_names))}, but no such case was found.")
    cases = [_read_case(path) for path in paths if (path.name not in held_out) == for_training]
    if not cases:
        raise InputError(f"No case (NAME/case.json) to use is in {', '.join(map(str, directories))}.")
    return cases


def compute_coverage(masks: Sequence[Mask], grid: Grid) -> Array:
    """Return the fraction of each voxel of `grid` that `masks` fill."""
    coverage = np.zeros(grid.shape, np.float32)
    for mask in masks:
        if mask.voxel_count:
            box = mask.get_padded_box(8)
            coverage += Volume(mask.within(box).astype(np.float32), mask.grid.crop(box)).resample_linear(grid).array
    return coverage.clip(0, 1)


def _read_mask(path: Path) -> Mask:
    volume = read_volume_file(path).volume
    return Mask.from_array(volume.array > 0, volume.grid)


def _read_case(directory: Path) -> Case:
    case_file = read_case_file(directory)
    masks: dict[str, list[Path]] = {group: [] for group in GROUPS}
    for finding in case_file.findings:
        if finding.group in masks:
            masks[finding.group].append(finding.mask)
        elif finding.group != ANATOMY_GROUP:
            raise InputError(f"The group of {finding.mask} must be one of {GROUPS}, got {finding.group!r}.")
    return Case(
        name=case_file.name,
        ct=case_file.ct,
        masks=masks,
        complete=case_file.complete_groups,
        lungs=case_file.lungs,
        ignored=case_file.ignore,
    )
