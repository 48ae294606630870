import numpy as np
import ot
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from skcolor import Descriptors, EMDKernel, Signature, SignatureClusterer, pairwise_emd
from skcolor.kernels import _block
from tests.helpers import make_signatures


def compute_reference_emd(source, target, metric="euclidean"):
    costs = cdist(source.centers, target.centers, metric)
    scale = costs.max() or 1
    return scale * ot.emd2(source.weights, target.weights, costs / scale, numItermax=10**8)


def make_edge_case_signature(rng, n_clusters, n_features, distribution, scale, dtype):
    centers, weights = rng.random((n_clusters, n_features)), rng.random(n_clusters) + 1e-3
    if distribution == "ties":
        centers, weights = centers.round(), np.ones(n_clusters)
    elif distribution == "zero weights":
        weights[1::2] = 0
    elif distribution == "outlier":
        centers[0], weights[0] = 1e6, 10.0 ** -rng.integers(12)
    elif distribution == "offset":
        centers += 1e4
    elif distribution == "near duplicates":
        centers, weights = (
            np.random.default_rng(0).random((n_clusters, n_features)) + 1e-5 * centers,
            np.ones(n_clusters),
        )
    elif distribution == "two levels":
        centers = np.where(np.arange(n_features) % 2, 1.0, -1.0) * (1 + 1.5 * centers[:, :1])
    return Signature((centers * scale).astype(dtype), weights)


@settings(max_examples=400)
@given(
    st.integers(1, 110),
    st.integers(1, 110),
    st.sampled_from([1, 2, 7, 64, 128, 391]),
    st.sampled_from(
        ["uniform", "ties", "zero weights", "outlier", "offset", "near duplicates", "two levels"]
    ),
    st.sampled_from([1e-25, 1e-8, 1, 1, 1e9]),
    st.sampled_from([np.float32, np.float64]),
)
def test_emd_matches_pot(source_size, target_size, n_features, distribution, scale, dtype):
    rng = np.random.default_rng([source_size, target_size])
    source, target, second_target = (
        make_edge_case_signature(rng, n_clusters, n_features, distribution, scale, dtype)
        for n_clusters in (source_size, target_size, source_size)
    )
    distances = pairwise_emd([source], [target, second_target, source])[0]
    np.testing.assert_allclose(
        distances,
        [compute_reference_emd(source, target), compute_reference_emd(source, second_target), 0],
        rtol=1e-5,
        atol=1e-15 * scale,
    )
    np.testing.assert_array_equal(
        pairwise_emd([second_target, target], [source])[::-1, 0], distances[:2]
    )


@pytest.mark.parametrize(("n_clusters", "n_features"), [(10, 128), (40, 384), (100, 128), (256, 8)])
def test_well_conditioned_pairs_use_compiled_simplex(n_clusters, n_features, monkeypatch):
    monkeypatch.delattr(_block, "solve_with_pot")
    signatures = make_signatures(6, n_clusters, n_features)
    np.testing.assert_allclose(
        pairwise_emd(signatures)[0, 1:],
        [compute_reference_emd(signatures[0], target) for target in signatures[1:]],
        rtol=1e-6,
    )


def test_emd_supports_large_and_mixed_cluster_counts():
    signatures = [
        make_signatures(1, n_clusters, 5, seed)[0]
        for seed, n_clusters in enumerate([3, 500, 40, 500, 1])
    ]
    np.testing.assert_allclose(
        pairwise_emd(signatures),
        [[compute_reference_emd(source, target) for target in signatures] for source in signatures],
        rtol=1e-5,
    )


@pytest.mark.parametrize("metric", ["sqeuclidean", "cityblock", "chebyshev", "cosine"])
def test_ground_metrics_match_pot(metric):
    source, target = make_signatures(2)
    assert pairwise_emd([source], [target], metric=metric)[0, 0] == pytest.approx(
        compute_reference_emd(source, target, metric)
    )


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine"])
@pytest.mark.parametrize("n_features", [0, 6])
def test_image_without_regions_supports_every_metric(metric, n_features):
    (empty,) = SignatureClusterer().transform([Descriptors(np.empty((0, n_features)))])
    signatures = make_signatures(2)
    # The only feasible flow sends every cluster to the zero center.
    expected = [
        1
        if metric == "cosine"
        else cdist(np.zeros((1, 6)), signature.centers, metric)[0] @ signature.weights
        for signature in signatures
    ]
    distances = pairwise_emd([empty], [*signatures, empty], metric=metric)[0]
    np.testing.assert_allclose(distances, [*expected, 0], rtol=1e-5)
    assert np.isfinite(EMDKernel(metric).fit_transform([*signatures, empty])).all()


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_cosine_distance_of_zero_centers(scale):
    source = Signature([[0, 0], [scale, 0]], [1, 1])
    target = Signature([[0, 0], [3 * scale, 4 * scale]], [1, 3])
    # The flows are 1/4 between the zeros, 1/4 from zero at cost 1, and 1/2 at cost 1 - 3/5.
    assert pairwise_emd([source], [target], metric="cosine")[0, 0] == pytest.approx(0.45)


def test_emd_is_independent_of_batch():
    signatures = make_signatures(70, 23, 128)
    distances = pairwise_emd(signatures)
    np.testing.assert_array_equal(distances, distances.T)
    np.testing.assert_array_equal(
        pairwise_emd(signatures[50:], signatures[3:40], n_jobs=2), distances[50:, 3:40]
    )


def test_invalid_signature_error_messages():
    (valid_signature,) = make_signatures(1)
    with pytest.raises(ValueError, match=r"(?s)n_features=6.*sample 1"):
        pairwise_emd([valid_signature, Signature([[1.0]], [1])])
    with pytest.raises(TypeError, match="put SignatureClusterer before it"):
        pairwise_emd([np.ones((3, 6))])
    with pytest.raises(ValueError, match="read-only"):
        valid_signature.centers[0, 0] = np.nan
