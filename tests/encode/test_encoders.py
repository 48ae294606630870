import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import softmax
from skimage.feature import fisher_vector
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

import skcolor as sc
from tests.helpers import transform_sample


@pytest.fixture
def samples():
    """Six matrices of 300 descriptors with 7 features, drawn from five Gaussians."""
    generator = np.random.default_rng(0)
    centers = generator.normal(size=(5, 7)) * 2 + 10

    def draw_descriptors():
        labels = generator.integers(5, size=300)
        return (centers[labels] + generator.normal(size=(300, 7))).astype(np.float32)

    return [draw_descriptors() for _ in range(6)]


def test_signature_inertia_matches_scikit_learn(photo):
    keypoints = transform_sample(sc.DenseSampler(4), photo)
    values = transform_sample(sc.SIFT(), keypoints).values
    signature = transform_sample(sc.SignatureClusterer(), values)
    squared_distances = cdist(values, signature.centers, "sqeuclidean")
    reference_inertia = np.mean(
        [KMeans(40, n_init=1, random_state=seed).fit(values).inertia_ for seed in range(3)]
    )
    assert squared_distances.min(axis=1).sum() <= 1.02 * reference_inertia
    expected_weights = np.bincount(squared_distances.argmin(axis=1)) / len(values)
    np.testing.assert_allclose(signature.weights, expected_weights, atol=0.005)


@given(
    st.integers(1, 90),
    st.integers(1, 40),
    st.integers(1, 50),
    st.integers(1, 60),
    st.sampled_from([1e-9, 1, 1e9]),
)
def test_signature_cluster_count_and_mean(row_count, n_features, n_clusters, distinct_count, scale):
    generator = np.random.default_rng(row_count)
    distinct_rows = (generator.random((distinct_count, n_features)) * scale).astype(np.float32)
    values = distinct_rows[generator.integers(distinct_count, size=row_count)]
    signature = transform_sample(sc.SignatureClusterer(n_clusters), values)
    assert len(signature) == min(n_clusters, len(np.unique(values, axis=0)))
    np.testing.assert_allclose(
        signature.weights @ signature.centers, values.mean(axis=0), rtol=1e-4
    )


def test_bag_of_words_matches_reference(samples):
    hard_encoder = sc.BagOfWords(12).fit(samples)
    squared_distances = cdist(samples[0], hard_encoder.words_, "sqeuclidean")
    expected = np.bincount(squared_distances.argmin(axis=1), minlength=12) / 300
    np.testing.assert_allclose(transform_sample(hard_encoder, samples[0]), expected)

    training_distances = cdist(np.vstack(samples), hard_encoder.words_, "sqeuclidean")
    variance = training_distances.min(axis=1).mean() / 10
    expected = softmax(-squared_distances / (2 * variance), axis=1).mean(axis=0)
    soft_encoder = sc.BagOfWords(12, assignment="soft").fit(samples)
    np.testing.assert_allclose(transform_sample(soft_encoder, samples[0]), expected, atol=1e-4)


@pytest.mark.parametrize("normalization", ["sqrt", "intra", None])
def test_vlad_with_pca_matches_reference(samples, normalization):
    vlad = sc.VLAD(4, pca=3, normalization=normalization).fit(samples)
    _, eigenvectors = np.linalg.eigh(np.cov(np.vstack(samples).T))
    principal_axes = eigenvectors[:, :-4:-1]
    np.testing.assert_allclose(np.abs(vlad.pca_components_ @ principal_axes), np.eye(3), atol=1e-4)
    points = (samples[0] - vlad.pca_mean_) @ vlad.pca_components_.T
    word_indices = cdist(points, vlad.words_).argmin(axis=1)
    residual_sums = [
        (points[word_indices == index] - word).sum(axis=0) for index, word in enumerate(vlad.words_)
    ]
    blocks = np.array(residual_sums) / 300
    if normalization:
        blocks = np.sign(blocks) * np.sqrt(np.abs(blocks))
        blocks /= np.linalg.norm(blocks, axis=1, keepdims=True) if normalization == "intra" else 1
        blocks /= np.linalg.norm(blocks)
    np.testing.assert_allclose(transform_sample(vlad, samples[0]), blocks.ravel(), atol=1e-4)


def make_gaussian_mixture(encoder):
    """Return the mixture of a fitted FisherVector as a scikit-learn estimator."""
    mixture = GaussianMixture(len(encoder.weights_), covariance_type="diag")
    mixture.weights_ = encoder.weights_
    mixture.means_ = encoder.means_
    mixture.covariances_ = encoder.variances_
    mixture.precisions_cholesky_ = encoder.variances_**-0.5
    return mixture


def test_fisher_vector_matches_scikit_image(samples):
    encoder = sc.FisherVector(6, normalization=None).fit(samples)
    reference = fisher_vector(samples[0].astype(float), make_gaussian_mixture(encoder))
    # scikit-image prepends the weight gradients, and its sigma gradients have the opposite sign.
    mean_gradients, sigma_gradients = reference[6:].reshape(2, 6, 7)
    expected = np.hstack([mean_gradients, -sigma_gradients]).ravel()
    np.testing.assert_allclose(transform_sample(encoder, samples[0]), expected, atol=1e-4)
    normalized = np.sign(expected) * np.sqrt(np.abs(expected) / np.abs(expected).sum())
    assert transform_sample(sc.FisherVector(6).fit(samples), samples[0]) @ normalized > 0.9999


def test_mixture_log_likelihood_matches_scikit_learn(samples):
    points = np.vstack(samples).astype(float)
    reference = GaussianMixture(5, covariance_type="diag", random_state=0).fit(points)
    mixture = make_gaussian_mixture(sc.FisherVector(5).fit(samples))
    assert mixture.score(points) > reference.score(points) - 0.01


def test_pyramid_cells_are_encoded_independently(samples):
    xy = np.random.default_rng(0).random((300, 2)) * (60, 30) - 0.5
    keypoints = sc.Keypoints(np.zeros((30, 60)), xy, 1)
    descriptors = [sc.Descriptors(values, keypoints) for values in samples]
    single_cell_encoder = sc.FisherVector(3).fit(descriptors)
    cell_masks = [
        slice(None),
        xy[:, 0] < 29.5,
        xy[:, 0] >= 29.5,
        *((xy[:, 1] + 0.5) // 10 == row for row in range(3)),
    ]
    encodings = [transform_sample(single_cell_encoder, samples[0][mask]) for mask in cell_masks]
    expected = np.hstack(encodings) / 6**0.5
    encoder = sc.FisherVector(3, pyramid=[(1, 1), (1, 2), (3, 1)]).fit(descriptors)
    np.testing.assert_allclose(transform_sample(encoder, descriptors[0]), expected, atol=1e-3)
    with pytest.raises(ValueError, match="with regions"):
        transform_sample(encoder, samples[0])


@pytest.mark.parametrize(
    ("encoder", "prefix", "suffixes"),
    [
        (sc.BagOfWords(2), "bagofwords", ["word0", "word1"]),
        (sc.VLAD(2, pca=2), "vlad", ["word0_0", "word0_1", "word1_0", "word1_1"]),
        (
            sc.FisherVector(1, pca=2),
            "fishervector",
            ["word0_mean0", "word0_mean1", "word0_spread0", "word0_spread1"],
        ),
    ],
)
def test_encoder_column_names(samples, encoder, prefix, suffixes):
    encoder.set_params(pyramid=[(1, 1), (2, 1)]).fit(samples)
    cell_names = "1x1_0", "2x1_0", "2x1_1"
    expected = [f"{prefix}_{cell_name}_{suffix}" for cell_name in cell_names for suffix in suffixes]
    assert encoder.get_feature_names_out().tolist() == expected


@pytest.mark.parametrize(
    "encoder", [sc.BagOfWords(3), sc.VLAD(3, pca=2), sc.FisherVector(3), sc.PrototypeDistances()]
)
def test_encoder_empty_constant_and_mismatched_descriptors(samples, encoder):
    assert np.isfinite(encoder.fit_transform([np.empty((0, 7))] * 2)).all()
    assert np.isfinite(encoder.fit_transform([np.ones((4, 7))] * 2)).all()
    rows = encoder.fit_transform([np.empty((0, 0)), *samples, np.empty((0, 7))])
    np.testing.assert_array_equal(rows[0], rows[-1])
    with pytest.raises(ValueError, match=r"(?s)n_features=7.*sample 1"):
        encoder.transform([samples[0], samples[1][:, :3]])
    with pytest.raises(ValueError, match=r"(?s)n_features=.*sample 1"):
        encoder.fit([samples[0], samples[1][:, :3]])


@pytest.mark.parametrize(
    ("scaling", "metric"),
    [("auto", "seuclidean"), ("mahalanobis", "mahalanobis"), (None, "euclidean")],
)
def test_prototype_distances_match_scipy(samples, scaling, metric):
    points = np.vstack(samples).astype(float)
    metric_params = {
        "seuclidean": {"V": points.var(axis=0)},
        "mahalanobis": {"VI": np.linalg.inv(np.cov(points.T, ddof=0))},
    }
    expected = cdist(samples[0] + 1, points, metric, **metric_params.get(metric, {})).min(axis=0)
    encoder = sc.PrototypeDistances(scaling=scaling).fit(samples)
    np.testing.assert_allclose(transform_sample(encoder, samples[0] + 1), expected, rtol=1e-4)

    subsampled_encoder = sc.PrototypeDistances(50, scaling=scaling).fit(samples)
    distances = subsampled_encoder.transform(samples)
    assert transform_sample(subsampled_encoder, np.empty((0, 7))).min() > distances.max()
    assert distances.shape == (6, 50)


def test_mixture_is_independent_of_n_jobs():
    sc.set_config(cache_max_bytes=0)
    samples = [np.random.default_rng(0).random((13_000, 3))]  # Several chunks.
    serial, parallel = (sc.FisherVector(70, n_jobs=n_jobs).fit(samples) for n_jobs in (1, 3))
    np.testing.assert_array_equal(parallel.means_, serial.means_)
