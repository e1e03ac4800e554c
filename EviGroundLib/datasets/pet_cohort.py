"""A PET/CT cohort: a table with one row for each lesion, with its location and its caption."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from EviGroundLib.datasets.case import Split
from EviGroundLib.datasets.sheets import Row, read_sheet, resolve_cell_path
from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Mask, Volume, require_same_examination
from EviGroundLib.imaging.io.autopet import find_companion_files
from EviGroundLib.imaging.io.scans import read_ct, read_pet
from EviGroundLib.imaging.io.segments import Segment, read_segments
from EviGroundLib.language.locations import get_leaf_locations

COHORT_FILE_NAME = "lesions.csv"
_REQUIRED_COLUMNS = ("patient", "split", "ct", "location", "caption")


@dataclass(frozen=True)
class CaptionedLesion:
    """One row of the cohort.

    Attributes:
        label: The lesion's value in a label map, or the name of its segment.
    """

    patient: str
    split: Split
    manufacturer: str
    ct: Path
    pet: Path
    mask: Path
    label: str
    location: str
    caption: str


def read_pet_cohort(path: Path) -> list[CaptionedLesion]:
    """Read the lesions of a cohort, ordered by their files. `path` is the table or its directory."""
    if path.is_dir():
        path = path / COHORT_FILE_NAME
    rows = read_sheet(path, _REQUIRED_COLUMNS)
    lesions = [_parse_lesion(row, path.parent, f"{path}, row {number}") for number, row in rows.items()]
    split_by_patient: dict[str, Split] = {}
    for lesion in lesions:
        if split_by_patient.setdefault(lesion.patient, lesion.split) is not lesion.split:
            raise InputError(f"{path} puts the patient {lesion.patient} into two splits.")
    empty_splits = set(Split) - set(split_by_patient.values())
    if empty_splits:
        raise InputError(f"{path} has no patient in the split {min(empty_splits)}.")
    return sorted(lesions, key=_get_paths)


def iter_lesion_images(lesions: Sequence[CaptionedLesion]) -> Iterator[tuple[Volume, Volume, Mask]]:
    """Yield the CT, the PET and the mask on the PET's grid of each lesion. Consecutive lesions share one read."""
    for (ct_path, pet_path, mask_path), scan_lesions in groupby(lesions, _get_paths):
        ct = read_ct(ct_path)
        pet = read_pet(pet_path)
        require_same_examination(ct.metadata, pet.metadata, str(pet_path))
        segments = read_segments(mask_path, pet)
        for lesion in scan_lesions:
            yield ct, pet, _select_mask(segments, lesion)


def _get_paths(lesion: CaptionedLesion) -> tuple[Path, Path, Path]:
    return lesion.ct, lesion.pet, lesion.mask


def _select_mask(segments: list[Segment], lesion: CaptionedLesion) -> Mask:
    if len(segments) > 1:
        segments = [item for item in segments if lesion.label in (item.name, item.name.rpartition(" label ")[2])]
    if len(segments) != 1 or not segments[0].mask.voxel_count:
        raise InputError(f"{lesion.mask} has no single filled segment with the label {lesion.label!r}.")
    return segments[0].mask


def _parse_lesion(row: Row, directory: Path, row_name: str) -> CaptionedLesion:
    files = find_companion_files(
        ct=resolve_cell_path(row["ct"], directory),
        pet=resolve_cell_path(row["pet"], directory) if row.get("pet") else None,
        lesions=resolve_cell_path(row["mask"], directory) if row.get("mask") else None,
    )
    if not (row["ct"] and files.pet and files.lesions and row["patient"] and row["caption"]):
        raise InputError(f"{row_name} needs a patient, a ct, a pet, a mask and a caption.")
    if row["split"].lower() not in list(Split):
        raise InputError(f"{row_name}: the split {row['split']!r} is not train, valid or test.")
    location = next((name for name in get_leaf_locations() if name.lower() == row["location"].lower()), None)
    if location is None:
        raise InputError(f"{row_name}: {row['location']!r} is not a location; 'eviground pet locations' lists them.")
    return CaptionedLesion(
        patient=row["patient"],
        split=Split(row["split"].lower()),
        manufacturer=row.get("maker") or row.get("manufacturer") or "unknown",
        ct=files.ct,
        pet=files.pet,
        mask=files.lesions,
        label=row.get("label", ""),
        location=location,
        caption=row["caption"],
    )
