import json
import subprocess
import sys
from dataclasses import dataclass

import pytest
import torch
from torch import nn

from EviGroundLib import InputError
from EviGroundLib.models.checkpoints import read_checkpoint, save_checkpoint
from EviGroundLib.models.config import apply_overrides, config_field, validate_numbers
from EviGroundLib.models.layout import ModelType, hash_weights


@dataclass(frozen=True)
class LinearConfig:
    output_width: int = config_field(3, key="outputs")
    shape: tuple[int, ...] = (2, 2)

    def __post_init__(self):
        validate_numbers(self)


@pytest.fixture
def weights_path(tmp_path):
    save_checkpoint(nn.Linear(2, 4), LinearConfig(4), tmp_path / "linear.safetensors", ModelType.PET, {"b", "a"})
    return tmp_path / "linear.safetensors"


def test_checkpoint_round_trip_keeps_weights_config_and_patients(weights_path):
    checkpoint = read_checkpoint(weights_path, ModelType.PET)
    network = nn.Linear(2, 4)
    checkpoint.load_into(network)
    assert torch.equal(network.weight, checkpoint.load_weights()["weight"])
    assert not network.training
    assert checkpoint.parse_config(LinearConfig) == LinearConfig(4)
    assert json.loads(weights_path.with_suffix(".json").read_text()) == {
        "format_version": 1,
        "model": "pet",
        "outputs": 4,
        "shape": [2, 2],
        "patients": ["a", "b"],
    }


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2}, "has format 2"),
        ({"model": "generator"}, "holds a generator model, expected a pet model"),
        ({"model": "other"}, "damaged"),
        ({"shape": "large"}, "shape must be of type"),
        ({"outputs": 5}, "does not match its config: bias"),
        ({"patients": "a"}, "patients must be a list"),
    ],
)
def test_read_checkpoint_refuses_inconsistent_config(weights_path, changes, message):
    config_path = weights_path.with_suffix(".json")
    config_path.write_text(json.dumps(json.loads(config_path.read_text()) | changes))
    with pytest.raises(InputError, match=message):
        checkpoint = read_checkpoint(weights_path, ModelType.PET)
        checkpoint.load_into(nn.Linear(2, checkpoint.parse_config(LinearConfig).output_width))


@pytest.mark.parametrize(
    ("suffix", "message"), [(".json", "has no linear.json"), (".safetensors", "missing or damaged")]
)
def test_read_checkpoint_names_missing_file(weights_path, suffix, message):
    weights_path.with_suffix(suffix).unlink()
    with pytest.raises(InputError, match=message):
        read_checkpoint(weights_path).load_weights()


def test_save_checkpoint_refuses_diverged_weights_and_keeps_previous_file(weights_path):
    previous_hash = hash_weights(weights_path)
    network = nn.Linear(2, 4)
    nn.init.constant_(network.weight, torch.nan)
    with pytest.raises(InputError, match="diverged"):
        save_checkpoint(network, LinearConfig(4), weights_path, ModelType.PET)
    assert hash_weights(weights_path) == previous_hash


def test_checkpoints_module_imports_no_imaging_library():
    script = (
        "import sys, EviGroundLib.models.checkpoints; sys.exit('SimpleITK' in sys.modules or 'scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_apply_overrides_uses_stored_keys():
    assert apply_overrides(LinearConfig(), ["outputs=7", "shape=[1]"]) == LinearConfig(7, (1,))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("color=red", "no setting 'color'; valid names are outputs, shape"),
        ("outputs=0", "outputs must be greater than 0, got 0"),
        ("outputs=1.5", "outputs must be an integer, got 1.5"),
        ("shape=2x2", r"shape must be a JSON value like \[2, 2\], got '2x2'"),
    ],
)
def test_apply_overrides_names_setting_constraint_and_value(override, message):
    with pytest.raises(InputError, match=message):
        apply_overrides(LinearConfig(), [override])
