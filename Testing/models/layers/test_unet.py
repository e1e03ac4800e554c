import pytest
import torch

from EviGroundLib.models.layers.losses import compute_partial_label_loss
from EviGroundLib.models.layers.unet import ConvBlock


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 2, 2), (2, 3, 4), (3, 3, 3)])
def test_conv_block_gradient_is_correct_in_bfloat16_on_small_feature_maps(shape):
    torch.manual_seed(0)
    block = ConvBlock(48, 48)
    image = torch.randn(16, 48, *shape).contiguous(memory_format=torch.channels_last_3d)
    target = torch.randn(16, 48, *shape)

    def compute_gradient(use_bfloat16):
        with torch.autocast("cpu", torch.bfloat16, enabled=use_bfloat16):
            loss = (block(image) * target).sum()
        return torch.autograd.grad(loss, block.kernel)[0]

    expected = compute_gradient(False)
    assert (compute_gradient(True) - expected).norm() < 0.15 * expected.norm()


def test_partial_label_loss_has_no_gradient_at_unknown_voxels():
    logits = torch.zeros(1, 1, 4, 4, 4, requires_grad=True)
    known = torch.ones(1, 1, 4, 4, 4)
    known[..., :2] = 0
    compute_partial_label_loss(logits, torch.zeros_like(known), known).backward()
    assert torch.equal(logits.grad != 0, known > 0)
