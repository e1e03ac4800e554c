import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays

from EviGroundLib.core.windows import BONE, LUNG, SOFT_TISSUE
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.imaging.measure import measure_long_axis_mm, measure_mask, measure_thickness_mm
from EviGroundLib.language.location_confidence import get_location_window
from phantoms import GRID, X, Y, Z, ball

TINY_GRID = Grid.from_ijk_to_lps((3, 4, 5), np.eye(3), (0, 0, 0))
FINE_GRID = Grid.from_ijk_to_lps((30, 90, 80), np.diag([0.7, 0.6, 2.0]), (-28, -27, -29))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(arrays(bool, TINY_GRID.shape), arrays(bool, TINY_GRID.shape))
def test_cropped_masks_combine_like_whole_arrays(first_array, second_array):
    first = Mask.from_array(first_array, TINY_GRID)
    second = Mask.from_array(second_array, TINY_GRID)
    assert np.array_equal((first & second).within(), first_array & second_array)
    assert np.array_equal((first - second).within(), first_array & ~second_array)
    assert np.array_equal(Mask.union([first, second]).within(), first_array | second_array)
    assert first.count_overlap(second) == (first_array & second_array).sum()


def test_ras_negates_the_first_two_axes_of_lps():
    assert GRID.ijk_to_ras @ [1, 2, 3, 1] == pytest.approx([117, 65, -93, 1])
    assert Grid.from_ijk_to_ras(GRID.shape, GRID.ijk_to_ras).matches(GRID)


def test_masks_on_different_grids_do_not_combine():
    with pytest.raises(ValueError, match="grids differ"):
        ball((0, 0, 0), 20).count_overlap(ball((0, 0, 0), 20, FINE_GRID))


def test_resample_to_keeps_position_and_volume():
    moved = ball((6, -4, 2), 30, FINE_GRID).resample_to(GRID)
    assert moved.centroid_lps == pytest.approx([6, -4, 2], abs=0.5)
    assert moved.volume_ml == pytest.approx(14.1, rel=0.05)


def test_focus_point_of_a_ring_lies_on_the_ring():
    ring = Mask.from_array((abs(np.hypot(X, Y) - 40) < 5) & (abs(Z) < 6), GRID)
    assert np.hypot(*ring.focus_point_lps[:2]) == pytest.approx(40, abs=2)


def test_a_ball_measures_its_diameter_volume_and_density():
    mask = ball((0, 0, 1), 24, FINE_GRID)
    result = measure_mask(Volume(np.where(mask.within(), 35, -800), FINE_GRID), mask)
    assert result.long_axis_mm == pytest.approx(24, abs=0.5)
    assert result.volume_ml == pytest.approx(7.24, rel=0.02)
    assert (result.min, result.mean, result.max, result.unit) == (35, 35, 35, "HU")


@pytest.mark.parametrize("slope", [1, -1])
def test_the_long_axis_follows_a_diagonal(slope):
    rod = Mask.from_array((abs(X - slope * Y) < 1) & (abs(X) < 30) & (abs(Z) < 50), GRID)
    assert measure_long_axis_mm(rod) == pytest.approx(58 * 2**0.5 + 1, abs=0.2)


def test_thickness_is_across_a_layer_not_along_it():
    assert measure_thickness_mm(Mask.from_array((abs(X) < 50) & (abs(Y) < 10) & (abs(Z) < 20), GRID)) == pytest.approx(
        20, abs=1
    )


def test_window_depends_on_the_location():
    assert [get_location_window(location) for location in ("left lung", "pleura", "ribs")] == [LUNG, SOFT_TISSUE, BONE]
    assert [(window.level, window.width) for window in (LUNG, SOFT_TISSUE, BONE)] == [
        (-600, 1500),
        (40, 350),
        (800, 2600),
    ]
