"""Measures the panel in the processor time of its own thread, which other load on the machine does not inflate."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication


def time_action(name: str, action: Callable[[], object], repeat_count: int = 5) -> float:
    """Print and return the median processor time of `action` and of the redraw after it, in seconds."""
    durations = []
    for _ in range(repeat_count):
        start = time.thread_time()
        action()
        QApplication.processEvents()
        durations.append(time.thread_time() - start)
    print(f"{name:52}{1000 * statistics.median(durations):8.0f} ms", flush=True)
    return statistics.median(durations)


@contextmanager
def time_longest_stall(name: str) -> Iterator[None]:
    """Print the most processor time that passed between two turns of Qt's event loop."""
    ticks = [time.thread_time()]
    timer = QTimer()
    timer.timeout.connect(lambda: ticks.append(time.thread_time()))
    timer.start(0)
    yield
    timer.stop()
    ticks.append(time.thread_time())
    print(f"{name:52}{1000 * max(end - start for start, end in itertools.pairwise(ticks)):8.0f} ms", flush=True)
