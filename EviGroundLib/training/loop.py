"""The training loop that every network uses."""

import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from tqdm import tqdm

from EviGroundLib.devices import get_default_device, supports_bfloat16
from EviGroundLib.errors import InputError
from EviGroundLib.training.loader import BatchDataset, SampleGenerator, load_batches
from EviGroundLib.training.run import require_same_settings

ValidationFunction = Callable[[slice], Sequence[float]]
"""Returns the losses on a slice of the validation samples. Each process gets its own slice."""

MAX_GRADIENT_NORM = 2.0
FROZEN_BATCH_NORM_FRACTION = 0.2
"""The last steps use the running statistics of inference, because those of small batches are noisy."""


@dataclass(frozen=True)
class TrainingConfig:
    max_steps: int
    batch_size: int
    """The number of samples in each process and forward pass."""
    learning_rate: float = 4e-3
    seed: int = 42
    checkpoint_interval: int = 200
    """The number of steps between checkpoints. Each checkpoint is validated."""
    gradient_accumulation_steps: int = 1
    optimizer: Literal["muon", "adamw"] = "muon"
    """The optimizer of the matrices. Other parameters always use AdamW."""
    warmup_steps: int = 30
    early_stopping_patience: int = 5
    """The number of validations without improvement after which training stops."""

    def get_learning_rate(self, step: int) -> float:
        """Return the rate after a linear warmup, a plateau, and a linear decay over the second half."""
        warmup_factor = (step + 1) / self.warmup_steps
        decay_factor = 2 * (1 - step / self.max_steps)
        return self.learning_rate * min(warmup_factor, 1, decay_factor)


class _BestWeights:
    """Tracks the weights with the lowest validation loss."""

    def __init__(self) -> None:
        self.loss = math.inf
        self.validations_since = 0
        self.weights: dict[str, Tensor] = {}

    def update(self, loss: float, network: nn.Module) -> None:
        self.validations_since += 1
        if loss < self.loss:
            self.loss = loss
            self.validations_since = 0
            self.weights = {name: value.to("cpu", copy=True) for name, value in _get_trainable_state(network).items()}

    def state_dict(self) -> dict[str, Any]:
        return vars(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


class Float32Mode(TorchFunctionMode):
    """Replaces casts to bfloat16 by casts to float32.

    Muon orthogonalizes in bfloat16, which is ten times slower on a processor that emulates it.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is Tensor.bfloat16:
            return args[0].to(torch.float32, copy=True)
        if func is Tensor.to and kwargs.get("dtype") is torch.bfloat16:
            kwargs = kwargs | {"dtype": torch.float32}
        return func(*args, **kwargs)


def train_network(
    network: nn.Module,
    generate_sample: SampleGenerator,
    compute_loss: Callable[..., Tensor],
    config: TrainingConfig,
    run_directory: Path,
    input_count: int = 1,
    validate: ValidationFunction | None = None,
    *,
    settings: Mapping[str, object] | None = None,
    worker_count: int = 0,
) -> None:
    """Train `network` in place, resuming exactly from the last checkpoint in `run_directory`.

    Args:
        network: The network to train.
        generate_sample: Generates one sample from a random generator.
        compute_loss: Receives the output of the network, then the tensors of the batch that are not inputs.
        config: The hyperparameters.
        run_directory: Receives the checkpoints, the settings and a TensorBoard log.
        input_count: The number of leading tensors of a sample that are inputs of the network.
        validate: Enables early stopping. The network then ends with its best weights.
        settings: What else defines the run, such as its patients. Resuming requires the same `settings` and `config`.
        worker_count: The number of processes that generate samples. It does not change the result.
    """
    device = get_default_device()
    accelerator = Accelerator(
        cpu=device.type == "cpu",
        mixed_precision="bf16" if supports_bfloat16(device) else "no",
        log_with="tensorboard",
        project_dir=run_directory,
    )
    require_same_settings(run_directory, {**asdict(config), **(settings or {})}, accelerator.is_main_process)
    accelerator.init_trackers("log")
    model, *optimizers = accelerator.prepare(network, *_create_optimizers(network, config))
    best = _BestWeights()
    if validate:
        accelerator.register_for_checkpointing(best)
    steps = range(_load_last_checkpoint(accelerator, network, run_directory), config.max_steps)
    dataset = BatchDataset(
        generate_sample=generate_sample,
        seeds=(config.seed, accelerator.process_index),
        batch_size=config.batch_size,
        batches_per_step=config.gradient_accumulation_steps,
    )
    progress_bar = tqdm(
        steps, initial=steps.start, total=steps.stop, disable=not accelerator.is_main_process, mininterval=2
    )
    for step, batches in zip(progress_bar, load_batches(dataset, steps, worker_count), strict=True):
        if best.validations_since >= config.early_stopping_patience:
            break
        _set_training_mode(model, freeze_batch_norm=step >= (1 - FROZEN_BATCH_NORM_FRACTION) * config.max_steps)
        loss = _accumulate_gradients(accelerator, model, batches, compute_loss, input_count)
        if not accelerator.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM).isfinite():
            raise InputError(f"Training diverged at step {step + 1}, and gave no weights; try a lower learning rate.")
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = config.get_learning_rate(step)
            with nullcontext() if supports_bfloat16(device) else Float32Mode():
                optimizer.step()
            optimizer.zero_grad()
        accelerator.log({"loss": loss}, step)
        progress_bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
        if (step + 1) % config.checkpoint_interval == 0 or step + 1 == config.max_steps:
            if validate:
                validation_loss = _compute_validation_loss(accelerator, network, validate)
                best.update(validation_loss, network)
                accelerator.log({"validation": validation_loss}, step)
                progress_bar.set_description(f"validation {validation_loss:.3f}, best {best.loss:.3f}", refresh=False)
            _save_checkpoint(accelerator, run_directory, step + 1)
    network.load_state_dict(best.weights, strict=False)
    # Accelerator.end_training would also destroy the process group, which the next network needs.
    for tracker in accelerator.trackers:
        tracker.finish()


def _accumulate_gradients(
    accelerator: Accelerator,
    model: nn.Module,
    batches: list[list[Tensor]],
    compute_loss: Callable[..., Tensor],
    input_count: int,
) -> float:
    """Run the forward and backward passes of one step, and return their mean loss."""
    mean_loss = 0.0
    for batch in batches:
        tensors = [tensor.to(accelerator.device, non_blocking=True) for tensor in batch]
        with nullcontext() if batch is batches[-1] else accelerator.no_sync(model):
            loss = compute_loss(model(*tensors[:input_count]), *tensors[input_count:]) / len(batches)
            accelerator.backward(loss)
        mean_loss += loss.item()
    return mean_loss


def _get_trainable_state(network: nn.Module) -> dict[str, Tensor]:
    """Return the tensors that training can change. A frozen language model would add gigabytes to a checkpoint."""
    names = {name for name, parameter in network.named_parameters() if parameter.requires_grad}
    names |= {name for name, _ in network.named_buffers()}
    return {name: value for name, value in network.state_dict().items() if name in names}


def _create_optimizers(network: nn.Module, config: TrainingConfig) -> list[torch.optim.Optimizer]:
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    matrices = [parameter for parameter in parameters if parameter.ndim == 2]
    other_parameters = [parameter for parameter in parameters if parameter.ndim != 2]
    optimizers: list[torch.optim.Optimizer] = []
    if matrices and config.optimizer == "muon":
        optimizers.append(torch.optim.Muon(matrices, weight_decay=0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw"))
    elif matrices:
        optimizers.append(torch.optim.AdamW(matrices, weight_decay=0.01))
    if other_parameters:
        optimizers.append(torch.optim.AdamW(other_parameters, weight_decay=0))
    return optimizers


def _set_training_mode(model: nn.Module, freeze_batch_norm: bool) -> None:
    model.train()
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.train(not freeze_batch_norm)


@torch.no_grad()
def _compute_validation_loss(accelerator: Accelerator, network: nn.Module, validate: ValidationFunction) -> float:
    network.eval()
    sample_slice = slice(accelerator.process_index, None, accelerator.num_processes)
    return float(np.mean(gather_object(list(validate(sample_slice)))))


def _load_last_checkpoint(accelerator: Accelerator, network: nn.Module, run_directory: Path) -> int:
    """Restore the last checkpoint, if there is one, and return the number of completed steps."""

    def keep_trainable_state(models: list[nn.Module], weights: list[dict[str, Tensor]], directory: str) -> None:
        weights[:] = [_get_trainable_state(network)]

    accelerator.register_save_state_pre_hook(keep_trainable_state)
    step = max((int(path.name.removeprefix("step-")) for path in run_directory.glob("step-*")), default=0)
    if step:
        accelerator.load_state(str(run_directory / f"step-{step}"), strict=False)
    return step


def _save_checkpoint(accelerator: Accelerator, run_directory: Path, step: int) -> None:
    """Write a checkpoint and then rename it, so that an interruption at any time leaves a complete one."""
    partial_directory = run_directory / "partial"
    accelerator.save_state(str(partial_directory))
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        older_directories = list(run_directory.glob("step-*"))
        partial_directory.rename(run_directory / f"step-{step}")
        for directory in older_directories:
            shutil.rmtree(directory)
    accelerator.wait_for_everyone()
