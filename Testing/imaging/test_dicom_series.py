import os
import shutil
import zipfile
from datetime import date
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_objects import (
    SMALL_GRID,
    create_dataset,
    create_small_ct,
    create_square,
    edit_slices,
    save_dataset,
    write_rtstruct,
    write_small_series,
)
from pydicom import uid
from pydicom.fileset import FileSet

from EviGroundLib import InputError
from EviGroundLib.imaging import Grid, ScanMetadata, Volume, require_same_examination
from EviGroundLib.imaging.io.dicom_series import read_series_headers
from EviGroundLib.imaging.io.dicom_slices import read_pixels, read_slices
from EviGroundLib.imaging.io.fingerprints import hash_input
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.imaging.io.volume_files import write_volume_file
from phantoms import write_dicom

CT = create_small_ct()


def assert_reads_as_ct(path):
    scan = read_ct(path)
    assert scan.grid.matches(SMALL_GRID)
    assert np.array_equal(scan.array, CT.array)


def write_second_acquisition(directory, slices, z_offset=0, **tags):
    grid = Grid.from_ijk_to_lps(SMALL_GRID.shape, np.diag([1, 1, 2]), (-14.5, -14.5, -20 + z_offset))
    tags |= {"PatientID": "P1", "SeriesInstanceUID": "1.5"}
    return write_dicom(Volume(CT.array + 100, grid), directory, slices, **tags)


def test_read_ct_takes_a_parent_directory_or_one_slice(tmp_path):
    directory = write_small_series(tmp_path / "deep" / "series")
    (directory / "notes.txt").write_text("not an image")
    assert_reads_as_ct(tmp_path)
    assert_reads_as_ct(next(directory.glob("0-*")))


def test_read_ct_takes_a_zip_archive(tmp_path):
    write_small_series(tmp_path / "export" / "series")
    archive = Path(shutil.make_archive(tmp_path / "ct", "zip", tmp_path / "export"))
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr("__MACOSX/._slice.dcm", "resource fork")
    assert_reads_as_ct(archive)
    assert len(read_series_headers(archive)) == 21


def test_read_ct_names_the_zip_archive_in_errors(tmp_path):
    write_small_series(tmp_path / "export", [3])
    archive = Path(shutil.make_archive(tmp_path / "ct", "zip", tmp_path / "export"))
    with pytest.raises(InputError, match=r"ct\.zip holds a single slice"):
        read_ct(archive)
    archive.write_bytes(archive.read_bytes()[:500])
    with pytest.raises(InputError, match=r"ct\.zip cannot be unzipped"):
        read_ct(archive)


def test_read_ct_takes_a_dicomdir(tmp_path):
    tags = {"StudyDate": "20240302", "StudyTime": "10", "StudyID": "1", "SeriesNumber": 2, "InstanceNumber": 1}
    file_set = FileSet()
    for path in write_small_series(tmp_path / "series", **tags).iterdir():
        file_set.add(path)
    file_set.write(tmp_path / "disc")
    assert_reads_as_ct(tmp_path / "disc" / "DICOMDIR")


def test_read_ct_takes_slices_without_preamble_or_suffix(tmp_path):
    for dataset in edit_slices(write_small_series(tmp_path)):
        dataset.preamble = None
        dataset.file_meta = pydicom.FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    assert_reads_as_ct(tmp_path)


def test_read_ct_fills_the_metadata(tmp_path):
    write_small_series(tmp_path, [0, 1, 2, 5], StudyDate="20240302", SeriesNumber=4, SliceThickness=2.5)
    for index, dataset in enumerate(edit_slices(tmp_path)):
        dataset.InstanceNumber = 40 - index
    metadata = read_ct(tmp_path).metadata
    assert (metadata.patient_id, metadata.frame_of_reference_uid) == ("P1", "1.2.3.4")
    assert (metadata.study_date, metadata.series_number, metadata.slice_thickness_mm) == (date(2024, 3, 2), 4, 2.5)
    assert metadata.image_numbers == (40, 39, 38, 38, 37, 37)
    assert metadata.source_slice_indices == (0, 1, 2, 5)


def test_read_ct_keeps_gantry_tilt_with_missing_slices(tmp_path):
    sheared = Grid.from_ijk_to_lps(SMALL_GRID.shape, [[2, 0, 0], [0, 1.9, 0], [0, 0.6245, 2]], (-119, -69, -99))
    slice_indices = [index for index in range(21) if index not in (3, 4)]
    scan = read_ct(write_dicom(Volume(CT.array, sheared), tmp_path, slice_indices))
    assert scan.grid.matches(sheared)
    assert np.abs(scan.array - CT.array)[slice_indices].max() <= 6  # levels are rounded to 0.01 mm


def test_read_ct_interpolates_a_missing_slice_and_counts_copies_once(tmp_path, caplog):
    write_small_series(tmp_path, [index for index in range(21) if index != 10])
    for path in list(tmp_path.iterdir()):
        shutil.copy(path, f"{path} copy")
    assert np.allclose(read_ct(tmp_path).array[10], CT.array[[9, 11]].mean(axis=0), atol=0.5)
    assert "2.0 to 4.0 mm apart" in caplog.text


def test_read_ct_ignores_rounding_in_orientation_and_spacing(tmp_path):
    for index, dataset in enumerate(edit_slices(write_small_series(tmp_path))):
        dataset.PixelSpacing = [0.875 + 1e-7 * (index % 2), 0.875 - 1e-7 * (index % 3)]
        dataset.ImageOrientationPatient = [1, 1e-7 * (index % 2), 0, 0, 1, 0]
    assert np.array_equal(read_ct(tmp_path).array, CT.array)


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless])
def test_read_ct_gives_the_same_values_in_any_encoding(tmp_path, syntax, photometric):
    for dataset in edit_slices(write_small_series(tmp_path, range(3), PhotometricInterpretation=photometric)):
        if syntax.is_compressed:
            dataset.compress(syntax, encoding_plugin="pydicom")
        dataset.file_meta.TransferSyntaxUID = syntax
    assert np.array_equal(read_ct(tmp_path).array, CT.array[:3])


def test_read_ct_extends_the_sign_of_12_bit_pixels(tmp_path):
    for index, dataset in enumerate(edit_slices(write_small_series(tmp_path, RescaleIntercept=0))):
        dataset.update({"PixelRepresentation": 1, "BitsStored": 12, "HighBit": 11})
        dataset.PixelData = (CT.array[index] & 0x0FFF).tobytes()
    assert_reads_as_ct(tmp_path)


def test_read_ct_places_and_rescales_each_frame_of_a_multi_frame_file(tmp_path):
    slice_indices = np.random.default_rng(0).permutation(21)
    intercepts = -1024 - 2 * slice_indices
    image = create_dataset(Modality="CT", SOPClassUID=uid.EnhancedCTImageStorage)
    image.set_pixel_data((2 * (CT.array[slice_indices] - intercepts[:, None, None])).astype("u2"), "MONOCHROME2", 16)
    image.SharedFunctionalGroupsSequence = [
        create_dataset(
            PixelMeasuresSequence=[create_dataset(PixelSpacing=[1, 1])],
            PlaneOrientationSequence=[create_dataset(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        )
    ]
    image.PerFrameFunctionalGroupsSequence = [
        create_dataset(
            PlanePositionSequence=[create_dataset(ImagePositionPatient=[-14.5, -14.5, -20.0 + 2 * index])],
            PixelValueTransformationSequence=[create_dataset(RescaleSlope=0.5, RescaleIntercept=float(intercept))],
        )
        for index, intercept in zip(slice_indices, intercepts, strict=True)
    ]
    assert_reads_as_ct(save_dataset(image, tmp_path / "enhanced"))
    image.compress(uid.RLELossless, encoding_plugin="pydicom")
    assert_reads_as_ct(save_dataset(image, tmp_path / "enhanced"))


@pytest.mark.parametrize(
    "tags",
    [
        {"ImagePositionPatient": None, "ImageOrientationPatient": None},
        {"PixelSpacing": None},
        {"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"], "SeriesInstanceUID": "1.5"},
        {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"], "SeriesInstanceUID": "1.5"},
        {"SOPClassUID": uid.SecondaryCaptureImageStorage, "SeriesInstanceUID": "1.5"},
    ],
)
def test_read_ct_skips_dose_pages_localizers_and_structure_sets(tmp_path, tags):
    write_small_series(tmp_path, SeriesInstanceUID="1.5")
    write_dicom(Volume(CT.array * 0, SMALL_GRID), tmp_path / "page", [5], PatientID="P1", **tags)
    write_rtstruct(tmp_path / "structures.dcm", [create_square(0, 5)])
    assert_reads_as_ct(tmp_path)


@pytest.mark.parametrize("z_offset", [0, 1], ids=["same positions", "interleaved"])
@pytest.mark.parametrize("keyword", ["AcquisitionNumber", "AcquisitionTime", "ConvolutionKernel"])
def test_read_ct_never_mixes_overlapping_acquisitions(tmp_path, keyword, z_offset):
    write_small_series(tmp_path, SeriesInstanceUID="1.5", **{keyword: "10"})
    first_slice = next(tmp_path.iterdir())
    write_second_acquisition(tmp_path, range(5, 9), z_offset, **{keyword: "11"})
    with pytest.raises(InputError, match="2 CT series or acquisitions"):
        read_ct(tmp_path)
    assert_reads_as_ct(first_slice)


def test_read_ct_refuses_different_images_at_one_position(tmp_path):
    write_small_series(tmp_path, SeriesInstanceUID="1.5")
    write_second_acquisition(tmp_path, [5])
    with pytest.raises(InputError, match="different images for one position"):
        read_ct(tmp_path)


def test_read_ct_joins_adjoining_acquisitions(tmp_path):
    write_small_series(tmp_path, range(11), SeriesInstanceUID="1.5", AcquisitionNumber=1)
    write_small_series(tmp_path, range(10, 21), SeriesInstanceUID="1.5", AcquisitionNumber=2)
    assert_reads_as_ct(tmp_path)


def test_read_ct_selects_and_names_the_clearly_longest_series(tmp_path, caplog):
    write_small_series(tmp_path, range(5), SeriesNumber=2)
    write_small_series(tmp_path, SeriesNumber=3)
    assert_reads_as_ct(tmp_path)
    assert "series 3" in caplog.text


@pytest.mark.parametrize("tags", [{"StudyInstanceUID": "1.2.4"}, {"PatientID": "P2"}])
def test_read_ct_never_chooses_between_studies_or_patients(tmp_path, tags):
    write_small_series(tmp_path, range(5), **tags)
    write_small_series(tmp_path)
    with pytest.raises(InputError, match="2 CT series"):
        read_ct(tmp_path)


@pytest.mark.parametrize(
    ("slices", "tags", "cause"),
    [([0, 1, 2, 19, 20], {}, "gap of 34 mm"), (range(5), {"Modality": "MR"}, "no CT, only MR")],
)
def test_read_ct_refuses_an_unusable_series(tmp_path, slices, tags, cause):
    with pytest.raises(InputError, match=cause):
        read_ct(write_small_series(tmp_path, slices, **tags))


def test_read_ct_refuses_slices_that_are_shifted_sideways(tmp_path):
    for index, dataset in enumerate(edit_slices(write_small_series(tmp_path, range(5)))):
        dataset.ImagePositionPatient[0] += 20 * (index == 2)
    with pytest.raises(InputError, match="shifted sideways"):
        read_ct(tmp_path)


@pytest.mark.parametrize("byte_count", [200, 500, 1500])
def test_read_ct_names_a_truncated_slice(tmp_path, byte_count):
    path = next(write_small_series(tmp_path, range(5)).iterdir())
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(InputError, match=f"{path.name} is .*truncated"):
        read_ct(tmp_path)


@pytest.mark.parametrize(
    ("pet_fields", "cause"),
    [
        ({"patient_id": "P2", "frame_of_reference_uid": "1.1"}, "another patient"),
        ({"patient_id": "P1", "frame_of_reference_uid": "1.9", "study_uid": "1.8"}, "another examination"),
        ({"patient_id": "P1", "frame_of_reference_uid": "1.9", "study_uid": "1.2"}, None),
        ({}, None),
    ],
)
def test_require_same_examination_refuses_only_a_foreign_pet(pet_fields, cause):
    ct = ScanMetadata(patient_id="P1", frame_of_reference_uid="1.1", study_uid="1.2")
    pet = ScanMetadata(modality="PET", **pet_fields)
    if cause is None:
        assert require_same_examination(ct, pet, "pet") is None
        return
    with pytest.raises(InputError, match=cause):
        require_same_examination(ct, pet, "pet")


def test_hash_input_depends_on_dicom_content_alone(tmp_path):
    directory = write_small_series(tmp_path / "scan" / "series", range(3))
    first_slice, second_slice, _ = directory.iterdir()
    digests = [hash_input(tmp_path / "scan"), hash_input(first_slice)]
    (directory / "report.txt").write_text("No nodule.")
    second_slice = second_slice.rename(directory / "renamed")
    assert [hash_input(tmp_path / "scan"), hash_input(first_slice)] == digests

    status = second_slice.stat()
    second_slice.write_bytes(second_slice.read_bytes()[:-2] + b"\xff\x07")
    os.utime(second_slice, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert {hash_input(tmp_path / "scan"), hash_input(first_slice)}.isdisjoint(digests)


@pytest.mark.parametrize("name", ["ct.nii.gz", "ct.mhd", "ct.nhdr"])
def test_hash_input_changes_with_the_voxels_of_a_file(tmp_path, name):
    digests = []
    for offset in (0, 0, 1):
        write_volume_file(Volume(CT.array + offset, SMALL_GRID), tmp_path / name, compress=False)
        digests.append(hash_input(tmp_path / name))
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize(
    "syntax", ["JPEGLSLossless", "JPEG2000LosslessOnly", "JPEGProcess14SV1", "RLELossless", "BigEndian"]
)
def test_read_pixels_matches_itk_on_public_samples(samples, syntax):
    directory = samples("CT2_J2KR")
    expected = sitk.GetArrayFromImage(sitk.ReadImage(next(directory.glob("*LittleEndianImplicit*"))))
    for pattern in (syntax, "LittleEndianImplicit"):
        assert np.array_equal(read_pixels(read_slices(next(directory.glob(f"*_{pattern}*")))), expected)
