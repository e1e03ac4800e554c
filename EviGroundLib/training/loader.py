"""Generates batches, in the training process or in worker processes."""

import multiprocessing
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

SampleGenerator = Callable[[np.random.Generator], tuple[Tensor, ...]]
"""Generates one sample: the inputs of the network, then the further arguments of the loss."""


@dataclass(frozen=True)
class BatchDataset(Dataset[list[list[Tensor]]]):
    """The batches of each step. They depend only on `seeds` and the step, so any worker generates the same ones."""

    generate_sample: SampleGenerator
    seeds: tuple[int, ...]
    batch_size: int
    batches_per_step: int

    def __getitem__(self, step: int) -> list[list[Tensor]]:
        rng = np.random.default_rng([*self.seeds, step])
        batches = []
        for _ in range(self.batches_per_step):
            samples = [self.generate_sample(rng) for _ in range(self.batch_size)]
            batches.append(collate_samples(samples, torch.device("cpu")))
        return batches


def load_batches(dataset: BatchDataset, steps: range, worker_count: int) -> Iterable[list[list[Tensor]]]:
    """Iterate over the batches of `steps`. With a `worker_count` of 0 they are generated in this process."""
    if worker_count == 0:
        return (dataset[step] for step in steps)
    # Forked workers share the scans in memory. The private generator leaves the random state of dropout unchanged.
    start_method = "fork" if "fork" in multiprocessing.get_all_start_methods() else "spawn"
    return DataLoader(
        dataset,
        batch_size=None,
        sampler=steps,
        num_workers=worker_count,
        multiprocessing_context=start_method,
        generator=torch.Generator(),
        pin_memory=torch.cuda.is_available(),
    )


def collate_samples(samples: Sequence[tuple[Tensor, ...]], device: torch.device) -> list[Tensor]:
    """Stack samples into a batch. Tensors that differ in length, such as tokens, are padded with trailing zeros."""
    batch = []
    for tensors in zip(*samples, strict=True):
        stacked = pad_sequence(list(tensors), batch_first=True) if tensors[0].ndim else torch.stack(tensors)
        batch.append(stacked.to(device))
    return batch
