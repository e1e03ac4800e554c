"""A synthetic PET/CT cohort: schematic bodies with lesions whose locations and captions are known."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from tqdm import trange

from EviGroundLib.datasets import Split
from EviGroundLib.datasets.pet_cohort import COHORT_FILE_NAME
from EviGroundLib.imaging import Array, Grid, Volume
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.imaging.mask import split_labels
from EviGroundLib.language.captions import compose_caption
from EviGroundLib.language.locations import get_leaf_locations
from EviGroundLib.models.pet_captioning.synthetic.bodies import LOCATIONS, Body, sample_schematic_body
from EviGroundLib.models.pet_captioning.synthetic.lesions import sample_appearance
from EviGroundLib.models.pet_captioning.synthetic.rendering import (
    AIR,
    add_scanner_effects,
    render_ct,
    render_pet,
    sample_tissue_map,
)
from EviGroundLib.models.pet_captioning.synthetic.shapes import rasterize_ellipsoids
from EviGroundLib.training.augment import sample_log_uniform

_MIN_LOCATION_VOXELS = 100
_LESION_GAP_VOXELS = 3
_ATTEMPTS_PER_LESION = 20
_LESION_SUV_RANGE = (5, 18)


@dataclass(frozen=True)
class Scanner:
    """A simulated PET/CT scanner."""

    manufacturer: str
    pet_spacing_mm: float
    pet_blur_mm: float
    ct_noise_hu: float


SCANNERS = (
    Scanner("synthetic A", pet_spacing_mm=3.5, pet_blur_mm=2.0, ct_noise_hu=8),
    Scanner("synthetic B", pet_spacing_mm=4.0, pet_blur_mm=2.5, ct_noise_hu=15),
    Scanner("synthetic C", pet_spacing_mm=4.7, pet_blur_mm=3.0, ct_noise_hu=25),
)


@dataclass(frozen=True)
class Subject:
    """A PET/CT with `labels` on the CT's grid. `captions` has the location and the caption of each label from 1."""

    ct: Volume
    pet: Volume
    labels: Volume
    captions: list[tuple[str, str]]


def write_cohort(output_directory: Path, subject_count: int, lesion_count: int, seed: int) -> None:
    """Write subjects with `lesion_count` lesions each. A fifth are for testing, and a tenth for validation."""
    held_out_splits = [Split.TEST] * max(subject_count // 5, 1) + [Split.VALID] * max(subject_count // 10, 1)
    rows = []
    for index in trange(subject_count, mininterval=2):
        name = f"synthetic_{index:03}"
        scanner = SCANNERS[index % len(SCANNERS)]
        subject = generate_subject(np.random.default_rng([seed, index]), lesion_count, scanner)
        split = held_out_splits[index] if index < len(held_out_splits) else Split.TRAIN
        subject_cells = {"patient": name, "split": split, "maker": scanner.manufacturer}
        (output_directory / name).mkdir(parents=True, exist_ok=True)
        for column, volume in {"ct": subject.ct, "pet": subject.pet, "mask": subject.labels}.items():
            subject_cells[column] = f"{name}/{column}.nii.gz"
            write_volume_file(volume, output_directory / subject_cells[column])
        for label, (location, caption) in enumerate(subject.captions, start=1):
            rows.append(subject_cells | {"label": str(label), "location": location, "caption": caption})
    with (output_directory / COHORT_FILE_NAME).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def generate_subject(rng: Generator, lesion_count: int, scanner: Scanner = SCANNERS[1]) -> Subject:
    """Generate a PET/CT with up to `lesion_count` lesions that do not touch."""
    body = sample_schematic_body(rng)
    tissues = sample_tissue_map(rng, body)
    hu = render_ct(rng, tissues)
    suv = render_pet(rng, tissues)
    labels = np.zeros(body.grid.shape, np.uint16)
    captions: list[tuple[str, str]] = []
    for location, center_lps in _sample_centers(rng, body, tissues, _ATTEMPTS_PER_LESION * lesion_count):
        appearance = sample_appearance(rng, get_leaf_locations()[location].tissue)
        mask = rasterize_ellipsoids(center_lps[None], appearance.sample_radii(rng)[None], body.grid)
        if labels[mask.get_padded_box(_LESION_GAP_VOXELS)].any():
            continue
        captions.append((location, compose_caption(appearance.finding, f"in the {location}")))
        labels[mask.box][mask.array] = len(captions)
        suv[mask.box][mask.array] += sample_log_uniform(rng, *_LESION_SUV_RANGE)
        if appearance.hu_range:
            hu[mask.box][mask.array] = rng.uniform(*appearance.hu_range)
        if len(captions) == lesion_count:
            break
    pet = _simulate_pet(rng, Volume(suv, body.grid), scanner)
    ct = Volume(add_scanner_effects(rng, hu, scanner.ct_noise_hu), body.grid)
    return Subject(ct=ct, pet=pet, labels=Volume(labels, body.grid), captions=captions)


def _simulate_pet(rng: Generator, suv: Volume, scanner: Scanner) -> Volume:
    blurred = Volume(ndimage.gaussian_filter(suv.array, scanner.pet_blur_mm / suv.grid.spacing), suv.grid)
    pet = blurred.resample_linear(Grid.create_axis_aligned(suv.grid.corners, (scanner.pet_spacing_mm,) * 3))
    noise = 0.1 * np.sqrt(pet.array) * rng.standard_normal(pet.grid.shape, np.float32)
    return Volume((pet.array + noise).clip(0), pet.grid)


def _sample_centers(rng: Generator, body: Body, tissues: Array, count: int) -> Iterator[tuple[str, Array]]:
    """Yield uniformly sampled locations, each with an LPS point in its interior."""
    location_map = Volume(body.location_indices * (tissues != AIR), body.grid)
    masks = {
        LOCATIONS[index]: mask
        for index, mask in split_labels(location_map)
        if LOCATIONS[index] in get_leaf_locations() and mask.voxel_count >= _MIN_LOCATION_VOXELS
    }
    for location in rng.choice(list(masks), count).tolist():
        mask = masks[location]
        local_coverage = ndimage.uniform_filter(mask.array.astype(np.float32), 5, mode="constant") * mask.array
        min_coverage = min(np.percentile(local_coverage[mask.array], 60), 0.99)
        interior_indices = np.argwhere(local_coverage >= min_coverage)
        yield location, mask.cropped.grid.array_to_points(rng.choice(interior_indices))
