"""The images of requests and results, as files in the directory of a worker session."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from EviGroundLib.core.locations import Lobe, Side
from EviGroundLib.evidence.interfaces import Anatomy, Detection
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.imaging.io.segments import read_segments, write_segments
from EviGroundLib.imaging.io.volume_files import read_volume_file, write_volume_file
from EviGroundLib.imaging.mask import Segment

FIGURE_FILE_NAME = "figure.pickle"
_LESION_MARGIN_VOXELS = 4


def write_volume(volume: Volume, directory: Path, name: str = "scan") -> None:
    write_volume_file(volume, directory / f"{name}.nrrd", compress=False)


def read_volume(directory: Path, name: str = "scan") -> Volume:
    return read_volume_file(directory / f"{name}.nrrd").volume


def write_masks(masks: Iterable[Mask], grid: Grid, directory: Path, name: str = "masks") -> None:
    segments = [Segment(str(index), str(index), mask.resample_to(grid)) for index, mask in enumerate(masks)]
    if segments:
        write_segments(segments, grid, directory / f"{name}.seg.nrrd")


def read_masks(grid: Grid, directory: Path, name: str = "masks") -> list[Mask]:
    path = directory / f"{name}.seg.nrrd"
    return [segment.mask for segment in read_segments(path, grid)] if path.exists() else []


def write_anatomy(anatomy: Anatomy, grid: Grid, directory: Path) -> None:
    write_masks((anatomy.lobes[lobe] for lobe in Lobe), grid, directory, "lobes")
    write_masks(anatomy.segments.values(), grid, directory, "segments")
    write_masks(anatomy.auxiliary_masks.values(), grid, directory, "auxiliary")
    write_volume(anatomy.territory, directory, "lobe_label_map")
    header = {
        "segment_ids": list(anatomy.segments),
        "auxiliary_ids": list(anatomy.auxiliary_masks),
        "fissure_uncertainty_mm": dict(anatomy.fissure_uncertainty_mm),
    }
    (directory / "anatomy.json").write_text(json.dumps(header, default=float), encoding="utf-8")


def read_anatomy(grid: Grid, directory: Path) -> Anatomy:
    header = json.loads((directory / "anatomy.json").read_bytes())
    return Anatomy(
        lobes=dict(zip(Lobe, read_masks(grid, directory, "lobes"), strict=True)),
        territory=read_volume(directory, "lobe_label_map"),
        segments=dict(zip(header["segment_ids"], read_masks(grid, directory, "segments"), strict=True)),
        fissure_uncertainty_mm={Side(side): value for side, value in header["fissure_uncertainty_mm"].items()},
        auxiliary_masks=dict(zip(header["auxiliary_ids"], read_masks(grid, directory, "auxiliary"), strict=True)),
    )


def write_detections(detections: list[Detection], grid: Grid, directory: Path) -> None:
    write_masks((detection.mask for detection in detections), grid, directory, "detections")
    rows = [{key: value for key, value in vars(detection).items() if key != "mask"} for detection in detections]
    (directory / "detections.json").write_text(json.dumps(rows, default=float), encoding="utf-8")


def read_detections(grid: Grid, directory: Path) -> list[Detection]:
    rows = json.loads((directory / "detections.json").read_bytes())
    masks = read_masks(grid, directory, "detections")
    return [Detection(mask=mask, **row) for row, mask in zip(rows, masks, strict=True)]


def write_lesion_mask(mask: Mask, directory: Path) -> None:
    """Write one mask on a grid of its own, cropped to the mask and a margin."""
    box = mask.get_padded_box(_LESION_MARGIN_VOXELS)
    write_volume(Volume(mask.within(box).astype(np.uint8), mask.grid.crop(box)), directory, "lesion")


def read_lesion_mask(directory: Path) -> Mask:
    volume = read_volume(directory, "lesion")
    return Mask.from_array(volume.array > 0, volume.grid)
