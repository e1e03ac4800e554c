import numpy as np
import pytest

from EviGroundLib import InputError
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.imaging.crops import CropSpec
from EviGroundLib.imaging.hotspots import Threshold, propose_hotspots, segment_hotspot_at
from EviGroundLib.imaging.io.autopet import PetFiles, find_companion_files
from EviGroundLib.imaging.uptake import aggregate_uptake, measure_uptake
from phantoms import GRID, X, Y, Z, ball


def create_pet(*peaks, background=1.0):
    """Create Gaussian peaks, each given as its x, its SUV above the background and its sigma."""
    suv_above_background = sum(
        suv * np.exp(-((X - x) ** 2 + (Y - 1) ** 2 + (Z - 1) ** 2) / (2 * sigma_mm**2)) for x, suv, sigma_mm in peaks
    )
    return Volume((background + suv_above_background).astype(np.float32), GRID)


@pytest.mark.parametrize(("threshold", "min_suv"), [(Threshold.RELATIVE, 0.41 * 12), (Threshold.FIXED, 4)])
def test_segment_hotspot_at_finds_an_adjacent_hot_spot(threshold, min_suv):
    pet = create_pet((41, 11, 8), (-41, 20, 8))
    mask = segment_hotspot_at(pet, np.array([52, 6, 0]), threshold)
    assert np.array_equal(mask.within(), (pet.array >= min_suv) & (X > 0))


def test_segment_hotspot_at_excludes_a_hotter_neighbor():
    mask = segment_hotspot_at(create_pet((1, 40, 12), (47, 6, 6), background=2.5), np.array([47, 1, 1]))
    assert mask.centroid_lps[0] == pytest.approx(47, abs=4)


def test_segment_hotspot_at_does_not_leak_into_the_organ():
    assert segment_hotspot_at(create_pet((1, 2.5, 7), background=2.4), np.array([1, 1, 1])).volume_ml < 30


def test_segment_hotspot_at_gives_one_mask_for_both_peaks_of_a_tumor():
    pet = create_pet((-13, 10, 10), (15, 8, 10))
    first, second = (segment_hotspot_at(pet, np.array([x, 1, 1])) for x in (-13, 15))
    assert first.count_overlap(second) == first.voxel_count == second.voxel_count


@pytest.mark.parametrize(("point", "cause"), [((900, 0, 0), "outside the PET"), ((-80, 0, 0), "SUV reaches 1.0")])
def test_segment_hotspot_at_refuses_a_point_without_uptake(point, cause):
    with pytest.raises(InputError, match=cause):
        segment_hotspot_at(create_pet((41, 11, 8)), np.array(point), Threshold.FIXED)


def test_propose_hotspots_needs_suv_or_contrast_and_skips_known_masks():
    pet = create_pet((-81, 9, 6), (-31, 2.5, 6), (21, 1, 6), (81, 5, 6), background=0.5)
    assert [round(mask.centroid_lps[0]) for mask in propose_hotspots(pet)] == [-81, 81, -31]
    assert [round(mask.centroid_lps[0]) for mask in propose_hotspots(pet, [ball((85, 1, 1), 6)])] == [-81, -31]
    assert not list(propose_hotspots(create_pet((1, 0.5, 6), background=2.5)))


def test_measure_uptake_of_a_sphere_with_one_hot_voxel():
    mask = ball((1, 1, 1), 30)
    pet = Volume(np.where(mask.within(), 5, 1).astype(np.float32), GRID)
    pet.array[50, 35, 60] = 30
    uptake = measure_uptake(pet, mask)
    assert (uptake.suv_max, uptake.volume_ml) == (30, pytest.approx(14.1, rel=0.02))
    assert uptake.suv_peak == pytest.approx(5 + 25 * GRID.voxel_volume_ml, abs=0.005)
    assert uptake.tlg == pytest.approx(5 * uptake.volume_ml + 25 * GRID.voxel_volume_ml)
    cold = measure_uptake(pet, ball((61, 1, 1), 30))
    total = aggregate_uptake([uptake, cold])
    assert (total.suv_max, total.tlg) == (30, pytest.approx(uptake.tlg + cold.volume_ml))


def test_crop_is_axis_aligned_for_any_axis_order():
    flipped = Grid.from_ijk_to_lps(GRID.shape, np.diag([-2.0, 2, -2]), (119, -69, 99))
    crop = CropSpec(4, (8, 6, 6)).crop_volume(Volume(X[::-1, :, ::-1], flipped), np.array([115, 0, 0]), fill=-1)
    assert np.allclose(crop, CropSpec(4, (8, 6, 6)).crop_volume(Volume(X, GRID), np.array([115, 0, 0]), fill=-1))
    assert crop[0, 0].tolist() == pytest.approx([105, 109, 113, 116, -1, -1])  # 116 is the last pair's mean
    assert CropSpec(2, (9, 9, 9)).crop_mask(Mask.from_array(ball((1, 1, 1), 9).within(), GRID))[4, 4].tolist() == [
        0,
        0,
        *[1] * 5,
        0,
        0,
    ]


def test_find_companion_files_in_autopet_layouts(tmp_path):
    version_1_paths = [tmp_path / "study" / f"{name}.nii.gz" for name in ("CT", "SUV", "SEG")]
    version_3_paths = [
        tmp_path / name for name in ("imagesTr/a b_0000.nii.gz", "imagesTr/a b_0001.nii.gz", "labelsTr/a b.nii.gz")
    ]
    for path in version_1_paths + version_3_paths:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    assert find_companion_files(tmp_path / "study") == PetFiles(*version_1_paths)
    assert find_companion_files(version_3_paths[0]) == PetFiles(*version_3_paths)
    assert find_companion_files(version_1_paths[0]) == PetFiles(version_1_paths[0])
