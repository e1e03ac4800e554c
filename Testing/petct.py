"""Stand-ins for a PET/CT: the phantom chest with a scripted location model, and a generated pelvis in files."""

from dataclasses import replace

import numpy as np

from EviGroundLib.imaging import Grid, Volume
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.pipeline.analysis import analyze_scan
from EviGroundLib.pipeline.pet.segmentations import LesionSegmentation, PetScan
from EviGroundLib.pipeline.request import create_scan_source
from EviGroundLib.pipeline.rerun import prepare_rerun
from EviGroundLib.pipeline.run import build_study
from phantoms import CENTRES, ball

PET_GRID = Grid.from_ijk_to_lps((80, 36, 60), np.diag([4.0, 4.0, 4.0]), (-118, -70, -98))  # longer than the CT
# Each spot's centre, its SUV, and what the location model says of it.
SPOTS = {
    "lung": (CENTRES["RUL"], 8, {"right upper lobe": 0.5, "right middle lobe": 0.45, "right pleura": 0.05}),
    "node": ((50, -60, 80), 5, {"left neck (level Va) region": 0.97, "left neck (level IV) region": 0.03}),
    "spine": ((0, 58, -40), 6, {"thoracic spine": 0.6, "lumbar spine": 0.3, "posterior mediastinum": 0.1}),
    "heart": ((0, -30, 0), 9, {"heart": 1.0}),
    "beyond": ((-60, 0, 170), 12, {}),
}


class Scripted:
    def locate(self, ct, mask):
        return min(
            (spot for spot in SPOTS.values() if spot[2]), key=lambda s: np.linalg.norm(mask.centroid_lps - s[0])
        )[2]

    def caption(self, ct, pet, mask, guesses):
        return None


def pet_of(spots, grid=PET_GRID):
    suv = np.ones(grid.shape, np.float32)
    for centre, value, *_ in spots:
        suv[ball(centre, 18, grid).within()] = value
    return Volume(suv, grid)


def pet_study(chest, report=None, given=("lung", "node", "spine"), model=None, earlier=None, models=None):
    """A study of `chest` with all of `SPOTS`, of which those in `given` are supplied as lesions."""
    pet = pet_of(SPOTS.values())
    lesions = tuple(
        LesionSegmentation.from_pet_mask(f"L{number}", ball(SPOTS[name][0], 18, PET_GRID), chest.scan.grid)
        for number, name in enumerate(given, start=1)
    )
    request = replace(chest.request, report=report, pet=PetScan(pet, lesions), pet_source=create_scan_source(pet, None))
    if earlier:
        request = prepare_rerun(request, earlier)
    result = analyze_scan(request, replace(models or chest.models, lesion_model=model or Scripted()))
    return build_study(request, result, earlier)


THIGH, SACRUM = (70, -65, -400), (0, 25, -175)


def write_pelvis(directory, spots=((THIGH, 8), (SACRUM, 6)), shift=(0, 0, 0), rows=slice(30, 170)):
    """A CT, a PET, and the first spot as a mask. `shift` is another position of the table."""
    # These import torch, which the viewer's Python lacks.
    from EviGroundLib.models.pet_captioning.synthetic.bodies import sample_schematic_body
    from EviGroundLib.models.pet_captioning.synthetic.rendering import add_scanner_effects, render_ct, sample_tissue_map

    rng = np.random.default_rng(3)
    body = sample_schematic_body(rng)
    ct = Volume(add_scanner_effects(rng, render_ct(rng, sample_tissue_map(rng, body)), 10), body.grid)
    ct = ct.crop((rows, *(slice(0, n) for n in body.grid.shape[1:])))
    grid = Grid.create_axis_aligned(ct.grid.corners, (5, 5, 5))
    pet = Volume(pet_of(spots, grid).array * (ct.resample_linear(grid, -1000).array > -500), grid)
    directory.mkdir(exist_ok=True)
    for name, volume in {"ct": ct, "pet": pet, "lesions": Volume(ball(spots[0][0], 18, grid).within(), grid)}.items():
        matrix = volume.grid.array_to_lps.copy()
        matrix[:3, 3] += shift
        write_volume_file(Volume(volume.array, Grid(volume.grid.shape, matrix)), directory / f"{name}.nii")
    return directory / "ct.nii", directory / "pet.nii", directory / "lesions.nii"
