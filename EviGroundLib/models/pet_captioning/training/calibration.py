"""The locator's targets, and the temperature scaling of its probabilities."""

from collections.abc import Iterable, Sequence

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn import functional

from EviGroundLib.language.locations import get_location_hierarchy
from EviGroundLib.models.pet_captioning.networks.locator import Locator

_TEMPERATURE_BOUNDS = (0.5, 5)


def create_location_target(location: str, class_names: Sequence[str]) -> Tensor:
    """Return the uniform distribution over the classes that `location` contains."""
    leaf_locations = get_location_hierarchy()[location]
    is_contained = torch.tensor([name in leaf_locations for name in class_names])
    return is_contained / is_contained.sum().clamp(min=1)


@torch.no_grad()
def calibrate_temperature(locator: Locator, samples: Iterable[tuple[Tensor, ...]]) -> None:
    """Fit the temperature that minimizes cross-entropy on held-out `samples`, each its crops and then its target."""
    locator.eval()
    device = locator.temperature.device
    logit_rows = []
    target_rows = []
    for *crops, target in samples:
        logit_rows.append(locator(*(crop[None].to(device) for crop in crops))[0].cpu())
        target_rows.append(target)
    logits = torch.stack(logit_rows)
    targets = torch.stack(target_rows)
    result = minimize_scalar(
        lambda temperature: functional.cross_entropy(logits / temperature, targets).item(), bounds=_TEMPERATURE_BOUNDS
    )
    locator.temperature.mul_(result.x)
