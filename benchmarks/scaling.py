"""How the time and the memory of a cold `eviground inspect` grow with the scan and with the report.

python benchmarks/scaling.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scans import REPORT, create_long_report, create_noisy_scan, write_dicom

from EviGroundLib.imaging import Grid, Volume


def upsample_scan(scan: Volume) -> Volume:
    matrix = scan.grid.array_to_lps @ np.diag([0.5, 0.5, 0.5, 1])
    array = scan.array.repeat(2, 0).repeat(2, 1).repeat(2, 2)
    return Volume(array, Grid(array.shape, matrix))


def extend_scan(scan: Volume) -> Volume:
    """Five times as long: the lowest slices, to and fro, stand in for the rest of a body."""
    below = np.pad(scan.array[:10], ((4 * len(scan.array) - 10, 0), (0, 0), (0, 0)), "reflect")
    box = tuple(map(slice, (-len(below), 0, 0), scan.grid.shape))
    return Volume(np.concatenate([below, scan.array]), scan.grid.crop(box))


def measure_inspect(name: str, ct: Path, report: str) -> None:
    (file := ct.with_name("report.txt")).write_text(report, encoding="utf-8")
    command = [sys.executable, "-m", "EviGroundLib", "inspect", ct, "--report", file, "-o", ct.with_name("study")]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    print(f"{name:44}{time.perf_counter() - start:8.1f} s{usage.ru_maxrss / 2**20:8.1f} GB", flush=True)


def write_scan(name: str, directory: Path) -> None:
    scan = create_noisy_scan((400 if name == "finer" else 300, 512, 512))
    write_dicom({"finer": upsample_scan, "longer": extend_scan}.get(name, lambda same: same)(scan), directory)


if __name__ == "__main__":
    if sys.argv[1:]:  # in a process of its own, since a child's peak memory counts its parent's
        sys.exit(write_scan(sys.argv[1], Path(sys.argv[2])))
    scans = {"usual": "512 x 512 x 300", "longer": "512 x 512 x 1500, of 1.56 m", "finer": "1024 x 1024 x 800"}
    for name, title in scans.items():
        with tempfile.TemporaryDirectory() as temporary_directory:
            subprocess.run([sys.executable, __file__, name, ct := Path(temporary_directory, "ct")], check=True)
            measure_inspect(title, ct, REPORT)
            for count in (200, 2000) if name == "usual" else ():
                measure_inspect(f"{title}, {count} sentences", ct, create_long_report(count))
