import struct

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from dicom_objects import SMALL_GRID, create_small_ct

from EviGroundLib import InputError
from EviGroundLib.imaging import Grid, Volume
from EviGroundLib.imaging.io.scans import read_ct, read_image_with_unit, read_pet, validate_ct
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.resources import SAMPLE_CT

CT = create_small_ct()
SUFFIXES = ["nii", "nii.gz", "nrrd", "mha"]
OBLIQUE_AXES = np.array([[0.6, -1.6, 0], [0.8, 1.2, 0], [0, 0, -3]])
SHEARED_AXES = np.array([[1, 0, 0], [0, 0.94, 0], [0, 0.34, 2]])
PET_GRID = Grid.from_ijk_to_lps((4, 6, 6), np.diag([4.0, 4.0, 4.0]), (0, 0, 0))
SUV = np.broadcast_to(np.array([0.2, 1, 1, 1, 4, 4]), PET_GRID.shape)


def assert_reads_as_ct(path, grid=SMALL_GRID):
    scan = read_ct(path)
    assert scan.grid.matches(grid)
    assert np.array_equal(scan.array, CT.array)


def save_nifti(path, sform=None, qform=None, **header_fields):
    image = nibabel.Nifti1Image(CT.array.T, None)
    image.set_sform(sform, 0 if sform is None else 2)
    image.set_qform(qform, 0 if qform is None else 1)
    for name, value in header_fields.items():
        image.header[name] = value
    path.write_bytes(image.header.binaryblock.ljust(352, b"\0") + CT.array.tobytes())
    return path


@pytest.mark.parametrize(("suffix", "orientation"), list(zip(SUFFIXES, ["RAS", "SLA", "PIR", "LPI"], strict=True)))
def test_read_ct_keeps_laterality_in_any_format_and_axis_order(tmp_path, suffix, orientation):
    path = tmp_path / f"Müller 胸部.{suffix}"
    sitk.WriteImage(sitk.DICOMOrient(CT.to_itk(), orientation), str(path))
    assert np.array_equal(read_ct(path).resample_nearest(SMALL_GRID).array, CT.array)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("axes", [OBLIQUE_AXES, SHEARED_AXES], ids=["oblique", "sheared"])
def test_write_volume_file_keeps_the_geometry(tmp_path, suffix, axes):
    grid = Grid.from_ijk_to_lps(SMALL_GRID.shape, axes, (3, 4, 5))
    write_volume_file(Volume(CT.array, grid), tmp_path / f"ct.{suffix}")
    assert_reads_as_ct(tmp_path / f"ct.{suffix}", grid)


def test_nibabel_and_itk_read_a_written_nifti(tmp_path):
    grid = Grid.from_ijk_to_lps(SMALL_GRID.shape, OBLIQUE_AXES, (3, 4, 5))
    write_volume_file(Volume(CT.array, grid), tmp_path / "ct.nii.gz")
    image = nibabel.load(tmp_path / "ct.nii.gz")
    assert np.array_equal(image.get_fdata().T, CT.array)
    assert image.get_sform() == pytest.approx(grid.ijk_to_ras, abs=1e-5)
    assert image.get_qform() == pytest.approx(grid.ijk_to_ras, abs=1e-5)
    assert Volume.from_itk(sitk.ReadImage(tmp_path / "ct.nii.gz")).grid.matches(grid)


def test_read_ct_ignores_an_uncompressed_file_of_the_same_name(tmp_path):
    write_volume_file(CT, tmp_path / "ct.nii.gz")
    write_volume_file(Volume(CT.array + 7, SMALL_GRID), tmp_path / "ct.nii")
    assert_reads_as_ct(tmp_path / "ct.nii.gz")


@pytest.mark.parametrize(
    "header",
    [
        {"sform": SMALL_GRID.ijk_to_ras, "qform": np.diag([-1, 1, 1, 1]) @ SMALL_GRID.ijk_to_ras},
        {"sform": SMALL_GRID.ijk_to_ras, "pixdim": 1},
        {"sform": np.eye(4), "qform": SMALL_GRID.ijk_to_ras},
        {"sform": np.diag([0, 0, 0, 1]), "qform": SMALL_GRID.ijk_to_ras},
        {"sform": np.diag([0.001, 0.001, 0.001, 1]) @ SMALL_GRID.ijk_to_ras, "xyzt_units": 1},
    ],
    ids=["stale qform", "stale pixdim", "identity sform", "zero sform", "meters"],
)
def test_read_ct_takes_the_valid_nifti_geometry(tmp_path, header):
    assert_reads_as_ct(save_nifti(tmp_path / "ct.nii", **header))


def test_read_ct_decodes_an_oblique_qform(tmp_path):
    grid = Grid.from_ijk_to_lps(SMALL_GRID.shape, OBLIQUE_AXES[[2, 0, 1]], (3, 4, 5))
    assert_reads_as_ct(save_nifti(tmp_path / "ct.nii", qform=grid.ijk_to_ras), grid)


@pytest.mark.parametrize("image_class", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("byte_order", ["<", ">"])
def test_read_ct_reads_scaled_nifti_of_either_version_and_byte_order(tmp_path, image_class, byte_order):
    header = image_class.header_class(endianness=byte_order)
    image = image_class(CT.array.T[..., None].astype(float), SMALL_GRID.ijk_to_ras, header, dtype=np.uint16)
    nibabel.save(image, tmp_path / "ct.nii.gz")
    assert_reads_as_ct(tmp_path / "ct.nii.gz")


def test_read_ct_takes_nan_for_air(tmp_path):
    array = CT.array.astype(np.float32)
    array[0] = np.nan
    write_volume_file(Volume(array, SMALL_GRID), tmp_path / "ct.nii")
    assert (read_ct(tmp_path / "ct.nii").array[0] == -1024).all()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_read_ct_refuses_a_truncated_file(tmp_path, suffix):
    path = tmp_path / f"ct.{suffix}"
    write_volume_file(CT, path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    with pytest.raises(InputError, match="truncated"):
        read_ct(path)


def test_read_ct_refuses_a_huge_scan_from_its_header(tmp_path):
    path = save_nifti(tmp_path / "ct.nii", SMALL_GRID.ijk_to_ras)
    content = bytearray(path.read_bytes())
    content[42:48] = struct.pack("hhh", 4000, 4000, 4000)
    path.write_bytes(content)
    with pytest.raises(InputError, match="the limit is"):
        read_ct(path)


@pytest.mark.parametrize(
    ("name", "header", "cause"),
    [
        ("ct.nrrd", "", "no orientation"),
        ("ct.nrrd", "spacings: 1 1 2\n", "no orientation"),
        ("ct.nrrd", "space: 3D-right-handed\nspace directions: (1,0,0) (0,1,0) (0,0,2)\n", "no orientation"),
        ("ct.nrrd", 'space: LPS\nspace directions: (1,0,0) (0,1,0) (0,0,2)\nspace units: "cm" "cm" "cm"\n', "'cm'"),
        ("ct.mha", "ElementSpacing = 1 1 2\n", "no orientation"),
        ("ct.mha", "ElementSpacing = 1 1 1\nTransformMatrix = 1 0 0 0 1 0 0 0 1\n", "placeholder"),
    ],
)
def test_read_ct_refuses_a_text_header_without_patient_geometry(tmp_path, name, header, cause):
    templates = {
        "ct.nrrd": "NRRD0005\ntype: short\ndimension: 3\nsizes: 30 30 21\nendian: little\nencoding: raw\n{}\n",
        "ct.mha": "NDims = 3\nDimSize = 30 30 21\n{}ElementType = MET_SHORT\nElementDataFile = LOCAL\n",
    }
    (tmp_path / name).write_bytes(templates[name].format(header).encode() + CT.array.tobytes())
    with pytest.raises(InputError, match=cause):
        read_ct(tmp_path / name)


@pytest.mark.parametrize(("sform", "cause"), [(None, "left cannot be told from right"), (np.eye(4), "placeholder")])
def test_read_ct_refuses_a_nifti_without_patient_geometry(tmp_path, sform, cause):
    with pytest.raises(InputError, match=cause):
        read_ct(save_nifti(tmp_path / "ct.nii", sform))


def test_read_ct_refuses_a_header_that_puts_the_spine_in_front(tmp_path):
    scan = read_ct(SAMPLE_CT)
    rotated_grid = Grid(scan.grid.shape, np.diag([-1, -1, 1, 1]) @ scan.grid.array_to_lps)
    write_volume_file(Volume(scan.array, rotated_grid), tmp_path / "ct.nii")
    with pytest.raises(InputError, match="spine in front"):
        read_ct(tmp_path / "ct.nii")


@pytest.mark.parametrize("noise_hu", [150, 300])
def test_validate_ct_does_not_take_noise_for_a_spine(noise_hu):
    grid = Grid.from_ijk_to_lps((40, 60, 80), np.diag([4, 4, 4]), (5, 5, 5))
    hu = np.full(grid.shape, 40)
    hu[:, 10:30, 8:36] = -850  # lungs that lie mostly in front
    hu[:, 10:30, 44:72] = -850
    hu[:, 30:50, 8:16] = -850
    hu = (hu + np.random.default_rng(0).normal(0, noise_hu, grid.shape)).astype(np.int16)
    assert np.array_equal(validate_ct(Volume(hu, grid), "ct").array, hu)


@pytest.mark.parametrize("convert", [lambda hu: hu + 1024, lambda hu: hu - 1024, lambda hu: (hu + 1000) // 5, np.sign])
def test_read_ct_refuses_values_that_are_not_hu(tmp_path, convert):
    write_volume_file(Volume(convert(CT.array), SMALL_GRID), tmp_path / "ct.nii")
    with pytest.raises(InputError, match="Hounsfield"):
        read_ct(tmp_path / "ct.nii")


@pytest.mark.parametrize(
    ("volume", "expected_unit"),
    [
        (CT, "HU"),
        (Volume(SUV, PET_GRID), "SUVbw"),
        (Volume((CT.array + 1000) / 1400, SMALL_GRID), "unknown"),
        (Volume((CT.array + 1000) / 1000, SMALL_GRID), "unknown"),
        (Volume((CT.array - CT.array.mean()) / CT.array.std(), SMALL_GRID), "unknown"),
        (Volume(CT.array + 1024, SMALL_GRID), "unknown"),
    ],
    ids=["HU", "SUV", "zero to one", "relative to water", "z-scores", "stored values"],
)
def test_read_image_with_unit_infers_the_unit_and_keeps_the_values(tmp_path, volume, expected_unit):
    write_volume_file(volume, tmp_path / "image.nii")
    image, unit = read_image_with_unit(tmp_path / "image.nii")
    assert unit == expected_unit
    assert np.allclose(image.array, volume.array)


@pytest.mark.parametrize(
    "values",
    [SUV * 3000, (SUV * 10).astype(np.int16), SUV * 0, SUV * 300 - 1000, SUV / 4, SUV * 25, SUV - SUV.mean()],
    ids=["Bq per ml", "integers", "zeros", "HU", "zero to one", "percent", "centered"],
)
def test_read_pet_refuses_values_that_are_not_suv(tmp_path, values):
    write_volume_file(Volume(values, PET_GRID), tmp_path / "pet.nii")
    with pytest.raises(InputError, match="not a PET in SUV"):
        read_pet(tmp_path / "pet.nii")
