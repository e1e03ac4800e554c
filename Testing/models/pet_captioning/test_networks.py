from dataclasses import replace

import torch

from EviGroundLib.imaging.crops import CropSpec
from EviGroundLib.language.locations import get_leaf_locations
from EviGroundLib.models.pet_captioning.networks.captioner import (
    END_ID,
    PADDING_ID,
    SPECIAL_TOKENS,
    START_ID,
    Captioner,
    compute_caption_loss,
)
from EviGroundLib.models.pet_captioning.networks.locator import Locator
from EviGroundLib.models.pet_captioning.networks.xlinear import XLinearAttention
from EviGroundLib.models.pet_captioning.training.presets import PRESETS

VOCABULARY = (*SPECIAL_TOKENS, "a", "b", "c")


def test_paper_preset_reads_published_crop_sizes():
    preset = PRESETS["paper"]
    assert preset.locator.crop_specs == (CropSpec(2, (128, 96, 96)),)
    assert preset.captioner.crop_spec == CropSpec(1.5, (64, 64, 64))
    with torch.device("meta"):
        assert Locator(preset.locator)(torch.zeros(2, 2, 128, 96, 96)).shape == (2, len(get_leaf_locations()))
        captioner = Captioner(replace(preset.captioner, vocabulary=VOCABULARY))
        token_ids = torch.ones(2, 5, dtype=torch.long)
        assert captioner(torch.zeros(2, 3, 64, 64, 64), token_ids, token_ids).shape == (2, 5, len(VOCABULARY))


def test_xlinear_attention_ignores_masked_keys():
    attention = XLinearAttention(16, 2)
    queries = torch.randn(1, 3, 16)
    keys = torch.randn(1, 5, 16)
    expected = attention(queries, keys[:, :3], torch.ones(1, 1, 3, dtype=torch.bool))
    assert torch.allclose(attention(queries, keys, (torch.arange(5) < 3)[None, None]), expected, atol=1e-6)


def test_beam_search_returns_sentence_learned_for_each_prompt():
    torch.manual_seed(0)
    config = replace(
        PRESETS["small"].captioner,
        vocabulary=VOCABULARY,
        crop_spec=CropSpec(3, (4, 4, 4)),
        widths=(4,),
        hidden_width=16,
    )
    captioner = Captioner(config)
    image = torch.zeros(2, 3, 4, 4, 4)
    prompt_ids = torch.tensor([[4], [5]])
    token_ids = torch.tensor([[START_ID, 6, 4, 6, END_ID], [START_ID, 5, END_ID, PADDING_ID, PADDING_ID]])
    optimizer = torch.optim.Adam(captioner.parameters(), 0.01)
    for _ in range(60):
        compute_caption_loss(captioner(image, prompt_ids, token_ids[:, :-1]), token_ids[:, 1:]).backward()
        optimizer.step()
        optimizer.zero_grad()
    assert captioner.eval().beam_search(image, prompt_ids) == [[6, 4, 6], [5]]
