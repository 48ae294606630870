"""Response weighting and the projection of color SIFT centers."""

from importlib import resources

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import skcolor as sc
from skcolor import io
from tests.helpers import assert_identical, transform_sample


@given(st.floats(0, 1), st.floats(1e-9, 1e9), st.sampled_from([1e-3, 1.0]))
def test_cluster_weights_follow_the_responses(exponent, ratio, unit):
    is_second = np.arange(400) >= 200
    keypoints = sc.Keypoints(None, np.zeros((400, 2)), 1, unit * np.where(is_second, ratio, 1))
    clusterer = sc.SignatureClusterer(response_exponent=exponent)
    signature = transform_sample(clusterer, sc.Descriptors(is_second[:, None], keypoints))
    expected = ratio**exponent / (1 + ratio**exponent)
    assert signature.weights @ signature.centers[:, 0] == pytest.approx(expected, abs=1 / 400)


def test_projection_matches_the_matrix_product(photo, tmp_path):
    descriptors = sc.OpponentSIFT().transform(sc.HarrisLaplace().transform([photo, photo[:4, :4]]))
    matrix = np.load(resources.files("skcolor.encode") / "color_sift_projection.npy")
    projected = sc.SignatureClusterer().transform(descriptors)
    for actual, plain in zip(
        projected, sc.SignatureClusterer(project=False).transform(descriptors)
    ):
        np.testing.assert_allclose(
            actual.centers, plain.centers @ matrix.T.astype(float), atol=1e-5
        )
        np.testing.assert_array_equal(actual.weights, plain.weights)
    io.save_features(tmp_path / "features", descriptors)
    loaded = io.load_features(tmp_path / "features")
    assert_identical(sc.SignatureClusterer().transform(loaded), projected)


def test_other_descriptors_of_the_same_width_are_not_projected():
    values = np.random.default_rng(0).random((50, 384))
    assert transform_sample(sc.SignatureClusterer(), values).centers.shape == (40, 384)
