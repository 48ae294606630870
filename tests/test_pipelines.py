"""End-to-end tests of plain pipelines and of the presets."""

import pickle

import numpy as np
import pytest
from skimage import data
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import skcolor as sc
from skcolor import presets
from skcolor.datasets import load_image_folder
from skcolor.metrics import voc_average_precision_scorer
from tests.helpers import OFFLINE_PRESET_NAMES

TARGET_TYPES = ["binary", "multiclass", "strings", "multilabel"]


def make_target(class_indices, target_type):
    targets = {
        "binary": class_indices == 1,
        "multiclass": class_indices,
        "strings": np.array(["a", "b", "c"])[class_indices],
        "multilabel": np.eye(3, dtype=int)[class_indices],
    }
    return targets[target_type]


@pytest.mark.parametrize("target_type", TARGET_TYPES)
def test_color_pipeline_grid_search(image_directory, target_type):
    dataset = load_image_folder(image_directory)
    permutation = np.random.default_rng(0).permutation(30)
    paths = list(dataset.images[permutation])
    y = make_target(dataset.target[permutation], target_type)
    classifier, C_parameter = SVC(kernel="precomputed"), "svc__C"
    if target_type == "multilabel":
        classifier = OneVsRestClassifier(classifier)
        C_parameter = "onevsrestclassifier__estimator__C"
    stages = sc.ColorHarrisLaplace(), sc.OpponentSIFT(), sc.SignatureClusterer()
    pipeline = make_pipeline(*stages, sc.EMDKernel(), classifier)
    param_grid = {C_parameter: [1, 10], "signatureclusterer__n_clusters": [20, 40]}
    search = GridSearchCV(pipeline, param_grid, n_jobs=2, cv=3, error_score="raise").fit(paths, y)
    assert search.best_score_ > 0.6
    unpickled_search = pickle.loads(pickle.dumps(search))
    np.testing.assert_array_equal(unpickled_search.predict(paths), search.predict(paths))


def test_segment_pipeline_accuracy_with_adaboost_and_emd_kernel(crops):
    for final_steps in (
        (sc.PrototypeDistances(), AdaBoostClassifier(n_estimators=100)),
        (sc.SignatureClusterer(), sc.EMDKernel(), SVC(kernel="precomputed")),
    ):
        pipeline = make_pipeline(sc.SimilarityMeasureSegmenter(), sc.TextureMoments(), *final_steps)
        assert cross_val_score(pipeline, *crops, cv=3).mean() > 0.45


def make_thorough_fisher_classifier():
    return presets.make_fisher_classifier(thorough=True)


@pytest.mark.parametrize("target_type", TARGET_TYPES)
@pytest.mark.parametrize(
    "make_preset",
    [*(getattr(presets, name) for name in OFFLINE_PRESET_NAMES), make_thorough_fisher_classifier],
)
def test_preset_supports_all_target_types(crops, make_preset, target_type):
    images, class_indices = crops
    y = make_target(class_indices, target_type)
    X_train = [*images[:15], np.zeros((1, 1))]  # The last image is a single pixel.
    y_train = np.concatenate([y[:15], y[:1]])
    X_test, y_test = images[15:], y[15:]
    model = make_preset().fit(X_train, y_train)
    assert model.predict(X_test).shape == y_test.shape
    assert voc_average_precision_scorer(model, X_test, y_test) > 0.6


def make_triangles(count, seed):
    """Return images of triangles that point left (0) or right (1), at random positions."""
    generator, images = np.random.default_rng(seed), []
    rows, columns = np.mgrid[:80, :80]
    for index in range(count):
        x, y, radius = *generator.uniform(28, 52, 2), generator.uniform(12, 20)
        depth = (columns - x) * (1 if index % 2 else -1)
        is_inside = (depth > -radius) & (np.abs(rows - y) < (radius - depth) / 2)
        images.append((0.25 + 0.5 * is_inside + generator.normal(0, 0.02, (80, 80))).clip(0, 1))
    return images, np.arange(count) % 2


def make_plain_pipeline():
    stages = sc.ColorHarrisLaplace(), sc.OpponentSIFT(), sc.SignatureClusterer(), sc.EMDKernel()
    return make_pipeline(*stages, SVC(kernel="precomputed"))


@pytest.mark.parametrize(
    "make_model", [make_plain_pipeline, *(getattr(presets, name) for name in OFFLINE_PRESET_NAMES)]
)
def test_mirror_image_classes_are_separable(make_model):
    assert make_model().fit(*make_triangles(30, 0)).score(*make_triangles(30, 1)) >= 0.9


def test_fisher_preset_predicts_a_rare_class():
    def sample_crops(image, count, seed):
        corners = np.random.default_rng(seed).integers(0, 192, (count, 2))
        return [image[row : row + 64, column : column + 64] for row, column in corners]

    common = data.gravel()
    rare = (0.7 * common + 0.3 * data.grass()).astype(np.uint8)
    train = sample_crops(common, 36, 0) + sample_crops(rare, 6, 1)
    test = sample_crops(common[256:], 15, 2) + sample_crops(rare[256:], 15, 3)
    model = presets.make_fisher_classifier().fit(train, np.repeat([0, 1], [36, 6]))
    assert balanced_accuracy_score(np.repeat([0, 1], 15), model.predict(test)) >= 0.75
