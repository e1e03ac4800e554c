"""The locator and the captioner as a `LesionModel`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from EviGroundLib.core.candidates import LocationPrediction
from EviGroundLib.core.windows import SOFT_TISSUE
from EviGroundLib.imaging import AIR_HU, Mask, Volume
from EviGroundLib.imaging.crops import CropSpec
from EviGroundLib.language.captions import join_caption_tokens, tokenize_caption
from EviGroundLib.language.location_confidence import get_caption_guidance
from EviGroundLib.models.layout import hash_weights
from EviGroundLib.models.pet_captioning.checkpoints import load_captioner, load_locator
from EviGroundLib.models.pet_captioning.networks.captioner import Captioner, CaptionerConfig, normalize_crop
from EviGroundLib.models.pet_captioning.networks.locator import Locator
from EviGroundLib.models.pet_captioning.variants import LOCATOR_FILE_NAME, CaptionerVariant
from EviGroundLib.resources import get_resource_path


class PetCaptioningModel:
    """The locator in `directory`, or the bundled one, and the directory's captioner if it has one."""

    def __init__(self, directory: Path | None = None) -> None:
        directory = directory or get_resource_path("Models")
        locator_path = directory / LOCATOR_FILE_NAME
        captioner_path = directory / CaptionerVariant.FULL.file_name
        self._locator = load_locator(locator_path)
        self._captioner = load_captioner(captioner_path) if captioner_path.exists() else None
        self.versions = {path.stem: hash_weights(path) for path in (locator_path, captioner_path) if path.exists()}

    def locate(self, ct: Volume, mask: Mask) -> dict[str, float]:
        """Return the probability of each location for the lesion `mask`."""
        crops = [create_locator_crop(crop_spec, ct, mask) for crop_spec in self._locator.config.crop_specs]
        return predict_locations(self._locator, crops)

    def caption(self, ct: Volume, pet: Volume, mask: Mask, guesses: Sequence[LocationPrediction]) -> str | None:
        """Generate a sentence for the lesion `mask`, or return None without a captioner."""
        if self._captioner is None:
            return None
        crop = create_captioner_crop(self._captioner.config.crop_spec, ct, pet, mask)
        return generate_caption(self._captioner, crop, guesses)


def create_locator_crop(crop_spec: CropSpec, ct: Volume, mask: Mask) -> Tensor:
    """Crop the channels HU and mask around the lesion."""
    hu = crop_spec.crop_volume(ct, mask.centroid_lps, AIR_HU).clip(AIR_HU)
    return torch.from_numpy(np.stack([hu, crop_spec.crop_mask(mask)]))


def create_captioner_crop(crop_spec: CropSpec, ct: Volume, pet: Volume, mask: Mask) -> Tensor:
    """Crop the channels HU, SUV and mask around the lesion."""
    hu = crop_spec.crop_volume(ct, mask.centroid_lps, AIR_HU)
    suv = crop_spec.crop_volume(pet, mask.centroid_lps)
    return torch.from_numpy(np.stack([hu, suv, crop_spec.crop_mask(mask)]))


@torch.no_grad()
def predict_locations(locator: Locator, crops: Sequence[Tensor]) -> dict[str, float]:
    """Return the probability of each location, from one crop for each of the locator's crop specs."""
    logits = locator(*(crop[None].to(locator.temperature) for crop in crops))[0]
    return dict(zip(locator.config.location_names, logits.softmax(0).tolist(), strict=True))


def generate_caption(captioner: Captioner, crop: Tensor, predictions: Sequence[LocationPrediction]) -> str:
    """Decode the most likely sentence for a lesion's crop and its top location predictions."""
    image, prompt_ids = create_captioner_inputs(captioner.config, crop, predictions)
    device = captioner.embedding.device
    (token_ids,) = captioner.beam_search(image[None].to(device), prompt_ids[None].to(device))
    return join_caption_tokens([captioner.config.vocabulary[token_id] for token_id in token_ids])


def create_captioner_inputs(
    config: CaptionerConfig, crop: Tensor, predictions: Sequence[LocationPrediction]
) -> tuple[Tensor, Tensor]:
    """Return the windowed image and the prompt's token IDs that the location predictions select."""
    location_names, location_window = get_caption_guidance(predictions)
    prompt_ids = config.encode_tokens(tokenize_caption(", ".join(location_names))) if config.use_prompt else []
    window = location_window if config.use_location_window else SOFT_TISSUE
    return normalize_crop(crop, window), torch.tensor(prompt_ids, dtype=torch.long)
