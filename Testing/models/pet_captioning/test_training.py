import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from EviGroundLib import InputError, inspect
from EviGroundLib.cli import main
from EviGroundLib.datasets.pet_cohort import read_pet_cohort
from EviGroundLib.imaging import Grid, Volume
from EviGroundLib.imaging.crops import CropSpec
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.language.locations import get_leaf_locations
from EviGroundLib.models.pet_captioning.checkpoints import save_network
from EviGroundLib.models.pet_captioning.networks.locator import Locator
from EviGroundLib.models.pet_captioning.synthetic.bodies import LOCATIONS, STRUCTURES
from EviGroundLib.models.pet_captioning.synthetic.cohort import generate_subject
from EviGroundLib.models.pet_captioning.training.cache import LesionCrops
from EviGroundLib.models.pet_captioning.training.lesion_sampler import LesionSampler
from EviGroundLib.models.pet_captioning.training.presets import PRESETS
from EviGroundLib.models.pet_captioning.training.scenes import find_anatomy_maps, render_scenes
from petct import write_pelvis

GRID = Grid.create_axis_aligned(np.array([[-40, -40, -40], [40, 40, 40]]), (4, 4, 4))
SPLITS = {"a": "train", "b": "valid", "c": "test"}


def run_command(*arguments):
    return main([str(argument) for argument in arguments])


def write_cohort_file(directory, splits, location="spleen"):
    with (directory / "lesions.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["patient", "split", "maker", "ct", "pet", "mask", "label", "location", "caption"])
        for patient, split in splits:
            files = [f"{patient}-{name}.nii" for name in ("ct", "pet", "mask")]
            for label in (1, 2):
                writer.writerow([patient, split, "A", *files, label, location, "A mass is noted in the spleen."])


def write_ct(path, hu):
    array = np.full(GRID.shape, hu, np.int16)
    array[:, :2] = -1000
    write_volume_file(Volume(array, GRID), path)


@pytest.fixture
def cohort(tmp_path):
    """Three small scans, one for each split, with two lesions each."""
    labels = np.zeros(GRID.shape, np.uint8)
    labels[8:12, 8:12, 4:8] = 1
    labels[8:12, 8:12, 12:16] = 2
    for patient in SPLITS:
        write_ct(tmp_path / f"{patient}-ct.nii", 40)
        write_volume_file(Volume((0.5 + 4.2 * labels).astype(np.float32), GRID), tmp_path / f"{patient}-pet.nii")
        write_volume_file(Volume(labels, GRID), tmp_path / f"{patient}-mask.nii")
    write_cohort_file(tmp_path, SPLITS.items())
    return tmp_path


@pytest.fixture
def tiny_preset(monkeypatch):
    preset = PRESETS["small"]
    crop_spec = CropSpec(8.0, (8, 8, 8))
    tiny = replace(
        preset,
        locator=replace(preset.locator, crop_specs=(crop_spec,), widths=(4, 8), embedding_width=16),
        captioner=replace(preset.captioner, crop_spec=crop_spec, widths=(4, 8), hidden_width=16),
    )
    monkeypatch.setitem(PRESETS, "small", tiny)


def test_both_stages_train_score_and_inspect(cohort, tiny_preset, capsys, monkeypatch):
    weights = cohort / "weights"
    assert run_command("train", "captioner", cohort, "-o", weights) == 2  # there is no locator yet
    assert run_command("train", "locator", cohort, "--steps", 2, "-o", weights) == 0
    assert run_command("train", "captioner", cohort, "--variant", "cnn-lstm", "full", "--steps", 2, "-o", weights) == 0
    capsys.readouterr()
    monkeypatch.setenv("PATH", "")  # METEOR's Java process takes seconds to start
    assert run_command("pet", "score", cohort, "--weights", weights, "--json") == 0
    rows = json.loads(capsys.readouterr().out)
    assert {row["model"] for row in rows} == {"locator", "cnn-lstm", "full"}
    assert {row["maker"] for row in rows} == {"all", "A"}

    ct, pet, lesions = write_pelvis(cohort)
    study = inspect(ct, pet=pet, lesions=lesions, models=weights)
    assert {"locator", "captioner"} <= study.analysis.model_versions.keys()
    assert study.analysis.uptake_candidates[0].caption is None  # an untrained locator must not lead to a caption
    assert "undetermined site" in study.sentences[0].text


def test_changed_splits_neither_resume_nor_score_on_training_patients(cohort, tiny_preset, capsys):
    command = ["train", "locator", cohort, "--steps", 2, "-o", cohort / "weights"]
    assert run_command(*command) == 0
    assert run_command(*command) == 0
    assert run_command(*command, "--seed", 7) == 2
    assert "other seed" in capsys.readouterr().err

    write_cohort_file(cohort, {"a": "valid", "b": "train", "c": "test"}.items())
    assert run_command(*command) == 2
    assert "other patients" in capsys.readouterr().err

    write_cohort_file(cohort, {"a": "test", "b": "valid", "c": "train"}.items())
    assert run_command("pet", "score", cohort, "--weights", cohort / "weights") == 2
    assert "trained on every test patient" in capsys.readouterr().err


def test_lesion_crops_follow_changed_ct(cohort):
    lesions = read_pet_cohort(cohort)[:2]
    crop_spec = CropSpec(4.0, (4, 4, 4))
    for hu in (40, 90):
        write_ct(lesions[1].ct, hu)
        crops = LesionCrops(lesions, [crop_spec], crop_spec, cohort / "weights")
        hu_channel, suv_channel, _ = crops.load_captioner_crop(lesions[1])
        assert hu_channel.mean() == pytest.approx(hu)
        assert suv_channel.max() == pytest.approx(8.9, abs=0.01)


@pytest.mark.parametrize(
    ("splits", "location", "message"),
    [
        (SPLITS.items(), "left ear", "'left ear' is not a location"),
        ([*SPLITS.items(), ("a", "test")], "spleen", "two splits"),
    ],
)
def test_read_pet_cohort_refuses_invalid_rows(tmp_path, splits, location, message):
    write_cohort_file(tmp_path, splits, location)
    with pytest.raises(InputError, match=message):
        read_pet_cohort(tmp_path)


def test_generated_lesions_are_avid_and_on_their_stated_side():
    subject = generate_subject(np.random.default_rng(0), lesion_count=12)
    pet = subject.pet.resample_linear(subject.labels.grid).array
    assert len(subject.captions) == 12
    for label, (location, caption) in enumerate(subject.captions, start=1):
        voxels = np.argwhere(subject.labels.array == label)
        side = get_leaf_locations()[location].side
        assert location in caption
        assert pet[tuple(voxels.T)].max() > 3
        if side:
            assert (subject.labels.grid.array_to_points(voxels)[:, 0].mean() > 0) == (side == "left")


@pytest.fixture
def maps_directory(tmp_path):
    """The schematic trunk as the label map "a"."""
    grid = Grid.create_axis_aligned(np.array([[-170, -170, -330], [170, 90, 310]]), (4, 4, 4))
    shapes = [shape for shape in STRUCTURES if shape.label_pattern and shape.label_pattern.isidentifier()]
    labels = np.zeros(grid.shape, np.uint8)
    label_names = {}
    for label, shape in enumerate(shapes, start=1):
        labels[shape.rasterize(np.asarray, grid).within()] = label
        label_names[label] = shape.label_pattern
    write_volume_file(Volume(labels, grid), tmp_path / "a_labels.nii")
    (tmp_path / "label_names.json").write_text(json.dumps({"a": label_names}))
    return tmp_path


def test_scene_from_anatomy_map_keeps_laterality(maps_directory):
    rng = np.random.default_rng(0)
    (scene,) = render_scenes(rng, find_anatomy_maps(maps_directory)["a"], 1)
    assert set(scene.centers) <= set(LOCATIONS)
    for name, location in get_leaf_locations().items():
        if location.side and name in scene.centers:
            is_left = scene.ct.grid.array_to_points(scene.centers[name])[:, 0].mean() > 0
            assert is_left == (location.side == "left")
    wide_crop, close_crop, target = LesionSampler([scene], PRESETS["small"].locator)(rng)
    assert wide_crop.shape == (2, 32, 24, 24)
    assert close_crop[1, 12, 12, 12] == 1
    assert target.sum() == pytest.approx(1)


def test_bundled_locator_refuses_to_calibrate_on_training_patient(maps_directory, tiny_preset, capsys):
    shutil.copy(maps_directory / "a_labels.nii", maps_directory / "a_ct.nii")
    save_network(Locator(PRESETS["small"].locator), maps_directory / "first" / "locator.safetensors", ["a"])
    options = ["--hold-out", "a", "--start-from", maps_directory / "first", "-o", maps_directory / "second"]
    assert run_command("train", "bundled-locator", maps_directory, *options) == 2
    assert "--hold-out names a, on which" in capsys.readouterr().err
