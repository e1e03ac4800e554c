from pathlib import Path

import pytest

from EviGroundLib import InputError
from EviGroundLib.core.candidates import CHEST_LABELS
from EviGroundLib.evidence.outside import Card, Role
from EviGroundLib.models import loading, selection
from EviGroundLib.models.loading import load_models
from EviGroundLib.models.selection import assign_roles, select_model

MODELS = Path(__file__).parents[1] / "fixtures" / "models-format-1"
LABELS_BY_DETECTOR = {"nodules": ("focal",), "plaques": ("plaque",), "masses": ("focal", "opacity")}


@pytest.fixture(autouse=True)
def detector_plugins(monkeypatch):
    """Three detectors, each of which loads as its own name."""
    cards = {
        name: Card(name, "", "1", "MIT", (Role.LESIONS,), "", kinds=labels)
        for name, labels in LABELS_BY_DETECTOR.items()
    }
    monkeypatch.setattr(selection, "list_model_names", lambda: list(cards))
    monkeypatch.setattr(selection, "get_card", cards.__getitem__)
    monkeypatch.setattr(loading, "open_model", lambda card: card.name)


def test_load_models_combines_detectors_by_label():
    models = load_models("nodules", "plaques", pet=False)
    nodules, plaques, *bundled_detectors = models.detectors
    assert (nodules.detector, nodules.labels) == ("nodules", ("focal",))
    assert (plaques.detector, plaques.labels) == ("plaques", ("plaque",))
    bundled_labels = {label for detector in bundled_detectors for label in detector.labels}
    assert bundled_labels >= set(CHEST_LABELS) - {"focal"}
    assert "focal" not in bundled_labels
    assert {"nodules", "plaques", "chest"} <= models.versions.keys()


def test_assign_roles_refuses_two_detectors_of_one_label():
    with pytest.raises(InputError, match="Both nodules and masses are a model for the focal lesions"):
        assign_roles(["nodules", "plaques", "masses"])


def test_select_model_replaces_only_conflicting_models():
    verifier = str(MODELS / "verifier")
    assert select_model(["nodules", "plaques", verifier], "masses") == ("plaques", verifier, "masses")


@pytest.mark.parametrize(
    ("directory", "message"),
    [
        (MODELS / "classifier", "only 'eviground evaluate' can run"),
        (MODELS / "language_model", "not from 'eviground train'"),
        (MODELS, "holds no model"),
        (MODELS / "absent", "neither a directory"),
    ],
)
def test_load_models_refuses_unusable_directory(directory, message):
    with pytest.raises(InputError, match=message):
        load_models(directory)
