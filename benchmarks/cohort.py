"""Measures `eviground batch` with the bundled models.

python benchmarks/cohort.py [speed] [memory] [reports]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
from scans import REPORT, write_dicom_series
from timing import measure_seconds, run_eviground

from EviGroundLib.batch.cohort import load_cohort
from EviGroundLib.batch.runner import run_batch
from EviGroundLib.imaging import Volume
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.resources import SAMPLE_CT

SLAB_THICKNESS_MM = 48
FURTHER_REPORT_COUNT = 10


def write_cohort(directory: Path, scan: Volume, case_count: int) -> Path:
    """Write copies of `scan`, each with its own noise."""
    directory.mkdir()
    for index in range(case_count):
        noise = np.random.default_rng(index).integers(-3, 4, scan.grid.shape, np.int16)
        write_volume_file(Volume(scan.array + noise, scan.grid), directory / f"{index}.nrrd")
        (directory / f"{index}.txt").write_text(REPORT, encoding="utf-8")
    return directory


def measure_speed(directory: Path, case_count: int = 12) -> None:
    """The time of the batch includes its start, its summary and its plot."""
    cases = write_cohort(directory / "cases", read_ct(SAMPLE_CT), case_count)
    arguments = (cases / "0.nrrd", "--report", cases / "0.txt", "-o", directory / "study")
    inspect_seconds = measure_seconds("cold inspect", lambda: run_eviground("inspect", *arguments))
    batch_seconds = measure_seconds(
        f"batch of {case_count}", lambda: run_eviground("batch", cases, "-o", directory / "out"), 1
    )
    print(f"each case takes {batch_seconds / case_count / inspect_seconds:.2f} of a cold inspect")


def measure_memory(directory: Path, case_count: int = 100) -> None:
    scan = read_ct(SAMPLE_CT)
    middle_index = scan.grid.shape[0] // 2
    half_count = round(SLAB_THICKNESS_MM / 2 / scan.grid.spacing[0])
    slab = scan.crop((slice(middle_index - half_count, middle_index + half_count), *scan.grid.full_box[1:]))
    cases = write_cohort(directory / "cases", slab, case_count)
    megabytes = []

    def record_memory(_progress: object) -> None:
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        megabytes.append(sum(process.memory_info().rss for process in processes) / 1e6)

    run_batch(load_cohort(cases), directory / "out", worker_count=1, on_progress=record_memory)
    for last in (10, case_count // 2, case_count):
        print(f"all processes, peak after cases {last - 4} to {last}: {max(megabytes[last - 4 : last + 1]):.0f} MB")


def measure_reports(directory: Path) -> None:
    """Resume a batch of one 512 x 512 x 300 series with further reports."""
    cases = directory / "cases"
    write_dicom_series(cases / "ct")
    (cases / "ct.txt").write_text(REPORT, encoding="utf-8")
    measure_seconds("the scan and its first report", lambda: run_eviground("batch", cases, "-o", directory / "out"), 1)
    for index in range(FURTHER_REPORT_COUNT):
        (cases / f"ct_report_{index}.txt").write_text(REPORT.replace("6 mm", f"{7 + index} mm"), encoding="utf-8")
    measure_seconds(
        f"{FURTHER_REPORT_COUNT} further reports", lambda: run_eviground("batch", cases, "-o", directory / "out"), 1
    )


if __name__ == "__main__":
    benchmarks = {"speed": measure_speed, "memory": measure_memory, "reports": measure_reports}
    for name in sys.argv[1:] or benchmarks:
        with tempfile.TemporaryDirectory() as temporary_directory:
            benchmarks[name](Path(temporary_directory).resolve())
