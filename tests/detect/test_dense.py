import numpy as np
import pytest

from skcolor import DenseSampler
from tests.helpers import transform_sample


def test_dense_sampler_grid_spacing():
    image = np.zeros((20, 41))
    keypoints = transform_sample(DenseSampler(5, (1, 2)), image)
    _, counts_per_scale = np.unique(keypoints.scale, return_counts=True)
    assert counts_per_scale.tolist() == [32, 8]
    assert np.unique(keypoints.xy[32:, 0]).tolist() == [5, 15, 25, 35]
    assert len(transform_sample(DenseSampler(5, (1, 2), grow_step=False), image)) == 64


def test_dense_sampler_rejects_negative_scale():
    with pytest.raises(ValueError, match="scales"):
        transform_sample(DenseSampler(scales=[1, -1]), np.zeros((5, 5)))
