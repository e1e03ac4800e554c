"""Each type of model that the first release stored must open completely and give its recorded output."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.language.location_confidence import get_top_predictions
from EviGroundLib.models.chest.calibration import Calibration
from EviGroundLib.models.chest.config import CHEST, LOBES, NODULES
from EviGroundLib.models.chest.weights import load_network
from EviGroundLib.models.eviground_ct.generation import load_generator
from EviGroundLib.models.eviground_ct.grounding import load_verifier
from EviGroundLib.models.loading import load_models
from EviGroundLib.models.pet_captioning.checkpoints import load_captioner
from EviGroundLib.models.pet_captioning.inference import PetCaptioningModel, create_captioner_crop, generate_caption
from EviGroundLib.models.tavr_vlm.inference import TavrPredictor, read_tavr_checkpoint
from EviGroundLib.models.tavr_vlm.phantom_signature import write_phantom_signature
from EviGroundLib.models.tavr_vlm.preprocessing import preprocess_inputs

MODELS = Path(__file__).parents[1] / "fixtures" / "models-format-1"
EXPECTED = json.loads((MODELS / "expected.json").read_text())
GRID = Grid.create_axis_aligned(np.array([[-32, -32, -32], [32, 32, 32]]), (2, 2, 2))
Z, Y, X = np.indices(GRID.shape)
SCAN = Volume((500 * np.sin(X / 3) * np.cos(Y / 4) + 10 * Z - 300).astype(np.int16), GRID)
write_phantom_signature(SCAN)
PET = Volume((X / 4).astype(np.float32), GRID)
LESION = Mask.from_array((X - 20) ** 2 + (Y - 16) ** 2 + (Z - 12) ** 2 < 25, GRID)


@pytest.fixture(autouse=True)
def recording_conditions(monkeypatch):
    """The outputs were recorded in float32 on the CPU, and the configs have paths relative to the fixtures."""
    monkeypatch.chdir(MODELS)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr("EviGroundLib.models.precision.supports_bfloat16", lambda device: False)
    monkeypatch.setattr("EviGroundLib.models.language_models.supports_bfloat16", lambda device: False)


@pytest.mark.parametrize("config", [CHEST, LOBES, NODULES], ids=lambda config: config.name)
def test_chest_network_gives_recorded_logits(config):
    image = torch.from_numpy(np.stack([SCAN.array / 1000, PET.array / 8])).float()[None]
    with torch.no_grad():
        logits = load_network(config, MODELS / "chest")(image)
    assert logits[0, :, 9, 14, 21].tolist() == pytest.approx(EXPECTED["chest"][config.name], abs=1e-4)


def test_chest_calibration_keeps_its_values():
    assert Calibration.load(MODELS / "chest") == Calibration(1.25, -0.5)


def test_pet_networks_give_recorded_locations_and_captions():
    model = PetCaptioningModel(MODELS / "pet")
    predictions = get_top_predictions(model.locate(SCAN, LESION))
    confidences = {prediction.location: prediction.confidence for prediction in predictions}
    assert confidences == pytest.approx(EXPECTED["pet"]["confidences"], abs=1e-4)
    assert model.caption(SCAN, PET, LESION, predictions) == EXPECTED["pet"]["full"]
    baseline = load_captioner(MODELS / "pet" / "cnn-lstm-captioner.safetensors")
    crop = create_captioner_crop(baseline.config.crop_spec, SCAN, PET, LESION)
    assert generate_caption(baseline, crop, predictions) == EXPECTED["pet"]["cnn-lstm"]


@pytest.mark.parametrize("name", ["verifier", "classifier"])
def test_grounder_gives_recorded_masks(name):
    sentences = ["A nodule in the left lower lobe.", "Right pleural effusion.", "Emphysema."]
    results = load_verifier(MODELS / name).ground(SCAN, sentences)
    for (mask, score), expected in zip(results, EXPECTED[name], strict=True):
        assert mask.voxel_count == pytest.approx(expected["voxel_count"], abs=2)
        assert score == pytest.approx(expected["score"], abs=1e-3)


def test_generator_gives_recorded_report():
    assert load_generator(MODELS / "generator").write(SCAN, lambda text: None) == EXPECTED["generator"]


@pytest.mark.parametrize("name", ["tavr", "tavr-table-only", "tavr-late-fusion"])
def test_tavr_model_gives_recorded_prediction(name):
    predictor = TavrPredictor(read_tavr_checkpoint(MODELS / name))
    clinical_values = dict(zip(predictor.config.clinical_columns, (80.0, 6.0, 9.0), strict=True))
    (output,) = predictor.predict_batch([preprocess_inputs(SCAN, None, predictor.config)], [clinical_values])
    expected = EXPECTED[name]
    assert output.risk == pytest.approx(expected["risk"], abs=1e-4)
    assert output.plan == {key: pytest.approx(value, abs=1e-4) for key, value in expected["plan"].items()}
    assert output.report == expected["report"]
    assert np.flatnonzero(output.support_mask).tolist() == expected["support"]


def test_load_models_gives_recorded_versions():
    models = load_models(*(MODELS / name for name in ("chest", "pet", "verifier", "generator", "tavr")))
    assert EXPECTED["versions"].items() <= models.versions.items()
    assert models.verifier and models.generator and models.aortic_root_model and models.lesion_model
