"""Runs tasks on the workers of a Dask scheduler."""

from __future__ import annotations

import functools
import itertools
import logging
import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from distributed import Client, Future, KilledWorker
from distributed.utils import silence_logging_cmgr

from EviGroundLib.batch.local_pool import WORKER_DIED_MESSAGE
from EviGroundLib.errors import EviGroundError, InputError, ModelError

CONNECT_TIMEOUT_SECONDS = 20
WORKER_POLL_SECONDS = 5  # workers may join at any time
logger = logging.getLogger(__name__)


class SchedulerError(EviGroundError):
    """The connection to the scheduler was lost."""


def run_on_cluster[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], address: str
) -> Iterator[tuple[Task, Result | BaseException]]:
    """Yield each task with its result or exception, in the order of completion.

    Dask gives a dead worker's task to another, and gives up on one that keeps killing workers. Only one task per
    worker is submitted at a time, so that none is queued behind such a task and fails with it.
    """
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from error
    waiting = iter(tasks)
    running: dict[Future[Any], Task] = {}
    completed: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
    with silence_logging_cmgr(logging.CRITICAL), client:
        try:
            if not client.nthreads():
                logger.warning("The scheduler has no worker yet; the batch starts when one joins.")
            while True:
                idle_count = max(len(client.nthreads()), 1) - len(running)
                for task in itertools.islice(waiting, max(idle_count, 0)):
                    # Within a partial, Dask does not search the task's fields for further tasks and rebuild them.
                    future = client.submit(functools.partial(function, task), pure=False)
                    running[future] = task
                    future.add_done_callback(completed.put)
                if not running:
                    return
                with suppress(queue.Empty):
                    future = completed.get(timeout=WORKER_POLL_SECONDS)
                    yield running.pop(future), _get_outcome(future)
        except (OSError, RuntimeError, CancelledError) as error:
            raise SchedulerError(f"The scheduler is lost ({error!s:.100}). Run the same command to resume.") from error


def _get_outcome(future: Future[Any]) -> Any:
    if future.cancelled():
        raise CancelledError("it dropped a scan")
    error = future.exception()
    if isinstance(error, KilledWorker):
        return ModelError(WORKER_DIED_MESSAGE)
    return error or future.result()
