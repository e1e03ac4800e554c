"""What a DICOM header says about a scan, and the checks that two inputs belong together."""

from dataclasses import dataclass
from datetime import date

from EviGroundLib.errors import InputError


@dataclass(frozen=True)
class ScanMetadata:
    """DICOM attributes of a scan or a mask. They identify the patient, so they are held in memory and never stored.

    Every field is empty for a NIfTI, NRRD or MetaImage file.

    Attributes:
        modality: "CT" or "PET".
        image_numbers: For each index of array axis 0, the InstanceNumber of the nearest slice (in a multi-frame
            file, the frame number). Empty if a slice has no number.
        source_slice_indices: The position of each acquired slice along array axis 0. The values are fractional or
            sparse where unevenly spaced slices were interpolated.
        instance_uids: The SOPInstanceUIDs of a scan's images, or of the images that a mask references.
    """

    modality: str | None = None
    patient_id: str | None = None
    study_uid: str | None = None
    frame_of_reference_uid: str | None = None
    study_date: date | None = None
    series_number: int | None = None
    image_numbers: tuple[int, ...] = ()
    slice_thickness_mm: float | None = None
    source_slice_indices: tuple[float, ...] = ()
    instance_uids: frozenset[str] = frozenset()


def require_same_patient(scan: ScanMetadata, other: ScanMetadata, other_name: str) -> None:
    """Raise `InputError` if both inputs state a PatientID and the two differ. The message omits the IDs.

    Args:
        scan: The metadata of the scan under analysis.
        other: The metadata of the input to check, such as a prior scan.
        other_name: The name of that input in the error message.
    """
    if scan.patient_id and other.patient_id and scan.patient_id.casefold() != other.patient_id.casefold():
        raise InputError(f"{other_name} belongs to another patient: its PatientID differs from that of the scan.")


def require_same_examination(scan: ScanMetadata, other: ScanMetadata, other_name: str) -> None:
    """Raise `InputError` unless a PET or a mask can be overlaid on the scan by its coordinates.

    The arguments are those of `require_same_patient`.
    """
    require_same_patient(scan, other, other_name)
    if not scan.frame_of_reference_uid or not other.frame_of_reference_uid:
        return
    if scan.frame_of_reference_uid == other.frame_of_reference_uid or scan.instance_uids & other.instance_uids:
        return
    # Some anonymizers give the PET and the CT of one study separate frames of reference.
    if other.modality == "PET" and other.study_uid and other.study_uid == scan.study_uid:
        return
    raise InputError(
        f"{other_name} belongs to another examination: its FrameOfReferenceUID differs from that of the scan."
    )
