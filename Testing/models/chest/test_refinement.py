"""Click segmentation with the bundled weights, which were not trained on the patient of the sample."""

import numpy as np
import pytest

from EviGroundLib import InputError
from EviGroundLib.imaging import Mask, Volume
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.imaging.io.segments import read_segments
from EviGroundLib.metrics.support import compute_overlap
from EviGroundLib.models.chest.refinement import contains_point, load_click_segmenter
from EviGroundLib.resources import SAMPLE_CT, SAMPLE_REFERENCE
from phantoms import CENTRES, Phantom, nodule


@pytest.fixture(scope="module")
def segmenter():
    return load_click_segmenter()


@pytest.fixture(scope="module")
def scan():
    return read_ct(SAMPLE_CT)


@pytest.fixture(scope="module")
def reference(scan):
    return read_segments(SAMPLE_REFERENCE, scan.grid)[0].mask


@pytest.mark.parametrize("offset_mm", [(0, 0, 0), (5, 0, 0), (0, -5, 2)])
def test_click_segments_the_sample_mass(segmenter, scan, reference, offset_mm):
    detection = segmenter.segment_lesion(scan, [reference.centroid_lps + offset_mm])
    assert compute_overlap(detection.mask, reference).dice > 0.85
    assert detection.texture == "solid"


def test_click_does_not_depend_on_the_axis_order_of_the_scan(segmenter, scan, reference):
    matrix = scan.grid.array_to_lps[:, [2, 0, 1, 3]]
    array = scan.array.transpose(2, 0, 1)
    transposed = Volume(array, type(scan.grid)(array.shape, matrix))
    expected = segmenter.segment_lesion(scan, [reference.centroid_lps]).mask
    mask = segmenter.segment_lesion(transposed, [reference.centroid_lps]).mask
    assert compute_overlap(mask.resample_to(scan.grid), expected).dice > 0.98


@pytest.mark.parametrize("diameter_mm", [12, 30, 70])
def test_crop_adapts_to_the_size_of_the_lesion(segmenter, diameter_mm):
    chest = Phantom(nodule("LUL", diameter_mm))
    detection = segmenter.segment_lesion(chest.scan, [CENTRES["LUL"]])
    assert compute_overlap(detection.mask, chest.detections[0].mask).dice > 0.8


def test_second_include_point_adds_its_lesion(segmenter):
    chest = Phantom(nodule("LUL", 14), nodule("LUL", 14, shift=(22, 0, 0)))
    first, second = (detection.mask for detection in chest.detections)
    assert segmenter.segment_lesion(chest.scan, [first.centroid_lps]).mask.count_overlap(second) == 0
    mask = segmenter.segment_lesion(chest.scan, [first.centroid_lps, second.centroid_lps]).mask
    assert compute_overlap(mask, Mask.union([first, second])).dice > 0.8


def test_include_point_in_normal_lung_is_in_the_mask(segmenter, chest):
    point = np.add(CENTRES["RUL"], (0, 20, 0))
    assert contains_point(segmenter.segment_lesion(chest.scan, [CENTRES["RUL"], point]).mask, point)


def test_exclude_point_removes_only_its_part(segmenter, scan, reference):
    center = reference.centroid_lps
    exclude_point = np.add(center, (8, 0, 0))
    whole = segmenter.segment_lesion(scan, [center]).mask
    mask = segmenter.segment_lesion(scan, [center], [exclude_point]).mask
    assert contains_point(whole, exclude_point)
    assert not contains_point(mask, exclude_point)
    assert contains_point(mask, center)
    assert mask.voxel_count > 0.7 * whole.voxel_count


def test_same_point_included_and_excluded_is_refused(segmenter, scan, reference):
    with pytest.raises(InputError, match="too close"):
        segmenter.segment_lesion(scan, [reference.centroid_lps], [reference.centroid_lps])


def test_click_in_normal_lung_is_refused(segmenter, chest):
    with pytest.raises(InputError, match="No nodule or mass"):
        segmenter.segment_lesion(chest.scan, [CENTRES["LUL"]])


@pytest.mark.parametrize("point", [(500, 0, 0), (float("nan"), 0, 0), (0, 0, float("inf"))])
def test_point_outside_the_scan_is_refused(segmenter, chest, point):
    with pytest.raises(InputError, match="outside the scan"):
        segmenter.segment_lesion(chest.scan, [point])
