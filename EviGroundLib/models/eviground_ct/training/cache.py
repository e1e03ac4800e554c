"""Preprocessed scans and sentence masks."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from EviGroundLib.datasets import Case
from EviGroundLib.models.cache import Arrays, PreprocessingCache
from EviGroundLib.models.eviground_ct.preprocessing import preprocess_scan


class ScanCache(PreprocessingCache[Case]):
    """Stores each case on an input grid of `shape`, as a float16 image and bit-packed masks."""

    def __init__(self, directory: Path, shape: tuple[int, ...]) -> None:
        super().__init__(directory, self._preprocess_case, self._describe_case)
        self._shape = shape

    def load_tensors(self, case: Case) -> tuple[Tensor, Tensor]:
        """Return the image, and a mask for each sentence."""
        arrays = self.load(case)
        masks = np.unpackbits(arrays["masks"], axis=-1, count=self._shape[-1]).view(bool)
        return torch.from_numpy(arrays["image"]).float(), torch.from_numpy(masks)

    def _preprocess_case(self, case: Case) -> Arrays:
        scan = case.read_scan()
        image = preprocess_scan(scan, self._shape)
        masks = [reference.mask.resample_to(image.grid).within() for reference in case.read_references(scan.grid)]
        stacked_masks = np.array(masks, bool).reshape(-1, *self._shape)
        return {"image": image.array.astype(np.float16), "masks": np.packbits(stacked_masks, axis=-1)}

    def _describe_case(self, case: Case) -> tuple[tuple[Path, ...], object]:
        return (case.ct, *case.masks), (case.sentences, self._shape)
