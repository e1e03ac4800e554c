"""The files that belong together in the layouts of autoPET."""

from dataclasses import dataclass
from pathlib import Path

_NNUNET_CT_SUFFIX = "_0000.nii.gz"


@dataclass(frozen=True)
class PetFiles:
    ct: Path
    pet: Path | None = None
    lesions: Path | None = None


def find_companion_files(ct: Path, pet: Path | None = None, lesions: Path | None = None) -> PetFiles:
    """Fill in `pet` and `lesions` if `ct` is a study directory of autoPET I or II, or a CT of autoPET III."""
    if (ct / "SUV.nii.gz").is_file():
        default_pet = ct / "SUV.nii.gz"
        default_lesions = ct / "SEG.nii.gz"
        ct = ct / "CT.nii.gz" if (ct / "CT.nii.gz").is_file() else ct / "CTres.nii.gz"
    elif ct.parent.name.startswith("images") and ct.name.endswith(_NNUNET_CT_SUFFIX):
        case_name = ct.name.removesuffix(_NNUNET_CT_SUFFIX)
        default_pet = ct.with_name(f"{case_name}_0001.nii.gz")
        default_lesions = ct.parent.with_name(ct.parent.name.replace("images", "labels", 1)) / f"{case_name}.nii.gz"
    else:
        return PetFiles(ct=ct, pet=pet, lesions=lesions)
    if pet is None and default_pet.is_file():
        pet = default_pet
    if lesions is None and pet is not None and default_lesions.is_file():
        lesions = default_lesions
    return PetFiles(ct=ct, pet=pet, lesions=lesions)
