import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from EviGroundLib.core.claims import Category
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.models.eviground_ct.config import PAPER_SHAPE, Variant, create_config
from EviGroundLib.models.eviground_ct.networks.classifier import Classifier
from EviGroundLib.models.eviground_ct.networks.generator import Generator, compute_report_loss
from EviGroundLib.models.eviground_ct.networks.swin import SwinEncoder
from EviGroundLib.models.eviground_ct.networks.verifier import Verifier, compute_grounding_loss
from EviGroundLib.models.eviground_ct.preprocessing import create_input_grid, preprocess_scan, restore_mask
from phantoms import GRID


def test_preprocess_scan_maps_hu_window_to_unit_range():
    slice_hu = np.repeat(np.array([-3000, -1000, -300, 400, 2000], np.int16), 20)
    image = preprocess_scan(Volume(slice_hu[:, None, None] * np.ones(GRID.shape, np.int16), GRID), PAPER_SHAPE)
    assert image.array.shape == (96, 192, 192)
    assert image.array[9::19, 90, 90] == pytest.approx([-1, -1, 0, 1, 1])
    assert np.allclose(image.grid.corners, GRID.corners)


def test_preprocess_scan_is_independent_of_axis_order(chest):
    permuted_grid = Grid.from_ijk_to_lps((120, 70, 100), [[0, 0, -2], [0, 2, 0], [2, 0, 0]], (119, -69, -99))
    expected = preprocess_scan(chest.scan, (16, 16, 16)).array
    actual = preprocess_scan(chest.scan.resample_nearest(permuted_grid), (16, 16, 16)).array
    assert np.allclose(actual, expected, atol=1e-4)


def test_restore_mask_keeps_every_foreground_voxel():
    input_grid = create_input_grid(GRID, (16, 16, 24))
    foreground = np.random.default_rng(0).random(input_grid.shape) < 0.1
    restored = restore_mask(Volume(foreground.astype(np.float32), input_grid), GRID)
    assert restored.grid is GRID
    assert restored.resample_to(input_grid).equals(Mask.from_array(foreground, input_grid))
    assert restore_mask(Volume(np.full(input_grid.shape, 0.49, np.float32), input_grid), GRID).voxel_count == 0


def test_paper_preset_has_published_shapes():
    language_model = SimpleNamespace(get_input_embeddings=lambda: nn.Embedding(1, 3584))
    generator_config = create_config("paper", Variant.GENERATOR)
    verifier_config = create_config("paper", Variant.VERIFIER)
    with torch.device("meta"):
        image = torch.empty(1, *PAPER_SHAPE)
        visual = Generator(SwinEncoder(generator_config), language_model, torch.empty(0), generator_config).visual
        verifier = Verifier(SwinEncoder(verifier_config), 768, verifier_config)
        assert visual(image).shape == (1, 64, 3584)
        assert verifier(image, torch.empty(1, 2, 768)).shape == (1, 2, 96, 192, 192)
    assert visual.encoder.widths[1:] == (96, 192, 384, 768)
    assert verifier.encoder.widths[1:] == (64, 128, 256, 512)
    assert len(visual.compressor.layers) == 4
    assert visual.compressor.queries.shape == (1, 64, 768)
    adapters = generator_config.language_model_config
    assert (adapters.lora_rank, adapters.lora_alpha, adapters.lora_dropout, adapters.max_new_tokens) == (
        32,
        64,
        0.05,
        512,
    )


def test_swin_encoder_distinguishes_left_from_right_in_uniform_scan():
    torch.manual_seed(0)
    encoder = SwinEncoder(create_config("small", Variant.VERIFIER)).eval()
    features = encoder(torch.zeros(1, 16, 16, 64))[1][0, :, 2, 2]
    # These tokens are two windows apart, so they differ only in their absolute position.
    assert (features[:, 4] - features[:, 12]).abs().mean() > 0.1


def test_grounding_loss_is_dice_plus_half_cross_entropy():
    masks = torch.zeros(1, 1, 10, 10, 10)
    masks[..., :5] = 1
    assert compute_grounding_loss(torch.zeros_like(masks), masks) == pytest.approx(0.5 + 0.5 * math.log(2), abs=1e-3)


def test_report_loss_ignores_padding():
    logits = torch.zeros(1, 3, 4, requires_grad=True)
    compute_report_loss(logits, torch.tensor([[1, 2, 0]]), torch.tensor([[True, True, False]])).backward()
    assert logits.grad[0].any(dim=1).tolist() == [True, True, False]


def test_grad_cam_peaks_at_positive_activation_and_is_zero_without_one():
    classifier = Classifier(SwinEncoder(replace(create_config("small", Variant.GRAD_CAM), depths=(1,))))
    nn.init.ones_(classifier.head.weight)
    features = torch.zeros(1, 32, 4, 4, 4)
    features[..., 0, 0, 3] = 1
    activation = classifier.compute_grad_cam(features, Category.MASS, (8, 8, 8))
    assert (activation[0, 0, 7], activation[0, 0, 0]) == (1, 0)
    assert not classifier.compute_grad_cam(-features, Category.MASS, (8, 8, 8)).any()
