"""Evaluate the PET locator on real CTs that it was not trained on.

    python benchmarks/pet_locations.py --trunk CT --map CT LABELS NAMES.json --cases DIRECTORY

--trunk  16 mm spheres at the model-labelled points of `pet_sites.csv`
--map    16 mm spheres at random points of a label map; NAMES.json has its labels under the CT's directory name
--cases  the expert segmentations of chest cases, with the lobe that their sentence names

The lobe segmentations, which `inspect` also uses, are not given to the analyzer.
"""

import argparse
import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from EviGroundLib.core.candidates import CandidateStatus, UptakeCandidate
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.imaging.io.segments import read_segments
from EviGroundLib.language import read_sentence
from EviGroundLib.language.location_confidence import MIN_CERTAIN_PROBABILITY, get_location_window
from EviGroundLib.language.locations import get_leaf_locations, get_location, get_location_hierarchy
from EviGroundLib.models.pet_captioning.inference import PetCaptioningModel
from EviGroundLib.models.pet_captioning.synthetic.shapes import rasterize_ellipsoids
from EviGroundLib.models.pet_captioning.training.scenes import AnatomyMap, load_real_scene
from EviGroundLib.pipeline.pet.lesion_analyzer import LesionAnalyzer

type LabeledScan = tuple[Volume, list[tuple[Mask, str]]]
"""A CT, and each lesion's mask with its expected location."""

SPHERE_RADIUS_MM = 8.0
RANDOM_LESION_COUNT = 300


def create_pet_grid(ct: Volume) -> Grid:
    return Grid.create_axis_aligned(ct.grid.corners, (2, 2, 2))


def create_sphere(ct: Volume, center_lps: ArrayLike) -> Mask:
    return rasterize_ellipsoids(np.array([center_lps], float), np.full((1, 3), SPHERE_RADIUS_MM), create_pet_grid(ct))


def read_trunk_lesions(ct_path: Path) -> Iterator[LabeledScan]:
    ct = read_ct(ct_path)
    with Path(__file__).with_name("pet_sites.csv").open(newline="") as file:
        yield ct, [(create_sphere(ct, [row[axis] for axis in "xyz"]), row["location"]) for row in csv.DictReader(file)]


def sample_map_lesions(ct_path: Path, labels_path: Path, names_path: Path) -> Iterator[LabeledScan]:
    rng = np.random.default_rng(1)
    ct = read_ct(ct_path)
    label_names = {int(label): name for label, name in json.loads(names_path.read_text())[ct_path.parent.name].items()}
    scene = load_real_scene(rng, AnatomyMap(labels_path, label_names, ct_path), ct_path)
    lesions = []
    while len(lesions) < RANDOM_LESION_COUNT:
        location, center = scene.sample_center(rng)
        if location in get_leaf_locations():
            lesions.append((create_sphere(ct, scene.ct.grid.array_to_points(center)), location))
    yield ct, lesions


def read_chest_lesions(directory: Path) -> Iterator[LabeledScan]:
    for case_path in sorted(directory.glob("*/case.json")):
        location_by_mask_path = {}
        for finding in json.loads(case_path.read_text())["findings"]:
            if finding["group"] == "focal" and finding.get("sentence"):
                lobes = read_sentence(finding["sentence"]).claims[0].lobes
                if len(lobes) == 1:
                    location_by_mask_path[case_path.parent / finding["mask"]] = lobes[0].phrase
        if location_by_mask_path:
            ct = read_ct(case_path.with_name("ct.nii.gz"))
            masks = [
                Mask.union([segment.mask for segment in read_segments(path, ct)]) for path in location_by_mask_path
            ]
            yield ct, list(zip(masks, location_by_mask_path.values(), strict=True))


def analyze_lesions(scans: Iterable[LabeledScan], model: PetCaptioningModel) -> Iterator[tuple[UptakeCandidate, str]]:
    for ct, lesions in scans:
        pet_grid = create_pet_grid(ct)
        analyzer = LesionAnalyzer(ct, Volume(np.zeros(pet_grid.shape, np.float32), pet_grid), model, {})
        for mask, expected_location in lesions:
            candidate = analyzer.describe("L1", mask.resample_to(pet_grid), CandidateStatus.ACCEPTED)
            if candidate.location_predictions:
                yield candidate, expected_location


def print_results(title: str, results: Sequence[tuple[UptakeCandidate, str]]) -> None:
    outcomes: dict[str, list[bool]] = {}
    for candidate, expected in results:
        top_locations = [prediction.location for prediction in candidate.location_predictions]
        checks = {
            "top-1": top_locations[0] == expected,
            "top-5": expected in top_locations,
            "window": candidate.window == get_location_window(expected),
        }
        if candidate.location_predictions[0].confidence > MIN_CERTAIN_PROBABILITY:
            checks["correct above 0.95"] = checks["top-1"]
        if candidate.location:
            sides = {get_location(candidate.location).side, get_location(expected).side}
            checks["stated location contains it"] = expected in get_location_hierarchy()[candidate.location]
            checks["stated location is a leaf"] = candidate.location in get_leaf_locations()
            checks["wrong side"] = sides == {"left", "right"}
        for name, outcome in checks.items():
            outcomes.setdefault(name, []).append(outcome)
    print(f"{title}: {', '.join(f'{name} {sum(values)}/{len(values)}' for name, values in outcomes.items())}")
    mean_confidence = np.mean([candidate.location_predictions[0].confidence for candidate, _ in results])
    print(f"  mean confidence of the top prediction {mean_confidence:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trunk", type=Path, nargs=1)
    parser.add_argument("--map", type=Path, nargs=3)
    parser.add_argument("--cases", type=Path, nargs=1)
    parser.add_argument("--weights", type=Path)
    arguments = parser.parse_args()
    model = PetCaptioningModel(arguments.weights)
    readers = {"trunk": read_trunk_lesions, "map": sample_map_lesions, "cases": read_chest_lesions}
    for option, read_scans in readers.items():
        paths = getattr(arguments, option)
        if paths:
            print_results(option, list(analyze_lesions(read_scans(*paths), model)))


if __name__ == "__main__":
    main()
