"""Measure the overhead of R-CGA in report generation, over the same CT encoder and language model without it.

    OMP_NUM_THREADS=1 python benchmarks/tavr_cost.py

The risk head and the echo and table encoders count as overhead. The weights are random, which has the same cost.
"""

import sys
import time
from dataclasses import replace
from statistics import median

import torch
import transformers
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.utils.flop_counter import FlopCounterMode

from EviGroundLib.models.tavr_vlm.config import create_config
from EviGroundLib.models.tavr_vlm.networks.model import TavrVlm
from EviGroundLib.models.tavr_vlm.networks.rcga import project_onto_support

MAX_OVERHEAD = 0.1
DECODER_8B = transformers.LlamaConfig(
    hidden_size=4096,
    intermediate_size=12288,
    num_hidden_layers=36,
    num_attention_heads=32,
    num_key_value_heads=8,
    vocab_size=151936,
)
DECODER_135M = transformers.LlamaConfig(
    hidden_size=576,
    intermediate_size=1536,
    num_hidden_layers=30,
    num_attention_heads=9,
    num_key_value_heads=3,
    vocab_size=49152,
)
DECODER_SMALL = transformers.LlamaConfig(
    hidden_size=64, intermediate_size=256, num_hidden_layers=1, num_attention_heads=2, vocab_size=350
)


def create_network_and_inputs(preset: str, decoder_config: transformers.LlamaConfig) -> tuple[TavrVlm, list[Tensor]]:
    config = replace(create_config(preset), clinical_columns=("a", "b", "c"), plans={"valve": ("a", "b", "c")})
    clip = torch.rand(1, config.frame_count, config.frame_size, config.frame_size)
    network = TavrVlm(transformers.LlamaForCausalLM(decoder_config), config).eval()
    return network, [torch.rand(1, *config.shape), clip, torch.rand(1, 3)]


def measure_time_overhead(network: TavrVlm, inputs: list[Tensor], token_count: int, repeat_count: int) -> float:
    """Return the median relative overhead in CPU time, over pairs of runs in alternating order."""
    network.language.generation_config = transformers.GenerationConfig(max_new_tokens=token_count)

    def generate_without_rcga() -> None:
        prefix = network.project_tokens(network.encoders.ct(inputs[0]))
        network.language.generate(inputs_embeds=prefix, attention_mask=torch.ones(prefix.shape[:2], dtype=torch.long))

    def generate_with_rcga() -> None:
        region = network.encode_patient(*inputs).region
        _, states = network.generate_report(region)
        project_onto_support(network.rcga.compute_attention_logits(states, region), region.support_indices)

    functions = [generate_with_rcga, generate_without_rcga]
    ratios = []
    for _ in range(repeat_count + 1):
        seconds = {}
        for function in functions:
            start = time.process_time()
            function()
            seconds[function] = time.process_time() - start
        ratios.append(seconds[generate_with_rcga] / seconds[generate_without_rcga])
        functions.reverse()
    return median(ratios[1:]) - 1  # the first pair is a warm-up


def measure_flop_overhead(network: TavrVlm, inputs: list[Tensor], token_count: int) -> float:
    """Count operations with teacher forcing, which equal those of cached decoding except for half of the attention."""
    report_ids = torch.zeros(1, token_count, dtype=torch.long)
    with FlopCounterMode(display=False) as baseline_counter:
        prefix = network.project_tokens(network.encoders.ct(inputs[0]))
        embeddings = torch.cat([prefix, network.language.get_input_embeddings()(report_ids)], dim=1)
        network.language(inputs_embeds=embeddings, logits_to_keep=token_count + 1)
    with FlopCounterMode(display=False) as rcga_counter:
        region = network.encode_patient(*inputs).region
        _, states = network.decode_report(region, report_ids)
        network.rcga.compute_attention_logits(states, region)
    return rcga_counter.get_total_flops() / baseline_counter.get_total_flops() - 1


@torch.no_grad()
def main() -> None:
    overheads = {}
    with FakeTensorMode():  # shapes without values
        network, inputs = create_network_and_inputs("paper", DECODER_8B)
        overheads["paper preset, 8B decoder, 256 tokens, operations"] = measure_flop_overhead(network, inputs, 256)
    network, inputs = create_network_and_inputs("small", DECODER_SMALL)
    overheads["small preset, 36 tokens, time"] = measure_time_overhead(network, inputs, 36, repeat_count=60)
    network, inputs = create_network_and_inputs("small", DECODER_135M)
    overheads["the same with a 135M decoder"] = measure_time_overhead(network, inputs, 36, repeat_count=5)
    for name, overhead in overheads.items():
        print(f"{name:52}{overhead:+7.1%}")
    sys.exit(max(overheads.values()) > MAX_OVERHEAD)


if __name__ == "__main__":
    main()
