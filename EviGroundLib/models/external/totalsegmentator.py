"""TotalSegmentator as an `AnatomySegmenter`, an `OrganModel` and a `Detector`."""

import json
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from totalsegmentator.libs import download_pretrained_weights
from totalsegmentator.map_tasks_config import TASK_ID_WEIGHTS_CONFIGS
from totalsegmentator.map_to_binary import class_map
from totalsegmentator.python_api import totalsegmentator

from EviGroundLib.core.candidates import Kind
from EviGroundLib.core.locations import Lobe
from EviGroundLib.errors import InputError
from EviGroundLib.evidence.interfaces import MIN_LOBE_ML, Anatomy, Detection, NoLungsError
from EviGroundLib.evidence.progress import tell
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.imaging.mask import components, split_labels
from EviGroundLib.models.anatomy.inference import AnatomyModel
from EviGroundLib.models.chest.instances import MIN_NODULE_ML, REGION_ML
from EviGroundLib.models.external.nifti import to_nifti
from EviGroundLib.models.external.totalsegmentator_classes import get_location_name, get_segment_id

# The five parts of the task `total`, its 3 mm and 6 mm versions, effusions and nodules.
_TASK_IDS = (291, 292, 293, 294, 295, 297, 298, 315, 913)
NETWORK_DIRECTORY_NAMES = {task_id: TASK_ID_WEIGHTS_CONFIGS[task_id]["foldername"] for task_id in _TASK_IDS}
_CLASS_BY_LOBE = {lobe: f"lung_{lobe.level}_lobe_{lobe.side}" for lobe in Lobe}
_LOBE_LABEL_MAP_SPACING_MM = (3, 3, 3)


@dataclass(frozen=True)
class _LesionTask:
    label: Kind
    task_name: str
    class_name: str
    min_volume_ml: float
    half_score_volume_ml: float


_LESION_TASKS = (
    _LesionTask(Kind.FOCAL, "lung_nodules", "lung_nodules", MIN_NODULE_ML, 2 * MIN_NODULE_ML),
    _LesionTask(Kind.EFFUSION, "pleural_pericard_effusion", "pleural_effusion", *REGION_ML[Kind.EFFUSION]),
)


def download_networks(weights_directory: Path) -> None:
    """Download each network into a staging directory first, since the package accepts a partial one as complete."""
    staging_directory = weights_directory / "unpacking"
    for task_id, name in NETWORK_DIRECTORY_NAMES.items():
        if not (weights_directory / name).exists():
            shutil.rmtree(staging_directory, ignore_errors=True)
            with _use_private_config(staging_directory):
                download_pretrained_weights(task_id)
            (staging_directory / name).rename(weights_directory / name)


def load_model(weights_directory: Path) -> "TotalSegmentatorModel":
    """Return the model. Raises `InputError` if a network is missing, which the package would download unasked."""
    for name in NETWORK_DIRECTORY_NAMES.values():
        if not (weights_directory / name).is_dir():
            raise InputError(f"{weights_directory / name} is missing; install totalsegmentator again.")
    return TotalSegmentatorModel(weights_directory)


class TotalSegmentatorModel:
    def __init__(self, weights_directory: Path) -> None:
        self._weights_directory = weights_directory

    def label(self, scan: Volume) -> Anatomy:
        """Segment the lobes and organs. The bundled network adds the segments for which there is no class."""
        tell(0.1, "TotalSegmentator: lobes and organs")
        organ_classes = [name for name in class_map["total"].values() if get_segment_id(name)]
        mask_by_class = self._segment(scan, "total", roi_subset=[*_CLASS_BY_LOBE.values(), *organ_classes])
        lobes = {lobe: mask_by_class.get(name, Mask.empty(scan.grid)) for lobe, name in _CLASS_BY_LOBE.items()}
        if max(mask.volume_ml for mask in lobes.values()) < MIN_LOBE_ML:
            raise NoLungsError
        grid = Grid.create_axis_aligned(scan.grid.corners, _LOBE_LABEL_MAP_SPACING_MM)
        labels = np.select([mask.resample_to(grid).within() for mask in lobes.values()], range(1, len(lobes) + 1))
        anatomy = Anatomy(
            lobes=lobes,
            territory=Volume(labels.astype(np.uint8), grid),
            segments=_merge_classes(mask_by_class, get_segment_id),
        )
        return AnatomyModel().add_missing_segments(scan, anatomy)

    def organs(self, scan: Volume) -> dict[str, Mask]:
        """Segment the organs at 3 mm, which is finer than a PET."""
        tell(0.1, "TotalSegmentator: organs")
        return _merge_classes(self._segment(scan, "total", fast=True), get_location_name)

    def detect(self, scan: Volume, anatomy: Anatomy) -> Iterator[Detection]:
        """Detect nodules and effusions. The package gives no confidence, so the score only grows with the volume."""
        for index, task in enumerate(_LESION_TASKS):
            tell(index / len(_LESION_TASKS), f"TotalSegmentator: {task.class_name.replace('_', ' ')}")
            mask = self._segment(scan, task.task_name).get(task.class_name)
            if mask is None:
                continue
            for component in components(mask.array, mask.cropped.grid):
                if component.volume_ml >= task.min_volume_ml:
                    score = component.volume_ml / (component.volume_ml + task.half_score_volume_ml)
                    yield Detection(kind=task.label, mask=component.resample_to(scan.grid), score=score)

    def _segment(self, scan: Volume, task_name: str, **options: Any) -> dict[str, Mask]:
        with _use_private_config(self._weights_directory):
            image = totalsegmentator(to_nifti(scan), task=task_name, ml=True, quiet=True, nr_thr_saving=1, **options)
        labels = Volume(np.asarray(image.dataobj, np.uint8).T, scan.grid)
        return {class_map[task_name][label]: mask for label, mask in split_labels(labels)}


def _merge_classes(mask_by_class: dict[str, Mask], get_group: Callable[[str], str | None]) -> dict[str, Mask]:
    """Return the union of the masks of each group. Classes without a group are dropped."""
    masks_by_group = defaultdict(list)
    for class_name, mask in mask_by_class.items():
        masks_by_group[get_group(class_name)].append(mask)
    return {group: Mask.union(masks) for group, masks in masks_by_group.items() if group}


@contextmanager
def _use_private_config(weights_directory: Path) -> Iterator[None]:
    """Turn usage statistics off. Each call has its own config file, because the package rewrites it without a lock."""
    with tempfile.TemporaryDirectory() as config_directory:
        config = {"send_usage_stats": False, "statistics_disclaimer_shown": True, "prediction_counter": 0}
        Path(config_directory, "config.json").write_text(json.dumps(config), encoding="utf-8")
        os.environ.update(TOTALSEG_HOME_DIR=config_directory, TOTALSEG_WEIGHTS_PATH=str(weights_directory))
        yield
