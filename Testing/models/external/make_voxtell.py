"""Writes VoxTell's two repositories with a shallow network, which segments bright voxels, shifted by (3, 2, 1)."""

import json
import sys
from pathlib import Path

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3Model
from voxtell.model.voxtell_model import VoxTellModel

# The package fixes the widths, and that the fifth stage has 12 voxels a side.
ARCHITECTURE = {
    "n_stages": 6,
    "features_per_stage": [32, 64, 128, 256, 320, 320],
    "kernel_sizes": [[3] * 3] + [[1] * 3] * 5,
    "strides": [[step] * 3 for step in (1, 2, 2, 1, 1, 2)],
    "n_blocks_per_stage": 1,
    "n_conv_per_stage_decoder": [1, 1, 1, 1, 2],
    "conv_bias": True,
}
FIXED_WIDTHS = {"text_embedding_dim": 2560, "num_heads": 32, "query_dim": 2048, "project_to_decoder_hidden_dim": 2048}


def set_shift_kernel(conv, source, shift, bias=0):
    """Channel 0 becomes `source`, shifted; channel 1 becomes a constant."""
    conv.weight[:2], conv.bias[0], conv.bias[1] = 0, bias, 1
    conv.weight[(0, source, *(1 - step for step in shift))] = 1


torch.set_grad_enabled(False)
network = VoxTellModel(
    1, conv_op=torch.nn.Conv3d, nonlin=torch.nn.ReLU, nonlin_kwargs={}, **ARCHITECTURE, **FIXED_WIDTHS
)
set_shift_kernel(network.encoder.stem.convs[0].conv, 0, (1, 1, 1), bias=-2)
residual = network.encoder.stages[0].blocks[0].conv2.conv
residual.weight[0], residual.bias[0] = 0, 0
set_shift_kernel(network.decoder.stages[-1].convs[0].conv, 32, (1, 1, 0))
set_shift_kernel(network.decoder.stages[-1].convs[1].conv, 0, (1, 0, 0))
head = network.project_to_decoder_channels[0][2]
head.weight.mul_(1e-3)
head.bias[:] = torch.tensor([50, -20] + [0] * 30)

fold = Path(sys.argv[1], "VoxTell", "voxtell_v1.1", "fold_0")
fold.mkdir(parents=True)
torch.save({"network_weights": network.half().state_dict()}, fold / "checkpoint_final.pth")
architecture = {
    "arch_kwargs": ARCHITECTURE | {"conv_op": "torch.nn.Conv3d", "nonlin": "torch.nn.ReLU", "nonlin_kwargs": {}},
    "_kw_requires_import": ["conv_op", "nonlin"],
}
plans = {"configurations": {"3d_fullres": {"patch_size": [48] * 3, "architecture": architecture}}}
fold.with_name("plans.json").write_text(json.dumps(plans))

encoder = Path(sys.argv[1], "Qwen3-Embedding-4B")
tokenizer = Tokenizer(models.WordLevel({"?": 0, "left": 1, "right": 2, "mass": 3}, unk_token="?"))
tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="?").save_pretrained(encoder)
small_config = {"intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "num_key_value_heads": 1}
Qwen3Model(Qwen3Config(vocab_size=8, hidden_size=2560, **small_config)).save_pretrained(encoder)
