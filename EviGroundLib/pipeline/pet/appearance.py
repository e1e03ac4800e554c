"""The appearance of a PET lesion on the CT, in the vocabulary of findings."""

import numpy as np
from scipy import ndimage

from EviGroundLib.core.candidates import UptakeCandidate
from EviGroundLib.core.measurements import Density
from EviGroundLib.core.thresholds import MIN_MASS_DIAMETER_MM, SOLID_HU
from EviGroundLib.imaging import Mask, Volume
from EviGroundLib.language.locations import get_leaf_locations, get_location_hierarchy, get_location_tissue

UNSPECIFIC_FINDING = "focus of uptake"
SHELL_THICKNESS_MM = 6
MIN_FRACTION_IN_CT = 0.5
_GROUND_GLASS_HU = -650
_TISSUES_WITHOUT_MASSES = ("normal", "wall")


def measure_density(ct: Volume, pet_mask: Mask) -> Density | None:
    """Measure the attenuation in and around a lesion. None if most of it lies outside the CT."""
    mask = pet_mask.resample_to(ct.grid)
    if mask.volume_ml < MIN_FRACTION_IN_CT * pet_mask.volume_ml:
        return None
    shell_voxels = np.ceil(SHELL_THICKNESS_MM / ct.grid.spacing).astype(int)
    box = mask.get_padded_box(shell_voxels.max())
    inside = mask.within(box)
    hu = ct.array[box]
    shell = ndimage.maximum_filter(inside, 2 * shell_voxels + 1) & ~inside
    median_hu, percentile_90_hu = np.percentile(hu[inside], [50, 90])
    return Density(
        median_hu=float(median_hu),
        percentile_90_hu=float(percentile_90_hu),
        background_hu=float(np.median(hu[shell]) if shell.any() else median_hu),
    )


def classify_appearance(lesion: UptakeCandidate) -> str:
    """Name the CT finding. Anything more specific than a focus needs an attenuation that leaves little doubt."""
    density = lesion.density
    if density is None or lesion.location is None:
        return UNSPECIFIC_FINDING
    tissue = get_location_tissue(lesion.location)
    is_large = lesion.uptake.long_axis_mm > MIN_MASS_DIAMETER_MM
    if tissue == "lung":
        return _classify_lung_lesion(density, is_large)
    if tissue == "bone":
        return _classify_bone_lesion(density, lesion.location)
    if tissue == "organ":
        return "hypodense lesion" if -30 < density.median_hu < density.background_hu - 20 else UNSPECIFIC_FINDING
    if not 0 < density.median_hu < 150 or tissue in _TISSUES_WITHOUT_MASSES:
        return UNSPECIFIC_FINDING
    if tissue in ("node", "pleura") and not is_large:
        return "lymph node" if tissue == "node" else "pleural thickening"
    tissues = {get_leaf_locations()[name].tissue for name in get_location_hierarchy()[lesion.location]}
    if is_large and tissues.isdisjoint(_TISSUES_WITHOUT_MASSES):
        return "mass"
    return "soft-tissue lesion" if tissue else UNSPECIFIC_FINDING


def _classify_lung_lesion(density: Density, is_large: bool) -> str:
    if density.percentile_90_hu > SOLID_HU:
        return "mass" if is_large and density.median_hu > SOLID_HU else "nodule"
    return "ground-glass opacity" if density.median_hu > _GROUND_GLASS_HU else UNSPECIFIC_FINDING


def _classify_bone_lesion(density: Density, location: str) -> str:
    """A rib or a shaft is mostly cortex around fatty marrow, so only in the spine can a lesion be called lytic."""
    is_cancellous = get_location_hierarchy()[location] <= get_location_hierarchy()["spine"]
    sclerotic_hu = 450 if is_cancellous else 1300
    if density.median_hu > max(sclerotic_hu, density.background_hu + 200):
        return "sclerotic lesion"
    if is_cancellous and density.median_hu < min(70, density.background_hu - 80):
        return "lytic lesion"
    return UNSPECIFIC_FINDING
