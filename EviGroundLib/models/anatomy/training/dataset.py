"""Reads the training data of the anatomy networks. `docs/anatomy.md` describes the files."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from EviGroundLib.datasets.case_file import CaseFile, find_case_directories, read_case_file
from EviGroundLib.devices import get_default_device
from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Array, Grid, Mask, Volume
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.imaging.io.volume_files import read_volume_file
from EviGroundLib.models.anatomy import spec
from EviGroundLib.models.anatomy.inference import compute_cavity_probability
from EviGroundLib.models.anatomy.lobes import create_fissure_grid
from EviGroundLib.models.anatomy.organs import predict_organs, resample_body
from EviGroundLib.models.anatomy.training import label_rules
from EviGroundLib.models.anatomy.training.fissure_samples import LungVolume
from EviGroundLib.models.anatomy.training.partial_labels import OrganVolume, create_atlas_volume
from EviGroundLib.models.anatomy.training.synthesis import LABEL_MAP_SPACING_MM, LabelMap
from EviGroundLib.models.layers.unet import UNet
from EviGroundLib.training.cases import compute_coverage

ATLAS_LABELS_FILE_NAME = "labels.nii.gz"
ATLAS_NAMES_FILE_NAME = "names.json"
ATLAS_CT_FILE_NAME = "ct.nii.gz"
_MAP_MARGIN_MM = 24


@dataclass(frozen=True)
class Atlases:
    """The fully labeled patients: those with a CT, and those whose CT is synthesized."""

    volumes: list[OrganVolume]
    label_maps: list[LabelMap]


def find_training_cases(directories: Sequence[Path], held_out: Collection[str]) -> list[CaseFile]:
    paths = [path for directory in directories for path in find_case_directories(directory)]
    cases = [read_case_file(path) for path in paths if path.name not in held_out]
    if not cases:
        raise InputError(f"No case (NAME/case.json) to train on is in {', '.join(map(str, directories))}.")
    return cases


def load_case(case: CaseFile, organ_network: UNet) -> tuple[OrganVolume, LungVolume]:
    """Return a case for the organ network and for the fissure network. `organ_network` finds its lungs."""
    scan = read_ct(case.ct)
    organ_map = predict_organs(organ_network, scan)
    if not organ_map.get_mask(spec.Structure.LUNGS).voxel_count:
        raise InputError(f"No lungs are in view in {case.ct}; hold out {case.name}.")
    parts_by_name: dict[str, list[Mask]] = {}
    for finding in case.findings:
        name = finding.name or finding.group
        if name in label_rules.MASK_NAMES:
            volume = read_volume_file(finding.mask).volume
            parts_by_name.setdefault(name, []).append(Mask.from_array(volume.array > 0, volume.grid))
    masks = {name: compute_coverage(parts, organ_map.hu.grid) > 0.5 for name, parts in parts_by_name.items()}
    is_lung = np.isin(organ_map.labels, (spec.Structure.LUNGS, spec.Structure.TRACHEA))
    allowed, heart = label_rules.create_partial_labels(organ_map.hu.array, is_lung, masks)
    if "effusion" not in case.complete_groups:
        allowed[organ_map.labels == spec.Structure.PLEURAL_EFFUSION] |= 1 << spec.Structure.PLEURAL_EFFUSION

    cavity = compute_cavity_probability(organ_map)
    grid = create_fissure_grid(cavity)
    lung_volume = LungVolume(
        hu=_to_tensor(scan.resample_linear(grid, spec.FISSURE_WINDOW_HU[1]).array.astype(np.int16)),
        outline=_to_tensor(cavity.resample_linear(grid).array.astype(np.float16)),
    )
    return OrganVolume(_to_tensor(organ_map.hu.array), _to_tensor(allowed), _to_tensor(heart)), lung_volume


def load_atlases(directory: Path, held_out: Collection[str]) -> Atlases:
    """Read each subdirectory of `directory` that has a TotalSegmentator label map."""
    atlases = Atlases(volumes=[], label_maps=[])
    paths = [path for path in sorted(directory.glob(f"*/{ATLAS_LABELS_FILE_NAME}")) if path.parent.name not in held_out]
    if not paths:
        raise InputError(f"--atlases must hold NAME/{ATLAS_LABELS_FILE_NAME}, but {directory} has none to train on.")
    for path in paths:
        labels = read_volume_file(path).volume
        class_names = _read_class_names(path.with_name(ATLAS_NAMES_FILE_NAME))
        ct_path = path.with_name(ATLAS_CT_FILE_NAME)
        if ct_path.exists():
            atlases.volumes.append(_create_atlas_volume(resample_body(read_ct(ct_path)), labels, class_names))
        else:
            atlases.label_maps.append(_create_label_map(labels, class_names))
    return atlases


def load_lobe_map(path: Path) -> Tensor:
    """Read a lobe map onto the fissure network's grid, cropped to the lungs."""
    labels = read_volume_file(path).volume
    lungs = Mask.from_array((labels.array > 0) & (labels.array <= spec.LOBE_COUNT), labels.grid)
    if not lungs.voxel_count:
        raise InputError(f"{path} must have lobe labels from 1 to {spec.LOBE_COUNT}, but has none.")
    grid = Grid.create_axis_aligned(lungs.cropped.grid.corners, (spec.FISSURE_SPACING_MM,) * 3, _MAP_MARGIN_MM)
    return _to_tensor(labels.resample_nearest(grid).array.astype(np.uint8))


def _read_class_names(path: Path) -> dict[int, str]:
    try:
        return {int(value): str(name) for value, name in json.loads(path.read_bytes()).items()}
    except (AttributeError, OSError, ValueError) as error:
        raise InputError(f'{path} must map label values to class names, as in {{"5": "liver"}}.') from error


def _create_atlas_volume(hu: Volume, labels: Volume, class_names: dict[int, str]) -> OrganVolume:
    array = labels.resample_nearest(hu.grid).array.astype(np.uint8)
    structures, _ = label_rules.convert_label_map(array, class_names, spec.ORGAN_SPACING_MM)
    return create_atlas_volume(_to_tensor(hu.array), _to_tensor(structures))


def _create_label_map(labels: Volume, class_names: dict[int, str]) -> LabelMap:
    grid = Grid.create_axis_aligned(labels.grid.corners, (LABEL_MAP_SPACING_MM,) * 3)
    array = labels.resample_nearest(grid).array.astype(np.uint8)
    structures, tissues = label_rules.convert_label_map(array, class_names, LABEL_MAP_SPACING_MM)
    distance_mm = label_rules.compute_envelope_distance(array, LABEL_MAP_SPACING_MM)
    return LabelMap(_to_tensor(structures), _to_tensor(tissues), _to_tensor(distance_mm))


def _to_tensor(array: Array) -> Tensor:
    return torch.from_numpy(array).to(get_default_device())
