"""Times a cold `eviground inspect` of a synthetic whole-body PET/CT with 43 lesions, both scans as DICOM.

python benchmarks/pet_study.py
"""

import resource
import tempfile
from pathlib import Path

import numpy as np
from scans import write_dicom
from timing import measure_seconds, run_eviground

from EviGroundLib import open_study
from EviGroundLib.imaging import AIR_HU, Grid, Volume
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.models.pet_captioning.synthetic.cohort import generate_subject

LESIONS = 43


def write_study(directory: Path) -> None:
    """A CT of 512 x 512 x 350 and a PET of 200 x 200 x 350, from the top of the head to the thighs."""
    subject = generate_subject(rng := np.random.default_rng(0), LESIONS)

    def create_grid(side: int, field_mm: float) -> Grid:
        step = np.array([field_mm / side, field_mm / side, 3])
        origin = (0, -50, 60) - step * (side - 1, side - 1, 349) / 2
        return Grid.from_ijk_to_lps((350, side, side), np.diag(step), origin)

    ct, pet = (
        subject.ct.resample_linear(create_grid(512, 500), AIR_HU),
        subject.pet.resample_linear(create_grid(200, 800)),
    )
    noise = 15 * rng.standard_normal(ct.grid.shape, np.float32)
    write_dicom(Volume((ct.array + noise).round().astype(np.int16), ct.grid), directory / "ct")
    stored = Volume((1000 * pet.array).round() - 1024, pet.grid)  # write_dicom adds 1024
    write_dicom(stored, directory / "pet", Modality="PT", Units="GML", RescaleSlope=0.001, RescaleIntercept=0)
    write_volume_file(subject.labels, directory / "lesions.nii.gz")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_study(directory := Path(temporary_directory))
        inputs = (directory / "ct", "--pet", directory / "pet", "--lesions", directory / "lesions.nii.gz")
        measure_seconds(
            "command: cold inspect", lambda: run_eviground("inspect", *inputs, "-o", directory / "study"), 1
        )
        usage, analysis = resource.getrusage(resource.RUSAGE_CHILDREN), open_study(directory / "study").analysis
        print(f"{'command: processor time':44}{usage.ru_utime + usage.ru_stime:8.1f} s")
        print(f"{'command: peak memory':44}{usage.ru_maxrss / 2**20:8.1f} GB")
        lungs = sum(lobe.volume_ml for lobe in analysis.lobes.values())
        lesion_count = len(analysis.reported_uptake_candidates)
        print(f"{lesion_count} lesions, {len(analysis.uptake_candidates)} with proposals; {lungs:.0f} ml of lung")
