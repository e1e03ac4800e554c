import zlib

import numpy as np
import pytest
from dicom_objects import (
    SMALL_GRID,
    create_dataset,
    create_seg,
    create_small_ct,
    create_square,
    save_dataset,
    write_rtstruct,
    write_small_series,
)
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels import get_encoder

from EviGroundLib import InputError
from EviGroundLib.imaging import Grid
from EviGroundLib.imaging.io.scans import read_ct, read_image
from EviGroundLib.imaging.io.segments import read_segments
from phantoms import write_dicom

FRAMES = np.random.default_rng(0).random((3, 7, 9)) < 0.5  # 63 pixels, so frames do not end on a byte boundary


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return read_ct(write_small_series(tmp_path_factory.mktemp("ct")))


def count_voxels(path, scan):
    return [segment.mask.voxel_count for segment in read_segments(path, scan)]


def encode_rle(values):
    options = {"bits_allocated": 8, "bits_stored": 8, "pixel_representation": 0, "samples_per_pixel": 1}
    options |= {"rows": 1, "columns": values.size, "number_of_frames": 1, "photometric_interpretation": "MONOCHROME2"}
    return get_encoder(uid.RLELossless).encode(values.astype(np.uint8).reshape(1, -1), **options)


@pytest.mark.parametrize(
    "grid",
    [
        Grid.from_ijk_to_lps((20, 20, 20), np.diag([2, 2, 2]), (-19, -19, -19)),
        Grid.from_ijk_to_lps((60, 80, 40), [[0, 0, -1], [0, 1, 0], [1, 0, 0]], (30.5, -40.5, -20.5)),
    ],
    ids=["axial", "sagittal"],
)
def test_rtstruct_is_filled_with_its_holes_on_any_grid(tmp_path, grid):
    contours = [create_square(z, half_width) for z in (-4, 0, 4) for half_width in (10, 4)]
    (segment,) = read_segments(write_rtstruct(tmp_path / "rs", contours), grid)
    assert (segment.name, segment.mask.volume_ml) == ("GTV1", pytest.approx((400 - 64) * 12 / 1000))
    assert segment.mask.centroid_lps == pytest.approx([0, 0, 0], abs=0.01)


@pytest.mark.parametrize(
    ("contours", "expected_count"),
    [
        ([create_square(0, 5), create_square(0, 5)], 100),
        ([create_square(0, 5), create_square(0.01, 5.01), create_square(0, 2), create_square(0, 2)], 84),
        ([create_square(0, 5), create_square(0, 5, x=4)], 140),
        ([create_square(0, 2), create_square(0, 6), create_square(0, 4)], 144 - 64 + 16),
        ([create_square(0, 5, x, "CLOSEDPLANAR_XOR") for x in (0, 4)], 80),
        ([create_square(0, 5), create_dataset(ContourGeometricType="CLOSED_PLANAR", ContourData=None)], 100),
        ([create_square(0, 5), create_dataset(ContourGeometricType="POINT", ContourData=[0, 0, 8])], 100),
        ([create_square(0, 50_000)], 900),
    ],
    ids=["repeated", "repeated hole", "overlapping", "island", "xor", "empty", "point", "larger than the scan"],
)
def test_rtstruct_combines_the_contours_of_one_slice(tmp_path, scan, contours, expected_count):
    assert count_voxels(write_rtstruct(tmp_path / "rs", contours), scan) == [expected_count]


@pytest.mark.filterwarnings("ignore:The value for the data element")
def test_rtstruct_reads_a_contour_longer_than_64_kilobytes(tmp_path, scan):
    angles = np.linspace(0, 2 * np.pi, 5000, endpoint=False)
    points = np.column_stack([6 * np.cos(angles), 6 * np.sin(angles), 0 * angles]).round(5)
    contour = create_dataset(ContourGeometricType="CLOSED_PLANAR", ContourData=points.ravel().tolist())
    assert count_voxels(write_rtstruct(tmp_path / "rs", [contour], implicit_vr=False), scan) == [112]


@pytest.mark.parametrize(("z_positions", "is_referenced"), [((0,), False), ((-4, 4), False), ((-8, 0, 8), True)])
def test_rtstruct_gives_each_lone_contour_one_slice(tmp_path, scan, z_positions, is_referenced):
    contours = [create_square(z, 5) for z in z_positions]
    path = write_rtstruct(tmp_path / "rs", contours, scan=scan if is_referenced else None)
    assert count_voxels(path, scan) == [100 * len(z_positions)]


def test_rtstruct_of_a_thicker_reconstruction_fills_the_slices_between(tmp_path, scan):
    assert count_voxels(write_rtstruct(tmp_path / "rs", [create_square(z, 5) for z in (-6, 0, 6)]), scan) == [900]


@pytest.mark.parametrize("is_referenced", [True, False])
def test_rtstruct_fills_interpolated_slices(tmp_path, is_referenced):
    slice_indices = [*range(9), 11, 14, 17, 20]
    scan = read_ct(write_small_series(tmp_path / "ct", slice_indices))
    contours = [create_square(-20 + 2 * index, 5) for index in slice_indices[5:-1]]
    (segment,) = read_segments(write_rtstruct(tmp_path / "rs", contours, scan=scan if is_referenced else None), scan)
    assert segment.mask.within()[:, 15, 15].nonzero()[0].tolist() == list(range(5, 19))


def test_rtstruct_follows_a_tilted_gantry(tmp_path):
    grid = Grid.from_ijk_to_lps(SMALL_GRID.shape, [[1, 0, 0], [0, 0.8, 0], [0, 0.6, 2]], (0, 0, 0))
    scan = read_ct(write_dicom(create_small_ct(grid), tmp_path / "ct"))
    contours = []
    for index in (7, 8):
        corners = grid.array_to_points([(index, 4.5, 2.5), (index, 4.5, 9.5), (index, 7.5, 9.5), (index, 7.5, 2.5)])
        contours.append(
            create_dataset(ContourGeometricType="CLOSED_PLANAR", ContourData=corners.round(4).ravel().tolist())
        )
    (segment,) = read_segments(write_rtstruct(tmp_path / "rs", contours, scan=scan), scan)
    assert (segment.mask.box, segment.mask.voxel_count) == (np.s_[7:9, 5:8, 3:10], 42)


@pytest.mark.parametrize("outside", [create_square(900, 5), create_square(0, 5, x=900)])
def test_rtstruct_is_refused_only_if_every_structure_misses_the_scan(tmp_path, scan, outside):
    assert count_voxels(write_rtstruct(tmp_path / "rs", [create_square(0, 5)], [outside]), scan) == [100, 0]
    with pytest.raises(InputError, match="outside the scan"):
        read_segments(write_rtstruct(tmp_path / "rs", [outside]), scan)


@pytest.mark.parametrize(
    ("tags", "cause"), [({"PatientID": "P2"}, "another patient"), ({"FrameOfReferenceUID": "1.9"}, "another exam")]
)
def test_a_mask_of_another_patient_or_examination_is_refused(tmp_path, scan, tags, cause):
    rtstruct_path = write_rtstruct(tmp_path / "rs", [create_square(0, 5)], **tags)
    seg_path = save_dataset(create_seg(FRAMES, (0, 2, 4), **tags), tmp_path / "seg.dcm")
    for path in (rtstruct_path, seg_path):
        with pytest.raises(InputError, match=cause):
            read_segments(path, scan)


@pytest.mark.parametrize("is_referenced", [True, False])
@pytest.mark.parametrize("pixel_measures", [{}, {"SliceThickness": 5}, {"SpacingBetweenSlices": 30}])
@pytest.mark.parametrize("z_positions", [(0,), (-16, 14)])
def test_seg_gives_each_lone_frame_one_slice(tmp_path, scan, z_positions, pixel_measures, is_referenced):
    frames = FRAMES[: len(z_positions)]
    seg = create_seg(frames, z_positions, scan if is_referenced else None, pixel_measures)
    assert count_voxels(save_dataset(seg, tmp_path / "seg.dcm"), scan) == [frames.sum()]


def test_seg_of_a_thicker_reconstruction_keeps_its_stated_spacing(tmp_path, scan):
    seg = create_seg(FRAMES[:1], [0], pixel_measures={"SpacingBetweenSlices": 6})
    assert count_voxels(save_dataset(seg, tmp_path / "seg.dcm"), scan) == [3 * FRAMES[0].sum()]


@pytest.mark.parametrize(
    ("syntax", "encode_frame"),
    [
        (uid.ExplicitVRLittleEndian, None),
        (uid.DeflatedExplicitVRLittleEndian, None),
        (uid.RLELossless, encode_rle),
        (uid.RLELossless, lambda frame: encode_rle(np.packbits(frame, bitorder="little"))),
        ("1.2.840.10008.1.2.8.1", lambda frame: zlib.compress(np.packbits(frame, bitorder="little"), wbits=-15)),
    ],
    ids=["native", "deflated", "RLE of bytes", "RLE of bits", "deflated frames"],
)
def test_seg_decodes_one_bit_frames(tmp_path, scan, syntax, encode_frame):
    seg = create_seg(FRAMES, (0, 2, 4))
    if encode_frame:
        seg.PixelData = encapsulate([encode_frame(frame) for frame in FRAMES])
        seg["PixelData"].is_undefined_length = True
    seg.file_meta.TransferSyntaxUID = uid.RLELossless if encode_frame else syntax
    path = save_dataset(seg, tmp_path / "seg.dcm")
    if encode_frame and syntax != uid.RLELossless:  # pydicom cannot write this syntax
        rle_element = b"\x14\x00" + uid.RLELossless.encode()
        path.write_bytes(path.read_bytes().replace(rle_element, b"\x16\x00" + syntax.encode(), 1))
    (segment,) = read_segments(path, scan)
    assert np.array_equal(segment.mask.within()[10:13, :7, :9], FRAMES)


def test_seg_splits_a_label_map(tmp_path, scan):
    seg = create_seg(FRAMES, (0, 2, 4))
    seg.update({"SegmentationType": "LABELMAP", "BitsAllocated": 16, "PixelData": (1 + FRAMES).astype("u2").tobytes()})
    seg.SegmentSequence.append(create_dataset(SegmentNumber=2, SegmentLabel="mass"))
    assert count_voxels(save_dataset(seg, tmp_path / "seg.dcm"), scan) == [(~FRAMES).sum(), FRAMES.sum()]


def test_a_truncated_seg_and_an_image_are_refused(tmp_path, scan):
    path = save_dataset(create_seg(FRAMES, (0, 2, 4)), tmp_path / "seg.dcm")
    path.write_bytes(path.read_bytes()[:-6])
    with pytest.raises(InputError, match="truncated"):
        read_segments(path, scan)
    with pytest.raises(InputError, match="a DICOM CT file"):
        read_segments(write_small_series(tmp_path / "ct", [0]), scan)


def test_public_seg_equals_the_label_maps_that_it_was_made_from(samples):
    directory = samples("liver.dcm")
    scan = read_image(directory / "ct-3slice")
    (liver,) = read_segments(directory / "liver.dcm", scan)
    assert liver.mask.voxel_count == 107_098
    assert liver.mask.equals(read_segments(directory / "liver_seg.nrrd", scan)[0].mask)
    overlapping = {segment.name: segment.mask for segment in read_segments(directory / "partial_overlaps.dcm", scan)}
    assert overlapping["ORANGE"].equals(read_segments(directory / "partial_overlaps-2.nrrd", scan)[0].mask)
