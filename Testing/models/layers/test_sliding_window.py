import numpy as np
import torch

from EviGroundLib.models.layers import sliding_window
from EviGroundLib.models.layers.sliding_window import SKIPPED_LOGIT, predict_sliding_window
from EviGroundLib.models.layers.unet import UNet


def record_input_shapes(network):
    shapes = []
    network.register_forward_pre_hook(lambda _, inputs: shapes.append(tuple(inputs[0].shape[2:])))
    return shapes


def test_tiles_give_the_result_of_the_whole_image(monkeypatch):
    torch.manual_seed(0)
    network = UNet(1, 2, (4, 4)).eval()
    image = torch.randn(1, 30, 70, 45)
    expected = predict_sliding_window(network, image)
    monkeypatch.setattr(sliding_window, "MAX_TILE_SIZE", 24)
    assert torch.allclose(predict_sliding_window(network, image), expected, atol=0.05)


def test_tile_size_is_bounded_for_a_long_image():
    network = UNet(1, 1, (4, 4)).eval()
    shapes = record_input_shapes(network)
    predict_sliding_window(network, torch.zeros(1, 2000, 8, 8))
    assert max(shape[0] for shape in shapes) <= sliding_window.MAX_TILE_SIZE + 2 * sliding_window.HALO_SIZE


def test_region_limits_the_work_and_keeps_the_result():
    torch.manual_seed(0)
    network = UNet(1, 1, (4, 4)).eval()
    image = torch.randn(1, 400, 8, 8)
    expected = predict_sliding_window(network, image)
    region = np.zeros(image.shape[1:], bool)
    region[40:60] = True
    shapes = record_input_shapes(network)
    logits = predict_sliding_window(network, image, region=region)
    assert shapes == [(20 + 2 * sliding_window.HALO_SIZE, 8, 8)]
    assert torch.allclose(logits[0, region], expected[0, region], atol=0.05)
    assert (logits[0, ~region] == SKIPPED_LOGIT).all()
