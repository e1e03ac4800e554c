"""A synthetic cohort: lesions inserted into real lungs, with the sentences and the report that describe them."""

from __future__ import annotations

import csv
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch import Tensor
from tqdm import tqdm

from EviGroundLib.datasets import Split
from EviGroundLib.datasets.manifest import MANIFEST_FILE_NAME
from EviGroundLib.errors import InputError
from EviGroundLib.evidence.interfaces import AnatomySegmenter
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.language import Category, Claim, Lobe, Side, write_sentence
from EviGroundLib.training.augment import (
    augment_intensity,
    get_axis_offsets,
    resample_patch,
    sample_affine,
    sample_smooth_noise,
    sample_voxel,
    sample_white_noise,
)
from EviGroundLib.training.cases import Case, find_cases

VOXEL_SIZE_MM = 4.0
NORMAL_REPORT = "The lungs are clear."
_MIN_LESION_VOXELS = 20
_VALIDATION_PATIENT_INTERVAL = 8
_CASE_FRACTIONS = {Split.TRAIN: 0.88, Split.VALID: 0.03, Split.TEST: 0.09}
_CATEGORY_COUNT_PROBABILITIES = (0.08, 0.52, 0.4)  # of a case with no, one and two categories
_MAX_MEASURABLE_ROUGHNESS = 0.1
_STATED_SIZE_PROBABILITY = 0.4
_BRIEF_SENTENCE_PROBABILITY = 0.6


@dataclass(frozen=True)
class LesionAppearance:
    """The ranges from which the lesions of a category are sampled. The size of an effusion is its thickness."""

    size_range_mm: tuple[float, float]
    hu_range: tuple[float, float]
    roughness: float = 0


APPEARANCES = {
    Category.NODULE: LesionAppearance(size_range_mm=(18, 28), hu_range=(0, 70), roughness=0.04),
    Category.MASS: LesionAppearance(size_range_mm=(40, 60), hu_range=(20, 70), roughness=0.06),
    Category.GROUND_GLASS: LesionAppearance(size_range_mm=(50, 90), hu_range=(-560, -420), roughness=0.2),
    Category.CONSOLIDATION: LesionAppearance(size_range_mm=(55, 95), hu_range=(-200, -80), roughness=0.25),
    Category.PLEURAL_EFFUSION: LesionAppearance(size_range_mm=(20, 45), hu_range=(-5, 15)),
}


@dataclass(frozen=True)
class BackgroundScan:
    """A real chest CT whose own lesions are replaced by lung. `lobe_labels` are 1 to 5, in the order of `Lobe`."""

    hu: Tensor
    lobe_labels: Tensor
    grid: Grid

    @classmethod
    def from_case(cls, case: Case, anatomy_segmenter: AnatomySegmenter) -> BackgroundScan:
        """Load `case`, and fill its dense lung voxels with values sampled from its aerated lung."""
        loaded_case = case.load((VOXEL_SIZE_MM,) * 3)
        lobe_labels = anatomy_segmenter.label(read_ct(case.ct)).territory.resample_nearest(loaded_case.grid).array
        is_lung = lobe_labels > 0
        hu = loaded_case.hu.copy()
        is_dense = ndimage.binary_opening(hu > -550) | (sum(loaded_case.lesions.values()) > 0.1)
        is_diseased = ndimage.binary_dilation(is_dense & is_lung) & is_lung
        hu[is_diseased] = np.random.default_rng(0).choice(hu[is_lung & (hu < -700)], is_diseased.sum())
        return cls(hu=torch.from_numpy(hu), lobe_labels=torch.from_numpy(lobe_labels), grid=loaded_case.grid)

    def get_claim_region(self, claim: Claim) -> Tensor:
        """Return the voxels of the lobes that `claim` names, or of its side."""
        lobes = claim.lobes or [lobe for lobe in Lobe if lobe.side is claim.side]
        return torch.isin(self.lobe_labels, torch.tensor([list(Lobe).index(lobe) + 1 for lobe in lobes]))


def write_synthetic_cohort(
    case_directories: Sequence[Path],
    held_out: Collection[str],
    case_count: int,
    anatomy_segmenter: AnatomySegmenter,
    output_directory: Path,
    seed: int = 42,
) -> None:
    """Write about `case_count` cases and their manifest.

    The `held_out` patients are the backgrounds of the test cases, and every eighth other one of the validation cases.
    """
    cases = find_cases(case_directories, held_out)
    if len(cases) < 2:
        raise InputError(f"CASES must have at least 2 patients besides --hold-out, got {len(cases)}.")
    validation_cases = cases[1::_VALIDATION_PATIENT_INTERVAL]
    cases_by_split = {
        Split.TRAIN: [case for case in cases if case not in validation_cases],
        Split.VALID: validation_cases,
        Split.TEST: find_cases(case_directories, held_out, for_training=False),
    }
    rng = np.random.default_rng(seed)
    output_directory.mkdir(parents=True, exist_ok=True)
    rows = []
    for split, split_cases in cases_by_split.items():
        for case in tqdm(split_cases, split):
            background = BackgroundScan.from_case(case, anatomy_segmenter)
            count_per_patient = max(round(case_count * _CASE_FRACTIONS[split] / len(split_cases)), 1)
            for index in range(count_per_patient):
                case_rows = _write_case(rng, background, f"{case.name}-{index}", output_directory)
                rows += [{"patient": case.name, "split": split, **row} for row in case_rows]
    with (output_directory / MANIFEST_FILE_NAME).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, ["patient", "split", "ct", "report", "sentence", "mask"])
        writer.writeheader()
        writer.writerows(rows)


def _write_case(rng: Generator, background: BackgroundScan, name: str, directory: Path) -> list[dict[str, str]]:
    """Write a scan and its masks, and return a manifest row for each finding."""
    hu, coverage_by_claim = _insert_lesions(rng, background)
    center = (np.array(hu.shape) - 1) / 2 + rng.uniform(-2, 2, 3)
    channels = torch.stack([hu, *coverage_by_claim.values()])
    hu, *coverages = resample_patch(channels, center, sample_affine(rng, 1, spin=8, tilt=4), hu.shape)
    scan_name = f"{name}.nii.gz"
    scan = Volume(augment_intensity(rng, hu, noise_hu=25).short().numpy(), background.grid)
    write_volume_file(scan, directory / scan_name)

    findings: list[dict[str, str]] = []
    report_sentences = []
    for claim, coverage in zip(coverage_by_claim, coverages, strict=True):
        mask = Mask.from_array(coverage.numpy() > 0.5, background.grid)
        if mask.voxel_count == 0:
            continue
        mask_name = f"{name}-{len(findings) + 1}.mask.nii.gz"
        write_volume_file(mask.cropped, directory / mask_name)
        claim_without_size = replace(claim, size_mm=None)
        stated_claim = claim if rng.random() < _STATED_SIZE_PROBABILITY else claim_without_size
        sentence = write_sentence(stated_claim, brief=rng.random() < _BRIEF_SENTENCE_PROBABILITY)
        findings.append({"sentence": sentence, "mask": mask_name})
        report_sentences.append(write_sentence(claim_without_size, brief=True))
    report = " ".join(report_sentences) or NORMAL_REPORT
    return [{"ct": scan_name, "report": report, **finding} for finding in findings or [{}]]


def _insert_lesions(rng: Generator, background: BackgroundScan) -> tuple[Tensor, dict[Claim, Tensor]]:
    """Return the scan with lesions, and for each lesion its claim and the fraction of each voxel that it fills."""
    hu = background.hu
    unoccupied = torch.ones_like(hu)
    coverage_by_claim = {}
    for claim in _sample_claims(rng):
        appearance = APPEARANCES[Category(claim.category)]
        size_mm = rng.uniform(*appearance.size_range_mm)
        region = background.get_claim_region(claim) & (unoccupied > 0.9)
        if claim.category == Category.PLEURAL_EFFUSION:
            coverage = _sample_effusion(rng, region, size_mm / VOXEL_SIZE_MM)
        else:
            coverage = _sample_ellipsoid(rng, region, size_mm / VOXEL_SIZE_MM, appearance.roughness)
        if (coverage > 0.5).sum() < _MIN_LESION_VOXELS:
            continue
        noise_hu = 15 + 400 * appearance.roughness
        lesion_hu = rng.uniform(*appearance.hu_range) + noise_hu * sample_white_noise(rng, hu.shape)
        hu = hu.lerp(lesion_hu.maximum(hu), coverage)
        unoccupied = unoccupied * (1 - coverage)
        stated_size_mm = None if appearance.roughness > _MAX_MEASURABLE_ROUGHNESS else round(size_mm)
        coverage_by_claim[replace(claim, size_mm=stated_size_mm)] = coverage
    return hu, coverage_by_claim


def _sample_claims(rng: Generator) -> Iterator[Claim]:
    """Yield claims of up to two categories, each at one or two locations, in report order."""
    categories = list(APPEARANCES)
    category_count = rng.choice(len(_CATEGORY_COUNT_PROBABILITIES), p=_CATEGORY_COUNT_PROBABILITIES)
    for category_index in sorted(rng.choice(len(categories), category_count, replace=False)):
        category = categories[category_index]
        if category is Category.PLEURAL_EFFUSION:
            claims = [Claim(category, side=side) for side in (Side.RIGHT, Side.LEFT)]
        else:
            claims = [Claim(category, side=lobe.side, lobes=(lobe,)) for lobe in Lobe]
        for claim_index in sorted(rng.choice(len(claims), rng.integers(1, 3), replace=False)):
            yield claims[claim_index]


def _sample_ellipsoid(rng: Generator, region: Tensor, diameter_voxels: float, roughness: float) -> Tensor:
    interior = torch.from_numpy(ndimage.minimum_filter(region.numpy(), 5))
    center = sample_voxel(rng, interior)
    if center is None:
        return torch.zeros(region.shape)
    z, y, x = (offsets * rng.uniform(0.85, 1.15) for offsets in get_axis_offsets(region.shape, center))
    distance = (z**2 + y**2 + x**2).sqrt() * (1 + roughness * sample_smooth_noise(rng, region.shape, 4))
    return (0.5 + diameter_voxels / 2 - distance).clamp(0, 1) * region


def _sample_effusion(rng: Generator, region: Tensor, thickness_voxels: float) -> Tensor:
    """Sample a dependent layer that is thickest at the base."""
    slice_heights = region.any(dim=(1, 2)).cumsum(0)
    top_height = slice_heights[-1] * rng.uniform(0.7, 1.1) + 1
    taper = (1 - slice_heights / top_height).clamp(min=0).sqrt()
    posterior_depth = region.flip(1).cumsum(1).flip(1)
    return (1 + thickness_voxels * taper[:, None, None] - posterior_depth).clamp(0, 1) * region
