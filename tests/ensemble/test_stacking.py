"""The second stage on all classes' scores."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import recall_score
from sklearn.model_selection import KFold, ShuffleSplit, cross_val_predict

import skcolor as sc
from skcolor import io
from skcolor.inspection._classifiers import compute_score_gradient
from skcolor.metrics import voc_average_precision

CLASSIFIER_FACTORIES = [
    sc.OneVsRestRidge,
    lambda **params: sc.OneVsRestSVC(1.0, "linear", **params),
]


def make_dependent_labels(count, seed):
    """Return rows and three labels. The last is a nonlinear function of the others."""
    X = np.random.default_rng(seed).normal(size=(count, 5))
    first, second = X[:, 0] > 0, X[:, 1] > 0
    return X, np.column_stack([first, second, first ^ second]).astype(int)


@pytest.mark.parametrize("make_classifier", CLASSIFIER_FACTORIES)
def test_stacking_learns_label_dependence(make_classifier):
    train, (X, y) = make_dependent_labels(200, 0), make_dependent_labels(300, 1)
    plain, stacked = (make_classifier(stacking=flag).fit(*train) for flag in (False, True))
    assert voc_average_precision(y[:, 2], plain.decision_function(X)[:, 2]) < 0.7
    assert voc_average_precision(y[:, 2], stacked.decision_function(X)[:, 2]) > 0.8


def test_stacking_matches_kernel_ridge_regression():
    X, y = make_dependent_labels(60, 0)
    first_stage = sc.OneVsRestRidge(cv=None)
    held_out = cross_val_predict(first_stage, X, y, cv=KFold(4), method="decision_function")
    scores, deviations = first_stage.fit(X, y).decision_function(X + 0.1), held_out.std(axis=0)
    points = held_out / deviations
    gamma = 1.5 / (2 * pdist(points, "sqeuclidean").sum() / len(X) ** 2)
    kernel = np.exp(-gamma * cdist(points, points, "sqeuclidean"))
    # The last row and column give an intercept without a penalty.
    system = np.pad(kernel + (1 - kernel.mean()) / 0.4 * np.eye(60), (0, 1), constant_values=1)
    system[-1, -1] = 0
    duals = np.linalg.solve(system, np.pad(2.0 * y - 1, ((0, 1), (0, 0))))[:-1]
    expected = scores + np.exp(-gamma * cdist(scores / deviations, points, "sqeuclidean")) @ duals
    actual = sc.OneVsRestRidge(stacking=True, cv=KFold(4)).fit(X, y).decision_function(X + 0.1)
    np.testing.assert_allclose(actual - actual[0], expected - expected[0], atol=2e-3)


@pytest.mark.parametrize(
    "class_sizes, params, groups",
    [
        ([20, 20], {}, None),
        ([20, 20, 4], {}, None),
        ([20, 20, 20], {"cv": ShuffleSplit(2, random_state=0)}, None),
        ([20, 20, 20], {}, np.arange(60).clip(None, 40)),  # The last class is one group.
    ],
)
def test_stacking_is_skipped_without_held_out_scores(class_sizes, params, groups):
    y = np.repeat(np.arange(len(class_sizes)), class_sizes)
    X = np.random.default_rng(0).normal(y[:, None], 1, (len(y), 4))
    plain, stacked = (
        sc.OneVsRestRidge(stacking=flag, **params).fit(X, y, groups=groups)
        for flag in (False, True)
    )
    assert stacked.stacking_coef_ is None
    np.testing.assert_array_equal(stacked.decision_function(X), plain.decision_function(X))


def test_stacking_ignores_samples_of_zero_weight():
    X, y = make_dependent_labels(80, 0)
    weights = np.arange(80) % 4 > 0
    expected = sc.OneVsRestRidge(stacking=True).fit(X[weights], y[weights]).decision_function(X)
    actual = sc.OneVsRestRidge(stacking=True).fit(X, y, weights).decision_function(X)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_stacking_predicts_a_rare_class():
    generator = np.random.default_rng(0)
    means = generator.normal(0, 0.25, (3, 500))
    y_train, y_test = np.repeat([0, 1, 2], [80, 80, 8]), np.repeat([0, 1, 2], 100)
    train, test = (generator.normal(means[y], 1) for y in (y_train, y_test))
    predictions = sc.OneVsRestRidge(stacking=True).fit(train, y_train).predict(test)
    assert recall_score(y_test, predictions, average=None).min() > 0.85


def test_stacking_accepts_constant_rows_and_labels():
    y = np.array([[1, 0, -1, 1], [1, 0, -1, 0]] * 6)
    for X in (np.ones((12, 2)), np.eye(12)):
        predictions = sc.OneVsRestRidge(stacking=True).fit(X, y).predict(X)
        assert predictions[:, :3].tolist() == [[1, 0, 0]] * 12


def test_stacked_gradient_matches_finite_differences():
    X, y = make_dependent_labels(60, 0)
    model, steps = sc.OneVsRestRidge(stacking=True).fit(X, y), 1e-6 * np.eye(5)
    differences = model.decision_function(X[0] + steps) - model.decision_function(X[0] - steps)
    gradients = [compute_score_gradient(model, X[0], label) for label in range(3)]
    np.testing.assert_allclose(gradients, differences.T / 2e-6, atol=1e-5)


def test_stacked_model_round_trips(tmp_path):
    X, y = make_dependent_labels(60, 0)
    model = sc.OneVsRestRidge(stacking=True).fit(X, y)
    io.save_model(tmp_path / "model", model)
    loaded = io.load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
