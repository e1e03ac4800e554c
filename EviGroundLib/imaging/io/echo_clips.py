"""Reads an echocardiography clip from a DICOM cine or a video file."""

from pathlib import Path

import av
import numpy as np
import pydicom
from PIL import Image
from pydicom.misc import is_dicom
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import iter_pixels

from EviGroundLib.errors import InputError
from EviGroundLib.imaging.grid import Array


def read_echo_clip(path: Path, frame_count: int, size: int) -> Array:
    """Read `frame_count` evenly spaced frames, each `size` x `size` pixels of gray values from 0 to 1."""
    try:
        frames = _read_cine_frames(path, size) if is_dicom(path) else _read_video_frames(path, size)
    except (OSError, av.FFmpegError, AttributeError, IndexError, RuntimeError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a DICOM cine or a video: {error!s:.100}") from error
    if len(frames) < 2:
        raise InputError(f"{path} is a still picture; an echo clip is needed.")
    return np.stack([frames[index * len(frames) // frame_count] for index in range(frame_count)]).clip(0, 1)


def _read_cine_frames(path: Path, size: int) -> list[Array]:
    dataset = pydicom.dcmread(path)
    if dataset.Modality != "US":
        raise InputError(f"{path} has the modality {dataset.Modality}; an echo clip has US.")
    frames = []
    for pixels in iter_pixels(dataset):
        max_value = 2**dataset.BitsStored - 1
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            pixels = apply_color_lut(pixels, dataset)
            max_value = np.iinfo(pixels.dtype).max
        frame = _resize_to_gray_square(pixels / max_value, size)
        frames.append(1 - frame if dataset.PhotometricInterpretation == "MONOCHROME1" else frame)
    return frames


def _read_video_frames(path: Path, size: int) -> list[Array]:
    with path.open("rb") as file, av.open(file, "r") as video:
        return [_resize_to_gray_square(frame.to_ndarray(format="rgb24") / 255, size) for frame in video.decode(video=0)]


def _resize_to_gray_square(image: Array, size: int) -> Array:
    gray = image.mean(axis=2) if image.ndim == 3 else image
    return np.asarray(Image.fromarray(gray.astype(np.float32)).resize((size, size), Image.Resampling.BOX))
