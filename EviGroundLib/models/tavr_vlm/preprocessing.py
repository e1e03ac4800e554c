"""The input arrays of TAVR-VLM, and the conversion between its visual tokens and the scan's voxels."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from EviGroundLib.core.claims import AorticRootStructure
from EviGroundLib.datasets.tavr_cohort import TavrCase
from EviGroundLib.errors import InputError
from EviGroundLib.imaging import AIR_HU, Array, Grid, Mask, Volume
from EviGroundLib.imaging.aortic_root import get_voxel_centers_lps
from EviGroundLib.imaging.io.echo_clips import read_echo_clip
from EviGroundLib.imaging.io.segments import read_segments
from EviGroundLib.models.tavr_vlm.config import TavrConfig
from EviGroundLib.models.tavr_vlm.phantom_signature import is_phantom
from EviGroundLib.study.aortic_root_measurements import require_structure_masks

type TavrInputs = dict[str, Array]
"""The arrays "ct", "clip" and "is_phantom", and for a cohort's case also "regions"."""

STRUCTURES = tuple(AorticRootStructure)


def preprocess_inputs(scan: Volume, echo_path: Path | None, config: TavrConfig) -> TavrInputs:
    """Resample the center of `scan` and the echo clip. A missing clip is all NaN."""
    if echo_path is None:
        clip = np.full((config.frame_count, config.frame_size, config.frame_size), np.nan)
    elif config.uses_echo:
        clip = read_echo_clip(echo_path, config.frame_count, config.frame_size)
    else:
        raise InputError(f"The model was trained without echo clips, so it cannot use {echo_path}.")
    ct = scan.resample_linear(_create_centered_grid(scan.grid, config.shape, config.spacing_mm), AIR_HU).array
    return {"ct": ct.astype(np.int16), "clip": clip.astype(np.float16), "is_phantom": np.array([is_phantom(scan)])}


def preprocess_case(case: TavrCase, config: TavrConfig) -> TavrInputs:
    """Read a cohort's case, with its reference regions."""
    try:
        scan = case.read_scan()
        segments = [segment for path in case.masks for segment in read_segments(path, scan)]
        masks = require_structure_masks(segments) if case.masks else {}
        return preprocess_inputs(scan, case.echo, config) | {"regions": _encode_regions(masks, scan.grid, config)}
    except InputError as error:
        raise InputError(f"Patient {case.patient}: {error}") from error


def get_preprocessing_parameters(config: TavrConfig) -> tuple[object, ...]:
    """Return the values that preprocessing depends on. Models that agree in them can share inputs."""
    return config.shape, config.spacing_mm, config.frame_count, config.frame_size, config.uses_echo


def encode_clinical_values(values: Mapping[str, float], config: TavrConfig) -> Array:
    """Return the model's table columns, with NaN for each missing value."""
    return np.array([values.get(column, np.nan) for column in config.clinical_columns], np.float32)


def compute_reference_masks(regions: Array, config: TavrConfig, shift: Array | int = 0) -> Array:
    """Return a mask over the visual tokens for each structure, after translating the scan by `shift` voxels."""
    structure_indices = regions[:, 0]
    voxel_indices = (regions[:, 1:4] + shift).clip(0, np.array(config.shape) - 1)
    token_indices = voxel_indices // config.patch_size
    voxel_counts = np.zeros((len(STRUCTURES), *config.token_grid_shape))
    np.add.at(voxel_counts, (structure_indices, *token_indices.T), regions[:, 4])
    return threshold_at_half_maximum(voxel_counts.reshape(len(STRUCTURES), -1))


def threshold_at_half_maximum(maps: Array) -> Array:
    """Select the tokens with at least half of each map's maximum. Attention maps and references use the same rule."""
    return (maps > 0) & (maps >= maps.max(axis=-1, keepdims=True) / 2)


def resample_token_mask(token_mask: Array, scan_grid: Grid, config: TavrConfig) -> Mask:
    """Convert a mask over the visual tokens to a mask on `scan_grid`."""
    token_grid = _create_centered_grid(scan_grid, config.token_grid_shape, config.spacing_mm * config.patch_size)
    return Mask.from_array(token_mask.reshape(token_grid.shape), token_grid).resample_to(scan_grid)


def _create_centered_grid(scan_grid: Grid, shape: tuple[int, ...], spacing_mm: float) -> Grid:
    half_extent_mm = np.array(shape[::-1]) * spacing_mm / 2
    corners = scan_grid.corners.mean(axis=0) + np.array([-half_extent_mm, half_extent_mm])
    return Grid.create_axis_aligned(corners, (spacing_mm,) * 3)


def _encode_regions(masks: Mapping[AorticRootStructure, Mask], scan_grid: Grid, config: TavrConfig) -> Array:
    """Return sparse rows: a structure's index, an input voxel's three indices, and its count of the mask's voxels."""
    input_grid = _create_centered_grid(scan_grid, config.shape, config.spacing_mm)
    rows = [np.zeros((0, 5), int)]
    for structure, mask in masks.items():
        indices = input_grid.points_to_array(get_voxel_centers_lps(mask)).round().astype(int)
        is_inside = ((indices >= 0) & (indices < input_grid.shape)).all(axis=1)
        if is_inside.sum() < mask.voxel_count / 2:
            raise InputError(f"The {structure.phrase} is outside the model's field; crop the CT around the root.")
        unique_indices, counts = np.unique(indices[is_inside], axis=0, return_counts=True)
        rows.append(np.column_stack([np.full(len(counts), STRUCTURES.index(structure)), unique_indices, counts]))
    return np.concatenate(rows).astype(np.int32)
