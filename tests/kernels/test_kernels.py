import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import skcolor as sc
from skcolor._utils import memory_limits
from skcolor.presets import make_color_emd_classifier
from tests.helpers import make_signatures

TRAIN_SIGNATURES, TEST_SIGNATURES = make_signatures(12), make_signatures(3, seed=1)


def compute_off_diagonal_mean(distances):
    return distances[~np.eye(len(distances), dtype=bool)].mean(axis=0)


def test_emd_kernel_scale_depends_only_on_training_set():
    expected = np.exp(
        -2
        * sc.pairwise_emd(TEST_SIGNATURES, TRAIN_SIGNATURES)
        / compute_off_diagonal_mean(sc.pairwise_emd(TRAIN_SIGNATURES))
    )
    np.testing.assert_allclose(
        sc.EMDKernel(gamma=2).fit(TRAIN_SIGNATURES).transform(TEST_SIGNATURES), expected
    )
    assert sc.EMDKernel().fit_transform(TRAIN_SIGNATURES[:1] * 2).tolist() == [[1, 1], [1, 1]]


def test_precomputed_channels_support_nested_cross_validation():
    metrics, y = ("euclidean", "cityblock"), np.arange(12) % 2
    stacked_distances = np.dstack(
        [sc.pairwise_emd(TRAIN_SIGNATURES, metric=metric) for metric in metrics]
    )
    kernel_sum = sc.MultiFeatureKernelSum(
        [(metric, sc.EMDKernel(metric)) for metric in metrics], [1, 3]
    )
    models = [
        make_pipeline(kernel, SVC(kernel="precomputed"))
        for kernel in (sc.EMDKernel("precomputed", weights=[1, 3]), kernel_sum)
    ]
    searches = [GridSearchCV(model, {"svc__C": [1, 10]}, cv=2) for model in models]
    scores = [
        cross_val_predict(search, X, y, cv=KFold(3), method="decision_function")
        for search, X in zip(searches, (stacked_distances, TRAIN_SIGNATURES))
    ]
    np.testing.assert_allclose(*scores, atol=1e-6)


@pytest.mark.parametrize("combine", ["distances", "kernels"])
def test_kernel_sum_matches_formula(combine):
    unfitted_kernel = sc.EMDKernel()
    branches = [("a", unfitted_kernel), ("b", sc.EMDKernel("cityblock")), ("c", "drop")]
    euclidean_kernel, cityblock_kernel = (
        sc.EMDKernel(metric).fit(TRAIN_SIGNATURES).transform(TEST_SIGNATURES)
        for metric in ("euclidean", "cityblock")
    )
    kernel_sum = sc.MultiFeatureKernelSum(branches, {"b": 3}, combine).fit(TRAIN_SIGNATURES)
    np.testing.assert_allclose(
        kernel_sum.transform(TEST_SIGNATURES),
        euclidean_kernel**0.25 * cityblock_kernel**0.75
        if combine == "distances"
        else (euclidean_kernel + 3 * cityblock_kernel) / 4,
    )
    assert not hasattr(unfitted_kernel, "mean_distance_")
    outer_sum = sc.MultiFeatureKernelSum([("inner", kernel_sum)]).set_params(
        inner__b="drop", inner__a__gamma=2
    )
    np.testing.assert_allclose(
        outer_sum.fit(TRAIN_SIGNATURES).transform(TEST_SIGNATURES), euclidean_kernel**2
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, 2]}, "weights"),
        ({"weights": {"z": 1}}, "unknown"),
        ({"a": "drop"}, "dropped"),
        ({"a": sc.EMDNystroem(2)}, "end in a kernel"),
    ],
)
def test_kernel_sum_rejects_invalid_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        sc.MultiFeatureKernelSum([("a", sc.EMDKernel())]).set_params(**options).fit(
            TRAIN_SIGNATURES
        )


@given(
    st.integers(2, 140),
    st.sampled_from([1, 15, 16, 100, 2100]),
    st.sampled_from(["chi2", "sqeuclidean"]),
)
def test_exponential_kernel_matches_formula(n_samples, n_features, metric):
    rows = np.random.default_rng(0).random((n_samples, n_features)).round(1)
    distances = -additive_chi2_kernel(rows) if metric == "chi2" else cdist(rows, rows, metric)
    kernel = sc.ExponentialKernel(metric, 0.5)
    training_kernel = kernel.fit_transform(rows)
    np.testing.assert_allclose(
        training_kernel,
        np.exp(-0.5 * distances / compute_off_diagonal_mean(distances)),
        rtol=1e-5,
    )
    np.testing.assert_array_equal(kernel.transform(rows[1:4]), training_kernel[1:4])


def test_nystroem_reproduces_exact_kernel():
    features = sc.EMDNystroem(50).fit_transform(TRAIN_SIGNATURES)
    np.testing.assert_allclose(
        features @ features.T, sc.EMDKernel().fit_transform(TRAIN_SIGNATURES), atol=1e-6
    )


def test_nystroem_approximates_indefinite_kernel():
    grid_points = [[i, j] for i in range(3) for j in range(3)]
    signatures = [
        sc.Signature([first, second], [1, 1]) for first in grid_points for second in grid_points
    ]
    assert np.linalg.eigvalsh(sc.EMDKernel(gamma=0.1).fit_transform(signatures))[0] < -1e-3
    features = sc.EMDNystroem(gamma=0.1).fit_transform(signatures)
    np.testing.assert_allclose(
        features @ features.T, sc.EMDKernel(gamma=0.1).fit_transform(signatures), atol=0.02
    )


def test_oversized_kernel_raises_before_feature_extraction(monkeypatch):
    monkeypatch.setattr(memory_limits, "get_memory_limit", lambda: 10**8)
    monkeypatch.delattr(sc.HarrisLaplace, "transform_sample")
    with pytest.raises(MemoryError, match="EMDNystroem"):
        make_color_emd_classifier().fit([np.zeros((4, 4))] * 4000, [0, 1] * 2000)


@pytest.mark.parametrize("metric", ["chi2", "sqeuclidean"])
@pytest.mark.parametrize("n_features", [32, 100])
def test_exponential_kernel_is_independent_of_column_position(metric, n_features):
    rows = np.random.default_rng(0).random((40, n_features))
    kernel = sc.ExponentialKernel(metric).fit(rows).transform(rows.copy())
    np.testing.assert_array_equal(kernel, kernel.T)
