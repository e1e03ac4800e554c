"""Loads the bundled chest models, or retrained ones."""

from pathlib import Path

from EviGroundLib.evidence.interfaces import AnatomySegmenter, LabeledDetector, Models
from EviGroundLib.models.anatomy.inference import AnatomyModel
from EviGroundLib.models.chest.calibration import Calibration
from EviGroundLib.models.chest.config import CHEST, LOBES, NODULES, REFINER
from EviGroundLib.models.chest.detector import ChestDetector
from EviGroundLib.models.chest.lobes import ShapeLobeSegmenter
from EviGroundLib.models.chest.refinement import load_click_segmenter
from EviGroundLib.models.chest.weights import find_weights_directory, get_weights_path, load_network
from EviGroundLib.models.layout import hash_weights
from EviGroundLib.resources import get_resource_path


def load_chest_detector(directory: Path | None = None) -> ChestDetector:
    """Load the detector in the model directory `directory`. For a network that it lacks, the bundled one is used."""
    return ChestDetector(
        chest_network=load_network(CHEST, find_weights_directory(CHEST, directory)),
        nodule_network=load_network(NODULES, find_weights_directory(NODULES, directory)),
        refiner=load_click_segmenter(directory),
        calibration=Calibration.load(directory or get_resource_path("Models")),
    )


def load_chest_models(directory: Path | None = None) -> Models:
    """Load the bundled models, or those that `eviground train` wrote to `directory`.

    A directory with a lobe network from `train lobes` uses it in place of the anatomy model.
    """
    detector = load_chest_detector(directory)
    versions = {
        config.name: hash_weights(get_weights_path(config, find_weights_directory(config, directory)))
        for config in (CHEST, NODULES, REFINER)
    }
    anatomy_segmenter: AnatomySegmenter
    if directory and get_weights_path(LOBES, directory).exists():
        anatomy_segmenter = ShapeLobeSegmenter(detector.chest_network, load_network(LOBES, directory))
        versions[LOBES.name] = hash_weights(get_weights_path(LOBES, directory))
    else:
        anatomy_segmenter = AnatomyModel(directory)
        versions |= anatomy_segmenter.versions
    return Models(
        anatomy_segmenter=anatomy_segmenter,
        detectors=(LabeledDetector(detector),),
        versions=versions,
        click_segmenter=detector.refiner,
    )
