"""Random spatial and intensity transforms of 3D tensors, in (z, y, x) order, on any device."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def sample_field(shape: Sequence[int], cell_size: float, device: torch.device, channel_count: int = 1) -> Tensor:
    """Return smooth noise of shape (channel_count, *shape) with unit deviation and cells of `cell_size` voxels."""
    coarse_shape = [math.ceil(length / cell_size) + 1 for length in shape]
    noise = 1.6 * torch.randn(1, channel_count, *coarse_shape, device=device)
    # An intermediate resolution rounds the kinks of linear interpolation.
    noise = functional.interpolate(noise, scale_factor=2, mode="trilinear")
    return functional.interpolate(noise, size=tuple(shape), mode="trilinear", align_corners=True)[0]


@cache
def _get_blur_matrix(length: int, sigma: float, device: torch.device) -> Tensor:
    positions = torch.arange(length, device=device)
    return (-0.5 * ((positions[:, None] - positions) / sigma) ** 2).softmax(dim=1)


def blur(volume: Tensor, sigma: float, axes: Sequence[int] = (-3, -2, -1)) -> Tensor:
    """Apply a Gaussian filter of `sigma` voxels, rounded to 0.1, along `axes`."""
    volume = volume.float()
    for axis in axes:
        matrix = _get_blur_matrix(volume.shape[axis], max(round(sigma, 1), 0.1), volume.device)
        volume = (volume.movedim(axis, -1) @ matrix.T).movedim(-1, axis)
    return volume


@cache
def get_centered_coordinates(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Return each voxel's offset from the center of a volume, with shape (*shape, 3)."""
    axes = [torch.arange(length, device=device) - float(length // 2) for length in shape]
    return torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1)


def to_device(values: object, device: torch.device) -> Tensor:
    """Copy a small array to `device` as float32 without waiting for queued work."""
    return torch.from_numpy(np.array(values, np.float32)).to(device, non_blocking=True)


def apply_random_affine(rng: Generator, offsets: Tensor, max_log_scale: float, rotation_degrees: float) -> Tensor:
    """Rotate and scale `offsets`. They are never mirrored, because the anatomy is asymmetric."""
    angles = rng.normal(0, rotation_degrees, 3) * (1, 0.6, 0.6)
    scales = np.exp(rng.uniform(-max_log_scale, max_log_scale) + rng.uniform(-max_log_scale, max_log_scale, 3))
    matrix = to_device(Rotation.from_rotvec(angles, degrees=True).as_matrix() * scales, offsets.device)
    return offsets[..., :1] * matrix[:, 0] + offsets[..., 1:2] * matrix[:, 1] + offsets[..., 2:] * matrix[:, 2]


def apply_random_warp(coordinates: Tensor, cell_size: float, amplitude: float) -> Tensor:
    """Displace `coordinates` by a smooth random field with a deviation of about `amplitude` voxels."""
    return coordinates + amplitude * sample_field(coordinates.shape[:3], cell_size, coordinates.device, 3).movedim(
        0, -1
    )


def sample_linear(channels: Tensor, coordinates: Tensor, padding_mode: str = "zeros") -> Tensor:
    """Interpolate a tensor of shape (channels, z, y, x) at voxel `coordinates`."""
    size = to_device(channels.shape[1:], channels.device)
    grid = ((2 * coordinates + 1) / size - 1).flip(-1)
    return functional.grid_sample(channels[None].float(), grid[None], padding_mode=padding_mode, align_corners=False)[0]


def get_nearest_indices(shape: Sequence[int], coordinates: Tensor) -> tuple[Tensor, Tensor]:
    """Return the flat index of the voxel nearest to each coordinate, and whether the coordinate is inside `shape`."""
    rounded = coordinates.round()
    clamped = rounded.clamp(min=0).minimum(to_device(shape, coordinates.device) - 1)
    z, y, x = clamped.long().unbind(-1)
    return (z * shape[1] + y) * shape[2] + x, (rounded == clamped).all(-1)


def simulate_thick_slices(hu: Tensor, thickness: float) -> Tensor:
    """Return `hu` as if it had been reconstructed in slices of `thickness` voxels and interpolated."""
    slice_count = max(round(hu.shape[0] / thickness), 1)
    smoothed = blur(hu, 0.25 * thickness, axes=(0,))[None, None]
    slices = functional.interpolate(smoothed, size=(slice_count, *hu.shape[1:]), mode="trilinear")
    return functional.interpolate(slices, size=tuple(hu.shape), mode="trilinear")[0, 0]


def simulate_reconstruction(rng: Generator, hu: Tensor, max_thickness: float, max_noise_hu: float) -> Tensor:
    """Vary the sharpness, noise, slice thickness (in voxels) and calibration of `hu`."""
    hu = hu.lerp(blur(hu, 0.7), rng.uniform(-0.7, 0.7))
    hu = hu + max_noise_hu * rng.random() ** 2 * torch.randn_like(hu)
    if rng.random() < 0.3:
        hu = simulate_thick_slices(hu, rng.uniform(1.3, max_thickness))
    return hu * rng.uniform(0.97, 1.03) + rng.normal(0, 8)
