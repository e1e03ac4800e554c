"""The images that the viewer has open, and their conversion to and from a study."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from EviGroundLib.batch.discovery import get_stem
from EviGroundLib.imaging import Array, Grid, Volume
from EviGroundLib.imaging.io.autopet import find_companion_files
from EviGroundLib.imaging.io.scans import read_ct, validate_ct
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.pipeline.pet.segmentations import PetScan, read_pet_scan
from EviGroundLib.pipeline.references import read_references
from EviGroundLib.pipeline.request import AnalysisRequest, create_scan_source
from EviGroundLib.resources import SAMPLE_CT
from EviGroundLib.study import ScanSource, Study, is_study, open_pet, open_scan, open_study, save_study
from EviGroundLib.study.aortic_root import AorticRootInputs
from EviGroundLib.study.reading import MissingScanError


@dataclass(frozen=True)
class PetCase:
    scan: PetScan
    path: Path | None
    node: Any = None  # the MRML node that it was taken from

    def equals(self, other: "PetCase") -> bool:
        """Return whether both have the same voxels and the same lesion masks."""
        if len(self.scan.lesions) != len(other.scan.lesions):
            return False
        lesion_pairs = zip(self.scan.lesions, other.scan.lesions, strict=True)
        has_same_lesions = all(first.pet_mask.equals(second.pet_mask) for first, second in lesion_pairs)
        return has_same_lesions and is_same_volume(self.scan.volume, other.scan.volume)


@dataclass(frozen=True)
class Case:
    """A CT with its optional PET and reference masks."""

    name: str
    scan: Volume
    path: Path | None
    references: tuple[Segment, ...] = ()
    # The MRML nodes that the CT and the references were taken from, if they were in the scene already.
    ct_node: Any = None
    reference_node: Any = None
    pet: PetCase | None = None

    @property
    def suv(self) -> Volume | None:
        return self.pet.scan.volume if self.pet else None

    def has_same_images(self, other: "Case") -> bool:
        if self.pet and other.pet:
            return is_same_volume(self.scan, other.scan) and self.pet.equals(other.pet)
        return self.pet is other.pet and is_same_volume(self.scan, other.scan)


def crop_around(volume: Volume, points_lps: Array, margin_mm: float) -> Volume:
    """Crop `volume` to the surroundings of some points, so that little has to be sent to the worker."""
    corners = Grid.create_axis_aligned(points_lps, (1, 1, 1), margin_mm).corners
    return volume.crop(volume.grid.get_box_around(corners))


def is_same_volume(first: Volume, second: Volume) -> bool:
    return first is second or (first.grid.matches(second.grid) and np.array_equal(first.array, second.array))


def read_case(path: Path, reference_paths: Sequence[Path] = ()) -> Case:
    files = find_companion_files(path)
    scan = read_ct(files.ct)
    case = Case(
        name="Sample" if path == SAMPLE_CT else get_stem(path),
        scan=scan,
        path=files.ct.resolve(),
        references=tuple(read_references(reference_paths, scan)),
    )
    return add_pet(case, files.pet, files.lesions) if files.pet else case


def add_pet(case: Case, pet_path: Path, lesions_path: Path | None = None) -> Case:
    return replace(case, pet=PetCase(read_pet_scan(pet_path, lesions_path, case.scan), pet_path.resolve()))


def build_request(case: Case, report: str, aortic_root: AorticRootInputs | None = None) -> AnalysisRequest:
    """Build the request to analyze `case`. For a blank `report`, one is generated."""
    scan = validate_ct(case.scan, case.name)
    return AnalysisRequest(
        scan=scan,
        scan_source=create_scan_source(scan, case.path),
        report=report if report.strip() else None,
        references=tuple(reference.resample_to(scan.grid) for reference in case.references),
        pet=case.pet.scan if case.pet else None,
        pet_source=create_scan_source(case.pet.scan.volume, case.pet.path) if case.pet else None,
        aortic_root=aortic_root,
    )


def load_saved_case(directory: Path, moved_scan_paths: Sequence[Path] = ()) -> tuple[Case, Study]:
    """Open a study with its images. `moved_scan_paths` are tried for an image that is no longer at its stored path."""
    study = open_study(directory)
    scan, scan_source = _find_volume(partial(open_scan, study), study.scan, moved_scan_paths)
    study = replace(study, scan=scan_source)
    case = Case(name=directory.resolve().name, scan=scan, path=scan_source.path, references=study.original_references)
    if study.pet is None:
        return case, study
    pet, pet_source = _find_volume(partial(open_pet, study), study.pet, moved_scan_paths)
    return replace(case, pet=PetCase(PetScan(pet), pet_source.path)), replace(study, pet=pet_source)


def _find_volume(
    read: Callable[[Path | None], Any], source: ScanSource, moved_paths: Sequence[Path]
) -> tuple[Volume, ScanSource]:
    """Read the volume from the first path that holds it. The error that is raised is that of the last path."""
    paths = [source.path, *(path.resolve() for path in moved_paths)]
    for path in paths[:-1]:
        with suppress(MissingScanError):
            return read(path), replace(source, path=path)
    return read(paths[-1]), replace(source, path=paths[-1])


def save_case(case: Case, study: Study, directory: Path) -> Study:
    """Save `study`, embedding each image that no file holds as it was analyzed, as after a transform."""

    def is_in_file(source: ScanSource | None, read: Callable[[Study], object]) -> bool:
        path = source and source.path
        if path and is_study(path.parent) and path.parent != directory.resolve():
            return False  # a copy of a study must not depend on the original
        with suppress(MissingScanError):
            return bool(read(study))
        return False

    scan = None if is_in_file(study.scan, open_scan) else validate_ct(case.scan, case.name)
    pet = None if not case.pet or is_in_file(study.pet, open_pet) else case.suv
    return save_study(study, directory, scan, pet)
