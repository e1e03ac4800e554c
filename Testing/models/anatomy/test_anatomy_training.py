"""Labels, losses and the command that train the anatomy networks."""

import json

import numpy as np
import pytest
import torch

from EviGroundLib.cli import main
from EviGroundLib.imaging import Grid, Volume
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.models.anatomy import weights
from EviGroundLib.models.anatomy.inference import AnatomyModel
from EviGroundLib.models.anatomy.spec import ORGAN_CHANNEL_COUNT, Structure
from EviGroundLib.models.anatomy.training import trainer
from EviGroundLib.models.anatomy.training.label_rules import create_partial_labels, split_thoracic_aorta
from EviGroundLib.models.anatomy.training.partial_labels import UNKNOWN_HEART, compute_organ_loss, encode_structures
from EviGroundLib.models.checkpoints import read_checkpoint
from EviGroundLib.resources import SAMPLE_CT


def test_compute_organ_loss_accepts_any_allowed_structure():
    allowed = torch.full((1, 4, 4, 4), encode_structures(Structure.LIVER, Structure.SPLEEN), dtype=torch.int32)
    heart = torch.full_like(allowed, UNKNOWN_HEART)
    losses = {}
    for structure in (Structure.LIVER, Structure.SPLEEN, Structure.KIDNEYS):
        logits = torch.zeros(1, ORGAN_CHANNEL_COUNT, 4, 4, 4)
        logits[:, structure] = 15
        losses[structure] = compute_organ_loss(logits, allowed, heart).item()
    assert losses[Structure.LIVER] == losses[Structure.SPLEEN] == pytest.approx(0, abs=1e-3)
    assert losses[Structure.KIDNEYS] > 10


def test_create_partial_labels_leaves_uncontoured_slices_unknown():
    esophagus = np.zeros((4, 4, 4), bool)
    esophagus[1, 1, 1] = True
    allowed, _ = create_partial_labels(np.full((4, 4, 4), 40), np.zeros_like(esophagus), {"esophagus": esophagus})
    bit = encode_structures(Structure.ESOPHAGUS)
    assert allowed[1, 1, 1] == bit
    assert not allowed[1, 2, 2] & bit
    assert allowed[3, 2, 2] & bit


def test_split_thoracic_aorta_labels_anterior_limb_ascending():
    structures = np.zeros((40, 20, 4), np.uint8)
    structures[15:, :4] = structures[:, 16:] = structures[35:] = Structure.DESCENDING_AORTA
    split_thoracic_aorta(structures, spacing_mm=2.5)
    assert structures[20, 1, 1] == Structure.ASCENDING_AORTA
    assert structures[37, 10, 1] == Structure.AORTIC_ARCH
    assert structures[20, 18, 1] == Structure.DESCENDING_AORTA


@pytest.fixture
def training_arguments(tmp_path):
    """A slab of the sample as the only case, with a geometric atlas and lobe map."""
    for name in ("cases/patient", "atlases/atlas", "maps"):
        (tmp_path / name).mkdir(parents=True)
    scan = read_ct(SAMPLE_CT)
    depth, height, width = scan.grid.shape
    slab = scan.crop((slice(depth // 2, 3 * depth // 4), slice(0, height), slice(0, width)))
    write_volume_file(slab, tmp_path / "cases/patient/ct.nii.gz")
    (tmp_path / "cases/patient/case.json").write_text(json.dumps({"ct": "ct.nii.gz", "findings": []}))
    labels = np.arange(6, dtype=np.uint8).repeat(4)[:, None, None] * np.ones((1, 24, 24), np.uint8)
    label_map = Volume(labels, Grid.from_ijk_to_lps(labels.shape, 3 * np.eye(3), (0, 0, 0)))
    write_volume_file(label_map, tmp_path / "maps/map.nii.gz")
    write_volume_file(label_map, tmp_path / "atlases/atlas/labels.nii.gz")
    (tmp_path / "atlases/atlas/names.json").write_text(json.dumps({1: "liver", 2: "spleen", 3: "lung_lower_lobe_left"}))
    directories = ["--atlases", tmp_path / "atlases", "--maps", tmp_path / "maps", "-o", tmp_path / "weights"]
    return list(map(str, ["train", "anatomy", tmp_path / "cases", *directories, "--steps", 1, "--batch-size", 1]))


def test_train_anatomy_writes_loadable_weights(training_arguments, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "ROUND_COUNT", 1)
    assert not main(training_arguments)
    bundled_versions = AnatomyModel().versions
    assert all(
        version != bundled_versions[name] for name, version in AnatomyModel(tmp_path / "weights").versions.items()
    )
    assert "patient" in read_checkpoint(weights.ORGANS.get_path(tmp_path / "weights")).training_patients


def test_train_anatomy_rejects_unknown_held_out_patient(training_arguments, capsys):
    assert main([*training_arguments, "--hold-out", "typo"]) == 2
    assert "typo" in capsys.readouterr().err
