"""The cached crops of a cohort's lesions."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from EviGroundLib.datasets.pet_cohort import CaptionedLesion, iter_lesion_images
from EviGroundLib.imaging.crops import CropSpec
from EviGroundLib.models.cache import Arrays, PreprocessingCache
from EviGroundLib.models.pet_captioning.inference import create_captioner_crop, create_locator_crop

type ScanFiles = tuple[Path, Path, Path]
"""The CT, the PET and the mask file of a lesion."""

CACHE_DIRECTORY_NAME = "cache"
_CAPTIONER_KEY = "captioner"


class LesionCrops:
    """Crops `lesions` for both stages, with one cache entry for each scan, in `model_directory`."""

    def __init__(
        self,
        lesions: Sequence[CaptionedLesion],
        locator_specs: Sequence[CropSpec],
        captioner_spec: CropSpec,
        model_directory: Path,
    ) -> None:
        self._locator_specs = {f"locator-{index}": crop_spec for index, crop_spec in enumerate(locator_specs)}
        self._captioner_spec = captioner_spec
        self._lesions_by_scan: dict[ScanFiles, list[CaptionedLesion]] = defaultdict(list)
        self._row_indices = {}
        for lesion in lesions:
            scan_lesions = self._lesions_by_scan[_get_scan_files(lesion)]
            self._row_indices[lesion] = len(scan_lesions)
            scan_lesions.append(lesion)
        self._cache = PreprocessingCache(model_directory / CACHE_DIRECTORY_NAME, self._crop_scan, self._describe_scan)
        self._cache.prepare(list(self._lesions_by_scan))

    def load_locator_crops(self, lesion: CaptionedLesion) -> list[Tensor]:
        """Return a crop for each of the locator's specs."""
        return [self._load_crop(lesion, key) for key in self._locator_specs]

    def load_captioner_crop(self, lesion: CaptionedLesion) -> Tensor:
        """Return the captioner's crop."""
        return self._load_crop(lesion, _CAPTIONER_KEY)

    def _load_crop(self, lesion: CaptionedLesion, key: str) -> Tensor:
        crop = self._cache.load_row(_get_scan_files(lesion), key, self._row_indices[lesion])
        return torch.from_numpy(crop.astype(np.float32))

    def _crop_scan(self, files: ScanFiles) -> Arrays:
        crops: dict[str, list[Tensor]] = defaultdict(list)
        for ct, pet, mask in iter_lesion_images(self._lesions_by_scan[files]):
            for key, crop_spec in self._locator_specs.items():
                crops[key].append(create_locator_crop(crop_spec, ct, mask).half())
            crops[_CAPTIONER_KEY].append(create_captioner_crop(self._captioner_spec, ct, pet, mask).half())
        return {key: torch.stack(tensors).numpy() for key, tensors in crops.items()}

    def _describe_scan(self, files: ScanFiles) -> tuple[ScanFiles, object]:
        labels = [lesion.label for lesion in self._lesions_by_scan[files]]
        return files, (labels, self._locator_specs, self._captioner_spec)


def _get_scan_files(lesion: CaptionedLesion) -> ScanFiles:
    return lesion.ct, lesion.pet, lesion.mask
