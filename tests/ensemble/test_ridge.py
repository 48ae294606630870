"""OneVsRestRidge, against scikit-learn's direct solver."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import recall_score

import skcolor as sc
from skcolor.ensemble import _ridge_solver


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("max_gram_samples", [0, 6000])
@pytest.mark.parametrize("n_features", [3, 200])
def test_ridge_matches_direct_solution(n_features, max_gram_samples, dtype, monkeypatch):
    monkeypatch.setattr(_ridge_solver, "_MAX_GRAM_SAMPLES", max_gram_samples)
    monkeypatch.setattr(_ridge_solver, "_BLOCK_VALUES", 1000)
    generator = np.random.default_rng(0)
    X = generator.normal(5, 1, (50, n_features)).astype(dtype)
    y, weights = generator.integers(-1, 2, (50, 3)), generator.integers(0, 4, 50)
    model = sc.OneVsRestRidge(2.0, cv=None).fit(X, y, weights)
    variance = np.trace(np.cov(X.T, aweights=weights * (y >= 0).any(axis=1), bias=True))
    for labels, scores in zip(y.T, model.decision_function(X + 1).T):
        reference = Ridge(variance / 2).fit(X, 2.0 * labels - 1, weights * (labels >= 0))
        np.testing.assert_allclose(scores, reference.predict(X + 1), atol=2e-3)


def test_ridge_predicts_a_rare_class():
    generator = np.random.default_rng(0)
    y_train, y_test = np.repeat([0, 1], [100, 8]), np.repeat([0, 1], 100)
    train, test = (generator.normal(0.3 * y[:, None], 1, (len(y), 500)) for y in (y_train, y_test))
    predictions = sc.OneVsRestRidge().fit(train, y_train).predict(test)
    assert recall_score(y_test, predictions, average=None).min() > 0.85


def test_ridge_accepts_constant_rows_and_labels():
    y = np.array([[1, 0, -1, 1], [1, 0, -1, 0]] * 3)
    for X in (np.ones((6, 2)), np.eye(6)):
        predictions = sc.OneVsRestRidge().fit(X, y).predict(X)
        assert predictions[:, :3].tolist() == [[1, 0, 0]] * 6
