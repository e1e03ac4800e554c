"""The bundled anatomy model, behind the `AnatomySegmenter` protocol."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage, special

from EviGroundLib.core.locations import Lobe
from EviGroundLib.evidence.interfaces import Anatomy, NoLungsError
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.imaging.mask import split_labels
from EviGroundLib.models.anatomy import weights
from EviGroundLib.models.anatomy.lobes import predict_lobes
from EviGroundLib.models.anatomy.organs import OrganMap, predict_organs
from EviGroundLib.models.anatomy.spec import Structure
from EviGroundLib.models.layout import hash_weights
from EviGroundLib.resources import get_resource_path

MIN_LUNG_ML = 150
MIN_LUNG_HU = -970  # even emphysematous lungs are denser than the air between two thighs
MIN_SEGMENT_ML = 0.5

SEGMENT_STRUCTURES = (
    Structure.TRACHEA,
    Structure.ASCENDING_AORTA,
    Structure.AORTIC_ARCH,
    Structure.DESCENDING_AORTA,
    Structure.PULMONARY_TRUNK,
    Structure.ESOPHAGUS,
    Structure.SPINAL_CORD,
    Structure.SPINE,
    Structure.STERNUM,
    Structure.LIVER,
    Structure.SPLEEN,
    Structure.THYROID,
)
PAIRED_SEGMENT_PREFIXES = {Structure.RIBS: "ribs", Structure.KIDNEYS: "kidney"}
AUXILIARY_STRUCTURES = (
    Structure.ABDOMINAL_AORTA,
    Structure.PULMONARY_ARTERIES,
    Structure.SUPERIOR_VENA_CAVA,
    Structure.STOMACH,
    Structure.GALLBLADDER,
    Structure.CLAVICLES,
    Structure.SCAPULAE,
    Structure.PNEUMOTHORAX,
)


class AnatomyModel:
    """Segments the lobes, the organs and the bones of a chest CT.

    Args:
        directory: The output of `eviground train anatomy`. The bundled weights stand in for any network that it lacks.
    """

    def __init__(self, directory: Path | None = None) -> None:
        directories = {
            network: directory if directory and network.get_path(directory).exists() else get_resource_path("Models")
            for network in weights.NETWORKS
        }
        self.versions = {
            network.name: hash_weights(network.get_path(source)) for network, source in directories.items()
        }
        self._networks = {network: network.load(source) for network, source in directories.items()}

    def label(self, scan: Volume) -> Anatomy:
        """Return the anatomy of `scan`. Raises `NoLungsError` if it shows no lungs."""
        organ_map = predict_organs(self._networks[weights.ORGANS], scan)
        lungs = organ_map.get_mask(Structure.LUNGS)
        if lungs.volume_ml < MIN_LUNG_ML or np.median(lungs.get_values(organ_map.hu)) < MIN_LUNG_HU:
            raise NoLungsError
        cavity = compute_cavity_probability(organ_map)
        spine = organ_map.get_mask(Structure.SPINE)
        lobe_map = predict_lobes(self._networks[weights.FISSURES], self._networks[weights.LOBES], scan, cavity, spine)
        return Anatomy(
            lobes=_cut_into_lobes(organ_map.resample_mask(lungs, scan.grid), lobe_map.labels),
            territory=Volume(lobe_map.labels.array * (lobe_map.cavity.array > 0.5), lobe_map.labels.grid),
            segments=_create_segments(organ_map, scan.grid),
            fissure_uncertainty_mm=lobe_map.uncertainty_mm,
            auxiliary_masks=_create_auxiliary_masks(organ_map),
        )

    def add_missing_segments(self, scan: Volume, anatomy: Anatomy) -> Anatomy:
        """Return another model's `anatomy`, completed with the segments that it lacks."""
        organ_map = predict_organs(self._networks[weights.ORGANS], scan)
        return replace(
            anatomy,
            segments={**_create_segments(organ_map, scan.grid), **anatomy.segments},
            auxiliary_masks=_create_auxiliary_masks(organ_map),
        )


def compute_cavity_probability(organ_map: OrganMap) -> Volume:
    """Return the probability of lung or pleural space, cropped to where it is high."""
    parts = (Structure.LUNGS, Structure.PLEURAL_EFFUSION, Structure.PNEUMOTHORAX)
    cavity = Mask.union([organ_map.get_mask(structure) for structure in parts])
    box = cavity.get_padded_box(1)
    is_cavity = cavity.within(box)
    # Between two parts of the cavity the margin is small although the cavity is certain.
    is_border = ndimage.maximum_filter(is_cavity, 3) & ~ndimage.minimum_filter(is_cavity, 3)
    probability = np.where(is_border, special.expit(organ_map.get_signed_margins(cavity).array), is_cavity)
    return Volume(probability.astype(np.float32), cavity.grid.crop(box))


def _cut_into_lobes(lungs: Mask, lobe_labels: Volume) -> dict[Lobe, Mask]:
    grid = lungs.cropped.grid
    parts = dict(split_labels(Volume(lobe_labels.resample_nearest(grid).array * lungs.array, grid)))
    return {
        lobe: parts.get(label, Mask.empty(grid)).resample_to(lungs.grid) for label, lobe in enumerate(Lobe, start=1)
    }


def _create_segments(organ_map: OrganMap, grid: Grid) -> dict[str, Mask]:
    coarse_masks = {structure.name.lower(): organ_map.get_mask(structure) for structure in SEGMENT_STRUCTURES}
    is_left = _find_left_side(organ_map)
    for structure, prefix in PAIRED_SEGMENT_PREFIXES.items():
        is_structure = organ_map.labels == structure
        coarse_masks[f"{prefix}_left"] = Mask.from_array(is_structure & is_left, organ_map.hu.grid)
        coarse_masks[f"{prefix}_right"] = Mask.from_array(is_structure & ~is_left, organ_map.hu.grid)
    segments = {segment_id: organ_map.resample_mask(mask, grid) for segment_id, mask in coarse_masks.items()}
    segments["heart"] = organ_map.resample_heart(grid)
    return {segment_id: mask for segment_id, mask in segments.items() if mask.volume_ml >= MIN_SEGMENT_ML}


def _create_auxiliary_masks(organ_map: OrganMap) -> dict[str, Mask]:
    return {structure.name.lower(): organ_map.get_mask(structure) for structure in AUXILIARY_STRUCTURES}


def _find_left_side(organ_map: OrganMap) -> np.ndarray:
    """Return which voxels lie to the patient's left of the spine, in an array that broadcasts to the map's shape."""
    depth, _, width = organ_map.labels.shape
    counts = (organ_map.labels == Structure.SPINE).sum(axis=1)
    levels = np.flatnonzero(counts.any(axis=1))
    columns = np.arange(width)
    midline = np.full(depth, width / 2)
    if len(levels):
        midline = np.interp(np.arange(depth), levels, (counts @ columns)[levels] / counts.sum(axis=1)[levels])
    return np.asarray(columns > ndimage.median_filter(midline, 9, mode="nearest")[:, None, None])
