import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import expit

from EviGroundLib import InputError
from EviGroundLib.cli import main
from EviGroundLib.imaging import Volume
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.models.chest.calibration import Calibration
from EviGroundLib.models.chest.config import CHEST, LOBES, NODULES, REFINER
from EviGroundLib.models.chest.inference import load_chest_models
from EviGroundLib.models.chest.training.calibrate import calibrate_scores
from EviGroundLib.models.chest.training.crops import read_crop_index
from EviGroundLib.models.chest.training.refiner_samples import RefinerSampleGenerator
from EviGroundLib.models.chest.training.trainer import TrainingData, convert_to_refiner
from EviGroundLib.models.chest.training.weak_labels import find_known_voxels, segment_lungs
from EviGroundLib.models.chest.weights import load_network, read_training_patients, save_network
from EviGroundLib.training.cases import find_cases
from phantoms import CENTRES, GRID, ball


@pytest.fixture(scope="module")
def data_directory(chest, tmp_path_factory):
    """Patient a has a labeled mass and complete labels. Patient b has the same mass without a label."""
    directory = tmp_path_factory.mktemp("data")
    mass = ball(CENTRES["LLL"], 44)
    mask_volume = Volume(mass.within(), GRID)
    records = {
        "a": {"findings": [{"group": "focal", "mask": "mask.nii"}], "complete": ["focal"]},
        "b": {"findings": [], "complete": []},
    }
    for subdirectory in ("cases/a", "cases/b", "crops", "maps"):
        (directory / subdirectory).mkdir(parents=True)
    for name, record in records.items():
        write_volume_file(chest.scan, directory / f"cases/{name}/ct.nii")
        write_volume_file(mask_volume, directory / f"cases/{name}/mask.nii")
        (directory / f"cases/{name}/case.json").write_text(json.dumps({"ct": "ct.nii", **record}))
        write_volume_file(chest.scan.crop(mass.get_padded_box(2)), directory / f"crops/{name}_1_ct.nii")
        write_volume_file(mask_volume.crop(mass.get_padded_box(2)), directory / f"crops/{name}_1_mask.nii")
    (directory / "crops/index.csv").write_text("id,texture_class\na_1,solid\nb_1,ground-glass\n")
    write_volume_file(Volume(chest.labels, GRID), directory / "maps/a.nii")
    return directory


def run_train_command(*arguments):
    return main(["train", *map(str, arguments)])


def find_known_focal_voxels(case):
    loaded = case.load((2, 2, 2))
    return find_known_voxels(loaded, segment_lungs(loaded))["focal"]


def test_unlabeled_mass_is_not_background(data_directory):
    (case,) = find_cases([data_directory / "cases"], ["a"])
    known = find_known_focal_voxels(case)
    assert not known[ball(CENTRES["LLL"], 40).within()].any()
    assert known[ball(CENTRES["LUL"], 40).within()].all()


def test_ignore_mask_is_not_background_in_a_complete_case(data_directory):
    (case,) = find_cases([data_directory / "cases"], ["a"])
    case = replace(case, complete=frozenset({"focal"}), ignored=data_directory / "cases/b/mask.nii")
    assert np.array_equal(~find_known_focal_voxels(case), ball(CENTRES["LLL"], 44).within())


def test_crops_of_a_held_out_patient_are_held_out(data_directory):
    assert read_crop_index(data_directory / "crops", ["a"]) == {"b_1": "ground_glass"}


def test_unknown_held_out_name_is_refused(data_directory):
    with pytest.raises(InputError, match="no such case"):
        find_cases([data_directory / "cases"], ["typo"])


def test_refiner_sample_has_its_point_in_the_lesion(data_directory):
    data = TrainingData.read([data_directory / "cases"], data_directory / "crops", ["b"])
    generate_sample = RefinerSampleGenerator(data.scans, data.library)
    rng = np.random.default_rng(0)
    for _ in range(20):
        _, heatmap, mask, _, is_lesion, _ = generate_sample(rng)
        assert (mask.flatten()[heatmap.argmax()] > 0.5) == bool(is_lesion)


def test_converted_refiner_starts_with_the_output_of_the_nodule_network():
    torch.manual_seed(0)
    nodule_network = NODULES.build_network().eval()
    channels = torch.randn(1, REFINER.input_count, 8, 8, 8)
    expected = nodule_network(channels[:, : NODULES.input_count])
    assert torch.allclose(convert_to_refiner(nodule_network).eval()(channels)[:, :2], expected, atol=1e-4)


@pytest.mark.parametrize("config", [LOBES, REFINER], ids=lambda config: config.name)
def test_train_command_writes_a_directory_that_loads(data_directory, tmp_path, config):
    inputs = [data_directory / "cases", "--crops", data_directory / "crops", "--hold-out", "b"]
    if config is LOBES:
        inputs = ["--maps", data_directory / "maps"]
    assert run_train_command(config.name, *inputs, "--steps", 2, "--batch-size", 1, "-o", tmp_path) == 0
    assert read_training_patients(config, tmp_path) == {"a"}
    assert load_chest_models(tmp_path).versions[config.name] != load_chest_models().versions.get(config.name)


def test_train_bundled_trains_each_network_and_calibrates_on_held_out_cases(data_directory, tmp_path, monkeypatch):
    calibrated_names = []

    def record_calibration(cases, directory):
        calibrated_names.extend(case.name for case in cases)

    monkeypatch.setattr("EviGroundLib.models.chest.training.trainer.calibrate_scores", record_calibration)
    # The test of `train refiner` covers the mining, which is slow with untrained networks.
    monkeypatch.setattr(TrainingData, "mine_false_positives", lambda data, directory: data)
    inputs = [data_directory / "cases", "--crops", data_directory / "crops", "--hold-out", "b"]
    assert run_train_command("bundled", *inputs, "--steps", 1, "--batch-size", 1, "-o", tmp_path) == 0
    assert calibrated_names == ["b"]
    for config in (CHEST, NODULES):
        first_kernel = load_network(config, tmp_path / "first-round").stem[0].kernel
        assert not torch.equal(load_network(config, tmp_path).stem[0].kernel, first_kernel)
    assert read_training_patients(REFINER, tmp_path) == {"a"}


def test_calibration_on_a_training_patient_is_refused(data_directory, tmp_path):
    save_network(NODULES.build_network(), NODULES, tmp_path, training_patients=["a"])
    with pytest.raises(InputError, match="names a, on which the nodules network was trained"):
        calibrate_scores(find_cases([data_directory / "cases"], ["a"], for_training=False), tmp_path)


def test_calibration_fit_recovers_the_true_weights():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (5000, 3))
    is_true_region = rng.random(5000) < expit(0.5 * logits[:, 0] - 1)
    is_true_lesion = rng.random(5000) < expit(logits @ (0.2, 0.9, -1) + 0.5)
    calibration = Calibration.fit(
        regions=list(zip(expit(logits[:, 0]), is_true_region, strict=True)),
        focal_lesions=list(zip(logits, is_true_lesion, strict=True)),
    )
    assert list(vars(calibration).values()) == pytest.approx([0.5, -1, 0.2, 0.9, -1, 0.5], abs=0.1)
