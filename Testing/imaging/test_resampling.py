import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from EviGroundLib.imaging import Grid, Volume, resampling

SPACINGS = st.tuples(*[st.sampled_from([-2.3, -0.7, 0.53, 1.1, 3.1])] * 3)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(SPACINGS, SPACINGS, st.sampled_from([np.int16, np.float32]))
def test_resample_linear_equals_itk_on_parallel_axes(source_spacing, target_spacing, dtype):
    array = np.random.default_rng(0).integers(-1000, 1000, (13, 14, 15)).astype(dtype)
    source = Grid.from_ijk_to_lps(array.shape, np.diag(source_spacing), -7 * np.array(source_spacing) + 0.1234)
    target = Grid.from_ijk_to_lps((9, 10, 11), np.diag(target_spacing), -5 * np.array(target_spacing))
    actual = Volume(array, source).resample_linear(target, fill=-7).array
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(resampling, "_MAX_MISALIGNMENT_VOXELS", -1)
        expected = Volume(array, source).resample_linear(target, fill=-7).array
    assert np.allclose(actual, expected, atol=0.01)


def test_resample_linear_fills_a_grid_outside_the_volume():
    volume = Volume(np.ones((4, 4, 4), bool), Grid.from_ijk_to_lps((4, 4, 4), np.eye(3), (0, 0, 0)))
    for origin in ((90, 0, 0), (0, 0, 90)):
        assert (volume.resample_linear(Grid.from_ijk_to_lps((2, 2, 2), np.eye(3), origin), fill=-7).array == -7).all()
