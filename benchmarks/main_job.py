"""Times the main job on a 512 x 512 x 300 DICOM series with ten sentences, through the command and the API.

python benchmarks/main_job.py
"""

import resource
import tempfile
from pathlib import Path

from scans import REPORT, write_dicom_series
from timing import measure_seconds, run_eviground

from EviGroundLib import inspect, open_study, with_sentence
from EviGroundLib.study import open_scan


def time_commands(directory: Path) -> None:
    report = directory / "report.txt"
    study = directory / "study"
    measure_seconds(
        "command: cold inspect", lambda: run_eviground("inspect", directory / "ct", "--report", report, "-o", study)
    )
    print(f"{'command: peak memory':44}{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20:8.1f} GB")
    measure_seconds("command: a figure", lambda: run_eviground("figure", study, "-o", directory / "figure.png"))
    measure_seconds("command: --help", lambda: run_eviground("--help"))
    measure_seconds("command: extract", lambda: run_eviground("extract", report))
    measure_seconds("command: extract, 1000 reports", lambda: run_eviground("extract", *[report] * 1000, "--json"))


def time_api(directory: Path) -> None:
    measure_seconds(
        "API: inspect, libraries loaded", lambda: inspect(directory / "ct", text=REPORT, output=directory / "study")
    )
    study = open_study(directory / "study")
    measure_seconds("API: reopen, with the scan", lambda: open_scan(open_study(directory / "study")))
    measure_seconds("API: a new sentence", lambda: with_sentence(study, "Left lung mass."))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_dicom_series(Path(temporary_directory, "ct"))
        Path(temporary_directory, "report.txt").write_text(REPORT, encoding="utf-8")
        time_commands(Path(temporary_directory))
        time_api(Path(temporary_directory))
