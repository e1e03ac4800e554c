from dataclasses import replace

import pytest
import torch
import transformers

from EviGroundLib.models.tavr_vlm.config import create_config
from EviGroundLib.models.tavr_vlm.networks.model import TavrVlm
from EviGroundLib.models.tavr_vlm.networks.rcga import Rcga, project_onto_support

CONFIG = replace(
    create_config("small"), shape=(12, 12, 8), rho=0.25, clinical_columns=("age", "sts"), plans={"valve": ("s", "l")}
)
TOKEN_COUNT = 18


def create_network_and_inputs(**overrides):
    torch.manual_seed(0)
    gpt2_config = transformers.GPT2Config(
        vocab_size=20, n_embd=16, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=None
    )
    network = TavrVlm(transformers.GPT2LMHeadModel(gpt2_config), replace(CONFIG, **overrides)).eval()
    torch.nn.init.normal_(network.rcga.evidence.weight)
    return network, (500 * torch.randn(2, *CONFIG.shape), torch.rand(2, 4, 16, 16), torch.randn(2, 2))


@pytest.mark.parametrize("rho", [0.001, 0.25, 0.6, 1])
@pytest.mark.parametrize("state_scale", [0, 1, 30, 1e4])
def test_projected_attention_sums_to_one_inside_support(rho, state_scale):
    torch.manual_seed(0)
    config = replace(CONFIG, rho=rho)
    rcga = Rcga(8, config)
    region = rcga(torch.randn(3, 3).softmax(1), None, torch.randn(3, TOKEN_COUNT, config.width))
    logits = rcga.compute_attention_logits(state_scale * torch.randn(3, 5, 8), region)
    attention = project_onto_support(logits, region.support_indices)
    is_support = torch.zeros(3, TOKEN_COUNT).scatter(1, region.support_indices, 1).bool()
    assert (is_support.sum(1) == config.support_size).all()
    assert (region.log_mask.where(is_support, 0).amin(1) >= region.log_mask.where(~is_support, -99).amax(1)).all()
    assert (attention >= 0).all()
    assert not (attention * ~is_support[:, None]).any()
    assert torch.allclose(attention.sum(2), torch.ones(3, 5))
    if state_scale <= 1:
        masked_attention = logits.softmax(2) * is_support[:, None]
        assert torch.allclose(attention, masked_attention / masked_attention.sum(2, keepdim=True), atol=1e-6)


@pytest.mark.parametrize("stop_gradient", [True, False])
@pytest.mark.parametrize("use_purification", [True, False])
def test_stop_gradient_isolates_global_mask_from_causal_loss(stop_gradient, use_purification):
    network, inputs = create_network_and_inputs(stop_gradient=stop_gradient, use_purification=use_purification)
    rcga = network.rcga
    region = network.encode_patient(*inputs).region
    region.log_mask.retain_grad()
    _, states = network.decode_report(region, torch.randint(20, (2, 6)))
    rcga.compute_causal_loss(states, region, torch.ones(2, 6, dtype=torch.bool)).backward()
    upstream_layers = (rcga.risk_query, rcga.risk_key, rcga.prototypes, network.risk)
    for tensor in (region.log_mask, *(layer.weight for layer in upstream_layers)):
        assert (tensor.grad is None) == stop_gradient
    assert rcga.word_query.weight.grad.any()
    assert rcga.word_key.weight.grad.any()


def test_causal_loss_is_divergence_plus_weighted_outside_mass():
    network, inputs = create_network_and_inputs(alpha=3.0)
    region = network.encode_patient(*inputs).region
    states = 5 * torch.randn(2, 4, 16)
    is_entity = torch.zeros(2, 4, dtype=torch.bool)
    assert network.rcga.compute_causal_loss(states, region, is_entity) == 0
    is_entity[1, 2] = True
    support = region.support_indices[1]
    attention = network.rcga.compute_attention_logits(states, region).softmax(2)[1, 2, support]
    projected = attention / attention.sum()
    expected = (projected * (projected / region.log_mask.exp()[1, support]).log()).sum() + 3 * (1 - attention.sum())
    assert torch.isclose(network.rcga.compute_causal_loss(states, region, is_entity), expected)


def test_bottleneck_is_expected_prototype_and_uniform_mask_keeps_tokens():
    rcga = Rcga(8, CONFIG)
    torch.nn.init.zeros_(rcga.risk_key.weight)
    tokens = torch.randn(1, TOKEN_COUNT, CONFIG.width)
    region = rcga(torch.tensor([[0.25, 0, 0.75]]), None, tokens)
    prototypes = rcga.prototypes.weight.T
    assert prototypes.shape == (3, 512)
    assert torch.allclose(region.bottleneck[0], 0.25 * prototypes[0] + 0.75 * prototypes[2], atol=1e-6)
    assert torch.allclose(region.gated_tokens, tokens, atol=1e-5)


@torch.no_grad()
def test_generated_states_equal_teacher_forced_states():
    network, inputs = create_network_and_inputs()
    network.language.generation_config = transformers.GenerationConfig(max_new_tokens=7)
    region = network.encode_patient(*inputs).region
    token_ids, generated_states = network.generate_report(region)
    logits, forced_states = network.decode_report(region, token_ids)
    assert token_ids.shape == (2, 6)
    assert torch.equal(logits.argmax(2), token_ids)
    assert torch.allclose(generated_states, forced_states, atol=1e-4)


@torch.no_grad()
def test_missing_inputs_change_risk_and_keep_it_finite():
    network, (ct, clip, table) = create_network_and_inputs()
    partial_table = table * torch.tensor([1, torch.nan])
    variants = [
        (clip, table),
        (clip * torch.nan, table),
        (clip, partial_table),
        (clip, table * torch.nan),
        (clip, partial_table.nan_to_num()),
    ]
    risk_logits = torch.stack([network.encode_patient(ct, *inputs).risk_logits[0] for inputs in variants])
    assert risk_logits.isfinite().all()
    assert len(risk_logits.unique(dim=0)) == len(variants)


def test_paper_preset_fits_language_model_of_eight_billion_parameters():
    config = replace(create_config("paper"), clinical_columns=("age",))
    text_config = {
        "model_type": "qwen3",
        "hidden_size": 4096,
        "intermediate_size": 12288,
        "num_hidden_layers": 36,
        "num_key_value_heads": 8,
    }
    internvl_config = transformers.InternVLConfig(text_config=text_config, tie_word_embeddings=False)
    with torch.device("meta"):
        network = TavrVlm(transformers.InternVLForConditionalGeneration(internvl_config), config)
        inputs = torch.zeros(1, *config.shape), torch.zeros(1, 32, 112, 112), torch.zeros(1, 1)
        region = network.encode_patient(*inputs).region
        logits = network.rcga.compute_attention_logits(torch.zeros(1, 9, 4096), region)
        assert project_onto_support(logits, region.support_indices).shape == (1, 9, 4096)
        assert network.build_prefix(region).shape == (1, 513, 4096)
    assert 8e9 < network.language.num_parameters() < 9e9
    assert region.bottleneck.shape == (1, 512)
    assert region.support_indices.shape == (1, 410)
