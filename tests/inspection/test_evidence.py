"""Evidence maps against finite differences, and against images with a known answer."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler
from sklearn.svm import SVC, LinearSVC

import skcolor as sc
from skcolor import io, presets
from skcolor.encode import project_color_sift
from skcolor.inspection import compute_evidence_map
from skcolor.inspection._classifiers import attribute_score, compute_score_gradient
from skcolor.inspection._rendering import render_contributions
from skcolor.inspection._trace import Contributions

FIXTURES = Path(__file__).parents[1] / "io" / "fixtures"
LABELS = np.arange(18) % 3
BLANK_IMAGE = np.zeros((20, 30))


def make_descriptors(seed, count=40):
    rng = np.random.default_rng(seed)
    keypoints = sc.Keypoints(BLANK_IMAGE, rng.random((count, 2)) * (29, 19), 1.0)
    return sc.Descriptors(rng.normal(size=(count, 4)) + seed % 3 * 0.5, keypoints)


def repeat_descriptors(descriptors, counts):
    indices = np.repeat(np.arange(len(descriptors)), counts)
    return sc.Descriptors(descriptors.values[indices], descriptors.regions.select(indices))


def make_kernel_sum(combine):
    branches = [
        ("a", make_pipeline(sc.BagOfWords(5), sc.ExponentialKernel("chi2"))),
        ("b", make_pipeline(sc.PerImage(sc.VLAD(2)), sc.ExponentialKernel(gamma=0.5))),
    ]
    return sc.MultiFeatureKernelSum(branches, [1, 3], combine)


def make_feature_union():
    branches = [("a", sc.VLAD(2)), ("b", "drop"), ("c", sc.FisherVector(2))]
    return FeatureUnion(branches, transformer_weights={"a": 2.0})


@pytest.mark.parametrize(
    "steps",
    [
        [sc.FisherVector(3), sc.OneVsRestSVC(kernel="linear")],
        [sc.FisherVector(3, normalization="intra", pca=3, position=True), LinearSVC()],
        [sc.FisherVector(2, normalization=None, pyramid=[(1, 1), (2, 1)]), RidgeClassifier()],
        [sc.VLAD(3, normalization="intra"), StandardScaler(), LogisticRegression()],
        [sc.BagOfWords(6, pyramid=[(1, 2)]), Normalizer(), OneVsRestClassifier(SVC())],
        [sc.BagOfWords(6, assignment="soft"), Normalizer("max"), LinearSVC()],
        [make_feature_union(), Normalizer("l1"), sc.OneVsRestSVC(kernel="linear")],
        [make_kernel_sum("distances"), sc.OneVsRestSVC()],
        [make_kernel_sum("kernels"), sc.OneVsRestSVC()],
    ],
)
def test_row_contributions_match_finite_differences(steps):
    assert_matches_finite_differences(steps)


def get_estimator(name):
    return getattr(sc, name, None) or pytest.skip(f"skcolor has no {name}.")


def test_mean_pooling_contributions_match_finite_differences():
    encoder = get_estimator("MeanPooling")()
    assert_matches_finite_differences([encoder, sc.ExponentialKernel(), sc.OneVsRestSVC()])


def test_weighted_union_contributions_match_finite_differences():
    pooling = get_estimator("SecondOrderPooling")(pyramid=[(1, 1), (1, 2)], position=True)
    union = get_estimator("WeightedFeatureUnion")([("a", pooling), ("b", sc.VLAD(2))])
    assert_matches_finite_differences([union, get_estimator("OneVsRestRidge")()])
    assert "a" in dict(union.branches_)


def assert_matches_finite_differences(steps):
    model = make_pipeline(*steps).fit([make_descriptors(seed) for seed in range(18)], LABELS)
    descriptors, copy_count = make_descriptors(100), 1000
    actual = sum(values for _, values in attribute_score(model, descriptors, 1))[::8]
    scores = [
        model.decision_function(
            [
                repeat_descriptors(descriptors, copy_count + sign * row)
                for row in np.eye(40, dtype=int)[::8]
            ]
        )[:, 1]
        for sign in (1, -1)
    ]
    expected = (scores[0] - scores[1]) * copy_count / 2
    np.testing.assert_allclose(actual, expected, atol=0.03 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("metric", "is_color_sift"),
    [
        ("euclidean", True),
        *(
            (name, False)
            for name in ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine")
        ),
    ],
)
def test_emd_contributions_match_finite_differences(metric, is_color_sift):
    rng, n_features = np.random.default_rng(0), 384 if is_color_sift else 5

    def make_clustered_descriptors(count):
        values = rng.normal(size=(3, n_features))[np.repeat(range(3), [5, 8, count - 13])]
        keypoints = sc.Keypoints(BLANK_IMAGE, np.zeros((count, 2)), 1.0, rng.uniform(1, 2, count))
        return sc.Descriptors(values + rng.normal(0, 0.1, values.shape), keypoints, is_color_sift)

    # With coprime counts, no transportation problem is degenerate, so the derivative exists.
    training_samples = [make_clustered_descriptors(23) for _ in range(8)]
    descriptors = make_clustered_descriptors(24)
    steps = sc.SignatureClusterer(3), sc.EMDKernel(metric, 2.0), SVC(kernel="precomputed")
    model = make_pipeline(*steps).fit(training_samples, [0, 1] * 4)
    weights = descriptors.regions.response.astype(float) ** 0.125
    weights /= weights.sum()
    values = project_color_sift(descriptors.values) if is_color_sift else descriptors.values
    signature = model[0].transform([descriptors])[0]
    memberships = np.eye(3)[cdist(values, signature.centers).argmin(axis=1)].T

    def compute_clusters(weights):
        masses = memberships @ weights
        return (memberships * weights) @ values / masses[:, None], masses / masses.sum()

    def score_weights(new_weights):
        """Move the signature by the change in the weighted clusters."""
        (centers, masses), (new_centers, new_masses) = map(compute_clusters, (weights, new_weights))
        moved = signature.centers + new_centers - centers, signature.weights + new_masses - masses
        return model[1:].decision_function([sc.Signature(*moved)])[0]

    expected = [
        (score_weights(weights * (1 + step)) - score_weights(weights * (1 - step))) / 0.002
        for step in 0.001 * np.eye(24)
    ]
    ((_, actual),) = attribute_score(model, descriptors, 1)
    np.testing.assert_allclose(actual, expected, atol=0.03 * np.abs(expected).max())


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "sigmoid", "precomputed"])
def test_multiclass_svc_gradient_matches_pairwise_scores(kernel):
    X = np.random.default_rng(0).normal(size=(18, 4))
    X = X @ X.T if kernel == "precomputed" else X
    svc = SVC(kernel=kernel, coef0=0.3, decision_function_shape="ovo").fit(X, LABELS)
    steps = 1e-5 * np.eye(X.shape[1])
    slopes = (svc.decision_function(X[0] + steps) - svc.decision_function(X[0] - steps)) / 2e-5
    for class_index, signs in enumerate([(1, 1, 0), (-1, 0, 1), (0, -1, -1)]):
        actual = compute_score_gradient(svc, X[0], class_index)
        np.testing.assert_allclose(actual, slopes @ signs / 2, atol=1e-6)


def test_boosting_contributions_sum_to_the_gain_over_an_empty_image():
    samples = [make_descriptors(seed) for seed in range(18)]
    model = make_pipeline(FunctionTransformer(), sc.RegionBoostClassifier(20)).fit(samples, LABELS)
    descriptors = make_descriptors(100)
    scores = model.decision_function([descriptors, repeat_descriptors(descriptors, 0)])
    ((_, values),) = attribute_score(model, descriptors, 1)
    assert values.sum() == pytest.approx(scores[0, 1] - scores[1, 1])
    (fired_rules,) = model[-1].fired_regions([descriptors])
    assert (values[fired_rules["region"][fired_rules["problem"] == 1]] > 0).all()


@pytest.mark.parametrize("smoothing", [0, 0.05])
def test_rendering_uses_original_coordinates_and_preserves_sums(smoothing):
    image = sc.WorkingImage(np.zeros((400, 600)), 40 * 60)
    labels = np.zeros((40, 60), int)
    labels[9:12, 39:42] = 1
    for contributions in (
        Contributions(sc.Keypoints(image, [[40, 10]], 1.0), np.array([3.0])),
        Contributions(sc.Segmentation(image, labels), np.array([0, 3.0])),
    ):
        evidence = render_contributions([contributions], (600, 400), smoothing)
        assert evidence.sum() == pytest.approx(3, rel=1e-2)
        centroid = (np.indices(evidence.shape) * evidence).sum(axis=(1, 2)) / evidence.sum()
        np.testing.assert_allclose(centroid, (104.5, 404.5), atol=0.5)


def make_small_model(*final_steps):
    final_steps = final_steps or (sc.BagOfWords(6), LogisticRegression())
    return make_pipeline(sc.Shrink(), sc.DenseSampler(8, 2), sc.ColorMoments(), *final_steps)


@pytest.mark.filterwarnings("ignore:FisherVector reduced")
@pytest.mark.parametrize("preset_name", ["fisher", "color_emd", "region_boost"])
def test_preset_evidence_lies_on_the_class(preset_name, crops):
    images, labels = crops
    model = getattr(presets, f"make_{preset_name}_classifier")().fit(images[:15], labels[:15])
    image = np.hstack([images[15], images[20]])
    for class_label, sign in (0, 1), (1, -1):
        evidence = compute_evidence_map(model, image, class_label)
        assert evidence.shape == (64, 128)
        assert sign * (evidence[:, :64].sum() - evidence[:, 64:].sum()) > 0
    for degenerate_image in np.zeros((1, 1)), np.zeros((20, 20)), np.ones((3, 500, 3)):
        evidence = compute_evidence_map(model, degenerate_image, 0)
        assert evidence.shape == degenerate_image.shape[:2]
        assert np.isfinite(evidence).all()
    assert np.isfinite(compute_evidence_map(model, images[0], 0)).all()  # A training image.


def test_wrappers_and_binary_classes(crops):
    images, labels = crops[0][:10], np.array(["a", "b"])[crops[1][:10]]
    search = GridSearchCV(make_small_model(), {"logisticregression__C": [1]}, cv=2)
    model = search.fit(images, labels).best_estimator_
    image = np.hstack([crops[0][15], crops[0][20]])
    expected = compute_evidence_map(model, image, "b")
    assert expected[:, :64].sum() < 0 < expected[:, 64:].sum()
    np.testing.assert_allclose(compute_evidence_map(model, image, "a"), -expected)
    frozen_steps = make_pipeline(FrozenEstimator(model[:-1]), "passthrough", model[-1])
    for wrapper in search, FrozenEstimator(search), frozen_steps:
        np.testing.assert_array_equal(compute_evidence_map(wrapper, image, "b"), expected)
    model.set_params(shrink__max_pixels=image.size // 3)
    enlarged = compute_evidence_map(model, image.repeat(5, axis=0).repeat(5, axis=1), "b")
    assert np.corrcoef(enlarged[2::5, 2::5].ravel(), expected.ravel())[0, 1] > 0.9


@pytest.mark.filterwarnings("ignore:Trying to unpickle")
@pytest.mark.parametrize("name", ["color-emd", "fisher", "region-boost"])
def test_stored_models_are_supported(name):
    model = io.load_model(FIXTURES / f"0.1-{name}.model")
    image, *_ = io.load_features(FIXTURES / f"0.1-{name}.scores")
    evidence = compute_evidence_map(model, image, model.classes_[0])
    assert evidence.shape == image.shape[:2]
    assert np.isfinite(evidence).all()
    assert evidence.any()


@pytest.mark.parametrize(
    ("final_steps", "step_name"),
    [
        ([sc.PrototypeDistances(5), LogisticRegression()], "prototypedistances"),
        ([sc.BagOfWords(6), PCA(2), LogisticRegression()], "pca"),
        ([sc.BagOfWords(6), KNeighborsClassifier()], "kneighborsclassifier"),
        ([sc.SignatureClusterer(3), sc.EMDNystroem(4), LinearSVC()], "emdnystroem"),
        ([FeatureUnion([("a", sc.PrototypeDistances(5))]), LinearSVC()], "featureunion__a"),
    ],
)
def test_unsupported_step_is_named(final_steps, step_name, crops):
    model = make_small_model(*final_steps).fit(*crops)
    with pytest.raises(TypeError, match=f"does not support the step '{step_name}'"):
        compute_evidence_map(model, crops[0][0], 0)


@pytest.mark.parametrize("region_stage", [sc.DenseSampler(8, 2), sc.SimilarityMeasureSegmenter()])
def test_masked_image_evidence_lies_in_the_region(region_stage, crops):
    steps = sc.Shrink(), region_stage, sc.ColorMoments(), sc.VLAD(2), LogisticRegression()
    model = make_pipeline(*steps).fit(crops[0][3:7], crops[1][3:7])
    image, mask = np.hstack([crops[0][index] for index in (25, 15, 20)]), np.ones((64, 192), bool)
    mask[:8, :100] = False
    masked_image = sc.MaskedImage(image, mask, box=(64, 0, 192, 64))
    evidence = compute_evidence_map(model, masked_image, 1)
    assert evidence.shape == (64, 192)
    assert not evidence[:, :32].any()
    assert evidence[:, 64:].any()


def test_invalid_arguments(crops):
    model, image = make_small_model(), crops[0][0]
    with pytest.raises(NotFittedError):
        compute_evidence_map(model, image, 0)
    model.fit(*crops)
    with pytest.raises(ValueError, match=r"one of \[0, 1, 2\], got 'cat'"):
        compute_evidence_map(model, image, "cat")
    with pytest.raises(ValueError, match=r"smoothing must be .* got -1"):
        compute_evidence_map(model, image, 0, smoothing=-1)
    with pytest.raises(TypeError, match="Pass the whole pipeline"):
        compute_evidence_map(model[-1], image, 0)
    cropper = FunctionTransformer(lambda images: [item[8:] for item in images])
    with pytest.raises(ValueError, match="Resize with Shrink"):
        compute_evidence_map(make_pipeline(cropper, model), image, 0)


def test_import_does_not_need_matplotlib():
    source = "import sys; sys.modules['matplotlib'] = None; import skcolor.inspection"
    subprocess.run([sys.executable, "-c", source], check=True)
