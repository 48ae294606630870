import numpy as np
import ot
import pytest
from scipy.spatial.distance import cdist
from skimage import data
from sklearn.cluster import AgglomerativeClustering
from sklearn.manifold import Isomap
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.pipeline import make_pipeline

import skcolor as sc
from skcolor import io
from tests.helpers import make_signatures


def make_dataset(seed):
    rng = np.random.default_rng(seed)
    images = [
        texture[top : top + 64, left : left + 64]
        for texture in (data.brick(), data.gravel())
        for top, left in rng.integers(0, 448, (6, 2))
    ]
    return images, np.repeat([0, 1], 6)


def test_nearest_neighbors_follow_emd_stage(tmp_path):
    model = make_pipeline(
        sc.DenseSampler(8),
        sc.SIFT(),
        sc.SignatureClusterer(),
        sc.EMDDistance(),
        KNeighborsClassifier(1, metric="precomputed"),
    )
    assert model.fit(*make_dataset(0)).score(*make_dataset(1)) > 0.8
    io.save_model(tmp_path / "model", model)
    assert io.load_model(tmp_path / "model").score(*make_dataset(1)) > 0.8
    assert cross_val_score(model, *make_dataset(0), cv=2).mean() > 0.8


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_emd_distance_matches_pot(metric):
    training, queries = make_signatures(4), make_signatures(2, seed=1)
    expected = [
        [
            ot.emd2(query.weights, target.weights, cdist(query.centers, target.centers, metric))
            for target in training
        ]
        for query in queries
    ]
    actual = sc.EMDDistance(metric).fit(training).transform(queries)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_emd_distance_shares_the_pair_cache(call_counts):
    signatures = make_signatures(6)
    distance = sc.EMDDistance().fit(signatures)
    assert call_counts["pairs"] == 0
    distance.fit_transform(signatures)
    sc.EMDKernel().fit(signatures)
    assert call_counts["pairs"] == 15


def test_emd_distance_feeds_unsupervised_estimators():
    signatures = [sc.Signature([[position]], [1]) for position in (0, 1, 3, 20, 22)]
    clustering = AgglomerativeClustering(metric="precomputed", linkage="average")
    labels = make_pipeline(sc.EMDDistance(), clustering).fit_predict(signatures)
    assert (labels == labels[0]).tolist() == [True, True, True, False, False]
    embedding = Isomap(n_neighbors=4, n_components=1, metric="precomputed")
    positions = make_pipeline(sc.EMDDistance(), embedding).fit_transform(signatures)[:, 0]
    np.testing.assert_allclose(np.abs(positions - positions[0]), [0, 1, 3, 20, 22], atol=1e-3)
    search = make_pipeline(sc.EMDDistance(), NearestNeighbors(metric="precomputed")).fit(signatures)
    distances = search[:-1].transform([sc.Signature([[19]], [1])])
    assert search[-1].kneighbors(distances, 2, return_distance=False).tolist() == [[3, 4]]


@pytest.mark.parametrize(
    "kernel",
    [
        sc.EMDKernel(),
        make_pipeline(sc.EMDKernel(), "passthrough"),
        sc.MultiFeatureKernelSum([("a", sc.EMDKernel())]),
    ],
)
def test_kernel_before_precomputed_metric_raises(kernel):
    model = make_pipeline(kernel, KNeighborsClassifier(1, metric="precomputed"))
    with pytest.raises(ValueError, match=r"KNeighborsClassifier.*Put EMDDistance before it"):
        model.fit(make_signatures(4), [0, 1, 0, 1])


def test_emd_distance_feeds_precomputed_kernel():
    signatures = make_signatures(4)
    actual = make_pipeline(sc.EMDDistance(), sc.EMDKernel("precomputed")).fit_transform(signatures)
    np.testing.assert_allclose(actual, sc.EMDKernel().fit_transform(signatures))
