"""Runs tasks in processes of this computer. They communicate through pipes, and open no socket."""

import itertools
import multiprocessing
import os
import shutil
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool

from EviGroundLib.errors import ModelError

MAX_ATTEMPT_COUNT = 2
WORKER_DIED_MESSAGE = "Its worker died at each attempt; memory may have run out."
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)


def plan_workers(
    worker_count: int | None, task_count: int, use_cpu: bool, gigabytes_each: float
) -> list[dict[str, str]]:
    """Return the environment variables of each worker: by default one per GPU or core, as far as the memory allows."""
    from dask.system import CPU_COUNT  # these two respect the limits of a container or a cluster job
    from distributed.system import MEMORY_LIMIT

    from EviGroundLib.worker.client import CPU_ONLY_VARIABLES

    gpus = [] if use_cpu else _list_gpus()
    max_count_in_memory = max(int(MEMORY_LIMIT / 1e9 / gigabytes_each), 1)
    worker_count = min(worker_count or min(len(gpus) or CPU_COUNT, max_count_in_memory), task_count)
    thread_count = os.environ.get("OMP_NUM_THREADS", str(max(CPU_COUNT // worker_count, 1)))
    devices = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus] or [dict(CPU_ONLY_VARIABLES) if use_cpu else {}]
    return [
        dict.fromkeys(_THREAD_VARIABLES, thread_count) | device
        for device in itertools.islice(itertools.cycle(devices), worker_count)
    ]


def run_in_processes[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], worker_variables: Sequence[Mapping[str, str]]
) -> Iterator[tuple[Task, Result | BaseException]]:
    """Yield each task with its result or exception, in the order of completion.

    Each worker is an executor of its own, so that the death of one fails only its own task.
    """
    executors = [_create_executor(variables) for variables in worker_variables]
    idle_indices = list(range(len(executors)))
    waiting = deque((task, 1) for task in tasks)
    running: dict[Future[Result], tuple[Task, int, int]] = {}
    try:
        while waiting or running:
            while waiting and idle_indices:
                task, attempt = waiting.popleft()
                worker_index = idle_indices.pop()
                running[executors[worker_index].submit(function, task)] = task, attempt, worker_index
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task, attempt, worker_index = running.pop(future)
                idle_indices.append(worker_index)
                error = future.exception()
                if not isinstance(error, BrokenProcessPool):
                    yield task, error or future.result()
                    continue
                executors[worker_index].shutdown()
                executors[worker_index] = _create_executor(worker_variables[worker_index])
                if attempt < MAX_ATTEMPT_COUNT:
                    waiting.append((task, attempt + 1))
                else:
                    yield task, ModelError(WORKER_DIED_MESSAGE)
    finally:
        if running:  # interrupted; a save is atomic, so a worker can be killed at any time
            for process in multiprocessing.active_children():
                process.kill()
        for executor in executors:
            executor.shutdown()


def _create_executor(variables: Mapping[str, str]) -> ProcessPoolExecutor:
    # Unlike "forkserver", "spawn" needs no socket, and unlike "fork" it is safe with CUDA.
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _initialize_worker, (variables,))


def _initialize_worker(variables: Mapping[str, str]) -> None:
    """Runs before the worker imports the libraries that read `variables`."""
    os.environ.update(variables)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _list_gpus() -> list[str]:
    """Ask the driver, because an external model's environment may reach a GPU that this one's torch does not."""
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible_devices is not None:
        return [gpu for gpu in visible_devices.split(",") if gpu not in ("", "-1")]
    if not shutil.which("nvidia-smi"):
        return []
    query = subprocess.run(["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True)
    return [] if query.returncode else query.stdout.split()
