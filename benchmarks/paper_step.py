"""Run one training step of the paper preset's verifier and generator on the sample scan.

    python benchmarks/paper_step.py DIRECTORY [NAME=VALUE...]

The settings can select smaller language models. The models that it leaves in DIRECTORY are only good for timing.
"""

import csv
import resource
import sys
import time
from pathlib import Path

import torch

from EviGroundLib import cli
from EviGroundLib.datasets import Split
from EviGroundLib.models.checkpoints import read_checkpoint
from EviGroundLib.models.eviground_ct.config import EviGroundConfig
from EviGroundLib.models.eviground_ct.networks.swin import SwinEncoder
from EviGroundLib.models.layout import WEIGHTS_FILE_NAME
from EviGroundLib.resources import SAMPLE_CT, SAMPLE_REFERENCE

SENTENCE = "Nodule in the left lower lobe."


def write_manifest(directory: Path) -> Path:
    """Write a manifest with the sample scan in each split."""
    directory.mkdir(parents=True)
    with (directory / "manifest.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["ct", "split", "report", "sentence", "mask"])
        for split in Split:
            (directory / f"{split}.nii.gz").symlink_to(SAMPLE_CT)
            writer.writerow([f"{split}.nii.gz", split, SENTENCE, SENTENCE, SAMPLE_REFERENCE])
    return directory / "manifest.csv"


def measure_step(model_name: str, manifest_path: Path, overrides: list[str]) -> None:
    """Train for one step, and print the time, the peak memory and the number of encoder tensors that changed."""
    output_directory = manifest_path.with_name(model_name)
    settings = ["steps=1", "batch=1", "accumulate=1", "warm_up=1", *overrides]
    start = time.process_time()
    status = cli.main(["train", model_name, str(manifest_path), "--set", *settings, "-o", str(output_directory)])
    seconds = time.process_time() - start
    if status:
        sys.exit(status)
    checkpoint = read_checkpoint(output_directory / WEIGHTS_FILE_NAME)
    config = checkpoint.parse_config(EviGroundConfig)
    torch.manual_seed(config.seed)
    initial_weights = dict(SwinEncoder(config).named_parameters())
    trained_weights = {name.partition("encoder.")[2]: tensor for name, tensor in checkpoint.load_weights().items()}
    changed_count = sum(not torch.equal(tensor, trained_weights[name]) for name, tensor in initial_weights.items())
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{model_name}: {changed_count} of {len(initial_weights)} encoder tensors changed")
    print(f"{seconds:.0f} s; peak memory so far {peak_gb:.1f} GB")


if __name__ == "__main__":
    manifest = write_manifest(Path(sys.argv[1]))
    measure_step("verifier", manifest, sys.argv[2:])
    measure_step("generator", manifest, sys.argv[2:])
