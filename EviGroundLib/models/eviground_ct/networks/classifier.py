"""The baseline that is trained without masks: a multi-label classifier of the categories, and its Grad-CAM."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from EviGroundLib.core.claims import Category
from EviGroundLib.metrics.findings import PAPER_CATEGORIES
from EviGroundLib.models.eviground_ct.networks.swin import SwinEncoder

_SPATIAL_AXES = (2, 3, 4)


class Classifier(nn.Module):
    """Predicts a logit for each of `PAPER_CATEGORIES`."""

    def __init__(self, encoder: SwinEncoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = nn.Linear(encoder.widths[-1], len(PAPER_CATEGORIES))

    def forward(self, image: Tensor) -> Tensor:
        return self._classify_features(self.encoder(image)[-1])

    def compute_grad_cam(self, features: Tensor, category: Category, shape: tuple[int, ...]) -> Tensor:
        """Return the Grad-CAM of one scan's last feature map, resized to `shape` and scaled to a maximum of 1 or 0."""
        with torch.enable_grad():
            features = features.detach().float().requires_grad_()
            logit = self._classify_features(features)[0, PAPER_CATEGORIES.index(category)]
            (gradient,) = torch.autograd.grad(logit, features)
        channel_weights = gradient.mean(_SPATIAL_AXES, keepdim=True)
        activation = (channel_weights * features.detach()).sum(1, keepdim=True).relu()
        activation = functional.interpolate(activation, shape, mode="trilinear")[0, 0]
        return activation / activation.max().clamp(min=1e-30)

    def _classify_features(self, features: Tensor) -> Tensor:
        return self.head(features.mean(_SPATIAL_AXES))


def compute_multilabel_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the binary cross-entropy, in float32."""
    return functional.binary_cross_entropy_with_logits(logits.float(), labels)
