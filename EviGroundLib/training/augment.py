"""Random patches, smooth noise, and intensity augmentation."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from EviGroundLib.imaging import Array


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sample_affine(rng: Generator, scale: float, spin: float, tilt: float, flips: Sequence[int] = ()) -> Array:
    """Sample a 3 x 3 matrix over array axes.

    `spin` and `tilt` are the largest rotations, in degrees, within and out of the axial plane. Each axis in `flips`
    is flipped with probability 0.5.
    """
    rotation = Rotation.from_euler("xyz", rng.uniform(-1, 1, 3) * (spin, tilt, tilt), degrees=True).as_matrix()
    axis_scales = rng.uniform(0.9, 1.1, 3) * scale
    axis_scales[list(flips)] *= rng.choice([-1, 1], len(flips))
    return rotation * axis_scales


def resample_patch(
    channels: Tensor, center: Array, matrix: Array, shape: Sequence[int], padding: str = "border"
) -> Tensor:
    """Interpolate `channels` around the index `center`. `matrix` maps a step in the patch to a step in `channels`."""
    half_shape = (np.array(shape) - 1) / 2
    radius = np.abs(matrix) @ half_shape + 1
    start = np.clip(center - radius, 0, np.array(channels.shape[1:]) - 2).astype(int)
    stop = np.maximum(center + radius + 1, start + 2).astype(int)
    source = channels[(slice(None), *map(slice, start, stop))].float()
    source_half_shape = (np.array(source.shape[1:]) - 1) / 2
    offset = center - start - source_half_shape
    affine = np.column_stack([(matrix * half_shape)[:, ::-1], offset]) / source_half_shape[:, None]
    theta = torch.tensor(affine[::-1].copy(), dtype=torch.float32)[None]
    grid = functional.affine_grid(theta, [1, 1, *shape], align_corners=True)
    return functional.grid_sample(source[None], grid, padding_mode=padding, align_corners=True)[0]


def crop_patch(channels: Tensor, center: Array, shape: Sequence[int]) -> Tensor:
    """Crop `channels` around the index `center` without interpolation, replicating the border."""
    start = center.astype(int) - np.array(shape) // 2
    stop = start + shape
    cropped = channels[(slice(None), *map(slice, start.clip(0), stop))].float()
    padding = np.column_stack([-start, stop - channels.shape[1:]]).clip(0)[::-1]
    return functional.pad(cropped, padding.ravel().tolist(), "replicate")


def sample_white_noise(rng: Generator, shape: Sequence[int]) -> Tensor:
    return torch.from_numpy(rng.standard_normal(tuple(shape), np.float32))


def sample_smooth_noise(rng: Generator, shape: Sequence[int], wavelength: float) -> Tensor:
    """Sample noise with a standard deviation of about 1 that varies over `wavelength` voxels."""
    coarse_shape = [int(length / wavelength) + 2 for length in shape]
    return 1.7 * resize_image(sample_white_noise(rng, coarse_shape), shape)


def resize_image(image: Tensor, shape: Sequence[int]) -> Tensor:
    return functional.interpolate(image[None, None], tuple(shape), mode="trilinear")[0, 0]


def get_axis_offsets(shape: Sequence[int], center: Sequence[float] | Array) -> list[Tensor]:
    """Return the signed distance of each voxel from `center` along each axis, shaped for broadcasting."""
    view_shapes = ((-1, 1, 1), (1, -1, 1), (1, 1, -1))
    return [(torch.arange(shape[axis]) - float(center[axis])).view(view_shapes[axis]) for axis in range(3)]


def blur_image(image: Tensor, axes: Sequence[int] = (0, 1, 2)) -> Tensor:
    """Filter with the kernel (1, 2, 1) / 4 along each of `axes`."""
    for axis in axes:
        length = image.shape[axis]
        padded = torch.cat([image.narrow(axis, 0, 1), image, image.narrow(axis, length - 1, 1)], axis)
        image = image / 2 + (padded.narrow(axis, 0, length) + padded.narrow(axis, 2, length)) / 4
    return image


def sample_voxel(rng: Generator, where: Tensor) -> Array | None:
    """Return the index of a random true voxel, or None if there is none."""
    flat_indices = np.flatnonzero(where.numpy())
    if not len(flat_indices):
        return None
    return np.array(np.unravel_index(rng.choice(flat_indices), where.shape))


def augment_intensity(rng: Generator, hu: Tensor, noise_hu: float) -> Tensor:
    """Simulate another scanner: slice thickness, kernel, noise of up to `noise_hu`, contrast and calibration."""
    if rng.random() < 0.25:
        hu = hu.lerp(blur_image(hu, [0]), rng.uniform(0.3, 1))
    hu = hu + rng.uniform(-0.5, 1.5) * (hu - blur_image(hu, [1, 2]))
    noise = sample_white_noise(rng, hu.shape)
    hu = hu + noise_hu * rng.random() ** 2 * (noise if rng.random() < 0.5 else 2 * blur_image(noise, [1, 2]))
    return hu + (hu - 30).clamp(min=0) * rng.uniform(-0.3, 0.5) + rng.normal(0, 10)
