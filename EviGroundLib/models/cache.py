"""A disk cache of preprocessed training data, so that each scan is read and resampled once."""

import hashlib
import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from tqdm import tqdm

from EviGroundLib.models.training_runs import initialize_processes

type Arrays = dict[str, NDArray[Any]]

MAX_READER_THREADS = 4  # each holds a whole scan in memory


class PreprocessingCache[Case]:
    """Stores the arrays of each case under a key derived from its input files and the preprocessing parameters.

    Args:
        directory: The cache directory. Runs with different parameters can share it.
        preprocess: Computes the arrays of a case.
        describe_inputs: Returns the files or DICOM directories that a case is read from, and every other value that
            its arrays depend on. That value's `repr` is part of the key.
    """

    def __init__(
        self,
        directory: Path,
        preprocess: Callable[[Case], Arrays],
        describe_inputs: Callable[[Case], tuple[Iterable[Path], object]],
    ) -> None:
        self._directory = directory
        self._preprocess = preprocess
        self._describe_inputs = describe_inputs
        self._entry_paths: dict[Hashable, Path] = {}

    def prepare(self, cases: Sequence[Case]) -> None:
        """Preprocess the cases that have no current entry. In a distributed run, each process takes a shard."""
        process_state = initialize_processes()
        self._directory.mkdir(parents=True, exist_ok=True)
        self._entry_paths.clear()
        shard = cases[process_state.process_index :: process_state.num_processes]
        missing_cases = [case for case in shard if not self._get_entry_path(case).exists()]
        show_progress = bool(missing_cases) and process_state.is_main_process
        with ThreadPoolExecutor(min(MAX_READER_THREADS, torch.get_num_threads())) as pool:
            results = pool.map(self._write_entry, missing_cases)
            list(tqdm(results, "Preprocessing", len(missing_cases), disable=not show_progress, mininterval=2))
        process_state.wait_for_everyone()

    def load(self, case: Case) -> Arrays:
        """Return the arrays of a case that was passed to `prepare`."""
        return load_file(self._get_entry_path(case))

    def load_row(self, case: Case, name: str, index: int) -> NDArray[Any]:
        """Return `load(case)[name][index]` without reading the rest of the entry."""
        with safe_open(self._get_entry_path(case), "numpy") as file:
            return file.get_slice(name)[index]

    def _write_entry(self, case: Case) -> None:
        arrays = {name: np.ascontiguousarray(array) for name, array in self._preprocess(case).items()}
        temporary_path = self._directory / f"{uuid.uuid4().hex}.partial"
        save_file(arrays, temporary_path)
        temporary_path.replace(self._get_entry_path(case))

    def _get_entry_path(self, case: Case) -> Path:
        paths, parameters = self._describe_inputs(case)
        inputs = (tuple(paths), repr(parameters))
        if inputs not in self._entry_paths:
            file_states = [state for path in inputs[0] for state in _list_file_states(path)]
            key = hashlib.sha256(repr((file_states, parameters)).encode()).hexdigest()
            self._entry_paths[inputs] = self._directory / f"{key}.safetensors"
        return self._entry_paths[inputs]


def _list_file_states(path: Path) -> Iterator[tuple[str, int, int, int]]:
    """Identify the version of each file at `path` without reading it, since a dataset can be terabytes.

    The status change time reveals a replacement that keeps the size and the modification time.
    """
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file():
            status = file.stat()
            yield str(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns
