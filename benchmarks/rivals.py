"""A cold `eviground inspect` beside the networks of other tools, with random weights, which cost the same.

pip install voxtell
python benchmarks/rivals.py
"""

import math
import tempfile
from pathlib import Path

import torch
from monai.networks.nets import SwinUNETR
from scans import REPORT, write_dicom_series
from timing import measure_seconds, run_eviground
from voxtell.model.voxtell_model import VoxTellModel

SHAPE, TILE = (300, 512, 512), 192


def measure_swin_seconds() -> float:
    network, image = SwinUNETR(1, 2, feature_size=48).eval(), torch.randn(1, 1, 96, 192, 192)
    return measure_seconds("SwinUNETR, one pass", lambda: network(image), 2)


def measure_voxtell_seconds() -> float:
    """For one sentence, without its text encoder. Its tiles overlap by half, at the scan's own resolution."""
    encoder = {
        "n_stages": 6,
        "features_per_stage": [32, 64, 128, 256, 320, 320],
        "kernel_sizes": 3,
        "strides": [1, 2, 2, 2, 2, 2],
        "n_blocks_per_stage": [1, 3, 4, 6, 6, 6],
        "n_conv_per_stage_decoder": 1,
        "conv_op": torch.nn.Conv3d,
        "norm_op": torch.nn.InstanceNorm3d,
        "norm_op_kwargs": {"affine": True},
        "nonlin": torch.nn.LeakyReLU,
        "nonlin_kwargs": {"inplace": True},
    }
    fusion = {"text_embedding_dim": 2560, "num_heads": 32, "query_dim": 2048, "project_to_decoder_hidden_dim": 2048}
    network = VoxTellModel(1, **encoder, **fusion).eval()
    tiles = math.prod(math.ceil((n - TILE) / (TILE / 2)) + 1 for n in SHAPE)
    print(f"VoxTell: {sum(weight.numel() for weight in network.parameters()) / 1e6:.0f} M weights, {tiles} tiles")
    inputs = torch.randn(1, 1, TILE, TILE, TILE), torch.randn(1, 1, 1, 2560)
    return tiles * measure_seconds("VoxTell, one tile", lambda: network(*inputs), 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        (report := Path(temporary_directory, "report.txt")).write_text(REPORT, encoding="utf-8")
        inputs = write_dicom_series(Path(temporary_directory, "ct"), SHAPE), "--report", report
        ours = measure_seconds(
            "cold inspect", lambda: run_eviground("inspect", *inputs, "-o", Path(temporary_directory, "study"))
        )
    with torch.inference_mode():
        for name, seconds in (("SwinUNETR", measure_swin_seconds), ("VoxTell", measure_voxtell_seconds)):
            print(f"{name} takes {seconds() / ours:.1f} times as long")
