"""Inference at the precision that training uses."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from EviGroundLib.devices import get_default_device, supports_bfloat16


@contextmanager
def inference_mode() -> Iterator[None]:
    """Disable gradients, and autocast to bfloat16 if the default device supports it."""
    device = get_default_device()
    with torch.no_grad(), torch.autocast(device.type, torch.bfloat16, enabled=supports_bfloat16(device)):
        yield
