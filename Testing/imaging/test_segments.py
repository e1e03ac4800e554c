import tracemalloc

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from dicom_objects import SMALL_GRID, create_small_ct

from EviGroundLib import InputError
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.imaging.io.segments import Segment, read_segments, write_segments
from EviGroundLib.imaging.io.volume_files import write_volume_file

LABELS = np.zeros(SMALL_GRID.shape, np.uint8)
LABELS[2:5, 3:9, 20:25] = 1
LABELS[15:19, 10:14, 4:8] = 7
FIRST = Mask.from_array(LABELS == 1, SMALL_GRID)
SECOND = Mask.from_array(LABELS == 7, SMALL_GRID)


def test_write_segments_keeps_overlapping_and_empty_segments(tmp_path):
    masks = [FIRST, Mask.union([FIRST, SECOND]), Mask.empty(SMALL_GRID), SECOND]
    written = [Segment(f"S{index}", f"größe | {index}", mask) for index, mask in enumerate(masks)]
    write_segments(written, SMALL_GRID, tmp_path / "a.seg.nrrd")
    for actual, expected in zip(read_segments(tmp_path / "a.seg.nrrd", SMALL_GRID), written, strict=True):
        assert (actual.id, actual.name) == (expected.id, expected.name)
        assert actual.mask.equals(expected.mask)


def test_write_segments_limits_the_layers_of_a_repeated_mask(tmp_path):
    path = tmp_path / "a.seg.nrrd"
    write_segments([Segment(f"S{index}", "", FIRST) for index in range(200)], SMALL_GRID, path)
    assert sitk.ReadImage(path).GetNumberOfComponentsPerPixel() == 4
    assert [segment.mask.equals(FIRST) for segment in read_segments(path, SMALL_GRID)] == [True] * 200


def test_segments_of_a_large_scan_take_memory_only_for_their_boxes(tmp_path):
    grid = Grid.from_ijk_to_lps((800, 1024, 1024), np.eye(3) / 2, (0, 0, 0))
    cube = np.ones((9, 9, 9), bool)
    masks = [Mask.from_array(cube, grid, (slice(300 + 5 * index, None),) * 3) for index in range(20)]
    tracemalloc.start()
    write_segments([Segment(f"S{index}", "", mask) for index, mask in enumerate(masks)], grid, tmp_path / "a.seg.nrrd")
    segments = read_segments(tmp_path / "a.seg.nrrd", grid)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 50e6
    assert segments[-1].mask.equals(masks[-1])


def test_read_segments_places_a_label_map_by_its_geometry(tmp_path):
    image = Volume(LABELS.astype(np.float32), SMALL_GRID).to_itk()
    sitk.WriteImage(sitk.DICOMOrient(image, "RAI"), tmp_path / "lesions.nii.gz")
    first, second = read_segments(tmp_path / "lesions.nii.gz", SMALL_GRID)
    assert (first.name, second.name) == ("lesions label 1", "lesions label 7")
    assert first.mask.equals(FIRST)
    assert second.mask.equals(SECOND)


@pytest.mark.parametrize("stored_type", [np.uint8, np.int16])
def test_read_segments_rounds_labels_that_a_writer_has_scaled(tmp_path, stored_type):
    image = nibabel.Nifti1Image(LABELS.T.astype(float), SMALL_GRID.ijk_to_ras, dtype=stored_type)
    nibabel.save(image, tmp_path / "labels.nii")
    first, second = read_segments(tmp_path / "labels.nii", SMALL_GRID)
    assert first.mask.equals(FIRST)
    assert second.mask.equals(SECOND)


def test_read_segments_empties_only_the_segment_outside_the_scan(tmp_path):
    write_volume_file(Volume(LABELS, SMALL_GRID), tmp_path / "labels.nrrd")
    lower_half = SMALL_GRID.crop((slice(0, 10), slice(0, 30), slice(0, 30)))
    segments = read_segments(tmp_path / "labels.nrrd", lower_half)
    assert [segment.mask.voxel_count for segment in segments] == [FIRST.voxel_count, 0]


@pytest.mark.parametrize(
    ("volume", "cause"),
    [
        (Volume(LABELS, Grid.from_ijk_to_lps(LABELS.shape, np.eye(3), (900, 0, 0))), "outside the scan"),
        (Volume(LABELS, Grid.from_ijk_to_ras(LABELS.shape, np.eye(4))), "placeholder"),
        (Volume(LABELS, Grid.from_ijk_to_lps(LABELS.shape, np.diag([1, 1, 2]), (0, 0, 0))), "placeholder"),
        (Volume(LABELS / 10, SMALL_GRID), "not a label map"),
        (create_small_ct(), "not a label map"),
    ],
    ids=["another scan", "identity matrix", "voxel size alone", "probabilities", "a CT"],
)
def test_read_segments_refuses_an_unusable_label_map(tmp_path, volume, cause):
    write_volume_file(volume, tmp_path / "mask.nii")
    with pytest.raises(InputError, match=cause):
        read_segments(tmp_path / "mask.nii", SMALL_GRID)
