"""The masks of studies as NIfTI files."""

import itertools
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from EviGroundLib.errors import InputError
from EviGroundLib.export.findings_csv import write_findings_csv
from EviGroundLib.export.masks import list_exported_masks
from EviGroundLib.imaging import Grid, Volume
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.study import Study
from EviGroundLib.study.summary import StudySummary


def write_nifti_masks(named_studies: Iterable[tuple[str, Study]], directory: Path, use_references: bool) -> None:
    """Write a file for each mask, and `findings.csv`. Each of several studies gets a subdirectory."""
    remaining_studies = iter(named_studies)
    first_studies = list(itertools.islice(remaining_studies, 2))
    summaries: dict[str, StudySummary] = {}
    mask_count = 0
    for name, study in itertools.chain(first_studies, remaining_studies):
        if name in summaries:
            raise InputError(f"Two of the studies are named {name}.")
        summaries[name] = StudySummary.from_study(study)
        study_directory = directory / name if len(first_studies) > 1 else directory
        study_directory.mkdir(parents=True)
        grid = _remove_shear(study.analysis.grid)
        for exported in list_exported_masks(study, use_references):
            file_stem = re.sub(r"\W", "_", exported.segment.id)
            volume = Volume(exported.segment.mask.resample_to(grid).within(), grid)
            write_volume_file(volume, study_directory / f"{file_stem}.nii.gz")
            mask_count += 1
    if not mask_count:
        raise InputError(f"There is no {'reference' if use_references else 'finding with a mask'} to export.")
    write_findings_csv(summaries.items(), directory / "findings.csv")


def _remove_shear(grid: Grid) -> Grid:
    """Return a grid with the same slices, each shifted by whole pixels, since most NIfTI readers ignore shear."""
    axes = grid.ijk_to_lps[:3, :3].copy()
    drift_per_slice = np.linalg.lstsq(axes[:, :2], axes[:, 2], rcond=None)[0]  # in pixels
    added_pixels = np.abs((grid.shape[0] - 1) * drift_per_slice).round().astype(int)
    if not added_pixels.any():
        return grid
    axes[:, 2] -= axes[:, :2] @ drift_per_slice
    origin = grid.ijk_to_lps[:3, 3] - axes[:, :2] @ (added_pixels * (drift_per_slice < 0))
    return Grid.from_ijk_to_lps((grid.shape[0], *(grid.shape[1:] + added_pixels[::-1])), axes, origin)
