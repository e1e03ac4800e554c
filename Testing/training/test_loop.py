import json
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.nn.functional import mse_loss

from EviGroundLib import InputError
from EviGroundLib.models.layers.losses import compute_partial_label_loss
from EviGroundLib.models.layers.unet import UNet
from EviGroundLib.training.augment import sample_white_noise
from EviGroundLib.training.loader import collate_samples
from EviGroundLib.training.loop import Float32Mode, TrainingConfig, train_network

CONFIG = TrainingConfig(
    max_steps=12,
    batch_size=4,
    learning_rate=0.05,
    checkpoint_interval=2,
    optimizer="adamw",
    warmup_steps=1,
    early_stopping_patience=2,
)


class InterruptionError(Exception):
    pass


def generate_sum_sample(rng):
    inputs = torch.tensor(rng.normal(size=3), dtype=torch.float32)
    return inputs, inputs.sum()[None]


def generate_threshold_sample(rng):
    image = sample_white_noise(rng, (1, 16, 16, 16))
    return image, (image > 0).float(), torch.ones_like(image)


def interrupt_after(sample_count, generate_sample):
    remaining = list(range(sample_count))

    def generate_or_raise(rng):
        if not remaining:
            raise InterruptionError
        remaining.pop()
        return generate_sample(rng)

    return generate_or_raise


def build_linear_network(dropout=0.0):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 8).requires_grad_(False), nn.Dropout(dropout), nn.Linear(8, 1))


def train_linear_weights(directory, generate_sample=generate_sum_sample, config=CONFIG, dropout=0.0, **options):
    network = build_linear_network(dropout)
    train_network(network, generate_sample, mse_loss, config, directory, **options)
    return network[2].weight.detach().cpu()


def train_unet(directory, generate_sample=generate_threshold_sample, max_steps=12):
    torch.manual_seed(0)
    network = UNet(1, 1, (16, 16))
    config = TrainingConfig(max_steps, batch_size=4, learning_rate=0.03, checkpoint_interval=max_steps // 2)
    train_network(network, generate_sample, compute_partial_label_loss, config, directory)
    return network.cpu().eval()


def test_unet_learns_a_threshold(tmp_path):
    image, target, _ = generate_threshold_sample(np.random.default_rng(1))
    prediction = train_unet(tmp_path, max_steps=120)(image[None])[0] > 0
    assert (prediction == target).float().mean() > 0.8


def test_interrupted_muon_run_resumes_exactly(tmp_path):
    with pytest.raises(InterruptionError):
        train_unet(tmp_path / "interrupted", interrupt_after(30, generate_threshold_sample))
    assert (tmp_path / "interrupted/step-6").is_dir()
    resumed = train_unet(tmp_path / "interrupted").state_dict()
    expected = train_unet(tmp_path / "complete").state_dict()
    assert all(torch.equal(resumed[name], expected[name]) for name in expected)


@pytest.mark.parametrize("worker_count", [0, 2])
def test_dropout_resumes_exactly_with_any_worker_count(tmp_path, worker_count):
    with pytest.raises(InterruptionError):
        train_linear_weights(tmp_path / "interrupted", interrupt_after(22, generate_sum_sample), dropout=0.5)
    resumed = train_linear_weights(tmp_path / "interrupted", dropout=0.5, worker_count=worker_count)
    assert torch.equal(resumed, train_linear_weights(tmp_path / "complete", dropout=0.5))


def test_checkpoint_omits_frozen_weights(tmp_path):
    train_linear_weights(tmp_path)
    assert set(load_file(tmp_path / "step-12/model.safetensors")) == {"2.weight", "2.bias"}


def test_resuming_with_other_settings_is_refused(tmp_path):
    train_linear_weights(tmp_path, settings={"patients": ["a"]})
    with pytest.raises(InputError, match="other patients"):
        train_linear_weights(tmp_path, settings={"patients": ["a", "b"]})
    with pytest.raises(InputError, match="other max_steps, seed"):
        train_linear_weights(tmp_path, config=replace(CONFIG, max_steps=20, seed=1), settings={"patients": ["a"]})


def test_gradient_accumulation_equals_a_larger_batch(tmp_path):
    small_config = replace(CONFIG, batch_size=2)
    accumulated = train_linear_weights(tmp_path / "a", config=replace(small_config, gradient_accumulation_steps=2))
    assert torch.allclose(accumulated, train_linear_weights(tmp_path / "b"), atol=5e-3)
    assert not torch.allclose(accumulated, train_linear_weights(tmp_path / "c", config=small_config), atol=5e-3)


def test_early_stopping_restores_the_best_weights_after_resuming(tmp_path):
    validated_weights = []

    def train_with_losses(losses):
        network = build_linear_network()

        def validate(sample_slice):
            validated_weights.append(network[2].weight.clone())
            if not losses:
                raise InterruptionError
            return [losses.pop(0)]

        train_network(network, generate_sum_sample, mse_loss, CONFIG, tmp_path, validate=validate)
        return network[2].weight

    with pytest.raises(InterruptionError):
        train_with_losses([3, 1, 2])
    assert torch.equal(train_with_losses([4]), validated_weights[1])
    assert [path.name for path in tmp_path.glob("step-*")] == ["step-8"]
    assert EventAccumulator(str(tmp_path / "log")).Reload().Scalars("validation")[-1].value == 4


def test_divergence_is_reported_with_its_step(tmp_path):
    with pytest.raises(InputError, match="diverged at step 1"):
        train_network(nn.Linear(2, 1), lambda rng: (torch.ones(2),), lambda output: output.sum() / 0, CONFIG, tmp_path)


def test_float32_mode_keeps_muon_out_of_bfloat16(monkeypatch):
    dtypes = set()
    addmm = torch.addmm

    def record_addmm(matrix, *args, **kwargs):
        dtypes.add(matrix.dtype)
        return addmm(matrix, *args, **kwargs)

    monkeypatch.setattr(torch, "addmm", record_addmm)
    parameter = nn.Parameter(torch.randn(4, 6))
    parameter.grad = torch.randn(4, 6)
    with Float32Mode():
        torch.optim.Muon([parameter]).step()
    assert dtypes == {torch.float32}


def test_collate_samples_pads_tensors_of_unequal_length():
    samples = [(torch.tensor([1, 2]), torch.tensor(5)), (torch.tensor([3]), torch.tensor(6))]
    batch = collate_samples(samples, torch.device("cpu"))
    assert [tensor.tolist() for tensor in batch] == [[[1, 2], [3, 0]], [5, 6]]


@pytest.mark.skipif(sys.platform != "linux", reason="the processes connect over the loopback interface of Linux")
def test_two_processes_learn_the_same_weights_from_different_samples(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    options = f"--multi_gpu --num_processes 2 --main_process_ip 127.0.0.1 --main_process_port {port}".split()
    subprocess.run([sys.executable, "-m", "accelerate.commands.launch", *options, __file__, tmp_path], check=True)
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert first["weights"] == second["weights"] != build_linear_network()[2].weight.tolist()
    assert first["sample"] != second["sample"]
    assert first["validated"] == [0, 2, 4]
    assert second["validated"] == [1, 3]


def run_distributed_process(directory):
    record = {}

    def generate_sample(rng):
        sample = generate_sum_sample(rng)
        record["sample"] = sample[0].tolist()
        return sample

    def validate(sample_slice):
        record["validated"] = list(range(5))[sample_slice]
        return record["validated"]

    config = replace(CONFIG, gradient_accumulation_steps=2)
    for name in ("first", "second"):  # `train paper` trains several networks in one process group
        record["weights"] = train_linear_weights(directory / name, generate_sample, config, validate=validate).tolist()
    (directory / f"{torch.distributed.get_rank()}.json").write_text(json.dumps(record))


if __name__ == "__main__":
    run_distributed_process(Path(sys.argv[1]))
