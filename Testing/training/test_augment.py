import numpy as np
import torch

from EviGroundLib.training.augment import crop_patch, resample_patch


def test_resample_patch_with_identity_matrix_equals_crop_patch():
    volume = torch.arange(20 * 21 * 22.0).view(1, 20, 21, 22)
    center = np.array([9, 10, 11])
    expected = volume[:, 8:11, 8:13, 8:15]
    assert torch.allclose(resample_patch(volume, center, np.eye(3), (3, 5, 7)), expected, atol=0.01)
    assert torch.equal(crop_patch(volume, center, (3, 5, 7)), expected)
