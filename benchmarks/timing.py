"""Timing functions that the benchmarks share."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable


def measure_seconds(name: str, work: Callable[[], object], repeat_count: int = 3) -> float:
    """Print and return the median wall time of `work`."""
    seconds = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    print(f"{name:44}{statistics.median(seconds):8.3f} s", flush=True)
    return statistics.median(seconds)


def run_eviground(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "EviGroundLib", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
