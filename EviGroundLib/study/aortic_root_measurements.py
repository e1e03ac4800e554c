"""Measures the structures of an aortic root on reference masks that are named for them."""

from collections.abc import Mapping, Sequence

from EviGroundLib.core.claims import AorticRootStructure, Quantity
from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Mask
from EviGroundLib.imaging.aortic_root import measure_annulus, measure_calcium_mm3, measure_ostium_height_mm
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.language.entities import parse_structure_name


def get_structure_masks(references: Sequence[Segment]) -> dict[AorticRootStructure, Mask]:
    """Return the union of the nonempty references that are named for each structure."""
    masks_by_structure: dict[AorticRootStructure | None, list[Mask]] = {}
    for reference in references:
        if reference.mask.voxel_count:
            masks_by_structure.setdefault(parse_structure_name(reference.name), []).append(reference.mask)
    return {own: Mask.union(masks_by_structure[own]) for own in AorticRootStructure if own in masks_by_structure}


def require_structure_masks(references: Sequence[Segment]) -> dict[AorticRootStructure, Mask]:
    """Return `get_structure_masks(references)`, or raise `InputError` if it is empty."""
    masks = get_structure_masks(references)
    if not masks:
        names = ", ".join(AorticRootStructure)
        raise InputError(f"No mask is named for a region and holds any voxel; the regions are {names}.")
    return masks


def measure_structure(
    structure: AorticRootStructure, masks: Mapping[AorticRootStructure, Mask], calcium: Mask | None
) -> dict[Quantity, float]:
    """Return the measurements of one structure.

    Args:
        structure: What to measure.
        masks: The mask of each structure. A coronary height also needs that of the annulus.
        calcium: All the calcium of the scan, or None if it was not segmented.

    Raises:
        InputError: A mask that is needed is missing or unfit.
    """
    for required in [structure] if structure.is_calcium else [structure, AorticRootStructure.ANNULUS]:
        if required not in masks:
            raise InputError(f"There is no mask of the {required.phrase} to measure with.")
    if structure.is_calcium:
        if calcium is None:
            raise InputError("Calcium is measured only in an analysis of the aortic root.")
        return {Quantity.VOLUME: measure_calcium_mm3(calcium, masks[structure])}
    annulus = measure_annulus(masks[AorticRootStructure.ANNULUS])
    if structure is not AorticRootStructure.ANNULUS:
        return {Quantity.HEIGHT: measure_ostium_height_mm(masks[structure], annulus)}
    return {
        Quantity.DIAMETER: annulus.diameter_mm,
        Quantity.LONG_AXIS: annulus.long_mm,
        Quantity.SHORT_AXIS: annulus.short_mm,
        Quantity.PERIMETER: annulus.perimeter_mm,
        Quantity.AREA: annulus.area_mm2,
    }
