"""A small CT, and writers for the DICOM objects that refer to it."""

import numpy as np
import pydicom
from pydicom import uid

from EviGroundLib.imaging import Grid, Volume
from phantoms import write_dicom

SMALL_GRID = Grid.from_ijk_to_lps((21, 30, 30), np.diag([1.0, 1.0, 2.0]), (-14.5, -14.5, -20))
PATIENT_TAGS = {"PatientID": "P1", "FrameOfReferenceUID": "1.2.3.4"}


def create_dataset(**attributes):
    dataset = pydicom.Dataset()
    dataset.update(attributes)
    return dataset


def create_small_ct(grid=SMALL_GRID):
    """Noise from -1000 to 199 HU, so that any misplaced voxel shows."""
    return Volume(np.random.default_rng(0).integers(-1000, 200, grid.shape, dtype=np.int16), grid)


def write_small_series(directory, slices=None, **tags):
    return write_dicom(create_small_ct(), directory, slices, **PATIENT_TAGS | tags)


def edit_slices(directory):
    """Yield the dataset of each file from feet to head, and save it afterwards."""
    datasets = [pydicom.dcmread(path) for path in directory.iterdir()]
    for dataset in sorted(datasets, key=lambda dataset: dataset.ImagePositionPatient[2]):
        yield dataset
        dataset.save_as(dataset.filename)


def create_square(z, half_width, x=0, geometric_type="CLOSED_PLANAR"):
    corners = [(x + right * half_width, up * half_width, z) for right, up in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    return create_dataset(ContourGeometricType=geometric_type, ContourData=np.ravel(corners).tolist())


def create_references(scan):
    instance_uids = scan.metadata.instance_uids if scan else ()
    return [create_dataset(ReferencedSOPInstanceUID=instance_uid) for instance_uid in instance_uids]


def write_rtstruct(path, *structures, scan=None, implicit_vr=True, **tags):
    """Write a file without a preamble. Each structure is a list of contours; `scan` is the volume to reference."""
    tags = PATIENT_TAGS | tags
    frame_uid = tags.pop("FrameOfReferenceUID")
    structures[0][0].ContourImageSequence = create_references(scan)
    rtstruct = create_dataset(Modality="RTSTRUCT", StructureSetROISequence=[], ROIContourSequence=[], **tags)
    for number, contours in enumerate(structures, start=1):
        roi = create_dataset(ROINumber=number, ROIName=f"GTV{number}", ReferencedFrameOfReferenceUID=frame_uid)
        rtstruct.StructureSetROISequence.append(roi)
        rtstruct.ROIContourSequence.append(create_dataset(ReferencedROINumber=number, ContourSequence=contours))
    rtstruct.save_as(path, implicit_vr=implicit_vr)
    return path


def create_seg(frames, z_positions, scan=None, pixel_measures=None, **tags):
    """Create a binary SEG with one segment, whose frames have the rows and columns of `SMALL_GRID`."""
    shared_groups = create_dataset(
        PixelMeasuresSequence=[create_dataset(PixelSpacing=[1, 1], **pixel_measures or {})],
        PlaneOrientationSequence=[create_dataset(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        SegmentIdentificationSequence=[create_dataset(ReferencedSegmentNumber=1)],
    )
    positions = [create_dataset(ImagePositionPatient=[-14.5, -14.5, z]) for z in z_positions]
    seg = create_dataset(
        SOPClassUID=uid.SegmentationStorage,
        SOPInstanceUID=uid.generate_uid(),
        Modality="SEG",
        SegmentationType="BINARY",
        SegmentSequence=[create_dataset(SegmentNumber=1, SegmentLabel="nodule")],
        ReferencedSeriesSequence=[create_dataset(ReferencedInstanceSequence=create_references(scan))],
        SharedFunctionalGroupsSequence=[shared_groups],
        PerFrameFunctionalGroupsSequence=[create_dataset(PlanePositionSequence=[position]) for position in positions],
        NumberOfFrames=len(frames),
        Rows=frames.shape[1],
        Columns=frames.shape[2],
        BitsAllocated=1,
        PixelData=pydicom.pixels.pack_bits(frames.astype(np.uint8)),
        **PATIENT_TAGS | tags,
    )
    seg.file_meta = pydicom.FileMetaDataset()
    seg.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return seg


def save_dataset(dataset, path):
    dataset.save_as(path, enforce_file_format=True)
    return path
